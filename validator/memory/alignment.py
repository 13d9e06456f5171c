"""Accesses that are not aligned, and masked stores that a compiler cannot prove aligned."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from ptoas_check.rules.versions import Scope
from ptoas_check.validator.context import Context
from ptoas_check.validator.diagnostics.model import Diagnostic
from ptoas_check.validator.ir.affine import Address, Affine
from ptoas_check.validator.ir.core import Value
from ptoas_check.validator.ir.scalars import Scalars
from ptoas_check.validator.memory.accesses import Access, buffer_shape
from ptoas_check.validator.memory.footprints import Alignment
from ptoas_check.validator.memory.rounds import Round, rounds
from ptoas_check.validator.memory.wording import call_labels, finding, named, when


class _Fault(NamedTuple):
    alignment: Alignment
    round: Round
    #: How far past a boundary the access starts. It is 0 if only its step is at fault.
    excess: int = 0
    #: In place of that, a run-time value that may put it anywhere.
    unknown: Value | None = None


class AlignmentCheck:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._has_calls = any(root.callers for root in context.roots)

    def faults(self, access: Access) -> Iterator[Diagnostic]:
        context, scalars = self._context, self._context.scalars
        multiple = 1 if self._has_calls else scalars.multiple(access.start(scalars))
        if all(
            need and multiple % need.bytes == 0 and need.step == 0
            for _, need in access.footprint.alignments or [({}, Alignment(access.footprint.size))]
        ):
            return
        target, surface = access.op.target or context.settings.target, context.verifier.surface
        needs = {
            version: access.footprint.alignment(version, target, surface)
            for version in context.rules.timeline.rule_sets
        }
        asked = dict.fromkeys(needs[version] for version in context.verifier.versions)
        searched = {need: self._fault(access, need, multiple) for need in asked if need}
        if faults := [fault for fault in searched.values() if fault]:
            for need in needs.values():
                if need and need not in searched:
                    searched[need] = self._fault(access, need, multiple)
            by_version = {
                v: fault for v, need in needs.items() if need and (fault := searched[need])
            }
            unknown_in = [version for version, need in needs.items() if need is None]
            yield from self._report(access, faults, by_version, unknown_in)

    def _fault(self, access: Access, need: Alignment, multiple: int) -> _Fault | None:
        if multiple % need.bytes == 0 and (need.step or 0) % need.bytes == 0:
            return None
        unproved = None
        for round in rounds(access.op, access.inputs, self._context.scalars):
            scalars = round.scalars
            start = access.start(scalars)
            free = math.gcd(need.bytes, scalars.multiple(Affine(0, start.terms)))
            if start.offset % free:
                return _Fault(need, round, start.offset % free)
            if (need.step or 0) % need.bytes:
                return _Fault(need, round)
            if need.provable and not unproved and (value := _free_input(start, need, scalars)):
                unproved = _Fault(need, round, unknown=value)
        return unproved

    def _report(
        self, access: Access, asked: list[_Fault], faults: dict[str, _Fault], unknown_in: list[str]
    ) -> Iterator[Diagnostic]:
        """One finding: a refusal by all versions, else a sure fault, else a refusal by some."""
        context = self._context
        refusing = [version for version, fault in faults.items() if fault.alignment.provable]
        refusal = context.verifier.scope(refusing, unknown_in)
        refused = next((fault for fault in asked if fault.alignment.provable), None)
        if refused is None or context.settings.stage != "lowering":
            refusal = None
        elif refused.round.is_guarded(access.inputs) or self._has_assumptions:
            # TileLang reasons from conditions, so it may know more than we do.
            refusal = refusal and refusal._replace(severity="warning")
            refusal = (
                None if refused.unknown and context.verifier.surface == "tilelang" else refusal
            )
        scope: Scope | None
        sure = next((fault for fault in asked if not fault.unknown), None)
        if refusal and refused and (refusal.severity == "error" or not sure):
            code, fault, scope, severity = "unproved-alignment", refused, refusal, refusal.severity
        elif sure and not self._is_checked_by_op(access):
            holds = [version for version, fault in faults.items() if not fault.unknown]
            fault, scope, severity = sure, context.verifier.scope(holds, unknown_in), "warning"
            code = "unaligned-offset" if access.footprint.unit == "vector" else "misaligned-access"
        else:
            return
        words = _detail(access, fault)
        yield finding(
            context,
            code,
            access.op,
            reason=words if code == "misaligned-access" else str(fault.alignment.bytes),
            detail=None if code == "misaligned-access" else words,
            help=_help(access, fault, context.scalars),
            severity=severity,
            related=call_labels(fault.round),
            scope=scope,
        )

    def _is_checked_by_op(self, access: Access) -> bool:
        """Rules of format 1 test the offset among the op's own checks."""
        outcome = self._context.outcomes.get(access.op)
        checks = outcome.verdict.signature.checks if outcome else ()
        return any(check.code == "unaligned-offset" for check in checks)

    @property
    def _has_assumptions(self) -> bool:
        return any(op.name == "tl.assume" for op in self._context.ops)


def _free_input(start: Affine, need: Alignment, scalars: Scalars) -> Value | None:
    """An input of the kernel that can move the address off its boundary, whatever the rest is."""
    loose = [
        symbol
        for symbol, times in start.terms
        if scalars.multiple(Affine(0, ((symbol, times),))) % need.bytes
    ]
    return loose[0] if loose and all(map(scalars.is_input, loose)) else None


def _detail(access: Access, fault: _Fault) -> str:
    size = fault.alignment.bytes
    if fault.unknown:
        return f"its address depends on {named(fault.unknown, 'a value')}, known only at run time"
    if not fault.excess:
        pieces = "bursts" if access.footprint.unit == "dma" else "instructions"
        return f"the {access.noun} is done in {pieces} {fault.alignment.step} bytes apart"
    is_block = size == fault.round.scalars.rules.constants["BLOCK_BYTES"]
    place = "into a block" if is_block else f"past a multiple of {size}"
    amount = f"{fault.excess} byte{'s' * (fault.excess != 1)}"
    return f"{when(fault.round, access.inputs)}the {access.noun} starts {amount} {place}"


def _help(access: Access, fault: _Fault, scalars: Scalars) -> str:
    need, size = fault.alignment, access.footprint.size
    elements = max(need.bytes // size, 1)
    pointer = access.pointer
    while pointer.producer and pointer.producer.name == "pto.addptr":
        pointer = pointer.producer.operands[0]
    origin = fault.round.scalars.affine(pointer)
    if not (fault.excess or fault.unknown):
        unit = f"{need.bytes} bytes" if access.footprint.unit == "dma" else f"{elements} elements"
        return need.help or f"use a stride that is a multiple of {unit}"
    if origin.offset % need.bytes:
        place = f", such as {origin.offset + -origin.offset % need.bytes}" * (not origin.terms)
        return f"put {named(pointer, 'the buffer')} at a multiple of {need.bytes} bytes{place}"
    if fault.unknown and fault.unknown in dict(origin.terms):
        return f"compute the address as a multiple of {need.bytes}, as in `n * {need.bytes}`"
    advice = (
        _padding(access, fault, scalars)
        or f"use an offset that is a multiple of {elements} elements"
    )
    return f"{advice}; {need.help}" if need.help else advice


def _padding(access: Access, fault: _Fault, scalars: Scalars) -> str | None:
    """The shape that aligns the rows of a buffer, if the access starts at an aligned column."""
    address = Address.of(access.start(fault.round.scalars))
    shape, size = buffer_shape(address.base), access.footprint.size
    if not (shape and len(shape) > 1 and address.base):
        return None
    boundary = fault.alignment.bytes
    row = shape[-1] * size
    steps = [address.bytes.offset, *(times for _, times in address.bytes.terms)]
    if size != scalars.element_bytes(address.base.type) or any(n % row % boundary for n in steps):
        return None
    padded = (*shape[:-1], (row + -row % boundary) // size)
    return f"pad the rows of {named(address.base, 'the buffer')}: give it the shape {padded}"
