"""The conversion table as a matrix, and how it differs between two versions."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise, product

from ptoas_check.catalogue.document import Block, Heading, Paragraph, Table, quoted
from ptoas_check.rules.table import Conversion, Rules

_NONE = "."


def conversions_page(rules: Rules, versions: Sequence[str]) -> Iterator[Block]:
    """The matrix of the first version, and what each later one changes."""
    version = versions[0]
    groups, modes = _groups(rules, version), _mode_names(rules, version)

    def cell(source: str, result: str) -> str:
        found = rules.conversion(version, source, result)
        if not found.exists:
            return _NONE
        taken = (("r", found.rounding), ("s", found.saturate))
        text = "".join(modes[letter, each] for letter, each in taken if each) or "yes"
        return text if found.lowers else f"{text}?" if found.lowers is None else f"({text})"

    for kind, title in (("float", "floats"), ("int", "integers")):
        columns = [name for name in groups if rules.elements[name]["kind"] == kind]
        rows = [[_label(row, groups), *(cell(row, each) for each in columns)] for row in groups]
        yield Heading(f"Conversions to {title} in PTOAS {version}")
        header = ["From", *(_label(name, groups) for name in columns)]
        yield Table(header, [row for row in rows if set(row[1:]) - {_NONE}])
    legend = [
        (f"`{_NONE}`", "no such conversion"),
        ("`yes`", "it takes no rounding or saturation mode"),
        *((f"`{name}`", _meaning(letter, each)) for (letter, each), name in modes.items()),
        ("`(...)`", "the verifier takes it, but it does not lower"),
        ("`...?`", "whether it lowers is not known"),
        *((_label(n, groups), f"alike: {quoted(all)}") for n, all in groups.items() if all[1:]),
    ]
    yield Table(("Mark", "Meaning"), legend)
    yield from _physical_conversions(rules, version)
    for old, new in pairwise(versions):
        yield from conversion_changes(rules, {old: old, new: new})


def _physical_conversions(rules: Rules, version: str) -> Iterator[Block]:
    results: dict[tuple[str, Conversion], list[str]] = {}
    for source, result in product(rules.elements, repeat=2):
        if (row := rules.physical_conversion(version, source, result)).exists:
            results.setdefault((source, row), []).append(result)
    rows = [
        (
            f"`{source}`",
            *(quoted(each or ()) for each in (listed, row.rounding, row.saturate, row.part)),
        )
        for (source, row), listed in results.items()
    ]
    yield Heading(f"Conversions of `pto.vcvt` in PTOAS {version}")
    yield Table(("From", "To", "`rnd`", "`sat`", "`part`"), rows)


def conversion_changes(rules: Rules, sides: Mapping[str, str]) -> Iterator[Block]:
    """`sides` maps the old and the new name to the rule set that stands for it."""
    old, new = sides
    changed: dict[tuple[str, str], dict[str, list[str]]] = {}
    unknown = 0
    for source, result in product(rules.elements, repeat=2):
        before, after = (rules.conversion(version, source, result) for version in sides.values())
        if before == after:
            continue
        if before._replace(lowers=None) == after._replace(lowers=None) and None in (
            before.lowers,
            after.lowers,
        ):
            unknown += 1
        else:
            by_source = changed.setdefault((_described(before), _described(after)), {})
            by_source.setdefault(source, []).append(result)
    rows = [
        (f"`{source}`", quoted(results), *change)
        for change, by_source in changed.items()
        for source, results in by_source.items()
    ]
    if rows or unknown:
        yield Heading(f"Conversions that change from PTOAS {old} to {new}")
        yield Table(("From", "To", old, new), rows)
    if unknown:
        yield Paragraph(f"For {unknown} other pairs, only one version is known to lower or not to.")


def _groups(rules: Rules, version: str) -> dict[str, list[str]]:
    """Floats that convert alike share a row and a column, under the name of the first."""
    alike: dict[object, list[str]] = {}
    for name, element in rules.elements.items():
        row = tuple(rules.conversion(version, name, other) for other in rules.elements)
        column = tuple(rules.conversion(version, other, name) for other in rules.elements)
        alike.setdefault((element["kind"], element["sign"], row, column), []).append(name)
    return {names[0]: names for names in alike.values()}


def _label(name: str, groups: dict[str, list[str]]) -> str:
    return f"`{name.removeprefix('!pto.')}{'+' if groups[name][1:] else ''}`"


def _mode_names(rules: Rules, version: str) -> dict[tuple[str, tuple[str, ...]], str]:
    found = [rules.conversion(version, *pair) for pair in product(rules.elements, repeat=2)]
    by_letter = {"r": [each.rounding for each in found], "s": [each.saturate for each in found]}
    return {
        (letter, modes): f"{letter}{number}"
        for letter, listed in by_letter.items()
        for number, modes in enumerate(dict.fromkeys(filter(None, listed)), 1)
    }


def _meaning(letter: str, modes: Sequence[str]) -> str:
    return f"{'`rounding` may be' if letter == 'r' else '`saturate` must be'} {quoted(modes)}"


def _described(conversion: Conversion) -> str:
    if not conversion.exists:
        return "does not exist"
    lowers = {True: "lowers", False: "does not lower", None: "may lower"}[conversion.lowers]
    taken = (("r", conversion.rounding), ("s", conversion.saturate))
    return "; ".join([lowers, *(_meaning(letter, modes) for letter, modes in taken if modes)])
