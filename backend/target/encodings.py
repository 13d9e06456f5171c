"""How each element type is encoded. Which types an op takes is for the rules to say."""

from __future__ import annotations

import re
import sys
from functools import cache
from typing import Literal, NamedTuple

from ptoas_check.backend.errors import not_implemented

Sign = Literal["i", "si", "ui"]

INDEX_BITS = 64


class FloatFormat(NamedTuple):
    name: str
    bits: int
    fraction_bits: int
    #: Below two to this power, values are spaced evenly.
    min_exponent: int
    largest: float
    #: The codes of positive infinity and of the one NaN that the model produces, if there are any.
    infinity: int | None
    nan: int | None


F64 = FloatFormat("f64", 64, 52, -1022, sys.float_info.max, 0x7FF << 52, 0xFFF << 51)
F32 = FloatFormat("f32", 32, 23, -126, (2 - 2**-23) * 2.0**127, 0x7F80_0000, 0x7FC0_0000)
F16 = FloatFormat("f16", 16, 10, -14, 65504.0, 0x7C00, 0x7E00)
BF16 = FloatFormat("bf16", 16, 7, -126, (2 - 2**-7) * 2.0**127, 0x7F80, 0x7FC0)
E4M3 = FloatFormat("f8E4M3FN", 8, 3, -6, 448.0, None, 0x7F)
E5M2 = FloatFormat("f8E5M2", 8, 2, -14, 57344.0, 0x7C, 0x7F)
E4M3_IEEE = FloatFormat("f8E4M3", 8, 3, -6, 240.0, 0x78, 0x7F)
E4M3_UZ = FloatFormat("f8E4M3FNUZ", 8, 3, -7, 240.0, None, 0x80)
E4M3_B11 = FloatFormat("f8E4M3B11FNUZ", 8, 3, -10, 30.0, None, 0x80)
E5M2_UZ = FloatFormat("f8E5M2FNUZ", 8, 2, -15, 57344.0, None, 0x80)
E8M0 = FloatFormat("f8E8M0", 8, 0, -127, 2.0**127, None, 0xFF)
HIF8 = FloatFormat("hif8", 8, 3, -22, 32768.0, 0x6F, 0x80)
E2M1 = FloatFormat("f4E2M1", 4, 1, 0, 6.0, None, None)
E1M2 = FloatFormat("f4E1M2", 4, 2, 0, 1.75, None, None)

_FP8 = (E4M3, E5M2, E4M3_IEEE, E4M3_UZ, E4M3_B11, E5M2_UZ, E8M0, HIF8)
_FORMATS = {format.name: format for format in (F64, F32, F16, BF16, *_FP8, E2M1, E1M2)}
_INTEGER = re.compile(r"([su]?i)(1|8|16|32|64)")
_FLOAT = re.compile(r"(?:!pto\.)?(\w+?)(x2)?")


class Element(NamedTuple):
    """An element type. `name` is its spelling in IR."""

    name: str
    bits: int
    sign: Sign | None = None
    format: FloatFormat | None = None

    @property
    def bytes(self) -> int:
        return (self.bits + 7) // 8

    @property
    def is_float(self) -> bool:
        return self.format is not None

    @property
    def is_packed(self) -> bool:
        """Whether one element holds two numbers, the even one in its low bits."""
        return self.format is not None and self.format.bits < self.bits

    @property
    def limits(self) -> tuple[int, int]:
        """The least and the greatest value of an integer type."""
        least = -(1 << self.bits - 1) if self.sign == "si" else 0
        return least, least + (1 << self.bits) - 1

    def with_sign(self, sign: Sign) -> Element:
        """The integer type of this width with `sign`; a float stays as it is."""
        return self if self.is_float else integer(self.bits, sign)

    def signless_as(self, sign: Sign) -> Element:
        """VMI reads a signless integer as unsigned, and VPTO reads it as signed."""
        return self.with_sign(sign) if self.sign == "i" else self


def integer(bits: int, sign: Sign = "ui") -> Element:
    return Element(f"{sign}{bits}", bits, sign)


@cache
def element_named(name: str | None) -> Element:
    if name == "index":
        return Element(name, INDEX_BITS, "i")
    if found := _INTEGER.fullmatch(name or ""):
        signs: dict[str, Sign] = {"i": "i", "si": "si", "ui": "ui"}
        return integer(int(found[2]), signs[found[1]])
    if (found := _FLOAT.fullmatch(name or "")) and (format := _FORMATS.get(found[1])):
        return Element(found[0], format.bits * (2 if found[2] else 1), format=format)
    raise not_implemented(f"the type `{name}`")


def default_rounding(result: Element) -> str:
    """HiFloat8 has no ties-to-even mode."""
    return "A" if result.format is HIF8 else "R"
