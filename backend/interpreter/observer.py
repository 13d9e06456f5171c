"""`Observer`, through which each run-time check and measurement watches a kernel run."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from ptoas_check.backend.errors import Fault
    from ptoas_check.backend.interpreter.codecs import Array
    from ptoas_check.backend.interpreter.machine import Machine
    from ptoas_check.backend.interpreter.memory import Touch
    from ptoas_check.backend.interpreter.rows import Rows
    from ptoas_check.backend.interpreter.steps import Step
    from ptoas_check.backend.interpreter.values import Execute
    from ptoas_check.validator.ir.core import Block


class Suspect(NamedTuple):
    """Bytes of a read that load as undefined. `fault` is raised only if they reach a result."""

    #: `bool[rows or 1, bytes of the read]`
    bytes: Array
    fault: Fault


class Observer:
    """Only the methods that a subclass overrides are called. Any of them may raise a `Fault`."""

    machine: Machine

    def start(self, machine: Machine) -> None:
        """Called once, before anything runs."""
        self.machine = machine

    def begin(self, rows: Rows) -> None:
        """A batch of cores starts, with fresh UB and no flag set."""

    def enter(self, block: Block, rows: Rows) -> None:
        """A block is about to run once: as an iteration, a branch, a scope or a call."""

    def around(self, step: Step, execute: Execute) -> Execute:
        """Called once for each op, when it is prepared. The result runs in place of `execute`."""
        return execute

    def read(self, touch: Touch) -> Suspect | None:
        """Bytes are about to be read. They are in bounds."""
        return None

    def write(self, touch: Touch) -> None:
        """Bytes are about to be written. They are in bounds."""

    def end(self, rows: Rows) -> None:
        """The cores of a batch have returned."""

    def finish(self) -> None:
        """Called once, after the last batch."""


def overriding(observers: list[Observer], method: str) -> list[Observer]:
    default = getattr(Observer, method)
    return [observer for observer in observers if getattr(type(observer), method) is not default]
