"""The rules as JSON for other programs, with every template, set and range spelt out."""

import json
from collections.abc import Iterator
from itertools import product
from typing import Any

from ptoas_check.catalogue.ops import every_op
from ptoas_check.catalogue.source import CaseText, RulesSource
from ptoas_check.rules.table import Check, Conversion, OpRule, Pattern, Rules, Signature

EXPORT_VERSION = 1
_CHECK_FIELDS = ("code", "text", "stage", "profiles", "targets", "surfaces", "compilers")
_RULE_FIELDS = ("stage", "summary", "message", "help", "settings", "passes", "fails")


def every_conversion(rules: Rules) -> Iterator[tuple[str, str, str, Conversion]]:
    """Each version, source and result that has a conversion."""
    for key in product(rules.versions, rules.elements, rules.elements):
        if (conversion := rules.conversion(*key)).exists:
            yield *key, conversion


def as_json(source: RulesSource) -> str:
    rules = source.rules
    shared = ("versions", "profiles", "targets", "constants", "elements", "granularities", "spaces")
    document = {
        "version": EXPORT_VERSION,
        **_fields(rules, (*shared, "sets", "releases")),
        "terms": source.file.terms,
        "conversions": [
            {"ptoas": version, "from": source, "to": result}
            | _fields(conversion, ("rounding", "saturate", "lowers"))
            for version, source, result, conversion in every_conversion(rules)
        ],
        "ops": {op.name: _op(op, source) for op in every_op(rules)},
        "rules": {code: _fields(rules.rule(code), _RULE_FIELDS) for code in rules.codes},
    }
    return json.dumps(document, indent=1) + "\n"


def _fields(owner: object, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: getattr(owner, name) for name in names}


def _range(entry: OpRule | Signature | Check, rules: Rules) -> dict[str, list[str]]:
    statuses = {
        name: rules.timeline.status(name, entry.versions, entry.unknown_in)
        for name in rules.versions
    }
    return {
        key: [name for name in statuses if statuses[name] == status]
        for key, status in (("versions", "holds"), ("unknown_in", "unknown"))
    }


def _op(op: OpRule, source: RulesSource) -> dict[str, Any]:
    shared, *cases = source.definitions(op)
    pairs = zip(op.signatures, cases or [shared], strict=True)
    return {
        **_fields(op, ("summary", "legacy")),
        **_range(op, source.rules),
        "syntax": [str(form) for form in op.assembly.forms],
        "cases": [_case(signature, each, op, source.rules) for signature, each in pairs],
    }


def _case(signature: Signature, definition: CaseText, op: OpRule, rules: Rules) -> dict[str, Any]:
    return {
        "when": definition.when,
        **_range(signature if signature.when else op, rules),
        "operands": {role: _pattern(each) for role, each in signature.operands.items()},
        "attributes": {
            name: {"kind" if isinstance(domain, str) else "values": domain, "optional": optional}
            for name, (domain, optional) in signature.attributes.items()
        },
        "results": {role: _pattern(each) for role, each in signature.results.items()},
        "requires": [
            _fields(check, _CHECK_FIELDS) | _range(check, rules) for check in signature.checks
        ],
    }


def _pattern(pattern: Pattern) -> dict[str, Any]:
    return {"pattern": pattern.text, **_fields(pattern, ("optional", "repeats"))}
