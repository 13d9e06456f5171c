"""Compares the run-time counts of tail masks."""

from ptoas_check.validator.analysis.affine import Affine
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.ir.core import Value

_MOST_DEPTH = 8


def runtime_count(count: Value, lanes: int, scalars: Scalars) -> Affine | None:
    """How many first lanes are on in a mask made from `count`; `None` if that is not followed.

    The sum holds only the kernel's inputs and loop counters, and a counter stands for the number
    of its loop's iteration. So `n - i * 64` equals a count that the loop carries down from `n`.
    """
    return _in_iterations(_unclamped(scalars.affine(count), lanes, scalars), scalars)


def may_exceed(count: Affine, other: Affine) -> bool:
    """Whether `count` exceeds `other` for some inputs or in some iteration."""
    excess = count.plus(other, -1)
    return excess.offset > 0 or any(
        times > 0 or not Scalars.loop_of(symbol) for symbol, times in excess.terms
    )


def _unclamped(count: Affine, lanes: int, scalars: Scalars) -> Affine:
    """Takes off `min(count, lanes)` and `max(count, 0)`, which the mask applies anyway."""
    while len(count.terms) == 1 and count == Affine.of(symbol := count.terms[0][0]):
        if (extreme := scalars.extreme(symbol)) is None:
            break
        limit, inner = sorted(extreme[1], key=lambda sum: bool(sum.terms))
        is_idle = limit.offset >= lanes if extreme[0] == "arith.minsi" else limit.offset <= 0
        if limit.terms or not is_idle:
            break
        count = inner
    return count


def _in_iterations(sum: Affine, scalars: Scalars, depth: int = 0) -> Affine | None:
    result = Affine(sum.offset)
    for symbol, times in sum.terms:
        first, step = scalars.recurrence(symbol)
        if first and step and not step.terms and symbol.block and depth < _MOST_DEPTH:
            if (start := _in_iterations(first, scalars, depth + 1)) is None:
                return None
            counter = Affine.of(symbol.block.arguments[0])
            result = result.plus(start.plus(counter, step.offset), times)
        elif scalars.is_input(symbol):
            result = result.plus(Affine.of(symbol), times)
        else:
            return None
    return result
