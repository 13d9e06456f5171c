"""The overview of a rules file, and its whole reference."""

from collections.abc import Iterator
from itertools import product

from ptoas_check.catalogue.codes import code_list, code_page
from ptoas_check.catalogue.conversions import conversions_page
from ptoas_check.catalogue.document import Block, Heading, Table, quoted
from ptoas_check.catalogue.ops import op_list, op_page
from ptoas_check.catalogue.types import types_page
from ptoas_check.catalogue.versions import version_list
from ptoas_check.rules.table import Rules
from ptoas_check.validator.settings import Settings

_NOTATION = (
    "Examples are in shorthand: `vadd` is `pto.vmi.vadd`, `vreg` is `!pto.vmi.vreg`, and `%c8` "
    "is the index 8. In a pattern such as `vreg<N,T,L>`, the capitals stand for the lane count, "
    "element type and layout; one capital has one value throughout an op."
)


def overview(rules: Rules) -> Iterator[Block]:
    ops, oldest = rules.ops.values(), next(iter(rules.versions))
    pairs = sum(rules.conversion(oldest, *p).exists for p in product(rules.elements, repeat=2))
    yield (
        f"{len(ops)} ops ({sum(op.legacy for op in ops)} of them legacy), {len(rules.codes)} "
        f"rules, {len(rules.elements)} element types and {pairs} conversions, for the targets "
        f"{quoted(rules.targets)}. The public lane counts are {quoted(rules.sets['lanes'])}."
    )
    yield version_list(rules)
    yield Table(("Profile", "For"), [(f"`{name}`", text) for name, text in rules.profiles.items()])


def reference(rules_path: str | None) -> Iterator[Block]:
    settings = Settings(rules=rules_path)
    rules = settings.load_rules()
    yield Heading("Rule reference", 1)
    yield (
        "Generated from the rules file. In a checkout, `python -m ptoas_check.catalogue` writes "
        "this page again. `ptoas-check rules` prints the same pages in a terminal."
    )
    yield from overview(rules)
    yield _NOTATION
    yield Heading("Types", 2)
    yield from types_page(rules)
    yield Heading("Conversions", 2)
    yield from conversions_page(rules, list(rules.versions))
    yield Heading("Rules", 2)
    yield code_list(rules)
    for rule in rules.by_code.values():
        yield from code_page(rule, rules, rules_path)
    current = [op for op in rules.ops.values() if not op.legacy]
    yield Heading("Ops", 2)
    yield op_list(current, rules)
    for op in current:
        yield from op_page(op, settings)
    yield Heading("Legacy ops", 2)
    yield "The compiler makes these. `ptoas-check rules show OP` prints their rules."
    yield op_list((op for op in rules.ops.values() if op.legacy), rules)
