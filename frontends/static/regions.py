"""Helpers that build the regions of a kernel's loops, branches and scopes."""

import ast
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from ptoas_check.frontends.static.arithmetic import as_scalar
from ptoas_check.frontends.static.effects import assignments
from ptoas_check.frontends.static.kernel import Expired, KernelFrame, KernelValue
from ptoas_check.frontends.static.state import PyMachine
from ptoas_check.validator.ir import Block, Operation


class Bindings:
    """The values that a statement's assigned names held before the statement."""

    def __init__(self, machine: PyMachine, statement: ast.stmt) -> None:
        self.targets = assignments(statement)
        self._names = machine.scope.names
        machine.spend_on(len(self.targets))
        self.before = self.now()

    def now(self) -> dict[str, object]:
        return {name: self._names[name] for name in self.targets if name in self._names}

    def changed(self) -> Mapping[str, object]:
        return {name: now for name, now in self.now().items() if now is not self.before.get(name)}

    def restore(self) -> None:
        for name in self.targets:
            self._names.pop(name, None)
        self._names.update(self.before)


@contextmanager
def framed(machine: PyMachine, statement: ast.stmt) -> Iterator[Bindings]:
    """Opens a frame. In TileLang, a register bound inside one cannot be read after it."""
    outer, bindings, language = machine.frame, Bindings(machine, statement), machine.scope.language
    frame = machine.frame = KernelFrame()
    try:
        yield bindings
    finally:
        frame.is_open, machine.frame = False, outer
    if language and not language.carries:
        for name, value in bindings.changed().items():
            if not (isinstance(value, KernelValue) and value.is_register):
                continue
            if name in machine.scope.maybe_variables or name == "_":
                machine.scope.names[name] = machine.opaque(value.value.type, value)
            elif isinstance(target := bindings.targets[name], ast.Name):
                machine.scope.names[name] = Expired(value, target)


@contextmanager
def before(machine: PyMachine, op: Operation) -> Iterator[None]:
    """Builds in front of an op that is already in a block."""
    with machine.builder.inside(Block()) as made:
        yield
    assert op.block is not None
    ops = op.block.operations
    at = next(at for at in reversed(range(len(ops))) if ops[at] is op)
    machine.spend_on((len(ops) - at) // 4)
    ops[at:at] = made.operations
    for moved in made.operations:
        moved.block = op.block


def start_stop_step(bounds: Sequence[object]) -> tuple[object, object, object]:
    """Returns the start, stop and step of a `range` with these arguments."""
    given = [bound for bound in bounds if bound is not None]
    padded = [*([0] if len(given) < 2 else []), *given, 1, 1]
    return padded[0], padded[1], padded[2]


@contextmanager
def counting(machine: PyMachine, bounds: Sequence[object]) -> Iterator[Operation]:
    """Builds inside an `scf.for` over a `range` with these arguments."""
    start, stop, step = (as_scalar(machine, bound) for bound in start_stop_step(bounds))
    with machine.builder.for_loop(start, stop, step) as loop, machine.assuming(block=loop.body):
        yield loop
