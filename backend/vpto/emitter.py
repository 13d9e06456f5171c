"""Builds VPTO ops on single registers."""

from collections.abc import Sequence

from ptoas_check.backend.errors import not_implemented
from ptoas_check.backend.folding import FoldingBuilder
from ptoas_check.backend.kernel import Kernel
from ptoas_check.backend.target.encodings import Element, integer
from ptoas_check.backend.target.instructions import Handlers, Instruction, type_of
from ptoas_check.backend.vpto.alignment import alignments
from ptoas_check.validator.ir import I32, Type, Value, scalar

#: The function that lowers each VMI op. It takes the `Emitter` and the lowered operands.
LOWERINGS = Handlers("pto.vmi.")
#: The state that a stream of unaligned loads or stores carries from one to the next.
ALIGN = Type("other", text="!pto.align")


def mask_type(bits: int) -> Type:
    return Type("physical_mask", granularity=f"b{bits}")


def is_power_of_two(count: int) -> bool:
    return count.bit_count() == 1


class Emitter:
    #: The VMI op that is being lowered.
    instruction: Instruction

    def __init__(self, builder: FoldingBuilder, kernel: Kernel) -> None:
        self.builder, self.hardware = builder, kernel.hardware
        self._vpto = kernel.hardware.rules.vpto
        self.alignments = alignments(kernel.program, kernel.hardware)

    def has(self, instruction: str, element: Element) -> bool:
        """Whether A5 has this instruction for `element`."""
        return element.name in self._vpto.instructions.get(instruction, self._vpto.elements)

    def element_of(self, value: Value) -> Element:
        """The element type of a register, a scalar or a pointer."""
        return self.hardware.element(type_of(value).element)

    def register_type(self, element: Element) -> Type:
        return Type("physical_vreg", self.hardware.lanes(element.bits), element.name)

    def op(self, name: str, operands: Sequence[Value], type: Type | None, **words: str) -> Value:
        """An attribute that is empty is left out."""
        attributes = {key: word for key, word in words.items() if word}
        return self.builder.value(f"pto.{name}", operands, type, attributes)

    def cast(self, register: Value, element: Element) -> Value:
        """Views a register's bits as another type, which costs no instruction."""
        if register.producer and register.producer.name == "pto.vbitcast":
            (register,) = register.producer.operands
        type = self.register_type(element)
        return register if register.type == type else self.op("vbitcast", [register], type)

    def lane_wise(self, name: str, first: Value, *rest: Value | int) -> Value:
        """An `int` is a scalar operand: a shift count, or one of the register's element type."""
        bits = self.element_of(first).bits
        scalar_bits = 16 if name in ("vshls", "vshrs") else bits
        operands = [self.scalar(n, scalar_bits) if isinstance(n, int) else n for n in rest]
        return self.op(name, [first, *operands, self.all_lanes(bits)], first.type)

    def compare(
        self, relation: str, lhs: Value, rhs: Value | int, mask: Value | None = None
    ) -> Value:
        bits = self.element_of(lhs).bits
        rhs = self.scalar(rhs, bits) if isinstance(rhs, int) else rhs
        name = "vcmps" if type_of(rhs).kind == "scalar" else "vcmp"
        operands = [lhs, rhs, mask or self.all_lanes(bits)]
        return self.op(name, operands, mask_type(bits), cmp_mode=relation)

    def select(self, mask: Value, if_true: Value, if_false: Value, bits: int) -> Value:
        operands = self._movable([if_true, if_false], bits)
        return self.op("vsel", [*operands, mask], operands[0].type)

    def permute(self, source: Value, indices: Value) -> Value:
        (source,) = self._movable([source], self.element_of(indices).bits)
        return self.op("vselr", [source, indices], source.type)

    def pair(self, name: str, lhs: Value, rhs: Value, bits: int) -> list[Value]:
        """`vintlv` or `vdintlv`, on lanes of `bits`."""
        operands = self._movable([lhs, rhs], bits)
        return self.builder.values(f"pto.{name}", operands, [operands[0].type] * 2)

    def repeat_first_lane(self, source: Value, bits: int) -> Value:
        (source,) = self._movable([source], bits)
        operands = [source, self.all_lanes(bits)]
        return self.op("vdup", operands, source.type, position="LOWEST")

    def _movable(self, registers: Sequence[Value], bits: int) -> list[Value]:
        """The registers as one type with lanes of `bits` that every instruction can move."""
        element = self.element_of(registers[0])
        if element.bits != bits or not self.has("vselr", element):
            element = integer(bits)
        return [self.cast(register, element) for register in registers]

    def scalar(self, value: int, bits: int) -> Value:
        return self.builder.constant(value, scalar(f"i{bits}"))

    def splat(self, value: Value | int, element: Element) -> Value:
        """An `int` gives the bits of each lane."""
        if isinstance(value, Value) and self.has("vdup", element):
            operands = [value, self.all_lanes(element.bits)]
            return self.op("vdup", operands, self.register_type(element))
        if not self.has("vdup", carrier := integer(element.bits)):
            raise not_implemented(f"lowering a broadcast of `{element.name}`, which A5 lacks")
        return self.cast(self.splat(self._bits_of(value, element), carrier), element)

    def _bits_of(self, value: Value | int, element: Element) -> Value:
        if isinstance(value, int):
            return self.scalar(value, element.bits)
        if element.name.startswith("!"):
            what = f"lowering a scalar of `{element.name}`, which `arith` cannot view as an integer"
            raise not_implemented(what, "broadcast its bits, then use `vinterpret_cast`")
        return self.builder.value("arith.bitcast", [value], scalar(f"i{element.bits}"))

    def lane_numbers(self, bits: int, start: int = 0) -> Value:
        return self.op("vci", [self.scalar(start, bits)], self.register_type(integer(bits)))

    def low_bits(self, register: Value, modulus: int) -> Value:
        """Each lane modulo a power of two."""
        return self.lane_wise("vand", register, self.splat(modulus - 1, self.element_of(register)))

    def all_lanes(self, bits: int) -> Value:
        return self.first_lanes(self.hardware.lanes(bits), bits)

    def first_lanes(self, count: int, bits: int) -> Value:
        """The mask of the first `count` lanes. Any count will do."""
        count = max(0, min(count, self.hardware.lanes(bits)))
        patterns = {lanes: f"VL{lanes}" for lanes in self._vpto.pattern_lanes}
        patterns |= {0: "ALLF", self.hardware.lanes(bits): "ALL"}
        if count in patterns:
            mask = self.op(f"pset_b{bits}", [], mask_type(bits), pattern=f"PAT_{patterns[count]}")
        else:
            mask, _ = self.count_down(self.builder.constant(count, I32), bits)
        return self.builder.named(f"first{count}_b{bits}", mask)

    def count_down(self, count: Value, bits: int) -> list[Value]:
        """The mask of the first `count` lanes, and the count that is left for the next register."""
        return self.builder.values(f"pto.plt_b{bits}", [count], [mask_type(bits), I32])

    def lane_range(self, start: int, stop: int, bits: int) -> Value:
        before_stop = self.first_lanes(stop, bits)
        if start <= 0:
            return before_stop
        return self.op("pnot", [self.first_lanes(start, bits), before_stop], mask_type(bits))

    def logic(self, name: str, lhs: Value, rhs: Value, bits: int) -> Value:
        """`pand`, `por` or `pxor`."""
        return self.op(name, [lhs, rhs, self.all_lanes(bits)], mask_type(bits))
