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
    lanewise,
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
from ptoas_check.backend.target.instructions import decode
from ptoas_check.validator.ir.core import OPAQUE, Operation, Value

_FAMILIES = (
    *(control, cores, scalars, pointers, dma, tiles, ub),
    *(vmi, vmi_memory, vpto, vpto_masks, vpto_memory, lanewise, conversions, sorts),
    *(simt, simt_random, debug),
)
OPS = {name: handler for family in _FAMILIES for name, handler in family.OPS.items()}


def prepare(machine: Machine, op: Operation) -> Action:
    if op.name == OPAQUE:
        help = "run the kernel object itself, or the IR that it compiles to"
        raise not_implemented("running code that could not be translated to IR", help)
    instruction = decode(op, machine.hardware)
    if (handler := OPS.get(instruction.name) or cores.ordering(op, machine.hardware.rules)) is None:
        raise not_implemented(f"running `{op.name}`")
    if op.is_opaque:
        raise not_implemented(f"running this form of `{op.name}`")
    step = Step(machine, instruction)
    execute = step.execute = handler(step)
    for observer in machine.observers:
        execute = observer.around(step, execute)
    may_be_mixed = any(not it.type or it.type.kind not in step.BIT_KINDS for it in step.operands)
    if may_be_mixed and not step.passes_values_on:
        execute = diverting(Mixed, execute, step.unmixed(execute), len(step.operands))
    return _bound(execute, step.operands, op.results)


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
