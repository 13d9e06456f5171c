"""`T.simd` in source, under the guard and in TIR, against the real TileLang."""

import inspect
import random
import subprocess
import sys
import warnings
from itertools import product

import numpy as np
import pytest

import ptoas_check
from ptoas_check import Settings, load_rules
from ptoas_check.frontends.common.surface import surface_for
from ptoas_check.frontends.tilelang import guard, verify
from tests.frontends.kernels import (
    MEASURED,
    brief,
    execute,
    line_of,
    marked,
    raised_by,
    static,
    tilelang,
)
from tests.frontends.lowering import built, tl
from tests.support import write

SIMD = "from tilelang.ascend.language import simd as S"
LATEST = Settings(ptoas="next")


def kernel(body, target="pto", before="", **parts):
    """The script only names the target. It compiles nothing."""
    after = f"def compiled():\n    return tilelang.lower(kernel, target={target!r})"
    return tilelang(body, f"{SIMD}\n{before}", after=after if target else "", **parts)


def passed(folder, text, compiler, settings=MEASURED):
    return verify.KernelCheck(built(folder, text), settings._replace(compiler=compiler)).written()


def lowered_with_plugin(folder, text, target):
    def lower():
        function = built(folder, text)
        with tl.backend.target.determine_target(target, return_object=True):
            tl.lower(function, target=target)

    with ptoas_check.install(settings=MEASURED):
        return raised_by(lower)


#: Faults of the hardware, and legal code. Both compilers give the same verdict on them.
FOR_BOTH = {
    "exponential of integers": "S.vsts(ints[0], S.vexp(S.vld(ints[0])))  # error: no-instruction",
    "operands of two types": """
        y = S.vadd(S.vld(floats[0]), S.vld(ints[0]))  # error: element-mismatch
        S.vsts(floats[0], y)
    """,
    "misspelt dist": 'S.vsts(floats[0], S.vld(floats[0]), dist="PK_B8")  # error: ',
    "variable of another type": """
        total = S.alloc_var("int32")
        total = S.vld(floats[0])  # error: type-mismatch
        S.vsts(ints[0], total)
    """,
    "accumulator of another type": """
        total = S.alloc_local((2,), "int32")
        total[1] = S.vdup(0, "int32")
        S.vmula(total[1], S.vld(floats[0]), S.vld(floats[64]))  # error: element-mismatch
        S.vsts(ints[0], total[1])
    """,
    "past the end": "S.vsts(floats[1000], S.vld(floats[0]))  # error: out-of-bounds",
    "off a block": "S.vsts(floats[64], S.vld(floats[3]))  # error: unaligned-offset",
    "no barrier": """
        S.vsts(floats[64], S.vld(floats[0]))
        S.vsts(floats[128], S.vld(floats[64]))  # warning: missing-barrier
    """,
    "conversions with default masks": """
        wide = S.vcvt(S.vld(halves[0], dist="UNPK_B16"), T.float32)
        S.vsts(halves[128], S.vcvt(S.vmuls(wide, 2), T.float16, part=0), dist="PK_B32")
    """,
    "a wide broadcast is unsigned": """
        pair = S.vld(halves[2], dist="BRC_B32")
        S.vsts(ints[0], T.reinterpret(S.vshls(pair, 16), "int32x64"))
    """,
    "the carry comes first": """
        carry, total = S.vaddc(S.vld(ints[0]), S.vld(ints[64]))
        S.vsts(ints[128], total, carry)
    """,
    "a mask in a variable keeps its width": """
        mask = S.alloc_var("bool")
        mask = S.pset(32)
        S.vsts(floats[0], S.vdup(1.0, "float32"), mask)
        mask = S.pset(16)
        S.vsts(halves[0], S.vdup(1.0, "float16"), mask, dist="NORM_B16")
    """,
}
DIST_CODES = {"pto": "distribution", "ascend": "attribute-value"}


@pytest.mark.parametrize(("name", "target"), product(FOR_BOTH, ["pto", "ascend"]))
@pytest.mark.slow
def test_source_and_tir_get_the_marked_verdict(name, target, tmp_path):
    body = FOR_BOTH[name]
    text = kernel(body + DIST_CODES[target] if body.endswith("error: ") else body, target)
    for report in static(text), passed(tmp_path, text, target):
        assert brief(report.diagnostics) == marked(text)
        assert report.errors or report.unchecked == ()


WRONG_MASK = """
    mask = S.pset(16)
    y = S.vadd(S.vld(floats[0]), S.vld(floats[64]), mask)
    S.vsts(floats[128], y)
"""


@pytest.mark.parametrize(
    ("target", "severities"), [("pto", ["error"]), ("ascend", []), (None, ["warning"])]
)
def test_a_mask_has_a_width_only_for_ptoas(target, severities, tmp_path):
    text = kernel(WRONG_MASK, target)
    for report in static(text), passed(tmp_path, text, target or "any"):
        assert [(it.severity, it.code) for it in report.diagnostics] == [
            (severity, "mask-width") for severity in severities
        ]


def test_ascend_c_takes_masks_in_bitwise_functions(tmp_path):
    body = """
        some, every = S.pset(32, "PAT_VL8"), S.pset(16)
        S.vsts(floats[0], S.vdup(1.0, "float32"), S.vnot(some, every))
    """
    for report in static(kernel(body, "ascend")), passed(tmp_path, kernel(body), "ascend"):
        assert (report.diagnostics, report.unchecked) == ((), ())
    assert [found.code for found in static(kernel(body, "pto")).errors] == ["operand-kind"]


def test_only_ascend_c_stores_two_registers_at_once(tmp_path):
    body = "S.vst2(floats[128], S.vld(floats[0]), S.vld(floats[64]))"
    for target, codes in ("pto", ["wrong-target"]), ("ascend", []):
        for report in static(kernel(body, target)), passed(tmp_path, kernel(body), target):
            assert [found.code for found in report.diagnostics] == codes


def jitted(options, body=WRONG_MASK):
    return kernel(body, None).replace("@T.prim_func", f"@tilelang.jit({options})")


@pytest.mark.parametrize(
    ("options", "severities"),
    [
        ("", []),
        ("target='asc'", []),
        ("target='pto'", ["error"]),
        ("execution_backend='pto'", ["error"]),
        ("target=chosen_elsewhere", ["warning"]),
    ],
)
def test_jit_names_the_compiler_and_ascend_c_is_the_default(options, severities):
    assert [found.severity for found in static(jitted(options)).diagnostics] == severities


def test_the_default_target_can_come_from_the_environment(monkeypatch):
    monkeypatch.setenv("TILELANG_DEFAULT_TARGET", "pto")
    assert [found.code for found in static(jitted("")).errors] == ["mask-width"]


def test_each_kernel_of_a_file_has_its_own_target():
    first = kernel(WRONG_MASK, "pto")
    second = kernel(WRONG_MASK, "ascend").replace("kernel", "other").replace("compiled", "again")
    assert brief(static(first + second).diagnostics) == [
        ("error", "mask-width", line_of(first, "S.vadd"))
    ]


def test_nothing_is_said_of_ptoas_to_a_kernel_for_ascend_c():
    text = kernel(FOR_BOTH["no barrier"], "ascend")
    report = static(text, LATEST)
    assert (brief(report.diagnostics), report.ptoas) == (marked(text), None)
    assert "PTOAS" not in " ".join(report.diagnostics[0].notes)


VMI = "T.vmi.vstore(T.vmi.vload(floats[0], size=64), floats[64])  # error: wrong-target"


@pytest.mark.slow
def test_vmi_needs_the_pto_target(tmp_path):
    text = kernel(VMI, "ascend")
    for found in static(text).diagnostics, lowered_with_plugin(tmp_path, text, "ascend"):
        assert brief(found) == marked(text)
        assert 'target="pto"' in found[0].help
    assert static(jitted("", VMI)).diagnostics == ()


@pytest.mark.slow
@pytest.mark.parametrize(("target", "codes"), [("pto", ["mask-width"]), ("ascend", [])])
def test_the_plugin_judges_by_the_real_target(target, codes, tmp_path):
    found = lowered_with_plugin(tmp_path, kernel(WRONG_MASK, None), target)
    assert [fault.code for fault in found] == codes


@pytest.mark.parametrize(
    "body",
    [
        'y = S.vcvt(S.vld(ints[0]), "float16")  # error: conversion',
        "y = S.vexpdif(S.vld(halves[0]), S.vld(halves[128]))  # error: element-type",
        'y = S.vld(floats[0], dist="BRC_B16")  # error: distribution',
        'y = S.vexp(S.vld(halves[0]), precision="ftz_false")  # error: attribute-value',
    ],
)
def test_the_guard_comes_ahead_of_tilelangs_own_error(body, tmp_path):
    text = kernel(body)
    with pytest.raises((TypeError, ValueError)):
        execute(tmp_path, text)
    assert brief(static(text).diagnostics) == marked(text)
    with ptoas_check.install(settings=MEASURED):
        assert brief(raised_by(lambda: execute(tmp_path, text))) == marked(text)


def test_vdup_takes_a_scalar_and_vdupv_a_register():
    body = """
        x = S.vdup(S.vld(floats[0]), "float32")  # error: operand-type
        y = S.vdupv(1.0)  # error: argument-conflict
    """
    assert brief(static(kernel(body)).diagnostics) == marked(kernel(body))


def test_an_accumulator_must_be_a_variable():
    text = kernel("x = S.vld(floats[0])\nS.vmula(x, x, x)  # error: operand-value")
    assert brief(static(text).diagnostics) == marked(text)


@pytest.mark.slow
def test_trace_refuses_an_exponential_of_integers(tmp_path):
    """The source does not show the dtype, so only the trace can."""
    script = kernel(FOR_BOTH["exponential of integers"]).replace(
        '"int32")', '__import__("os").environ.get("NO_SUCH_VARIABLE", "int32"))'
    )
    script += "with tilelang.tvm.target.Target({'kind': 'ascend', 'keys': ['pto']}):\n compiled()"
    command = [sys.executable, "-m", "ptoas_check", "--trace", "--max-unchecked", "0"]
    done = subprocess.run([*command, write(tmp_path / "k.py", script)], capture_output=True)
    assert (done.returncode, b"error[no-instruction]" in done.stdout) == (1, True)


def test_messages_use_the_authors_words():
    (found,) = static(kernel('y = S.vcvt(S.vld(floats[0]), "float16", part=2)')).diagnostics
    assert found.message == "`simd.vcvt` cannot take 2 for `part`"
    assert found.expected == ("0", "1")


def test_the_rules_have_each_function_with_its_parameters_and_defaults():
    from tilelang.ascend.language import simd

    surface = surface_for(load_rules(), "tilelang")
    real = {f"simd.{name}": it for name, it in guard.public_functions(simd).items()}
    listed = {name for name in surface.functions if name.startswith("simd.")}
    assert listed == real.keys() - surface.differences.keys()
    for name in listed - {"simd.vsqz"}:
        ours = [(it.name, it.default) for it in surface.functions[name][0].parameters]
        theirs = inspect.signature(real[name]).parameters.values()
        assert ours == [(it.name, None if it.default is it.empty else it.default) for it in theirs]


DTYPES = [
    *("float32", "float16", "bfloat16", "float8_e4m3fn", "float8_e5m2", "float4_e2m1fn"),
    *("int64", "int32", "int16", "int8", "uint32", "uint16", "uint8"),
]


@pytest.mark.slow
@pytest.mark.parametrize("source", DTYPES)
def test_a_conversion_is_refused_exactly_where_tilelang_has_none(source):
    from tilelang.ascend.language import simd

    register, mask = tl.tvm.tirx.Var("x", simd._vec_dtype(source)), simd.pset(8)
    for result, part in product(DTYPES, (1, 3)):
        body = f'y = S.vcvt(S.vld(data[0]), "{result}", part={part})\nS.vsts(data[0], y)'
        text = kernel(body, "ascend", buffers=f'data = T.alloc_shared((1024,), "{source}")')
        try:
            exists = simd.vcvt(register, result, mask, part=part) is not None
        except (IndexError, ValueError):
            exists = False
        assert (not static(text).errors) == exists, (result, part)


def with_scalar(call, dtype):
    text = kernel(f"S.vsts(floats[0], {call})")
    return text.replace('"float32")):', f'"float32"), s: T.{dtype}):')


@pytest.mark.parametrize(
    ("call", "dtype", "is_lost"),
    [
        ("S.vadds(S.vld(floats[0]), T.float32(T.int32(s)))", "float32", True),
        ("S.vdup(T.cast(s, 'float32'), 'float32')", "int32", True),
        ("S.vdup(s, 'float32')", "int32", True),
        ("S.vadds(S.vld(floats[0]), T.cast(s, 'float32'))", "float16", False),
        ("S.vdup(T.float32(3), 'float32')", "int32", False),
    ],
)
def test_the_pto_generator_drops_the_casts_on_a_scalar(call, dtype, is_lost, tmp_path):
    text = with_scalar(call, dtype)
    for report in static(text), passed(tmp_path, text, "pto"):
        assert [found.code for found in report.diagnostics] == ["dropped-cast"] * is_lost
    assert static(text.replace("'pto'", "'ascend'")).diagnostics == ()


def ran(folder, text, target, *scalars):
    from ptoas_check.frontends.tilelang.lowered import Lowered

    data = np.ones(1024, np.float32)
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        result = ptoas_check.run(Lowered(built(folder, text), target, None), data, *scalars)
    return result[0][0], sum("dropped-cast" in str(warning.message) for warning in said)


@pytest.mark.slow
def test_a_run_drops_the_casts_too_and_the_repair_keeps_them(tmp_path):
    cast = "T.float32(T.int32(s))"
    text = with_scalar(f"S.vadds(S.vld(floats[0]), {cast})", "float32")
    assert ran(tmp_path / "a", text, "pto", 2.75) == (3.75, 1)
    assert ran(tmp_path / "b", text, "ascend", 2.75) == (3, 0)
    variable = f"kept = T.alloc_var('float32', {cast})\n        with T.SimdVF"
    repaired = text.replace(cast, "kept").replace("with T.SimdVF", variable)
    assert ran(tmp_path / "c", repaired, "pto", 2.75) == (3, 0)


MACRO = "@T.macro\ndef put(dst: T.Ref, value):\n    S.vsts(dst, value)"


def test_a_fault_in_a_macros_argument_is_at_the_authors_line(tmp_path):
    body = """
        put(floats[64], S.vld(floats[0]))
        put(floats[128], S.vld(floats[515]))  # error: unaligned-offset
    """
    text = kernel(body, before=MACRO)
    for report in static(text), passed(tmp_path, text, "pto"):
        assert brief(report.diagnostics) == marked(text)


def test_an_op_on_a_macros_result_is_at_its_own_line(tmp_path):
    body = """
        put(floats[64], S.vexp(S.vld(floats[0])))
        y = S.vexp(get(ints[0]))  # error: no-instruction
        put(ints[64], y)
    """
    text = kernel(body, before=f"{MACRO}\n@T.macro\ndef get(src: T.Ref):\n    return S.vld(src)")
    assert brief(passed(tmp_path, text, "pto").diagnostics) == marked(text)


def test_a_test_chooses_the_dtype_of_an_imported_kernel(tmp_path):
    factory = jitted("", "S.vsts(data[0], S.vexp(S.vld(data[0])))").replace(
        "        T.copy(X, floats)", "        data = T.alloc_shared((256,), dtype)"
    )
    write(tmp_path / "kernels.py", factory.replace('"float32")):', '"float32"), dtype):'))
    test = "from kernels import kernel\ndef test_it():\n    kernel(None, 'int32')"
    report = ptoas_check.check_file(write(tmp_path / "test_it.py", test))
    assert brief(report.diagnostics) == [("error", "no-instruction", 3)]


def test_three_buffers_of_96_kib_do_not_fit():
    buffers = "\n".join(f'{name} = T.alloc_shared((24576,), "float32")' for name in "abc")
    text = kernel("S.vsts(c[0], S.vadd(S.vld(a[0]), S.vld(b[0])))", buffers=buffers)
    assert [found.code for found in static(text).errors] == ["ub-capacity"]


ARGUMENTS = [
    *("S.vld(floats[0])", "S.vld(halves[0])", "S.vld(ints[0])", "S.pset(32)", "S.pset(8)", "X[0]"),
    *("floats[0]", "ints", "halves[0:8]", "1", "-7", "2.5", "True", "None", "'NORM'", "'float16'"),
    *("T.int32", "T.bool", "unknown", "(1, 2)", "variable", "T.float32(ints[0])", "*unknown"),
]


@pytest.mark.slow
@pytest.mark.parametrize("target", ["pto", "ascend", None])
def test_no_call_makes_the_check_fail(target):
    rng, functions = random.Random(target or ""), surface_for(load_rules(), "tilelang").functions
    for name in (name for name in functions if name.startswith("simd.")):
        most = len(functions[name][0].parameters)
        calls = [", ".join(rng.choices(ARGUMENTS, k=rng.randint(1, most))) for _ in range(4)]
        lines = ["variable = S.alloc_var('float32')", *(f"T.{name}({call})" for call in calls)]
        report = static(kernel("\n".join(lines), target))
        assert "internal-error" not in [found.code for found in report.diagnostics], lines


EXPANDED = """
    x, y, some = S.vld(floats[0]), S.vld(floats[64]), S.pset(32, "PAT_VL8")
    S.vsts(floats[128], S.vabsdif(x, y))
    S.vsts(floats[192], S.vcvt(S.vusqz(some), "float32"))
    kept = S.alloc_local((2,), "float32")
    kept[0], kept[1] = y, y
    kept[0] = S.vadds(x, 100, some, mode="MODE_MERGING")
    kept[1] = S.vcadd(x, mode="MODE_MERGING")
    S.vsts(floats[256], kept[0])
    S.vaxpy(kept[1], x, 2)
    S.vsts(floats[320], kept[1])
    S.vst2(floats[384], x, y)
    S.vsstb(x, floats[512], 2 << 16)
    pointer = S.make_ubuf_ptr(floats[0], "float32")
    first, pointer = S.vld(pointer, post_inc=64)
    second, pointer = S.vld(pointer, post_inc=64)
    S.vsts(floats[640], S.vsub(second, first))
"""


@pytest.mark.slow
def test_the_functions_that_are_more_than_one_op_give_their_numbers(tmp_path):
    text = kernel(EXPANDED, "ascend")
    assert (static(text).diagnostics, static(text).unchecked) == ((), ())
    data, lane = np.arange(1024, dtype=np.float32), np.arange(64)
    x, y = data[:64], data[64:128]
    (out,) = ptoas_check.run(built(tmp_path, text), data)
    rows = out.reshape(16, 64)
    assert (rows[2] == abs(x - y)).all()
    assert (rows[3][:9] == lane[:9]).all()
    assert (rows[4] == np.where(lane < 8, x + 100, y)).all()
    assert (rows[5] == 2 * x + np.where(lane < 1, x.sum(), y)).all()
    assert (out[384:512] == np.stack([x, y], axis=1).ravel()).all()
    assert (out[512:640].reshape(8, 16)[:, :8].ravel() == x).all()
    assert (rows[10] == y - x).all()


def test_a_repair_names_no_op_that_tilelang_lacks():
    text = kernel("x = S.vld(floats[0])\nS.vsts(floats[0], S.vadd(x, x, S.pset(16)))")
    (found,) = static(text).diagnostics
    assert (found.code, found.help) == ("mask-width", "make it anew as a b32 mask")


def test_physical_code_loads_no_layout_pass(tmp_path):
    path = write(tmp_path / "k.py", kernel("S.vsts(floats[0], S.vld(floats[64]))"))
    script = f"import sys, ptoas_check; ptoas_check.check_file({str(path)!r}); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "ptoas_check.validator.layout.scopes" in loaded
    assert "ptoas_check.validator.layout.passes" not in loaded
