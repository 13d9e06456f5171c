"""Compiles rule expressions, a small subset of Python, to plain trees. Nothing reaches `eval`."""

import ast
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import lru_cache, partial

from ptoas_check.rules.compile.sorts import ANY, BOOL, FUNCTIONS, PROPERTIES, Sort, SortChecker
from ptoas_check.rules.errors import Path, RulesError, did_you_mean, fault
from ptoas_check.rules.evaluate import OPERATORS, Environment, Expression, Template, Tree
from ptoas_check.rules.problems import Problems

UNKNOWN: Tree = ("constant", None)
#: The properties of an operand that its type does not give.
_VALUES = ("value", "runtime", "all_active", "capacity")
_MAX_DEPTH = 60
_MAX_NODES = 5000


class Expressions:
    """Compiles expressions that may use a file's constants, sets and terms."""

    def __init__(
        self,
        constants: Mapping[str, object],
        terms: Mapping[str, str],
        domains: Mapping[Sort, frozenset[str]],
        environment: Environment,
        problems: Problems,
    ) -> None:
        self.constants, self.terms = constants, terms
        self._domains, self._environment, self._problems = domains, environment, problems
        self._built: dict[tuple[str, Tree], Expression] = {}

    def compile(
        self, text: str, names: Collection[str], path: Path, wanted: Sort = ANY
    ) -> Expression:
        """`names` are those that `text` may use; a mapping also gives their sorts.

        A faulty text is reported, and compiles to `UNKNOWN`.
        """
        builder = _TreeBuilder(self, names, path)
        tree = self._problems.attempt(partial(builder.parse, text, 0)) or UNKNOWN
        self.check(tree, names, wanted, path)
        return self.built(text, tree)

    def built(self, text: str, tree: Tree) -> Expression:
        """Equal expressions are one object, which keeps the table quick to load."""
        expression = Expression(text)
        expression.tree, expression.environment = tree, self._environment
        return self._built.setdefault((text, tree), expression)

    def condition(self, text: str, names: Collection[str], path: Path) -> Expression:
        return self.compile(text, names, path, BOOL)

    def check(self, tree: Tree, names: Collection[str], wanted: Sort, path: Path) -> Sort:
        known = names if isinstance(names, Mapping) else {}
        report = partial(self._problems.lint, path)
        return SortChecker(known, self._domains, report).expect(tree, wanted)

    def template(
        self, text: str, names: Collection[str], path: Path, placeholders: Collection[str] = ()
    ) -> Template:
        """Splits a message at each `{...}`, which is a placeholder or an expression."""
        pieces: list[str | tuple[str, object]] = []
        for index, piece in enumerate(re.split(r"\{([^{}\s][^{}]*)\}", text)):
            if index % 2 == 0:
                pieces.append(piece)
            elif piece in placeholders:
                pieces.append(("placeholder", piece))
            else:
                pieces.append(("value", self.compile(piece, names, path)))
        return tuple(pieces)


def nodes(tree: Tree) -> Iterator[Tree]:
    yield tree
    if tree[0] != "constant":
        for child in tree[1:]:
            if isinstance(child, tuple):
                yield from nodes(child)


def names_in(expression: Expression) -> tuple[str, ...]:
    """The names that `expression` reads, in the order written."""
    names = (node[1] for node in nodes(expression.tree) if node[0] in ("name", "has"))
    return tuple(dict.fromkeys(names))


def valued_operands(
    expressions: Iterable[Expression], properties: Collection[str] = _VALUES
) -> list[str]:
    """The operands whose values `expressions` read, and not just their types."""
    parts = (node for expression in expressions for node in nodes(expression.tree))
    owners = (node[2][1] for node in parts if node[0] == "property" and node[1] in properties)
    return list(dict.fromkeys(owners))


class _TreeBuilder:
    """Turns one text into a tree, with its constants and terms spelt out."""

    def __init__(self, file: Expressions, names: Collection[str], path: Path) -> None:
        self._constants, self._terms = file.constants, file.terms
        self._names, self._path = names, path
        self._nodes = 0

    def parse(self, text: str, depth: int) -> Tree:
        try:
            body = _parsed(text)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise fault(self._path, f"`{text}` is not an expression") from None
        return self._tree(body, depth)

    def _tree(self, node: ast.expr, depth: int) -> Tree:
        self._nodes += 1
        if depth > _MAX_DEPTH or self._nodes > _MAX_NODES:
            raise fault(self._path, "the expression is too large; does a term use itself?")

        def tree(child: ast.expr) -> Tree:
            return self._tree(child, depth + 1)

        match node:
            case ast.Constant(value=bool() | int() | str() as value):
                return ("constant", value)
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int(value))):
                return ("constant", -value)
            case ast.Name(id=name):
                return self._resolved(name, depth)
            case ast.List(elts=items):
                return _list([tree(item) for item in items])
            case ast.Attribute(value=owner, attr=name):
                if name not in PROPERTIES:
                    suggestion = did_you_mean(name, PROPERTIES)
                    raise fault(self._path, f"nothing has a property `{name}`{suggestion}")
                return ("property", name, tree(owner))
            case ast.Call(func=ast.Name(id="has"), args=[ast.Name(id=name)], keywords=[]):
                if name not in self._names:
                    raise self._undefined(name)
                return ("has", name)
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
                if name not in FUNCTIONS or len(FUNCTIONS[name][0]) != len(arguments):
                    raise fault(self._path, f"no function `{name}` takes {len(arguments)} values")
                return (name, *map(tree, arguments))
            case ast.IfExp(test=test, body=body, orelse=orelse):
                return ("if", tree(test), tree(body), tree(orelse))
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return ("Not", tree(operand))
            case ast.BoolOp(op=op, values=values):
                return (_name(op), *map(tree, values))
            case ast.BinOp(left=left, op=op, right=right) if _name(op) in OPERATORS:
                return (_name(op), tree(left), tree(right))
            case ast.Compare(ops=ops) if all(_name(op) in OPERATORS for op in ops):
                sides = [tree(side) for side in (node.left, *node.comparators)]
                links = [(_name(op), *sides[at : at + 2]) for at, op in enumerate(ops)]
                return links[0] if len(links) == 1 else ("And", *links)
        raise fault(self._path, f"`{ast.unparse(node)}` is not allowed in a rule")

    def _resolved(self, name: str, depth: int) -> Tree:
        if name in self._names:
            return ("name", name)
        if name in self._constants:
            return ("constant", self._constants[name])
        if name in self._terms:
            return self.parse(self._terms[name], depth + 1)
        raise self._undefined(name)

    def _undefined(self, name: str) -> RulesError:
        known = [*self._names, *self._constants, *self._terms]
        return fault(self._path, f"`{name}` is not defined{did_you_mean(name, known)}")


@lru_cache(maxsize=4096)
def _parsed(text: str) -> ast.expr:
    return ast.parse(text.strip(), mode="eval").body


def _name(operator: ast.AST) -> str:
    return type(operator).__name__


def _list(items: list[Tree]) -> Tree:
    if all(item[0] == "constant" for item in items):
        return ("constant", tuple(item[1] for item in items))
    return ("list", *items)
