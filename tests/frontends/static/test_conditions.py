"""What is an error though something is unknown, and what is not."""

from contextlib import nullcontext

import pytest

from tests.frontends.kernels import (
    brief,
    execute,
    marked,
    needs_tilelang,
    ptodsl,
    static,
    tilelang,
    with_builder,
)

_UNKNOWN = "import other\nflag, mode = other.settings()\n"
_LOAD = "x = T.vmi.vload(floats[0], size=64)\n"
_ANY_DTYPE = "any = T.alloc_shared((1024,), other.dtype())"


def severities(script):
    report = static(with_builder("tilelang", _UNKNOWN + script))
    return [found.severity for found in report.diagnostics]


@pytest.mark.parametrize(
    "script",
    [
        "if flag:\n    build(96)",
        "n = 96\nif mode == 1:\n    pass\nelif mode == 2:\n    build(n)",
        "def make(n, fast):\n    if fast:\n        return\n    build(n)\nmake(96, flag)",
        "def make(n, dtype):\n    if other.has(dtype):\n        build(n, dtype)\nmake(96, F16)",
        "n = 96\nassert mode % n == 0\nbuild(n)",
        "for n in (64, 96):\n    if flag:\n        continue\n    build(n)",
        "flag and build(96)",
        "@other.wrap\ndef make():\n    build(96)\nmake()",
        "other.later(lambda: build(96))",
    ],
)
def test_a_fault_whenever_it_is_built_is_an_error(script):
    assert severities(script) == ["error"]


@pytest.mark.parametrize(
    "script",
    [
        "def make(n):\n    if other.has(n):\n        build(n)\nmake(96)",
        "def make(half):\n    if half < mode:\n        build(half * 2)\nmake(48)",
        "small = True\nn = 64\nif small:\n    n = 96\nif other.has(small):\n    build(n)",
        "def fits(n):\n    if other.has(n):\n        return True\n    return False\n"
        "n = 96\nif fits(n):\n    build(n)",
        "n, ok = 96, False\nif other.has(n):\n    ok = True\nif ok:\n    build(n)",
        "for name, n in [('a', 96)]:\n    if other.has(name):\n        build(n)",
        "n = 96\nsizes = []\nsizes.append(n)\nif other.has(n):\n    build(sizes[0])",
        "import pytest\ndef need(n):\n    if not other.has(n):\n        pytest.skip()\n"
        "def test_it():\n    n = 96\n    need(n)\n    build(n)",
        "n = 96\nassert n in other.SIZES\nbuild(n)",
        "def check(n):\n    if not other.has(n):\n        raise ValueError\n"
        "n = 96\ncheck(n)\nbuild(n)",
        "def bad():\n    build(96)\ndef main():\n    assert 0\n    other.raises(bad)\nmain()",
        "@other.wrap\ndef make(n):\n    build(n)\nmake(96)",
        "try:\n    build(96)\nexcept ValueError:\n    build(64)",
        "def make(n):\n    if mode % 2:\n        build(n)\nif mode % 2 == 0:\n    make(96)",
    ],
)
def test_a_fault_that_the_condition_may_rule_out_is_a_warning(script):
    assert severities(script) == ["warning"]


@pytest.mark.parametrize("test", ["flag", "not flag", "mode == 2", "flag and mode is None"])
def test_two_tests_of_one_unknown_agree(test):
    script = f"""
def make(flag, mode, n=96):
    if {test}:
        build(n)
if {test}:
    make(flag, mode, 64)
else:
    make(flag, mode)
"""
    assert severities(script) == (["warning"] if " and " in test else [])


def test_a_condition_may_be_a_test_of_the_version():
    body = "if pto.const_expr(flag):\n    vmi.vunzip(vmi.vload(ints, 0, size=64), pto.si16)"
    assert [found.severity for found in static(ptodsl(body, _UNKNOWN)).diagnostics] == ["warning"]
    assert not static(ptodsl(body.replace("(flag)", "(True)"), _UNKNOWN)).ok


def test_the_body_of_a_kernel_that_is_given_as_ir_is_not_traced():
    text = ptodsl("raise TypeError", after="kernel.compile(), vmi.mask(96)  # error: lane-count")
    text = text.replace("@pto.jit(", "@pto.jit(source='kernel.pto', ")
    assert brief(static(text).diagnostics) == marked(text)


def test_a_default_of_none_is_not_taken_for_an_operand():
    helper = "from ptodsl import pto\ndef save(to, x=None, at=0):\n    pto.vmi.vstore(x, to, at)"
    assert static(helper).diagnostics == ()


@pytest.mark.parametrize(("assigns", "codes"), [("not wide", []), ("wide", ["lost-assignment"])])
def test_an_assignment_is_lost_only_if_the_same_build_reads_the_name(assigns, codes):
    body = f"""
        x = T.vmi.vload(floats[0], size=64)
        for i in T.serial(4):
            if wide:
                T.vmi.vstore(x, floats[512])
            if {assigns}:
                x = T.vmi.vload(floats[64], size=64)
    """
    report = static(tilelang(body, "import other\nwide = other.a or other.b"))
    assert [found.code for found in report.diagnostics] == codes


def test_a_condition_may_be_a_test_for_the_op():
    body = _LOAD + "if {}:\n    T.vmi.vcube(x)"
    assert static(tilelang(body.format("hasattr(T.vmi, 'vcube')"))).ok
    assert not static(tilelang(body.format("flag"), _UNKNOWN)).ok


KERNELS = {
    "mask in either branch": tilelang(
        "mask = T.vmi.create_mask(128, size=128)\n" + _LOAD + "if flag:\n"
        "    T.vmi.vstore(x, floats[0], mask)  # error: mask-lanes\nelse:\n"
        "    T.vmi.vstore(x, floats[64], mask)  # error: mask-lanes",
        _UNKNOWN,
    ),
    "dtype beside unknown options": tilelang(
        _LOAD + 'T.vmi.vcvt(x, "float64", **flag)  # error: register-element', _UNKNOWN
    ),
    "size beside unknown options": ptodsl(
        "vmi.vload(floats, 0, size=32, **flag)  # error: lane-count\n"
        "vmi.create_mask(1, size=96, **flag)  # error: lane-count\n"
        "vmi.vstore(vmi.vload(floats, 0, size=64, **flag), floats, *mode)",
        _UNKNOWN,
    ),
    "argument that may be None": ptodsl(
        "vmi.vstore(vmi.vload(floats, 0, size=64, group=flag), floats, 0, dist_mode=mode)", _UNKNOWN
    ),
    "unknown options": tilelang(
        _LOAD + 'T.vmi.vstore(T.vmi.vcvt(x, "float16", **flag), halves[0], **mode)', _UNKNOWN
    ),
    "lanes of a scope": tilelang("pass", block="T.SimdVF(lanes=32):  # error: attribute-value\n#"),
    "legal lanes of a scope": tilelang("pass", block="T.SimdVF(lanes=256)"),
    "mask that fits FP4": tilelang(
        "T.vmi.vstore(T.vmi.vload(any[0], size=128), any[128], T.vmi.create_mask(64, size=64))",
        _UNKNOWN,
        _ANY_DTYPE,
    ),
    "mask that fits no dtype": tilelang(
        "x, mask = T.vmi.vload(any[0], size=64), T.vmi.create_mask(128, size=128)\n"
        "T.vmi.vstore(x, any[128], mask)  # error: mask-lanes",
        _UNKNOWN,
        _ANY_DTYPE,
    ),
    "mask in a list": ptodsl("vmi.vstore(vmi.vload(floats, 0, size=64), floats, 0, [full])"),
    "wrong mask in a list": ptodsl(
        "vmi.vexp(vmi.vload(floats, 0, size=128), [full])  # error: mask-lanes"
    ),
    "rebound in a loop": tilelang(
        _LOAD + "for i in T.serial(4):\n    x = T.vmi.vadd(x, x)  # error: lost-assignment\n"
        "T.vmi.vstore(x, floats[0])"
    ),
    "deleted, then bound in a loop": tilelang(
        _LOAD + "del x\nfor i in T.serial(4):\n"
        "    x = T.vmi.vload(floats[0], size=64)  # error: lost-assignment\n"
        "T.vmi.vstore(x, floats[0])"
    ),
    "rebound in a loop, and not read after": tilelang(
        _LOAD + "for i in T.serial(4):\n    x = T.vmi.vadd(x, x)  # warning: lost-assignment\n"
        "    T.vmi.vstore(x, floats[64])"
    ),
    "rebound in a kernel's branch": tilelang(
        "for i in T.serial(4):\n    " + _LOAD + "    if i > 1:\n"
        "        x = T.vmi.vexp(x)  # error: lost-assignment\n    T.vmi.vstore(x, floats[64])"
    ),
    "rebound in Python's loop and branch": tilelang(
        _LOAD + "for i in (0, 1):\n    x = T.vmi.vexp(x)\nif flag:\n    x = T.vmi.vexp(x)\n"
        "T.vmi.vstore(x, floats[0])",
        _UNKNOWN,
    ),
    "rebound, but perhaps a variable": tilelang(
        "x = other.variable()\n" + _LOAD + "for i in T.serial(4):\n    x = T.vmi.vadd(x, x)\n"
        "T.vmi.vstore(x, floats[0])",
        _UNKNOWN,
    ),
    "name used again": tilelang(
        _LOAD + "for i in T.serial(4):\n    " + _LOAD + _LOAD + "T.vmi.vstore(x, floats[0])"
    ),
}


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.slow
def test_a_kernel_earns_what_it_is_marked_with(name):
    assert brief(static(KERNELS[name]).diagnostics) == marked(KERNELS[name])


@needs_tilelang
@pytest.mark.parametrize("name", [n for n in KERNELS if "rebound in" in n or "again" in n])
def test_tilelang_refuses_just_the_lost_assignments_that_are_errors(name, tmp_path):
    text = KERNELS[name].replace(_UNKNOWN, "flag = True\n")
    is_error = "# error" in text
    with pytest.raises(RuntimeError, match="outside its defining") if is_error else nullcontext():
        execute(tmp_path, text)
