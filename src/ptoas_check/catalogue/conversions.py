"""The conversion table as a matrix, and how it differs between two versions."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise, product

from ptoas_check.catalogue.document import Block, Heading, Table, quoted
from ptoas_check.rules.table import Conversion, Rules

_NONE = "."
_MARKS = {True: "{}", False: "({})", None: "{}?"}
_LOWERS = {True: "lowers", False: "does not lower", None: "may lower"}


def conversions_page(rules: Rules, versions: Sequence[str]) -> Iterator[Block]:
    """The matrix of the first version, and what each later one changes."""
    yield from _matrix(rules, version := versions[0])

    def physical(source: str, result: str) -> tuple[str, ...]:
        row = rules.physical_conversion(version, source, result)
        modes = (row.rounding, row.saturate, row.part) if row.exists else ()
        return tuple(quoted(listed or ()) for listed in modes)

    yield Heading(f"Conversions of `pto.vcvt` in PTOAS {version}")
    yield Table(("From", "To", "`rnd`", "`sat`", "`part`"), _rows(rules, physical))
    for old, new in pairwise(versions):
        yield from conversion_changes(rules, {old: old, new: new})


def conversion_changes(rules: Rules, sides: Mapping[str, str]) -> Iterator[Block]:
    """Lists the conversions that change. `sides` maps the old and the new name to a rule set."""
    old, new = sides
    unknown = []

    def change(source: str, result: str) -> tuple[str, ...]:
        before, after = (rules.conversion(version, source, result) for version in sides.values())
        if before == after:
            return ()
        if before._replace(lowers=None) == after or after._replace(lowers=None) == before:
            unknown.append((source, result))
            return ()
        return _described(before), _described(after)

    if (rows := _rows(rules, change)) or unknown:
        yield Heading(f"Conversions that change from PTOAS {old} to {new}")
        yield Table(("From", "To", old, new), rows)
    if unknown:
        yield f"For {len(unknown)} other pairs, only one version is known to lower or not to."


def _rows(rules: Rules, cells: Callable[[str, str], tuple[str, ...]]) -> list[tuple[str, ...]]:
    """A row for each pair that has cells. The results of one source share a row if they can."""
    results: dict[tuple[str, ...], list[str]] = {}
    for source, result in product(rules.elements, repeat=2):
        if row := cells(source, result):
            results.setdefault((f"`{source}`", *row), []).append(result)
    return [(source, quoted(listed), *row) for (source, *row), listed in results.items()]


def _matrix(rules: Rules, version: str) -> Iterator[Block]:
    table = {pair: rules.conversion(version, *pair) for pair in product(rules.elements, repeat=2)}
    marks: dict[str, str] = {}
    for kind in ("rounding", "saturate"):
        texts = dict.fromkeys(filter(None, (_modes(row).get(kind) for row in table.values())))
        marks |= {text: f"{kind[0]}{number}" for number, text in enumerate(texts, 1)}

    def cell(source: str, result: str) -> str:
        row = table[source, result]
        text = "".join(marks[modes] for modes in _modes(row).values()) or "yes"
        return _MARKS[row.lowers].format(text) if row.exists else _NONE

    # Floats that convert alike share a row and a column, under the name of the first.
    alike: dict[object, list[str]] = {}
    for name, element in rules.elements.items():
        conversions = ((table[name, other], table[other, name]) for other in rules.elements)
        alike.setdefault((element.kind, element.sign, *conversions), []).append(name)
    labels = {names[0]: _label(names) for names in alike.values()}
    for kind, title in (("float", "floats"), ("int", "integers")):
        columns = [name for name in labels if rules.elements[name].kind == kind]
        rows = [[labels[row], *(cell(row, column) for column in columns)] for row in labels]
        yield Heading(f"Conversions to {title} in PTOAS {version}")
        header = ["From", *(labels[name] for name in columns)]
        yield Table(header, [row for row in rows if set(row[1:]) - {_NONE}])
    legend = [
        (f"`{_NONE}`", "no such conversion"),
        ("`yes`", "it takes no rounding or saturation mode"),
        *((f"`{mark}`", text) for text, mark in marks.items()),
        ("`(...)`", "the verifier takes it, but it does not lower"),
        ("`...?`", "whether it lowers is not known"),
        *((_label(names), f"alike: {quoted(names)}") for names in alike.values() if names[1:]),
    ]
    yield Table(("Mark", "Meaning"), legend)


def _label(names: list[str]) -> str:
    return f"`{names[0].removeprefix('!pto.')}{'+' if names[1:] else ''}`"


def _modes(conversion: Conversion) -> dict[str, str]:
    """A sentence for each kind of mode that a conversion takes."""
    taken = ("rounding", "may", conversion.rounding), ("saturate", "must", conversion.saturate)
    return {kind: f"`{kind}` {verb} be {quoted(modes)}" for kind, verb, modes in taken if modes}


def _described(conversion: Conversion) -> str:
    facts = [_LOWERS[conversion.lowers], *_modes(conversion).values()]
    return "; ".join(facts) if conversion.exists else "does not exist"
