"""Python's own numbers, texts and containers, as the evaluator holds them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ptoas_check.frontends.common.calls import UNKNOWN
from ptoas_check.frontends.static.conditions import Dependency
from ptoas_check.frontends.static.kernel import KernelValue
from ptoas_check.frontends.static.objects import Model, Mutable, SourceNode
from ptoas_check.validator.diagnostics.model import Label

#: The most items of a container, or characters of a text, that are followed.
MAX_ITEMS = 4096
_LONGEST_SHOWN = 40


class TracedInt(int):
    origin: SourceNode


class TracedText(str):
    origin: SourceNode


def with_origin(value: int | str, origin: SourceNode) -> object:
    """Returns the number or text as one that remembers where it was written."""
    traced = TracedInt(value) if isinstance(value, int) else TracedText(value)
    traced.origin = origin
    return traced


def sources_of(values: Mapping[str, object], written: SourceNode) -> dict[str, Dependency]:
    """Labels the values of a test case or a configuration, at `written` if they have no origin."""
    whole, sources = Dependency(is_known=True), {}
    for name, value in values.items():
        file, node = getattr(value, "origin", None) or written
        is_short = isinstance(value, int | str) and len(repr(value)) <= _LONGEST_SHOWN
        text = f"with {name}={value!r}" if is_short else f"with this `{name}`"
        sources[name] = Dependency(is_known=True, label=Label(file.span(node), text))
        sources[name].inputs.add(whole)  # a test of one value may rule out its whole row
    return sources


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

    def __bool__(self) -> bool:
        return self.is_iterator or len(self) > 0


class DictValue(dict[object, object], Mutable):
    """A dict. Its keys are plain, or are buffers."""


class Namespace(Model, Mutable):
    """An object that holds attributes, as `types.SimpleNamespace` does."""

    is_data = True

    def __init__(self, members: Mapping[str, object]) -> None:
        #: The attributes. Once `vars` has handed them out, this is a `DictValue`.
        self.members: dict[Any, object] = dict(members)

    def attribute(self, name: str) -> object:
        if isinstance(self.members, DictValue) and self.members.has_escaped:
            return UNKNOWN
        return self.members.get(name, NotImplemented if name.startswith("__") else UNKNOWN)

    def parts(self) -> Sequence[object]:
        return [self.members]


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
