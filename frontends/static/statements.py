"""Executes assignments, definitions, imports and the other statements that do not branch."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import Any

from ptoas_check.frontends.common.calls import UNKNOWN, Unknown
from ptoas_check.frontends.static import operators
from ptoas_check.frontends.static.classes import Class, ClassInstance
from ptoas_check.frontends.static.functions import Function, Mark, Wrapped
from ptoas_check.frontends.static.modules import Module, is_known_package
from ptoas_check.frontends.static.scopes import NameScope
from ptoas_check.frontends.static.state import Exit, Machine, RaisedError
from ptoas_check.frontends.static.values import (
    MAX_ITEMS,
    DictValue,
    External,
    Invocation,
    KernelValue,
    ListValue,
    Model,
    Mutable,
    Variable,
    items_of,
    pointer_in,
)


def assign(machine: Machine, target: ast.expr, value: object) -> None:
    if isinstance(target, ast.Name):
        _assign_name(machine, target, value)
    elif isinstance(target, ast.Tuple | ast.List):
        _unpack(machine, target.elts, value)
    elif isinstance(target, ast.Subscript):
        _set_item(machine, target, value)
        _note_change(machine, target)
    elif isinstance(target, ast.Attribute):
        owner = machine.evaluate(target.value)
        if isinstance(owner, ClassInstance) and owner.of.intercepts(target.attr):
            machine.escape(owner, value)
        elif isinstance(owner, ClassInstance | Class | Module):
            machine.put(owner, owner.members, target.attr, value)
        else:
            machine.escape(value)
            if isinstance(owner, Model):
                owner.on_assignment(target.attr)
        _note_change(machine, target)


def _note_change(machine: Machine, node: ast.expr) -> None:
    """The list, dict or object that `node` starts from now depends on all that was read."""
    while isinstance(node, ast.Subscript | ast.Attribute):
        node = node.value
    name = getattr(node, "id", "")
    scope = next((outer for outer in machine.scope.chain() if name in outer.names), None)
    if scope and isinstance(scope.names[name], Mutable) and name in scope.dependencies:
        scope.dependencies[name].inputs.update(machine.own_reads())


def _assign_name(machine: Machine, target: ast.Name, value: object) -> None:
    scope = machine.scope
    held = scope.names.get(target.id)
    is_stored = scope.language and isinstance(value, KernelValue | Unknown | int | float)
    if is_stored and isinstance(held, Variable) and held.frame.is_open and not pointer_in(value):
        machine.hint(target, value)
        held.store(value, target)
        return
    if isinstance(held, Unknown) or (isinstance(held, KernelValue) and held.kind is None):
        scope.maybe_variables.add(target.id)
    if isinstance(value, KernelValue) and value.value.name is None:
        value.value.name = target.id
    machine.bind(target.id, value)
    if machine.hints is not None:
        machine.hint(target, value.load() if isinstance(value, Variable) else value)


def _unpack(machine: Machine, targets: Sequence[ast.expr], value: object) -> None:
    items = items_of(value)
    star = next((at for at, target in enumerate(targets) if isinstance(target, ast.Starred)), None)
    if items is not None and star is not None and len(items) >= len(targets) - 1:
        end = len(items) - (len(targets) - 1 - star)
        items = [*items[:star], machine.new_list(items[star:end]), *items[end:]]
    if items is None or len(items) != len(targets):
        machine.escape(value)
        items = [
            machine.opaque(None) if isinstance(value, KernelValue) else UNKNOWN for _ in targets
        ]
    for target, item in zip(targets, items, strict=True):
        assign(machine, target.value if isinstance(target, ast.Starred) else target, item)


def _set_item(machine: Machine, node: ast.Subscript, value: object) -> None:
    owner, index = machine.evaluate(node.value), machine.evaluate(node.slice)
    if isinstance(owner, Model):
        machine.locate(node)
        if owner.set_item(index, value, node) is not NotImplemented:
            return
    cells: Any = owner
    if isinstance(owner, DictValue) and machine.is_key(index):
        has_cell = index in owner or (machine.can_change(owner) and len(owner) < MAX_ITEMS)
    else:
        is_index = isinstance(owner, ListValue) and isinstance(index, int)
        has_cell = is_index and index in range(-len(cells), len(cells))
    if has_cell:
        cells[index] = value if machine.can_change(cells) else machine.join(cells[index], value)
    else:
        machine.escape(owner, value)


def _expression(machine: Machine, node: ast.Expr) -> None:
    machine.evaluate(node.value)
    if isinstance(node.value, ast.Call) and isinstance(node.value.func, ast.Attribute):
        _note_change(machine, node.value.func)


def _assignment(machine: Machine, node: ast.Assign) -> None:
    is_call = isinstance(node.value, ast.Call)
    names = machine.scope.file.assigned_names(node.targets[0]) if is_call else ()
    value = machine.evaluate(node.value, names)
    for target in node.targets:
        assign(machine, target, value)


def _annotated(machine: Machine, node: ast.AnnAssign) -> None:
    if node.value:
        names = machine.scope.file.assigned_names(node.target)
        assign(machine, node.target, machine.evaluate(node.value, names))
    elif machine.scope.language and isinstance(node.target, ast.Name):
        declared = machine.scope.language.declared(machine.evaluate(node.annotation))
        if declared is not None:
            machine.bind(node.target.id, declared)


def _augmented(machine: Machine, node: ast.AugAssign) -> None:
    held, operand = machine.evaluate(node.target), machine.evaluate(node.value)
    if isinstance(held, ListValue | DictValue):
        name = {ast.Add: "extend", ast.BitOr: "update"}.get(type(node.op))
        change = machine.attribute(held, name) if name else held
        machine.invoke(change, Invocation([operand], {}, node.value))
        _note_change(machine, node.target)
    else:
        assign(machine, node.target, operators.binary(machine, node.op, held, operand))


def _delete(machine: Machine, node: ast.Delete) -> None:
    for target in node.targets:
        if isinstance(target, ast.Subscript | ast.Attribute):
            machine.escape(machine.evaluate(target.value))


def _global(machine: Machine, node: ast.Global) -> None:
    *_, module = machine.scope.chain()
    if module is not machine.scope:
        machine.scope.homes.update(dict.fromkeys(node.names, module))


def _nonlocal(machine: Machine, node: ast.Nonlocal) -> None:
    _, *outer = machine.scope.chain()
    for name in node.names:
        if home := next((scope for scope in outer if name in scope.names), None):
            machine.scope.homes[name] = home


def _return(machine: Machine, node: ast.Return) -> Exit:
    machine.scope.returned.append(node.value and machine.evaluate(node.value))
    machine.scope.result_inputs.update(machine.own_reads())
    return Exit.RETURN


def _raise(machine: Machine, node: ast.Raise) -> None:
    raise RaisedError


def _function(machine: Machine, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
    decorators = [machine.evaluate(decorator) for decorator in node.decorator_list]
    _define(machine, node, decorators, Function(machine, node))


def _class(machine: Machine, node: ast.ClassDef) -> None:
    decorators = [machine.evaluate(decorator) for decorator in node.decorator_list]
    bases = [machine.evaluate(base) for base in (*node.bases, *(k.value for k in node.keywords))]
    body = machine.new(NameScope(machine.scope.file, machine.scope))
    body.is_class, body.first_read = True, len(machine.reads)
    with machine.inside(body):
        machine.execute(node.body)
    machine.reads += body.dependencies.values()
    _define(machine, node, decorators, machine.new(Class(machine, body.names, bases, node)))


def _define(
    machine: Machine,
    node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef,
    decorators: Sequence[object],
    defined: Function | Class,
) -> None:
    value: object = defined
    for decorator, at in zip(decorators[::-1], node.decorator_list[::-1], strict=True):
        if isinstance(decorator, Mark):
            defined.marks.append(decorator)
        elif isinstance(decorator, Unknown) and isinstance(defined, Function):
            value = Wrapped(machine, value, at)
        else:
            value = machine.invoke(decorator, Invocation([value], {}, at))
    machine.bind(node.name, value)


def _import(machine: Machine, node: ast.Import) -> None:
    for alias in node.names:
        path = alias.name if alias.asname else alias.name.partition(".")[0]
        machine.bind(alias.asname or path, machine.module(path, 0))


def _import_from(machine: Machine, node: ast.ImportFrom) -> None:
    module = machine.module(node.module or "", node.level)
    for alias in node.names:
        if alias.name == "*":
            _import_all(machine, module)
        else:
            first = len(machine.reads)
            value = machine.attribute(module, alias.name)
            machine.bind(alias.asname or alias.name, value, machine.reads[first:])


def _import_all(machine: Machine, module: object) -> None:
    """Executes `import *`. Names are looked up lazily, but those already bound are replaced."""
    scope = machine.scope
    machine.spend_on(len(scope.names))
    scope.starred.append(module)
    if isinstance(module, Module):
        listed = module.members.get("__all__")
        for name in scope.names.keys() & module.members.keys():
            if listed is None and not name.startswith("_"):
                machine.put(scope, scope.names, name, module.members[name])
            elif listed is not None and name in (items_of(listed) or [name]):
                value = module.members[name] if items_of(listed) else UNKNOWN
                machine.put(scope, scope.names, name, value)
    elif not (isinstance(module, External) and is_known_package(module.path)):
        scope.forget_constants()


HANDLERS: dict[type[ast.stmt], Callable[[Machine, Any], Exit | None]] = {
    ast.AnnAssign: _annotated,
    ast.Assign: _assignment,
    ast.AsyncFunctionDef: _function,
    ast.AugAssign: _augmented,
    ast.Break: lambda machine, node: Exit.BREAK,
    ast.ClassDef: _class,
    ast.Continue: lambda machine, node: Exit.CONTINUE,
    ast.Delete: _delete,
    ast.Expr: _expression,
    ast.FunctionDef: _function,
    ast.Global: _global,
    ast.Import: _import,
    ast.ImportFrom: _import_from,
    ast.Nonlocal: _nonlocal,
    ast.Raise: _raise,
    ast.Return: _return,
}
