"""Generators, `zip`, `map` and dict views. Python computes them late, and the evaluator at once.

So each remembers what it was computed from, and is unknown once any of that has changed.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence

from ptoas_check.frontends.static.scopes import NameScope
from ptoas_check.frontends.static.state import Machine
from ptoas_check.frontends.static.values import Cell, LazyValue, ListValue, Mutable


def lazily(
    machine: Machine, compute: Callable[[], object], *sources: object, is_iterator: bool = True
) -> object:
    """Makes a lazy value of the list that `compute` gives from `sources` and from what it reads."""
    outer, machine.watched = machine.watched, [(source, None) for source in sources]
    try:
        items, watched = compute(), machine.watched
    finally:
        machine.watched = outer
    if not isinstance(items, ListValue) or items.has_escaped:
        return items
    lazy = machine.new(LazyValue(items))
    lazy.is_iterator, lazy.sources = is_iterator, {}
    for owner, name in watched:
        if isinstance(owner, LazyValue):
            lazy.sources |= owner.sources
        elif isinstance(owner, Mutable):
            lazy.sources[id(owner), name] = (owner, name), _state(machine, (owner, name))
    if outer is not None:
        outer.append((lazy, None))
    return lazy


def is_stale(machine: Machine, value: object) -> bool:
    """Whether `value` is lazy, and something that it was computed from has changed."""
    for cell, before in value.sources.values() if isinstance(value, LazyValue) else ():
        now = _state(machine, cell)
        if len(now) != len(before) or not all(map(operator.is_, now, before)):
            return True
    return False


def _state(machine: Machine, cell: Cell) -> Sequence[object]:
    """The value of a name, or the objects that a container holds directly."""
    owner, name = cell
    state: list[object] = [isinstance(owner, Mutable) and owner.has_escaped]
    if isinstance(owner, NameScope):
        state.append(owner.names.get(name or ""))
    elif isinstance(owner, list):
        state += owner
    else:  # a dict, or an object, class or module
        table = owner if isinstance(owner, dict) else getattr(owner, "members", {})
        state += [*table, *table.values()]
    machine.spend(1 + len(state) // 32)
    return state
