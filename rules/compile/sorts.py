"""Type-checks compiled expressions. The types are called sorts, since `type` means a VMI type."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from ptoas_check.rules.errors import did_you_mean
from ptoas_check.rules.evaluate import Tree
from ptoas_check.rules.table import PATTERN_FIELDS


class Sort(NamedTuple):
    #: The sort's name in messages.
    name: str
    #: For a text: the values that it can have, if they are known.
    values: frozenset[str] | None = None
    #: For a list: the sort of its members.
    item: "Sort | None" = None


ANY, INT, BOOL, TEXT = Sort("anything"), Sort("a number"), Sort("true or false"), Sort("a text")
ELEMENT, GRANULARITY = Sort("an element type"), Sort("a granularity")
SPACE, LAYOUT, CONVERSION = Sort("a memory space"), Sort("a layout"), Sort("a conversion")
DENSE, OPERAND, TILE = Sort("a dense attribute"), Sort("an operand"), Sort("a tile")
_LITERAL = "a quoted name"
ELEMENT_PAIR = {"T": ELEMENT, "U": ELEMENT}
#: The sort of each field of a type.
FIELDS = {
    "lanes": INT,
    "element": ELEMENT,
    "layout": LAYOUT,
    "granularity": GRANULARITY,
    "space": SPACE,
}
#: The types that scalars and physical registers can have, though `elements` lacks them.
UNLISTED = re.compile(r"index|f64|[su]?i(1|64)")


def one_of(values: Iterable[object]) -> Sort:
    return TEXT._replace(values=frozenset(map(str, values)))


def list_of(item: Sort) -> Sort:
    return Sort("a list", item=item)


_OPERAND = {
    "kind": one_of([*PATTERN_FIELDS.keys() - {"any"}, "memref", "other"]),
    "element": ELEMENT,
    "space": SPACE,
    **dict.fromkeys(("value", "count"), INT),
    **dict.fromkeys(("runtime", "all_active"), BOOL),
}
_PROPERTIES: Mapping[str, Mapping[str, Sort]] = {
    ELEMENT.name: {
        "kind": one_of(("int", "float", "other")),
        "sign": one_of(("signed", "unsigned", "signless", "none")),
        **dict.fromkeys(("bits", "packs"), INT),
    },
    GRANULARITY.name: {"bits": INT},
    LAYOUT.name: {
        "kind": TEXT,
        "stray_fields": list_of(TEXT),
        **dict.fromkeys(("factor", "slots", "lane_stride"), INT),
    },
    CONVERSION.name: {
        **dict.fromkeys(("exists", "lowers"), BOOL),
        **dict.fromkeys(("rounding", "saturate", "part"), list_of(TEXT)),
    },
    DENSE.name: {"element": ELEMENT, "size": INT},
    OPERAND.name: _OPERAND,
    TILE.name: {
        **_OPERAND,
        "order": TEXT,
        **dict.fromkeys(("rows", "cols", "valid_rows", "valid_cols", "capacity"), INT),
    },
}
PROPERTIES = tuple({name: None for properties in _PROPERTIES.values() for name in properties})
#: The sorts of each function's arguments, and that of its result.
FUNCTIONS: Mapping[str, tuple[tuple[Sort, ...], Sort]] = {
    "conversion": ((ELEMENT, ELEMENT), CONVERSION),
    "physical_conversion": ((ELEMENT, ELEMENT), CONVERSION),
    "integer": ((TEXT, INT), ELEMENT),
    "remove_prefix": ((TEXT, TEXT), TEXT),
    "exists": ((TEXT,), BOOL),
    "ceil_div": ((INT, INT), INT),
    "len": ((ANY,), INT),
    "max": ((list_of(INT),), INT),
    "min": ((list_of(INT),), INT),
    "number_after": ((TEXT, TEXT), INT),
}


class SortChecker:
    """Finds the sort of a tree, and reports mismatched sorts and undefined quoted names."""

    def __init__(
        self,
        names: Mapping[str, Sort],
        domains: Mapping[Sort, frozenset[str]],
        report: Callable[[str], None],
    ) -> None:
        """`domains` has the names that the file defines for elements, spaces and so on."""
        self._names, self._domains, self._report = names, domains, report

    def expect(self, tree: Tree, wanted: Sort) -> Sort:
        actual = self.sort_of(tree)
        if problem := self._mismatch(actual, wanted):
            self._report(problem)
        return actual

    def sort_of(self, tree: Tree) -> Sort:
        node, *parts = tree
        match node:
            case "constant":
                return _constant(parts[0])
            case "name":
                return self._names.get(parts[0], ANY)
            case "has":
                return BOOL
            case "property":
                return self._property(self.sort_of(parts[1]), parts[0])
            case "list":
                return list_of(self._joined(parts))
            case "if":
                self.expect(parts[0], BOOL)
                return self._joined(parts[1:])
            case "Eq" | "NotEq":
                self.expect(parts[1], self.sort_of(parts[0]))
                return BOOL
            case "In" | "NotIn":
                self.expect(parts[1], list_of(self.sort_of(parts[0])))
                return BOOL
        if node in FUNCTIONS:
            for part, wanted in zip(parts, FUNCTIONS[node][0], strict=True):
                self.expect(part, wanted)
            return FUNCTIONS[node][1]
        is_logic = node in ("And", "Or", "Not")
        for part in parts:
            self.expect(part, BOOL if is_logic else INT)
        return BOOL if is_logic or node in ("Lt", "LtE", "Gt", "GtE") else INT

    def _property(self, owner: Sort, name: str) -> Sort:
        if owner == ANY or (owner.name == _LITERAL and name in _PROPERTIES[ELEMENT.name]):
            return ANY
        known = _PROPERTIES.get(owner.name, {})
        if name not in known:
            others = f"; it has {', '.join(f'`{member}`' for member in known)}" if known else ""
            self._report(f"{owner.name} has no `{name}`{others}")
        if (owner, name) == (LAYOUT, "kind") and LAYOUT in self._domains:
            return one_of(self._domains[LAYOUT])
        return known.get(name, ANY)

    def _joined(self, trees: list[Tree]) -> Sort:
        first, *others = map(self.sort_of, trees)
        for other in others:
            if first.name == other.name == _LITERAL:
                first = first._replace(
                    values=frozenset([*(first.values or ()), *(other.values or ())])
                )
            elif problem := self._mismatch(other, first):
                self._report(problem)
            elif first.name == _LITERAL:
                first = other
        return first

    def _mismatch(self, actual: Sort, wanted: Sort) -> str | None:
        if ANY in (actual, wanted):
            return None
        if actual.item and wanted.item:
            return self._mismatch(actual.item, wanted.item)
        if actual.name == wanted.name:
            return None
        if self._is_text(actual) and self._is_text(wanted):
            if _LITERAL in (actual.name, wanted.name):
                literal, other = (actual, wanted) if actual.name == _LITERAL else (wanted, actual)
                return self._undefined_literal(literal.values or (), other)
            if TEXT.name in (actual.name, wanted.name):
                return None
        return f"it has {actual.name} where {wanted.name} belongs"

    def _is_text(self, sort: Sort) -> bool:
        return sort.name in (TEXT.name, _LITERAL) or sort in (ELEMENT, GRANULARITY, SPACE)

    def _undefined_literal(self, values: Iterable[str], sort: Sort) -> str | None:
        known = sort.values or self._domains.get(sort)
        for value in sorted(values):
            if known and value not in known and not (sort == ELEMENT and UNLISTED.fullmatch(value)):
                what = f"one of {', '.join(sorted(known))}" if sort.values else sort.name
                return f"`{value}` is not {what}{did_you_mean(value, known)}"
        return None


def _constant(value: object) -> Sort:
    if isinstance(value, tuple):
        if value and all(isinstance(member, str) for member in value):
            return list_of(Sort(_LITERAL, frozenset(value)))
        return list_of(INT if value and all(type(member) is int for member in value) else ANY)
    if isinstance(value, str):
        return Sort(_LITERAL, frozenset([value]))
    return ANY if value is None else BOOL if isinstance(value, bool) else INT
