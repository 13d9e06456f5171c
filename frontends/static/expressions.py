"""Evaluates expressions. `containers` has the displays and comprehensions."""

from __future__ import annotations

import ast
from collections.abc import Callable
from contextlib import suppress
from functools import partial, reduce
from typing import Any

from ptoas_check.frontends.common.calls import UNKNOWN, Unknown
from ptoas_check.frontends.common.syntax import called_name
from ptoas_check.frontends.static import arithmetic, containers, operators
from ptoas_check.frontends.static.conditions import (
    Dependency,
    Kind,
    PathCondition,
    Symbol,
    facts_of,
)
from ptoas_check.frontends.static.functions import Function
from ptoas_check.frontends.static.modules import starred_name
from ptoas_check.frontends.static.state import Machine, RaisedError
from ptoas_check.frontends.static.values import (
    Builtin,
    DictValue,
    Expired,
    External,
    Foldable,
    Invocation,
    KernelValue,
    Model,
    Op,
    Range,
    Variable,
    items_of,
)

# These may stop before the end of a generator, which is followed here as if it were a list.
_LAZY = ("all", "any", "islice", "next", "takewhile")


def _look_up(machine: Machine, name: str) -> object:
    for scope in machine.scope.homes.get(name, machine.scope).chain():
        if name in scope.names:
            if variable := scope.dependencies.get(name):
                machine.reads.append(variable)
            if machine.watched is not None:
                machine.watched.append((scope, name))
            return scope.names[name]
    starred = starred_name(machine, scope, name)
    return machine.external(f"builtins.{name}") if starred is UNKNOWN else starred


def conditions_for(
    machine: Machine, node: ast.expr, value: object, holds: bool, inputs: list[Dependency]
) -> tuple[PathCondition, ...]:
    """The path conditions of the code that runs if the test at `node` comes out as `holds`."""
    if isinstance(value, Foldable):
        return (machine.condition(node, kind=Kind.OPAQUE),)
    if isinstance(value, KernelValue):
        return ()  # both branches of a kernel's own condition are built
    return (machine.condition(node, inputs, facts=facts_of(value, holds)),)


def _call(machine: Machine, node: ast.Call, names: tuple[str | None, ...]) -> object:
    first = len(machine.reads)
    callee = machine.evaluate(node.func)
    inputs = {id(node): machine.reads[first:]}
    if isinstance(callee, Op):
        del machine.reads[first:]  # or every register would depend on the namespace

    def argument(node: ast.expr) -> object:
        first = len(machine.reads)
        value = machine.evaluate(node)
        inputs.setdefault(id(value), []).extend(machine.reads[first:])
        return value

    if isinstance(callee, Builtin | External) and called_name(node) in _LAZY:
        with machine.assuming(machine.condition(node, kind=Kind.OPAQUE)):
            positional, complete = containers.spread(machine, node.args, argument)
    else:
        positional, complete = containers.spread(machine, node.args, argument)
    keywords: dict[str, object] = {}
    for keyword in node.keywords:
        value = argument(keyword.value)
        if keyword.arg is not None:
            keywords[keyword.arg] = value
        elif isinstance(value, DictValue):
            machine.spend_on(len(value))
            keywords.update({str(key): item for key, item in value.items()})
        else:
            complete = False
    machine.coverage.note_call(node, isinstance(callee, Model))
    if machine.trace.is_kernel or machine.trace.session:
        machine.locate(node)
    return machine.invoke(callee, Invocation(positional, keywords, node, complete, names, inputs))


def _unknown(machine: Machine, node: ast.expr) -> object:
    parts = [part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]
    return machine.escape(*map(machine.evaluate, parts))


def _constant(machine: Machine, node: ast.Constant) -> object:
    known = node.value is None or isinstance(node.value, int | float | str)
    return operators.fold(lambda: node.value) if known else UNKNOWN


def _name(machine: Machine, node: ast.Name) -> object:
    value, scope = _look_up(machine, node.id), machine.scope
    if isinstance(value, Variable) and scope.language:
        value = value.load()
    elif isinstance(value, Expired):
        if scope.language and node.id in scope.names:
            scope.language.lost_assignment(value.bound_at, node)
        value = machine.opaque(value.register.value.type, value.register)
    machine.hint(node, value)
    return value


def _attribute(machine: Machine, node: ast.Attribute) -> object:
    return machine.attribute(machine.evaluate(node.value), node.attr)


def _slice(machine: Machine, node: ast.Slice) -> object:
    bounds = [part and machine.evaluate(part) for part in (node.lower, node.upper, node.step)]
    return slice(*bounds) if machine.is_plain(tuple(bounds)) else Range(bounds)


def _subscript(machine: Machine, node: ast.Subscript) -> object:
    owner, index = machine.evaluate(node.value), machine.evaluate(node.slice)
    if isinstance(owner, KernelValue):
        machine.locate(node)
    if isinstance(owner, Model) and (item := owner.item(index)) is not NotImplemented:
        return item
    if isinstance(owner, DictValue) and machine.is_key(index) and index in owner:
        return owner[index]
    if isinstance(owner, tuple | list | str | range) and isinstance(index, int | slice):
        machine.spend_on(len(owner) if isinstance(owner, tuple) and type(index) is slice else 0)
        item = operators.fold(owner.__getitem__, index)
        return machine.new_list(item) if type(item) is list else item
    if isinstance(owner, tuple | list | dict):
        # Any of the items may be taken, but the container stays as it is.
        return machine.escape(*(owner.values() if isinstance(owner, dict) else owner))
    return UNKNOWN


def _binary(machine: Machine, node: ast.BinOp) -> object:
    left, right = machine.evaluate(node.left), machine.evaluate(node.right)
    return operators.binary(machine, node.op, left, right)


def _unary(machine: Machine, node: ast.UnaryOp) -> object:
    return operators.unary(machine, node.op, machine.evaluate(node.operand))


def _compare(machine: Machine, node: ast.Compare) -> object:
    left, undecided = machine.evaluate(node.left), list[object]()
    for op, operand in zip(node.ops, node.comparators, strict=True):
        right = machine.evaluate(operand)
        if (answer := operators.compare(machine, op, left, right)) is False:
            return False
        left, undecided = right, undecided if answer is True else [*undecided, answer]
    return _combined(machine, undecided, decides=False) if undecided else True


def _boolean(machine: Machine, node: ast.BoolOp) -> object:
    decides, first = isinstance(node.op, ast.Or), len(machine.reads)
    undecided: list[object] = []
    with machine.restoring():
        for at, operand in enumerate(node.values, 1):
            try:
                value = machine.take(operand)
            except RaisedError:
                if not undecided:
                    raise
                return machine.escape(*undecided)
            if (holds := machine.truth(value)) is decides or at == len(node.values):
                machine.coverage.rule_out(node.values[at:])
                break
            if holds is None:
                undecided.append(value)
                inputs = machine.reads[first:]
                if conditions := conditions_for(machine, operand, value, not decides, inputs):
                    machine.assume(*conditions)
    if not undecided or (value is False and not decides):
        return value
    return _combined(machine, [*undecided, value], decides)


def _combined(machine: Machine, values: list[object], decides: bool) -> object:
    """The `or` of values if `decides`, and else their `and`."""
    if len(values) == 1:
        return values[0]
    if all(isinstance(value, KernelValue) for value in values[:-1]):
        conditions = [arithmetic.as_condition(machine, value) for value in values]
        return reduce(partial(arithmetic.binary, machine, "|" if decides else "&"), conditions)
    machine.escape(*values)
    facts = {key: fact for value in values for key, fact in facts_of(value, not decides).items()}
    return Symbol(if_false=facts) if decides else Symbol(if_true=facts)


def _conditional(machine: Machine, node: ast.IfExp) -> object:
    first = len(machine.reads)
    test = machine.evaluate(node.test)
    if (holds := machine.truth(test)) is not None:
        if not isinstance(test, Symbol):
            machine.coverage.rule_out([node.orelse if holds else node.body])
        return machine.take(node.body if holds else node.orelse)
    inputs, values = machine.reads[first:], []
    for holds, branch in ((True, node.body), (False, node.orelse)):
        conditions = conditions_for(machine, node.test, test, holds, inputs)
        block = None if conditions else machine.builder.block
        with suppress(RaisedError), machine.assuming(*conditions, block=block):
            values.append(machine.take(branch))
    if not values:
        raise RaisedError
    if isinstance(test, KernelValue):
        return arithmetic.select(machine, test, values[0], values[-1])
    return machine.join(values[0], values[-1])


def _named(machine: Machine, node: ast.NamedExpr) -> object:
    name, scope = node.target.id, machine.scope
    if scope.is_comprehension:
        outer = next(enclosing for enclosing in scope.chain() if not enclosing.is_comprehension)
        scope.homes[name] = outer.homes.get(name, outer)
    machine.assign(node.target, value := machine.evaluate(node.value, (name,)))
    return value


def _joined(machine: Machine, node: ast.JoinedStr) -> object:
    parts = [machine.evaluate(part) for part in node.values]
    texts = [part for part in parts if isinstance(part, str)]
    return operators.fold("".join, texts) if len(texts) == len(parts) else UNKNOWN


def _formatted(machine: Machine, node: ast.FormattedValue) -> object:
    value = machine.evaluate(node.value)
    if node.format_spec:
        machine.evaluate(node.format_spec)
    elif node.conversion in (-1, ord("s")) and not isinstance(value, Unknown):
        return machine.invoke(machine.external("builtins.str"), Invocation([value], {}))
    return UNKNOWN


def _yield(machine: Machine, node: ast.Yield | ast.YieldFrom) -> object:
    value, yielded = node.value and machine.evaluate(node.value), machine.scope.yielded
    items = [value] if isinstance(node, ast.Yield) else items_of(value)
    machine.scope.result_inputs.update(machine.own_reads())
    if yielded is None or items is None or not machine.can_change(yielded):
        return machine.escape(yielded, value)
    machine.spend_on(len(items))
    yielded += items
    return UNKNOWN


_HANDLERS: dict[type[ast.expr], Callable[[Machine, Any], object]] = {
    **containers.HANDLERS,
    ast.Attribute: _attribute,
    ast.BinOp: _binary,
    ast.BoolOp: _boolean,
    ast.Compare: _compare,
    ast.Constant: _constant,
    ast.FormattedValue: _formatted,
    ast.IfExp: _conditional,
    ast.JoinedStr: _joined,
    ast.Lambda: Function,
    ast.Name: _name,
    ast.NamedExpr: _named,
    ast.Slice: _slice,
    ast.Subscript: _subscript,
    ast.UnaryOp: _unary,
    ast.Yield: _yield,
    ast.YieldFrom: _yield,
}


def evaluate(machine: Machine, node: ast.expr, names: tuple[str | None, ...]) -> object:
    if isinstance(node, ast.Call):
        return _call(machine, node, names)
    return _HANDLERS.get(type(node), _unknown)(machine, node)
