"""Faults that need loops, branches and addresses: the pass and the static check must agree."""

import pytest

from ptoas_check.frontends.tilelang.verify import KernelCheck
from tests.frontends.kernels import MEASURED, brief, marked, static, tilelang
from tests.frontends.lowering import built

BODIES = {
    "past the end in the last round": """
        for row in T.serial(17):
            x = T.vmi.vload(ints[0], size=64)
            T.vmi.vstore(T.vmi.vcvt(x, "float32"), floats[row * 64])  # error: out-of-bounds
    """,
    "a condition keeps it inside": """
        for row in T.serial(17):
            if row < 16:
                T.vmi.vstore(T.vmi.vbrc(T.float32(0), size=64), floats[row * 64])
    """,
    "a break keeps it inside": """
        for row in T.serial(17):
            T.vmi.vstore(T.vmi.vbrc(T.float32(0), size=64), floats[row * 64])
            if ints[row] > 0:
                break
    """,
    "a step": """
        for start in T.serial(0, 1024, 64):
            T.vmi.vstore(T.vmi.vbrc(T.float32(0), size=64), floats[start])
    """,
    "a short load through a loop": """
        few = T.vmi.alloc_var("float32", size=8)
        few = T.vmi.vload(floats[0], size=8)
        for _ in T.serial(3):  # error: layout-conflict
            few = T.vmi.vadd(few, T.vmi.vload(floats[8], size=8))
        total = T.vmi.vcadd(few, T.vmi.create_mask(8, size=8), reassoc=True)
        T.vmi.vstore(total, floats[64])
    """,
    "one fault in an unrolled loop": """
        for part in T.unroll(4, explicit=True):
            x = T.vmi.vload(ints[part * 64], size=64)
            T.vmi.vstore(T.vmi.vexp(x), ints[part * 64])  # error: element-type
    """,
    "registers picked by a counter": """
        parts = T.vmi.alloc_local((2,), T.vmi.vreg(64, "float32"))
        for part in T.unroll(2, explicit=True):
            parts[part] = T.vmi.vload(floats[part * 64], size=64)
        T.vmi.vstore(T.vmi.vadd(parts[0], parts[1]), floats[512])
    """,
    "one lane seen as another dtype": """
        every = T.vmi.create_mask(64, size=64)
        largest = T.vmi.vcmax(T.vmi.vload(floats[0], size=64), every)
        T.vmi.vstore(T.reinterpret(largest, "int32"), ints[0])
    """,
}


@pytest.mark.parametrize("name", BODIES)
def test_the_pass_agrees_with_the_static_check(name, tmp_path):
    text = tilelang(BODIES[name])
    report = KernelCheck(built(tmp_path, text), MEASURED).written()
    assert brief(report.diagnostics) == marked(text) == brief(static(text).diagnostics)
    assert report.unchecked == ()
