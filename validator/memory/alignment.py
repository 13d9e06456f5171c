"""Accesses that are not aligned, and masked stores that a compiler cannot prove aligned."""

import math
from functools import cached_property, lru_cache
from itertools import islice
from typing import NamedTuple

from ptoas_check.rules.table import Rules
from ptoas_check.validator.analysis.accesses import MemoryAccess
from ptoas_check.validator.analysis.affine import Affine
from ptoas_check.validator.analysis.footprints import Alignment, Footprint
from ptoas_check.validator.analysis.iterations import Iteration, Search
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.context import Context
from ptoas_check.validator.diagnostics.model import Diagnostic, Unchecked
from ptoas_check.validator.ir.core import Value
from ptoas_check.validator.memory.repairs import alignment_help
from ptoas_check.validator.memory.severity import proved, surely_runs
from ptoas_check.validator.memory.wording import call_labels, finding, named, when

_MOST_SUSPECTS = 4


class _Misalignment(NamedTuple):
    alignment: Alignment
    #: The rule sets that need that alignment.
    versions: tuple[str, ...]
    iteration: Iteration
    #: How far past a boundary the access starts. It is 0 if only its step is at fault.
    excess: int = 0
    #: In place of an excess, a run-time value that may put the access anywhere.
    unknown: Value | None = None


class StaticAlignment:
    def __init__(self, context: Context) -> None:
        self._context = context

    def fault(self, access: MemoryAccess) -> Diagnostic | None:
        """A refusal by all versions, or else a sure fault, or else a refusal by some."""
        context, footprint, start = self._context, access.footprint, access.start
        multiple = context.scalars.multiple(start)
        target = access.op.target or context.settings.target
        needs = _needs(footprint, context.rules, target, context.verifier.surface)
        faults = [
            fault
            for need, versions in needs.items()
            if need and math.gcd(multiple, need.step or 0) % need.bytes
            if (fault := self._search(access, need, versions))
        ]
        if not faults:
            return None
        refusal = self._refusal(access, faults, needs.get(None, ()))
        if refusal and refusal.severity == "error":
            return refusal
        return self._hazard(access, faults, needs.get(None, ())) or refusal

    def _search(
        self, access: MemoryAccess, need: Alignment, versions: tuple[str, ...]
    ) -> _Misalignment | None:
        def may_be_misaligned(scalars: Scalars) -> bool:
            multiple = scalars.multiple(scalars.substituted(access.start))
            return math.gcd(multiple, need.step or 0) % need.bytes != 0

        search = Search(access.op, access.inputs, may_be_misaligned)
        suspects, unproved = list(islice(search.run(self._context.scalars), _MOST_SUSPECTS)), None
        for iteration in filter(None, suspects):
            start = iteration.scalars.substituted(access.start)
            known = math.gcd(need.bytes, iteration.scalars.multiple(Affine(0, start.terms)))
            if start.offset % known or (need.step or 0) % need.bytes:
                return _Misalignment(need, versions, iteration, start.offset % known)
            if need.provable and (given := _free_input(start, need, iteration.scalars)):
                unproved = unproved or _Misalignment(need, versions, iteration, unknown=given)
        if suspects and not unproved:
            reason = "its alignment is not known"
            self._context.unknown_addresses.append(Unchecked(access.op.span, reason))
        return unproved

    def _hazard(
        self, access: MemoryAccess, faults: list[_Misalignment], unknown_in: tuple[str, ...]
    ) -> Diagnostic | None:
        code = "unaligned-offset" if access.footprint.unit == "vector" else "misaligned-access"
        sure = [fault for fault in faults if not fault.unknown]
        if (reported := self._diagnostic(code, access, sure, unknown_in)) is None:
            return None
        # What an op of unknown size becomes is the compiler's choice.
        is_sure = access.footprint.is_sized and all(
            surely_runs(self._context, access, fault.iteration) for fault in sure
        )
        return reported if is_sure else reported._replace(severity="warning")

    def _refusal(
        self, access: MemoryAccess, faults: list[_Misalignment], unknown_in: tuple[str, ...]
    ) -> Diagnostic | None:
        refused = [fault for fault in faults if fault.alignment.provable]
        if not refused or self._context.settings.stage != "lowering":
            return None
        reported = self._diagnostic("unproved-alignment", access, refused, unknown_in)
        if reported and self._may_be_proved(access, refused[0]):
            return None if refused[0].unknown else reported._replace(severity="warning")
        return reported

    def _may_be_proved(self, access: MemoryAccess, fault: _Misalignment) -> bool:
        """Whether the compiler may know something that rules the fault's iteration out."""
        context, iteration = self._context, fault.iteration
        for loop, number in iteration.loops:
            is_open = number and iteration.scalars.trip_count(loop) is None
            if is_open and not context.scalars.is_runtime(loop.body.arguments[0]):
                return True
        return fault.alignment.contextual and (self._assumes or iteration.is_guarded(access.inputs))

    @cached_property
    def _assumes(self) -> bool:
        return any(op.name == "tl.assume" for op in self._context.ops)

    def _diagnostic(
        self,
        code: str,
        access: MemoryAccess,
        faults: list[_Misalignment],
        unknown_in: tuple[str, ...],
    ) -> Diagnostic | None:
        """`None` if no version that is asked about both takes the op and has one of the faults."""
        verifier, outcome = self._context.verifier, self._context.outcomes.get(access.op)
        taking = set(outcome.verdict.taken_by if outcome else verifier.versions)
        asked = [fault for fault in faults if not taking.isdisjoint(fault.versions)]
        holds = [version for fault in faults for version in fault.versions]
        if not asked or (scope := verifier.scope(holds, unknown_in)) is None:
            return None
        fault = asked[0]
        words = _detail(access, fault)
        return finding(
            self._context,
            code,
            access.op,
            reason=words if code == "misaligned-access" else str(fault.alignment.bytes),
            detail=None if code == "misaligned-access" else words,
            help=alignment_help(
                access, fault.alignment, fault.iteration, fault.excess, fault.unknown
            ),
            severity=proved(self._context, access.op, scope.severity == "error"),
            related=call_labels(fault.iteration),
            scope=scope,
        )


@lru_cache(maxsize=1024)
def _needs(
    footprint: Footprint, rules: Rules, target: str | None, surface: str
) -> dict[Alignment | None, tuple[str, ...]]:
    """The rule sets that need each alignment, with `None` for an unknown alignment."""
    needs: dict[Alignment | None, tuple[str, ...]] = {}
    for version in rules.timeline.rule_sets:
        need = footprint.alignment(version, target, surface)
        needs[need] = (*needs.get(need, ()), version)
    return needs


def _free_input(start: Affine, need: Alignment, scalars: Scalars) -> Value | None:
    """An input of the kernel that can move the address off its boundary, whatever the rest is."""
    loose = [
        symbol
        for symbol, times in start.terms
        if scalars.multiple(Affine(0, ((symbol, times),))) % need.bytes
    ]
    return loose[0] if loose and all(map(scalars.is_input, loose)) else None


def _detail(access: MemoryAccess, fault: _Misalignment) -> str:
    size = fault.alignment.bytes
    if fault.unknown:
        return f"its address depends on {named(fault.unknown, 'a value')}, known only at run time"
    if not fault.excess:
        if access.footprint.unit == "dma":
            return f"the bursts of the copy are {fault.alignment.step} bytes apart"
        return f"it becomes several {access.noun}s, {fault.alignment.step} bytes apart"
    is_block = size == fault.iteration.scalars.rules.constants["BLOCK_BYTES"]
    place = "into a block" if is_block else f"past a multiple of {size}"
    amount = f"{fault.excess} byte{'s' * (fault.excess != 1)}"
    return f"{when(fault.iteration, access.inputs)}the {access.noun} starts {amount} {place}"
