"""The inputs of the benchmarks. They are seeded, so every run times the same text."""

from __future__ import annotations

import random

_SOFTMAX = """\
import tilelang
import tilelang.ascend.language as T

ROWS, LANES = 16, 64


@T.prim_func
def softmax(X: T.Tensor((ROWS * LANES,), "float32"), Y: T.Tensor((ROWS * LANES,), "float32")):
    with T.Kernel(1):
        scores = T.alloc_shared((ROWS * LANES,), "float32")
        weights = T.alloc_shared((ROWS * LANES,), "float32")
        T.copy(X, scores)
        with T.SimdVF():
{body}        T.copy(weights, Y)


def lower():
    with tilelang.tvm.target.Target({{"kind": "ascend", "keys": ["pto", "ascend"]}}):
        return tilelang.lower(softmax, target="pto")


if __name__ == "__main__":
    lower()
"""
_VMI = """\
            mask = T.vmi.create_mask(LANES, size=LANES)
            for row in T.serial(ROWS):
                x = T.vmi.vload(scores[row * LANES], size=LANES)
                peak = T.vmi.vcmax(x, mask, group=1)
                shifted = T.vmi.vsub(x, T.vmi.vbrc(peak, size=LANES), mask)
                powers = T.vmi.vexp(shifted, mask)
                total = T.vmi.vcadd(powers, mask, group=1, reassoc=True)
                y = T.vmi.vdiv(powers, T.vmi.vbrc(total, size=LANES), mask)
                T.vmi.vstore(y, weights[row * LANES], mask)
"""
_SIMD = """\
            for row in T.serial(ROWS):
                x = T.simd.vld(scores[row * LANES])
                powers = T.simd.vexp(T.simd.vsub(x, T.simd.vdupv(T.simd.vcmax(x))))
                y = T.simd.vdiv(powers, T.simd.vdupv(T.simd.vcadd(powers)))
                T.simd.vsts(weights[row * LANES], y)
"""
TILELANG_KERNELS = {"VMI": _SOFTMAX.format(body=_VMI), "T.simd": _SOFTMAX.format(body=_SIMD)}

_BINARY = ("vadd", "vsub", "vmul", "vmax", "vmin")
_UNARY = ("vabs", "vexp", "vneg", "vsqrt")
_SHAPES = ((64, "f32"), (128, "f32"), (256, "f32"), (128, "f16"), (256, "f16"))


def generic_module(lines: int, seed: int = 0) -> str:
    """A legal module of about `lines` lines, in generic form: loops of 10 to 60 mixed ops."""
    generator = random.Random(seed)
    text = ['"builtin.module"() ({']
    while len(text) < lines:
        text += _function(f"kernel{len(text)}", generator)
    return "\n".join([*text, '}) {pto.target_arch = "a5"} : () -> ()', ""])


def nested_loops(depth: int, functions: int = 40) -> str:
    """Functions whose loops nest `depth` deep, each loading a row into a carried accumulator."""
    register, pointer = "!pto.vmi.vreg<64xf32>", "!pto.ptr<f32, ub>"
    lines = [f"%c{n} = arith.constant {n} : index" for n in (0, 64, 128)]
    lines += [f"%sum0 = pto.vmi.vload %src[%c0] : {pointer} -> {register}"]
    for n in range(1, depth + 1):
        lines += [
            f"%out{n} = scf.for %at{n} = %c0 to %c128 step %c64"
            f" iter_args(%acc{n} = %sum{n - 1}) -> ({register}) {{",
            f"%row{n} = pto.vmi.vload %src[%at{n}] : {pointer} -> {register}",
            f"%sum{n} = pto.vmi.vadd %acc{n}, %row{n} : {register}, {register} -> {register}",
        ]
    for yielded in (f"%sum{depth}", *(f"%out{n}" for n in range(depth, 1, -1))):
        lines += [f"scf.yield {yielded} : {register}", "}"]
    lines += [f"pto.vmi.vstore %out1, %dst[%c0] : {register}, {pointer}", "return"]
    body = "\n".join(lines)
    return "".join(
        f"func.func @kernel{n}(%src: {pointer}, %dst: {pointer}) {{\n{body}\n}}\n"
        for n in range(functions)
    )


def _function(name: str, generator: random.Random) -> list[str]:
    lanes, element = generator.choice(_SHAPES)
    register, pointer = f"!pto.vmi.vreg<{lanes}x{element}>", f"!pto.ptr<{element}, ub>"
    mask, wide = f"!pto.vmi.mask<{lanes}xpred>", f"!pto.vmi.vreg<{lanes}xf32>"
    types = {"%src": pointer, "%dst": pointer, "%scale": element, "%at": "index"}
    lines: list[str] = []
    # PTOAS cannot lower a comparison in the layout that a conversion leaves.
    converts = wide != register and lanes == 128

    def op(name: str, operands: list[str], result: str = "", properties: str = "") -> str:
        value = f"%{len(lines)}"
        types[value] = result
        head = f'"{name}"({", ".join(operands)}){properties and f" <{{{properties}}}>"}'
        signature = (
            f"({', '.join(types[operand_name] for operand_name in operands)}) -> {result or '()'}"
        )
        lines.append(f"      {value + ' = ' if result else ''}{head} : {signature}")
        return value

    def index(value: int) -> str:
        return op("arith.constant", [], "index", f"value = {value} : index")

    def load() -> str:
        offset = op("arith.addi", ["%at", index(lanes * generator.randrange(64))], "index")
        sizes = "operandSegmentSizes = array<i32: 1, 1, 0, 0, 0>"
        return op("pto.vmi.vload", ["%src", offset], register, sizes)

    bounds = ", ".join(index(bound) for bound in (0, lanes * generator.randrange(2, 64), lanes))
    active = op("pto.vmi.create_mask", [index(lanes)], mask)
    lines += [f'    "scf.for"({bounds}) ({{', "    ^bb0(%at: index):"]
    values = [load(), load()]
    for _ in range(generator.randrange(10, 60)):
        last, other, kind = values[-1], generator.choice(values), generator.randrange(10)
        if kind < 4:
            value = op(f"pto.vmi.{generator.choice(_BINARY)}", [last, other, active], register)
        elif kind < 6:
            value = op(f"pto.vmi.{generator.choice(_UNARY)}", [last], register)
        elif kind == 6:
            value = op("pto.vmi.vmuls", [last, "%scale", active], register)
        elif kind == 7 and not converts:
            less = op("pto.vmi.vcmp", [last, other, active], mask, 'cmp = "lt"')
            value = op("pto.vmi.vsel", [less, last, other], register)
        elif kind == 7:
            widened = op("pto.vmi.vexp", [op("pto.vmi.vcvt", [last], wide)], wide)
            value = op("pto.vmi.vcvt", [widened], register, 'saturate = "SAT"')
        else:
            value = op("pto.vmi.vadd", [last, load()], register)
        values.append(value)
    sizes = "operandSegmentSizes = array<i32: 1, 1, 1, 0, 0, 0, 1>"
    op("pto.vmi.vstore", [values[-1], "%dst", "%at", active], "", sizes)
    signature = f'function_type = ({pointer}, {pointer}, {element}) -> (), sym_name = "{name}"'
    return [
        f'  "func.func"() <{{{signature}}}> ({{',
        f"  ^bb0(%src: {pointer}, %dst: {pointer}, %scale: {element}):",
        *lines,
        '      "scf.yield"() : () -> ()',
        "    }) : (index, index, index) -> ()",
        '    "func.return"() : () -> ()',
        "  }) : () -> ()",
    ]
