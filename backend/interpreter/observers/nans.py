"""Stops a run at the op that first makes a NaN or an infinity from finite values."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ptoas_check.backend.errors import Fault
from ptoas_check.backend.interpreter.arithmetic import as_vector
from ptoas_check.backend.interpreter.codecs import Array, any_of, decoder
from ptoas_check.backend.interpreter.observer import Observer
from ptoas_check.backend.interpreter.rows import first_true
from ptoas_check.backend.interpreter.steps import Execute, Step
from ptoas_check.backend.interpreter.undefined import bits_of
from ptoas_check.validator.ir.core import Value


class NanTrap(Observer):
    def around(self, step: Step, execute: Execute) -> Execute:
        results = step.op.results
        if step.passes_values_on or step.touches_memory or len(results) != 1:
            return execute
        floats = {at: value for at, value in enumerate(step.operands) if _is_float(step, value)}
        if not floats or not _is_float(step, results[0]):
            return execute

        def trapping(*operands: Any) -> Any:
            bits = bits_of(result := execute(*operands))
            made = _numbers(step, results[0], bits)
            is_bit_cast = bits is operands[0] or np.may_share_memory(bits, operands[0])
            if any_of(~np.isfinite(made)) and not is_bit_cast:
                inputs = [_numbers(step, value, operands[at]) for at, value in floats.items()]
                self._check(step, made, [_sources(step, numbers, made) for numbers in inputs])
            return result

        return trapping

    def _check(self, step: Step, made: Array, sources: Sequence[Array]) -> None:
        is_new = ~np.isfinite(made)
        for source in sources:
            is_new &= np.isfinite(source).all(axis=2)
        if not any_of(is_new):
            return
        row, lane = first_true(is_new)
        operands = " and ".join(_described(source[row, lane]) for source in sources)
        reason = f"`{step.op.spelling or step.mnemonic}` makes {made[row, lane]} from {operands}"
        if made.shape[1] > 1:
            reason += f", in lane {lane}"
        if numbers := [str(number) for _, number in self.machine.iterations]:
            reason += f", in iteration {' / '.join(numbers)}"
        self.machine.stop(Fault("non-finite", reason, row=row))


def _is_float(step: Step, value: Value) -> bool:
    has_numbers = value.kind in step.BIT_KINDS and "mask" not in str(value.kind)
    return has_numbers and step.element_of(value).is_float


def _numbers(step: Step, value: Value, bits: Any) -> Array:
    element = step.element_of(value)
    return decoder(element, widens=False)(as_vector(bits, element))


def _sources(step: Step, numbers: Array, made: Array) -> Array:
    """For each row and lane of a result, the lanes of an operand that it may come from."""
    is_reduced = step.effects and step.effects.lanes == "reduction"
    groups = step.groups if is_reduced else min(numbers.shape[1], made.shape[1])
    grouped = numbers.reshape(len(numbers), groups, -1).repeat(made.shape[1] // groups, axis=1)
    return np.broadcast_to(grouped, (*made.shape, grouped.shape[2]))


def _described(numbers: Array) -> str:
    if len(numbers) == 1:
        return str(numbers[0])
    return f"{len(numbers)} lanes between {numbers.min()!s} and {numbers.max()!s}"
