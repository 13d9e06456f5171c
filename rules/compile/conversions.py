"""Compiles a list of conversions to a table of pairs for each rule set."""

from itertools import product

from ptoas_check.rules.compile.context import CompileContext
from ptoas_check.rules.compile.sorts import ELEMENT, UNLISTED
from ptoas_check.rules.errors import Path
from ptoas_check.rules.evaluate import Evaluators
from ptoas_check.rules.schema.entry import Names

_Modes = tuple[str, ...]
#: A pair's rounding modes, its saturation modes, whether it lowers, and its parts.
Pairs = dict[tuple[str, str], tuple[_Modes, _Modes, bool | None, _Modes]]
_BY_VERSION = ("conversion", "physical_conversion", "exists")
_LOWERS = {"holds": True, "absent": False, "unknown": None}


def compile_conversions(context: CompileContext, key: str) -> dict[str, Pairs]:
    """`key` names the list in the file."""
    elements = {name: element.model_dump() for name, element in context.file.elements.items()}
    evaluators = Evaluators(elements, **dict.fromkeys(_BY_VERSION, lambda *_: None))
    tables: dict[str, Pairs] = {version: {} for version in context.timeline.rule_sets}
    for index, row in enumerate(getattr(context.file, key)):
        path = (key, index)
        listed = product(_elements(context, row.source, path), _elements(context, row.to, path))
        names = dict.fromkeys("TU", ELEMENT)
        when = evaluators.build(context.expressions.condition(row.when or "True", names, path))
        held = [(t, u) for t, u in listed if when({"T": t, "U": u})]
        modes = context.members(row.rounding, path), context.members(row.saturate, path)
        parts = context.members(row.part, path)
        facts = row.lowers
        if isinstance(facts, bool):
            facts = dict.fromkeys(context.timeline.versions, facts)
        lowers = context.statuses(facts, (*path, "lowers"))
        size = sum(map(len, tables.values()))
        version_range = context.version_range(row, path)
        for version in version_range["versions"]:
            entry = (*modes, _LOWERS[lowers[version]], parts)
            for pair in held:
                tables[version].setdefault(pair, entry)
        # A pair that is not known to exist does not make an error, and is not known to lower.
        for version in version_range["unknown_in"]:
            for pair in held:
                tables[version].setdefault(pair, (*modes, None, parts))
        if size == sum(map(len, tables.values())):
            why = "earlier rows decide all its pairs" if held else "it holds no pair"
            context.problems.lint(path, f"this row can never match: {why}")
    distinct = {repr(table): table for table in tables.values()}
    return {version: distinct[repr(table)] for version, table in tables.items()}


def _elements(context: CompileContext, names: Names, path: Path) -> tuple[str, ...]:
    members = context.members(names, path)
    context.elements([name for name in members if not UNLISTED.fullmatch(str(name))], path)
    return members
