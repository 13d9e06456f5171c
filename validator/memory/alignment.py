"""Searches for accesses that are not aligned, or that a compiler cannot prove aligned."""

import math
from collections import defaultdict
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from ptoas_check.rules.table import Rules
from ptoas_check.validator.analysis.accesses import MemoryAccess
from ptoas_check.validator.analysis.affine import Affine
from ptoas_check.validator.analysis.footprints import Alignment, Footprint
from ptoas_check.validator.analysis.iterations import Iteration, Search
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.context import Context
from ptoas_check.validator.diagnostics.model import Unchecked
from ptoas_check.validator.ir import Value

_MOST_SUSPECTS = 4


class Misalignment(NamedTuple):
    access: MemoryAccess
    need: Alignment
    #: The rule sets that need that alignment, and those whose need is not known.
    versions: list[str]
    unknown_in: list[str]
    iteration: Iteration
    #: How far past a boundary the access starts. It is 0 if only its step is at fault.
    excess: int
    #: In place of an excess, a run-time value that may put the access anywhere.
    unknown: Value | None


def misalignments(context: Context, access: MemoryAccess) -> list[Misalignment]:
    """A fault for each alignment that some rule sets need, and that the access lacks."""
    multiple, target = context.scalars.multiple(access.start), context.target_of(access.op)
    needs = _needs(access.footprint, context.rules, target, context.verifier.surface)
    return [
        Misalignment(access, need, versions, needs.get(None, []), *witness)
        for need, versions in needs.items()
        if need and _may_miss(multiple, need) and (witness := _search(context, access, need))
    ]


def _may_miss(multiple: int, need: Alignment) -> bool:
    return math.gcd(multiple, need.step or 0) % need.bytes != 0


def _search(
    context: Context, access: MemoryAccess, need: Alignment
) -> tuple[Iteration, int, Value | None] | None:
    """An iteration that shows the fault, with the `excess` and `unknown` of a `Misalignment`."""

    def may_be_misaligned(scalars: Scalars) -> bool:
        return _may_miss(scalars.multiple(scalars.substituted(access.start)), need)

    search = Search(access, may_be_misaligned)
    suspects, unproved = list(islice(search.run(context.scalars), _MOST_SUSPECTS)), None
    for iteration in filter(None, suspects):
        start = iteration.scalars.substituted(access.start)
        known = math.gcd(need.bytes, iteration.scalars.multiple(Affine(0, start.terms)))
        if start.offset % known or (need.step or 0) % need.bytes:
            return iteration, start.offset % known, None
        if need.provable and (given := _free_input(start, need, iteration.scalars)):
            unproved = unproved or (iteration, 0, given)
    if suspects and not unproved:
        context.unknown_addresses.append(Unchecked(access.op.span, "its alignment is not known"))
    return unproved


@lru_cache(maxsize=1024)
def _needs(
    footprint: Footprint, rules: Rules, target: str | None, surface: str
) -> dict[Alignment | None, list[str]]:
    """The rule sets that need each alignment, with `None` for an unknown alignment."""
    needs = defaultdict[Alignment | None, list[str]](list)
    for version in rules.timeline.rule_sets:
        needs[footprint.alignment(version, target, surface)].append(version)
    return needs


def _free_input(start: Affine, need: Alignment, scalars: Scalars) -> Value | None:
    """An input of the kernel that can move the address off its boundary, whatever the rest is."""
    loose = [term[0] for term in start.terms if scalars.multiple(Affine(0, (term,))) % need.bytes]
    return loose[0] if loose and all(map(scalars.is_input, loose)) else None
