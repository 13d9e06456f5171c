"""Physical ops, and the points on which the model follows the device, against NumPy."""

import ml_dtypes
import numpy as np
import pytest

from ptoas_check import CannotRunError, KernelWarning, Settings, run
from ptoas_check.backend.interpreter import rounding
from ptoas_check.backend.target.encodings import element_named
from tests.backend.harness import fault, kernel

SETTINGS = Settings(ptoas="next", stage="verifier", ignore=("missing-barrier",))
X = np.arange(64, dtype=np.float32)
F32, ALL = "!pto.vreg<64xf32>", "!pto.mask<b32>"


def through(*body, x=X, source="f32", result="f32", dtype="f4", **options):
    """Loads `%x` from `%p`. The body may use the mask `%all`, and writes to `%q`."""
    lanes = 256 // x.itemsize
    text = kernel(
        f"%p: ptr<{source}, ub>, %q: ptr<{result}, ub>",
        f'pto.vecscope {{ %all = pto.pset_b32 "PAT_ALL" : {ALL}',
        f"%x = pto.vlds %p[%c0] : ptr<{source}, ub> -> !pto.vreg<{lanes}x{source}>",
        *body,
        "}",
    )
    return run(text, x, np.zeros(128, dtype), settings=SETTINGS, **options)[1]


def stored(type=F32, mask="%all", element="f32", mode=""):
    return f"pto.vsts %y, %q[%c0], {mask} {mode} : {type}, ptr<{element}, ub>, {ALL}"


@pytest.mark.parametrize(
    ("pattern", "lanes"),
    [("H", range(32)), ("Q", range(16)), ("M3", range(0, 64, 3)), ("M4", range(0, 64, 4))],
)
def test_mask_patterns(pattern, lanes):
    mask = f'%m = pto.pset_b32 "PAT_{pattern}" : {ALL}'
    y = through(mask, stored(mask="%m").replace("%y", "%x"), x=X + 1)
    assert np.flatnonzero(y).tolist() == list(lanes)


def test_a_descending_ramp_ends_at_its_base():
    ramp = f'%s = arith.constant 10.0 : f32 %y = pto.vci %s {{order = "DESC"}} : f32 -> {F32}'
    assert through(ramp, stored())[:64].tolist() == list(range(73, 9, -1))


@pytest.mark.parametrize(
    ("op", "x", "flushed", "kept"),
    [
        ("vexp", -90, 0, np.exp(-90)),
        ("vln", 1e-40, -np.inf, np.log(1e-40)),
        ("vsqrt", 1e-40, 0, 1e-20),
    ],
)
def test_the_special_function_unit_flushes_subnormals(op, x, flushed, kept):
    def first_lane(attributes):
        line = f"%y = pto.{op} %x, %all {attributes} : {F32}, {ALL} -> {F32}"
        return through(line, stored(), x=np.full(64, x, np.float32))[0]

    assert first_lane("") == flushed
    assert first_lane('{precision = "ftz_false"}') == pytest.approx(kept, rel=1e-4, abs=0)


def test_a_quotient_of_subnormals_is_nan():
    line = f"%y = pto.vdiv %x, %x, %all : {F32}, {F32}, {ALL} -> {F32}"
    assert np.isnan(through(line, stored(), x=np.full(64, 1e-40, np.float32))[0])


def test_a_pair_is_stored_interleaved_whatever_the_mask():
    y = through(
        f'%y = pto.vneg %x, %all : {F32}, {ALL} -> {F32} %none = pto.pset_b32 "PAT_ALLF" : {ALL}',
        'pto.vstsx2 %x, %y, %q[%c0], "INTLV_B32", %none',
        f"  : {F32}, {F32}, ptr<f32, ub>, index, {ALL}",
    )
    assert y.reshape(64, 2).T.tolist() == [X.tolist(), (-X).tolist()]


def test_conversions_of_64_bit_lanes():
    wide, x = "!pto.vreg<32xsi64>", np.zeros(64, np.float32)
    x[:8:2] = -2.5, 1e30, -1e30, 2.0**40
    line = (
        f'%y = pto.vcvt %x, %all {{rnd = "R", sat = "SAT", part = "EVEN"}} : {F32}, {ALL} -> {wide}'
    )
    mode = '{dist = "NORM_B32"}'
    y = through(line, stored(wide, element="si64", mode=mode), x=x, result="si64", dtype="i8")
    assert y[:4].tolist() == [-2, 2**63 - 1, -(2**63), 2**40]
    line = f'%y = pto.vcvt %x, %all {{rnd = "R", part = "ODD"}} : {wide}, {ALL} -> {F32}'
    y = through(line, stored(), x=np.full(32, 2**60 + 2**36 + 1), source="si64")
    assert y[:2].tolist() == [0, 2.0**60 + 2.0**37]


def test_scaling_and_narrowing_at_once():
    half = "!pto.vreg<128xf16>"
    line = '%s = arith.constant 0.5 : f32 %y = pto.vmulscvt %x, %s, %all, "A", "ODD"'
    line += f" : {F32}, f32, {ALL} -> {half}"
    mask = f'%m = pto.pset_b16 "PAT_ALL" : !pto.mask<b16> {stored(half, "%m", "f16")}'
    y = through(line, mask.replace(ALL, "!pto.mask<b16>"), result="f16", dtype="f2")
    assert (y[1::2].tolist(), y[::2].any()) == ((X / 2).tolist(), False)


def test_squeezed_lanes_are_appended_to_a_stream():
    def append(state, pattern):
        return (
            f'%m{state} = pto.pset_b32 "{pattern}" : {ALL} '
            f"%k{state} = pto.vsqz %x, %m{state} : {F32}, {ALL} -> {F32} "
            f'%s{state + 1} = pto.vstur %s{state}, %k{state}, %q, "POST_UPDATE" '
            f": !pto.align, {F32}, ptr<f32, ub> -> !pto.align"
        )

    y = through(
        'pto.sprclr "AR" %s0 = pto.init_align : !pto.align',
        append(0, "PAT_M4"),
        append(1, "PAT_VL3"),
        "pto.vstar %s2, %q : !pto.align, ptr<f32, ub>",
        x=X + 1,
    )
    assert y[:20].tolist() == [*range(1, 64, 4), 1, 2, 3, 0]


def test_masks_are_appended_to_a_stream():
    types = f"!pto.align, {ALL}, ptr<ui32, ub> -> !pto.align, ptr<ui32, ub>"
    y = through(
        f'%m = pto.pset_b32 "PAT_VL3" : {ALL} %s0 = pto.init_align : !pto.align',
        f"%s1, %q1 = pto.pstu %s0, %m, %q : {types}",
        f"%s2, %q2 = pto.pstu %s1, %all, %q1 : {types}",
        "%z = arith.constant 0 : i32 pto.vstas %s2, %q2, %z : !pto.align, ptr<ui32, ub>, i32",
        result="ui32",
        dtype="u4",
    )
    assert y[:5].tolist() == [7, 0, 2**32 - 1, 2**32 - 1, 0]


@pytest.mark.parametrize("stops", [False, True])
def test_groups_are_sorted_and_then_merged(stops):
    pointer = "ptr<f32, ub>"
    text = kernel(
        f"%scores: {pointer}, %indices: ptr<i32, ub>, %groups: {pointer}, %merged: {pointer}",
        f"pto.vbitsort %groups, %scores, %indices, %c2 : {pointer}, {pointer}, ptr<i32, ub>, index",
        f"%second = pto.addptr %groups, %c64 : {pointer} -> {pointer} pto.barrier <PIPE_V>",
        f"%counts = arith.constant {32 << 16 | 32} : i64",
        f"%config = arith.constant {stops << 12 | 0b11 << 8 | 1} : i64",
        "pto.vmrgsort4 %merged, %groups, %second, %groups, %groups, %counts, %config",
        f"  : {', '.join([pointer] * 5)}, i64, i64",
    )
    scores = np.random.default_rng(0).integers(1, 40, 64).astype(np.float32)
    buffers = scores, np.arange(64, dtype="i4"), *np.zeros((2, 128), np.float32)
    merged = run(text, *buffers, settings=SETTINGS)[3]
    order = np.argsort(-scores, kind="stable")
    count = (
        min(np.flatnonzero(order < 32)[-1], np.flatnonzero(order >= 32)[-1]) + 1 if stops else 64
    )
    assert merged[0::2].tolist() == [*scores[order[:count]], *[0] * (64 - count)]
    assert merged.view("i4")[1::2][:count].tolist() == order[:count].tolist()


def test_the_control_register_keeps_what_is_set():
    text = kernel(
        "%out: ptr<i64, gm>",
        "%old = pto.get_ctrl : i64 %bit = arith.constant 56 : i64",
        "%new = pto.sbitset1 %old, %bit : i64, i64 -> i64 pto.set_ctrl %new : i64",
        "pto.set_store_atomic_cfg %bit : i64 %now = pto.get_ctrl : i64",
        "pto.store_scalar %now, %out[%c0] : ptr<i64, gm>, i64",
    )
    assert run(text, np.zeros(1, np.int64))[0].tolist() == [1 << 56]


@pytest.mark.filterwarnings("error")
def test_an_overflow_under_the_global_saturation_mode_is_a_warning():
    def narrowing(control, last):
        half = "!pto.vreg<128xf16>"
        text = kernel(
            "%p: ptr<f32, ub>, %q: ptr<f16, ub>",
            f"%mode = arith.constant {control} : i64 pto.set_ctrl %mode : i64",
            f'%all = pto.pset_b32 "PAT_ALL" : {ALL} %x = pto.vlds %p[%c0] : ptr<f32, ub> -> {F32}',
            '%y = pto.vcvt %x, %all {rnd = "R", sat = "SAT", part = "EVEN"}',
            f"  : {F32}, {ALL} -> {half}",
            stored(half, element="f16", mode='{dist = "PK_B32"}'),
        )
        return run(text, np.r_[X[:63], last].astype("f4"), np.zeros(64, "f2"), settings=SETTINGS)[1]

    assert narrowing(0, 1e9)[63] == narrowing(1 << 60, 65510)[63] == 65504
    with pytest.warns(KernelWarning, match="unspecified-result.*out of the range of f16"):
        assert narrowing(1 << 60, 1e9)[63] == 65504


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("line", ["pto.vadd %x, %x, %m : {0}, {0},", "pto.vcadd %x, %m : {0},"])
def test_f16_arithmetic_that_overflows_under_the_global_saturation_mode_is_a_warning(line):
    half, mask = "!pto.vreg<128xf16>", "!pto.mask<b16>"

    def first_lane(control, number):
        text = kernel(
            "%p: ptr<f16, ub>, %q: ptr<f16, ub>",
            f"%mode = arith.constant {control} : i64 pto.set_ctrl %mode : i64",
            f'%m = pto.pset_b16 "PAT_VL2" : {mask} %x = pto.vlds %p[%c0] : ptr<f16, ub> -> {half}',
            f"%y = {line.format(half)} {mask} -> {half}",
            f"pto.vsts %y, %q[%c0], %m : {half}, ptr<f16, ub>, {mask}",
        )
        x = np.r_[number, number, [np.nan] * 126].astype("f2")
        return run(text, x, np.zeros(128, "f2"), settings=SETTINGS)[1][0]

    assert first_lane(1 << 60, 3) == 6
    assert first_lane(0, 6e4) == first_lane(1 << 60 | 1 << 48, 6e4) == np.inf
    assert first_lane(1 << 60, -np.inf) == -np.inf
    with pytest.warns(KernelWarning, match="unspecified-result.*overflows f16"):
        assert first_lane(1 << 60, 6e4) == np.inf


HALVES, HALF_MASK = "vreg<128xf16>", "mask<128xpred>"


def under_global_mode(*body, element="f16"):
    """The body reads -60000 from `%p`, may use the largest f16 as `%s`, and writes f16 to `%q`."""
    mode = f"%mode = arith.constant {1 << 60} : i64 pto.set_ctrl %mode : i64"
    text = kernel(f"%p: ptr<{element}, ub>, %q: ptr<f16, ub>, %s: {element}", mode, *body)
    x = np.full(128, -6e4, f"float{element[1:]}")
    return run(text, x, np.zeros(128, "f2"), 65504, settings=SETTINGS)[1]


@pytest.mark.parametrize(
    "line",
    [
        f'"vmi.vlrelu"(%x, %s, %m) : ({HALVES}, f16, {HALF_MASK})',
        f"vmi.vprelu %x, %x, %m : {HALVES}, {HALVES}, {HALF_MASK}",
        "vmi.vci %s : f16",
    ],
)
def test_other_vmi_ops_that_overflow_f16_warn_too(line):
    with pytest.warns(KernelWarning, match="unspecified-result.*overflows f16"):
        y = under_global_mode(
            f"%x = vmi.vload %p[%c0] : ptr<f16, ub> -> {HALVES}",
            f"%m = vmi.create_mask %c128 : index -> {HALF_MASK} %y = {line} -> {HALVES}",
            f"vmi.vstore %y, %q[%c0] : {HALVES}, ptr<f16, ub>",
        )
    assert np.isinf(y[-1])


def test_a_scaled_conversion_that_overflows_f16_warns():
    half = "!pto.vreg<128xf16>"
    with pytest.warns(KernelWarning, match="unspecified-result.*overflows f16"):
        y = under_global_mode(
            f'%all = pto.pset_b32 "PAT_ALL" : {ALL} %x = pto.vlds %p[%c0] : ptr<f32, ub> -> {F32}',
            f'%y = pto.vmulscvt %x, %s, %all, "A", "EVEN" : {F32}, f32, {ALL} -> {half}',
            stored(half, element="f16", mode='{dist = "PK_B32"}'),
            element="f32",
        )
    assert y[0] == -np.inf


@pytest.mark.filterwarnings("error")
def test_the_maximum_of_no_f16_lanes_is_no_overflow():
    y = under_global_mode(
        f"%x = vmi.vload %p[%c0] : ptr<f16, ub> -> {HALVES}",
        f"%m = vmi.create_mask %c0 : index -> {HALF_MASK}",
        f"%y = vmi.vcmax %x, %m {{group = 1}} : {HALVES}, {HALF_MASK} -> vreg<1xf16>",
        "vmi.vstore %y, %q[%c0] : vreg<1xf16>, ptr<f16, ub>",
    )
    assert y[0] == -np.inf


@pytest.mark.parametrize("bit", [6, 53])
def test_a_mode_of_the_control_register_that_the_model_lacks_is_refused(bit):
    text = kernel("", f"%mode = arith.constant {1 << bit} : i64 pto.set_ctrl %mode : i64")
    with pytest.raises(CannotRunError, match="makes copies atomic or integers saturate"):
        run(text)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("op", "bad"), [("vshl", -1), ("vshr", -1), ("vdiv", 0)])
def test_a_lane_that_the_specification_leaves_open_is_a_warning_if_it_is_kept(op, bad):
    integers, x = "!pto.vreg<64xsi32>", np.r_[1, 1, 1, bad, [1] * 60].astype(np.int32)

    def under(pattern):
        mask = f'%m = pto.pset_b32 "{pattern}" : {ALL}'
        line = f"%y = pto.{op} %x, %x, %m : {integers}, {integers}, {ALL} -> {integers}"
        types = {"source": "si32", "result": "si32", "dtype": "i4"}
        return through(mask, line, stored(integers, element="si32"), x=x, **types)

    assert under("PAT_VL3")[3] == 0
    with pytest.warns(KernelWarning, match="unspecified-result"):
        under("PAT_VL4")


@pytest.mark.parametrize("source", ["f32", "f16", "bf16"])
@pytest.mark.parametrize("result", ["f8E4M3FN", "f8E5M2", "!pto.hif8"])
def test_many_lanes_at_once_round_as_few_do(source, result):
    element, random = element_named(source), np.random.default_rng(0)
    dtype = {"f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16}[source]
    ties = np.ldexp(random.integers(-64, 64, 2048), random.integers(-25, 11, 2048)).astype(dtype)
    bits = ties.view(f"u{element.bytes}") ^ random.integers(0, 2, 2048, f"u{element.bytes}")
    for mode in "RAZFCO":
        convert = rounding.converter(element, element_named(result), mode, "SAT")
        with np.errstate(all="ignore"):
            few = np.hstack([convert(part[None]) for part in bits.reshape(4, -1)])
            np.testing.assert_array_equal(convert(bits[None]), few)


def test_the_trap_names_the_op_the_lane_the_iteration_and_the_operands():
    body = (
        f"%e = scf.for %i = %c0 to %c3 step %c1 iter_args(%v = %x) -> ({F32}) {{",
        f"%w = pto.vexp %v, %all : {F32}, {ALL} -> {F32}",
        f"scf.yield %w : {F32} }} %y = pto.vsub %e, %e, %all : {F32}, {F32}, {ALL} -> {F32}",
        stored(),
    )
    assert np.isnan(through(*body)[5])
    error = fault(through, *body, trap_nan=True)
    assert (error.code, error.line) == ("non-finite", 6)
    assert error.message == "`vexp` makes inf from 148.41316, in lane 5, in iteration 1"


def test_the_trap_spares_what_was_not_finite_before_and_bit_casts():
    x = np.r_[np.nan, -np.inf, X[2:] / 7].astype(np.float32)
    y = through(
        f"%h = pto.vbitcast %x : {F32} -> !pto.vreg<128xf16>",
        f"%y = pto.vadd %x, %x, %all : {F32}, {F32}, {ALL} -> {F32}",
        stored(),
        x=x,
        trap_nan=True,
    )
    np.testing.assert_array_equal(y[:64], 2 * x)


def test_the_trap_follows_a_sum():
    line = f"%y = pto.vcadd %x, %all : {F32}, {ALL} -> {F32}"
    error = fault(through, line, stored(), x=np.full(64, 1e38, np.float32), trap_nan=True)
    assert error.message == "`vcadd` makes inf from 64 lanes between 1e+38 and 1e+38, in lane 0"


@pytest.mark.parametrize("special", [np.nan, -np.inf])
def test_the_trap_spares_a_shuffle_that_moves_what_is_not_finite(special):
    y = through(
        '%k = arith.constant 0 : i32 %i = pto.vci %k {order = "DESC"} : i32 -> !pto.vreg<64xi32>',
        f"%y = pto.vselr %x, %i : {F32}, !pto.vreg<64xi32> -> {F32}",
        stored(),
        x=np.r_[special, X[1:]].astype(np.float32),
        trap_nan=True,
    )
    np.testing.assert_array_equal(y[:64], np.r_[X[:0:-1], special])


def test_the_trap_follows_the_active_lanes_of_each_block():
    body = (
        f'%m = pto.pset_b32 "PAT_VL16" : {ALL}',
        f"%y = pto.vcgadd %x, %m : {F32}, {ALL} -> {F32}",
        stored(),
    )
    x = np.r_[X[:8], [1e38] * 8, [np.nan] * 48].astype(np.float32)
    assert fault(through, *body, x=x, trap_nan=True).message.endswith("1e+38, in lane 1")
