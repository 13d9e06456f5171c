"""Stops a run at the op that first makes a NaN or an infinity from finite values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ptoas_check.backend.errors import Fault
from ptoas_check.backend.interpreter.arithmetic import as_vector
from ptoas_check.backend.interpreter.codecs import Array, any_of, decoder
from ptoas_check.backend.interpreter.observer import Observer
from ptoas_check.backend.interpreter.rows import first_true
from ptoas_check.backend.interpreter.steps import Execute, Step
from ptoas_check.validator.ir.core import Value

_NUMERIC = ("scalar", "vreg", "physical_vreg")


class NanTrap(Observer):
    def around(self, step: Step, execute: Execute) -> Execute:
        op = step.op
        if step.passes_values_on or step.touches_memory or len(op.results) != 1:
            return execute
        floats = [at for at, value in enumerate(step.operands) if _is_float(step, value)]
        if not floats or not _is_float(step, op.results[0]):
            return execute

        def trapping(*operands: Any) -> Any:
            result = execute(*operands)
            if not isinstance(result, int | np.ndarray):
                return result
            made = _numbers(step, op.results[0], result)
            if any_of(~np.isfinite(made)) and not _is_bit_cast(operands, result):
                self._check(
                    step, made, [_numbers(step, step.operands[at], operands[at]) for at in floats]
                )
            return result

        return trapping

    def _check(self, step: Step, made: Array, inputs: Sequence[Array]) -> None:
        is_new, sources = ~np.isfinite(made), []
        for numbers in inputs:
            source = _sources(step, numbers, made.shape[1])
            is_new = is_new & np.isfinite(source).all(axis=2)
            sources.append(source)
        if not any_of(is_new):
            return
        row, lane = first_true(is_new)
        shown = [
            _shown(np.broadcast_to(it, (*is_new.shape, it.shape[2]))[row, lane]) for it in sources
        ]
        places = [f"lane {lane}"] if made.shape[1] > 1 else []
        if numbers := [str(number) for _, number in self.machine.iterations]:
            places.append(
                f"iteration {numbers[0] if len(numbers) == 1 else f'({_listed(numbers)})'}"
            )
        value = np.broadcast_to(made, is_new.shape)[row, lane]
        reason = f"`{step.op.spelling or step.mnemonic}` makes {value} from {' and '.join(shown)}"
        self.machine.stop(
            Fault("non-finite", reason + (f", in {' of '.join(places)}" if places else ""), row=row)
        )


def _listed(words: Sequence[str]) -> str:
    return ", ".join(words)


def _is_float(step: Step, value: Value) -> bool:
    return bool(value.type and value.type.kind in _NUMERIC) and step.element(value).is_float


def _numbers(step: Step, value: Value, bits: Any) -> Array:
    element = step.element(value)
    return decoder(element, widens=False)(as_vector(bits, element))


def _is_bit_cast(operands: Sequence[Any], result: Any) -> bool:
    return len(operands) == 1 and (result is operands[0] or np.shares_memory(operands[0], result))


def _sources(step: Step, numbers: Array, lanes: int) -> Array:
    """For each lane of a result, the lanes of an operand that it may come from."""
    rows, count = numbers.shape
    if step.effects and step.effects.lanes == "lanewise" and count == lanes:
        return numbers[:, :, None]
    if step.mnemonic == "vcvt" and count != lanes:  # a lane stays within its 32-bit word
        words = numbers.reshape(rows, min(count, lanes), -1)
        return words.repeat(lanes // words.shape[1], axis=1)
    return numbers[:, None, :]


def _shown(numbers: Array) -> str:
    if len(numbers) == 1:
        return str(numbers[0])
    return f"{len(numbers)} lanes between {numbers.min()!s} and {numbers.max()!s}"
