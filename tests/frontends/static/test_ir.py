"""The IR that the evaluator builds, as the analyses of whole kernels see it."""

import pytest

from tests.frontends.kernels import brief, marked, ptodsl, static, tilelang

_SUM = "vmi.vstore(vmi.vcadd({}, vmi.create_mask(8, size=8), reassoc=True), floats, 512)"

#: A short load cannot feed a reduction, by whatever way it gets there.
ROUTES = {
    "loop": "for i in range(count):\n    few = vmi.vadd(few, few)",
    "while": "while count > 0:\n    few = vmi.vadd(few, few)\n    count = count - 1",
    "branch": "if count > 0:\n    few = vmi.vadd(few, few)",
    "explicit loop": "loop = pto.for_(0, count, step=1).carry(x=few)\nwith loop:\n"
    "    loop.update(x=vmi.vadd(loop.x, loop.x))\nfew = loop.final('x')",
    "explicit branch": "with pto.if_(count > 0) as branch:\n"
    "    with branch.then_:\n        branch.assign(x=vmi.vadd(few, few))\n"
    "    with branch.else_:\n        branch.assign(x=few)\nfew = branch.x",
}


@pytest.mark.parametrize("name", ROUTES)
def test_a_register_is_followed_through_control_flow(name):
    body = f"few = vmi.vload(floats, 0, size=8)\n{ROUTES[name]}\n{_SUM.format('few')}"
    report = static(ptodsl(body, parameters="count: pto.i32"))
    assert ([found.code for found in report.errors], report.unchecked) == (["layout-conflict"], ())


def test_a_register_that_unknown_code_may_replace_is_counted():
    body = f"few = vmi.vload(floats, 0, size=8)\nif other.flag:\n    few = other.f(few)\n{_SUM}"
    report = static(ptodsl(body.format("few"), "import other"))
    assert (report.diagnostics, bool(report.unchecked)) == ((), True)


_ZERO = "T.vmi.vbrc(T.float32(0), size=64)"
KERNELS = {
    "offset from arithmetic": ptodsl(
        "row = pto.addptr(floats, 64)\nfor i in range(4):\n"
        "    x = vmi.vload(row, i * 64 + 3, size=64)  # error: unaligned-offset\n"
        "    vmi.vstore(x, floats, 512 + i * 64)"
    ),
    "loop that counts down": ptodsl(
        "for i in range(3, -1, -1):  # error: structure\n"
        "    vmi.vstore(vmi.vload(floats, i * 64, size=64), floats, 512)"
    ),
    "loop that counts down, and becomes a `while`": ptodsl(
        "for i in range(3, -1, -1):\n"
        "    vmi.vstore(vmi.vload(floats, i * 64, size=64), floats, 512)\n"
        "    if i == 1:\n        break"
    ),
    "loop that TileLang turns around": tilelang(
        f"for i in T.serial(3, -1, -1):\n    T.vmi.vstore({_ZERO}, floats[i * 64])"
    ),
    "counter of an unrolled loop": tilelang(
        "for i in T.unroll(2, explicit=True):\n"
        f"    T.vmi.vstore({_ZERO}, floats[1024 - 64 + i * 8])  # error: out-of-bounds"
    ),
    "condition that keeps a tail in bounds": tilelang(
        f"for i in T.serial(17):\n    if i < 16:\n        T.vmi.vstore({_ZERO}, floats[i * 64])"
    ),
    "loop that leaves early": tilelang(
        f"for i in T.serial(17):\n    T.vmi.vstore({_ZERO}, floats[i * 64])\n"
        "    if i == 15:\n        break"
    ),
    "rows of a view": tilelang(
        f"T.vmi.vstore({_ZERO}, rows[-1, 8])  # error: out-of-bounds",
        buffers="rows = T.reshape(floats, (16, 64))",
    ),
    "two types from a branch": ptodsl(
        "if count > 0:\n    x = y = vmi.vload(floats, 0, size=64)\nelse:\n"
        "    x = vmi.vload(halves, 0, size=64)  # error: type-mismatch\n"
        "    y = vmi.vload(halves, 0, size=64)\nvmi.vabs(x)",
        parameters="count: pto.i32",
    ),
    "barrier": tilelang(
        f'T.vmi.vstore({_ZERO}, floats[0])\nT.simd.mem_bar("VST_VLD")\n'
        "T.vmi.vstore(T.vmi.vload(floats[0], size=64), floats[64])"
    ),
    "variable given to a macro": tilelang(
        'total = T.vmi.alloc_var("float32", size=64)\nwiden(total, floats)',
        "@T.macro\ndef widen(total: T.Ref, data):\n"
        "    total = T.vmi.vload(data[0], size=128)  # error: type-mismatch",
    ),
}


@pytest.mark.parametrize("name", KERNELS)
def test_a_kernel_earns_what_it_is_marked_with(name):
    assert brief(static(KERNELS[name]).diagnostics) == marked(KERNELS[name])


def test_a_loop_does_not_show_the_callers_of_the_op_before_it():
    helper = "def fill(to):\n    vmi.vstore(vmi.vload(to, 0, size=64), to, 512)"
    report = static(ptodsl("fill(floats)\nfor i in range(3, -1, -1):\n    fill(floats)", helper))
    assert [(found.code, found.related) for found in report.errors] == [("structure", ())]
