"""The same faults in PTODSL and TileLang, read statically and under the guards."""

import re
import warnings

import pytest

import ptoas_check
from tests.docs.test_pages import blocks
from tests.frontends.kernels import (
    MEASURED,
    brief,
    execute,
    marked,
    needs_ptodsl,
    needs_tilelang,
    ptodsl,
    static,
    tilelang,
)
from tests.support import run, write

V = "V = T.vmi"
ONES = "ones = V.vbrc(T.float32(1), size=64)\n"


def vector(body, buffers="", before=V):
    return tilelang(ONES + body.replace("\n        ", "\n"), before, buffers)


#: TileLang itself refuses the kernel that we give an error.
LOWER = """
import contextlib, tilelang
with contextlib.suppress(tilelang.tvm.error.InternalError):
    tilelang.lower(kernel, target="pto")
"""
TILELANG = {
    "rows": vector(
        """for row in T.serial(8):
            V.vstore(ones, rows[row, 0])  # error: out-of-bounds""",
        'rows = T.alloc_shared((8, 32), "float32")',
    ),
    "tail mask": vector(
        """for i in T.serial(2):
            V.vstore(ones, short[i * 64], V.create_mask(T.min(100 - i * 64, 64), size=64))""",
        'short = T.alloc_shared((100,), "float32")',
    ),
    "tail branch": vector(
        """for i in T.serial(17):
            if i < 16:
                V.vstore(ones, floats[i * 64])"""
    ),
    "moving offset": vector(
        """at = T.alloc_var("int32")
        at = 0
        for i in T.serial(9):
            V.vstore(ones, floats[at])  # error: out-of-bounds
            at = at + 128"""
    ),
    "accumulator": vector(
        """total = V.alloc_var("float32", size=64)
        total = ones
        for i in T.serial(2):
            total = V.vadd(total, V.vload(short[i * 64], size=64))  # error: out-of-bounds
        V.vstore(V.vcmax(total, V.create_mask(64, size=64)), floats[0])""",
        'short = T.alloc_shared((100,), "float32")',
    ),
    "pitch": vector(
        """for row in T.serial(8):
            V.vstore(ones, rows[row, 0])  # error: unaligned-offset""",
        'rows = T.alloc_shared((8, 100), "float32")',
    ),
    "masked pitch": vector(
        """four = V.create_mask(4, size=64)
        for row in T.serial(8):
            V.vstore(ones, floats[row * 4], four)  # error: unproved-alignment"""
    ),
    "two passes": vector(
        """for i in T.serial(4):
            V.vstore(ones, floats[i * 64])
        for i in T.serial(4):
            x = V.vload(floats[i * 64], size=64)  # warning: missing-barrier
            V.vstore(x, floats[512 + i * 64])"""
    ),
    "barrier": vector(
        """V.vstore(ones, floats[0])
        T.simd.mem_bar("VST_VLD")
        V.vstore(V.vload(floats[0], size=64), floats[512])"""
    ),
    "too large": vector(
        "V.vstore(ones, large[0, 0])",
        'large = T.alloc_shared((64, 1024), "float32")  # error: ub-capacity',
    ),
    "versions": """\
import tilelang.ascend.language as T

@T.prim_func
def kernel(X: T.Tensor((8, 32768), "float32")):
    with T.Kernel(1):
        row = T.alloc_shared((32768,), "float32")  # warning: ub-capacity
        T.annotate_buffer_versions({row: 2})
        for i in T.Pipelined(8, num_stages=2):
            T.copy(X[i, :], row)
            with T.SimdVF():
                T.vmi.vstore(T.vmi.vexp(T.vmi.vload(row[0], size=64)), row[0])
            T.copy(row, X[i, :])
""",
}
PTODSL = {
    "pitch": ptodsl("""
        for row in range(8):
            x = vmi.vload(floats, row * 100, size=64)  # error: unaligned-offset
            vmi.vstore(x, floats, 1024 + row * 64)
    """),
    "top of UB": ptodsl("""
        top = pto.addptr(floats, 65536 - 32)
        vmi.vstore(vmi.vload(floats, 0, size=64), top, 0)  # error: out-of-bounds
    """),
    "iteration to iteration": ptodsl("""
        for row in range(8):
            x = vmi.vload(floats, 0, size=64)  # warning: missing-barrier
            vmi.vstore(vmi.vexp(x), floats, 0)
    """),
    "barrier": ptodsl("""
        for row in range(8):
            pto.mem_bar(pto.BarrierType.VST_VLD)
            vmi.vstore(vmi.vexp(vmi.vload(floats, 0, size=64)), floats, 0)
    """),
}
KERNELS = [
    *(pytest.param(text, id=f"tilelang {name}") for name, text in TILELANG.items()),
    *(pytest.param(text, id=f"ptodsl {name}") for name, text in PTODSL.items()),
]


@pytest.mark.parametrize("text", KERNELS)
def test_statically(text):
    assert brief(static(text).diagnostics) == marked(text)


def told_by_the_guards(folder, text):
    with (
        ptoas_check.install("warn", settings=MEASURED),
        warnings.catch_warnings(record=True) as caught,
    ):
        warnings.simplefilter("always")
        execute(folder, text)
    told = "\n".join(str(each.message) for each in caught)
    found = re.findall(r"(error|warning)\[([\w-]+)\].*\n *--> .*?:(\d+):", told)
    return [(severity, code, int(line)) for severity, code, line in found]


@needs_tilelang
@pytest.mark.parametrize("text", TILELANG.values(), ids=TILELANG)
@pytest.mark.slow
def test_under_the_guard_of_tilelang(tmp_path, text):
    assert told_by_the_guards(tmp_path, text + LOWER) == marked(text)


@needs_ptodsl
@pytest.mark.parametrize("text", PTODSL.values(), ids=PTODSL)
def test_under_the_guard_of_ptodsl(tmp_path, text):
    assert told_by_the_guards(tmp_path, text) == marked(text)


def test_the_example_of_the_manual_and_its_repair(tmp_path):
    (text,), (said,) = blocks("docs/memory.md", "python"), blocks("docs/memory.md", "text")
    lines = run(write(tmp_path / "fill.py", text)).out.splitlines()
    assert [line for line in said.splitlines() if line not in lines] == []
    masked = text.replace("[row, 0])", "[row, 0], T.vmi.create_mask(32, size=64))")
    assert static(masked).diagnostics == ()


def test_a_store_that_a_python_loop_repeats_is_reported_once():
    text = ptodsl("""
        for row in (100, 300, 500):
            vmi.vstore(vmi.vbrc(pto.f32(1), size=64), floats, row)  # error: unaligned-offset
    """)
    assert brief(static(text).diagnostics) == marked(text)
