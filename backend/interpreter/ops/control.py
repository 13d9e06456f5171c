"""Structured control flow and calls."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ptoas_check.backend.errors import Fault, not_implemented
from ptoas_check.backend.interpreter.steps import Execute, OpTable, Step
from ptoas_check.validator.ir.arith import INDEX_BITS, integer_bits, signed, wrapped

OPS = OpTable()


def _giving_results(step: Step, run: Callable[..., list[Any]]) -> Execute:
    return run if len(step.op.results) != 1 else lambda *operands: run(*operands)[0]


@OPS.of("scf.for")
def _for(step: Step) -> Execute:
    enter, body = step.core.enter, step.op.body
    bits = integer_bits(body.arguments[0].type) or INDEX_BITS
    is_signed = not step.op.attributes.get("unsignedCmp")

    def run(start: int, stop: int, stride: int, *initial: Any) -> list[Any]:
        if is_signed:
            start, stop, stride = signed(start, bits), signed(stop, bits), signed(stride, bits)
        if stride <= 0 and start < stop:
            raise Fault("step-limit", f"the loop never ends, because its step is {stride}")
        carried = list(initial)
        for position in range(start, stop, max(stride, 1)):
            carried = enter(body, [wrapped(position, bits), *carried])
        return carried

    return _giving_results(step, run)


@OPS.of("scf.while")
def _while(step: Step) -> Execute:
    enter, (before, after) = step.core.enter, (region[0] for region in step.op.regions)

    def run(*initial: Any) -> list[Any]:
        goes_on, *carried = enter(before, initial)
        while goes_on:
            goes_on, *carried = enter(before, enter(after, carried))
        return carried

    return _giving_results(step, run)


@OPS.of("scf.if")
def _if(step: Step) -> Execute:
    then, *others = (region[0] for region in step.op.regions if region)

    def run(condition: int) -> list[Any]:
        return step.core.enter(then if condition else others[0]) if condition or others else []

    return _giving_results(step, run)


@OPS.of("scf.index_switch")
def _switch(step: Step) -> Execute:
    *blocks, default = (region[0] for region in step.op.regions)
    values = step.op.attributes.get("cases")
    numbers = [each for each in values if isinstance(each, int)] if type(values) is tuple else []
    step.require(len(numbers) == len(blocks), "one value for each case")
    cases = {
        wrapped(number, INDEX_BITS): block for number, block in zip(numbers, blocks, strict=True)
    }
    return _giving_results(step, lambda selector: step.core.enter(cases.get(selector, default)))


@OPS.of("scf.execute_region", "pto.vecscope", "pto.strict_vecscope", "pto.section.vector")
def _scope(step: Step) -> Execute:
    op = step.op
    fits = bool(op.blocks) and len(op.body.arguments) == len(op.operands)
    step.require(fits, "a region with one argument for each operand")
    yielded = op.body.terminator.operands if op.body.terminator else ()
    step.require(len(op.blocks) > 1 or len(yielded) == len(op.results), "to yield its results")
    return _giving_results(step, lambda *captured: step.core.enter(op.body, captured))


@OPS.of("func.call")
def _call(step: Step) -> Execute:
    callee, name = step.op.callee, step.op.symbol
    if callee is None or not callee.blocks:  # a declaration, which another module may define
        bodies = [each for each in step.core.kernel.program.functions if each.symbol == name]
        if not bodies:
            raise Fault("run-fault", f"this file has no body for `@{name}`")
        if len(bodies) > 1:
            raise not_implemented(f"a call to `@{name}`, which several modules define")
        (callee,) = bodies
        types = [tuple(each.type for each in side) for side in (step.op.operands, step.op.results)]
        fits = tuple(types) == callee.attributes.get("function_type")
        step.require(fits, f"the types with which another module defines `@{name}`")
    return _giving_results(step, lambda *arguments: step.core.call(callee, arguments))


@OPS.of("pto.trap", signature="->")
def _trap(step: Step) -> Execute:
    raise Fault("run-fault", "the kernel traps here")
