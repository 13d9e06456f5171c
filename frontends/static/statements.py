"""Executes statements, with a method for each kind of node."""

import ast
from collections.abc import Sequence
from typing import Any

from ptoas_check.frontends.common.calls import UNKNOWN, Unknown
from ptoas_check.frontends.static import branches, loops, operators
from ptoas_check.frontends.static.budget import OutOfStepsError
from ptoas_check.frontends.static.classes import Class, ClassInstance
from ptoas_check.frontends.static.effects import root_name
from ptoas_check.frontends.static.expressions import ExpressionVisitor
from ptoas_check.frontends.static.functions import Mark, PyFunction, Wrapped
from ptoas_check.frontends.static.kernel import KernelValue, Variable, pointer_in
from ptoas_check.frontends.static.modules import Module
from ptoas_check.frontends.static.objects import External, Invocation, Model, Mutable
from ptoas_check.frontends.static.project import is_known_package
from ptoas_check.frontends.static.state import Exit, RaisedError
from ptoas_check.frontends.static.values import MAX_ITEMS, DictValue, ListValue, Namespace, items_of

_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


class StatementVisitor(ExpressionVisitor):
    visit_Assert = branches.execute_assert
    visit_For = visit_AsyncFor = loops.execute_for
    visit_If = branches.execute_if
    visit_Match = branches.execute_match
    visit_While = loops.execute_while
    visit_With = visit_AsyncWith = branches.execute_with

    def execute(self, statements: Sequence[ast.stmt]) -> Exit | None:
        first = len(self.reads)
        for at, statement in enumerate(statements, 1):
            self.coverage.reached.add(statement)
            try:
                self.spend(1)
                if hasattr(statement, "handlers"):  # `try`, or the `try*` of Python 3.11
                    exit = branches.execute_try(self, statement, statements[at : at + 1])
                else:
                    exit = self.visit(statement)
            except (RaisedError, OutOfStepsError, RecursionError):
                self.coverage.live.update(statements[at:])
                raise
            finally:
                del self.reads[first:]
            if isinstance(exit, Exit):
                self.spend_on(len(statements) - at)
                self.coverage.rule_out(statements[at:])
                return exit
            if self.scope.may_have_jumped and at < len(statements):
                return branches.execute_after_jump(self, statements[at:])
        return None

    def assign(self, target: ast.expr, value: object) -> None:
        if isinstance(target, ast.Name):
            self._assign_name(target, value)
        elif isinstance(target, ast.Tuple | ast.List):
            self._unpack(target.elts, value)
        elif isinstance(target, ast.Subscript):
            self._set_item(target, value)
            self._note_change(target)
        elif isinstance(target, ast.Attribute):
            owner = self.evaluate(target.value)
            if isinstance(owner, ClassInstance) and owner.of.intercepts(target.attr):
                self.escape(owner, value)
            elif isinstance(owner, Namespace | Class | Module):
                self.put(owner, owner.members, target.attr, value)
            else:
                self.escape(value)
                if isinstance(owner, Model):
                    owner.on_assignment(target.attr)
            self._note_change(target)

    def _note_change(self, node: ast.expr) -> None:
        """Makes the list, dict or object that `node` starts from depend on all that was read."""
        scope = self.scope.home_of(name := root_name(node))
        if isinstance(scope.names.get(name), Mutable) and name in scope.dependencies:
            scope.dependencies[name].inputs.update(self.own_reads())
            scope.dependencies[name].changed_at = self.tick()

    def _assign_name(self, target: ast.Name, value: object) -> None:
        scope = self.scope
        held = scope.names.get(target.id)
        can_store = isinstance(value, KernelValue | Unknown | int | float) and not pointer_in(value)
        if can_store and scope.language and isinstance(held, Variable) and held.frame.is_open:
            self.hint(target, value)
            held.store(value, target)
            return
        if isinstance(held, Unknown) or (isinstance(held, KernelValue) and held.kind is None):
            scope.maybe_variables.add(target.id)
        if isinstance(value, KernelValue) and value.value.name is None:
            value.value.name = target.id
        self.bind(target.id, value)
        self.hint(target, value)

    def _unpack(self, targets: Sequence[ast.expr], value: object) -> None:
        items = items_of(value)
        for at, target in enumerate(targets):
            if isinstance(target, ast.Starred) and items and len(items) >= len(targets) - 1:
                end = len(items) - (len(targets) - 1 - at)
                items = [*items[:at], self.new_list(items[at:end]), *items[end:]]
        if items is None or len(items) != len(targets):
            self.escape(value)
            is_kernel_value = isinstance(value, KernelValue)
            items = [self.opaque(None) if is_kernel_value else UNKNOWN for _ in targets]
        for target, item in zip(targets, items, strict=True):
            self.assign(target.value if isinstance(target, ast.Starred) else target, item)

    def _set_item(self, node: ast.Subscript, value: object) -> None:
        owner, index = self.evaluate(node.value), self.evaluate(node.slice)
        if isinstance(owner, Model):
            self.locate(node)
            if owner.set_item(index, value, node) is not NotImplemented:
                return
        cells: Any = owner
        if isinstance(owner, DictValue) and self.is_key(index):
            has_cell = index in owner or (self.can_change(owner) and len(owner) < MAX_ITEMS)
        else:
            is_index = isinstance(owner, ListValue) and isinstance(index, int)
            has_cell = is_index and index in range(-len(cells), len(cells))
        if has_cell:
            cells[index] = value if self.can_change(cells) else self.join(cells[index], value)
        else:
            self.escape(owner, value)

    def visit_Expr(self, node: ast.Expr) -> None:
        self.evaluate(node.value)
        if isinstance(node.value, ast.Call) and isinstance(node.value.func, ast.Attribute):
            self._note_change(node.value.func)

    def visit_Assign(self, node: ast.Assign) -> None:
        is_call = isinstance(node.value, ast.Call)
        names = self.scope.file.assigned_names(node.targets[0]) if is_call else ()
        value = self.evaluate(node.value, names)
        for target in node.targets:
            self.assign(target, value)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value:
            names = self.scope.file.assigned_names(node.target)
            self.assign(node.target, self.evaluate(node.value, names))
        elif self.scope.language and isinstance(node.target, ast.Name):
            declared = self.scope.language.declared(self.evaluate(node.annotation))
            if declared is not None:
                self.bind(node.target.id, declared)

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        held, operand = self.evaluate(node.target), self.evaluate(node.value)
        if isinstance(held, ListValue | DictValue):
            name = {ast.Add: "extend", ast.BitOr: "update"}.get(type(node.op))
            change = self.attribute(held, name) if name else held
            self.invoke(change, Invocation([operand], {}, node.value))
            self._note_change(node.target)
        else:
            self.assign(node.target, operators.binary(self, node.op, held, operand))

    def visit_Delete(self, node: ast.Delete) -> None:
        for target in node.targets:
            if isinstance(target, ast.Subscript | ast.Attribute):
                self.escape(self.evaluate(target.value))
            elif isinstance(target, ast.Name):
                self.scope.homes.get(target.id, self.scope).names.pop(target.id, None)

    def visit_Global(self, node: ast.Global) -> None:
        self.scope.homes.update(dict.fromkeys(node.names, self.scope.module))

    def visit_Nonlocal(self, node: ast.Nonlocal) -> None:
        outer = self.scope.parent or self.scope
        self.scope.homes.update({name: outer.home_of(name) for name in node.names})

    def visit_Return(self, node: ast.Return) -> Exit:
        self.scope.returned.append(node.value and self.evaluate(node.value))
        self.scope.result_inputs.update(self.own_reads())
        return Exit.RETURN

    def visit_Break(self, node: ast.Break) -> Exit:
        return Exit.BREAK

    def visit_Continue(self, node: ast.Continue) -> Exit:
        return Exit.CONTINUE

    def visit_Raise(self, node: ast.Raise) -> None:
        raise RaisedError

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        self._define(node, [*map(self.evaluate, node.decorator_list)], PyFunction(self, node))

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_ClassDef(self, node: ast.ClassDef) -> None:
        decorators = [*map(self.evaluate, node.decorator_list)]
        bases = [self.evaluate(base) for base in (*node.bases, *(k.value for k in node.keywords))]
        with self.restoring():
            body = self.scope = self.new_scope(self.scope.file, self.scope)
            body.is_class = True
            self.execute(node.body)
        self.reads += body.dependencies.values()
        self._define(node, decorators, self.new(Class(self, body.names, bases, node)))

    def _define(
        self, node: _Definition, decorators: list[object], defined: PyFunction | Class
    ) -> None:
        value: object = defined
        for decorator, at in zip(decorators[::-1], node.decorator_list[::-1], strict=True):
            if isinstance(decorator, Mark):
                defined.marks.append(decorator)
            elif isinstance(decorator, Unknown) and isinstance(defined, PyFunction):
                value = Wrapped(self, value, at)
            else:
                value = self.invoke(decorator, Invocation([value], {}, at))
        self.bind(node.name, value)

    def visit_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            path = alias.name if alias.asname else alias.name.partition(".")[0]
            self.bind(alias.asname or path, self.module(path, 0))

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        module = self.module(node.module or "", node.level)
        for alias in node.names:
            if alias.name == "*":
                self._import_all(module)
            else:
                first = len(self.reads)
                value = self.attribute(module, alias.name)
                self.bind(alias.asname or alias.name, value, self.reads[first:])

    def _import_all(self, module: object) -> None:
        """Executes `import *`. Names are looked up lazily, but those already bound are replaced."""
        scope = self.scope
        self.spend_on(len(scope.names))
        scope.starred.append(module)
        if isinstance(module, Module):
            public = [name for name in module.members if not name.startswith("_")]
            listed = items_of(module.members.get("__all__", public))
            for name in scope.names.keys() & module.members.keys():
                if listed is None or name in listed:
                    self.put(scope, scope.names, name, module.members[name] if listed else UNKNOWN)
        elif not (isinstance(module, External) and is_known_package(module.path)):
            scope.forget_constants()
