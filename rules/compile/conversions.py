"""Compiles a list of conversions to a table of pairs."""

from functools import partial
from itertools import product

from ptoas_check.rules.compile.context import CompileContext
from ptoas_check.rules.compile.sorts import ELEMENT_PAIR, UNLISTED
from ptoas_check.rules.errors import Path
from ptoas_check.rules.schema.entry import Names
from ptoas_check.rules.schema.file import ConversionModel
from ptoas_check.rules.table import Conversion

#: The conversion of one pair in each rule set that has it.
_ByVersion = dict[str, Conversion]


def compile_conversions(context: CompileContext, key: str) -> dict[tuple[str, str], _ByVersion]:
    """`key` names the list in the file."""
    table: dict[tuple[str, str], _ByVersion] = {}
    for index, row in enumerate(getattr(context.file, key)):
        path = (key, index)
        listed = product(_elements(context, row.source, path), _elements(context, row.to, path))
        when = context.expressions.condition(row.when or "True", ELEMENT_PAIR, path)
        pairs = [(source, to) for source, to in listed if when({"T": source, "U": to})]
        by_version = _by_version(context, row, path)
        if all(by_version.keys() <= table.get(pair, {}).keys() for pair in pairs):
            why = "earlier rows decide all its pairs" if pairs else "it holds no pair"
            context.problems.lint(path, f"this row can never match: {why}")
        for pair in pairs:
            table[pair] = by_version | table[pair] if pair in table else by_version
    return table


def _by_version(context: CompileContext, row: ConversionModel, path: Path) -> _ByVersion:
    words = partial(context.words, path=path)
    conversion = Conversion(True, words(row.rounding), words(row.saturate), part=words(row.part))
    forms = {lowers: conversion._replace(lowers=lowers) for lowers in (True, False)}
    facts = row.lowers
    if isinstance(facts, bool):
        facts = dict.fromkeys(context.timeline.versions, facts)
    lowers, may_lower = context.rule_sets(facts, (*path, "lowers"))
    exists, may_exist = context.versions(row, path)
    # A pair that is not known to exist does not make an error, and is not known to lower.
    known = {version: forms[version in lowers] for version in exists if version not in may_lower}
    return dict.fromkeys((*exists, *may_exist), conversion) | known


def _elements(context: CompileContext, names: Names, path: Path) -> tuple[str, ...]:
    members = context.members(names, path)
    context.elements([name for name in members if not UNLISTED.fullmatch(str(name))], path)
    return members
