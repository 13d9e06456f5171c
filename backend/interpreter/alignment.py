"""Checks that the addresses of a running op are aligned as the `memory` table requires."""

from __future__ import annotations

from ptoas_check.backend.errors import Fault
from ptoas_check.backend.interpreter.core import Core
from ptoas_check.backend.interpreter.memory import Pointer
from ptoas_check.validator.ir.core import Operation


class AlignmentCheck:
    """Stops the run if every version asked about needs the alignment, and warns if only some do.

    An op that does not move whole blocks is well defined at any element, and only the instruction
    that PTOAS picks for it is not. That is a warning too.
    """

    def __init__(self, core: Core, op: Operation, role: str | None, moves_blocks: bool) -> None:
        self._core, self._op, self._moves_blocks = core, op, moves_blocks
        self._timeline = core.hardware.rules.timeline
        self._needs = {
            version: core.footprints.alignment(op, version, role)
            for version in self._timeline.rule_sets
        }
        if role:  # an end of a DMA, whose bursts are given one by one
            self._needs = {version: need._replace(step=0) for version, need in self._needs.items()}
        self._ptoas = core.kernel.settings.ptoas
        asked = [self._needs[version] for version in self._timeline.select(self._ptoas)]
        self._strictest = max(need.bytes for need in asked)
        self._may_pass = not any((need.step or 0) % need.bytes for need in asked)

    def __call__(self, start: Pointer, stride: int = 0) -> Pointer:
        """`stride` is the distance in bytes to the next row, if there is one."""
        if self._may_pass and not (start.address | stride) % self._strictest:
            return start
        misaligned = {}
        for version, need in self._needs.items():
            second = start.plus_bytes(stride if need.step is None else need.step)
            if pointers := [each for each in (start, second) if each.address % need.bytes]:
                misaligned[version] = f"{pointers[0]} is not a multiple of {need.bytes}"
        if scope := self._timeline.scope(self._ptoas, tuple(misaligned)):
            reason = next(filter(None, map(misaligned.get, self._timeline.select(self._ptoas))))
            fault = Fault("misaligned-access", reason, self._op, scope=scope)
            if scope.severity == "error" and self._moves_blocks:
                raise fault
            self._core.warn(fault)
        return start
