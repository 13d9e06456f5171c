"""Searches of a graph. They use no recursion, since chains of ops can be long."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

_T = TypeVar("_T")


def reachable(starts: Iterable[_T], successors: Callable[[_T], Iterable[_T]]) -> Iterator[_T]:
    """Yields the starts and all that they lead to, each once."""
    pending = list(dict.fromkeys(starts))
    seen = set(pending)
    while pending:
        yield (item := pending.pop())
        for successor in successors(item):
            if successor not in seen:
                seen.add(successor)
                pending.append(successor)


def inputs_first(roots: Sequence[_T], inputs: Callable[[_T], Sequence[_T]]) -> Iterator[_T]:
    """Yields the roots and all that they need, each once and after its inputs."""
    pending, seen = [(root, False) for root in reversed(roots)], set[_T]()
    while pending:
        item, is_ready = pending.pop()
        if is_ready:
            yield item
        elif item not in seen:
            seen.add(item)
            pending.append((item, True))
            pending += [(needed, False) for needed in reversed(inputs(item))]
