"""Merges the parts of an op, a case or a type, and compiles them to one flat signature."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from graphlib import CycleError, TopologicalSorter
from typing import TypeVar

from ptoas_check.rules.compile import sorts
from ptoas_check.rules.compile.context import CompileContext, one_or_more
from ptoas_check.rules.compile.expressions import UNKNOWN, names_in, nodes
from ptoas_check.rules.compile.sorts import Sort
from ptoas_check.rules.errors import Path, fault
from ptoas_check.rules.evaluate import Tree
from ptoas_check.rules.schema.entry import Scoped
from ptoas_check.rules.schema.file import CheckModel, SignatureModel, TemplateModel
from ptoas_check.rules.table import PATTERN_FIELDS, Binding, Check, Pattern, Signature

Model = TypeVar("Model", bound=SignatureModel)
#: A signature as written, with its path. An op merges a list of these.
Part = tuple[SignatureModel, Path]

#: What a message may name in braces; docs/changing-the-rules.md says what each stands for.
PLACEHOLDERS = (
    *("op", "value", "given", "part", "other", "other_given", "other_part"),
    *("expected", "nearest", "route", "reason"),
)
_ROLE = re.compile(r"(\w+)([?*]?): *(.*)", re.DOTALL)
_PATTERN = re.compile(r"(\w+)<([^<>]*)>|[@!\w.]+(?:\|[@!\w.]+)*")
_VARIABLE = re.compile(r"[A-Z][A-Z0-9]*")
_ATTRIBUTE_SORTS = {
    "int": sorts.INT,
    "count": sorts.INT,
    "flag": sorts.BOOL,
    "text": sorts.TEXT,
    "ints": sorts.list_of(sorts.INT),
    "dense": sorts.DENSE,
}


def merged_parts(
    context: CompileContext, entry: Model, path: Path, using: tuple[str, ...] = ()
) -> Iterator[tuple[Model | TemplateModel, Path]]:
    """The templates that `entry` uses, depth first, and then `entry` itself."""
    for name in entry.use:
        context.require([name], context.file.templates, "template", (*path, "use"))
        if name in using:
            raise fault((*path, "use"), f"`{name}` uses itself")
        template = context.file.templates[name]
        yield from merged_parts(context, template, ("templates", name), (*using, name))
    yield entry, path


class MergedParts:
    """The patterns and attributes of some parts, in the order first written. The last part wins."""

    def __init__(
        self,
        context: CompileContext,
        parts: Sequence[Part],
        arguments: Mapping[str, Sort] | None = None,
    ) -> None:
        """`arguments` are the operands and attributes of the op, if these parts lack some."""
        self._context = context
        self._parts = list({id(part): (part, at) for part, at in parts}.values())
        self.operands = self._patterns("operands", "in")
        self.results = self._patterns("results", "out")
        self.attributes = {
            key.rstrip("?"): (self._domain(domain, (*at, "attrs", key)), key.endswith("?"))
            for part, at in self._parts
            for key, domain in part.attrs.items()
        }
        self.arguments = dict(arguments or self._argument_sorts())
        self._derived = [name for part, _ in parts for name in (*part.let, *part.infer)]
        #: What expressions may read. `signature` adds the sorts of the derived variables.
        self.names = {
            **dict.fromkeys(self._derived, sorts.ANY),
            **dict.fromkeys(self.results, sorts.OPERAND),
            **self.arguments,
            **variable_sorts(self.operands | self.results),
            "NO_LAYOUT": sorts.LAYOUT,
            "fused": sorts.INT,
        }
        self._given = tuple(name for part, _ in self._parts for name in part.given)

    def signature(self) -> Signature:
        lets, defaults = self._bindings("let"), self._bindings("infer")
        checks = (
            self._context.problems.attempt(partial(self._check, *written))
            for part, path in self._parts
            for written in _written_checks(part, path)
        )
        patterns = self.operands, self.results, self.attributes
        return Signature(*patterns, self._given, lets, defaults, tuple(filter(None, checks)))

    def whole(self, path: Path) -> Signature:
        """A signature that no case adds to, so that it must be able to infer its results."""
        context, variables = self._context, variable_sorts(self.results)
        context.require(self._given, variables, "variable of a result", (*path, "given"))
        bound = {*variable_sorts(self.operands), *self._derived, *self._given}
        for name, sort in variables.items():
            # A layout that nothing sets is left for the compiler to assign.
            if name not in bound and sort != sorts.LAYOUT:
                how = "bind it in `in`, `let` or `infer`, or list it in `given`"
                context.problems.report((*path, "out"), f"`{name}` cannot be inferred: {how}")
        return self.signature()

    def _patterns(self, side: str, key: str) -> dict[str, Pattern]:
        return dict(
            _pattern(self._context, written, (*at, key, index))
            for part, at in self._parts
            for index, written in enumerate(getattr(part, side))
        )

    def _domain(self, domain: str | list[str], path: Path) -> str | tuple[str, ...]:
        if isinstance(domain, str) and not domain.startswith("@"):
            self._context.require([domain], _ATTRIBUTE_SORTS, "kind of attribute", path)
            return domain
        return self._context.members(domain, path)

    def _argument_sorts(self) -> Iterator[tuple[str, Sort]]:
        for role, pattern in self.operands.items():
            yield role, sorts.TILE if pattern.kind == "tile" else sorts.OPERAND
        for name, (domain, _) in self.attributes.items():
            if isinstance(domain, str):
                yield name, _ATTRIBUTE_SORTS.get(domain, sorts.ANY)
            else:
                # A template that several ops share may test a value that only one of them has.
                yield name, sorts.one_of([*domain, *self._context.attribute_values.get(name, ())])

    def _bindings(self, key: str) -> tuple[Binding, ...]:
        """The `let` or `infer` bindings in dependency order."""
        expressions, names = self._context.expressions, self.names
        bindings, paths = {}, {}
        texts = {
            name: (text, at)
            for part, at in self._parts
            for name, text in getattr(part, key).items()
        }
        for name, (text, at) in sorted(texts.items()):
            paths[name] = (*at, key, name)
            value = expressions.compile(text, names, paths[name])
            bindings[name] = Binding(name, value, names_in(value))
        needs = {
            name: sorted(texts.keys() & {*reads} - {name}) for name, _, reads in bindings.values()
        }
        try:
            ordered = tuple(bindings[name] for name in TopologicalSorter(needs).static_order())
        except CycleError as error:
            name = error.args[1][0]
            raise fault(paths[name], f"`{name}` is defined by way of itself") from None
        for name, value, _ in ordered:
            sort = expressions.check(value.tree, names, names[name], paths[name])
            names[name] = sort if names[name] == sorts.ANY else names[name]
        return ordered

    def _check(self, code: str, check: CheckModel, path: Path) -> Check | None:
        context, names, expressions = self._context, self.names, self._context.expressions
        context.require([code], context.file.rules, "rule code", path)
        context.require(check.surfaces or (), ["ir", *context.file.surfaces], "surface", path)
        holds = that = expressions.condition(check.that, names, path)
        reads = names_in(that)
        subject = check.on or next(iter(reads), None)
        if check.when:
            when = expressions.condition(check.when, names, (*path, "when"))
            holds = expressions.built(f"{that}, when {when}", ("Or", ("Not", when.tree), that.tree))
            reads += names_in(when)
        if that.tree == UNKNOWN:
            return None
        if subject is None:
            raise fault(path, "the condition names nothing, so `on` must say what is at fault")
        context.require([subject, *(check.repair or ())], names, "name", path)
        detail, help = (
            expressions.template(text, names, (*path, key), PLACEHOLDERS) if text else None
            for key, text in (("detail", check.detail), ("help", check.help))
        )
        rule = context.file.rules[code]
        return Check(
            **context.fields(check, Scoped, path, names),
            code=code,
            text=str(holds),
            holds=holds,
            reads=reads,
            asks_version=any(map(_asks_version, nodes(that.tree))),
            subject=subject,
            stage=check.stage or rule.stage,
            profiles=context.compiled(rule.profiles, ("rules", code, "profiles")),
            compilers=check.compilers,
            repair=check.repair,
            detail=detail,
            help=help,
        )


def variable_sorts(patterns: Mapping[str, Pattern]) -> dict[str, Sort]:
    variables = (variable for pattern in patterns.values() for variable in pattern.variables)
    return {name: sorts.FIELDS[field] for field, name in variables}


def _pattern(context: CompileContext, written: str, path: Path) -> tuple[str, Pattern]:
    named = _ROLE.fullmatch(written)
    parts = named and _PATTERN.fullmatch(named[3].replace(" ", ""))
    if not named or not parts:
        raise fault(path, f"`{written}` is not `role: pattern`")
    first, *alternatives = context.words(parts[0].split("|"), path) or ["any"]
    kind, arguments = (parts[1], parts[2].split(",")) if parts[1] else ("scalar", [first])
    if first == "any":
        kind, arguments = first, []
    context.require([kind], PATTERN_FIELDS, "kind of type", path)
    fields = PATTERN_FIELDS[kind]
    if len(arguments) != len(fields):
        raise fault(path, f"a `{kind}` pattern has these parts: {', '.join(fields)}")
    variables, fixed = [], []
    for field, argument in zip(fields, arguments, strict=True):
        if _VARIABLE.fullmatch(argument):
            variables.append((field, argument))
            continue
        if field == "element" and kind != "scalar":
            context.require([argument], context.file.elements, "element type", path)
        fixed.append((field, int(argument) if argument.isdecimal() else argument))
    role, arity, text = named.groups()
    return role, Pattern(
        text, kind, tuple(variables), tuple(fixed), tuple(alternatives), bool(arity), arity == "*"
    )


def _written_checks(part: SignatureModel, path: Path) -> Iterator[tuple[str, CheckModel, Path]]:
    """The checks of one object are sorted by code, so that the order of its keys is irrelevant."""
    for checks in part.require if isinstance(part.require, list) else [part.require]:
        for code, written in sorted(checks.items()):
            for check, at in one_or_more(written, (*path, "require", code)):
                whole = {"that": check} if isinstance(check, str) else check
                yield code, CheckModel.model_validate(whole), at


def _asks_version(node: Tree) -> bool:
    return node[0] == "exists" or node[:2] in (("property", "lowers"), ("property", "exists"))
