"""Interval arithmetic for the integer ops that are not linear."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple


class Interval(NamedTuple):
    """Both ends are included, and either may be infinite."""

    least: float
    most: float


UNBOUNDED = Interval(-math.inf, math.inf)
_FALSE, _TRUE, _EITHER = Interval(0, 0), Interval(1, 1), Interval(0, 1)


def coalesced(runs: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
    """Sorts half-open ranges, and joins those that overlap or touch."""
    joined: list[tuple[int, int]] = []
    for start, end in sorted(runs):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(joined[-1][1], end)
        else:
            joined.append((start, end))
    return joined


def comparison(predicate: str, difference: Interval) -> Interval:
    """The result of a signed `arith.cmpi`, given `lhs - rhs`."""
    least, most = difference
    signs = {"lt": least < 0, "eq": least <= 0 <= most, "gt": most > 0}
    relation = predicate[-2:]
    wanted = {"le": ("lt", "eq"), "ge": ("gt", "eq"), "ne": ("lt", "gt")}.get(relation, (relation,))
    outcomes = {sign in wanted for sign, is_possible in signs.items() if is_possible}
    return Interval(int(all(outcomes)), int(any(outcomes))) if outcomes else _EITHER


def result_interval(name: str, operands: Sequence[Interval]) -> Interval:
    """The result of the op `name`, if it does not overflow."""
    if name == "arith.select" and len(operands) == 3:
        condition, then, otherwise = operands
        hull = Interval(min(then.least, otherwise.least), max(then.most, otherwise.most))
        return {_TRUE: then, _FALSE: otherwise}.get(condition, hull)
    if len(operands) != 2:
        return UNBOUNDED
    lhs, rhs = operands
    if pick := {"arith.minsi": min, "arith.maxsi": max}.get(name):
        return Interval(pick(lhs.least, rhs.least), pick(lhs.most, rhs.most))
    if lhs.least >= 0 and rhs.least >= 0 and (compute := _NON_NEGATIVE.get(name)):
        return compute(lhs, rhs)
    if name in ("arith.andi", "arith.remui") and rhs.least > 0:
        return Interval(0, rhs.most - (name == "arith.remui"))
    return UNBOUNDED


def _floor(dividend: float, divisor: float) -> float:
    return dividend if math.isinf(dividend) else dividend // divisor


def _quotient(lhs: Interval, rhs: Interval) -> Interval:
    if not rhs.least:
        return UNBOUNDED
    return Interval(_floor(lhs.least, rhs.most), _floor(lhs.most, rhs.least))


def _remainder(lhs: Interval, rhs: Interval) -> Interval:
    if not rhs.least:
        return UNBOUNDED
    least, most = _quotient(lhs, rhs)
    if least == most and rhs.least == rhs.most:
        return Interval(lhs.least % rhs.least, lhs.most % rhs.least)
    return Interval(0, min(lhs.most, rhs.most - 1))


def _shifted(lhs: Interval, rhs: Interval) -> Interval:
    return _quotient(lhs, Interval(2 ** min(rhs.least, 64), 2 ** min(rhs.most, 64)))


def _and(lhs: Interval, rhs: Interval) -> Interval:
    return _TRUE if lhs == rhs == _TRUE else Interval(0, min(lhs.most, rhs.most))


def _or(lhs: Interval, rhs: Interval) -> Interval:
    are_bits = max(lhs.most, rhs.most) <= 1
    return Interval(
        max(lhs.least, rhs.least), max(lhs.most, rhs.most) if are_bits else lhs.most + rhs.most
    )


#: For operands that are not negative, signed and unsigned ops agree.
_NON_NEGATIVE: dict[str, Callable[[Interval, Interval], Interval]] = {
    **dict.fromkeys(("arith.divsi", "arith.divui", "arith.floordivsi"), _quotient),
    **dict.fromkeys(("arith.remsi", "arith.remui"), _remainder),
    **dict.fromkeys(("arith.shrsi", "arith.shrui"), _shifted),
    "arith.andi": _and,
    "arith.ori": _or,
    "arith.minui": lambda lhs, rhs: Interval(*map(min, lhs, rhs)),
    "arith.maxui": lambda lhs, rhs: Interval(*map(max, lhs, rhs)),
}
