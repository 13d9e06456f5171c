"""Structured control flow, calls, and the ops that only order the pipes."""

from __future__ import annotations

from typing import Any

from ptoas_check.backend.errors import Fault, not_implemented
from ptoas_check.backend.integers import signed, wrapped
from ptoas_check.backend.interpreter.core import Step
from ptoas_check.backend.target.encodings import INDEX_BITS, element_named
from ptoas_check.backend.target.instructions import Handlers

HANDLERS = Handlers()


@HANDLERS.of("scf.for")
def _for(step: Step, start: int, stop: int, stride: int, *initial: Any) -> list[Any]:
    body = step.op.regions[0]
    counter = body[0].arguments[0].type
    bits = element_named(counter.element).bits if counter else INDEX_BITS
    if not step.op.syntax.head.startswith("unsigned"):
        start, stop, stride = (signed(bound, bits) for bound in (start, stop, stride))
    if stride <= 0 and start < stop:
        raise Fault("step-limit", f"the loop never ends, because its step is {stride}")
    carried = list(initial)
    for position in range(start, stop, max(stride, 1)):
        carried = step.core.enter(body, [wrapped(position, bits), *carried])
    return carried


@HANDLERS.of("scf.while")
def _while(step: Step, *initial: Any) -> list[Any]:
    before, after = step.op.regions
    goes_on, *carried = step.core.enter(before, initial)
    while goes_on:
        goes_on, *carried = step.core.enter(before, step.core.enter(after, carried))
    return carried


@HANDLERS.of("scf.if")
def _if(step: Step, condition: int) -> list[Any]:
    taken = step.op.regions[:1] if condition else step.op.regions[1:]
    return step.core.enter(taken[0]) if taken else []


@HANDLERS.of("scf.execute_region", "pto.vecscope", "pto.strict_vecscope", "pto.section.vector")
def _scope(step: Step, *captured: Any) -> list[Any]:
    return step.core.enter(step.op.regions[0], captured)


@HANDLERS.of("func.call")
def _call(step: Step, *arguments: Any) -> list[Any]:
    name = step.op.symbol
    callees = [function for function in step.core.functions if function.symbol == name]
    if not callees:
        raise Fault("run-fault", f"this file has no body for `@{name}`")
    if len(callees) > 1:
        raise not_implemented(f"a call to `@{name}`, which several modules define")
    return step.core.call(callees[0], arguments)


@HANDLERS.of(
    *("pto.set_flag", "pto.wait_flag", "pto.set_flag_dyn", "pto.wait_flag_dyn"),
    *("pto.get_buf", "pto.rls_buf", "pto.barrier", "pto.mem_bar"),
)
def _synchronise(step: Step, *operands: int) -> None:
    """Ops run one after another here, so every wait is over before it begins."""


@HANDLERS.of("pto.get_block_idx", "pto.get_subblock_idx")
def _core_number(step: Step) -> int:
    return 0


@HANDLERS.of("pto.get_block_num", "pto.get_subblock_num")
def _core_count(step: Step) -> int:
    return 1
