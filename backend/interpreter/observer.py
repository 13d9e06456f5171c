"""`Observer`, through which each run-time check and measurement watches a kernel run."""

from collections.abc import Callable, Sequence

from ptoas_check.backend.interpreter.codecs import Array
from ptoas_check.backend.interpreter.machine import Hooks, Machine
from ptoas_check.backend.interpreter.memory import Touch
from ptoas_check.backend.interpreter.rows import Rows
from ptoas_check.backend.interpreter.steps import Execute, Step
from ptoas_check.validator.ir import Block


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

    def read(self, touch: Touch) -> None:
        """Bytes are about to be read. They are in bounds."""

    def write(self, touch: Touch, data: Array | int) -> None:
        """Bytes are about to be written. They are in bounds. An `int` goes into every byte."""

    def join(self) -> None:
        """The SIMT threads of each running core wait for each other."""

    def end(self, rows: Rows) -> None:
        """The cores of a batch have returned."""

    def finish(self) -> None:
        """Called once, after the last batch."""


def hooks_of(observers: Sequence[Observer]) -> Hooks:
    def overrides(name: str) -> list[Callable[..., None]]:
        methods = [getattr(observer, name) for observer in observers]
        return [method for method in methods if method.__func__ is not getattr(Observer, name)]

    return Hooks._make(map(overrides, Hooks._fields))
