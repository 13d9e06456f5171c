"""Makes sets, dicts, comprehensions and lazy values.

Python computes a generator, a `zip`, a `map` or a dict view late, and the evaluator does so at
once. So such a value remembers what it was computed from, and is unknown once that has changed.
"""

import ast
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ptoas_check.frontends.static.conditions import Dependency
from ptoas_check.frontends.static.objects import Invocation, Mutable
from ptoas_check.frontends.static.scopes import NameScope
from ptoas_check.frontends.static.state import PyMachine
from ptoas_check.frontends.static.values import (
    MAX_ITEMS,
    Cell,
    DictValue,
    LazyValue,
    ListValue,
    SetValue,
    items_of,
)

_Node = ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp


def spread(
    machine: PyMachine, nodes: Sequence[ast.expr], evaluate: Callable[[ast.expr], object]
) -> tuple[list[object], bool]:
    """Returns the items up to the first `*` whose length is not known, and whether that is all."""
    items: list[object] = []
    complete = True
    for node in nodes:
        value = evaluate(node.value if isinstance(node, ast.Starred) else node)
        more = items_of(value) if isinstance(node, ast.Starred) else (value,)
        if complete and more is not None and len(items) <= MAX_ITEMS:
            machine.spend_on(len(more))
            items += more
        else:
            complete = False
            machine.escape(value)
    return items, complete


def new_set(machine: PyMachine, items: Sequence[object]) -> object:
    machine.spend_on(len(items))
    if not all(map(machine.is_key, items)):
        return machine.escape(*items)
    # Python's order of numbers is the same in every run. No program can rely on that of others.
    are_numbers = all(isinstance(item, int) for item in items)
    return machine.new(SetValue(set(items) if are_numbers else dict.fromkeys(items)))


def new_dict(machine: PyMachine, pairs: Sequence[Any]) -> object:
    machine.spend_on(len(pairs))
    if len(pairs) <= MAX_ITEMS and all(machine.is_key(key) for key, _ in pairs):
        return machine.new(DictValue(pairs))
    return machine.escape(*pairs)


def make_dict(machine: PyMachine, call: Invocation) -> object:
    """Models `dict`."""
    source = call.argument(0, "", ())
    entries = [*source.items()] if isinstance(source, DictValue) else items_of(source)
    pairs = [*map(items_of, entries or ()), *call.keywords.items()]
    machine.spend(len(pairs))
    is_known = call.complete and entries is not None and all(len(pair or ()) == 2 for pair in pairs)
    return new_dict(machine, pairs) if is_known else NotImplemented


def comprehension(machine: PyMachine, node: _Node) -> object:
    # Only the first iterable is evaluated at once, and sees the names of a class.
    scope = machine.new_scope(machine.scope.file, machine.scope.closure())
    scope.is_comprehension, scope.language = True, machine.scope.language
    iterable = machine.take(node.generators[0].iter)
    collect = partial(_collected, machine, node, scope, iterable)
    return lazily(machine, collect, iterable) if isinstance(node, ast.GeneratorExp) else collect()


def _collected(machine: PyMachine, node: _Node, scope: NameScope, iterable: object) -> object:
    parts = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
    rows: list[tuple[object, ...]] = []
    inputs: set[Dependency] = set()
    is_exact = True  # whether each row is sure to be there, and just once

    def may_pass(test: ast.expr) -> bool:
        nonlocal is_exact
        first = len(machine.reads)
        if (holds := machine.truth(machine.take(test))) is None:
            is_exact = False
            machine.assume(machine.condition(test, machine.reads[first:]))
        return holds is not False

    def generate(iterable: object, clause: ast.comprehension, *inner: ast.comprehension) -> None:
        nonlocal is_exact
        items, first = items_of(iterable), len(machine.reads)
        is_exact &= items is not None
        for item in [machine.escape(iterable)] if items is None else items:
            machine.spend(1)
            with machine.assuming() if items is None else machine.restoring():
                machine.assign(clause.target, item)
                if (passes := all(map(may_pass, clause.ifs))) and inner:
                    generate(machine.take(inner[0].iter), *inner)
                elif passes:
                    rows.append(tuple(map(machine.take, parts)))
            inputs.update(machine.reads[first:])
            del machine.reads[first:]

    with machine.restoring():
        machine.scope = scope
        generate(iterable, *node.generators)
    machine.reads += inputs
    if not is_exact:
        return machine.escape(*rows)
    clauses = (test for clause in node.generators for test in (clause.iter, *clause.ifs))
    machine.coverage.rule_out([*parts, *clauses])  # those that no item has reached
    if isinstance(node, ast.DictComp):
        return new_dict(machine, rows)
    items = [item for (item,) in rows]
    return new_set(machine, items) if isinstance(node, ast.SetComp) else machine.new_list(items)


def lazily(
    machine: PyMachine, compute: Callable[[], object], *sources: object, is_iterator: bool = True
) -> object:
    """Makes a lazy value of the list that `compute` gives from `sources` and from what it reads."""
    with machine.restoring():
        machine.watched = [(source, None) for source in sources]
        items, watched = compute(), machine.watched
    if not isinstance(items, ListValue) or items.has_escaped:
        return items
    lazy = machine.new(LazyValue(items))
    lazy.is_iterator, lazy.sources = is_iterator, {}
    for owner, name in watched:
        if isinstance(owner, LazyValue):
            lazy.sources |= owner.sources
        elif isinstance(owner, Mutable):
            lazy.sources[id(owner), name] = (owner, name), _state(machine, (owner, name))
    if machine.watched is not None:
        machine.watched.append((lazy, None))
    return lazy


def is_stale(machine: PyMachine, value: object) -> bool:
    """Whether `value` is lazy, and something that it was computed from has changed."""
    for cell, before in value.sources.values() if isinstance(value, LazyValue) else ():
        now = _state(machine, cell)
        if len(now) != len(before) or not all(map(operator.is_, now, before)):
            return True
    return False


def _state(machine: PyMachine, cell: Cell) -> Sequence[object]:
    """Returns the value of a name, or the objects that a container holds directly."""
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
