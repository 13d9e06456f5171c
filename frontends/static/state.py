"""The evaluator's state: scopes, what is certain at this point, and how much work is left."""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from enum import Enum
from typing import TYPE_CHECKING, TypeVar

from ptoas_check.frontends.common.calls import UNKNOWN, Site, Unknown
from ptoas_check.frontends.common.scalars import is_register
from ptoas_check.frontends.common.syntax import PythonFile, callers
from ptoas_check.frontends.static.values import (
    LARGEST,
    Block,
    Device,
    Invocation,
    Items,
    Model,
    Mutable,
    Table,
    contents,
    equal,
)
from ptoas_check.validator.diagnostics.model import Label
from ptoas_check.validator.ir.core import Value
from ptoas_check.validator.ir.types import Type
from ptoas_check.validator.settings import Settings

if TYPE_CHECKING:
    from ptoas_check.frontends.static.functions import Function
    from ptoas_check.frontends.static.library import Library

_DEEPEST_JOIN = 3
_M = TypeVar("_M", bound=Mutable)


class Exit(Enum):
    """How a statement leaves its block, from the nearest destination to the farthest."""

    CONTINUE = 1
    BREAK = 2
    RETURN = 3


class RaisedError(Exception):
    """The code that is followed raises."""


class OutOfStepsError(Exception):
    """The budget is spent."""


class Scope(Mutable):
    """The names of a module, a class body, a comprehension or one call of a function."""

    def __init__(self, file: PythonFile, parent: Scope | None = None) -> None:
        self.file = file
        self.parent = parent
        self.names: dict[str, object] = {}
        #: Where the names that are declared `global` or `nonlocal` live.
        self.homes: dict[str, Scope] = {}
        #: The modules of `from ... import *`.
        self.starred: list[object] = []
        #: The frontend that rewrites this code's loops and assignments, if one does.
        self.language: Library | None = None
        self.is_class = False
        self.returned: list[object] = []
        #: Whether the innermost loop may have been left, or cut short, by now.
        self.may_have_jumped = False

    def chain(self) -> Iterator[Scope]:
        scope: Scope | None = self
        while scope:
            yield scope
            scope = scope.parent

    def forget_constants(self) -> None:
        """Unknown code may have assigned any name. Imports and definitions are taken to stand."""
        for name, value in self.names.items():
            is_constant = value.is_plain if isinstance(value, Model) else True
            if is_constant and not isinstance(value, Unknown) and name != "__name__":
                self.names[name] = UNKNOWN


class Machine(ABC):
    """What the parts of the evaluator share."""

    def __init__(self, file: PythonFile, settings: Settings) -> None:
        self.file = file
        self.settings = settings
        self.scope = Scope(file)
        self.libraries: dict[str, Library] = {}
        self.steps_left = 0
        #: Why the code at hand may never run with these values.
        self.condition: Label | None = None
        #: The path condition of an op that no kernel is known to reach.
        self.condition_outside_kernels: Label | None = None
        self.in_kernel = False
        self.target: str | None = None
        self.importing = False
        self.block = Block()
        self.calls: list[tuple[PythonFile, ast.expr, Function]] = []
        #: The functions of the file being checked, as their definitions are reached.
        self.defined: list[Function] = []
        #: The types of the names that hold registers, if they are asked for.
        self.hints: dict[ast.Name | ast.arg, list[Value]] | None = None
        # Only what is born since the innermost uncertainty began can be changed for certain.
        self._clock = self._uncertain_since = 0

    @abstractmethod
    def evaluate(self, node: ast.expr, names: tuple[str | None, ...] = ()) -> object:
        """`names` are the variables that the value is assigned to."""

    @abstractmethod
    def execute(self, statements: Sequence[ast.stmt]) -> Exit | None: ...

    @abstractmethod
    def assign(self, target: ast.expr, value: object) -> None: ...

    @abstractmethod
    def invoke(self, callee: object, call: Invocation) -> object: ...

    @abstractmethod
    def attribute(self, owner: object, name: str) -> object: ...

    @abstractmethod
    def external(self, path: str) -> object:
        """What a dotted name from another package stands for."""

    def spend(self, steps: int) -> None:
        self.steps_left -= steps
        if self.steps_left < 0:
            raise OutOfStepsError

    def site(self, node: ast.expr, names: tuple[str | None, ...] = ()) -> Site:
        calls = [(file, at) for file, at, _ in reversed(self.calls)]
        makers = [call for *_, function in self.calls for call in function.makers]
        shown = callers(dict.fromkeys([*calls, *makers]), self.scope.file.path)
        condition = self.condition or (None if self.in_kernel else self.condition_outside_kernels)
        return Site(self.scope.file.span(node), names, shown, condition, self.target)

    def hint(self, node: ast.Name | ast.arg, value: object) -> None:
        wanted = self.hints is not None and self.scope.file is self.file
        if wanted and self.hints is not None and isinstance(value, Device):
            self.hints.setdefault(node, []).append(value.value)

    def condition_at(self, node: ast.expr | ast.stmt) -> Label:
        return Label(self.scope.file.span(node), "it depends on this, which is not known")

    def become_uncertain(self, condition: Label | None) -> None:
        """The code that follows may not run, or may run many times."""
        self._clock += 1
        self._uncertain_since, self.condition = self._clock, self.condition or condition

    @contextmanager
    def restoring(self) -> Iterator[None]:
        """Ends whatever uncertainty begins inside it."""
        saved = self._uncertain_since, self.condition
        try:
            yield
        finally:
            self._uncertain_since, self.condition = saved

    @contextmanager
    def uncertain(self, condition: Label | None) -> Iterator[None]:
        with self.restoring():
            self.become_uncertain(condition)
            yield

    @contextmanager
    def inside(self, scope: Scope) -> Iterator[None]:
        outer, self.scope = self.scope, scope
        try:
            yield
        finally:
            self.scope = outer

    @contextmanager
    def in_block(self) -> Iterator[None]:
        outer, self.block = self.block, Block()
        try:
            yield
        finally:
            self.block.is_open, self.block = False, outer

    @contextmanager
    def kernel(self, target: str | None = None) -> Iterator[None]:
        outer = self.in_kernel, self.target
        self.in_kernel, self.target = True, target
        try:
            with self.in_block():
                yield
        finally:
            self.in_kernel, self.target = outer

    def new(self, made: _M) -> _M:
        made.born = self._clock
        return made

    def new_list(self, items: Iterable[object]) -> object:
        made = self.new(Items(items))
        self.spend(len(made) // 8)
        return made if len(made) <= LARGEST else self.escape(made)

    def can_change(self, mutable: Mutable) -> bool:
        """Whether a change made now is sure to happen, and only once."""
        return mutable.born >= self._uncertain_since

    def put(
        self, owner: Mutable, cells: dict[str, object] | Table, key: str, value: object
    ) -> None:
        if not self.can_change(owner):
            value = self.join(cells.get(key, UNKNOWN), value)
        cells[key] = value

    def keep(self, value: Value) -> None:
        for library in self.libraries.values():
            library.session.keep(value)

    def escape(self, *values: object) -> Unknown:
        """Unknown code gets hold of `values`: it may use their registers and change their lists."""
        for item in contents(values):
            self.spend(1)
            if isinstance(item, Device):
                self.keep(item.value)
            elif isinstance(item, Mutable):
                item.lost = True
            if isinstance(item, Model):
                item.release()
        return UNKNOWN

    def passed_on(self, value: object) -> object:
        """A kernel's value as it comes out of a loop, a branch or a call: only its type is left."""
        if not isinstance(value, Device):
            return value
        if value.value.type and value.value.type.kind in ("ptr", "tile"):
            return value
        self.keep(value.value)
        return Device(Value(value.value.type, value.value.name, origin=value.value.origin))

    def join(self, left: object, right: object, depth: int = 0) -> object:
        """What is known of a value that is one of these two."""
        if left is right:
            return left
        if isinstance(left, Device) and isinstance(right, Device):
            return self._join_devices(left.value, right.value)
        if type(left) is type(right) and not isinstance(left, Mutable) and equal(left, right):
            return left
        if type(left) is tuple and type(right) is tuple and len(left) == len(right):
            self.spend(len(left))
            if depth < _DEEPEST_JOIN:
                return tuple(map(self.join, left, right, [depth + 1] * len(left)))
        return self.escape(left, right)

    def _join_devices(self, left: Value, right: Value) -> Device:
        for value in (left, right):
            if is_register(value) or value.type is None:
                self.keep(value)
        if left.type is None or right.type is None or left.type.kind != right.type.kind:
            return Device()
        pairs = zip(left.type, right.type, strict=True)
        type = Type._make(ours if ours == theirs else None for ours, theirs in pairs)
        return Device(Value(type._replace(text=""), left.name))
