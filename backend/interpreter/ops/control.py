"""Structured control flow and calls. Where rows disagree, each path runs with its own rows."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ptoas_check.backend.errors import Fault, not_implemented
from ptoas_check.backend.interpreter.codecs import Array
from ptoas_check.backend.interpreter.rows import Scalar, agreeing, column, signed
from ptoas_check.backend.interpreter.steps import Execute, OpTable, Step
from ptoas_check.backend.interpreter.undefined import (
    Influence,
    Undefined,
    bits_of,
    partly_undefined,
)
from ptoas_check.backend.interpreter.values import Part, merged_lists, taken
from ptoas_check.validator.analysis.effects import effects_of
from ptoas_check.validator.ir import Block
from ptoas_check.validator.ir.arith import INDEX_BITS, integer_bits, wrapped

OPS = OpTable()


def _decided(step: Step, value: Scalar | Undefined) -> Scalar:
    """The bits of a scalar on which the path depends."""
    if not isinstance(value, Undefined):
        return value
    step.blame(value.cause, "a choice")
    bits: Scalar = value.bits
    return bits


@OPS.runs("scf.for")
def _for(step: Step, *operands: Any) -> list[Any]:
    machine, body = step.machine, step.op.body
    bits = integer_bits(body.arguments[0].type) or INDEX_BITS
    ones, is_signed = wrapped(-1, bits), not step.attributes.get("unsignedCmp")

    def iterate(numbers: range, start: Scalar, stride: Scalar, carried: list[Any]) -> list[Any]:
        machine.iterations.append([step.op, 0])
        for number in numbers:
            machine.iterations[-1][1], counter = number, start + (number * stride & ones) & ones
            carried = machine.enter(body, [counter, *carried], again=number > numbers.start)
        machine.iterations.pop()
        return carried

    start, stop, stride = (_decided(step, bound) for bound in operands[:3])
    trips, carried = _trip_counts(start, stop, stride, bits, is_signed), list(operands[3:])
    if isinstance(trips, int):
        return iterate(range(trips), start, stride, carried)
    # All rows run the iterations that they share, and then the rows that have more go on.
    parts: list[Part] = []
    going, done = np.arange(len(trips)), 0
    for count in np.unique(trips).tolist():
        with machine.only(going):
            carried = iterate(
                range(done, count), taken(start, going), taken(stride, going), carried
            )
        going, carried = _retire(parts, going, trips[going] > count, carried)
        done = count
    return merged_lists(parts, len(trips))


def _trip_counts(start: Any, stop: Any, stride: Any, bits: int, is_signed: bool) -> Any:
    if not (isinstance(start, int) and isinstance(stop, int) and isinstance(stride, int)):
        start, stop, stride = np.broadcast_arrays(*(column(x)[:, 0] for x in (start, stop, stride)))
    first, last, step = (signed(x, bits) if is_signed else x for x in (start, stop, stride))
    runs = first < last
    if np.any(is_endless := runs & (step <= 0)):
        row = int(np.argmax(is_endless))
        reason = f"the loop never ends, because its step is {np.ravel(step)[row]}"
        raise Fault("step-limit", reason, row=row)
    return ((stop - start - 1 & wrapped(-1, bits)) // (stride + (stride == 0)) + 1) * runs


def _retire(
    parts: list[Part], going: Array, goes_on: Array, carried: list[Any]
) -> tuple[Array, list[Any]]:
    """Adds the rows that leave a loop to `parts`. Returns the other rows, with their values."""
    leaving, staying = np.flatnonzero(~goes_on), np.flatnonzero(goes_on)
    parts.append((going[leaving], [taken(value, leaving) for value in carried]))
    return going[staying], [taken(value, staying) for value in carried] if len(staying) else []


@OPS.runs("scf.while")
def _while(step: Step, *initial: Any) -> list[Any]:
    machine, (before, after) = step.machine, (region[0] for region in step.op.regions)

    def test(arguments: Sequence[Any]) -> tuple[Scalar, list[Any]]:
        goes_on, *carried = machine.enter(before, arguments)
        return _decided(step, goes_on), carried

    parts: list[Part] = []
    going = np.arange(len(machine.rows))
    machine.iterations.append([step.op, 0])
    with machine.unbounded():
        goes_on, carried = test(initial)
        while np.any(goes_on):
            if not np.all(goes_on):
                going, carried = _retire(parts, going, np.not_equal(goes_on, 0), carried)
            with machine.only(going):
                goes_on = 1
                while isinstance(goes_on, int) and goes_on:
                    machine.count_step()
                    carried = machine.enter(after, carried)
                    machine.iterations[-1][1] += 1
                    goes_on, carried = test(carried)
    machine.iterations.pop()
    return merged_lists([*parts, (going, carried)], len(machine.rows))


def _branch(
    step: Step, selector: Scalar, cases: Mapping[int, Block], default: Block | None = None
) -> list[Any]:
    if isinstance(selector, int):
        return step.machine.enter(block) if (block := cases.get(selector, default)) else []
    parts = []
    for picks in agreeing([selector]):
        with step.machine.only(picks):
            parts.append((picks, _branch(step, int(selector[picks[0]]), cases, default)))
    return merged_lists(parts, len(selector))


@OPS.of("scf.if")
def _if(step: Step) -> Execute:
    cases, only_chooses = dict(zip((1, 0), step.op.blocks, strict=False)), _only_chooses(step)

    def run(condition: Scalar | Undefined) -> list[Any]:
        if not (isinstance(condition, Undefined) and only_chooses):
            return _branch(step, _decided(step, condition), cases)
        # Like the lanes of a select, results that depend on undefined bits may still be dropped.
        bits, shadow, cause = condition
        pairs = zip(_branch(step, bits, cases), _branch(step, bits ^ shadow, cases), strict=True)
        cause = cause.used(Influence.DECISIVE, step.use("a choice"))
        return [partly_undefined(x, bits_of(x) ^ bits_of(y), cause) for x, y in pairs]

    return run


def _only_chooses(step: Step) -> bool:
    """Whether an `scf.if` has no effect but to read memory, and gives only scalars and vectors."""
    for op in step.op.walk():
        effects = effects_of(op, step.hardware.rules)
        if effects is None or effects.sync or effects.state or op.callee:
            return False
        if effects.writes or effects.is_store:
            return False
    return step.gives_bits


@OPS.of("scf.index_switch")
def _switch(step: Step) -> Execute:
    *blocks, default = (region[0] for region in step.op.regions)
    values = step.op.attributes.get("cases")
    numbers = [case for case in values if isinstance(case, int)] if type(values) is tuple else []
    step.require(len(numbers) == len(blocks), "one value for each case")
    cases = dict(zip((wrapped(number, INDEX_BITS) for number in numbers), blocks, strict=True))
    return lambda selector: _branch(step, _decided(step, selector), cases, default)


@OPS.of("scf.execute_region", "pto.vecscope", "pto.strict_vecscope", "pto.section.vector")
def _scope(step: Step) -> Execute:
    op = step.op
    fits = bool(op.blocks) and len(op.body.arguments) == len(op.operands)
    step.require(fits, "a region with one argument for each operand")
    yielded = op.body.terminator.operands if op.body.terminator else ()
    step.require(len(op.blocks) > 1 or len(yielded) == len(op.results), "to yield its results")
    return lambda *captured: step.machine.enter(op.body, captured)


@OPS.of("func.call")
def _call(step: Step) -> Execute:
    machine, callee, name = step.machine, step.op.callee, step.op.symbol
    if callee is None or not callee.blocks:  # a declaration, which another module may define
        bodies = [op for op in machine.kernel.program.functions if op.symbol == name]
        if not bodies:
            raise Fault("run-fault", f"this file has no body for `@{name}`")
        if len(bodies) > 1:
            raise not_implemented(f"a call to `@{name}`, which several modules define")
        (callee,) = bodies
        types = [tuple(value.type for value in side) for side in (step.operands, step.op.results)]
        fits = tuple(types) == callee.attributes.get("function_type")
        step.require(fits, f"the types with which another module defines `@{name}`")
    return lambda *arguments: machine.call(callee, arguments)


@OPS.of("pto.trap")
def _trap(step: Step) -> Execute:
    raise Fault("run-fault", "the kernel traps here", row=0)
