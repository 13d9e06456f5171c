"""One language's functions and names, as the rules file gives them."""

from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from ptoas_check.rules.evaluate import Evaluator, Tree
from ptoas_check.rules.table import Rules, Template

LANGUAGES = ("ptodsl", "tilelang")

#: The roles of parameters that are neither operands nor attributes.
LANES, ELEMENT, RESULTS, IGNORED = "lanes", "element", "results", "_"
MASK, OFFSET = "mask", "offset"
_BITS: Tree = ("property", "bits", ("name", "T"))


class CallParameter(NamedTuple):
    name: str
    #: One role, or several where the argument may be a tuple.
    roles: tuple[str, ...]
    positional: bool
    optional: bool
    #: The default value in Python.
    default: int | str | None


class SurfaceFunction(NamedTuple):
    """One way to call a function. `rules.schema.surfaces.FunctionModel` describes the fields."""

    name: str
    op: str | None
    declares: str | None
    parameters: tuple[CallParameter, ...]
    versions: tuple[str, ...]
    only_with: str | None
    scalar_op: str | None
    commutes: bool
    skippable: str | None
    retypes: Mapping[str, str]
    #: Each default's value, and the condition for it.
    defaults: Mapping[str, tuple[Tree, Tree]]
    when: Tree | None
    words: Mapping[str, str]
    closed: list[str]
    folds_case: bool
    sets: Mapping[str, tuple[Tree, Tree]]
    casts: Mapping[str, Tree]
    literals: Mapping[str, Tree]
    converts_scalars: bool
    fits_uncast: Tree | None
    all_lanes: Tree | None
    merged_lanes: Tree | None
    returns: list[str] | None
    updates: str | None

    def parameter(self, role: str) -> CallParameter | None:
        for parameter in self.parameters:
            if role in parameter.roles:
                return parameter
        return None


class Surface:
    """`rules.schema.surfaces.SurfaceModel` describes the fields."""

    def __init__(self, rules: Rules, language: str) -> None:
        if language not in rules.surfaces:
            known = ", ".join(rules.surfaces)
            raise ValueError(f"the rules know no language `{language}`; choose from {known}")
        table = rules.surfaces[language]
        self.rules = rules
        self.language = language
        self.title: str = table["title"]
        self.tested: list[str] = table["tested"]
        self.ptoas: str = table["ptoas"]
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
        #: For each table of words, the IR's word for each of the author's.
        self.words: Mapping[str, Mapping[object, Template | int]] = table["words"]
        self.functions = {
            name: tuple(map(_function, entries)) for name, entries in table["functions"].items()
        }
        self._evaluators: dict[int, Evaluator] = {}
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

    def bits(self, element: str | None) -> int | None:
        """The width of an element, if it has one."""
        return self.evaluator(_BITS)({"T": element}) or None

    def numbers_in_lane(self, element: str | None) -> int:
        """How many of the language's lanes make one lane of IR."""
        known = self.rules.elements.get(element or "")
        return known["packs"] if known and self._counts_packed_numbers else 1

    def functions_for(self, op: str) -> Iterator[SurfaceFunction]:
        """The entries that build an op, given its full name."""
        return (entry for entries in self.functions.values() for entry in entries if entry.op == op)

    def function_for(self, op: str) -> SurfaceFunction | None:
        return next(self.functions_for(op), None)

    def evaluator(self, tree: Tree) -> Evaluator:
        """The compiled form of one of this surface's expressions."""
        if id(tree) not in self._evaluators:
            self._evaluators[id(tree)] = self.rules.evaluators.build(tree)
        return self._evaluators[id(tree)]


def _function(entry: Mapping[str, Any]) -> SurfaceFunction:
    return SurfaceFunction(
        **{**entry, "parameters": tuple(map(CallParameter._make, entry["parameters"]))}
    )


@lru_cache(maxsize=16)
def surface_for(rules: Rules, language: str) -> Surface:
    return Surface(rules, language)


@lru_cache(maxsize=16)
def op_names(rules: Rules) -> frozenset[str]:
    """The functions that build an op, in any language."""
    tables = (rules.surfaces[language]["functions"] for language in LANGUAGES)
    return frozenset(name for table in tables for name in table if table[name][0]["op"])
