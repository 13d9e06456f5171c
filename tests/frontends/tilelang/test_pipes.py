"""TileLang's copies, flags and other units: in source, in TIR, and after TileLang's passes."""

import pytest

import ptoas_check
from ptoas_check.frontends.tilelang import verify
from tests.frontends.kernels import MEASURED, line_of, raised_by, static, tilelang
from tests.frontends.lowering import built, tl

MANUAL = "{tilelang.PassConfigKey.TL_ENABLE_AUTO_SCHEDULE: False}"
DOUBLE_BUFFERED = """\
import tilelang
import tilelang.ascend.language as T
@T.prim_func
def kernel(X: T.Tensor((8, 64), "float32"), Y: T.Tensor((8, 64), "float32")):
    with T.Kernel(1):
        rows = T.alloc_shared((2, 64), "float32")
        for slot in T.serial(2):
            T.ascend_set_flag("MTE3_MTE2", slot)
        for i in T.serial(8):
            T.ascend_wait_flag("MTE3_MTE2", i % 2)
            T.copy(X[i, :], rows[i % 2, :])
            T.ascend_set_flag("MTE2_MTE3", i % 2)
            T.ascend_wait_flag("MTE2_MTE3", i % 2)
            T.copy(rows[i % 2, :], Y[i, :])
            T.ascend_set_flag("MTE3_MTE2", i % 2)
        for slot in T.serial(2):
            T.ascend_wait_flag("MTE3_MTE2", slot)
def compiled():
    return tilelang.compile(kernel, pass_configs=CONFIGS)
"""


def without(text, *parts):
    return "\n".join(line for line in text.split("\n") if not any(p in line for p in parts))


MUTANTS = {
    "": DOUBLE_BUFFERED,
    "pipe-race": without(DOUBLE_BUFFERED, '"MTE2_MTE3"'),
    "unmatched-wait": DOUBLE_BUFFERED.replace("T.serial(2)", "T.serial(1)", 1),
}


@pytest.mark.parametrize("code", MUTANTS)
def test_the_source_has_all_flags_when_the_scheduler_is_off(code):
    report = static(MUTANTS[code].replace("CONFIGS", MANUAL))
    assert [found.code for found in report.errors] == [code] * bool(code)
    assert report.unchecked == ()


@pytest.mark.parametrize(
    "text",
    [
        f"CONFIGS = {MANUAL}\n{MUTANTS['pipe-race']}",
        MUTANTS["pipe-race"]
        .replace("    return tilelang", f"    with tvm.PassContext(config={MANUAL}): tilelang")
        .replace(", pass_configs=CONFIGS", ""),
        MUTANTS["pipe-race"].replace("@T.prim_func", f"@tilelang.jit(pass_configs={MANUAL})"),
    ],
)
def test_other_ways_to_turn_the_scheduler_off(text):
    assert [found.code for found in static(text).errors] == ["pipe-race"]


def test_flags_beside_the_scheduler_are_counted_and_none_are_fine():
    beside = static(MUTANTS["pipe-race"].replace("CONFIGS", "None"))
    assert (beside.diagnostics, len(beside.unchecked)) == ((), 1)
    alone = static(without(DOUBLE_BUFFERED, "_flag", "for slot").replace("CONFIGS", "None"))
    assert (alone.diagnostics, alone.unchecked) == ((), ())


def test_a_helper_that_is_not_followed_may_hold_flags():
    text = MUTANTS["pipe-race"].replace("CONFIGS", MANUAL)
    text = text.replace("T.copy(rows", "elsewhere.wait_for_input(); T.copy(rows")
    report = static("import elsewhere\n" + text)
    assert (report.diagnostics, bool(report.unchecked)) == ((), True)


def test_a_layout_on_a_view_is_no_op_to_count():
    view = "rows = T.view(floats, (16, 64)); T.annotate_layout({rows: None})"
    assert static(tilelang(LOAD, buffers=view)).unchecked == ()


def test_a_view_with_strides_has_no_known_layout():
    view = "columns = T.view(halves, shape=(512, 2), strides=(1, 512))"
    text = tilelang("T.simd.vsts(halves[0], T.simd.vld(columns[0, 1]))", buffers=view)
    assert static(text).diagnostics == ()


@pytest.mark.parametrize("call", ['pipe_barrier("MTE2_V")', 'set_flag("MTE2", 0)'])
def test_a_flag_takes_two_pipes_and_a_barrier_one(call):
    report = static(tilelang("pass", buffers=f"T.ascend_{call}"))
    assert [fault.code for fault in report.diagnostics] == ["attribute-value"]


def test_tilelang_renumbers_a_large_event_id():
    text = DOUBLE_BUFFERED.replace('MTE3", i % 2', 'MTE3", 9').replace("CONFIGS", MANUAL)
    assert static(text).diagnostics == ()


@pytest.mark.slow
@pytest.mark.parametrize("code", MUTANTS)
def test_the_plugin_checks_the_flags_that_are_compiled(code, tmp_path):
    def lower():
        target = tl.backend.target.determine_target("ascend", return_object=True)
        with tl.tvm.transform.PassContext(config={"tl.enable_auto_schedule": False}), target:
            tl.lower(built(tmp_path, MUTANTS[code]), target=target)

    with ptoas_check.install(settings=MEASURED):
        assert [found.code for found in raised_by(lower)] == [code] * bool(code)


def test_a_copy_is_cut_at_the_end_of_its_buffer(tmp_path):
    text = tilelang("pass", buffers="T.copy(X[0:64], floats[992:1056])")
    assert static(text).diagnostics == ()


@pytest.mark.parametrize(("dtype", "block"), [("float32x2", 4), ("float4_e2m1fnx2", 32)])
@pytest.mark.parametrize("is_aligned", [True, False])
def test_a_copy_counts_every_number_of_a_short_vector(dtype, block, is_aligned, tmp_path):
    row, part = block if is_aligned else block // 2, f"[0:4, 0:{block // 4}]"
    buffers = f"""
        pairs = T.alloc_shared((4, {row}), "{dtype}")
        T.copy(T.view(X, (4, {block * 32}), "{dtype}"){part}, pairs{part})
    """
    text = tilelang("pass", buffers=buffers)
    for report in static(text), verify.KernelCheck(built(tmp_path, text), MEASURED).written():
        codes = [fault.code for fault in report.diagnostics]
        assert codes == ([] if is_aligned else ["misaligned-access"])


CUBE = """
    left, right = T.alloc_l1((64, 64), "float16"), T.alloc_l1((64, 64), "float16")
    total = T.alloc_l0c((64, 64), "float32")
    T.gemm(left, right, total, transpose_B=True)
"""
LOAD = "T.vmi.vstore(T.vmi.vload(floats[0], size=64), floats[64])"
SIMT = "for i in T.Parallel(64):\n    floats[i] = floats[i] * 2"


@pytest.mark.parametrize(
    ("text", "part", "reason"),
    [
        (tilelang(LOAD, buffers=CUBE), "T.gemm", "cube code"),
        (tilelang(SIMT, block="T.SimtVF(threads=64)"), "T.SimtVF", "SIMT code"),
        (tilelang(LOAD, buffers="T.copy(X[0:64], X[64:128])"), "X[0:64]", "not a plain transfer"),
        (tilelang("T.clear(ints)"), "T.clear", "has no rule"),
    ],
    ids=["cube", "SIMT", "copy", "fill"],
)
def test_what_no_rule_covers_is_not_clean(text, part, reason, tmp_path):
    for report in static(text), verify.KernelCheck(built(tmp_path, text), MEASURED).written():
        assert report.diagnostics == ()
        assert [(gap.span.line, reason in gap.reason) for gap in report.unchecked] == [
            (line_of(text, part), True)
        ]


def test_a_kernel_for_another_device_is_left_alone():
    text = tilelang("T.clear(ints)", block="T.ws(0)", buffers="T.alloc_shared((1 << 20,), 'int8')")
    report = static(text.replace("tilelang.ascend.language", "tilelang.language") + "# no simd")
    assert (report.diagnostics, report.unchecked) == ((), ())
