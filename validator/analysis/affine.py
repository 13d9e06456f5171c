"""Affine sums of values, and addresses as such sums."""

from typing import NamedTuple

from ptoas_check.validator.ir import Value


class Affine(NamedTuple):
    """`offset`, plus each symbol times its coefficient."""

    offset: int = 0
    terms: tuple[tuple[Value, int], ...] = ()

    @classmethod
    def of(cls, symbol: Value) -> "Affine":
        return cls(0, ((symbol, 1),))

    @property
    def base(self) -> Value | None:
        """The pointer among the symbols."""
        for symbol, times in self.terms:
            if times == 1 and symbol.kind != "scalar":
                return symbol
        return None

    def plus(self, other: "Affine", times: int = 1) -> "Affine":
        offset = self.offset + other.offset * times
        if not other.terms:
            return Affine(offset, self.terms)
        terms = dict(self.terms)
        for symbol, coefficient in other.terms:
            terms[symbol] = terms.get(symbol, 0) + coefficient * times
        return Affine(offset, tuple([term for term in terms.items() if term[1]]))


class Address(NamedTuple):
    #: The buffer or the pointer that the bytes count from; `None` is the start of its memory.
    base: Value | None
    bytes: Affine

    @classmethod
    def of(cls, sum: Affine) -> "Address":
        base = sum.base
        return cls(base, sum.plus(Affine.of(base), -1) if base else sum)
