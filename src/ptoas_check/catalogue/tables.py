"""The rules as JSON for other programs, with every template, set and range spelt out."""

import json
from collections.abc import Iterator, Mapping
from itertools import product
from typing import Any

from ptoas_check.catalogue.ops import OTHERWISE
from ptoas_check.rules.table import Check, Conversion, OpRule, Pattern, Rules, Signature

EXPORT_VERSION = 1
_TABLES = ("versions", "profiles", "targets", "constants", "elements", "granularities", "spaces")
_CHECK_FIELDS = ("code", "text", "stage", "profiles", "targets", "surfaces", "compilers")
_RULE_FIELDS = ("stage", "summary", "message", "help", "settings", "passes", "fails")


def every_conversion(rules: Rules) -> Iterator[tuple[str, str, str, Conversion]]:
    """Each version, source and result that has a conversion."""
    for key in product(rules.versions, rules.elements, rules.elements):
        if (conversion := rules.conversion(*key)).exists:
            yield *key, conversion


def as_json(rules: Rules) -> str:
    document = {
        "version": EXPORT_VERSION,
        **_fields(rules, *_TABLES, "sets", "releases", "terms"),
        "conversions": [
            {"ptoas": version, "from": source, "to": result}
            | _fields(conversion, "rounding", "saturate", "lowers")
            for version, source, result, conversion in every_conversion(rules)
        ],
        "ops": {name: _op(op, rules) for name, op in rules.ops.items()},
        "rules": {code: _fields(rule, *_RULE_FIELDS) for code, rule in rules.by_code.items()},
    }
    return json.dumps(document, indent=1, default=_entry) + "\n"


def _fields(owner: object, *names: str) -> dict[str, Any]:
    return {name: getattr(owner, name) for name in names}


def _entry(entry: object) -> dict[str, Any]:
    """An entry of a table, without its rule sets, which are internal."""
    return _fields(entry, *(name for name in vars(entry) if name not in ("versions", "unknown_in")))


def _range(entry: OpRule | Signature | Check, rules: Rules) -> dict[str, list[str]]:
    by_status: dict[str, list[str]] = {"holds": [], "unknown": [], "absent": []}
    for name in rules.versions:
        by_status[rules.timeline.status(name, entry.versions, entry.unknown_in)].append(name)
    return {"versions": by_status["holds"], "unknown_in": by_status["unknown"]}


def _op(op: OpRule, rules: Rules) -> dict[str, Any]:
    return {
        **_fields(op, "summary", "legacy"),
        **_range(op, rules),
        "syntax": [str(form) for form in op.assembly.forms],
        "cases": [_case(signature, op, rules) for signature in op.signatures],
    }


def _case(case: Signature, op: OpRule, rules: Rules) -> dict[str, Any]:
    return {
        "when": None if case.when == OTHERWISE else case.when,
        **_range(case if case.when else op, rules),
        "operands": _patterns(case.operands),
        "attributes": {
            name: {"kind" if isinstance(domain, str) else "values": domain, "optional": optional}
            for name, (domain, optional) in case.attributes.items()
        },
        "results": _patterns(case.results),
        "requires": [
            _fields(check, *_CHECK_FIELDS) | _range(check, rules) for check in case.checks
        ],
    }


def _patterns(patterns: Mapping[str, Pattern]) -> dict[str, Any]:
    return {
        role: {"pattern": pattern.text, **_fields(pattern, "optional", "repeats")}
        for role, pattern in patterns.items()
    }
