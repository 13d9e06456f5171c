"""Compiles the parts that an op, a case or a type merges to one flat signature."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from graphlib import CycleError, TopologicalSorter
from typing import Any, Literal

from ptoas_check.rules.compile import sorts
from ptoas_check.rules.compile.context import CompileContext
from ptoas_check.rules.compile.expressions import UNKNOWN, names_in, nodes
from ptoas_check.rules.compile.sorts import Sort
from ptoas_check.rules.errors import Path, fault
from ptoas_check.rules.evaluate import Tree
from ptoas_check.rules.schema import file as model
from ptoas_check.rules.table import PATTERN_FIELDS, PLACEHOLDERS

#: A signature as written, with its path. An op merges a list of these.
Part = tuple[model.SignatureModel, Path]
#: Compiled patterns, by role.
Patterns = Mapping[str, Mapping[str, Any]]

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
    context: CompileContext, entry: model.SignatureModel, path: Path, using: tuple[str, ...] = ()
) -> Iterator[Part]:
    """The templates that `entry` uses, depth first, and then `entry` itself."""
    for name in entry.use:
        context.require([name], context.file.templates, "template", (*path, "use"))
        if name in using:
            raise fault((*path, "use"), f"`{name}` uses itself")
        template = context.file.templates[name]
        yield from merged_parts(context, template, ("templates", name), (*using, name))
    yield entry, path


def compile_signature(
    context: CompileContext,
    parts: Sequence[Part],
    arguments: Mapping[str, Sort],
    whole: Path | None,
) -> dict[str, Any]:
    """`whole` is the path of the op or case, or `None` for what an op's cases have in common.

    Only a whole signature must be able to infer its results.
    """
    parts = list({id(part): (part, at) for part, at in parts}.values())
    operands, results = (
        patterns_of(context, parts, "operands"),
        patterns_of(context, parts, "results"),
    )
    derived = [name for part, _ in parts for name in (*part.let, *part.infer)]
    names = {
        **dict.fromkeys(derived, sorts.ANY),
        **dict.fromkeys(results, sorts.OPERAND),
        **arguments,
        **variable_sorts({**operands, **results}),
        "NO_LAYOUT": sorts.LAYOUT,
        "fused": sorts.INT,
    }
    given = tuple(name for part, _ in parts for name in part.given)
    if whole:
        context.require(given, variable_sorts(results), "variable of a result", (*whole, "given"))
        _require_inferable(context, results, {*variable_sorts(operands), *derived, *given}, whole)
    lets, defaults = (
        _bindings(context, parts, "let", names),
        _bindings(context, parts, "infer", names),
    )
    checks = (
        context.problems.attempt(partial(_check, context, *written, names))
        for part, path in parts
        for written in _written_checks(part, path)
    )
    return {
        "operands": operands,
        "results": results,
        "attributes": {
            key.rstrip("?"): (_domain(context, domain, (*at, "attrs", key)), key.endswith("?"))
            for part, at in parts
            for key, domain in part.attrs.items()
        },
        "given": given,
        "lets": lets,
        "defaults": defaults,
        "checks": tuple(filter(None, checks)),
        "names": names,
    }


def argument_sorts(context: CompileContext, parts: Sequence[Part]) -> dict[str, Sort]:
    """The operands and attributes that any of `parts` has."""
    names = {
        role: sorts.TILE if pattern["kind"] == "tile" else sorts.OPERAND
        for role, pattern in patterns_of(context, parts, "operands").items()
    }
    for part, at in parts:
        for key, written in part.attrs.items():
            domain, name = _domain(context, written, (*at, "attrs", key)), key.rstrip("?")
            if isinstance(domain, str):
                names[name] = _ATTRIBUTE_SORTS.get(domain, sorts.ANY)
            else:
                # A template that several ops share may test a value that only one of them has.
                names[name] = sorts.one_of([*domain, *context.attribute_values.get(name, ())])
    return names


def variable_sorts(patterns: Patterns) -> dict[str, Sort]:
    variables = (each for pattern in patterns.values() for each in pattern["variables"])
    return {name: sorts.FIELDS[field] for field, name in variables}


def patterns_of(
    context: CompileContext, parts: Sequence[Part], side: Literal["operands", "results"]
) -> dict[str, dict[str, Any]]:
    """The patterns by role, in the order first written. A later part overrides a pattern."""
    key = "in" if side == "operands" else "out"
    return dict(
        _pattern(context, written, (*at, key, index))
        for part, at in parts
        for index, written in enumerate(getattr(part, side))
    )


def _pattern(context: CompileContext, written: str, path: Path) -> tuple[str, dict[str, Any]]:
    named = _ROLE.fullmatch(written)
    found = named and _PATTERN.fullmatch(named[3].replace(" ", ""))
    if not named or not found:
        raise fault(path, f"`{written}` is not `role: pattern`")
    first, *alternatives = context.members(found[0].split("|"), path) or ["any"]
    kind, arguments = (found[1], found[2].split(",")) if found[1] else ("scalar", [first])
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
    pattern = {
        "text": named[3],
        "kind": kind,
        "variables": tuple(variables),
        "fixed": tuple(fixed),
        "alternatives": tuple(alternatives),
        "optional": bool(named[2]),
        "repeats": named[2] == "*",
    }
    return named[1], context.intern(pattern)


def _require_inferable(
    context: CompileContext, results: Patterns, bound: set[str], path: Path
) -> None:
    for pattern in results.values():
        for field, name in pattern["variables"]:
            # A layout that nothing sets is left for the compiler to assign.
            if name not in bound and field != "layout":
                how = "bind it in `in`, `let` or `infer`, or list it in `given`"
                context.problems.report((*path, "out"), f"`{name}` cannot be inferred: {how}")


def _bindings(
    context: CompileContext, parts: Sequence[Part], key: str, names: dict[str, Sort]
) -> tuple[tuple[str, Tree, tuple[str, ...]], ...]:
    """The `let` or `infer` bindings in dependency order. Also adds their sorts to `names`."""
    expressions = context.expressions
    written = {
        name: (text, (*at, key, name))
        for part, at in parts
        for name, text in getattr(part, key).items()
    }
    trees = {name: expressions.compile(text, names, at) for name, (text, at) in written.items()}
    reads = {name: sorted(written.keys() - {name} & set(names_in(trees[name]))) for name in trees}
    try:
        order = list(TopologicalSorter(dict(sorted(reads.items()))).static_order())
    except CycleError as error:
        name = error.args[1][0]
        raise fault(written[name][1], f"`{name}` is defined by way of itself") from None
    for name in order:
        found = expressions.check(trees[name], names, names[name], written[name][1])
        names[name] = found if names[name] == sorts.ANY else names[name]
    return tuple((name, trees[name], names_in(trees[name])) for name in order)


def _domain(context: CompileContext, domain: str | list[str], path: Path) -> str | tuple[str, ...]:
    if isinstance(domain, str) and not domain.startswith("@"):
        context.require([domain], _ATTRIBUTE_SORTS, "kind of attribute", path)
        return domain
    return context.members(domain, path)


def _written_checks(
    part: model.SignatureModel, path: Path
) -> Iterator[tuple[str, model.CheckModel, Path]]:
    """The checks of one object are sorted by code, so that the order of its keys is irrelevant."""
    for checks in part.require if isinstance(part.require, list) else [part.require]:
        for code, written in sorted(checks.items()):
            at = (*path, "require", code)
            listed = written if isinstance(written, list) else [written]
            for index, check in enumerate(listed):
                whole = model.CheckModel(that=check) if isinstance(check, str) else check
                yield code, whole, (*at, index) if listed is written else at


def _check(
    context: CompileContext,
    code: str,
    check: model.CheckModel,
    path: Path,
    names: Mapping[str, Sort],
) -> dict[str, Any] | None:
    file, expressions = context.file, context.expressions
    context.require([code], file.rules, "rule code", path)
    context.require(check.targets or (), file.targets, "target", path)
    context.require(check.surfaces or (), ["ir", *file.surfaces], "surface", path)
    that = expressions.condition(check.that, names, path)
    when = check.when and expressions.condition(check.when, names, (*path, "when"))
    reads = names_in(that)
    subject = check.on or next(iter(reads), None)
    if that == UNKNOWN:
        return None
    if subject is None:
        raise fault(path, "the condition names nothing, so `on` must say what is at fault")
    context.require([subject, *(check.repair or ())], names, "name", path)
    texts = {
        key: text and expressions.template(text, names, PLACEHOLDERS, (*path, key))
        for key, text in (("detail", check.detail), ("help", check.help))
    }
    compiled = {
        "code": code,
        "text": f"{check.that}, when {check.when}" if check.when else check.that,
        "holds": ("or", ("not", when), that) if when else that,
        "reads": (*reads, *(names_in(when) if when else ())),
        "asks_version": any(node[1] in ("lowers", "exists") for node in nodes(that)),
        "subject": subject,
        "stage": check.stage or file.rules[code].stage,
        "profiles": file.rules[code].profiles,
        **context.version_range(check, path),
        **check.model_dump(include={"targets", "surfaces", "compilers", "repair"}),
        **texts,
    }
    return context.intern(compiled)


def valued_operands(trees: Iterable[Tree]) -> tuple[str, ...]:
    """The operands whose values `trees` read, and not just their types."""
    return tuple(
        {
            node[2][1]: None
            for tree in trees
            for node in nodes(tree)
            if node[0] == "property" and node[1] in ("value", "runtime", "all_active", "capacity")
        }
    )
