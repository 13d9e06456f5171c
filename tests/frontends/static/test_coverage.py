"""No vector op is passed over in silence: it is checked, proved dead, or counted as unchecked."""

import random
from textwrap import indent

import pytest

from ptoas_check.frontends.static import driver
from tests.frontends.kernels import brief, line_of, static, with_builder

_HEADER = """\
import contextlib, functools, other, pytest
from ptodsl import pto
from elsewhere import V
def fail():
    raise ValueError
"""
#: Each is illegal, so a diagnostic on its line shows that it was checked.
_OPS = (
    "pto.vmi.create_mask(1, size=96)",
    "V.create_mask(1, size=96)",
    "getattr(pto.vmi, other.name)(1, size=96)",
    "other.call(pto.vmi.create_mask, 1, size=96)",
    "pto.vlds(1, size=96)",
    "pto.vmins(1, size=96)",
)
_EXPRESSIONS = (
    *("{}", "other.use({})", "other.flag and {}", "[{} for _ in other.items]", "f'{{{}}}'"),
    *("other.later(lambda: {})", "kept = lambda: {}", "0 if other.flag else {}", "fail() + {}"),
    *("assert other.flag, {}", "raise ValueError({})", "declared: {}", "del other.table[{}]"),
    *("def f$(a={}): pass", "@other.wrap({})\ndef f$(): pass", "class C$(other.base({})): pass"),
)
#: None rules its body out.
_STATEMENTS = (
    *("if other.flag:\n{}", "if other.flag:\n    pass\nelse:\n{}", "while other.flag:\n{}"),
    *("for _ in other.items:\n{}", "for _ in (1, 2):\n{}", "with other.thing():\n{}"),
    *("try:\n{}\nexcept KeyError:\n    pass", "try:\n    other.use()\nexcept KeyError:\n{}"),
    *("try:\n    fail()\nfinally:\n{}", "if True:\n    fail()\n{}", "class C$:\n{}"),
    *("match other.flag:\n  case 1:\n{}", "def f$():\n{}", "def f$():\n{}\nf$()"),
    *("def f$():\n{}\nother.later(f$)", "def f$():\n{}\nfail()\nf$()", "async def f$():\n{}"),
    *("@other.wrap\ndef f$():\n{}\nf$()", "@pto.jit\ndef f$():\n{}", "def f$():\n    yield\n{}"),
    *("@other.wrap\n@pto.jit\ndef f$():\n{}\nf$.compile()", "def f$(n):\n    f$(n + 1)\n{}\nf$(0)"),
    *("@contextlib.contextmanager\ndef f$():\n{}\nwith f$():\n    pass", "def test_$(n):\n{}"),
    "class C$:\n  @property\n  def p(self):\n{}",
    "def f$(n):\n  if n:\n{}\nf$(0)\nother.later(f$)",
    "def f$(n):\n    assert n\n{}\nf$(0)",
    "def f$(wide=False):\n  def g$():\n{}\n  return g$ if wide else None",
    "def f$(wide=False):\n  def g$():\n{}\n  return wide and other.use(g$)",
    "def f$(items=()):\n  def g$():\n{}\n  return [g$ for _ in items]",
    "if True:\n    [0 for a in range(999) for b in range(999)]\n{}",
)


def program(rng):
    def block(depth):
        if depth == 0:
            made = rng.choice(_EXPRESSIONS).format(rng.choice(_OPS))
        else:
            inner = "\n".join(block(depth - 1) for _ in range(rng.randint(1, 2)))
            made = rng.choice(_STATEMENTS).format(indent(inner, "    "))
        return made.replace("$", str(rng.randrange(10**9)))

    return _HEADER + "\n".join(block(rng.randint(0, 3)) for _ in range(3))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_every_live_op_is_checked_or_counted(seed, monkeypatch):
    monkeypatch.setattr(driver, "STEPS_FOR_AN_ENTRY", 1000)
    rng = random.Random(seed)
    for text in (program(rng) for _ in range(40)):
        # Equal counts would be one choice, which is reported once.
        parts = text.split("size=96")
        text = "".join(f"{part}size={300 + at}" for at, part in enumerate(parts[:-1])) + parts[-1]
        report = static(text)
        seen = {each.span.line for each in (*report.diagnostics, *report.unchecked)}
        ops = {at for at, line in enumerate(text.split("\n"), 1) if "size=" in line}
        assert not (missed := ops - seen), [text.split("\n")[at - 1] for at in missed]


@pytest.mark.parametrize(
    "text",
    [
        "if False:\n    OP",
        "def f(n):\n    if n:\n        OP\nf(0)",
        "def f():\n    return\n    OP",
        "def f():\n    OP\ndef g():\n    f()\nWIDE = False\nif WIDE:\n    g()",
        "for _ in ():\n    OP",
        "[OP for n in (1, 2) if n > 2]",
        "True or OP",
    ],
)
def test_an_op_that_known_values_rule_out_is_neither_reported_nor_counted(text):
    assert static(_HEADER + text.replace("OP", _OPS[0]))[1:3] == ((), ())


@pytest.mark.parametrize(
    "text",
    [
        "from ptodsl.pto import *\nvmi.create_mask(1, size=96)",
        "from ptodsl import *\npto.vmi.create_mask(1, size=96)",
        "from tilelang.ascend.language import *\nfrom other import *\nvmi.create_mask(1, size=96)",
        "from tilelang.ascend.language.vmi import *\nfor _ in range(1):\n create_mask(1, size=96)",
    ],
)
def test_a_frontend_may_come_in_through_a_star(text):
    assert brief(static(text).diagnostics) == [("error", "lane-count", line_of(text, "size=96"))]


@pytest.mark.parametrize(
    ("source", "count"),
    [
        ("'func.func pto.vmi.vload'", 1),
        ("'rows.pto'", 1),
        ("other.text", 1),
        ("'func.func pto.vlds'", 1),
    ],
)
def test_a_kernel_that_is_given_as_ir_is_counted(source, count):
    assert len(static(f"{_HEADER}@pto.jit(source={source})\ndef f(): pass").unchecked) == count


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("import tilelang\nfrom installed import V\ndef f(x): return V.vadd(x, x)", 1),
        ("from installed import V\ndef f(x): return V.vexp(V.vload(x, size=64))", 2),
        ("from installed import T, V\nwith T.SimdVF(): V.create_mask(1, size=64)", 1),
        ("import physics\nphysics.vadd(1, 2)", 0),
    ],
)
def test_the_ops_of_a_frontend_that_another_package_passes_on_are_counted(text, count):
    assert len(static(text).unchecked) == count


def test_the_ops_past_the_budget_of_a_file_are_counted(monkeypatch):
    monkeypatch.setattr(driver, "STEPS_FOR_A_FILE", 1000)
    monkeypatch.setattr(driver, "STEPS_FOR_A_CHARACTER", 0)
    report = static(_HEADER + "pto.vmi.create_mask(1, size=64)\n" * 100)
    assert [span.line for span, _ in report.unchecked][-50:] == list(range(56, 106))


@pytest.mark.parametrize(
    "script",
    [
        "import other\nbuild(64)\nother.pool.map(build, [96])",
        "def f(n):\n    build(96 if n == 20 else 64)\n    if n < 20:\n        f(n + 1)\nf(0)",
    ],
    ids=["by unknown code", "past the deepest recursion"],
)
def test_a_call_that_is_not_followed_is_counted_beside_one_that_is(script):
    assert static(with_builder("ptodsl", script)).unchecked
