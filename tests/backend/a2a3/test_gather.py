"""The A2/A3 gathers against NumPy indexing: as tiles, at the UB level, and as config words."""

import random
import re

import numpy as np
import pytest
from llvmlite import binding

from ptoas_check import Settings, lower, run
from tests.backend.a2a3.tiles import block_gather, index_gather
from tests.backend.harness import fault

BLOCK_SHAPES = [
    *(("f32", *shape) for shape in [(1, 8), (1, 64), (1, 96), (2, 64), (1, 128), (4, 64)]),
    *(("f16", 1, cols) for cols in (16, 128, 192)),
    ("f32", 3, 160, 192),
    ("f16", 1, 32832),
    ("ui8", 2, 256),
]
INDEX_SHAPES = [(it, *shape) for it in ("f32", "f16") for shape in [(1, 64), (2, 64), (2, 128)]]
FIXED = [(block_gather, shape) for shape in BLOCK_SHAPES] + [
    (index_gather, it) for it in INDEX_SHAPES
]


def random_shape(seed):
    rng = random.Random(seed)
    rows = rng.randint(1, 4)
    cols = 16 * rng.choice([rng.randint(1, 20), rng.randint(20, 700 // rows)])
    pitch = rng.choice([cols, -(-cols // 128) * 128])
    return rng.choice([block_gather, index_gather]), (
        rng.choice(["f32", "f16", "i16"]),
        rows,
        cols,
        pitch,
        seed,
    )


@pytest.fixture(
    params=FIXED + [random_shape(seed) for seed in range(20)],
    ids=lambda it: f"{it[0].__name__}{it[1]}",
)
def case(request):
    make, shape = request.param
    return make(*shape)


def test_tile_level(case):
    np.testing.assert_array_equal(run(case.text, *case.arguments)[-1], case.want)


@pytest.mark.slow
def test_ub_level(case):
    lowered = lower(case.text, emit="ub")
    assert "tile_buf" not in lowered
    np.testing.assert_array_equal(run(lowered, *case.arguments)[-1], case.want)


def calls(llvm):
    """Each intrinsic with its constant arguments, in which a pointer is its address."""
    found = re.findall(r"call \w+ @llvm\.hivm\.([\w.]+)\((.*)\)", llvm)
    return [(name, [int(it) for it in re.findall(r"i64 (-?\d+)", text)]) for name, text in found]


def execute(llvm, ub):
    """Runs the vector intrinsics from their config words, with none of the backend's code."""
    counting, count, words = False, 0, ub.view(np.int32)
    for name, arguments in calls(llvm):
        if name.startswith("SBITSET"):
            counting = name == "SBITSET1" and arguments == [56]
        elif name == "MOVEMASK" and arguments[0] == 0:
            count = arguments[1]
        elif name.startswith(("VGATHER", "VMULS")):
            to, table, config = arguments[0], arguments[1] // 4, arguments[-1]
            source, (stride, block_stride, _, repeats) = (
                config & 0xFFFFFFFF,
                (config % (1 << 64) >> 32).to_bytes(4, "little"),
            )
            assert counting != name.startswith("VGATHERB")
            if name == "VMULS.s32":
                assert (source, stride, block_stride) == (0x10001, 8, 8)
                words[to // 4 :][:count] = words[table:][:count] * arguments[2]
            elif name.startswith("VGATHER."):
                size = int(name[-2:]) // 8
                assert count * size <= 256 * repeats
                ub[to:][: count * size] = ub[
                    source + words[table:][:count, None] + np.arange(size)
                ].ravel()
            else:
                for at, offset in enumerate(words[table:][: 8 * repeats]):
                    ub[to + 32 * (at // 8 * stride + at % 8 * block_stride) :][:32] = ub[
                        source + offset :
                    ][:32]
    assert not counting


@pytest.mark.slow
def test_config_words(case):
    llvm, ub = lower(case.text, emit="llvm"), np.zeros(1 << 18, np.uint8)
    binding.parse_assembly(llvm).verify()
    for tile, array in zip(case.tiles[:2], case.arguments, strict=False):
        ub[tile.address :][: array.nbytes] = array.view(np.uint8).ravel()
    execute(llvm, ub)
    dst = case.tiles[-1]
    rows, cols = dst.valid
    pitch = int(re.search(r"x(\d+)x", dst.type)[1])
    got = ub[dst.address :].view(case.want.dtype)[: rows * pitch].reshape(rows, pitch)[:, :cols]
    np.testing.assert_array_equal(got, case.want)


def test_the_calls_of_a_whole_kernel():
    llvm = lower(block_gather("f32", 1, 96).text, emit="llvm")
    one_burst, source = 1 << 4, 512
    assert calls(llvm) == [
        ("MOV.OUT.TO.UB.v220", [source, 12 << 16 | one_burst]),
        ("MOV.OUT.TO.UB.v220", [1152, 2 << 16 | one_burst]),
        ("SET.FLAG.IMM", [4, 1, 0]),
        ("WAIT.FLAG.IMM", [4, 1, 0]),
        ("VGATHERB.b32", [1472, 1152, 1 << 56 | 1 << 40 | 8 << 32 | source]),
        ("VGATHERB.b32", [1728, 1184, 1 << 56 | 1 << 40 | 12 << 32 | source]),
        ("SET.FLAG.IMM", [1, 5, 0]),
        ("WAIT.FLAG.IMM", [1, 5, 0]),
        ("MOV.UB.TO.OUT.v220.1", [1472, 12 << 16 | one_burst]),
        ("BARRIER", [6]),
    ]
    assert "define void @gather_mix_aiv(ptr addrspace(1)" in llvm


def test_lowering_in_two_steps_gives_the_same_llvm():
    text = index_gather("f16", 2, 320).text
    assert lower(lower(text), emit="llvm") == lower(text, emit="llvm")


def with_argument(text, declaration):
    return text.replace(") attributes {pto.aicore}", f", {declaration}) attributes {{pto.aicore}}")


def line_of(text, word):
    return text[: text.index(word)].count("\n") + 1


def test_an_address_that_is_known_only_at_run_time_is_packed_then():
    case = index_gather("f32", 2, 64)
    text = with_argument(case.text.replace("addr = %src_at", "addr = %at"), "%at: i64")
    np.testing.assert_array_equal(run(lower(text), *case.arguments, 8192)[-1], case.want)
    llvm = lower(text, emit="llvm")
    assert re.search(r"and i64 %[\w.]+, 4294967295", llvm)
    assert f"or i64 {1 << 56 | 8 << 32}, %" in llvm


@pytest.mark.parametrize("make", [block_gather, index_gather])
def test_rows_that_are_known_only_at_run_time_become_a_loop(make):
    case = make("f32", 4, 128)
    dst = case.tiles[-1]
    lines = [
        line.replace(
            f"{dst.type})" if "outs(%dst" in line else dst.type,
            f"{dst.type[:-1]}, valid=?x128>" + ")" * ("outs(%dst" in line),
        )
        if "%dst " in line
        else line
        for line in case.text.split("\n")
    ]
    text = with_argument(
        "\n".join(lines).replace("= %dst_at :", "= %dst_at valid_row = %n :"), "%n: index"
    )
    for form in (text, lower(text)):
        got = run(form, *case.arguments, 3, poison=False)[-1]
        np.testing.assert_array_equal(got, case.want * (np.arange(4) < 3)[:, None])
    assert "VGATHER" in lower(text, emit="llvm")


BLOCKS, INDICES = block_gather("f32", 1, 64), index_gather("f32", 1, 64)
UNKNOWN_COLUMNS = with_argument(
    re.sub(r"(%dst\b.* : !pto.tile_buf<vec, 1x64xf32)>", r"\1, valid=1x?>", BLOCKS.text),
    "%n: index",
).replace("= %dst_at :", "= %dst_at valid_col = %n :")
MASK_FORM = re.sub(
    r"ins\(%src, %idx.*\) outs",
    "ins(%src, {maskPattern = #pto.mask_pattern<P1111>} : !pto.tile_buf<vec, 1x64xf32>) outs",
    INDICES.text,
)


@pytest.mark.parametrize("emit", ["ub", "llvm"])
@pytest.mark.parametrize(
    ("text", "code", "at", "words"),
    [
        (
            BLOCKS.text.replace("addr = %src_at ", ""),
            "unresolved-address",
            "pto.tload",
            "`%src` has no",
        ),
        (UNKNOWN_COLUMNS, "unknown-shape", "pto.tgatherb", "`%dst`"),
        (
            BLOCKS.text.replace("constant 512", "constant 4294967296"),
            "out-of-bounds",
            "pto.alloc_tile",
            "UB",
        ),
        (
            BLOCKS.text.replace("constant 512", "constant -32"),
            "out-of-bounds",
            "pto.alloc_tile",
            "-32",
        ),
        (
            BLOCKS.text.replace("constant 512", "constant 520"),
            "misaligned-access",
            "pto.alloc_tile",
            "520",
        ),
        (
            INDICES.text.replace("= %dst_at", "= %src_at"),
            "not-implemented",
            "pto.tgather",
            "overlaps",
        ),
        (MASK_FORM, "not-implemented", "pto.tgather", "mask and compare forms"),
        (
            INDICES.text.replace("pto.tgather", "pto.mgather"),
            "not-implemented",
            "pto.mgather",
            "mgather",
        ),
        (INDICES.text.replace("pto.tgather", "pto.tsel"), "not-implemented", "pto.tsel", "tsel"),
        (INDICES.text.replace("f32, gm>", "f32, ub>"), "not-implemented", "pto.tload", "not in GM"),
        (
            INDICES.text.replace("return", "pto.tstore %c0\nreturn"),
            *("not-implemented", "pto.tstore %c0", "this form"),
        ),
        (INDICES.text.replace('"a3"', '"a5"'), "not-implemented", "func.func", "a5"),
    ],
)
def test_what_cannot_be_lowered_is_an_error_at_the_op(text, code, at, words, emit):
    error = fault(lower, text, emit=emit)
    assert (error.code, error.line) == (code, line_of(text, at))
    assert words in error.message


def test_ub_is_smaller_on_a3_than_on_a5():
    text = INDICES.text.replace("constant 512", f"constant {200 * 1024}")
    for error in (fault(lower, text), fault(run, text, *INDICES.arguments)):
        assert (error.code, "which has 196608" in error.message) == ("out-of-bounds", True)
    assert np.array_equal(run(text.replace('"a3"', '"a5"'), *INDICES.arguments)[2], INDICES.want)


def test_the_target_may_come_from_the_settings():
    text = BLOCKS.text.replace('pto.target_arch = "a3", ', "")
    assert "--target" in fault(lower, text, emit="ub").help
    assert "pto.ub.vgatherb" in lower(text, settings=Settings(target="a2"))


def test_a_gather_is_never_passed_off_as_vpto():
    assert "--emit ub" in fault(lower, BLOCKS.text, emit="vpto").help


def test_a_row_is_never_cut_to_whole_blocks():
    text = BLOCKS.text.replace("constant 64 : index", "constant 60 : index", 1)
    error = fault(lower, text, emit="llvm")
    assert (error.line, "240 bytes" in error.message) == (line_of(text, "pto.tload"), True)


def test_a_field_that_is_too_wide_is_an_error_when_lowering_and_when_running():
    text = re.sub(r"(pto.ub.vgatherb .*)%\w+ :", r"\1%repeat :", lower(BLOCKS.text))
    constant = text.replace("%c0 = ", "%repeat = arith.constant 256 : i64\n%c0 = ")
    for emit in ("ub", "llvm"):
        error = fault(lower, constant, emit=emit, settings=Settings(ignore=("config-field",)))
        assert (error.code, error.line) == ("config-field", line_of(constant, "pto.ub.vgatherb"))
    assert (
        fault(run, with_argument(text, "%repeat: i64"), *BLOCKS.arguments, 256).code
        == "config-field"
    )


@pytest.mark.parametrize(
    ("case", "number", "code"),
    [
        (INDICES, 64, "index-range"),
        (INDICES, -1, "index-range"),
        (BLOCKS, 256, "index-range"),
        (BLOCKS, 4, "misaligned-access"),
    ],
)
def test_a_bad_index_stops_the_run(case, number, code):
    source, numbers, result = case.arguments
    error = fault(run, case.text, source, np.full_like(numbers, number), result)
    assert (error.code, error.line) == (code, line_of(case.text, "pto.tgather"))


def test_a_tile_without_an_address_runs():
    text = re.sub(r"addr = %\w+ ", "", INDICES.text)
    np.testing.assert_array_equal(run(text, *INDICES.arguments)[-1], INDICES.want)


def test_loops_and_partitions():
    """Each pass gathers within one row of the buffers."""
    case = index_gather("f32", 1, 64)
    text = case.text.replace("offsets = [%c0, %c0]", "offsets = [%row, %c0]")
    head = "%rows = arith.constant 3 : index\nscf.for %row = %c0 to %rows step %c1 {\n"
    text = text.replace("%src_at = ", f"{head}%src_at = ").replace("return", "}\nreturn")
    rng = np.random.default_rng(0)
    source, picks = rng.random((3, 64), np.float32), rng.integers(0, 64, (3, 64), np.int32)
    for form in (text, lower(text)):
        got = run(form, source, picks, np.zeros_like(source))[-1]
        np.testing.assert_array_equal(got, np.take_along_axis(source, picks, 1))
    assert re.search(r"PIPE_ALL>\s*}\s*return", lower(text))
    assert "phi i64" in lower(text, emit="llvm")
