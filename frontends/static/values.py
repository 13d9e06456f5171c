"""The evaluator's values: Python's own plain values, and models of all others."""

import ast
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from types import MappingProxyType
from typing import NamedTuple

from ptoas_check.frontends.common.calls import UNKNOWN, Unknown
from ptoas_check.frontends.common.syntax import PythonFile
from ptoas_check.frontends.static.conditions import Dependency, Kind
from ptoas_check.validator.ir.core import Value

#: The most items of a container, or characters of a text, that are followed.
MAX_ITEMS = 4096

#: The expression that chose a number or a dtype.
SourceNode = tuple[PythonFile, ast.expr]


class TracedInt(int):
    origin: SourceNode


class TracedText(str):
    origin: SourceNode


def with_origin(value: int | str, origin: SourceNode) -> object:
    """A number or a text that remembers where it was written."""
    traced = TracedInt(value) if isinstance(value, int) else TracedText(value)
    traced.origin = origin
    return traced


class Mutable:
    """An object that can change. Once it has escaped, its contents are unknown."""

    #: A change is certain only if no uncertain path has begun since this time.
    created_at = 0
    has_escaped = False
    #: Whether Python refuses to change the object, as for a named tuple.
    is_frozen = False


class ListValue(list[object], Mutable):
    """A list."""


class SetValue(ListValue):
    """A set."""


#: A scope and one of its names, or a container and `None`.
Cell = tuple[object, str | None]


class LazyValue(ListValue):
    """The items of a generator, a `zip`, a `map` or a dict view. See `containers`."""

    #: The cells that the items were computed from, each with its state at that time.
    sources: dict[tuple[int, str | None], tuple[Cell, Sequence[object]]]
    is_iterator = is_used_up = False


class DictValue(dict[object, object], Mutable):
    """A dict. Its keys are plain, or are buffers."""


#: Stands for a call that the source does not spell out, such as that of a property.
NOWHERE = ast.Constant(None, lineno=1, col_offset=0)


class Invocation(NamedTuple):
    positional: Sequence[object]
    keywords: Mapping[str, object]
    node: ast.expr = NOWHERE
    #: Whether the arguments are all known. A `*` or `**` may add others.
    complete: bool = True
    #: The variables that the result is assigned to.
    names: tuple[str | None, ...] = ()
    #: The variables that each argument has read, by its `id`. The key of the callee is `id(node)`.
    inputs: Mapping[int, Sequence[Dependency]] = MappingProxyType({})

    def argument(self, at: int | None, name: str, default: object = UNKNOWN) -> object:
        if at is not None and at < len(self.positional):
            return self.positional[at]
        return self.keywords.get(name, default if self.complete else UNKNOWN)

    @property
    def arguments(self) -> tuple[object, ...]:
        return (*self.positional, *self.keywords.values())

    def inputs_of(self, argument: object) -> Sequence[Dependency]:
        """The variables that an argument has read. One from a `*` depends on the whole call."""
        if id(argument) in self.inputs:
            return self.inputs[id(argument)]
        return [dependency for inputs in self.inputs.values() for dependency in inputs]


class Model:
    """An object whose behaviour is known in part. `NotImplemented` stands for the rest."""

    #: Whether Python's `==` on the model is exact, so that the model can be a key.
    is_plain = False
    #: Whether the object is another library's dtype, which may equal values of other types.
    is_foreign = False
    #: Whether a condition could rule the object out. Functions and modules are not data.
    is_data = False
    truth: bool | None = True

    def attribute(self, name: str) -> object:
        return NotImplemented

    def unknown_attribute(self) -> object:
        """The result of `getattr` for a name that is not known."""
        return UNKNOWN

    def method(self, name: str) -> object:
        """Returns the method of this name, if no code has to run to find it."""
        return None

    def call(self, call: Invocation) -> object:
        return NotImplemented

    def item(self, index: object) -> object:
        return NotImplemented

    def iterate(self) -> Sequence[object] | None:
        return None

    def set_item(self, index: object, value: object, node: ast.expr) -> object:
        return NotImplemented

    def context(self, node: ast.With) -> AbstractContextManager[object]:
        """The context manager that a `with` statement enters."""
        return nullcontext(UNKNOWN)

    def on_escape(self) -> None:
        """Called when unknown code gets hold of the object, and so may call or change it."""

    def on_assignment(self, name: str) -> None:
        """Called when one of the object's attributes is assigned."""

    def on_read(self, file: PythonFile, node: ast.expr) -> None:
        """Called with each expression that evaluates to the object."""

    def text(self) -> object:
        """Returns the text that `str` and `print` give."""
        return UNKNOWN

    def parts(self) -> Sequence[object]:
        """Returns the values that unknown code could reach through the object."""
        return ()


class DTypeModel(Model):
    """A dtype of any library. It remembers the expression that first named it."""

    is_plain = is_data = True
    origin: SourceNode | None = None

    def on_read(self, file: PythonFile, node: ast.expr) -> None:
        self.origin = self.origin or (file, node)


class Native(Model):
    """A function of Python or of a frontend."""

    def __init__(self, run: Callable[[Invocation], object]) -> None:
        self._run = run

    def call(self, call: Invocation) -> object:
        return self._run(call)


class Builtin(Native):
    """A function of Python's own, which may also be a type."""

    def __init__(self, path: str, run: Callable[[Invocation], object]) -> None:
        super().__init__(run)
        self.name = path.removeprefix("builtins.")


class OpFunction(Model):
    """A frontend's function that builds a vector op."""

    is_data = True
    #: Whether the frontend is known to have this name.
    exists = True


class Namespace(Model):
    """An object that only has attributes."""

    def __init__(self, members: Mapping[str, object]) -> None:
        self._members = members

    def attribute(self, name: str) -> object:
        return self._members.get(name, NotImplemented)


class Manager(Model):
    """A context manager."""

    def __init__(self, manage: Callable[[ast.With], AbstractContextManager[object]]) -> None:
        self._manage = manage

    def context(self, node: ast.With) -> AbstractContextManager[object]:
        return self._manage(node)


class Suppressor(Model):
    """A context manager after which the program goes on, though its body fails."""

    def __init__(self, kind: Kind) -> None:
        self.kind = kind


class External(Unknown):
    """A name from a module that is not read, such as `os.environ`."""

    __slots__ = ("path",)

    def __init__(self, path: str) -> None:
        self.path = path


class KernelValue(Model):
    """A value of the kernel: a register, a mask, a pointer, a tile or a scalar."""

    truth = None
    is_data = True

    def __init__(self, value: Value | None = None) -> None:
        self.value = value or Value()

    @property
    def kind(self) -> str | None:
        return self.value.type.kind if self.value.type else None

    @property
    def is_register(self) -> bool:
        """Whether the value is surely a register or a mask."""
        return self.kind in ("vreg", "mask", "physical_vreg", "physical_mask")

    def attribute(self, name: str) -> object:
        return self if name == "value" else NotImplemented


class Foldable(KernelValue):
    """A kernel's scalar that is computed from Python numbers alone, so a frontend may fold it."""


class Expired(Model):
    """A register whose name was bound in a TileLang loop or branch that has ended."""

    truth = None

    def __init__(self, register: KernelValue, bound_at: ast.Name) -> None:
        self.register, self.bound_at = register, bound_at

    def parts(self) -> Sequence[object]:
        return [self.register]


class KernelFrame:
    """A loop, a branch or a scope of a kernel, which its variables do not outlive."""

    is_open = True


class Variable(Model):
    """A kernel's mutable variable. Assigning to its name stores, and does not bind."""

    is_data = True
    frame: KernelFrame

    def load(self) -> KernelValue:
        raise NotImplementedError

    def store(self, value: object, node: ast.expr) -> None:
        raise NotImplementedError


class Range(Model):
    """A `range` or a slice whose bounds are not all known."""

    truth = None

    def __init__(self, bounds: Sequence[object]) -> None:
        self.bounds = bounds


class KernelRange(Model):
    """A frontend's own loop, or a nest of them."""

    truth = None

    def __init__(
        self, ranges: Sequence[Sequence[object]], *, unrolls: bool = False, is_serial: bool = True
    ) -> None:
        #: The arguments of a `range` for each counter.
        self.ranges = ranges
        #: Whether the frontend writes its iterations out.
        self.unrolls = unrolls
        #: Whether the iterations run in order, and are neither vectorised nor distributed.
        self.is_serial = is_serial


def contents(value: object) -> Iterator[object]:
    """Yields a value and all that it holds, each once."""
    pending, seen = [value], set()
    while pending:
        if id(item := pending.pop()) in seen:
            continue
        seen.add(id(item))
        yield item
        if isinstance(item, dict):
            pending += [*item.values(), *(key for key in item if isinstance(key, KernelValue))]
        elif isinstance(item, tuple | list):
            pending += item
        elif isinstance(item, Model):
            pending += item.parts()


def pointer_in(value: object) -> Value | None:
    return value.value if isinstance(value, KernelValue) and value.kind == "ptr" else None


def items_of(value: object) -> Sequence[object] | None:
    """Returns the items that iterating over a value gives, if they are known."""
    if isinstance(value, Mutable) and value.has_escaped:
        return None
    if isinstance(value, LazyValue):
        value.is_used_up = value.is_iterator
    if isinstance(value, range):
        return value if len(value[: MAX_ITEMS + 1]) <= MAX_ITEMS else None
    if isinstance(value, tuple | list | dict | str):
        return tuple(value)
    return value.iterate() if isinstance(value, Model) else None
