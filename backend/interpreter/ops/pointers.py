"""Pointers, and the loads and stores of scalars."""

from __future__ import annotations

from ptoas_check.backend.interpreter.arithmetic import as_vector
from ptoas_check.backend.interpreter.codecs import storage
from ptoas_check.backend.interpreter.memory import BufferExtent, Pointer
from ptoas_check.backend.interpreter.rows import Scalar, as_scalar, column
from ptoas_check.backend.interpreter.steps import Execute, OpTable, Step
from ptoas_check.backend.target.instructions import type_of
from ptoas_check.validator.ir.arith import wrapped
from ptoas_check.validator.ir.core import EXTENT

OPS = OpTable("pto.")


def _with_extent(step: Step, execute: Execute) -> Execute:
    """A frontend may mark a pointer as the start of a buffer, which then bounds its stores."""
    result = step.op.results[0]
    if not isinstance(size := result.attributes.get(EXTENT), int):
        return execute

    def run(*operands: object) -> Pointer:
        memory, address, element, _ = execute(*operands)
        return Pointer(
            memory, address, element, BufferExtent(result.name or "a buffer", address, size)
        )

    return step.uniform(run, addresses=True)


@OPS.of("castptr")
def _cast(step: Step) -> Execute:
    type, element = step.instruction.type, step.instruction.element
    if type_of(step.op.operands[0]).kind == "scalar":
        step.require(type.kind != "scalar", "a pointer on one side")
        addresses = step.machine.addresses
        return _with_extent(step, lambda address: addresses.pointer(address, type.space, element))
    if type.kind != "scalar":
        return _with_extent(step, lambda pointer: pointer._replace(element=element))

    def as_integer(pointer: Pointer) -> Scalar:
        address = pointer.plus_bytes(pointer.memory.base).address
        bits = wrapped(address, 64) if isinstance(address, int) else as_scalar(address)
        return as_scalar(column(bits) & wrapped(-1, element.bits))

    return as_integer


@OPS.of("addptr")
def _add(step: Step) -> Execute:
    return _with_extent(step, step.address(1))


@OPS.of("load_scalar", "load")
def _load(step: Step) -> Execute:
    address, access = step.address(1), step.access()
    element = step.instruction.element
    step.require(element.bytes == step.input_element().bytes, "a result as wide as its elements")
    lane, ones = storage(element.bits), wrapped(-1, element.bits)

    def load(base: Pointer, offset: Scalar) -> Scalar:
        data = access.read(address(base, offset).aligned(element.bytes), element.bytes)
        return as_scalar(data.view(lane) & ones)

    return load


@OPS.of("store_scalar", "store")
def _store(step: Step) -> Execute:
    address, access, element = step.address(1), step.access(), step.input_element(2)
    return lambda base, offset, value: access.store(
        address(base, offset), as_vector(value, element)
    )
