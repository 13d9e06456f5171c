"""Translates a UB-level kernel to LLVM IR: its functions, control flow, integers and pointers."""

from collections.abc import Sequence
from functools import partial
from itertools import zip_longest

from llvmlite import binding, ir

from ptoas_check.backend.a2a3.expansion import lower_to_ub
from ptoas_check.backend.a2a3.intrinsics import call_intrinsic
from ptoas_check.backend.a2a3.llvm_function import I64, VOID, LlvmFunction, LlvmValue, llvm_type
from ptoas_check.backend.errors import faults_at, not_implemented
from ptoas_check.backend.kernel import Kernel
from ptoas_check.backend.target.instructions import type_of
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.ir import TERMINATORS, VERBATIM, Operation, Region, arith
from ptoas_check.validator.source import with_bytes_escaped

_PROCESSOR = "dav-c220-vec"
#: The runtime finds the vector half of a kernel by this ending.
_KERNEL_SUFFIX = "_mix_aiv"
#: The method of `IRBuilder` for each op.
_ARITHMETIC = {
    "addi": "add",
    "subi": "sub",
    "muli": "mul",
    "andi": "and_",
    "ori": "or_",
    "xori": "xor",
    "divsi": "sdiv",
    "divui": "udiv",
    "remsi": "srem",
    "remui": "urem",
    "select": "select",
    "shli": "shl",
    "shrsi": "ashr",
    "shrui": "lshr",
}
_RELATIONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_EXTREMES = {"minsi": "slt", "maxsi": "sgt", "minui": "ult", "maxui": "ugt"}


class _KernelAttributes(ir.FunctionAttributes):  # type: ignore[misc]
    """llvmlite's own set takes no attribute that has a value."""

    _known = frozenset((f'"target-cpu"="{_PROCESSOR}"', f'"target-features"="+{_PROCESSOR}"'))


def lower_to_llvm(kernel: Kernel) -> str:
    module, scalars = ir.Module(), Scalars(kernel.hardware.rules)
    module.triple = ""
    declared = {}
    for op in lower_to_ub(kernel).functions:
        with faults_at(op):
            declared[op] = _declare(module, op)
    for op, built in declared.items():
        function = LlvmFunction(built, scalars, kernel.hardware)
        with faults_at(op):
            if _region(function, op.regions[0], built.args):
                raise not_implemented("LLVM IR for a function with results")
        function.builder.ret_void()
    # llvmlite can only hand a module to LLVM as text.
    parsed = binding.parse_assembly(with_bytes_escaped(str(module)))
    parsed.verify()
    parsed.name = "kernel"
    return str(parsed)


def _declare(module: LlvmValue, op: Operation) -> LlvmValue:
    name = f"{op.symbol}{_KERNEL_SUFFIX if op.is_kernel else ''}"
    if name in module.globals:
        raise not_implemented(f"LLVM IR for two functions named `{name}`")
    types = [llvm_type(type_of(parameter)) for parameter in op.body.arguments]
    function = ir.Function(module, ir.FunctionType(VOID, types), name)
    function.attributes = _KernelAttributes(_KernelAttributes._known)
    for mark in ("kernel", "kernel_with_simd") if op.is_kernel else ():
        module.add_named_metadata("hivm.annotations", [function, mark, ir.IntType(32)(1)])
    return function


def _region(
    function: LlvmFunction, region: Region, arguments: Sequence[LlvmValue]
) -> list[LlvmValue]:
    """Builds a region, and returns the operands of its terminator."""
    if len(region) > 1:
        raise not_implemented("LLVM IR for unstructured branches")
    function.define(region[0].arguments, arguments)
    for op in region[0].operations:
        with faults_at(op):
            if op.name in TERMINATORS:
                return [function[value] for value in op.operands]
            is_constant = op.results and None not in map(function.known, op.results)
            if not (is_constant or op.name == VERBATIM):
                function.define(op.results, _build(function, op))
    return []


def _build(function: LlvmFunction, op: Operation) -> list[LlvmValue]:
    """Builds one op, and returns its results."""
    builder, operands = function.builder, [function[value] for value in op.operands]
    match name := op.name.removeprefix("arith."):
        case "scf.for":
            if op.attributes.get("unsignedCmp"):
                raise not_implemented("LLVM IR for a loop with unsigned bounds")
            body = partial(_region, function, op.regions[0])
            return function.loop(operands[:3], operands[3:], body)
        case "scf.if":
            return _if(function, operands[0], op.regions)
        case "pto.section.vector":
            return _region(function, op.regions[0], ())
        case "func.call":
            if (callee := builder.module.globals.get(op.symbol)) is None or op.results:
                what = "a call with results, of a kernel, or out of the file"
                raise not_implemented(f"LLVM IR for {what}")
            builder.call(callee, operands)
            return []
        case "pto.castptr":
            source, result = op.operands[0], op.results[0]
            if source.kind == result.kind == "ptr":
                return operands
            cast = builder.ptrtoint if source.kind == "ptr" else builder.inttoptr
            return [cast(*operands, llvm_type(type_of(result)))]
        case "pto.addptr":
            size = function.hardware.element(type_of(op.operands[0]).element).bytes
            count = function.resized(operands[1], signed=True)
            return [function.advanced(operands[0], count, I64(size))]
        case "cmpi":
            return [_compare(function, str(op.attributes["predicate"]), operands)]
        case _ if name in _EXTREMES:
            return [builder.select(_compare(function, _EXTREMES[name], operands), *operands)]
        case _ if name in _ARITHMETIC:
            return [getattr(builder, _ARITHMETIC[name])(*operands)]
        case _ if op.name in arith.CASTS:
            type, signed = llvm_type(type_of(op.results[0])), op.name in arith.SIGN_EXTENDING_CASTS
            return [function.resized(operands[0], type, signed)]
    return call_intrinsic(function, op)


def _if(function: LlvmFunction, condition: LlvmValue, regions: Sequence[Region]) -> list[LlvmValue]:
    builder, arrivals = function.builder, []
    with builder.if_else(condition) as branches:
        for branch, region in zip_longest(branches, regions):
            with branch:
                yielded = _region(function, region, ()) if region else []
                arrivals.append([(value, builder.block) for value in yielded])
    phis = []
    for incoming in zip(*arrivals, strict=True):
        phis.append(builder.phi(incoming[0][0].type))
        for value, block in incoming:
            phis[-1].add_incoming(value, block)
    return phis


def _compare(function: LlvmFunction, predicate: str, operands: Sequence[LlvmValue]) -> LlvmValue:
    builder = function.builder
    compare = builder.icmp_signed if predicate.startswith("s") else builder.icmp_unsigned
    return compare(_RELATIONS[predicate[-2:]], *operands)
