"""The page of types: elements, lanes, masks, layouts and memory spaces."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from ptoas_check.catalogue.document import Block, Heading, Paragraph, Table, quoted
from ptoas_check.catalogue.written import Written


def types_page(written: Written) -> Iterator[Block]:
    rules = written.rules
    yield Heading("Registers and masks")
    yield Paragraph(
        "A register is `vreg<NxT>` and a mask is `mask<NxG>`, each with an optional layout. "
        f"In the public profile, `N` is one of {quoted(rules.sets['lanes'])}. "
        f"A granularity `G` is one of {quoted(rules.granularities)}. "
        f"The kinds of layout are {quoted(rules.sets['layouts'])}."
    )
    yield Heading("Element types")
    rows = [(f"`{name}`", str(each["bits"]), _kind(each)) for name, each in rules.elements.items()]
    yield Table(("Element", "Bits", "Kind"), rows)
    yield Heading("Memory spaces")
    rows = [
        (f"`{name}`", space["summary"], quoted(filter(None, space["aliases"])))
        for name, space in rules.spaces.items()
    ]
    yield Table(("Space", "What it is", "Also written"), rows)
    yield Heading("Layouts that the compiler assigns")
    layouts = [(f"`{name}`", words) for name, words in written.file.flow.layouts.items()]
    yield Table(("Layout", "The value is held"), layouts)
    yield Heading("Names that conditions use")
    named = [
        *((f"`{name}`", str(value)) for name, value in rules.constants.items()),
        *((f"`{name}`", quoted(members)) for name, members in written.file.sets.items()),
        *((f"`{name}`", f"`{text}`") for name, text in written.file.terms.items()),
    ]
    yield Table(("Name", "Stands for"), named)


def _kind(element: Mapping[str, Any]) -> str:
    if element["kind"] == "int":
        return f"{element['sign']} integer"
    packed = f", {element['packs']} in each lane" if element["packs"] > 1 else ""
    return f"float, E{element['exponent']}M{element['mantissa']}{packed}"
