"""Python's own numbers, texts and containers, as the evaluator holds them."""

from collections.abc import Iterator, Sequence

from ptoas_check.frontends.static.kernel import KernelValue
from ptoas_check.frontends.static.objects import Model, Mutable, SourceNode

#: The most items of a container, or characters of a text, that are followed.
MAX_ITEMS = 4096


class TracedInt(int):
    origin: SourceNode


class TracedText(str):
    origin: SourceNode


def with_origin(value: int | str, origin: SourceNode) -> object:
    """A number or a text that remembers where it was written."""
    traced = TracedInt(value) if isinstance(value, int) else TracedText(value)
    traced.origin = origin
    return traced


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
