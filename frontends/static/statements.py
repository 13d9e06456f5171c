"""Executes assignments, definitions and imports. `control` has the statements that branch."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import Any

from ptoas_check.frontends.common.calls import UNKNOWN, Unknown
from ptoas_check.frontends.static import operators
from ptoas_check.frontends.static.classes import Class, Instance
from ptoas_check.frontends.static.expressions import Expressions
from ptoas_check.frontends.static.functions import Function
from ptoas_check.frontends.static.modules import Module, Modules, is_known_package
from ptoas_check.frontends.static.state import Exit, RaisedError, Scope
from ptoas_check.frontends.static.values import (
    Device,
    External,
    Invocation,
    Items,
    Model,
    Table,
    Variable,
    is_key,
    items_of,
    truth,
)


class Statements(Expressions):
    """Each kind of node has a method of its name."""

    modules: Modules

    def execute(self, statements: Sequence[ast.stmt]) -> Exit | None:
        for statement in statements:
            self.spend(1)
            visit = getattr(self, f"_execute_{type(statement).__name__}", None)
            exit: Exit | None = visit and visit(statement)
            if exit:
                return exit
        return None

    def bind(self, name: str, value: object) -> None:
        if home := self.scope.homes.get(name):
            self.put(home, home.names, name, value)
        else:
            self.scope.names[name] = value

    def assign(self, target: ast.expr, value: object) -> None:
        if isinstance(target, ast.Name):
            self._assign_name(target, value)
        elif isinstance(target, ast.Tuple | ast.List):
            self._unpack(target.elts, value)
        elif isinstance(target, ast.Subscript):
            self._set_item(self.evaluate(target.value), self.index(target.slice), value, target)
        elif isinstance(target, ast.Attribute):
            owner = self.evaluate(target.value)
            if isinstance(owner, Instance) and owner.of.intercepts(target.attr):
                self.escape(owner, value)
            elif isinstance(owner, Instance | Class | Module):
                self.put(owner, owner.members, target.attr, value)
            else:
                self.escape(value)

    def _assign_name(self, target: ast.Name, value: object) -> None:
        held = self.scope.names.get(target.id)
        is_variable = isinstance(held, Variable) and held.block.is_open and self.scope.language
        is_stored = is_variable and isinstance(value, Device | Unknown | int | float)
        if is_stored and isinstance(held, Variable):
            held.store(value, target)
            value = held
        if isinstance(value, Device) and value.value.name is None:
            value.value.name = target.id
        self.bind(target.id, value)
        self.hint(target, value.load() if isinstance(value, Variable) else value)

    def _unpack(self, targets: Sequence[ast.expr], value: object) -> None:
        items = items_of(value)
        star = next((at for at, each in enumerate(targets) if isinstance(each, ast.Starred)), None)
        if items is not None and star is not None and len(items) >= len(targets) - 1:
            end = len(items) - (len(targets) - 1 - star)
            items = [*items[:star], self.new_list(items[star:end]), *items[end:]]
        if items is None or len(items) != len(targets):
            self.escape(value)
            items = [Device() if isinstance(value, Device) else UNKNOWN for _ in targets]
        for target, item in zip(targets, items, strict=True):
            self.assign(target.value if isinstance(target, ast.Starred) else target, item)

    def _set_item(self, owner: object, index: object, value: object, node: ast.expr) -> None:
        if isinstance(owner, Model) and owner.set_item(index, value, node) is not NotImplemented:
            return
        cells: Any = owner
        if isinstance(owner, Table) and is_key(index):
            has_cell = index in owner or self.can_change(owner)
        else:
            has_cell = isinstance(owner, Items) and index in range(-len(owner), len(owner))
        if has_cell and not isinstance(index, float):
            cells[index] = value if self.can_change(cells) else self.join(cells[index], value)
        else:
            self.escape(owner, value)

    def _execute_Expr(self, node: ast.Expr) -> None:
        self.evaluate(node.value)

    def _execute_Assign(self, node: ast.Assign) -> None:
        file, first, source = self.scope.file, node.targets[0], node.value
        value = self.evaluate(
            source, file.assigned_names(first) if isinstance(source, ast.Call) else ()
        )
        for target in node.targets:
            self.assign(target, value)

    def _execute_AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value:
            names = self.scope.file.assigned_names(node.target)
            self.assign(node.target, self.evaluate(node.value, names))
        elif self.scope.language and isinstance(node.target, ast.Name):
            declared = self.scope.language.declared(self.evaluate(node.annotation))
            if declared is not None:
                self.bind(node.target.id, declared)

    def _execute_AugAssign(self, node: ast.AugAssign) -> None:
        held, operand = self.evaluate(node.target), self.evaluate(node.value)
        if isinstance(held, Items | Table):
            name = "extend" if isinstance(node.op, ast.Add) else "update"
            change = (
                self.attribute(held, name) if isinstance(node.op, ast.Add | ast.BitOr) else held
            )
            self.invoke(change, Invocation([operand], {}, node.value))
        else:
            self.assign(node.target, operators.binary(self, node.op, held, operand))

    def _execute_Delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            if isinstance(target, ast.Subscript | ast.Attribute):
                self.escape(self.evaluate(target.value))

    def _execute_Global(self, node: ast.Global) -> None:
        *_, module = self.scope.chain()
        if module is not self.scope:
            self.scope.homes.update(dict.fromkeys(node.names, module))

    def _execute_Nonlocal(self, node: ast.Nonlocal) -> None:
        for name in node.names:
            outer = (scope for scope in self.scope.chain() if scope is not self.scope)
            if home := next((scope for scope in outer if name in scope.names), None):
                self.scope.homes[name] = home

    def _execute_Return(self, node: ast.Return) -> Exit:
        self.scope.returned.append(node.value and self.evaluate(node.value))
        return Exit.RETURN

    def _execute_Break(self, node: ast.Break) -> Exit:
        return Exit.BREAK

    def _execute_Continue(self, node: ast.Continue) -> Exit:
        return Exit.CONTINUE

    def _execute_Raise(self, node: ast.Raise) -> None:
        raise RaisedError

    def _execute_Assert(self, node: ast.Assert) -> None:
        if truth(self.evaluate(node.test)) is False:
            raise RaisedError

    def _execute_FunctionDef(self, node: ast.FunctionDef) -> None:
        decorators = [self.evaluate(each) for each in node.decorator_list]
        self._define(node, decorators, Function(self, node))

    def _execute_AsyncFunctionDef(self, node: ast.AsyncFunctionDef) -> None:
        self.bind(node.name, UNKNOWN)

    def _execute_ClassDef(self, node: ast.ClassDef) -> None:
        decorators = [self.evaluate(each) for each in node.decorator_list]
        bases = [self.evaluate(each) for each in (*node.bases, *(k.value for k in node.keywords))]
        body = self.new(Scope(self.scope.file, self.scope))
        body.is_class = True
        with self.inside(body):
            self.execute(node.body)
        self._define(node, decorators, self.new(Class(self, node.body, bases, body.names)))

    def _define(
        self, node: ast.FunctionDef | ast.ClassDef, decorators: Sequence[object], value: object
    ) -> None:
        for decorator, at in zip(decorators[::-1], node.decorator_list[::-1], strict=True):
            value = self.invoke(decorator, Invocation([value], {}, at))
        self.bind(node.name, value)

    def _execute_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            path = alias.name if alias.asname else alias.name.partition(".")[0]
            self.bind(alias.asname or path, self.modules.find(path, 0))

    def _execute_ImportFrom(self, node: ast.ImportFrom) -> None:
        module = self.modules.find(node.module or "", node.level)
        for alias in node.names:
            if alias.name == "*":
                self._import_all(module)
            else:
                self.bind(alias.asname or alias.name, self.attribute(module, alias.name))

    def _import_all(self, module: object) -> None:
        """Its names are looked up when they are wanted, but they replace those bound before."""
        names = self.scope.names
        self.scope.starred.append(module)
        if isinstance(module, Module):
            listed = module.members.get("__all__")
            for name in names.keys() & module.members.keys():
                if listed is None and not name.startswith("_"):
                    names[name] = module.members[name]
                elif listed is not None and name in (items_of(listed) or [name]):
                    names[name] = module.members[name] if items_of(listed) else UNKNOWN
        elif not (isinstance(module, External) and is_known_package(module.path)):
            self.scope.forget_constants()
