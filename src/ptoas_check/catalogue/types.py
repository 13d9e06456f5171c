"""The page of types: elements, lanes, masks, layouts and memory spaces."""

from collections.abc import Iterator

from ptoas_check.catalogue.document import Block, Heading, Paragraph, Table, quoted
from ptoas_check.catalogue.ops import only_in
from ptoas_check.catalogue.source import RulesSource
from ptoas_check.rules.table import ElementEntry, Rules


def types_page(source: RulesSource) -> Iterator[Block]:
    rules = source.rules
    yield Heading("Registers and masks")
    yield Paragraph(
        "A register is `vreg<NxT>` and a mask is `mask<NxG>`, each with an optional layout. "
        f"In the public profile, `N` is one of {quoted(rules.sets['lanes'])}. "
        f"A granularity `G` is one of {quoted(rules.granularities)}. "
        f"The kinds of layout are {quoted(rules.sets['layouts'])}."
    )
    yield Heading("Element types")
    rows = [
        (f"`{name}`", str(each["bits"]), _kind(each), _where(name, rules))
        for name, each in rules.elements.items()
    ]
    yield Table(("Element", "Bits", "Kind", "Only for"), rows)
    yield Heading("Memory spaces")
    rows = [
        (f"`{name}`", space["summary"], quoted(filter(None, space["aliases"])), _where(name, rules))
        for name, space in rules.spaces.items()
    ]
    yield Table(("Space", "What it is", "Also written", "Only for"), rows)
    yield Heading("Layouts that the compiler assigns")
    layouts = [(f"`{each.name}`", each.summary) for each in source.file.layout.layouts]
    yield Table(("Layout", "The value is held"), layouts)
    yield Heading("Names that conditions use")
    named = [
        *((f"`{name}`", str(value)) for name, value in rules.constants.items()),
        *((f"`{name}`", quoted(members)) for name, members in source.file.sets.items()),
        *((f"`{name}`", f"`{text}`") for name, text in source.file.terms.items()),
    ]
    yield Table(("Name", "Stands for"), named)


def _where(name: str, rules: Rules) -> str:
    exists = {version: rules.exists(version, name) for version in rules.timeline.rule_sets}
    holds, unknown = (
        [each for each in exists if exists[each] is answer] for answer in (True, None)
    )
    return "".join(only_in(holds, rules, unknown))


def _kind(element: ElementEntry) -> str:
    if element["kind"] == "int":
        return f"{element['sign']} integer"
    packed = f", {element['packs']} in each lane" if element["packs"] > 1 else ""
    return f"float, E{element['exponent']}M{element['mantissa']}{packed}"
