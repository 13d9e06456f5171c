"""Turns an op into the action that runs it."""

from __future__ import annotations

from collections.abc import Sequence
from operator import setitem

from ptoas_check.backend.errors import not_implemented
from ptoas_check.backend.interpreter.machine import Action, Frame, Machine
from ptoas_check.backend.interpreter.ops import (
    control,
    conversions,
    cores,
    debug,
    dma,
    pointers,
    scalars,
    simt,
    simt_random,
    sorts,
    tiles,
    ub,
    vmi,
    vmi_memory,
    vpto,
    vpto_masks,
    vpto_memory,
)
from ptoas_check.backend.interpreter.steps import Execute, Step
from ptoas_check.backend.interpreter.values import Mixed, diverting
from ptoas_check.backend.target.instructions import Instruction, decode
from ptoas_check.rules.table import VMI_PREFIX, Rules
from ptoas_check.validator.ir.assembly import assembly_of
from ptoas_check.validator.ir.core import OPAQUE, Operation, Value

_FAMILIES = (
    *(control, cores, scalars, pointers, dma, tiles, ub),
    *(vmi, vmi_memory, vpto, vpto_masks, vpto_memory, conversions, sorts),
    *(simt, simt_random, debug),
)
OPS = {name: handler for family in _FAMILIES for name, handler in family.OPS.items()}


def prepare(machine: Machine, op: Operation) -> Action:
    if op.name == OPAQUE:
        help = "run the kernel object itself, or the IR that it compiles to"
        raise not_implemented("running code that could not be translated to IR", help)
    instruction = _in_declared_order(decode(op, machine.hardware), machine.hardware.rules)
    if (handler := OPS.get(instruction.name) or cores.ordering(op, machine.hardware.rules)) is None:
        raise not_implemented(f"running `{op.name}`")
    if op.is_opaque:
        raise not_implemented(f"running this form of `{op.name}`")
    step = Step(machine, instruction)
    execute = step.execute = _taking_keywords_last(handler(step), instruction)
    for observer in machine.observers:
        execute = observer.around(step, execute)
    may_be_mixed = any(not it.type or it.type.kind not in step.BIT_KINDS for it in step.operands)
    if may_be_mixed and not step.passes_values_on:
        execute = diverting(Mixed, execute, step.unmixed(execute), len(step.operands))
    return _bound(execute, step.operands, op.results)


def _in_declared_order(instruction: Instruction, rules: Rules) -> Instruction:
    """The custom form of an op may list its operands in another order than the generic one."""
    op = instruction.op
    definition = None if op.name.startswith(VMI_PREFIX) else assembly_of(op.name, rules)
    if definition is None or not op.roles:
        return instruction
    roles = [parameter.role for parameter in definition.parameters]
    pairs = [(role, value) for role in roles for value in op.operands_in(role)]
    return instruction._replace(
        inputs=tuple(value for _, value in pairs), roles=tuple(role for role, _ in pairs)
    )


def _taking_keywords_last(execute: Execute, instruction: Instruction) -> Execute:
    """Observers see every operand by position."""
    names, count = tuple(instruction.keywords), len(instruction.inputs)
    if not names:
        return execute
    if names == ("mask",):
        return lambda *operands: execute(*operands[:count], mask=operands[count])
    return lambda *operands: execute(
        *operands[:count], **dict(zip(names, operands[count:], strict=True))
    )


def _bound(execute: Execute, operands: Sequence[Value], results: Sequence[Value]) -> Action:
    def act(frame: Frame) -> None:
        outcome = execute(*map(frame.__getitem__, operands))
        if len(results) == 1:
            frame[results[0]] = outcome
        elif results:
            frame.update(zip(results, outcome, strict=True))

    # Most ops have one of these forms, for which a direct call is much faster.
    match results, operands:
        case [y], [a]:
            return lambda frame: setitem(frame, y, execute(frame[a]))
        case [y], [a, b]:
            return lambda frame: setitem(frame, y, execute(frame[a], frame[b]))
        case [y], [a, b, c]:
            return lambda frame: setitem(frame, y, execute(frame[a], frame[b], frame[c]))
    return act
