"""Evaluates expressions."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from ptoas_check.frontends.common.calls import UNKNOWN, Unknown
from ptoas_check.frontends.common.syntax import called_name
from ptoas_check.frontends.static import operators
from ptoas_check.frontends.static.builtins import Builtin, builtin, method
from ptoas_check.frontends.static.functions import Function
from ptoas_check.frontends.static.state import Machine, RaisedError, Scope
from ptoas_check.frontends.static.values import (
    LARGEST,
    Device,
    External,
    Invocation,
    Literal,
    Members,
    Model,
    Mutable,
    Table,
    Variable,
    derived,
    is_key,
    is_plain,
    items_of,
    truth,
    with_origin,
)
from ptoas_check.validator.diagnostics.model import Label
from ptoas_check.validator.ir.core import Value

_Comprehension = ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp
_MISSING = object()
# These may stop before the end of a generator, which is followed here as if it were a list.
_LAZY = ("all", "any", "islice", "next", "takewhile")


class Expressions(Machine):
    """Each kind of node has a method of its name."""

    def evaluate(self, node: ast.expr, names: tuple[str | None, ...] = ()) -> object:
        self.spend(1)
        if isinstance(node, ast.Call):
            value = self._call(node, names)
        else:
            visit = getattr(self, f"_evaluate_{type(node).__name__}", self._unknown_expression)
            value = visit(node)
        if isinstance(value, Mutable) and value.lost:
            return UNKNOWN
        if isinstance(value, Model):
            value.mention(self.scope.file, node)
        return with_origin(value, (self.scope.file, node))

    def invoke(self, callee: object, call: Invocation) -> object:
        result = callee.call(call) if isinstance(callee, Model) else NotImplemented
        if result is NotImplemented:
            return self.escape(callee, *call.positional, *call.keywords.values())
        return result

    def attribute(self, owner: object, name: str) -> object:
        if isinstance(owner, External):
            return self.external(f"{owner.path}.{name}")
        found = owner.attribute(name) if isinstance(owner, Model) else NotImplemented
        if found is NotImplemented and isinstance(owner, str | int | tuple | list | dict):
            found = method(self, owner, name)
        if found is NotImplemented and isinstance(owner, Device) and len(self.libraries) == 1:
            found = next(iter(self.libraries.values())).attribute_of(owner, name)
        if found is NotImplemented:
            # It may be a method that changes its owner.
            return self.escape(owner) if isinstance(owner, Mutable | Device) else UNKNOWN
        return found

    def path_condition(self, condition: object, node: ast.expr) -> Label | None:
        """Both branches of a kernel's own condition are built, so neither is conditional."""
        if isinstance(condition, Device) and not isinstance(condition, Literal):
            return None
        return self.condition_at(node)

    def look_up(self, name: str) -> object:
        for scope in self.scope.homes.get(name, self.scope).chain():
            if (value := scope.names.get(name, _MISSING)) is not _MISSING:
                return value
        for module in reversed(scope.starred):
            if not isinstance(value := self.attribute(module, name), Unknown):
                return value
        return builtin(self, name)

    def index(self, node: ast.expr) -> object:
        if not isinstance(node, ast.Slice):
            return self.evaluate(node)
        bounds = [part and self.evaluate(part) for part in (node.lower, node.upper, node.step)]
        return slice(*bounds) if is_plain(tuple(bounds)) else UNKNOWN

    def _unknown_expression(self, node: ast.expr) -> object:
        parts = [part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]
        return self.escape(*map(self.evaluate, parts))

    _evaluate_Slice = index

    def _evaluate_Constant(self, node: ast.Constant) -> object:
        known = node.value is None or isinstance(node.value, int | float | str)
        return operators.attempt(lambda: node.value) if known else UNKNOWN

    def _evaluate_Name(self, node: ast.Name) -> object:
        value = self.look_up(node.id)
        if isinstance(value, Variable) and self.scope.language:
            value = value.load()
        self.hint(node, value)
        return value

    def _evaluate_Attribute(self, node: ast.Attribute) -> object:
        return self.attribute(self.evaluate(node.value), node.attr)

    def _evaluate_Subscript(self, node: ast.Subscript) -> object:
        owner, index = self.evaluate(node.value), self.index(node.slice)
        if isinstance(owner, Model) and (found := owner.item(index)) is not NotImplemented:
            return found
        if isinstance(owner, Table) and is_key(index):
            return owner.get(index, UNKNOWN)
        if isinstance(owner, tuple | list | str | range) and isinstance(index, int | slice):
            found = operators.attempt(owner.__getitem__, index)
            return self.new_list(found) if type(found) is list else found
        if isinstance(owner, tuple | list | dict):
            # Any of the items may be taken, but the container stays as it is.
            return self.escape(*(owner.values() if isinstance(owner, dict) else owner))
        return UNKNOWN

    def _evaluate_BinOp(self, node: ast.BinOp) -> object:
        left, right = self.evaluate(node.left), self.evaluate(node.right)
        return operators.binary(self, node.op, left, right)

    def _evaluate_UnaryOp(self, node: ast.UnaryOp) -> object:
        return operators.unary(node.op, self.evaluate(node.operand))

    def _evaluate_Compare(self, node: ast.Compare) -> object:
        left = self.evaluate(node.left)
        result: object = True
        for op, operand in zip(node.ops, node.comparators, strict=True):
            right = self.evaluate(operand)
            self.spend(len(right) // 8 if isinstance(right, tuple | list) else 0)
            if (answer := operators.compare(op, left, right)) is False:
                return False
            left, result = right, result if answer is True else answer
        return result

    def _evaluate_BoolOp(self, node: ast.BoolOp) -> object:
        decides = isinstance(node.op, ast.Or)
        undecided: list[object] = []
        with self.restoring():
            for operand in node.values:
                try:
                    value = self.evaluate(operand)
                except RaisedError:
                    if not undecided:
                        raise
                    return self.escape(*undecided)
                if truth(value) is decides or operand is node.values[-1]:
                    break
                if truth(value) is None:
                    undecided.append(value)
                    self.become_uncertain(self.path_condition(value, operand))
        if not undecided:
            return value
        if value is False and not decides:
            return False
        if all(isinstance(each, Device) for each in undecided):
            return derived(Value(), *undecided)
        return self.escape(value)

    def _evaluate_IfExp(self, node: ast.IfExp) -> object:
        condition = self.evaluate(node.test)
        if (holds := truth(condition)) is not None:
            return self.evaluate(node.body if holds else node.orelse)
        with self.uncertain(self.path_condition(condition, node.test)):
            values = []
            for branch in (node.body, node.orelse):
                with suppress(RaisedError):
                    values.append(self.evaluate(branch))
            if not values:
                raise RaisedError
            return self.join(values[0], values[-1])

    def _evaluate_NamedExpr(self, node: ast.NamedExpr) -> object:
        self.assign(node.target, value := self.evaluate(node.value, (node.target.id,)))
        return value

    def _evaluate_Lambda(self, node: ast.Lambda) -> object:
        return Function(self, node)

    def _evaluate_JoinedStr(self, node: ast.JoinedStr) -> object:
        parts = [self.evaluate(part) for part in node.values]
        texts = [part for part in parts if isinstance(part, str)]
        return operators.attempt("".join, texts) if len(texts) == len(parts) else UNKNOWN

    def _evaluate_FormattedValue(self, node: ast.FormattedValue) -> object:
        value = self.evaluate(node.value)
        is_simple = node.format_spec is None and node.conversion == -1
        return str(value) if is_simple and isinstance(value, int | str) else UNKNOWN

    def _spread(self, nodes: Sequence[ast.expr]) -> tuple[list[object], bool]:
        """The items up to the first `*` whose length is not known, and whether that is all."""
        items: list[object] = []
        complete = True
        for node in nodes:
            starred = isinstance(node, ast.Starred)
            value = self.evaluate(node.value if isinstance(node, ast.Starred) else node)
            more = items_of(value) if starred else (value,)
            if complete := complete and more is not None and len(items) <= LARGEST:
                items += more or ()
                self.spend(len(more or ()) // 8)
            else:
                self.escape(value)
        return items, complete

    def _evaluate_Tuple(self, node: ast.Tuple) -> object:
        items, complete = self._spread(node.elts)
        return tuple(items) if complete else self.escape(*items)

    def _evaluate_List(self, node: ast.List) -> object:
        items, complete = self._spread(node.elts)
        return self.new_list(items) if complete else self.escape(*items)

    def _evaluate_Set(self, node: ast.Set) -> object:
        items, complete = self._spread(node.elts)
        if complete and all(map(is_key, items)):
            return self.new(Members(dict.fromkeys(items)))
        return self.escape(*items)

    def _evaluate_Dict(self, node: ast.Dict) -> object:
        pairs: list[tuple[object, object]] = []
        for key, item in zip(node.keys, node.values, strict=True):
            if key is not None:
                pairs.append((self.evaluate(key), self.evaluate(item)))
            elif isinstance(more := self.evaluate(item), Table):
                pairs += more.items()
            else:
                pairs.append((UNKNOWN, more))
        return self._table(pairs)

    def _table(self, pairs: Sequence[tuple[object, object]]) -> object:
        self.spend(len(pairs))
        if len(pairs) <= LARGEST and all(is_key(key) for key, _ in pairs):
            return self.new(Table(pairs))
        return self.escape(*pairs)

    def _comprehension(self, node: _Comprehension) -> object:
        def element() -> object:
            if isinstance(node, ast.DictComp):
                return self.evaluate(node.key), self.evaluate(node.value)
            return self.evaluate(node.elt)

        scope = self.new(Scope(self.scope.file, self.scope))
        scope.language = self.scope.language
        with self.inside(scope):
            found = list(self._generate(node.generators, element))
        items = [item for item, _ in found]
        if isinstance(node, ast.SetComp) or not all(certain for _, certain in found):
            return self.escape(*items)
        if isinstance(node, ast.DictComp):
            return self._table(items)  # type: ignore[arg-type]
        return self.new_list(items)

    _evaluate_ListComp = _evaluate_SetComp = _comprehension
    _evaluate_GeneratorExp = _evaluate_DictComp = _comprehension

    def _generate(
        self, clauses: Sequence[ast.comprehension], element: Callable[[], object]
    ) -> Iterator[tuple[object, bool]]:
        """Each element, and whether it is sure to be there just once."""
        if not clauses:
            yield element(), True
            return
        iterable = self.evaluate(clauses[0].iter)
        items = items_of(iterable)
        for item in [self.escape(iterable)] if items is None else items:
            with self.restoring():
                if not (certain := items is not None):
                    self.become_uncertain(None)
                    yield UNKNOWN, False
                self.assign(clauses[0].target, item)
                for test in clauses[0].ifs:
                    if (holds := truth(self.evaluate(test))) is False:
                        break
                    if holds is None:
                        certain = False
                        self.become_uncertain(self.condition_at(test))
                else:
                    for value, sure in self._generate(clauses[1:], element):
                        yield value, sure and certain

    def _call(self, node: ast.Call, names: tuple[str | None, ...]) -> object:
        callee = self.evaluate(node.func)
        with self.restoring():
            if isinstance(callee, Builtin | External) and called_name(node) in _LAZY:
                self.become_uncertain(self.condition_at(node))
            positional, complete = self._spread(node.args)
        keywords: dict[str, object] = {}
        for keyword in node.keywords:
            value = self.evaluate(keyword.value)
            if keyword.arg is not None:
                keywords[keyword.arg] = value
            elif isinstance(value, Table):
                keywords.update({str(key): item for key, item in value.items()})
            else:
                complete = False
        return self.invoke(callee, Invocation(positional, keywords, node, complete, names))
