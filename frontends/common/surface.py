"""One language's functions and names, as the rules file gives them."""

from collections.abc import Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, Literal

from ptoas_check.rules.evaluate import unlisted_element
from ptoas_check.rules.table import Rules

if TYPE_CHECKING:
    from ptoas_check.rules.schema import surfaces

    CallParameter = surfaces.CallParameter
    SurfaceFunction = surfaces.FunctionModel
    _Table = surfaces.SurfaceModel
else:  # compiled entries are plain namespaces, so that no check imports pydantic
    CallParameter = SurfaceFunction = _Table = object

LANGUAGES = ("ptodsl", "tilelang")

#: The roles of parameters that are neither operands nor attributes.
LANES, ELEMENT, RESULTS, IGNORED = "lanes", "element", "results", "_"
MASK, OFFSET = "mask", "offset"


def literal_kind(number: object) -> Literal["int", "float"]:
    return "float" if isinstance(number, float) else "int"


def parameter_for(function: SurfaceFunction, role: str) -> CallParameter | None:
    for parameter in function.parameters:
        if role in parameter.roles:
            return parameter
    return None


class Surface(_Table):
    """A language's table, with the look-ups that go through it."""

    def __init__(self, rules: Rules, language: str) -> None:
        if language not in rules.surfaces:
            known = ", ".join(rules.surfaces)
            raise ValueError(f"the rules know no language `{language}`; choose from {known}")
        vars(self).update(vars(rules.surfaces[language]))
        self.rules, self.language = rules, language
        #: The elements of which a lane holds several of the language's numbers.
        self.packed = sorted({e for e in self.dtypes.values() if self.numbers_in_lane(e) > 1})
        #: Give the language's first name for an element or a memory space, if it has one.
        self.dtype_name = {element: name for name, element in reversed(self.dtypes.items())}.get
        self.space_name = {space: name for name, space in reversed(self.spaces.items())}.get

    def bits(self, element: str | None) -> int | None:
        """The width of an element or of a mask's lanes, if it has one."""
        name, rules = element or "", self.rules
        listed = rules.elements.get(name) or rules.granularities.get(name)
        return (listed or unlisted_element(name)).bits or None

    def numbers_in_lane(self, element: str | None) -> int:
        """How many of the language's lanes make one lane of IR."""
        known = self.rules.elements.get(element or "")
        return known.packs if known and self.counts_packed_numbers else 1

    def functions_for(self, op: str) -> Iterator[SurfaceFunction]:
        """The entries that build an op, given its full name."""
        return (entry for entries in self.functions.values() for entry in entries if entry.op == op)


@lru_cache(maxsize=16)
def surface_for(rules: Rules, language: str) -> Surface:
    return Surface(rules, language)
