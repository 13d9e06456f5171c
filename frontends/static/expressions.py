"""Evaluates expressions, with a method for each kind of node."""

import ast
from contextlib import nullcontext, suppress
from functools import partial, reduce

from ptoas_check.frontends.common.calls import UNKNOWN, Unknown
from ptoas_check.frontends.common.syntax import called_name
from ptoas_check.frontends.static import arithmetic, containers, operators
from ptoas_check.frontends.static.conditions import Kind, Symbol
from ptoas_check.frontends.static.functions import PyFunction
from ptoas_check.frontends.static.kernel import Expired, KernelValue, OpFunction, Range, Variable
from ptoas_check.frontends.static.modules import starred_name
from ptoas_check.frontends.static.objects import Builtin, External, Invocation, Model, Mutable
from ptoas_check.frontends.static.state import PyMachine, RaisedError
from ptoas_check.frontends.static.values import DictValue, LazyValue, items_of, with_origin

#: The functions that may stop before the end of a generator, which is followed here as a list.
_LAZY = ("all", "any", "islice", "next", "takewhile")


class ExpressionVisitor(PyMachine, ast.NodeVisitor):
    def evaluate(self, node: ast.expr, names: tuple[str | None, ...] = ()) -> object:
        self.spend(1)
        value: object = self._call(node, names) if isinstance(node, ast.Call) else self.visit(node)
        if type(value) is int or type(value) is str:
            return with_origin(value, (self.scope.file, node))
        if isinstance(value, Mutable):
            is_used_up = isinstance(value, LazyValue) and value.is_used_up
            if is_used_up or containers.is_stale(self, value):
                self.escape(value)
            if value.has_escaped:
                return UNKNOWN
            if self.watched is not None:
                self.watched.append((value, None))
        if isinstance(value, Model):
            value.on_read(self.scope.file, node)
        return value

    def _call(self, node: ast.Call, names: tuple[str | None, ...]) -> object:
        first = len(self.reads)
        callee = self.evaluate(node.func)
        inputs = {id(node): self.reads[first:]}
        if isinstance(callee, OpFunction):
            del self.reads[first:]  # or every register would depend on the namespace

        def argument(node: ast.expr) -> object:
            value, reads = self.evaluate_with_inputs(node)
            inputs.setdefault(id(value), []).extend(reads)
            return value

        may_stop = isinstance(callee, Builtin | External) and called_name(node) in _LAZY
        with self.assuming(self.condition(node, kind=Kind.OPAQUE)) if may_stop else nullcontext():
            positional, complete = containers.spread(self, node.args, argument)
        keywords: dict[str, object] = {}
        for keyword in node.keywords:
            value = argument(keyword.value)
            if keyword.arg is not None:
                keywords[keyword.arg] = value
            elif isinstance(value, DictValue):
                self.spend_on(len(value))
                keywords.update({str(key): item for key, item in value.items()})
            else:
                complete = False
        self.coverage.note_call(node, isinstance(callee, Model))
        if self.trace.is_kernel or self.trace.session:
            self.locate(node)
        return self.invoke(callee, Invocation(positional, keywords, node, complete, names, inputs))

    def generic_visit(self, node: ast.AST) -> object:
        """Evaluates the parts of any other node, whose own value is unknown."""
        parts = [part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]
        return self.escape(*map(self.evaluate, parts))

    def visit_Constant(self, node: ast.Constant) -> object:
        known = node.value is None or isinstance(node.value, int | float | str)
        return operators.fold(lambda: node.value) if known else UNKNOWN

    def visit_Name(self, node: ast.Name) -> object:
        scope, name = self.scope, node.id
        home = scope.homes.get(name, scope).home_of(name)
        if variable := home.dependencies.get(name):
            self.reads.append(variable)
            if home.created_at < self.escaped_at <= variable.changed_at:
                return UNKNOWN  # the call may have come before that change, or after it
        if self.watched is not None:
            self.watched.append((home, name))
        if name in home.names:
            value = home.names[name]
        elif (value := starred_name(self, home, name)) is UNKNOWN:
            return self.external(f"builtins.{name}")
        if isinstance(value, Variable) and scope.language:
            value = value.load()
        elif isinstance(value, Expired):
            if scope.language and home is scope:
                scope.language.lost_assignment(value.bound_at, node)
            value = self.opaque(value.register.value.type, value.register)
        self.hint(node, value)
        return value

    def visit_Attribute(self, node: ast.Attribute) -> object:
        return self.attribute(self.evaluate(node.value), node.attr)

    def visit_Slice(self, node: ast.Slice) -> object:
        bounds = [part and self.evaluate(part) for part in (node.lower, node.upper, node.step)]
        return slice(*bounds) if self.is_plain(tuple(bounds)) else Range(bounds)

    def visit_Subscript(self, node: ast.Subscript) -> object:
        owner, index = self.evaluate(node.value), self.evaluate(node.slice)
        if isinstance(owner, KernelValue):
            self.locate(node)
        if isinstance(owner, Model) and (item := owner.item(index)) is not NotImplemented:
            return item
        if isinstance(owner, DictValue) and self.is_key(index) and index in owner:
            return owner[index]
        if isinstance(owner, tuple | list | str | range) and isinstance(index, int | slice):
            self.spend_on(len(owner) if isinstance(owner, tuple) and type(index) is slice else 0)
            item = operators.fold(owner.__getitem__, index)
            return self.new_list(item) if type(item) is list else item
        if isinstance(owner, tuple | list | dict):
            # Any of the items may be taken, but the container stays as it is.
            return self.escape(*(owner.values() if isinstance(owner, dict) else owner))
        return UNKNOWN

    def visit_BinOp(self, node: ast.BinOp) -> object:
        left, right = self.evaluate(node.left), self.evaluate(node.right)
        return operators.binary(self, node.op, left, right)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> object:
        return operators.unary(self, node.op, self.evaluate(node.operand))

    def visit_Compare(self, node: ast.Compare) -> object:
        left, undecided = self.evaluate(node.left), list[object]()
        for op, operand in zip(node.ops, node.comparators, strict=True):
            right = self.evaluate(operand)
            if (answer := operators.compare(self, op, left, right)) is False:
                return False
            if answer is not True:
                undecided.append(answer)
            left = right
        return self._combined(undecided, decides=False) if undecided else True

    def visit_BoolOp(self, node: ast.BoolOp) -> object:
        decides, first = isinstance(node.op, ast.Or), len(self.reads)
        undecided: list[object] = []
        with self.restoring():
            for at, operand in enumerate(node.values, 1):
                try:
                    value = self.take(operand)
                except RaisedError:
                    if not undecided:
                        raise
                    return self.escape(*undecided)
                if (holds := self.truth(value)) is decides or at == len(node.values):
                    self.coverage.rule_out(node.values[at:])
                    break
                if holds is None:
                    undecided.append(value)
                    inputs = self.reads[first:]
                    if conditions := self.conditions_for(operand, value, not decides, inputs):
                        self.assume(*conditions)
        if not undecided or (value is False and not decides):
            return value
        return self._combined([*undecided, value], decides)

    def _combined(self, values: list[object], decides: bool) -> object:
        """Returns the `or` of values if `decides`, and else their `and`."""
        if len(values) == 1:
            return values[0]
        if all(isinstance(value, KernelValue) for value in values[:-1]):
            conditions = [arithmetic.as_condition(self, value) for value in values]
            name = "ori" if decides else "andi"
            return reduce(partial(arithmetic.binary, self, name), conditions)
        self.escape(*values)
        symbols = (value for value in values if isinstance(value, Symbol))
        facts = dict(fact for symbol in symbols for fact in symbol.facts(not decides).items())
        return Symbol(if_false=facts) if decides else Symbol(if_true=facts)

    def visit_IfExp(self, node: ast.IfExp) -> object:
        test, inputs = self.evaluate_with_inputs(node.test)
        if (holds := self.truth(test)) is not None:
            if not isinstance(test, Symbol):
                self.coverage.rule_out([node.orelse if holds else node.body])
            return self.take(node.body if holds else node.orelse)
        values = []
        for holds, branch in ((True, node.body), (False, node.orelse)):
            conditions = self.conditions_for(node.test, test, holds, inputs)
            block = None if conditions else self.builder.block
            with suppress(RaisedError), self.assuming(*conditions, block=block):
                values.append(self.take(branch))
        if not values:
            raise RaisedError
        if isinstance(test, KernelValue):
            return arithmetic.select(self, test, values[0], values[-1])
        return self.join(values[0], values[-1])

    def visit_NamedExpr(self, node: ast.NamedExpr) -> object:
        name, scope = node.target.id, self.scope
        while scope.is_comprehension and scope.parent:
            scope = scope.parent
            self.scope.homes[name] = scope.homes.get(name, scope)
        self.assign(node.target, value := self.evaluate(node.value, (name,)))
        return value

    def visit_JoinedStr(self, node: ast.JoinedStr) -> object:
        parts = [self.evaluate(part) for part in node.values]
        texts = [part for part in parts if isinstance(part, str)]
        return operators.fold("".join, texts) if len(texts) == len(parts) else UNKNOWN

    def visit_FormattedValue(self, node: ast.FormattedValue) -> object:
        value = self.evaluate(node.value)
        if node.format_spec:
            self.evaluate(node.format_spec)
        elif node.conversion in (-1, ord("s")) and not isinstance(value, Unknown):
            return self.invoke(self.external("builtins.str"), Invocation([value], {}))
        return UNKNOWN

    def visit_Yield(self, node: ast.Yield | ast.YieldFrom) -> object:
        value, yielded = node.value and self.evaluate(node.value), self.scope.yielded
        items = [value] if isinstance(node, ast.Yield) else items_of(value)
        self.scope.result_inputs.update(self.own_reads())
        if yielded is None or items is None or not self.can_change(yielded):
            return self.escape(yielded, value)
        self.spend_on(len(items))
        yielded += items
        return UNKNOWN

    def visit_Tuple(self, node: ast.Tuple | ast.List | ast.Set) -> object:
        items, complete = containers.spread(self, node.elts, self.evaluate)
        if not complete:
            return self.escape(*items)
        if isinstance(node, ast.Tuple):
            return tuple(items)
        is_set = isinstance(node, ast.Set)
        return containers.new_set(self, items) if is_set else self.new_list(items)

    def visit_Dict(self, node: ast.Dict) -> object:
        pairs: list[tuple[object, object]] = []
        for key, item in zip(node.keys, node.values, strict=True):
            if key is not None:
                pairs.append((self.evaluate(key), self.evaluate(item)))
            elif isinstance(more := self.evaluate(item), DictValue):
                self.spend_on(len(more))
                pairs += more.items()
            else:
                pairs.append((UNKNOWN, more))
        return containers.new_dict(self, pairs)

    def visit_Lambda(self, node: ast.Lambda) -> object:
        return PyFunction(self, node)

    visit_YieldFrom = visit_Yield
    visit_List = visit_Set = visit_Tuple
    visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp = containers.comprehension
