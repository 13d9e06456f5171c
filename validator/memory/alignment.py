"""Accesses that are not aligned, and masked stores that a compiler cannot prove aligned."""

import math
from functools import cached_property, lru_cache
from typing import NamedTuple

from ptoas_check.rules.table import Rules
from ptoas_check.validator.analysis.accesses import MemoryAccess, buffer_shape
from ptoas_check.validator.analysis.affine import Address, Affine
from ptoas_check.validator.analysis.footprints import Alignment, Footprint
from ptoas_check.validator.analysis.iterations import Iteration
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.context import Context
from ptoas_check.validator.diagnostics.model import Diagnostic
from ptoas_check.validator.ir.core import Value
from ptoas_check.validator.memory.wording import call_labels, finding, named, when


class _Fault(NamedTuple):
    alignment: Alignment
    #: The rule sets that need that alignment.
    versions: tuple[str, ...]
    iteration: Iteration
    #: How far past a boundary the access starts. It is 0 if only its step is at fault.
    excess: int = 0
    #: In place of that, a run-time value that may put it anywhere.
    unknown: Value | None = None


class AlignmentCheck:
    def __init__(self, context: Context) -> None:
        self._context = context

    def fault(self, access: MemoryAccess) -> Diagnostic | None:
        """A refusal by all versions, or else a sure fault, or else a refusal by some."""
        context, footprint, start = self._context, access.footprint, access.start
        if footprint.coarsest and start.offset % footprint.coarsest == 0:
            # The kernel's inputs alone show no fault, though they may defeat a proof.
            if len(access.given) == len(start.terms) and not footprint.needs_proof:
                return None
            if context.scalars.multiple(start) % footprint.coarsest == 0:
                return None
        target = access.op.target or context.settings.target
        needs = _needs(footprint, context.rules, target, context.verifier.surface)
        multiple = context.scalars.multiple(start)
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
    ) -> _Fault | None:
        unproved = None
        for iteration in self._context.iterations.of(access.op, access.inputs):
            start = iteration.scalars.substituted(access.start)
            known = math.gcd(need.bytes, iteration.scalars.multiple(Affine(0, start.terms)))
            if start.offset % known or (need.step or 0) % need.bytes:
                return _Fault(need, versions, iteration, start.offset % known)
            if (
                need.provable
                and not unproved
                and (given := _free_input(start, need, iteration.scalars))
            ):
                unproved = _Fault(need, versions, iteration, unknown=given)
        return unproved

    def _hazard(
        self, access: MemoryAccess, faults: list[_Fault], unknown_in: tuple[str, ...]
    ) -> Diagnostic | None:
        outcome = self._context.outcomes.get(access.op)
        checks = outcome.verdict.signature.checks if outcome else ()
        # Rules of format 1 test the offset among the op's own checks.
        if any(check.code == "unaligned-offset" for check in checks):
            return None
        code = "unaligned-offset" if access.footprint.unit == "vector" else "misaligned-access"
        sure = [fault for fault in faults if not fault.unknown]
        found = self._diagnostic(code, access, sure, unknown_in)
        return found and found._replace(severity="warning")

    def _refusal(
        self, access: MemoryAccess, faults: list[_Fault], unknown_in: tuple[str, ...]
    ) -> Diagnostic | None:
        refused = [fault for fault in faults if fault.alignment.provable]
        if not refused or self._context.settings.stage != "lowering":
            return None
        found = self._diagnostic("unproved-alignment", access, refused, unknown_in)
        if found and self._may_be_proved(access, refused[0]):
            return None if refused[0].unknown else found._replace(severity="warning")
        return found

    def _may_be_proved(self, access: MemoryAccess, fault: _Fault) -> bool:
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
        self, code: str, access: MemoryAccess, faults: list[_Fault], unknown_in: tuple[str, ...]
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
            help=_help(access, fault),
            severity=scope.severity,
            related=call_labels(fault.iteration),
            scope=scope,
        )


@lru_cache(maxsize=1024)
def _needs(
    footprint: Footprint, rules: Rules, target: str | None, surface: str
) -> dict[Alignment | None, tuple[str, ...]]:
    """The rule sets that need each alignment. Under `None` are those of which it is not known."""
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


def _detail(access: MemoryAccess, fault: _Fault) -> str:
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


def _help(access: MemoryAccess, fault: _Fault) -> str:
    need, size = fault.alignment, access.footprint.size
    elements = max(need.bytes // size, 1)
    pointer = access.pointer
    while pointer.producer and pointer.producer.name == "pto.addptr":
        pointer = pointer.producer.operands[0]
    origin = fault.iteration.scalars.affine(pointer)
    if not (fault.excess or fault.unknown):
        unit = f"{need.bytes} bytes" if access.footprint.unit == "dma" else f"{elements} elements"
        return need.help or f"use a stride that is a multiple of {unit}"
    if origin.offset % need.bytes:
        place = f", such as {origin.offset + -origin.offset % need.bytes}" * (not origin.terms)
        return f"put {named(pointer, 'the buffer')} at a multiple of {need.bytes} bytes{place}"
    if fault.unknown and fault.unknown in dict(origin.terms):
        return f"compute the address as a multiple of {need.bytes}, as in `n * {need.bytes}`"
    advice = _padding(access, fault) or f"use an offset that is a multiple of {elements} elements"
    return f"{advice}; {need.help}" if need.help else advice


def _padding(access: MemoryAccess, fault: _Fault) -> str | None:
    """The shape that aligns the rows of a buffer, if the access starts at an aligned column."""
    address = Address.of(fault.iteration.scalars.substituted(access.start))
    shape, size = buffer_shape(address.base), access.footprint.size
    if not (shape and len(shape) > 1 and address.base):
        return None
    boundary = fault.alignment.bytes
    row = shape[-1] * size
    steps = [address.bytes.offset, *(times for _, times in address.bytes.terms)]
    if not access.counts_elements_of(address.base, fault.iteration.scalars) or any(
        n % row % boundary for n in steps
    ):
        return None
    padded = (*shape[:-1], (row + -row % boundary) // size)
    return f"pad the rows of {named(address.base, 'the buffer')}: give it the shape {padded}"
