"""Small kernels around one op, and the two ways to run them."""

import re

import ml_dtypes
import numpy as np
import pytest

import ptoas_check
from ptoas_check import IllegalKernelError, Settings

#: What the verifier of 0.60 takes, which is more than its lowering does.
SETTINGS = Settings(profile="internal", ptoas="0.60", stage="verifier")

DTYPES = {
    "f32": np.float32,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E5M2": ml_dtypes.float8_e5m2,
    **{f"si{bits}": f"i{bits // 8}" for bits in (8, 16, 32)},
    **{f"{sign}{bits}": f"u{bits // 8}" for sign in ("ui", "i") for bits in (8, 16, 32)},
    **dict.fromkeys(("!pto.hif8", "!pto.f4E2M1x2", "!pto.f4E1M2x2"), np.uint8),
    "!pto.bf16x2": np.uint32,
}


def kernel(parameters, *body):
    """A function in short spelling. `%cN` is the index N, and the body starts on line 3."""
    text = "\n".join(body)
    numbers = sorted(set(re.findall(r"%c(-?\d+)\b", text)))
    constants = " ".join(f"%c{number} = arith.constant {number} : index" for number in numbers)
    text = f"func.func @kernel({parameters}) {{\n{constants}\n{text}\nreturn\n}}\n"
    text = re.sub(r"(?<![.\w])(vreg|mask)<", r"!pto.vmi.\1<", text)
    text = re.sub(r"(?<![.\w])ptr<", "!pto.ptr<", text)
    return re.sub(r"(?<![.\w])vmi\.", "pto.vmi.", text)


def run_vmi(text, *arguments, settings=SETTINGS):
    return ptoas_check.run(text, *arguments, settings=settings)


def run_lowered(text, *arguments, settings=SETTINGS):
    lowered = ptoas_check.lower(text, settings=settings)
    assert "pto.vmi." not in lowered
    return ptoas_check.run(lowered, *arguments, settings=settings)


def apply(run, name, operands, results, attributes="", settings=SETTINGS):
    """The results of one op.

    An operand is a bool array, which is a mask, or an element type with an array or a number.
    A result is an element type, or "pred" for a mask, with its lanes.
    """
    parameters, body, arguments, types = [], [], [], []
    for at, operand in enumerate(operands):
        is_mask = isinstance(operand, np.ndarray)
        element, values = ("ui8", operand) if is_mask else operand
        if np.ndim(values) == 0:
            parameters.append(f"%x{at}: {element}")
            arguments.append(values)
            types.append(element)
            continue
        vector, mask = f"vreg<{len(values)}x{element}>", f"mask<{len(values)}xpred>"
        parameters.append(f"%p{at}: ptr<{element}, ub>")
        arguments.append(np.asarray(values).astype(DTYPES[element]))
        loaded = f"%b{at}" if is_mask else f"%x{at}"
        body.append(f"{loaded} = vmi.vload %p{at}[%c0] : ptr<{element}, ub> -> {vector}")
        if is_mask:
            body += [
                f"%all{at} = vmi.create_mask %c{len(values)} : index -> {mask}",
                f'%x{at} = vmi.vcmps %b{at}, %one, %all{at} {{cmp = "eq"}}',
                f"  : {vector}, ui8, {mask} -> {mask}",
            ]
        types.append(mask if is_mask else vector)
    made = [f"{'mask' if it == 'pred' else 'vreg'}<{lanes}x{it}>" for it, lanes in results]
    uses = ", ".join(f"%x{at}" for at in range(len(operands)))
    signature = f"({', '.join(types)}) -> ({', '.join(made)})"
    body.append(f'%y:{len(made)} = "vmi.{name}"({uses}) {{{attributes}}} : {signature}')
    for at, (element, lanes) in enumerate(results):
        value = f"%y#{at}"
        if element == "pred":
            element, value, vector = "ui8", f"%flags{at}", f"vreg<{lanes}xui8>"
            body += [
                f"%ones{at} = vmi.vbrc %one : ui8 -> {vector}",
                f"{value} = vmi.vmax %ones{at}, %ones{at}, %y#{at}",
                f"  : {vector}, {vector}, {made[at]} -> {vector}",
            ]
        parameters.append(f"%q{at}: ptr<{element}, ub>")
        arguments.append(np.zeros(lanes, DTYPES[element]))
        body.append(
            f"vmi.vstore {value}, %q{at}[%c0] : vreg<{lanes}x{element}>, ptr<{element}, ub>"
        )
    text = kernel(", ".join([*parameters, "%one: ui8"]), *body)
    outputs = run(text, *arguments, 1, settings=settings)[-len(results) :]
    return outputs[0] if len(outputs) == 1 else outputs


def assert_same(got, want):
    """Equal values, with equal signs of zero. Any NaN equals any other."""
    got, want = (np.asarray(it).astype(np.float64) for it in (got, want))
    np.testing.assert_array_equal(got, want)
    np.testing.assert_array_equal(np.signbit(got[got == 0]), np.signbit(want[want == 0]))


def fault(action, *arguments, **options):
    """The one error that stops `action`."""
    with pytest.raises(IllegalKernelError) as raised:
        action(*arguments, **options)
    (error,) = (found for found in raised.value.diagnostics if found.severity == "error")
    return error
