"""Checks a rules file with pydantic, and compiles it to the plain table that the engine reads."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from pydantic import ValidationError

from ptoas_check.rules.compile.layout import compile_flow
from ptoas_check.rules.compile.memory import compile_memory
from ptoas_check.rules.compile.migration import migrate
from ptoas_check.rules.compile.signatures import compile_op, compile_signature, merged_parts
from ptoas_check.rules.compile.target import compile_target
from ptoas_check.rules.compile.vocabulary import Vocabulary
from ptoas_check.rules.errors import Path, RulesError, fault, json_path
from ptoas_check.rules.evaluate import Evaluators
from ptoas_check.rules.schema import file as model
from ptoas_check.rules.schema.surfaces import compile_surfaces
from ptoas_check.rules.table import ENGINE_CODES, FORMAT, PLACEHOLDERS, full_name

_LOWERS = {"holds": True, "absent": False, "unknown": None}


class _Pairs(list[tuple[str, Any]]):
    """A JSON object as written, before a repeated key can hide another."""


def json_schema() -> dict[str, Any]:
    schema = model.RulesFile.model_json_schema(by_alias=True)
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}


def read_json(data: bytes) -> Any:
    try:
        return _without_repeats(json.loads(data, object_pairs_hook=_Pairs), ())
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        raise fault((), f"this is not JSON: {error.msg.lower()} at {where}") from None
    except UnicodeDecodeError:
        raise fault((), "this is not JSON: it is not in UTF-8, UTF-16 or UTF-32") from None
    except (ValueError, RecursionError):
        raise fault((), "this is not a JSON text of usual size and depth") from None


def _without_repeats(value: Any, path: Path) -> Any:
    if isinstance(value, _Pairs):
        found: dict[str, Any] = {}
        for key, item in value:
            if key in found:
                raise fault((*path, key), f"`{key}` is defined twice")
            found[key] = _without_repeats(item, (*path, key))
        return found
    if isinstance(value, list):
        return [_without_repeats(item, (*path, index)) for index, item in enumerate(value)]
    return value


def compile_rules(data: bytes) -> dict[str, Any]:
    """Raises `RulesError` with every fault that does not follow from another."""
    file = _validated(read_json(data))
    words = Vocabulary(file)
    words.require(ENGINE_CODES, file.rules, "rule code, and the engine reports it", ("rules",))
    problems: dict[tuple[str, str], None] = {}

    def attempt(step: Callable[[], Any]) -> Any:
        try:
            return step()
        except RulesError as error:
            problems.update(dict.fromkeys(error.problems))

    table = {
        "versions": {name: file.versions[name].model_dump() for name in words.timeline.versions},
        "releases": {name: release.model_dump() for name, release in file.releases.items()},
        "profiles": file.profiles,
        "targets": tuple(file.targets),
        "constants": file.constants,
        "elements": {name: element.model_dump() for name, element in file.elements.items()},
        "granularities": {name: each.model_dump() for name, each in file.granularities.items()},
        "spaces": {name: space.model_dump() for name, space in file.spaces.items()},
        "sets": words.sets,
        "types": {kind: attempt(partial(_type, words, kind)) for kind in file.types},
        "ops": {
            full_name(key): attempt(partial(compile_op, words, full_name(key), op, ("ops", key)))
            for key, op in file.ops.items()
        },
        "rules": {code: attempt(partial(_rule, words, code)) for code in file.rules},
    }
    table["conversions"] = attempt(partial(_conversions, words, table))
    if not problems:
        table.update(attempt(partial(compile_target, words)) or {})
        table["memory"] = attempt(partial(compile_memory, words, table))
        table["flow"] = attempt(partial(compile_flow, words, table))
        table["surfaces"] = attempt(partial(compile_surfaces, words, table))
    if problems:
        raise RulesError(problems)
    return table


def _validated(document: Any) -> model.RulesFile:
    written = document.get("format") if isinstance(document, dict) else None
    if isinstance(written, int) and written > FORMAT:
        raise fault(("format",), f"format {written} needs a newer ptoas-check; this reads {FORMAT}")
    if written == 1:
        migrate(document)
    try:
        return model.RulesFile.model_validate(document)
    except ValidationError as error:
        raise RulesError(_problems(error, document)) from None


def _problems(error: ValidationError, document: Any) -> Iterator[tuple[str, str]]:
    found = {}
    for each in error.errors():
        # pydantic's paths also name the members of unions, which the file does not have.
        path: Path = ()
        node = document
        for key in each["loc"]:
            if key in node if isinstance(node, dict) else _is_index(key, node):
                path, node = (*path, key), node[key]
        if each["type"] == "missing":
            path = (*path, each["loc"][-1])
        found[path] = each["msg"][0].lower() + each["msg"][1:]
    # Each member of a union that did not fit complains too; the deepest complaint is the real one.
    parents = {path[:length] for path in found for length in range(len(path))}
    return ((json_path(path), problem) for path, problem in found.items() if path not in parents)


def _is_index(key: object, node: object) -> bool:
    return isinstance(node, list) and isinstance(key, int)


def _type(words: Vocabulary, kind: Any) -> dict[str, Any]:
    path = ("types", kind)
    parts = list(merged_parts(words, words.file.types[kind], path))
    signature = compile_signature(words, parts, set(), path)
    if [pattern["kind"] for pattern in signature["operands"].values()] != [kind]:
        raise fault((*path, "in"), f"it must hold one `{kind}` pattern")
    return signature


def _rule(words: Vocabulary, code: str) -> dict[str, Any]:
    rule, path = words.file.rules[code], ("rules", code)
    words.require(rule.profiles or (), words.file.profiles, "profile", (*path, "profiles"))
    templates = {
        f"{key}_template": words.expressions.template(text, (), PLACEHOLDERS, (*path, key))
        for key, text in (("message", rule.message), ("help", rule.help))
    }
    return {"code": code, **rule.model_dump(), **templates}


def _conversions(words: Vocabulary, table: dict[str, Any]) -> dict[str, dict[Any, Any]]:
    """For each rule set, each pair's rounding modes, saturation modes and whether it lowers."""
    evaluators = Evaluators(table["elements"], lambda *_: None)
    pairs: dict[str, dict[Any, Any]] = {version: {} for version in words.timeline.rule_sets}
    for index, row in enumerate(words.file.conversions):
        path = ("conversions", index)
        listed = words.element_pairs(row.source, row.to, path)
        when = evaluators.build(words.expressions.compile(row.when or "True", "TU", path))
        modes = words.members(row.rounding, path), words.members(row.saturate, path)
        facts = row.lowers
        if isinstance(facts, bool):
            facts = dict.fromkeys(words.timeline.versions, facts)
        lowers = words.statuses(facts, (*path, "lowers"))
        held = [(t, u) for t, u in listed if when({"T": t, "U": u})]
        for version in words.versions(row, path):
            entry = (*modes, _LOWERS[lowers[version]])
            for pair in held:
                pairs[version].setdefault(pair, entry)
    distinct = {repr(each): each for each in pairs.values()}
    return {version: distinct[repr(each)] for version, each in pairs.items()}
