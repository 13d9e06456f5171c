"""One language's spelling of VMI, as the rules file gives it."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from ptoas_check.rules.evaluate import Tree
from ptoas_check.rules.table import Rules

LANGUAGES = ("ptodsl", "tilelang")

#: The roles of parameters that are neither operands nor attributes.
LANES, ELEMENT, RESULTS, IGNORED = "lanes", "element", "results", "_"


class Parameter(NamedTuple):
    name: str
    #: One role, or two where the argument may be a pair.
    roles: tuple[str, ...]
    positional: bool
    optional: bool


class Function(NamedTuple):
    """One way to call a function. `rules.schema.surfaces.Function` describes the fields."""

    name: str
    op: str | None
    declares: str | None
    parameters: tuple[Parameter, ...]
    versions: tuple[str, ...]
    only_with: str | None
    scalar_op: str | None
    commutes: bool
    skippable: str | None
    retypes: Mapping[str, str]
    #: Each default's value, and the condition for it.
    defaults: Mapping[str, tuple[Tree, Tree]]

    def parameter(self, role: str) -> Parameter | None:
        for each in self.parameters:
            if role in each.roles:
                return each
        return None


class Surface:
    """`rules.schema.surfaces.Surface` describes the fields."""

    def __init__(self, rules: Rules, language: str) -> None:
        if language not in rules.surfaces:
            known = ", ".join(rules.surfaces)
            raise ValueError(f"the rules know no language `{language}`; choose from {known}")
        table = rules.surfaces[language]
        self.rules = rules
        self.language = language
        self.title: str = table["title"]
        self.tested: list[str] = table["tested"]
        self.dtypes: Mapping[str, str] = table["dtypes"]
        self.memory_dtypes: Mapping[str, str] = table["memory_dtypes"]
        self.literals: Mapping[str, str] = table["literals"]
        self.spaces: Mapping[str, str] = table["spaces"]
        self.tokens: Mapping[str, Mapping[str, str]] = table["tokens"]
        self.ignored: list[str] = table["ignored"]
        self.upper_cased: list[str] = table["upper_cased"]
        self.set_if_named: list[str] = table["set_if_named"]
        self.masks_in_lists: bool = table["masks_in_lists"]
        self.scope_lanes: list[int] = table["scope_lanes"]
        self.vectorised: Mapping[str, str] = table["vectorised"]
        self.differences: Mapping[str, str] = table["differences"]
        self.expansions: Mapping[tuple[str, str], tuple[tuple[str, str], ...]] = table["expansions"]
        self.functions = {
            name: tuple(
                Function(
                    **{**entry, "parameters": tuple(map(Parameter._make, entry["parameters"]))}
                )
                for entry in entries
            )
            for name, entries in table["functions"].items()
        }
        self._counts_packed_numbers: bool = table["counts_packed_numbers"]
        #: The elements of which a lane holds several of the language's numbers.
        self.packed = sorted({e for e in self.dtypes.values() if self.numbers_in_lane(e) > 1})
        self._dtype_names = {element: name for name, element in reversed(table["dtypes"].items())}
        self._space_names = {space: name for name, space in reversed(table["spaces"].items())}

    def dtype_name(self, element: str) -> str | None:
        return self._dtype_names.get(element)

    def space_name(self, space: str) -> str | None:
        return self._space_names.get(space)

    def memory_element(self, dtype: str) -> str | None:
        """What a buffer of this dtype holds."""
        return self.memory_dtypes.get(dtype) or self.dtypes.get(dtype)

    def numbers_in_lane(self, element: str | None) -> int:
        """How many of the language's lanes make one lane of IR."""
        known = self.rules.elements.get(element or "")
        return known["packs"] if known and self._counts_packed_numbers else 1

    def function_for(self, op: str) -> Function | None:
        """The function that builds an op, given its full name."""
        entries = (entry for entries in self.functions.values() for entry in entries)
        return next((entry for entry in entries if entry.op == op), None)


@lru_cache(maxsize=16)
def surface_for(rules: Rules, language: str) -> Surface:
    return Surface(rules, language)


@lru_cache(maxsize=16)
def op_names(rules: Rules) -> frozenset[str]:
    """The functions that build an op, in any language."""
    functions = (each for it in LANGUAGES for each in surface_for(rules, it).functions.items())
    return frozenset(name for name, entries in functions if entries[0].op)
