"""Compiles `conversions` to a table of pairs for each rule set."""

from __future__ import annotations

from ptoas_check.rules.compile.context import Context
from ptoas_check.rules.compile.sorts import ELEMENT
from ptoas_check.rules.evaluate import Evaluators

#: A pair's rounding modes, its saturation modes, and whether it lowers.
Pairs = dict[tuple[str, str], tuple[tuple[str, ...], tuple[str, ...], bool | None]]
_LOWERS = {"holds": True, "absent": False, "unknown": None}


def compile_conversions(context: Context) -> dict[str, Pairs]:
    elements = {name: element.model_dump() for name, element in context.file.elements.items()}
    evaluators = Evaluators(elements, lambda *_: None, lambda *_: None)
    tables: dict[str, Pairs] = {version: {} for version in context.timeline.rule_sets}
    for index, row in enumerate(context.file.conversions):
        path = ("conversions", index)
        listed = context.element_pairs(row.source, row.to, path)
        names = dict.fromkeys("TU", ELEMENT)
        when = evaluators.build(context.expressions.condition(row.when or "True", names, path))
        held = [(t, u) for t, u in listed if when({"T": t, "U": u})]
        modes = context.members(row.rounding, path), context.members(row.saturate, path)
        facts = row.lowers
        if isinstance(facts, bool):
            facts = dict.fromkeys(context.timeline.versions, facts)
        lowers = context.statuses(facts, (*path, "lowers"))
        size = sum(map(len, tables.values()))
        version_range = context.version_range(row, path)
        for version in version_range["versions"]:
            entry = (*modes, _LOWERS[lowers[version]])
            for pair in held:
                tables[version].setdefault(pair, entry)
        # A pair that is not known to exist does not make an error, and is not known to lower.
        for version in version_range["unknown_in"]:
            for pair in held:
                tables[version].setdefault(pair, (*modes, None))
        if size == sum(map(len, tables.values())):
            why = "earlier rows decide all its pairs" if held else "it holds no pair"
            context.problems.lint(path, f"this row can never match: {why}")
    distinct = {repr(each): each for each in tables.values()}
    return {version: distinct[repr(each)] for version, each in tables.items()}
