"""Stops a run at the op that first makes a NaN or an infinity from finite values."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ptoas_check.backend.errors import Fault
from ptoas_check.backend.interpreter.codecs import Array, any_of
from ptoas_check.backend.interpreter.non_finite import floats_in, holds_floats, newly_non_finite
from ptoas_check.backend.interpreter.observer import Observer
from ptoas_check.backend.interpreter.rows import first_true
from ptoas_check.backend.interpreter.steps import Execute, Step
from ptoas_check.backend.interpreter.undefined import bits_of


class NanTrap(Observer):
    def around(self, step: Step, execute: Execute) -> Execute:
        results, flow = step.op.results, step.effects and step.effects.lanes
        if step.touches_memory or not step.gives_one or flow == "mixed":
            return execute
        takes_floats = any(holds_floats(step, value) for value in step.operands)
        if not (takes_floats and holds_floats(step, results[0])):
            return execute

        def trapping(*operands: Any) -> Any:
            bits = bits_of(result := execute(*operands))
            made = floats_in(step, results[0], bits)
            is_bit_cast = bits is operands[0] or np.may_share_memory(bits, operands[0])
            if any_of(~np.isfinite(made)) and not is_bit_cast:
                self._check(step, made, *newly_non_finite(step, operands, made))
            return result

        return trapping

    def _check(self, step: Step, made: Array, is_new: Array, sources: Sequence[Array]) -> None:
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


def _described(numbers: Array) -> str:
    if len(numbers) == 1:
        return str(numbers[0])
    return f"{len(numbers)} lanes between {numbers.min()!s} and {numbers.max()!s}"
