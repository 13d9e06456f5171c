"""How each element type is encoded, as the `elements` of the rules describe it."""

import math
import re
from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

from ptoas_check.backend.errors import not_implemented
from ptoas_check.rules.loader import load_rules
from ptoas_check.rules.table import Rules
from ptoas_check.validator.ir.arith import INDEX_BITS

_INTEGER = re.compile(r"([su]?i)(1|8|16|32|64)")


class FloatFormat(NamedTuple):
    bits: int
    fraction_bits: int
    #: Below two to this power, values are spaced evenly.
    min_exponent: int
    largest: float
    #: The codes of positive infinity and of the one NaN that the model produces, if there are any.
    infinity: int | None
    nan: int | None
    #: The format's name in NumPy, ml_dtypes and torch.
    dtype: str | None
    #: HiFloat8 trades a fraction bit for each further exponent bit.
    is_tapered: bool = False

    @property
    def is_signed(self) -> bool:
        """A format of scales has only exponent bits."""
        return self.fraction_bits > 0

    def magnitude(self, code: int) -> float:
        """The value of a code without its sign bit."""
        if code in (self.infinity, self.nan):
            return math.inf if code == self.infinity else math.nan
        if self.is_tapered:
            return _tapered_magnitude(code)
        if self.infinity is not None and code > self.infinity:
            return math.nan
        exponent, fraction = divmod(code, 1 << self.fraction_bits)
        if exponent or not self.is_signed:
            fraction += 1 << self.fraction_bits
            exponent -= self.is_signed
        return math.ldexp(fraction, exponent + self.min_exponent - self.fraction_bits)


def _tapered_magnitude(code: int) -> float:
    """A prefix gives the width of the exponent, and the fraction has the bits that are left."""
    digits = f"{code:07b}"
    for prefix, width in (("11", 4), ("10", 3), ("01", 2), ("001", 1), ("0001", 0)):
        if digits.startswith(prefix):
            field, fraction = digits[len(prefix) :][:width], digits[len(prefix) + width :]
            # The field is a sign, then a magnitude without its leading one.
            exponent = int(f"{'+-'[int(field[0])]}1{field[1:]}", 2) if field else 0
            return math.ldexp(int(f"1{fraction}", 2), exponent - len(fraction))
    return math.ldexp(1, code - 23) if code else 0.0


def _float_format(
    exponent: int, mantissa: int, bias: int | None, specials: str, dtype: str | None
) -> FloatFormat:
    if specials == "tapered":
        return FloatFormat(8, mantissa, -22, 2.0**15, 0x6F, 0x80, dtype, is_tapered=True)
    bits = exponent + mantissa + (mantissa > 0)
    ones = (1 << exponent + mantissa) - 1
    top = ones >> mantissa << mantissa
    infinity, nan, last_finite = {
        "ieee": (top, top | (1 << mantissa) >> 1 if bits > 8 else ones, top - 1),
        "one_nan": (None, ones, ones - 1),
        "nan_for_negative_zero": (None, ones + 1, ones),
        "none": (None, None, ones),
    }[specials]
    min_exponent = (mantissa > 0) - ((1 << exponent - 1) - 1 if bias is None else bias)
    format = FloatFormat(bits, mantissa, min_exponent, math.inf, infinity, nan, dtype)
    return format._replace(largest=format.magnitude(last_finite))


@dataclass(frozen=True)
class Element:
    """An element type. `name` is its spelling in IR."""

    name: str
    bits: int
    #: The prefix of an integer type: `i`, `si` or `ui`.
    sign: str = ""
    format: FloatFormat | None = None

    @cached_property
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

    def with_sign(self, sign: str) -> "Element":
        """The integer type of this width with `sign`; a float stays as it is."""
        return self if self.is_float else integer(self.bits, sign)

    def signless_as(self, sign: str) -> "Element":
        """VMI reads a signless integer as unsigned, and VPTO reads it as signed."""
        return self.with_sign(sign) if self.sign == "i" else self


@cache
def integer(bits: int, sign: str = "ui") -> Element:
    return Element(f"{sign}{bits}", bits, sign)


@cache
def element_named(name: str | None, rules: Rules | None = None) -> Element:
    """Looks an element type up in `rules`, or by default in the built-in ones."""
    if name == "index":
        return Element(name, INDEX_BITS, "i")
    if spelled := _INTEGER.fullmatch(name or ""):
        return integer(int(spelled[2]), spelled[1])
    if name == "f64":  # the rules list the types of lanes, and this one is only ever a scalar
        return Element(name, 64, format=_float_format(11, 52, None, "ieee", "float64"))
    entry = (rules or load_rules()).elements.get(name or "")
    if name and entry and entry.exponent:
        fields = entry.exponent, entry.mantissa, entry.bias, entry.specials, entry.dtype
        format = _float_format(*fields)
        # Small formats are decoded by table, and wider ones by NumPy.
        if format.bits * entry.packs == entry.bits and (format.bits in (4, 8) or format.dtype):
            return Element(name, entry.bits, format=format)
    raise not_implemented(f"the type `{name}`")


def default_rounding(result: Element) -> str:
    """HiFloat8 has no ties-to-even mode."""
    return "A" if result.format and result.format.is_tapered else "R"
