"""Checks that the addresses of a running op are aligned as the rules require."""

from ptoas_check.backend.errors import Fault
from ptoas_check.backend.interpreter.machine import Machine
from ptoas_check.backend.interpreter.memory import Pointer
from ptoas_check.backend.interpreter.rows import Number
from ptoas_check.validator.ir import Operation


class AlignmentCheck:
    """Stops the run if every version asked about needs the alignment, and warns if only some do.

    An op that does not move whole blocks is well defined at any element, and only the instruction
    that PTOAS picks for it is not. That is a warning too.
    """

    def __init__(self, machine: Machine, op: Operation, role: str | None) -> None:
        self._machine, self._op = machine, op
        self._needs = machine.footprints.alignments(op, role)
        if role:  # an end of a DMA, whose bursts are given one by one
            self._needs = {version: need._replace(step=0) for version, need in self._needs.items()}
        asked = [self._needs[version] for version in machine.hardware.versions]
        self._strictest = max(need.bytes for need in asked)
        self._may_pass = not any((need.step or 0) % need.bytes for need in asked)

    def __call__(self, start: Pointer, stride: Number = 0, moves_blocks: bool = True) -> Pointer:
        """`stride` is the distance in bytes to the next group or burst, if there is one."""
        rest = (start.address | stride) % self._strictest
        if self._may_pass and not (rest if isinstance(rest, int) else rest.any()):
            return start
        misaligned: dict[str, tuple[str, int]] = {}
        for version, need in self._needs.items():
            for pointer in (start.plus_bytes(stride if need.step is None else need.step), start):
                if (row := pointer.misaligned_row(need.bytes)) is not None:
                    reason = f"{pointer.describe(row)} is not a multiple of {need.bytes}"
                    misaligned[version] = reason, row
        kernel, hardware = self._machine.kernel, self._machine.hardware
        if scope := hardware.rules.timeline.scope(kernel.settings.ptoas, tuple(misaligned)):
            reason, row = next(filter(None, map(misaligned.get, hardware.versions)))
            fault = Fault("misaligned-access", reason, self._op, scope=scope, row=row)
            if scope.severity == "error" and moves_blocks:
                raise fault
            # The check has warned already if it could work out the address.
            if all(seen.span != self._op.span for seen in kernel.report.diagnostics):
                self._machine.warn(fault)
        return start
