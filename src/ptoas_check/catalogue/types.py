"""The page of types: elements, lanes, masks, layouts and memory spaces."""

from collections.abc import Iterator

from ptoas_check.catalogue.document import Block, Heading, Table, quoted
from ptoas_check.catalogue.ops import meanings, only_in
from ptoas_check.rules.schema.file import ElementModel, SpaceModel
from ptoas_check.rules.table import Rules


def types_page(rules: Rules) -> Iterator[Block]:
    def where(entry: ElementModel | SpaceModel) -> str:
        return only_in(rules, entry.versions, entry.unknown_in)

    yield Heading("Registers and masks")
    yield (
        "A register is `vreg<NxT>` and a mask is `mask<NxG>`, each with an optional layout. "
        f"In the public profile, `N` is one of {quoted(rules.sets['lanes'])}. "
        f"A granularity `G` is one of {quoted(rules.granularities)}. "
        f"The kinds of layout are {quoted(rules.sets['layouts'])}."
    )
    yield Heading("Element types")
    rows = [
        (f"`{name}`", str(element.bits), _kind(element), where(element))
        for name, element in rules.elements.items()
    ]
    yield Table(("Element", "Bits", "Kind", "Only for"), rows)
    yield Heading("Memory spaces")
    rows = [
        (f"`{name}`", space.summary, quoted(filter(None, space.aliases)), where(space))
        for name, space in rules.spaces.items()
    ]
    yield Table(("Space", "What it is", "Also written", "Only for"), rows)
    yield Heading("Layouts that the compiler assigns")
    layouts = [(f"`{layout.name}`", layout.summary) for layout in rules.layout.layouts]
    yield Table(("Layout", "The value is held"), layouts)
    yield Heading("Names that conditions use")
    named = [(f"`{name}`", text) for name, text in meanings(rules).items()]
    yield Table(("Name", "Stands for"), named)


def _kind(element: ElementModel) -> str:
    if element.kind == "int":
        return f"{element.sign} integer"
    packed = f", {element.packs} in each lane" if element.packs > 1 else ""
    return f"float, E{element.exponent}M{element.mantissa}{packed}"
