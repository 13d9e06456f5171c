"""Executes branches and loops, where it may not be known which way they go."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from ptoas_check.frontends.common.calls import UNKNOWN
from ptoas_check.frontends.common.surface import LANGUAGES
from ptoas_check.frontends.common.syntax import called_name
from ptoas_check.frontends.static.state import Exit, RaisedError
from ptoas_check.frontends.static.statements import Statements
from ptoas_check.frontends.static.values import (
    Bounds,
    Device,
    Model,
    Variable,
    equal,
    items_of,
    truth,
)
from ptoas_check.validator.diagnostics.model import Label

_Path = Callable[[], Exit | None]
_Loop = ast.For | ast.While

# A loop that has used this many steps is not unrolled further.
_STEPS_FOR_A_LOOP = 20_000
# The program goes on if the body of one of these fails, and a test may want just that.
_CATCHERS = ("assertRaises", "assertRaisesRegex", "raises", "suppress")


class Control(Statements):
    def _execute_If(self, node: ast.If) -> Exit | None:
        condition = self.evaluate(node.test)
        if (holds := truth(condition)) is not None:
            return self.execute(node.body if holds else node.orelse)
        paths = [partial(self.execute, block) for block in (node.body, node.orelse)]
        return self._either(paths, self.path_condition(condition, node.test))

    def _either(self, paths: Iterable[_Path], condition: Label | None) -> Exit | None:
        """Follows each path from the same start, and keeps what their ends agree on."""
        scope, start = self.scope, self.scope.names
        ends, exits = [], []
        for path in paths:
            self.spend(len(start) // 16)
            scope.names = dict(start)
            try:
                with self.uncertain(condition), self.in_block():
                    exit = path()
            except RaisedError:
                continue
            if exit is None:
                ends.append(scope.names)
            else:
                exits.append(exit)
                if exit is not Exit.RETURN:
                    scope.may_have_jumped = True
                    changed = (v for name, v in scope.names.items() if v is not start.get(name))
                    self.escape(*changed)
        scope.names = start
        if not ends and not exits:
            raise RaisedError
        for end in ends[1:]:
            for name, value in end.items():
                ends[0][name] = self.join(ends[0].get(name, value), value)
        start.update(ends[0] if ends else {})
        if exits and (ends or len(set(exits)) > 1):
            self.become_uncertain(condition)
        return None if ends else min(exits, key=lambda exit: exit.value)

    def _execute_Match(self, node: ast.Match) -> Exit | None:
        subject = self.evaluate(node.subject)
        possible: list[Sequence[ast.stmt]] = []
        for case in node.cases:
            matches = self._matches(case.pattern, subject)
            if matches is not False and case.guard:
                holds = truth(self.evaluate(case.guard))
                matches = matches if holds else holds
            if matches is not False:
                possible.append(case.body)
            if matches:
                break
        else:
            possible.append([])
        if len(possible) == 1:
            return self.execute(possible[0])
        paths = [partial(self.execute, body) for body in possible]
        return self._either(paths, self.condition_at(node.subject))

    def _matches(self, pattern: ast.pattern, subject: object) -> bool | None:
        if isinstance(pattern, ast.MatchValue):
            return equal(self.evaluate(pattern.value), subject)
        if isinstance(pattern, ast.MatchSingleton):
            return equal(pattern.value, subject)
        if isinstance(pattern, ast.MatchOr):
            answers = {self._matches(each, subject) for each in pattern.patterns}
            return True if True in answers else None if None in answers else False
        if isinstance(pattern, ast.MatchAs):
            if pattern.name:
                self.bind(pattern.name, subject)
            return self._matches(pattern.pattern, subject) if pattern.pattern else True
        for part in ast.walk(pattern):
            if name := getattr(part, "name", None) or getattr(part, "rest", None):
                self.bind(name, self.escape(subject))
        return None

    def _execute_With(self, node: ast.With) -> Exit | None:
        managers: list[Model] = []
        with self.in_block():
            for item in node.items:
                manager = self.evaluate(item.context_expr)
                if isinstance(manager, Model):
                    managers.append(manager)
                value = manager.enter() if isinstance(manager, Model) else UNKNOWN
                if item.optional_vars:
                    self.assign(item.optional_vars, value)
            calls = [i.context_expr for i in node.items if isinstance(i.context_expr, ast.Call)]
            if catching := [call for call in calls if called_name(call) in _CATCHERS]:
                paths: list[_Path] = [partial(self.execute, node.body), lambda: None]
                exit = self._either(paths, self.condition_at(catching[0]))
            else:
                exit = self.execute(node.body)
        for manager in reversed(managers):
            manager.leave()
        return exit

    def _execute_Try(self, node: ast.Try) -> Exit | None:
        def handle(handler: ast.ExceptHandler) -> Exit | None:
            # The body may have stopped before it assigned anything.
            for name, value in before.items():
                if (now := self.scope.names.get(name, value)) is not value:
                    self.scope.names[name] = self.join(value, now)
            if handler.name:
                self.bind(handler.name, UNKNOWN)
            return self.execute(handler.body)

        # A check is of no use where the frontend is missing, so its import is taken to succeed.
        handlers = [] if any(map(_imports_frontend, node.body)) else node.handlers
        before = dict(self.scope.names) if handlers else {}
        self.spend(len(before) // 16)
        paths: list[_Path] = [partial(handle, handler) for handler in handlers]
        sure = _sure_to_start(node.body, handlers)
        try:
            exit = self.execute(node.body[:sure])
            if rest := node.body[sure:]:
                with self.uncertain(self.condition_at(node.body[sure - 1])):
                    exit = exit or self.execute(rest)
            paths.append(lambda: exit or self.execute(node.orelse))
        except RaisedError:
            if not paths:
                raise
        if len(paths) == 1:
            left = paths[0]()
        else:
            left = self._either(paths, self.condition_at(node.body[0]))
        return self.execute(node.finalbody) or left

    _execute_TryStar = _execute_Try

    def _execute_For(self, node: ast.For) -> Exit | None:
        iterable, language = self.evaluate(node.iter), self.scope.language
        if isinstance(iterable, range) and language:
            iterable = Bounds([iterable.start, iterable.stop, iterable.step])
        if isinstance(iterable, Bounds) and language:
            return self._traced(node, iterable.counter or language.counter(iterable.bounds))
        if (items := items_of(iterable)) is None:
            self.escape(iterable)
            return self._summarised(node)
        return self._unrolled(node, (self._begin(node, item) for item in items))

    def _begin(self, node: _Loop, item: object) -> bool:
        if isinstance(node, ast.For):
            self.assign(node.target, item)
        return True

    def _execute_While(self, node: ast.While) -> Exit | None:
        def rounds() -> Iterator[bool | None]:
            while (holds := truth(self.evaluate(node.test))) is not False:
                yield holds

        return self._traced(node, None) if self.scope.language else self._unrolled(node, rounds())

    def _unrolled(self, node: _Loop, rounds: Iterable[bool | None]) -> Exit | None:
        """Each round is `True` if it is sure to run."""
        scope, limit = self.scope, self.steps_left - _STEPS_FOR_A_LOOP
        outer, scope.may_have_jumped = scope.may_have_jumped, False
        try:
            for runs in rounds:
                if not runs or self.steps_left < limit:
                    return self._summarised(node, is_first_round=False)
                exit = self.execute(node.body)
                if scope.may_have_jumped:
                    return self._summarised(node, is_first_round=False)
                if exit in (Exit.BREAK, Exit.RETURN):
                    return exit if exit is Exit.RETURN else None
        finally:
            scope.may_have_jumped = outer
        return self.execute(node.orelse)

    def _summarised(self, node: _Loop, is_first_round: bool = True) -> Exit | None:
        """Follows one round of a Python loop that runs an unknown number of times."""
        names = _assigned_in(node)
        if not is_first_round:
            self._forget(names)
        start = {name: self.scope.names[name] for name in names if name in self.scope.names}
        self._once(node, UNKNOWN)
        for name, before in start.items():
            if isinstance(before, Device):
                self.scope.names[name] = self.join(before, self.scope.names[name])
        self._forget(name for name in names if not isinstance(start.get(name), Device))
        if node.orelse:
            paths = [partial(self.execute, block) for block in (node.orelse, ())]
            return self._either(paths, self.condition_at(node))
        return None

    def _forget(self, names: Iterable[str]) -> None:
        for name in names:
            if not isinstance(held := self.scope.names.get(name), Variable):
                self.bind(name, self.escape(held))

    def _once(self, node: _Loop, item: object) -> None:
        scope = self.scope
        outer, returns = scope.may_have_jumped, len(scope.returned)
        try:
            with self.uncertain(None):
                self._begin(node, item)
                if isinstance(node, ast.For) or truth(self.evaluate(node.test)) is not False:
                    self.execute(node.body)
        except RaisedError:
            pass  # then the loop has no rounds, or the program ends
        scope.may_have_jumped = outer
        if len(scope.returned) > returns:
            scope.returned.append(UNKNOWN)
            self.become_uncertain(self.condition_at(node))

    def _traced(self, node: _Loop, counter: object) -> Exit | None:
        """A loop of the kernel. Its body is built once, whatever its bounds."""
        names, language = self.scope.names, self.scope.language
        assert language is not None
        carried = [name for name in _assigned_in(node) if name in names and language.carries]
        for name in carried:
            held = names[name]
            if isinstance(held, Device):
                names[name] = self.passed_on(held)
            else:
                names[name] = Device() if isinstance(held, int | float) else self.escape(held)
        entering = {name: names[name] for name in carried}
        with self.in_block():
            self._once(node, counter)
        for name, before in entering.items():
            if isinstance(before, Device) and isinstance(after := names[name], Device):
                language.carry(name, before, after, _last_assignment(node, name))
            names[name] = self.join(before, names[name])
        return None


def _stores(loop: _Loop) -> Iterator[ast.Name]:
    nodes = (node for statement in loop.body for node in ast.walk(statement))
    return (
        node for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    )


def _assigned_in(loop: _Loop) -> list[str]:
    return list(dict.fromkeys(node.id for node in _stores(loop)))


def _last_assignment(loop: _Loop, name: str) -> ast.Name:
    return max((node for node in _stores(loop) if node.id == name), key=lambda node: node.lineno)


def _sure_to_start(body: Sequence[ast.stmt], handlers: Sequence[ast.ExceptHandler]) -> int:
    """How many statements of a `try` are reached. A handler that names an error expects it."""
    names = [getattr(each.type, "id", None) for each in handlers if each.type]
    if any(name not in ("Exception", "BaseException") for name in names):
        return 1
    imports = (
        at for at, each in enumerate(body, 1) if isinstance(each, ast.Import | ast.ImportFrom)
    )
    return next(imports, len(body)) if handlers else len(body)


def _imports_frontend(node: ast.stmt) -> bool:
    if isinstance(node, ast.Import):
        return any(alias.name.partition(".")[0] in LANGUAGES for alias in node.names)
    return isinstance(node, ast.ImportFrom) and (node.module or "").partition(".")[0] in LANGUAGES
