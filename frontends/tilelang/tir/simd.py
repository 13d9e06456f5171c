"""Translates the `tl.simd` calls of TIR to VPTO, whose registers and masks are the hardware's."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ptoas_check.frontends.tilelang.dtypes import split_dtype, type_of
from ptoas_check.frontends.tilelang.tir.arithmetic import FLOAT, number_of
from ptoas_check.frontends.tilelang.tir.expressions import Expressions
from ptoas_check.frontends.tilelang.tir.nodes import pointee, tirx
from ptoas_check.validator.ir.core import Value
from ptoas_check.validator.ir.types import Type, scalar

SIMD_PREFIX = "tl.simd."
_MASK_DTYPE, _MERGING = "bool", "MODE_MERGING"
#: These take the VPTO op's operands in its order, and give one register.
_PLAIN = (
    *("vabs", "vadd", "vadds", "vand", "vcadd", "vcgadd", "vcgmax", "vcgmin", "vcmax", "vcmin"),
    *("vcpadd", "vdiv", "vdup", "vexp", "vln", "vlrelu", "vmax", "vmaxs", "vmin", "vmins", "vmul"),
    *("vmuls", "vneg", "vnot", "vor", "vprelu", "vrelu", "vsel", "vselr", "vshl", "vshls", "vshr"),
    *("vshrs", "vsqrt", "vsqz", "vsub", "vxor"),
)
_ON_MASKS = ("pand", "pnot", "por", "ppack", "psel", "punpack", "pxor")
#: These update the register that their first argument points to.
_UPDATING = ("vmula", "vmadd", "vaxpy", "chistv2", "dhistv2")
#: How many low lanes hold a reduction's results. Under `MODE_MERGING` the rest stay as they were.
_REDUCED_LANES = {"vcadd": 1, "vcmax": 2, "vcmin": 2, "vcgadd": 8, "vcgmax": 8, "vcgmin": 8}
#: VPTO's names for TileLang's words, where they differ.
_WORDS = {
    **dict.fromkeys(("NORM_B8", "NORM_B16", "NORM_B32"), "NORM"),
    "BLK": "BRC_BLK",
    **dict.fromkeys(("UNPK4_B8", "UNPK4_B16", "UNPK4_B32"), "UNPK4"),
    "INC_ORDER": "ASC",
    "DEC_ORDER": "DESC",
    "RS_ENABLE": "SAT",
    "RS_DISABLE": "NOSAT",
}
_CONVERSION_ATTRIBUTES = {"ROUND": "rnd", "RS": "sat", "PART": "part"}


class _Call(NamedTuple):
    name: str
    #: The arguments that are values, and those that are words.
    nodes: list[Any]
    words: list[str]
    dtype: str


def _mask(bits: int) -> Type:
    return Type("physical_mask", granularity=f"b{bits}")


class Simd:
    def __init__(self, values: Expressions) -> None:
        self._values, self._builder = values, values.builder
        self._elements = values.session.rules.elements
        self._handlers: dict[str, Callable[[_Call], list[Value]]] = {
            **dict.fromkeys(_PLAIN, self._plain),
            **dict.fromkeys(_ON_MASKS, self._on_masks),
            **dict.fromkeys(("pintlv", "pdintlv"), self._interleave_masks),
            **dict.fromkeys(("pset", "pge"), self._pattern),
            **dict.fromkeys(("vaddc", "vsubc", "vaddcs", "vsubcs"), self._with_carry),
            **dict.fromkeys(("vcmp", "vcmps"), self._compare),
            **dict.fromkeys(("vgather2", "vgatherb"), self._gather),
            **dict.fromkeys(("vintlv", "vdintlv", "vmull"), self._pair),
            "mem_bar": lambda call: self._create("mem_bar", [], [], kind=call.words[0]),
            "pld": self._load_mask,
            "pst": self._store_mask,
            "update_mask": self._tail,
            "vabsdif": self._difference,
            "vci": lambda call: self._plain(call, order=_WORDS.get(call.words[0], call.words[0])),
            "vcvt": self._convert,
            "vdupv": self._duplicate,
            "vexpdif": lambda call: self._plain(call, part="EVEN"),
            "vld": self._load,
            "vld2": self._load_pair,
            "vpack": lambda call: self._plain(call, part=call.words[0]),
            "vscatter": self._scatter,
            "vsstb": self._store_blocks,
            "vsts": self._store,
            "vunpack": self._unpack,
            "vusqz": self._count_lanes,
        }

    def translate(self, name: str, node: Any) -> list[Value] | None:
        nodes = [each for each in node.args if not isinstance(each, tirx.StringImm)]
        words = [str(each.value) for each in node.args if isinstance(each, tirx.StringImm)]
        call = _Call(name, nodes, words, str(node.dtype))
        if name not in self._handlers and name not in _UPDATING:
            return None
        # Once TileLang has legalised a merging call, it too starts with its destination.
        if name in _UPDATING or (_MERGING in words and str(nodes[0].dtype) == "handle"):
            return self._update(call)
        return self._handlers[name](call)

    def register_type(self, dtype: str) -> Type:
        if split_dtype(dtype)[0] == _MASK_DTYPE:
            return _mask(8)
        logical = type_of(self._values.session.surface, dtype, is_register=True)
        return Type("physical_vreg", logical and logical.lanes, logical and logical.element)

    def as_type(self, value: Value, type: Type) -> Value:
        """Bitcasts. TIR has one type for all masks, and VPTO one for each lane width."""
        if value.type == type:
            return value
        name = "pto.pbitcast" if type.kind == "physical_mask" else "pto.vbitcast"
        return self._builder.value(name, [value], type)

    def _create(
        self, name: str, operands: Sequence[Value], types: Sequence[Type | None], **words: str
    ) -> list[Value]:
        return self._builder.create(f"pto.{name}", operands, types, words).results

    def _bits(self, dtype: str) -> int:
        element = self._elements.get(self.register_type(dtype).element or "")
        return element["bits"] if element else 8

    def _operands(self, nodes: Sequence[Any], dtype: str) -> list[Value]:
        """Masks and scalars are made to suit the lanes of `dtype`."""
        return [self._operand(node, dtype) for node in nodes]

    def _operand(self, node: Any, dtype: str) -> Value:
        name, lanes = split_dtype(str(node.dtype))
        if lanes > 1:
            is_mask = name == _MASK_DTYPE
            type = _mask(self._bits(dtype)) if is_mask else self.register_type(str(node.dtype))
            return self.as_type(self._values.value(node), type)
        if (number := number_of(dtype)) is None:
            return self._values.value(node)
        value = self._values.number(node, number)
        held = scalar(self.register_type(dtype).element)
        return value if number.kind == FLOAT else self._builder.cast(value, held)

    def _plain(self, call: _Call, **words: str) -> list[Value]:
        first = str(call.nodes[0].dtype)
        lanes = first if split_dtype(first)[1] > 1 else call.dtype
        if call.name in ("vshls", "vshrs"):
            source, mask = self._operands(call.nodes[::2], lanes)
            operands = [source, self._values.integer(call.nodes[1], "int16"), mask]
        else:
            operands = self._operands(call.nodes, lanes)
        return self._create(call.name, operands, [self.register_type(call.dtype)], **words)

    def _update(self, call: _Call) -> list[Value] | None:
        destination, *nodes = call.nodes
        if (variable := self._values.slot(destination)) is None:
            return None
        dtype = pointee(destination)
        type = variable.type = variable.type or self.register_type(dtype)
        old = self._builder.read(variable)
        if call.name.endswith("histv2"):
            operands = self._operands(nodes[:2], str(nodes[0].dtype))
            operands.append(self._values.integer(nodes[2], "int32"))
            (new,) = self._create(call.name, [old, *operands], [type])
        elif call.name in _UPDATING:
            x, y, mask = self._operands(nodes, dtype)
            operands = [x, old, y, mask] if call.name == "vaxpy" else [old, x, y, mask]
            (new,) = self._create(call.name, operands, [type])
        else:
            (new,) = self._handlers[call.name](call._replace(nodes=nodes, dtype=dtype))
        if _MERGING in call.words:
            (new,) = self._create("vsel", [new, old, self._written_lanes(call, dtype)], [type])
        self._builder.write(variable, new)
        return []

    def _written_lanes(self, call: _Call, dtype: str) -> Value:
        half = split_dtype(dtype)[1] // 2
        if count := half if call.name == "vcpadd" else _REDUCED_LANES.get(call.name):
            return self._first_lanes(self._bits(dtype), f"PAT_VL{count}")
        return self._operand(call.nodes[-1], dtype)

    def _first_lanes(self, bits: int, pattern: str, name: str = "pset") -> Value:
        return self._create(f"{name}_b{bits}", [], [_mask(bits)], pattern=pattern)[0]

    def _pattern(self, call: _Call) -> list[Value]:
        pattern = call.words[0] if call.words else "PAT_ALL"
        return [self._first_lanes(call.nodes[0].value, pattern, call.name)]

    def _tail(self, call: _Call) -> list[Value]:
        count, bits = self._values.integer(call.nodes[0], "int32"), call.nodes[1].value
        return self._create(f"plt_b{bits}", [count], [_mask(bits), count.type])[:1]

    def _on_masks(self, call: _Call) -> list[Value]:
        masks = [self._values.value(node) for node in call.nodes]
        type = masks[0].type or _mask(8)
        words = {"part": call.words[0]} if call.words else {}
        return self._create(call.name, [self.as_type(it, type) for it in masks], [type], **words)

    def _interleave_masks(self, call: _Call) -> list[Value]:
        type = _mask(bits := call.nodes[2].value)
        masks = [self.as_type(self._values.value(node), type) for node in call.nodes[:2]]
        return self._create(f"{call.name}_b{bits}", masks, [type, type])

    def _compare(self, call: _Call) -> list[Value]:
        dtype = str(call.nodes[0].dtype)
        operands, types = self._operands(call.nodes, dtype), [_mask(self._bits(dtype))]
        return self._create(call.name, operands, types, cmp_mode=call.words[0])

    def _pair(self, call: _Call) -> list[Value]:
        operands = self._operands(call.nodes, str(call.nodes[0].dtype))
        return self._create(call.name, operands, [operands[0].type] * 2)

    def _with_carry(self, call: _Call) -> list[Value]:
        operands = self._operands(call.nodes, str(call.nodes[0].dtype))
        return self._create(call.name, operands, [operands[0].type, operands[-1].type])[::-1]

    def _difference(self, call: _Call) -> list[Value]:
        (difference,) = self._plain(call._replace(name="vsub"))
        mask = self._operand(call.nodes[2], call.dtype)
        return self._create("vabs", [difference, mask], [difference.type])

    def _duplicate(self, call: _Call) -> list[Value]:
        return self._plain(call._replace(name="vdup"), position=call.words[0].removeprefix("POS_"))

    def _convert(self, call: _Call) -> list[Value]:
        parts = [(word, *word.split("_", 1)) for word in call.words]
        words = {
            _CONVERSION_ATTRIBUTES[kind]: _WORDS.get(word, rest)
            for word, kind, rest in parts
            if kind in _CONVERSION_ATTRIBUTES
        }
        return self._plain(call, **words)

    def _unpack(self, call: _Call) -> list[Value]:
        half = int(call.words[0] == "HIGHER") if call.words else call.nodes[1].value
        name = "vzunpack" if call.dtype.startswith("uint") else "vsunpack"
        operands = [self._values.value(call.nodes[0]), self._values.storage.constant(half)]
        return self._create(name, operands, [self.register_type(call.dtype)])

    def _count_lanes(self, call: _Call) -> list[Value]:
        """VPTO's op also takes a register, which only gives it a type."""
        zero, mask = self._operands([tirx.const(0), call.nodes[0]], call.dtype)
        zeros = self._create("vdup", [zero, mask], [self.register_type(call.dtype)])
        return self._create("vusqz", [*zeros, mask], [zeros[0].type])

    def _pointer(self, node: Any, dtype: str) -> Value:
        element = self.register_type(dtype).element
        return self._values.storage.view(self._values.pointer(node), element)

    def _place(self, node: Any, further: Sequence[Any]) -> list[Value]:
        """A pointer and an offset."""
        pointer, offset = self._values.address(node)
        for each in further:
            offset = self._values.plus(offset, self._values.index(each))
        return [pointer, offset]

    def _load(self, call: _Call) -> list[Value]:
        """A further argument is by how much the pointer then advances."""
        pointer, offset = self._place(call.nodes[0], [])
        mode = _WORDS.get(call.words[0], call.words[0])
        results = self._create(
            "vlds", [pointer, offset], [self.register_type(call.dtype)], dist=mode
        )
        steps = map(self._values.index, call.nodes[1:])
        return [*results, *(self._builder.addptr(pointer, step) for step in steps)]

    def _load_pair(self, call: _Call) -> list[Value]:
        place, type = self._place(call.nodes[0], call.nodes[1:]), self.register_type(call.dtype)
        return self._create("vldsx2", place, [type, type], dist=call.words[0])

    def _store(self, call: _Call) -> list[Value]:
        address, source, mask, *further = call.nodes
        dtype, words = str(source.dtype), {}
        bits = self._bits(dtype)
        if call.words:
            words["dist"] = mode = call.words[0].replace("ONEPT_", "1PT_")
            if mode.startswith("PK"):  # the mask is for the lanes before they are packed
                bits = min(int(mode.rpartition("_B")[2]), 32)
        lanes = self.as_type(self._values.value(mask), _mask(bits))
        operands = [self._operand(source, dtype), *self._place(address, further), lanes]
        return self._create("vsts", operands, [], **words)

    def _load_mask(self, call: _Call) -> list[Value]:
        place = [self._pointer(call.nodes[0], "uint32"), self._values.storage.constant(0)]
        return self._create("plds", place, [_mask(8)], dist=call.words[0])

    def _store_mask(self, call: _Call) -> list[Value]:
        place = [self._pointer(call.nodes[0], "uint32"), self._values.storage.constant(0)]
        mask = self._values.value(call.nodes[1])
        return self._create("psts", [mask, *place], [], dist=call.words[0])

    def _gather(self, call: _Call) -> list[Value]:
        operands = [
            self._values.pointer(call.nodes[0]),
            *self._operands(call.nodes[1:], call.dtype),
        ]
        if len(operands) == 2:
            operands.append(self._first_lanes(self._bits(call.dtype), "PAT_ALL"))
        return self._create(call.name, operands, [self.register_type(call.dtype)])

    def _scatter(self, call: _Call) -> list[Value]:
        source, base, *rest = call.nodes
        value, offsets, mask = self._operands([source, *rest], dtype := str(source.dtype))
        return self._create("vscatter", [value, self._pointer(base, dtype), offsets, mask], [])

    def _store_blocks(self, call: _Call) -> list[Value]:
        """One integer holds both strides. With a mode, the result is the advanced pointer."""
        source, base, strides, mask = call.nodes
        value, lanes = self._operands([source, mask], str(source.dtype))
        pointer = self._values.pointer(base)
        halves = [self._values.integer(it, "int16") for it in (strides >> 16, strides & 0xFFFF)]
        types = [pointer.type] * len(call.words)
        return self._create("vsstb", [value, pointer, *halves, lanes], types)
