"""Turns an op into the action that runs it."""

from __future__ import annotations

from collections.abc import Sequence
from operator import setitem

from ptoas_check.backend.errors import not_implemented
from ptoas_check.backend.interpreter.core import Action, Core, Frame
from ptoas_check.backend.interpreter.ops import (
    control,
    dma,
    scalars,
    sync,
    tiles,
    ub,
    vmi,
    vmi_memory,
    vpto,
    vpto_masks,
    vpto_memory,
)
from ptoas_check.backend.interpreter.signatures import check_signature
from ptoas_check.backend.interpreter.steps import Execute, Step
from ptoas_check.backend.target.instructions import Instruction, decode
from ptoas_check.rules.table import VMI_PREFIX, Rules
from ptoas_check.validator.ir.assembly import assembly_of
from ptoas_check.validator.ir.core import OPAQUE, Operation, Value

_FAMILIES = (control, sync, scalars, dma, vmi, vmi_memory, vpto, vpto_masks, vpto_memory, tiles, ub)
OPS = {name: semantics for family in _FAMILIES for name, semantics in family.OPS.items()}


def prepare(core: Core, op: Operation) -> Action:
    if op.name == OPAQUE:
        help = "run the kernel object itself, or the IR that it compiles to"
        raise not_implemented("running code that could not be translated to IR", help)
    instruction = _in_declared_order(decode(op, core.hardware), core.hardware.rules)
    if (semantics := OPS.get(instruction.name)) is None:
        raise not_implemented(f"running `{op.name}`")
    if op.is_opaque:
        raise not_implemented(f"running this form of `{op.name}`")
    if semantics.signature is not None:
        check_signature(instruction, semantics.signature, core.hardware)
    return _bound(semantics.prepare(Step(core, instruction)), instruction, op.results)


def _in_declared_order(instruction: Instruction, rules: Rules) -> Instruction:
    """The custom form of an op may list its operands in another order than the generic one."""
    op = instruction.op
    definition = None if op.name.startswith(VMI_PREFIX) else assembly_of(op.name, rules)
    if definition is None or not op.roles:
        return instruction
    inputs = (value for each in definition.parameters for value in op.operands_in(each.role))
    return instruction._replace(inputs=tuple(inputs))


def _bound(execute: Execute, instruction: Instruction, results: Sequence[Value]) -> Action:
    inputs, keywords = instruction.inputs, instruction.keywords

    def act(frame: Frame) -> None:
        named = {name: frame[value] for name, value in keywords.items()} if keywords else {}
        outcome = execute(*map(frame.__getitem__, inputs), **named)
        if len(results) == 1:
            frame[results[0]] = outcome
        elif results:
            frame.update(zip(results, outcome, strict=True))

    # Most ops have one of these forms, for which a direct call is much faster.
    match results, inputs, list(keywords.items()):
        case [y], [a], []:
            return lambda frame: setitem(frame, y, execute(frame[a]))
        case [y], [a, b], []:
            return lambda frame: setitem(frame, y, execute(frame[a], frame[b]))
        case [y], [a], [("mask", m)]:
            return lambda frame: setitem(frame, y, execute(frame[a], mask=frame[m]))
        case [y], [a, b], [("mask", m)]:
            return lambda frame: setitem(frame, y, execute(frame[a], frame[b], mask=frame[m]))
    return act
