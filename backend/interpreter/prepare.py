"""Turns an op into the action that runs it."""

import importlib
import pkgutil
from collections.abc import Sequence
from operator import setitem

from ptoas_check.backend.errors import not_implemented
from ptoas_check.backend.interpreter import ops
from ptoas_check.backend.interpreter.machine import Action, Frame, Machine
from ptoas_check.backend.interpreter.observer import Observer
from ptoas_check.backend.interpreter.ops.cores import ordering
from ptoas_check.backend.interpreter.steps import Execute, OpTable, Step
from ptoas_check.backend.interpreter.values import Mixed, diverting
from ptoas_check.validator.ir import OPAQUE, Operation

#: The handlers of all the modules in `ops`.
OPS = OpTable()
for _family in pkgutil.iter_modules(ops.__path__, f"{ops.__name__}."):
    OPS.update(importlib.import_module(_family.name).OPS)


def prepare(observers: Sequence[Observer], machine: Machine, op: Operation) -> Action:
    if op.name == OPAQUE:
        help = "run the kernel object itself, or the IR that it compiles to"
        raise not_implemented("running code that could not be translated to IR", help)
    step = Step(machine, op)
    if (handler := OPS.get(step.name) or ordering(step)) is None:
        raise not_implemented(f"running `{op.name}`")
    if op.is_opaque:
        raise not_implemented(f"running this form of `{op.name}`")
    execute = step.execute = handler(step)
    for observer in observers:
        execute = observer.around(step, execute)
    if not (step.takes_bits or step.passes_values_on):
        execute = diverting(Mixed, execute, step.unmixed(execute), len(step.operands))
    return _bound(step, execute)


def _bound(step: Step, execute: Execute) -> Action:
    operands, results = step.operands, step.op.results

    def act(frame: Frame) -> None:
        outcome = execute(*map(frame.__getitem__, operands))
        if results:
            frame.update(zip(results, step.listed(outcome), strict=True))

    # Most ops have one of these forms, for which a direct call is much faster.
    match operands if step.gives_one else None:
        case [a]:
            return lambda frame: setitem(frame, results[0], execute(frame[a]))
        case [a, b]:
            return lambda frame: setitem(frame, results[0], execute(frame[a], frame[b]))
        case [a, b, c]:
            return lambda frame: setitem(frame, results[0], execute(frame[a], frame[b], frame[c]))
    return act
