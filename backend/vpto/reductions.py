"""Reductions and histograms. Sums go in the interpreter's order, so they agree to the bit."""

import functools
from collections.abc import Sequence

from ptoas_check.backend.errors import not_implemented
from ptoas_check.backend.target.encodings import Element, integer
from ptoas_check.backend.vpto import shuffles
from ptoas_check.backend.vpto.elementwise import computing_type
from ptoas_check.backend.vpto.emitter import LOWERINGS, Emitter, is_power_of_two
from ptoas_check.backend.vpto.values import Mask, Vector
from ptoas_check.validator.ir import I32, Value


class _Reduction:
    """One of "add", "max" and "min", on one element type."""

    def __init__(self, emit: Emitter, kind: str, element: Element) -> None:
        self.emit, self.kind, self.element = emit, kind, element
        #: Whether A5 can reduce a register or its blocks in one instruction.
        self.native = emit.has(f"vc{kind}", element)

    def identity(self) -> Value:
        element, bits = self.element, 0
        if self.kind != "add" and element.format:
            bits = (element.format.infinity or 0) | (self.kind == "max") << element.bits - 1
        elif self.kind != "add":
            bits = element.limits[self.kind == "min"]
        return self.emit.splat(bits, element)

    def combine(self, lhs: Value, rhs: Value) -> Value:
        operands = (self.emit.cast(operand, self.element) for operand in (lhs, rhs))
        return self.emit.lane_wise(f"v{self.kind}", *operands)

    def of_register(self, register: Value, mask: Value | None = None) -> Value:
        """The result is in the first lane. A sum of narrow integers comes in a wider one."""
        result = self.element
        if self.kind == "add" and result.sign and result.bits < 32:
            result = integer(2 * result.bits, result.sign)
        return self._op(f"vc{self.kind}", register, mask, result)

    def of_blocks(self, register: Value, mask: Value | None = None) -> Value:
        return self._op(f"vcg{self.kind}", register, mask, self.element)

    def _op(self, name: str, register: Value, mask: Value | None, result: Element) -> Value:
        emit = self.emit
        operands = [emit.cast(register, self.element), mask or emit.all_lanes(self.element.bits)]
        return emit.op(name, operands, emit.register_type(result))

    def of_neighbours(self, parts: Sequence[Value], groups: int, size: int) -> Sequence[Value]:
        """Halves the groups, whose size is a power of two, until one lane is left of each."""
        block_lanes = self.emit.hardware.block_bytes // self.element.bytes
        while size > 1:
            if self.native and size == block_lanes and len(parts) == 1:
                return [self.of_blocks(parts[0])]
            even, odd = shuffles.unzipped(self.emit, Vector(groups * size, self.element, parts))
            parts, size = list(map(self.combine, even.parts, odd.parts)), size // 2
        # The instructions start from the identity, which shows in a sum of negative zeros.
        if self.element.is_float:
            parts = [self.combine(part, self.identity()) for part in parts]
        return parts


@LOWERINGS.of("vcadd", "vcmax", "vcmin")
def _reduce(emit: Emitter, source: Vector, mask: Mask) -> Vector:
    element, groups = computing_type(emit, source), emit.instruction.groups
    reduction = _Reduction(emit, emit.instruction.mnemonic.removeprefix("vc"), element)
    size, register_lanes = source.lanes // groups, emit.hardware.lanes(element.bits)
    masked = list(zip(source.parts, mask.parts(element.bits), strict=True))
    whole_registers = groups == 1 or size % register_lanes == 0
    if reduction.native and whole_registers and len(masked) == groups:
        return _collected(emit, source, [reduction.of_register(*pair) for pair in masked])
    if reduction.native and len(masked) == 1 and size * element.bytes == emit.hardware.block_bytes:
        return Vector(groups, source.element, [reduction.of_blocks(*masked[0])])

    parts = list(source.parts)
    if not mask.full or (groups == 1 and size % register_lanes):
        identity = reduction.identity()
        parts = [emit.select(active, part, identity, element.bits) for part, active in masked]
    if whole_registers:
        count = len(parts) // groups
        starts = range(0, len(parts), count)
        parts = [functools.reduce(reduction.combine, parts[at : at + count]) for at in starts]
        if reduction.native:
            return _collected(emit, source, [reduction.of_register(part) for part in parts])
        size = min(register_lanes, 1 << (size - 1).bit_length())
    if not is_power_of_two(size):
        raise not_implemented(f"lowering a reduction over groups of {size} lanes")
    return Vector(groups, source.element, reduction.of_neighbours(parts, groups, size))


def _collected(emit: Emitter, like: Vector, leading: list[Value]) -> Vector:
    """The vector of the first lanes of these registers."""
    count = len(leading)
    padded = leading + leading[-1:] * ((1 << (count - 1).bit_length()) - count)
    merged = shuffles.merged(emit, [Vector(1, like.element, [register]) for register in padded])
    parts = merged.parts[: emit.hardware.registers(count, like.bits)]
    return Vector(count, like.element, parts, leading=leading)


@LOWERINGS.of("vchist", "vdhist")
def _histogram(emit: Emitter, totals: Vector, source: Vector, mask: Mask) -> Vector:
    """Each register of the result is one half of the bins."""
    name = "chistv2" if emit.instruction.mnemonic == "vchist" else "dhistv2"
    samples = source.registers(emit, integer(source.bits))
    halves = []
    for number, bins in enumerate(totals.registers(emit, integer(totals.bits))):
        half = emit.builder.constant(number, I32)
        for register, active in zip(samples, mask.parts(source.bits), strict=True):
            bins = emit.op(name, [bins, register, active, half], bins.type)
        halves.append(bins)
    return totals.with_parts(halves)
