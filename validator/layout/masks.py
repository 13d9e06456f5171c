"""Follows masks: which granularity each must have, and where the loss of one can be seen."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ptoas_check.validator.ir.core import Operation, Value
from ptoas_check.validator.layout.plans import Plan

_MASK_ROLE = "mask"


class Width(NamedTuple):
    """A mask's granularity, and the op whose lanes are that wide."""

    bits: int
    op: Operation


class WidthClash(NamedTuple):
    op: Operation
    mask: Value
    has: Width
    needs: Width


class Granularities:
    """A mask computed from lanes has their width, and masks that are combined share one."""

    def __init__(self, steps: Iterable[tuple[Operation, Plan | None]]) -> None:
        self.clashes: list[WidthClash] = []
        self._parents: dict[Value, Value] = {}
        self._widths: dict[Value, Width] = {}
        for op, plan in steps:
            if plan is None or not op.results or not _is_mask(made := op.results[-1]):
                continue
            self._parents[made] = made
            if plan.bits:
                self._widths[made] = Width(plan.bits, op)
            for mask in filter(_is_mask, op.operands if plan.joins_masks else ()):
                self._join(op, made, mask)

    def bits(self) -> dict[Value, int]:
        roots = ((mask, self._root(mask)) for mask in self._parents)
        return {mask: self._widths[root].bits for mask, root in roots if root in self._widths}

    def _join(self, op: Operation, made: Value, mask: Value) -> None:
        ours, theirs = self._root(made), self._root(mask)
        needs, has = self._widths.get(ours), self._widths.get(theirs)
        if needs and has and needs.bits != has.bits:
            self.clashes.append(WidthClash(op, mask, has, needs))
            return
        self._parents[ours] = theirs
        if needs and not has:
            self._widths[theirs] = needs

    def _root(self, mask: Value) -> Value:
        parents = self._parents
        while (parent := parents.setdefault(mask, mask)) is not mask:
            parents[mask] = mask = parents[parent]
        return mask


def observed_drops(
    steps: Iterable[tuple[Operation, Plan | None]],
) -> Iterator[tuple[Operation, Operation]]:
    """Each op whose mask the compiler drops, with an op that reads the lanes it should zero."""
    partial: set[Value] = set()
    unzeroed: dict[Value, Operation] = {}
    for op, plan in steps:
        if plan is None:
            continue
        if plan.partial:
            partial.update(op.results)
        mask = op.operand(_MASK_ROLE)
        if mask in partial and plan.lanes == "kept" and _MASK_ROLE in plan.ignores:
            unzeroed.update(dict.fromkeys(op.results, op))
        elif unzeroed and (mask is None or mask.constant is True):
            sources = [unzeroed[value] for value in op.operands if value in unzeroed]
            if sources and plan.lanes == "kept":
                unzeroed.update(dict.fromkeys(op.results, sources[0]))
            elif plan.lanes == "read":
                yield from ((source, op) for source in sources)


def _is_mask(value: Value) -> bool:
    return value.type is not None and value.type.kind == "mask"
