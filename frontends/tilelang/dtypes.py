"""TileLang's dtypes and buffers, as types of the IR."""

from functools import lru_cache

from ptoas_check.frontends.common.casts import predicate_type, register_type
from ptoas_check.frontends.common.surface import Surface
from ptoas_check.validator.ir import Type, mask, ptr, scalar, vreg

_PREDICATE = "bool"


@lru_cache(maxsize=256)
def split_dtype(dtype: str) -> tuple[str, int]:
    """The name of a dtype's elements, and its lanes."""
    name, _, lanes = dtype.rpartition("x")
    return (name, int(lanes)) if name and lanes.isdecimal() and len(lanes) < 10 else (dtype, 1)


def type_of(surface: Surface, dtype: str, is_register: bool = False) -> Type | None:
    """A register of one lane has a scalar's dtype, so `is_register` must tell them apart."""
    name, numbers = split_dtype(dtype)
    element = surface.dtypes.get(name)
    if numbers == 1 and not is_register:
        return scalar(element) if element else None
    if name == _PREDICATE:
        return mask(numbers)
    lanes, rest = divmod(numbers, surface.numbers_in_lane(element))
    return vreg(None if rest else lanes, element)


def physical_type(surface: Surface, dtype: str | None) -> Type | None:
    """The register or mask of `T.simd` that holds numbers of this dtype."""
    name = split_dtype(dtype or "")[0]
    if name == _PREDICATE:
        return predicate_type(None)
    return register_type(surface, surface.dtypes[name]) if name in surface.dtypes else None


def pointer_to(surface: Surface, dtype: str | None, scope: str | None) -> Type:
    """The pointer into a buffer. It points to single numbers, also in one of short vectors."""
    name = split_dtype(dtype or "")[0]
    element = surface.memory_dtypes.get(name) or surface.dtypes.get(name)
    return ptr(element, surface.spaces.get(scope) if scope else None)


def holds_registers(scope: str) -> bool:
    return scope.partition(".")[0] == "local"
