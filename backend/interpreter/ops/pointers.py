"""Pointers, the addresses of loads and stores, and the loads and stores of scalars."""

from typing import Any

from ptoas_check.backend.interpreter.arithmetic import as_vector
from ptoas_check.backend.interpreter.memory import BufferExtent, Pointer
from ptoas_check.backend.interpreter.rows import Scalar, as_scalar, column, signed
from ptoas_check.backend.interpreter.steps import Execute, OpTable, Step
from ptoas_check.backend.target.instructions import type_of
from ptoas_check.validator.ir import EXTENT
from ptoas_check.validator.ir.arith import INDEX_BITS, integer_bits, wrapped

OPS = OpTable("pto.")


def addressed(step: Step, execute: Execute) -> Execute:
    """Gives `execute` one pointer in place of the op's pointer and its offset.

    The post-update form, which has a pointer as its last result, adds the offset afterwards.
    """
    roles, results = step.roles, step.op.results
    at = roles.index("source" if "source" in roles else "destination")
    if "offset" in roles:
        by, footprints = roles.index("offset"), step.machine.footprints.of(step.op)
        bits = integer_bits(step.operands[by].type) or INDEX_BITS
        unit = footprints[0].offset_bytes if footprints else None
    else:  # the repeat stride of a block-strided instruction, which is never negative
        by, bits, unit = roles.index("repeat_stride"), INDEX_BITS, step.hardware.block_bytes
    updates = bool(results) and type_of(results[-1]).kind == "ptr"

    def run(*operands: Any) -> Any:
        given = list(operands)
        moved = given[at].plus(signed(given.pop(by), bits), unit)
        if not updates:
            given[at] = moved
            return execute(*given)
        loaded = execute(*given)
        values = loaded if isinstance(loaded, list) else [loaded]
        return moved if step.gives_one else [*values, moved]

    return run


def _with_extent(step: Step, execute: Execute) -> Execute:
    """A frontend may mark a pointer as the start of a buffer, which then bounds its accesses."""
    result = step.op.results[0]
    if not isinstance(size := result.attributes.get(EXTENT), int):
        return execute
    name, room = result.name or "a buffer", size + -size % step.hardware.block_bytes

    def run(*operands: object) -> Any:
        start = execute(*operands)
        return start._replace(extent=BufferExtent(name, start.address, size, room))

    return step.uniform_addresses(run)


@OPS.runs("castptr", using=_with_extent)
def _cast(step: Step, source: Pointer | Scalar) -> Any:
    if not isinstance(source, Pointer):
        step.require(step.type.kind != "scalar", "a pointer on one side")
        return step.machine.addresses.pointer(source, step.type.space, step.element)
    if step.type.kind != "scalar":
        return source._replace(element=step.element)
    address = source.plus_bytes(source.memory.base).address
    bits = wrapped(address, 64) if isinstance(address, int) else as_scalar(address)
    return as_scalar(column(bits) & wrapped(-1, step.element.bits))


@OPS.runs("addptr", using=_with_extent)
def _add(step: Step, base: Pointer, offset: Scalar) -> Pointer:
    return base.plus(step.signed(1, offset))


@OPS.runs("load_scalar", "load", using=addressed)
def _load(step: Step, start: Pointer) -> Scalar:
    size = step.element.bytes
    step.require(size == start.element.bytes, "a result as wide as its elements")
    data = step.access.read(start.aligned(size), size)
    return as_scalar(data.view(step.lane) & wrapped(-1, step.element.bits))


@OPS.of("store_scalar", "store")
def _store(step: Step) -> Execute:
    element = step.input_element(2)
    return addressed(step, lambda start, value: step.access.store(start, as_vector(value, element)))
