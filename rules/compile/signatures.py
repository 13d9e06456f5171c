"""Compiles one op, or one type, from its templates and cases to flat signatures."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ptoas_check.rules.compile.expressions import names_in, nodes
from ptoas_check.rules.compile.vocabulary import Vocabulary
from ptoas_check.rules.errors import Path, fault
from ptoas_check.rules.evaluate import Tree
from ptoas_check.rules.schema import file as model
from ptoas_check.rules.table import ATTRIBUTE_KINDS, PATTERN_FIELDS, PLACEHOLDERS

#: A signature as written, and where. An op is the list of those that it merges.
Part = tuple[model.Signature, Path]

_PATTERN = re.compile(r"(\w+)<([^<>]*)>|[!\w.]+")
_VARIABLE = re.compile(r"[A-Z][A-Z0-9]*")


def compile_op(words: Vocabulary, name: str, op: model.Op, path: Path) -> dict[str, Any]:
    parts = list(merged_parts(words, op, path))
    templates = [part for part, _ in parts if isinstance(part, model.Template)]
    written_cases = [
        (case, (*at, "cases", index))
        for part, at in parts
        if isinstance(part, model.Template)
        for index, case in enumerate(part.cases)
    ]
    case_parts = [[*parts, *merged_parts(words, case, at)] for case, at in written_cases]
    everything = [part for listed in case_parts or [parts] for part in listed]
    operands = {_bare(role): text for part, _ in everything for role, text in part.operands.items()}
    arguments = {*operands, *(_bare(key) for part, _ in everything for key in part.attrs)}
    config = _config_checks(words, name, operands)
    cases = []
    for (case, at), listed in zip(written_cases, case_parts, strict=True):
        signature = compile_signature(words, listed, arguments, at)
        variables = _variables(_patterns(words, parts, "operands"))
        when = words.expressions.compile(
            case.when or "True", {*arguments, *variables}, (*at, "when")
        )
        cases.append({**signature, "when": when, "versions": words.versions(case, at)})
    common = compile_signature(words, [*parts, *config], arguments, None if cases else path)
    signatures = cases or [common]
    untyped = {role: operands.get(role, "") for each in templates for role in each.untyped}
    segments = [tuple(segment) for each in templates for segment in each.segments]
    words.require([*untyped, *sum(segments, ())], operands, "operand", path)
    explain = next((each.explain for each in reversed(templates) if each.explain), None)
    all_active = words.expressions.compile(op.all_active, common["names"], (*path, "all_active"))
    conditions = [check["holds"] for each in signatures for check in each["checks"]]
    return {
        "name": name,
        "summary": op.summary,
        "legacy": op.legacy,
        "versions": words.versions(op, path),
        "operands": tuple(operands),
        "variadic": next((role for role, p in common["operands"].items() if p["repeats"]), None),
        "forms": _forms(words, templates, signatures, arguments, path),
        "untyped": untyped,
        "segments": tuple(segments),
        "explain": explain
        and words.expressions.template(explain, common["names"], (), (*path, "explain")),
        "common": common,
        "cases": tuple(cases),
        "all_active": all_active,
        "valued": valued_operands([all_active, *conditions]),
    }


def merged_parts(
    words: Vocabulary, entry: model.Signature, path: Path, using: tuple[str, ...] = ()
) -> Iterator[Part]:
    for name in entry.use:
        words.require([name], words.file.templates, "template", (*path, "use"))
        if name in using:
            raise fault((*path, "use"), f"`{name}` uses itself")
        template = words.file.templates[name]
        yield from merged_parts(words, template, ("templates", name), (*using, name))
    yield entry, path


def compile_signature(
    words: Vocabulary, parts: Sequence[Part], arguments: set[str], whole: Path | None
) -> dict[str, Any]:
    """`whole` is the path of an op or case that must infer its results; `None` for a mere base."""
    parts = list({id(part): (part, at) for part, at in parts}.values())
    operands, results = _patterns(words, parts, "operands"), _patterns(words, parts, "results")
    attributes = {
        _bare(key): (_domain(words, domain, (*at, "attrs", key)), key.endswith("?"))
        for part, at in parts
        for key, domain in part.attrs.items()
    }
    derived = [name for part, _ in parts for name in (*part.let, *part.infer)]
    names = {*arguments, *operands, *results, *attributes, *derived, "NO_LAYOUT"}
    names |= {*_variables(operands), *_variables(results)}

    def bindings(key: str) -> tuple[Any, ...]:
        trees = {
            name: words.expressions.compile(text, names, (*at, key, name))
            for part, at in parts
            for name, text in getattr(part, key).items()
        }
        return tuple((name, tree, names_in(tree)) for name, tree in trees.items())

    given = tuple(name for part, _ in parts for name in part.given)
    if whole:
        words.require(given, _variables(results), "variable of a result", (*whole, "given"))
        _require_inferable(results, {*_variables(operands), *derived, *given}, whole)
    return {
        "operands": operands,
        "results": results,
        "attributes": attributes,
        "given": given,
        "lets": bindings("let"),
        "defaults": bindings("infer"),
        "checks": tuple(
            _check(words, code, check, names, at)
            for part, path in parts
            for code, check, at in _written_checks(part, path)
        ),
        "names": tuple(sorted(names)),
    }


def _bare(key: str) -> str:
    return key.rstrip("?*")


def _patterns(words: Vocabulary, parts: Sequence[Part], side: str) -> dict[str, dict[str, Any]]:
    json_key = "in" if side == "operands" else "out"
    return {
        _bare(role): _pattern(words, role, text, (*at, json_key, role))
        for part, at in parts
        for role, text in getattr(part, side).items()
    }


def _pattern(words: Vocabulary, role: str, text: str, path: Path) -> dict[str, Any]:
    found = _PATTERN.fullmatch(text.replace(" ", ""))
    if not found:
        raise fault(path, f"`{text}` is not a pattern")
    kind, arguments = (found[1], found[2].split(",")) if found[1] else ("scalar", [found[0]])
    words.require([kind], PATTERN_FIELDS, "kind of type", path)
    fields = PATTERN_FIELDS[kind]
    if len(arguments) != len(fields):
        raise fault(path, f"a `{kind}` pattern has these parts: {', '.join(fields)}")
    variables, fixed = [], []
    for field, argument in zip(fields, arguments, strict=True):
        if _VARIABLE.fullmatch(argument):
            variables.append((field, argument))
            continue
        if field == "element" and kind != "scalar":
            words.require([argument], words.file.elements, "element type", path)
        fixed.append((field, int(argument) if argument.isdigit() else argument))
    return {
        "text": text,
        "kind": kind,
        "variables": tuple(variables),
        "fixed": tuple(fixed),
        "optional": role.endswith(("?", "*")),
        "repeats": role.endswith("*"),
    }


def _variables(patterns: dict[str, dict[str, Any]]) -> set[str]:
    return {name for pattern in patterns.values() for _, name in pattern["variables"]}


def _require_inferable(results: dict[str, dict[str, Any]], bound: set[str], path: Path) -> None:
    for role, pattern in results.items():
        for field, name in pattern["variables"]:
            # A layout that nothing sets is left for the compiler to assign.
            if name not in bound and field != "layout":
                raise fault(
                    (*path, "out", role),
                    f"`{name}` cannot be inferred: bind it in `in`, `let` or `infer`, "
                    "or list it in `given`",
                )


def _domain(words: Vocabulary, domain: str | list[str], path: Path) -> str | tuple[str, ...]:
    if isinstance(domain, str) and not domain.startswith("@"):
        words.require([domain], ATTRIBUTE_KINDS, "kind of attribute", path)
        return domain
    return words.members(domain, path)


def _written_checks(part: model.Signature, path: Path) -> Iterator[tuple[str, model.Check, Path]]:
    for code, written in part.require.items():
        at = (*path, "require", code)
        listed = written if isinstance(written, list) else [written]
        for index, check in enumerate(listed):
            whole = model.Check(that=check) if isinstance(check, str) else check
            yield code, whole, (*at, index) if listed is written else at


def _check(
    words: Vocabulary, code: str, check: model.Check, names: set[str], path: Path
) -> dict[str, Any]:
    file, expressions = words.file, words.expressions
    words.require([code], file.rules, "rule code", path)
    words.require(check.targets or (), file.targets, "target", path)
    words.require(check.surfaces or (), ["ir", *file.surfaces], "surface", path)
    that = expressions.compile(check.that, names, path)
    when = check.when and expressions.compile(check.when, names, (*path, "when"))
    reads = names_in(that)
    subject = check.on or next(iter(reads), None)
    if subject is None:
        raise fault(path, "the condition names nothing, so `on` must say what is at fault")
    words.require([subject, *(check.repair or ())], names, "name", path)
    texts = {
        key: text and expressions.template(text, names, PLACEHOLDERS, (*path, key))
        for key, text in (("detail", check.detail), ("help", check.help))
    }
    return {
        "code": code,
        "text": f"{check.that}, when {check.when}" if check.when else check.that,
        "holds": ("or", ("not", when), that) if when else that,
        "reads": (*reads, *(names_in(when) if when else ())),
        "subject": subject,
        "stage": check.stage or file.rules[code].stage,
        "profiles": file.rules[code].profiles,
        "versions": words.versions(check, path),
        "targets": check.targets,
        "surfaces": check.surfaces,
        "repair": check.repair,
        **texts,
    }


def _config_checks(words: Vocabulary, op: str, operands: dict[str, str]) -> list[Part]:
    """An operand that goes into a config word must fit its field."""
    checks: list[str | model.Check] = [
        model.Check(
            that=f"0 <= {name}.value < {1 << field.bits}",
            detail=f"its field has {field.bits} bits, and {{{name}.value}} does not fit",
        )
        for name, field in words.file.config_fields.get(op, {}).items()
        if name in operands
    ]
    part = model.Signature(require={"config-field": checks})
    return [(part, ("config_fields", op))] if checks else []


def valued_operands(trees: Iterable[Tree]) -> tuple[str, ...]:
    """The operands of which `trees` read more than the type."""
    return tuple(
        {
            node[2][1]: None
            for tree in trees
            for node in nodes(tree)
            if node[0] == "property" and node[1] in ("value", "runtime", "all_active", "room")
        }
    )


def _forms(
    words: Vocabulary,
    templates: list[model.Template],
    signatures: list[dict[str, Any]],
    arguments: set[str],
    path: Path,
) -> tuple[dict[str, Any], ...]:
    texts = next((each.syntax for each in reversed(templates) if each.syntax is not None), None)
    if texts is None:
        texts = list(dict.fromkeys(text for each in signatures for text in _plain_lists(each)))
    forms = []
    for text in texts:
        body, _, selector = text.removesuffix("}").partition(" {")
        literal = re.search(r"\[?'(\w+)'\]?", body)
        shape = re.sub(r"\[?'\w+'\]?", "#", body)
        roles = re.findall(r"\w+\b(?!\()", shape)
        named = [*roles, *filter(None, (selector, literal and literal[1]))]
        words.require(named, arguments, "operand or attribute", (*path, "syntax"))
        forms.append(
            {
                "text": text,
                "shape": "".join(re.sub(r"\w+\b(?!\()", "%", shape).split()),
                "roles": tuple(roles),
                "selector": selector or None,
                "literal": literal and literal[1],
            }
        )
    return tuple(forms)


def _plain_lists(signature: dict[str, Any]) -> Iterator[str]:
    roles = list(signature["operands"])
    required = sum(not pattern["optional"] for pattern in signature["operands"].values())
    return (", ".join(roles[:count]) for count in range(required, len(roles) + 1))
