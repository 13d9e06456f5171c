"""The smallest parts of types and attributes: numbers, named types and dictionaries."""

import re
from collections.abc import Iterable

from ptoas_check.validator.ir.core import Attribute
from ptoas_check.validator.ir.types import Type, scalar

_SCALAR = re.compile(r"[su]?i\d+|index|b?f\d\w*|tf32|![\w.]+")


class TermError(Exception):
    """Text that is not a type or an attribute."""


def number(text: str) -> int | float:
    if "0x" in text:
        return int(text, 16)
    return float(text) if "." in text else int(text)


def named_type(text: str) -> Type:
    """A scalar, or a type that is not modelled."""
    if text.startswith("!pto.vmi."):
        raise TermError(f"`{text[:40]}` is neither `!pto.vmi.vreg` nor `!pto.vmi.mask`")
    return scalar(text) if _SCALAR.fullmatch(text) else Type("other", text=text)


def dictionary(entries: Iterable[tuple[str, Attribute]]) -> dict[str, Attribute]:
    found: dict[str, Attribute] = {}
    for name, value in entries:
        if name in found:
            raise TermError(f"`{name}` is given twice")
        found[name] = value
    return found
