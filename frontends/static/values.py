"""What the evaluator computes with: Python's own plain values, and models of all others."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ptoas_check.frontends.common.calls import UNKNOWN, Unknown
from ptoas_check.frontends.common.syntax import PythonFile
from ptoas_check.validator.ir.core import Value

#: The most items of a container, or characters of a text, that are followed.
LARGEST = 4096

#: The expression that chose a number or a dtype.
Origin = tuple[PythonFile, ast.expr]


class Number(int):
    origin: Origin


class Text(str):
    origin: Origin


def with_origin(value: object, origin: Origin) -> object:
    """A number or a text that remembers where it was written."""
    if type(value) is not int and type(value) is not str:
        return value
    traced = Number(value) if isinstance(value, int) else Text(value)
    traced.origin = origin
    return traced


class Mutable:
    """`born` tells whether a change to it is certain. Once `lost`, its contents are unknown."""

    born = 0
    lost = False


class Items(list[object], Mutable):
    """A list."""


class Members(Items):
    """A set."""


class Table(dict[object, object], Mutable):
    """A dict. Its keys are plain."""


#: Stands for a call that the source does not spell out, such as that of a property.
NOWHERE = ast.Constant(None, lineno=1, col_offset=0)


class Invocation(NamedTuple):
    positional: Sequence[object]
    keywords: Mapping[str, object]
    node: ast.expr
    #: False if a `*` or `**` may add arguments that are not known.
    complete: bool = True
    #: The variables that the result is assigned to.
    names: tuple[str | None, ...] = ()

    def argument(self, at: int | None, name: str, default: object = UNKNOWN) -> object:
        if at is not None and at < len(self.positional):
            return self.positional[at]
        return self.keywords.get(name, default if self.complete else UNKNOWN)


class Model:
    """An object whose behaviour is known in part. `NotImplemented` stands for the rest."""

    #: Whether it equals only what `==` says that it does, so that it can be a key.
    is_plain = False
    truth: bool | None = True

    def attribute(self, name: str) -> object:
        return NotImplemented

    def method(self, name: str) -> object:
        """The function of that name, if it can be had without running anything."""
        return None

    def call(self, call: Invocation) -> object:
        return NotImplemented

    def item(self, index: object) -> object:
        return NotImplemented

    def set_item(self, index: object, value: object, node: ast.expr) -> object:
        return NotImplemented

    def enter(self) -> object:
        """What `with` binds."""
        return UNKNOWN

    def leave(self) -> None:
        """Its `with` block ends."""

    def release(self) -> None:
        """Unknown code gets hold of it, and may call it."""

    def mention(self, file: PythonFile, node: ast.expr) -> None:
        """An expression that is reached gives it."""

    def show(self) -> None:
        """It is printed."""

    def parts(self) -> Sequence[object]:
        """What unknown code could reach through it."""
        return ()


class Native(Model):
    """A function of Python or of a frontend."""

    def __init__(self, run: Callable[[Invocation], object]) -> None:
        self._run = run

    def call(self, call: Invocation) -> object:
        return self._run(call)


class Namespace(Model):
    """An object that only has attributes."""

    def __init__(self, members: Mapping[str, object]) -> None:
        self._members = members

    def attribute(self, name: str) -> object:
        return self._members.get(name, NotImplemented)


class External(Unknown):
    """A name from a module that is not read, such as `os.environ`."""

    __slots__ = ("path",)

    def __init__(self, path: str) -> None:
        self.path = path


class Device(Model):
    """A value of the kernel: a register, a mask, a pointer, a tile or a scalar."""

    truth = None

    def __init__(self, value: Value | None = None) -> None:
        self.value = value or Value()

    def attribute(self, name: str) -> object:
        return self if name == "value" else NotImplemented


class Literal(Device):
    """A scalar of the kernel that is made of Python's numbers alone, so a frontend may fold it."""


def derived(value: Value, *sources: object) -> Device:
    """The kernel's scalar that is computed from `sources`."""
    may_fold = all(isinstance(each, Literal) or not isinstance(each, Device) for each in sources)
    return Literal(value) if may_fold else Device(value)


class Block:
    """A block of a kernel, which its variables do not outlive."""

    is_open = True


class Variable(Model):
    """A kernel's mutable variable. Assigning to its name stores, and does not bind."""

    block: Block

    def load(self) -> Device:
        raise NotImplementedError

    def store(self, value: object, node: ast.expr) -> None:
        raise NotImplementedError


class Bounds(Model):
    """A `range` whose bounds are not all known, or a frontend's own loop."""

    truth = None

    def __init__(self, bounds: Sequence[object], counter: object = None) -> None:
        self.bounds = bounds
        #: What a frontend's loop binds; `None` for a `range`.
        self.counter = counter


def contents(value: object) -> Iterator[object]:
    """`value` and all that it holds, each once."""
    pending, seen = [value], set()
    while pending:
        if id(item := pending.pop()) in seen:
            continue
        seen.add(id(item))
        yield item
        if isinstance(item, dict):
            pending += item.values()
        elif isinstance(item, tuple | list):
            pending += item
        elif isinstance(item, Model):
            pending += item.parts()


def is_plain(value: object) -> bool:
    """Whether it is known in full and small, so that Python's own operators can be used on it."""
    pending, left = [value], LARGEST
    while pending and left > 0:
        item, left = pending.pop(), left - 1
        if isinstance(item, Members) or (isinstance(item, Mutable) and item.lost):
            return False
        if isinstance(item, dict):
            pending += item.values()
        elif isinstance(item, tuple | list):
            pending += item
        elif isinstance(item, Model) and not isinstance(item, str):
            if not item.is_plain:
                return False
        elif not (item is None or isinstance(item, int | float | str | range | slice)):
            return False
    return not pending


def is_key(value: object) -> bool:
    return is_plain(value) and not any(isinstance(v, list | dict | slice) for v in contents(value))


def truth(value: object) -> bool | None:
    if isinstance(value, Model):
        return value.truth
    return None if isinstance(value, Unknown) else bool(value)


def equal(left: object, right: object) -> bool | None:
    if isinstance(left, Unknown) or isinstance(right, Unknown):
        return None
    if left is None or right is None:
        return left is right
    if is_plain(left) and is_plain(right):
        return left == right
    return True if left is right and not isinstance(left, Device) else None


def items_of(value: object) -> Sequence[object] | None:
    """What iterating over it gives, if that is known."""
    if isinstance(value, Mutable) and value.lost:
        return None
    if isinstance(value, range):
        return value if len(value[: LARGEST + 1]) <= LARGEST else None
    if isinstance(value, tuple | list | dict | str):
        return tuple(value)
    return None
