"""Evaluates tuples, lists, sets and dicts, written out or as comprehensions."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from ptoas_check.frontends.common.calls import UNKNOWN
from ptoas_check.frontends.static.conditions import Dependency
from ptoas_check.frontends.static.lazy import lazily
from ptoas_check.frontends.static.scopes import NameScope
from ptoas_check.frontends.static.state import Machine
from ptoas_check.frontends.static.values import MAX_ITEMS, DictValue, SetValue, items_of

_Node = ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp


def spread(
    machine: Machine, nodes: Sequence[ast.expr], evaluate: Callable[[ast.expr], object]
) -> tuple[list[object], bool]:
    """The items up to the first `*` whose length is not known, and whether that is all."""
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


def new_set(machine: Machine, items: Sequence[object]) -> object:
    machine.spend_on(len(items))
    if all(map(machine.is_key, items)):
        return machine.new(SetValue(dict.fromkeys(items)))
    return machine.escape(*items)


def new_dict(machine: Machine, pairs: Sequence[Any]) -> object:
    machine.spend_on(len(pairs))
    if len(pairs) <= MAX_ITEMS and all(machine.is_key(key) for key, _ in pairs):
        return machine.new(DictValue(pairs))
    return machine.escape(*pairs)


def _display(machine: Machine, node: ast.Tuple | ast.List | ast.Set) -> object:
    items, complete = spread(machine, node.elts, machine.evaluate)
    if not complete:
        return machine.escape(*items)
    if isinstance(node, ast.Tuple):
        return tuple(items)
    return machine.new_list(items) if isinstance(node, ast.List) else new_set(machine, items)


def _dict(machine: Machine, node: ast.Dict) -> object:
    pairs: list[tuple[object, object]] = []
    for key, item in zip(node.keys, node.values, strict=True):
        if key is not None:
            pairs.append((machine.evaluate(key), machine.evaluate(item)))
        elif isinstance(more := machine.evaluate(item), DictValue):
            machine.spend_on(len(more))
            pairs += more.items()
        else:
            pairs.append((UNKNOWN, more))
    return new_dict(machine, pairs)


class _Comprehension:
    def __init__(self, machine: Machine, node: _Node) -> None:
        self._machine = machine
        self.parts = [node.key, node.value] if isinstance(node, ast.DictComp) else [node.elt]
        self.items: list[object] = []
        #: Whether each item is sure to be there, and just once.
        self.is_exact = True
        self.inputs: set[Dependency] = set()

    def generate(self, clauses: Sequence[ast.comprehension], iterable: object) -> None:
        """Collects the items of `clauses`, the first of which iterates over `iterable`."""
        machine = self._machine
        items, first = items_of(iterable), len(machine.reads)
        for item in [machine.escape(iterable)] if items is None else items:
            machine.spend(1)
            with machine.restoring():
                if items is None:
                    self.is_exact = False
                    machine.assume()
                machine.assign(clauses[0].target, item)
                if all(map(self._may_pass, clauses[0].ifs)):
                    self._continue(clauses[1:])
            self.inputs.update(machine.reads[first:])
            del machine.reads[first:]

    def _continue(self, clauses: Sequence[ast.comprehension]) -> None:
        if clauses:
            self.generate(clauses, self._machine.take(clauses[0].iter))
        else:
            parts = tuple(map(self._machine.take, self.parts))
            self.items.append(parts if len(parts) == 2 else parts[0])

    def _may_pass(self, test: ast.expr) -> bool:
        machine = self._machine
        first = len(machine.reads)
        if (holds := machine.truth(machine.take(test))) is None:
            self.is_exact = False
            machine.assume(machine.condition(test, machine.reads[first:]))
        return holds is not False


def _comprehension(machine: Machine, node: _Node) -> object:
    # Only the first iterable is evaluated at once, and sees the names of a class.
    first = len(machine.reads)
    iterable = machine.take(node.generators[0].iter)
    collect = partial(_collected, machine, node, iterable, first)
    return lazily(machine, collect, iterable) if isinstance(node, ast.GeneratorExp) else collect()


def _collected(machine: Machine, node: _Node, iterable: object, first_read: int) -> object:
    scope = machine.new(NameScope(machine.scope.file, machine.scope.closure()))
    scope.is_comprehension, made = True, _Comprehension(machine, node)
    scope.language, scope.first_read = machine.scope.language, first_read
    with machine.inside(scope):
        made.generate(node.generators, iterable)
    machine.reads += made.inputs
    if not made.is_exact:
        return machine.escape(*made.items)
    clauses = (test for clause in node.generators for test in (clause.iter, *clause.ifs))
    machine.coverage.rule_out([*made.parts, *clauses])  # those that no item has reached
    if isinstance(node, ast.DictComp):
        return new_dict(machine, made.items)
    is_set = isinstance(node, ast.SetComp)
    return new_set(machine, made.items) if is_set else machine.new_list(made.items)


HANDLERS: dict[type[ast.expr], Callable[[Machine, Any], object]] = {
    **dict.fromkeys((ast.Tuple, ast.List, ast.Set), _display),
    **dict.fromkeys((ast.ListComp, ast.SetComp, ast.GeneratorExp, ast.DictComp), _comprehension),
    ast.Dict: _dict,
}
