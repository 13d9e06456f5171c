"""The functions that a file defines, and calls of them."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, reduce
from typing import TYPE_CHECKING

from ptoas_check.frontends.common.calls import UNKNOWN, Unknown
from ptoas_check.frontends.common.syntax import PythonFile
from ptoas_check.frontends.static.effects import Effects, effects_of
from ptoas_check.frontends.static.state import Exit, Machine, Scope
from ptoas_check.frontends.static.values import Device, Invocation, Model, Mutable, Table

if TYPE_CHECKING:
    from ptoas_check.frontends.static.library import Library

_DEEPEST_CALL = 24
_DEEPEST_RECURSION = 9

#: Turns an argument into what the function's body sees, given the parameter's annotation.
Conversion = Callable[[object, object], object]


class Function(Model):
    def __init__(self, machine: Machine, node: ast.FunctionDef | ast.Lambda) -> None:
        self.node = node
        self._machine = machine
        self._scope = next(scope for scope in machine.scope.chain() if not scope.is_class)
        self._annotations: dict[str, object] = {}
        self._annotation_scope = machine.scope
        #: The path condition under which it was defined.
        self.condition = machine.condition
        #: The calls that it was defined in, innermost first. They chose what it closes over.
        self.makers = [(file, at) for file, at, _ in reversed(machine.calls)]
        #: What a frontend's decorator made of it.
        self.decorated: Model = self
        #: The class that it is a method of.
        self.owner: Model | None = None
        self.is_mentioned = self.has_run = self.has_surely_run = self._is_releasing = False
        signature = node.args
        ordered = [*signature.posonlyargs, *signature.args]
        self._ordered = [parameter.arg for parameter in ordered]
        self.parameters = [*ordered, *signature.kwonlyargs]
        defaults = [
            *zip(ordered[::-1], signature.defaults[::-1], strict=False),
            *zip(signature.kwonlyargs, signature.kw_defaults, strict=True),
        ]
        self.defaults = {each.arg: machine.evaluate(value) for each, value in defaults if value}
        if machine.scope.file is machine.file and isinstance(node, ast.FunctionDef):
            machine.defined.append(self)

    def mention(self, file: PythonFile, node: ast.expr) -> None:
        self.is_mentioned = True

    def call(self, call: Invocation) -> object:
        return self.run(call)

    @cached_property
    def effects(self) -> Effects:
        effects = effects_of(self.node)
        self._machine.spend(effects.size // 8)
        return effects

    def release(self) -> None:
        """Forgets what it, and the functions that it calls, may change."""
        pending, seen = [self], {self}
        while pending and not self._is_releasing:
            self._is_releasing = True  # what it changes may hold it in turn
            try:
                callees = set(pending.pop()._forget_changed()) - seen
            finally:
                self._is_releasing = False
            seen |= callees
            pending += callees

    def _forget_changed(self) -> Iterator[Function]:
        """Yields the functions that it calls."""
        machine, (rebinds, mutates, calls, own, _) = self._machine, self.effects
        machine.spend(1 + len(calls) // 8)
        homes = {
            name: next((scope.names for scope in self._scope.chain() if name in scope.names), {})
            for name in {*rebinds, *mutates, *(name for name, _ in calls)} - own
        }
        for name in mutates - own:
            if isinstance(held := homes[name].get(name), Mutable | tuple):
                machine.escape(held)
        for name, method in calls:
            held = homes.get(name, {}).get(name)
            callee = held.method(method) if method and isinstance(held, Model) else held
            callee = callee.function if isinstance(callee, Decorated) else callee
            if isinstance(callee, Function):
                if callee.owner and set(callee._ordered[:1]) & callee.effects.mutates:
                    machine.escape(held)
                yield callee
        for name in rebinds:
            homes[name][name] = UNKNOWN

    def read_annotations(self) -> None:
        """Only a frontend's decorator asks for them, while their scope is still as it was."""
        with self._machine.inside(self._annotation_scope):
            for parameter in self.parameters:
                if parameter.annotation:
                    self._annotations[parameter.arg] = self._machine.evaluate(parameter.annotation)

    def run(
        self, call: Invocation, language: Library | None = None, convert: Conversion | None = None
    ) -> object:
        machine = self._machine
        depth = sum(function.node is self.node for _, _, function in machine.calls)
        if self._is_generator or depth >= _DEEPEST_RECURSION or len(machine.calls) > _DEEPEST_CALL:
            return NotImplemented
        # Nothing would end a recursion over something unknown but the budget.
        if (
            depth
            and machine.condition
            and any(isinstance(each, Unknown) for each in call.positional)
        ):
            return NotImplemented
        self.has_run = True
        self.has_surely_run |= machine.condition is None
        scope = machine.new(Scope(self._scope.file, self._scope))
        scope.names, scope.language = self._arguments(call), language
        machine.calls.append((machine.scope.file, call.node, self))
        try:
            with machine.inside(scope), machine.restoring():
                for parameter in self.parameters:
                    if convert:
                        annotation = self._annotations.get(parameter.arg)
                        scope.names[parameter.arg] = convert(scope.names[parameter.arg], annotation)
                    if convert and isinstance(given := scope.names[parameter.arg], Device):
                        given.value.name = given.value.name or parameter.arg
                    machine.hint(parameter, scope.names[parameter.arg])
                if isinstance(self.node, ast.Lambda):
                    return machine.evaluate(self.node.body, call.names)
                if machine.execute(self.node.body) is not Exit.RETURN:
                    scope.returned.append(None)
        finally:
            machine.calls.pop()
        return reduce(machine.join, scope.returned)

    def _arguments(self, call: Invocation) -> dict[str, object]:
        """A call that Python would refuse leaves parameters unknown."""
        machine, signature = self._machine, self.node.args
        names = {parameter.arg for parameter in self.parameters}
        bound = {**dict.fromkeys(names, UNKNOWN), **(self.defaults if call.complete else {})}
        bound.update(zip(self._ordered, call.positional, strict=False))
        bound.update({name: value for name, value in call.keywords.items() if name in names})
        further = tuple(call.positional[len(self._ordered) :])
        others = {name: value for name, value in call.keywords.items() if name not in names}
        if signature.vararg:
            bound[signature.vararg.arg] = further if call.complete else machine.escape(further)
        if signature.kwarg:
            table = machine.new(Table(others.items()))
            bound[signature.kwarg.arg] = table if call.complete else machine.escape(table)
        return bound

    @cached_property
    def _is_generator(self) -> bool:
        return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in self.own_nodes())

    def own_nodes(self) -> Iterator[ast.AST]:
        """Those of its body, but not of the functions in it."""
        body = self.node.body
        pending: list[ast.AST] = [*body] if isinstance(body, list) else [body]
        while pending:
            self._machine.spend(len(pending) % 8 == 0)
            yield (node := pending.pop())
            if not isinstance(node, ast.FunctionDef | ast.Lambda):
                pending += ast.iter_child_nodes(node)


class Decorated(Model):
    """A function as a frontend's decorator gives it back."""

    #: Whether it is a whole kernel, and not a part of others.
    is_kernel = False

    def __init__(self, function: Function) -> None:
        self.function = function
        function.decorated = self
        function.read_annotations()

    def mention(self, file: PythonFile, node: ast.expr) -> None:
        self.function.is_mentioned = True

    def build(self, call: Invocation) -> object:
        """Has the frontend build it."""
        return self.call(call)


class Partial(Model):
    """A function with its first arguments: a bound method, or what `functools.partial` makes."""

    def __init__(self, machine: Machine, callee: object, given: Invocation) -> None:
        self._machine, self._callee, self._given = machine, callee, given

    def mention(self, file: PythonFile, node: ast.expr) -> None:
        if isinstance(self._callee, Model):
            self._callee.mention(file, node)

    def call(self, call: Invocation) -> object:
        whole = call._replace(
            positional=[*self._given.positional, *call.positional],
            keywords={**self._given.keywords, **call.keywords},
            complete=call.complete and self._given.complete,
        )
        return self._machine.invoke(self._callee, whole)

    def parts(self) -> Sequence[object]:
        return [self._callee, *self._given.positional, *self._given.keywords.values()]
