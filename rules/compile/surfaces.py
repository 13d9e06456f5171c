"""Compiles one language of `surfaces`."""

import ast
import re
from collections.abc import Iterator, Sequence
from functools import partial

from ptoas_check.rules.compile import sorts
from ptoas_check.rules.compile.context import CompileContext, one_or_more
from ptoas_check.rules.errors import Path, fault
from ptoas_check.rules.evaluate import Template
from ptoas_check.rules.schema.surfaces import CallParameter, FunctionModel, SurfaceModel
from ptoas_check.rules.table import full_name
from ptoas_check.rules.versions import FROM, VersionError

_DEFAULT = r"0|[1-9]\d{0,8}|True|False|'\w*'"
_PARAMETER = (
    rf"(?P<name>\*?\w+)(?::(?P<roles>\w+(?:\+\w+)*))?(?P<optional>\?|=(?P<default>{_DEFAULT}))?"
)
# The lanes and element of the result, how many results, and an argument that changes no verdict.
_SPECIAL_ROLES = ("lanes", "element", "results", "_")
_RESULT = {**sorts.ELEMENT_PAIR, "N": sorts.INT}
_CALL = {
    **sorts.ELEMENT_PAIR,
    "G": sorts.GRANULARITY,
    "compiler": sorts.one_of(("pto", "ascend", "any")),
}


def compile_surface(context: CompileContext, language: str) -> SurfaceModel:
    surface, path = context.file.surfaces[language], ("surfaces", language)
    functions: dict[str, list[FunctionModel]] = {}
    with_defaults: dict[str | None, list[FunctionModel]] = {}
    for name, written in surface.written_functions.items():
        for entry, at in one_or_more(written, (*path, "functions", name)):
            step = partial(_function, context, surface, name, entry, at)
            if function := context.problems.attempt(step):
                functions.setdefault(name, []).append(function)
                if function.defaults:
                    with_defaults.setdefault(function.op, []).append(function)
    try:
        context.timeline.enclosing_versions(surface.ptoas.removeprefix(FROM))
    except VersionError as error:
        context.problems.report((*path, "ptoas"), str(error))
    vectorised = surface.vectorised.values()
    context.require(vectorised, surface.written_functions, "function", (*path, "vectorised"))
    expansions = {}
    for index, expansion in enumerate(surface.written_expansions):
        steps = [(full_name(op), to) for step in expansion.steps for op, to in step.items()]
        at = (*path, "expansions", index)
        context.require([op for op, _ in steps], context.rules.ops, "op", at)
        context.elements([expansion.source, expansion.to, *(to for _, to in steps)], at)
        expansions[expansion.source, expansion.to] = steps
    words = {
        name: dict(_words(context, table, (*path, "words", name)))
        for name, table in surface.written_words.items()
    }
    return context.compiled(
        surface,
        path,
        _RESULT,
        functions=functions,
        with_defaults=with_defaults,
        words=words,
        expansions=expansions,
    )


def _words(
    context: CompileContext, table: dict[str, list[str | int | bool]], path: Path
) -> Iterator[tuple[object, Template | int]]:
    """Each of the author's spellings, with the IR's word for it."""
    for word, spellings in table.items():
        meaning = int(word) if word.isdecimal() else context.expressions.template(word, _CALL, path)
        yield from ((spelling, meaning) for spelling in spellings)


def _completed(
    surface: SurfaceModel, entry: FunctionModel, path: Path, seen: Sequence[str] = ()
) -> FunctionModel:
    """The entry, with the keys that it takes from the function that it is `like`."""
    if entry.like is None:
        return entry
    if entry.like in seen or not (written := surface.written_functions.get(entry.like)):
        raise fault(path, f"`like` names `{entry.like}`, which is no function or leads in a circle")
    first = written[0] if isinstance(written, list) else written
    own = {key: getattr(entry, key) for key in (*entry.model_fields_set, "op")}
    return _completed(surface, first, path, (*seen, entry.like)).model_copy(update=own)


def _function(
    context: CompileContext, surface: SurfaceModel, name: str, entry: FunctionModel, path: Path
) -> FunctionModel | None:
    entry = _completed(surface, entry, path)
    namespace, _, bare = name.rpartition(".")
    op = None if entry.declares else full_name(entry.op or (f"pto.{bare}" if namespace else name))
    scalar_op = entry.scalar_op and full_name(entry.scalar_op)
    if not context.require((op, scalar_op), context.rules.ops, "op", path):
        return None
    if entry.takes is None:
        raise fault(path, "give `takes`, or a function that this one is `like`")
    parameters = list(_parameters(entry.takes, (*path, "takes")))
    rule = context.rules.ops.get(op or "")
    signatures = (rule.common, *rule.cases) if rule else ()
    attributes = [key for signature in signatures for key in signature.attributes]
    operands, results = (rule.operands, rule.common.results) if rule else ((), ())
    options = [parameter.name for parameter in parameters if parameter.roles == ("_",)]
    names, roles = [parameter.name for parameter in parameters], [*attributes, *operands]
    used_roles = [role for parameter in parameters for role in parameter.roles]
    for key, used, known, what in (
        ("takes", (entry.only_with, entry.skippable, entry.updates), names, "parameter"),
        ("takes", used_roles, [*_SPECIAL_ROLES, *roles], f"operand or attribute of `{name}`"),
        ("defaults", entry.defaults, attributes, f"attribute of `{name}`"),
        ("words", entry.words, [*roles, *options], "role or `_` parameter"),
        ("words", entry.words.values(), surface.written_words, "table of words"),
        ("closed", entry.closed, entry.words, "key of `words`"),
        ("sets", entry.sets, [*roles, "element"], f"operand or attribute of `{name}`"),
        ("casts", entry.casts, operands, f"operand of `{name}`"),
        ("returns", entry.returns or (), results, f"result of `{name}`"),
    ):
        context.require(used, known, what, (*path, key))
    attribute_sorts = dict.fromkeys(attributes, sorts.ANY)
    readable = dict.fromkeys(operands, sorts.OPERAND) | dict.fromkeys(options, sorts.ANY)
    return context.compiled(
        entry,
        path,
        readable | attribute_sorts | _CALL,
        name=name,
        op=op,
        scalar_op=scalar_op,
        parameters=context.compiled(parameters, path),
        defaults=context.compiled(entry.defaults, (*path, "defaults"), attribute_sorts | _RESULT),
    )


def _parameters(takes: str, path: Path) -> Iterator[CallParameter]:
    positional = True
    for text in map(str.strip, takes.split(",")) if takes else ():
        if text == "*":
            positional = False
        elif parts := re.fullmatch(_PARAMETER, text):
            yield CallParameter(
                name=parts["name"],
                roles=tuple((parts["roles"] or parts["name"].lstrip("*")).split("+")),
                positional=positional,
                optional=bool(parts["optional"]),
                default=ast.literal_eval(parts["default"]) if parts["default"] else None,
            )
        else:
            forms = "`name`, `name:role` or `*`, with or without `?` or a default"
            raise fault(path, f"`{text}` is not {forms}")
