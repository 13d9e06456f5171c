"""Builds VPTO ops on single registers."""

from __future__ import annotations

from collections.abc import Sequence

from ptoas_check.backend.builder import I32, Builder, Ssa
from ptoas_check.backend.errors import not_implemented
from ptoas_check.backend.target.encodings import Element, element_named, integer
from ptoas_check.backend.target.hardware import Hardware
from ptoas_check.validator.ir.types import Type, scalar


def mask_type(bits: int) -> Type:
    return Type("physical_mask", granularity=f"b{bits}")


def element_of(register: Ssa) -> Element:
    return element_named(register.type.element)


def is_power_of_two(count: int) -> bool:
    return count.bit_count() == 1


class Emitter:
    def __init__(self, builder: Builder, hardware: Hardware) -> None:
        self.builder = builder
        self.hardware = hardware

    def register_type(self, element: Element) -> Type:
        return Type("physical_vreg", self.hardware.lanes(element.bits), element.name)

    def op(self, name: str, operands: Sequence[Ssa], type: Type, suffix: str = "") -> Ssa:
        return self.builder.op(f"pto.{name}", operands, [type], suffix)[0]

    def cast(self, register: Ssa, element: Element) -> Ssa:
        """The same bits as another type, which costs no instruction."""
        if register.definition and register.definition.text.startswith("pto.vbitcast "):
            (register,) = register.definition.operands
        type = self.register_type(element)
        return register if register.type == type else self.op("vbitcast", [register], type)

    def lane_wise(self, name: str, first: Ssa, *rest: Ssa | int, mask: Ssa | None = None) -> Ssa:
        """An `int` is a scalar operand: a shift count, or one of the register's element type."""
        bits = element_of(first).bits
        scalar_bits = 16 if name in ("vshls", "vshrs") else bits
        operands = [self.scalar(it, scalar_bits) if isinstance(it, int) else it for it in rest]
        return self.op(name, [first, *operands, mask or self.all_lanes(bits)], first.type)

    def compare(self, relation: str, lhs: Ssa, rhs: Ssa | int, mask: Ssa | None = None) -> Ssa:
        bits = element_of(lhs).bits
        rhs = self.scalar(rhs, bits) if isinstance(rhs, int) else rhs
        name = "vcmps" if rhs.type.kind == "scalar" else "vcmp"
        operands = [lhs, rhs, mask or self.all_lanes(bits)]
        return self.op(name, operands, mask_type(bits), f', "{relation}"')

    def select(self, mask: Ssa, if_true: Ssa, if_false: Ssa, bits: int) -> Ssa:
        operands = self._movable([if_true, if_false], bits)
        return self.op("vsel", [*operands, mask], operands[0].type)

    def permute(self, source: Ssa, indices: Ssa) -> Ssa:
        (source,) = self._movable([source], element_of(indices).bits)
        return self.op("vselr", [source, indices], source.type)

    def pair(self, name: str, lhs: Ssa, rhs: Ssa, bits: int) -> list[Ssa]:
        """`vintlv` or `vdintlv`, on lanes of `bits`."""
        operands = self._movable([lhs, rhs], bits)
        return self.builder.op(f"pto.{name}", operands, [operands[0].type] * 2)

    def repeat_first_lane(self, source: Ssa, bits: int) -> Ssa:
        (source,) = self._movable([source], bits)
        operands = [source, self.all_lanes(bits)]
        return self.op("vdup", operands, source.type, ' {position = "LOWEST"}')

    def _movable(self, registers: Sequence[Ssa], bits: int) -> list[Ssa]:
        """The registers as one type with lanes of `bits` that every instruction can move."""
        element = element_of(registers[0])
        if element.bits != bits or not has_arithmetic(element):
            element = integer(bits)
        return [self.cast(register, element) for register in registers]

    def scalar(self, value: int, bits: int) -> Ssa:
        return self.builder.constant(value, scalar(f"i{bits}"))

    def splat(self, value: Ssa | int, element: Element) -> Ssa:
        """An `int` gives the bits of each lane."""
        if isinstance(value, int) or not has_arithmetic(element):
            lanes = self.splat(self._bits_of(value, element), integer(element.bits))
            return self.cast(lanes, element)
        return self.op("vdup", [value, self.all_lanes(element.bits)], self.register_type(element))

    def _bits_of(self, value: Ssa | int, element: Element) -> Ssa:
        if isinstance(value, int):
            return self.scalar(value, element.bits)
        if element.name.startswith("!"):
            what = f"lowering a scalar of `{element.name}`, which `arith` cannot view as an integer"
            raise not_implemented(what, "broadcast its bits, then use `vinterpret_cast`")
        type = scalar(f"i{element.bits}")
        return self.builder.emit(f"arith.bitcast % : {value.type} to {type}", [value], [type])[0]

    def lane_numbers(self, bits: int, start: int = 0) -> Ssa:
        return self.op("vci", [self.scalar(start, bits)], self.register_type(integer(bits)))

    def low_bits(self, register: Ssa, modulus: int) -> Ssa:
        """Each lane modulo a power of two."""
        return self.lane_wise("vand", register, self.splat(modulus - 1, element_of(register)))

    def all_lanes(self, bits: int) -> Ssa:
        return self.first_lanes(self.hardware.lanes(bits), bits)

    def first_lanes(self, count: int, bits: int) -> Ssa:
        """The mask of the first `count` lanes. Any count will do."""
        count = max(0, min(count, self.hardware.lanes(bits)))
        patterns = {lanes: f"VL{lanes}" for lanes in self.hardware.pattern_lanes}
        patterns |= {0: "ALLF", self.hardware.lanes(bits): "ALL"}
        if count in patterns:
            mask = self.op(f"pset_b{bits}", [], mask_type(bits), f'"PAT_{patterns[count]}"')
        else:
            mask, _ = self.count_down(self.builder.constant(count, I32), bits)
        mask.stem = f"first{count}_b{bits}"
        return mask

    def count_down(self, count: Ssa, bits: int) -> list[Ssa]:
        """The mask of the first `count` lanes, and the count that is left for the next register."""
        return self.builder.op(f"pto.plt_b{bits}", [count], [mask_type(bits), I32])

    def lane_range(self, start: int, stop: int, bits: int) -> Ssa:
        before_stop = self.first_lanes(stop, bits)
        if start <= 0:
            return before_stop
        return self.op("pnot", [self.first_lanes(start, bits), before_stop], mask_type(bits))

    def logic(self, name: str, lhs: Ssa, rhs: Ssa, bits: int) -> Ssa:
        """`pand`, `por` or `pxor`."""
        return self.op(name, [lhs, rhs, self.all_lanes(bits)], mask_type(bits))


def has_arithmetic(element: Element) -> bool:
    """A5 only loads, stores and converts the floats of at most 8 bits and the packed ones."""
    return not element.is_float or (element.bits > 8 and not element.is_packed)
