"""Translates a UB-level kernel to LLVM IR: its functions, control flow, integers and pointers."""

import itertools
from collections.abc import Sequence

from llvmlite import binding, ir

from ptoas_check.backend.a2a3 import intrinsics
from ptoas_check.backend.a2a3.expansion import lower_to_ub
from ptoas_check.backend.a2a3.llvm_function import I64, VOID, LlvmFunction, LlvmValue, llvm_type
from ptoas_check.backend.errors import faults_at, not_implemented
from ptoas_check.backend.kernel import Kernel, is_kernel
from ptoas_check.backend.target.hardware import Hardware
from ptoas_check.backend.target.instructions import Handlers, type_of
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.ir import arith
from ptoas_check.validator.ir.core import TERMINATORS, VERBATIM, Operation, Program, Region
from ptoas_check.validator.source import with_bytes_escaped

_HANDLERS = Handlers()
_HANDLERS.update(intrinsics.HANDLERS)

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
    # llvmlite can only hand a module to LLVM as text.
    text = str(_module(lower_to_ub(kernel), kernel.hardware))
    module = binding.parse_assembly(with_bytes_escaped(text))
    module.verify()
    module.name = "kernel"
    return str(module)


def _module(program: Program, hardware: Hardware) -> LlvmValue:
    module, scalars = ir.Module(), Scalars(hardware.rules)
    module.triple = ""
    declared = {}
    for op in program.functions:
        with faults_at(op):
            declared[op] = _declare(module, op)
    for op, built in declared.items():
        function = LlvmFunction(built, scalars, hardware)
        with faults_at(op):
            if _region(function, op.regions[0], built.args):
                raise not_implemented("LLVM IR for a function with results")
        function.builder.ret_void()
    return module


def _declare(module: LlvmValue, op: Operation) -> LlvmValue:
    name = f"{op.symbol}{_KERNEL_SUFFIX if is_kernel(op) else ''}"
    if name in module.globals:
        raise not_implemented(f"LLVM IR for two functions named `{name}`")
    types = [llvm_type(type_of(parameter)) for parameter in op.body.arguments]
    function = ir.Function(module, ir.FunctionType(VOID, types), name)
    function.attributes = _KernelAttributes(_KernelAttributes._known)
    for mark in ("kernel", "kernel_with_simd") if is_kernel(op) else ():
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
            if op.name == VERBATIM or (op.results and None not in map(function.known, op.results)):
                continue
            if op.name not in _HANDLERS:
                raise not_implemented(f"LLVM IR for `{op.name}`")
            function.define(op.results, _HANDLERS[op.name](function, op) or ())
    return []


def _operands(function: LlvmFunction, op: Operation) -> list[LlvmValue]:
    return [function[value] for value in op.operands]


@_HANDLERS.of("scf.for")
def _for(function: LlvmFunction, op: Operation) -> list[LlvmValue]:
    if op.attributes.get("unsignedCmp"):
        raise not_implemented("LLVM IR for a loop with unsigned bounds")
    values = _operands(function, op)
    return function.loop(values[:3], values[3:], lambda *it: _region(function, op.regions[0], it))


@_HANDLERS.of("scf.if")
def _if(function: LlvmFunction, op: Operation) -> list[LlvmValue]:
    builder, arrivals = function.builder, []
    with builder.if_else(function[op.operands[0]]) as branches:
        for branch, region in itertools.zip_longest(branches, op.regions):
            with branch:
                yielded = _region(function, region, ()) if region else []
                arrivals.append([(value, builder.block) for value in yielded])
    phis = []
    for incoming in zip(*arrivals, strict=True):
        phis.append(builder.phi(incoming[0][0].type))
        for value, block in incoming:
            phis[-1].add_incoming(value, block)
    return phis


@_HANDLERS.of("pto.section.vector")
def _section(function: LlvmFunction, op: Operation) -> list[LlvmValue]:
    return _region(function, op.regions[0], ())


@_HANDLERS.of("func.call")
def _call(function: LlvmFunction, op: Operation) -> None:
    if (callee := function.builder.module.globals.get(op.symbol)) is None or op.results:
        raise not_implemented("LLVM IR for a call with results, of a kernel, or out of the file")
    function.builder.call(callee, _operands(function, op))


@_HANDLERS.of(*(f"arith.{name}" for name in _ARITHMETIC))
def _arithmetic(function: LlvmFunction, op: Operation) -> list[LlvmValue]:
    build = getattr(function.builder, _ARITHMETIC[op.name.removeprefix("arith.")])
    return [build(*_operands(function, op))]


@_HANDLERS.of("arith.cmpi", *(f"arith.{name}" for name in _EXTREMES))
def _compare(function: LlvmFunction, op: Operation) -> list[LlvmValue]:
    builder, operands = function.builder, _operands(function, op)
    predicate = _EXTREMES.get(op.name.removeprefix("arith.")) or str(op.attributes["predicate"])
    compare = builder.icmp_signed if predicate.startswith("s") else builder.icmp_unsigned
    holds = compare(_RELATIONS[predicate[-2:]], *operands)
    return [holds if op.name == "arith.cmpi" else builder.select(holds, *operands)]


@_HANDLERS.of(*arith.CASTS)
def _cast(function: LlvmFunction, op: Operation) -> list[LlvmValue]:
    type, signed = llvm_type(type_of(op.results[0])), op.name in arith.SIGN_EXTENDING_CASTS
    return [function.resized(function[op.operands[0]], type, signed)]


@_HANDLERS.of("pto.castptr")
def _cast_pointer(function: LlvmFunction, op: Operation) -> list[LlvmValue]:
    (value,), result = _operands(function, op), type_of(op.results[0])
    if type_of(op.operands[0]).kind != "ptr":
        return [function.builder.inttoptr(value, llvm_type(result))]
    return [value if result.kind == "ptr" else function.builder.ptrtoint(value, llvm_type(result))]


@_HANDLERS.of("pto.addptr")
def _add_to_pointer(function: LlvmFunction, op: Operation) -> list[LlvmValue]:
    pointer, offset = _operands(function, op)
    size = function.hardware.element(type_of(op.operands[0]).element).bytes
    return [function.advanced(pointer, function.resized(offset, signed=True), I64(size))]
