"""An LLVM function that is being built, and what each value of the input has become in it."""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir

from ptoas_check.backend.errors import not_implemented
from ptoas_check.backend.target.hardware import Hardware
from ptoas_check.backend.target.instructions import type_of
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.ir import Type, Value
from ptoas_check.validator.ir.arith import integer_bits

#: llvmlite has no type annotations.
LlvmValue = Any
LlvmType = Any

I64, VOID = ir.IntType(64), ir.VoidType()
_ADDRESS_SPACES = {"gm": 1, "ub": 6}


def llvm_type(type: Type) -> LlvmType:
    if type.kind == "ptr" and type.space in _ADDRESS_SPACES:
        return ir.PointerType(addrspace=_ADDRESS_SPACES[type.space])
    if bits := integer_bits(type):
        return ir.IntType(bits)
    raise not_implemented(f"LLVM IR for a value of `{type}`")


class LlvmFunction:
    def __init__(self, function: LlvmValue, scalars: Scalars, hardware: Hardware) -> None:
        self.builder = ir.IRBuilder(function.append_basic_block("entry"))
        self.scalars = scalars
        self.hardware = hardware
        self._values: dict[Value, LlvmValue] = {}

    def __getitem__(self, value: Value) -> LlvmValue:
        if (constant := self.known(value)) is None:
            return self._values[value]
        type = type_of(value)
        if type.kind == "ptr":
            return I64(constant).inttoptr(llvm_type(type))
        return llvm_type(type)(constant)

    def known(self, value: Value) -> int | None:
        number = self.scalars.constant(value)
        return number if isinstance(number, int) else None

    def define(self, values: Sequence[Value], built: Sequence[LlvmValue]) -> None:
        self._values.update(zip(values, built, strict=True))

    def intrinsic(
        self, name: str, *arguments: LlvmValue | int, result: LlvmType = VOID
    ) -> LlvmValue:
        module, full_name = self.builder.module, f"llvm.hivm.{name}"
        values = [I64(given) if isinstance(given, int) else given for given in arguments]
        type = ir.FunctionType(result, [value.type for value in values])
        callee = module.globals.get(full_name) or ir.Function(module, type, full_name)
        return self.builder.call(callee, values)

    def resized(self, value: LlvmValue, type: LlvmType = I64, signed: bool = False) -> LlvmValue:
        if value.type.width > type.width:
            return self.builder.trunc(value, type)
        return self.builder.sext(value, type) if signed else self.builder.zext(value, type)

    def advanced(self, pointer: LlvmValue, count: LlvmValue, size: LlvmValue) -> LlvmValue:
        """`pointer` plus `count` times `size` bytes."""
        offset = self.builder.mul(count, size)
        return self.builder.gep(pointer, [offset], source_etype=ir.IntType(8))

    def loop(
        self,
        bounds: Sequence[LlvmValue],
        initial: Sequence[LlvmValue],
        body: Callable[[Sequence[LlvmValue]], Sequence[LlvmValue]],
    ) -> list[LlvmValue]:
        """Builds a loop as `scf.for` runs it. `body` takes the counter and the carried values."""
        builder, (start, stop, step) = self.builder, bounds
        before = builder.block
        head, inside = (builder.append_basic_block(name) for name in ("loop", "body"))
        builder.branch(head)
        builder.position_at_end(head)
        counter, *carried = phis = [builder.phi(value.type) for value in (start, *initial)]
        builder.position_at_end(inside)
        yielded = body(phis)
        following = [builder.add(counter, step), *yielded]
        for phi, first, later in zip(phis, (start, *initial), following, strict=True):
            phi.add_incoming(first, before)
            phi.add_incoming(later, builder.block)
        builder.branch(head)
        after = builder.append_basic_block("done")
        builder.position_at_end(head)
        builder.cbranch(builder.icmp_signed("<", counter, stop), inside, after)
        builder.position_at_end(after)
        return carried
