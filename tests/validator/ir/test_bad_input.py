"""Files as people save them, files that are broken, and files past the limits."""

import random
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ptoas_check import check_file
from ptoas_check.validator.diagnostics.render.text import plain_text
from ptoas_check.validator.ir.parser.scanner import MAX_NESTING
from ptoas_check.validator.source import MAX_FILE_BYTES
from tests.support import ILLEGAL, LEGAL, diagnose, faults, write
from tests.validator.ir.test_reader import GENERIC

COMMENTED = ILLEGAL.replace("    return", "    return // 返回：結束 \\")


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk", "big5"])
def test_encoding_and_line_ends_change_nothing(tmp_path, encoding, newline):
    clean = check_file(write(tmp_path / "k.pto", ILLEGAL))
    saved = check_file(write(tmp_path / "k.pto", COMMENTED.replace("\n", newline).encode(encoding)))
    assert not clean.ok
    assert plain_text(saved) == plain_text(clean)


@pytest.mark.parametrize("space", ["\u00a0", "\u3000"])
def test_pasted_spaces_change_nothing(space):
    assert faults(ILLEGAL.replace(" ", space)) == [("element-type", 5)]


@pytest.mark.parametrize("separator", ["\f", "\x85", "\u2028"])
def test_only_a_newline_ends_a_line(separator):
    assert faults(f"// a{separator}b\n{ILLEGAL}") == [("element-type", 6)]


@pytest.mark.parametrize("text", ["", "\n", "// nothing", "module {}"])
def test_empty_program_is_legal(text):
    assert faults(text) == []


@pytest.mark.slow
@pytest.mark.parametrize("text", [LEGAL, GENERIC])
def test_no_truncated_file_passes(text):
    start, stop = text.index("{") + 1, text.rindex("}")
    passed = [end for end in range(start, stop) if not diagnose(text[:end])]
    # `module attributes {...}` has no body, but nor has it any VMI.
    assert all("func" not in text[:end] for end in passed)


def test_truncated_file_names_the_cause():
    (found,) = diagnose(LEGAL[: LEGAL.index("    return")])
    assert (found.code, found.line) == ("syntax", 2)
    assert "cut short" in found.message


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\x7fELF\2\1\1" + bytes(50), "binary"),
        (b"ML\xefR\r\0", "bytecode"),
        (bytes(100), "binary"),
        (LEGAL.encode("utf-16-le"), "UTF-16 with no byte-order mark"),
        (LEGAL.encode("utf-32"), "UTF-32"),
    ],
)
def test_binary_file_names_the_cause(tmp_path, content, cause):
    (found,) = check_file(write(tmp_path / "k.pto", content)).diagnostics
    assert found.code == "unreadable"
    assert cause in found.message


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "gbk", "utf-16"])
@pytest.mark.parametrize("first_line", ["", "# coding: gbk\n", "# coding: rot13\n"])
def test_python_is_read_exactly_when_python_reads_it(tmp_path, encoding, first_line):
    path = write(tmp_path / "k.py", f"{first_line}name = '返回'\n".encode(encoding))
    runs = subprocess.run([sys.executable, "-S", path], capture_output=True).returncode == 0
    assert [found.code for found in check_file(path).diagnostics] == (
        [] if runs else ["unreadable"]
    )


def test_size_limit(tmp_path):
    with open(tmp_path / "k.pto", "wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    (found,) = check_file(tmp_path / "k.pto").diagnostics
    assert found.message.endswith("larger than the limit of 64 MiB")


NESTS = {
    "regions": lambda depth: "module {" * depth + "}" * depth,
    "brackets": lambda depth: "foo.op " + "(" * depth + ")" * depth,
    "types": lambda depth: "foo.op : " + "tuple<" * depth + "i1" + ">" * depth,
    "attributes": lambda depth: "foo.op {a = " + "[" * (depth - 1) + "]" * (depth - 1) + "}",
}


@pytest.mark.parametrize("kind", NESTS)
def test_nesting_limit(kind):
    assert faults(NESTS[kind](MAX_NESTING)) == []
    for depth in (MAX_NESTING + 1, 100_000):
        (found,) = diagnose(NESTS[kind](depth))
        assert found.message.endswith(f"limit of {MAX_NESTING} levels")


def test_aliases_that_double_do_not_grow():
    doubling = "".join(f"!t{n + 1} = tuple<!t{n}, !t{n}>\n" for n in range(100))
    assert faults(f"!t0 = i1\n{doubling}{ILLEGAL}") == [("element-type", 106)]


def calls(text):
    """A measure of work that, unlike time, is the same in every run."""
    count = 0

    def profile(*_):
        nonlocal count
        count += 1

    sys.setprofile(profile)
    try:
        diagnose(text)
    finally:
        sys.setprofile(None)
    return count


def chain(length, element="f32"):
    type = f"!pto.vmi.vreg<64x{element}>"
    steps = "".join(f"%v{n + 1} = pto.vmi.vexp %v{n} : {type} -> {type}\n" for n in range(length))
    return f"func.func @f(%v0: {type}) {{\n{steps}return %v{length} : {type}\n}}"


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(chain, id="ops"),
        pytest.param(lambda size: chain(size, "si32"), id="faults"),
        pytest.param(lambda size: LEGAL * (size // 5), id="modules"),
        pytest.param(lambda size: f"{LEGAL}// -----\n" * (size // 5), id="splits"),
    ],
)
@pytest.mark.slow
def test_work_grows_linearly(text):
    calls(text(30))
    assert calls(text(300)) <= 11 * calls(text(30))


PIECES = [
    *'{}()[]<>"%#!^@:,=x?\n\\',
    "->",
    "//",
    "// -----\n",
    "loc(",
    "{-#",
    "pto.vmi.",
    "-1",
    "9" * 30,
]


def mutated(text, random):
    for _ in range(random.randint(1, 4)):
        at = random.randrange(len(text) + 1)
        other = random.randrange(len(text) + 1)
        inserted = random.choice(
            ["", random.choice(PIECES), text[other : other + random.randrange(80)]]
        )
        text = text[:at] + inserted + text[at + random.choice([0, 0, 1, 5, 40]) :]
    return text


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_mutated_programs_get_diagnostics_inside_the_text(seed):
    generator = random.Random(seed)
    for _ in range(400):
        text = mutated(generator.choice([LEGAL, ILLEGAL, GENERIC]), generator)
        lines = text.split("\n")
        for found in diagnose(text):
            assert 1 <= found.column <= len(lines[found.line - 1]) + 1, text


@pytest.mark.slow
@settings(max_examples=200)
@given(st.binary(max_size=200))
def test_any_bytes_get_a_printable_report(tmp_path_factory, content):
    report = check_file(write(tmp_path_factory.getbasetemp() / "bytes.pto", content))
    assert plain_text(report).replace("\n", "").replace("\u3000", "").isprintable()
