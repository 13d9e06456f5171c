"""Small Python kernels in both languages, and ways to check them.

A comment such as `# error: lane-count` marks the line where a diagnostic is expected.
"""

import re
import runpy
from importlib.util import find_spec
from textwrap import dedent, indent

import pytest

import ptoas_check
from ptoas_check import IllegalKernelError, Settings
from tests.support import write

MEASURED = Settings(ptoas="0.60")

needs_ptodsl = pytest.mark.skipif(
    find_spec("ptodsl") is None, reason="PTODSL is not installed; it comes with PTOAS"
)
needs_tilelang = pytest.mark.skipif(
    find_spec("tilelang") is None, reason="TileLang is not installed"
)

JIT = '@pto.jit(target="a5", mode="explicit", kernel_kind="vector")'


def ptodsl(body, before="", parameters="", after="kernel.compile()"):
    """The body has the UB pointers `floats`, `halves` and `ints`, and `full`, a mask of 64."""
    return f"""\
from ptodsl import pto
vmi = pto.vmi
{dedent(before)}
{JIT}
def kernel({parameters}):
    floats = pto.castptr(pto.i64(0), pto.ptr(pto.f32, "ub"))
    halves = pto.castptr(pto.i64(8192), pto.ptr(pto.f16, "ub"))
    ints = pto.castptr(pto.i64(16384), pto.ptr(pto.si32, "ub"))
    full = vmi.create_mask(64, size=64)
{indent(dedent(body), "    ")}
{dedent(after)}
"""


def tilelang(body, before="", buffers="", after="", block="T.SimdVF()"):
    """The body has the UB buffers `floats`, `halves` and `ints`, and the tensor `X`."""
    return f"""\
import tilelang
import tilelang.ascend.language as T
{dedent(before)}
@T.prim_func
def kernel(X: T.Tensor((1024,), "float32")):
    with T.Kernel(1):
        floats = T.alloc_shared((1024,), "float32")
        halves = T.alloc_shared((1024,), "float16")
        ints = T.alloc_shared((1024,), "int32")
{indent(dedent(buffers), " " * 8)}
        T.copy(X, floats)
        with {block}:
{indent(dedent(body), " " * 12)}
        T.copy(floats, X)
{dedent(after)}
"""


#: Each defines `build(lanes, dtype)`, which builds a kernel that loads and takes an exponential.
BUILDERS = {
    "ptodsl": f"""\
from ptodsl import pto
F32, F16, I32 = pto.f32, pto.f16, pto.si32
def build(lanes=64, dtype=F32):
    {JIT}
    def kernel():
        data = pto.castptr(pto.i64(0), pto.ptr(dtype, "ub"))
        x = pto.vmi.vload(data, 0, size=lanes)
        pto.vmi.vstore(pto.vmi.vexp(x), data, 0)
    return kernel.compile()
""",
    "tilelang": """\
import tilelang.ascend.language as T
F32, F16, I32 = T.float32, "float16", T.int32
def build(lanes=64, dtype=F32):
    @T.prim_func
    def kernel():
        with T.Kernel(1):
            data = T.alloc_shared((1024,), dtype)
            with T.SimdVF():
                x = T.vmi.vload(data[0], size=lanes)
                T.vmi.vstore(T.vmi.vexp(x), data[0])
    return kernel
""",
}


def with_builder(language, script):
    return BUILDERS[language] + dedent(script)


def marked(text):
    return [
        (severity, code, number)
        for number, line in enumerate(text.split("\n"), 1)
        for severity, code in re.findall(r"# (error|warning): ([\w-]+)", line)
    ]


def brief(diagnostics):
    return [(found.severity, found.code, found.line) for found in diagnostics]


def line_of(text, part):
    return text[: text.index(part)].count("\n") + 1


def static(text, settings=MEASURED):
    return ptoas_check.check_text(text, path="<kernel>", language="python", settings=settings)


def execute(folder, text):
    """Runs the text as a script, and returns its globals."""
    return runpy.run_path(str(write(folder / "kernel.py", text)), run_name="__main__")


def raised_by(action):
    try:
        action()
    except IllegalKernelError as error:
        return error.diagnostics
    return ()


def guarded(folder, text, settings=MEASURED):
    """The errors that the guards raise when the text runs."""
    with ptoas_check.install(settings=settings):
        return raised_by(lambda: execute(folder, text))
