"""The models of Python objects: what the evaluator may ask of one, and the simplest kinds."""

import ast
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from types import MappingProxyType
from typing import NamedTuple

from ptoas_check.frontends.common.calls import UNKNOWN, Unknown
from ptoas_check.frontends.common.syntax import PythonFile
from ptoas_check.frontends.static.conditions import Dependency, Kind

#: The expression that chose a number or a dtype.
SourceNode = tuple[PythonFile, ast.expr]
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
        """Returns the variables that an argument has read: for one from a `*`, all of them."""
        if id(argument) in self.inputs:
            return self.inputs[id(argument)]
        return [dependency for inputs in self.inputs.values() for dependency in inputs]


class Mutable:
    """An object that can change. Once it has escaped, its contents are unknown."""

    #: A change is certain only if no uncertain path has begun since this time.
    created_at = 0
    has_escaped = False
    #: Whether Python refuses to change the object, as for a named tuple.
    is_frozen = False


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
        """Returns the context manager that a `with` statement enters."""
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


class Choice(Model):
    """A dtype or an op, which an author picks. It remembers the expression that first named it."""

    is_data = True
    origin: SourceNode | None = None

    def on_read(self, file: PythonFile, node: ast.expr) -> None:
        self.origin = self.origin or (file, node)


class DTypeModel(Choice):
    """A dtype of any library. Two of one class are equal if they have the same `key`."""

    is_plain = True
    key: Hashable

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and other.key == self.key

    def __hash__(self) -> int:
        return hash(self.key)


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
