"""Picks the iterations of a long loop that stand for all of them.

Ids, slots and guards such as `i % 2` repeat after a period. Guards such as `i + 2 < n` change once.
The sample has two periods at each end of the loop and around each such change.
"""

import math
from collections.abc import Iterable
from itertools import chain

from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.ir import Operation, Value
from ptoas_check.validator.sync.outline import REMAINDERS, Outline

#: A remainder that only an address depends on counts up to this, the most buffers in rotation.
_MOST_SLOTS = 8
_SHORT = 12


def sample(
    outline: Outline, loop: Operation, trips: int, scalars: Scalars
) -> tuple[int, Iterable[int]]:
    """The period, and the iterations to walk. Each gap is a whole number of periods."""
    ops = loop.walk()[1:] if trips > _SHORT else []
    made = _producers(outline.controls(ops), loop)
    control = {op for op in made if None in map(scalars.constant, op.results)}
    tests = [op for op in control if op.name.startswith(("arith.cmpi", "arith.min", "arith.max"))]
    is_uneven = (
        any("div" in op.name or "shr" in op.name for op in control)
        or any(op.callee and op.operands for op in ops)
        or loop in _producers((value for op in tests for value in op.operands), loop)
    )
    period = 2
    for op in (op for op in ops if op.name in REMAINDERS):
        if isinstance(number := scalars.constant(op.operands[-1]), int):
            modulus = 1 << number.bit_length() if op.name == "arith.andi" else abs(number) or 1
            period = math.lcm(period, modulus if op in control or modulus <= _MOST_SLOTS else 1)
        else:
            is_uneven |= op in control and op.name != "arith.andi"
    if is_uneven or not ops:
        return period, range(trips)
    changes, windows, end = {0, trips}, [], 0
    for lhs, rhs in (op.operands for op in tests):
        probes = (scalars.in_iteration(loop, number) for number in (0, 1))
        gap, next_gap = (probe.affine(lhs).offset - probe.affine(rhs).offset for probe in probes)
        changes.add(min(max(gap // (gap - next_gap), 0), trips) if gap != next_gap else 0)
    for change in sorted(changes):
        start = end + max(change - 2 * period - end, 0) // period * period
        windows.append(range(start, end := max(min(change + 2 * period + 1, trips), start)))
    return period, chain(*windows)


def _producers(values: Iterable[Value], loop: Operation) -> set[Operation]:
    """The ops of a loop that the values come from, with the loop itself if it carries one."""
    producers: set[Operation] = set()
    pending, counter = list(values), loop.body.arguments[0]
    while pending:
        op = (value := pending.pop()).owner
        if op and op not in producers and loop in op.lineage() and value is not counter:
            producers.add(op)
            pending += op.operands
            for end in filter(None, (block.terminator for block in op.blocks)):
                pending += end.operands
    return producers
