"""Translates the intrinsics that move data and order the pipes: copies, flags and barriers."""

from functools import partial
from typing import Any

from ptoas_check.frontends.tilelang import flags
from ptoas_check.frontends.tilelang.buffers import Axis, CopyEnd
from ptoas_check.frontends.tilelang.tir.arithmetic import FLOAT, number_of
from ptoas_check.frontends.tilelang.tir.expressions import Handler, TirValues, number_for
from ptoas_check.frontends.tilelang.tir.nodes import callee, literal, pointee
from ptoas_check.validator.ir import Type, Value, scalar

#: The role of each argument after the destination and the source. The first is a stream's number.
_TO_UB = [
    *("_", "bursts", "length", "left_pad", "right_pad", "pads", "cache"),
    *("source_stride", "destination_stride"),
]
_TO_GM = ["_", "bursts", "length", "cache", "destination_stride", "source_stride"]


class Pipes:
    def __init__(self, values: TirValues) -> None:
        self._values, self._builder = values, values.builder
        self._paddings: dict[Type, Value] = {}
        synchronise = partial(flags.synchronise, values.session)
        self.handlers: dict[str, Handler] = {
            **{f"tl.{name}": partial(self._synchronise, name) for name in flags.FUNCTIONS},
            **dict.fromkeys(("tl.tileop.ascend_copy", "tl.tileop.copy"), self._copy),
            "tirx.tvm_storage_sync": lambda node: synchronise("pto.barrier", {"pipe": "ALL"}),
            "tl.ascend_copy_gm_to_ubuf": partial(self._dma, "pto.mte_gm_ub", _TO_UB),
            "tl.ascend_copy_ubuf_to_gm": partial(self._dma, "pto.mte_ub_gm", _TO_GM),
            "tl.ascend_read_gm_bypass_dcache": self._read,
            "tl.ascend_set_atomic": self._set_atomic,
            "tl.ascend_set_atomic_none": lambda node: self._builder.create("pto.set_atomic_none"),
            "tl.ascend_set_copy_pad_value": self._set_padding,
            "tl.ascend_write_gm_bypass_dcache": self._write,
        }

    def _copy(self, node: Any) -> None:
        """`T.copy`, which TileLang has yet to cut to its buffers and turn into DMA."""
        source, destination = map(self._end, node.args[:2])
        self._values.storage.copy(source, destination, set(map(str, node.annotations)))

    def _end(self, region: Any) -> CopyEnd:
        values, pointer = self._values, self._values.pointer(region)
        if callee(region) != "tl.region" or region.args[0].buffer.data in values.storage.laid_out:
            return CopyEnd(pointer, None)
        load, _, *extents = region.args
        columns = (map(values.index, part) for part in (load.indices, extents, load.buffer.shape))
        axes = list(map(Axis, *columns, values.strides(load.buffer)))
        return CopyEnd(pointer, axes, load.buffer.dtype.lanes)

    def _dma(self, name: str, arguments: list[str], node: Any) -> None:
        values = self._values
        destination, source = map(values.pointer, node.args[:2])
        given = dict(zip(arguments, node.args[2:], strict=True))
        operands = {"source": source, "destination": destination}
        if literal(given.get("pads")):
            operands["pad_value"] = self._builder.read(self._padding(pointee(node.args[0])))
        else:
            given = {role: given[role] for role in given if role not in ("left_pad", "right_pad")}
        roles = values.session.rules.ops[name].operands
        operands |= {role: values.integer(given[role]) for role in roles if role in given}
        self._builder.create(name, {role: operands[role] for role in roles if role in operands})

    def _padding(self, dtype: str) -> Value:
        """TIR sets the padding ahead, while the DMA op takes it as an operand."""
        number = number_of(dtype)
        type = number.type if number else scalar("i8")
        if type not in self._paddings:
            with self._builder.inside(self._values.storage.prologue):
                self._paddings[type] = self._builder.declare(type, "padding")
        return self._paddings[type]

    def _set_padding(self, node: Any) -> None:
        (padding,) = node.args
        value = self._values.number(padding, number_for(padding.dtype))
        self._builder.write(self._padding(str(padding.dtype)), value)

    def _set_atomic(self, node: Any) -> None:
        operation, zero = node.args
        number = number_for(zero.dtype)
        element = number.type.element if number.kind == FLOAT else f"s{number.bits}"
        for setting in (element, operation.value):
            self._builder.create(f"pto.set_atomic_{setting}")

    def _read(self, node: Any) -> Value:
        return self._values.load(self._values.address(node.args[0]), str(node.dtype))

    def _write(self, node: Any) -> None:
        values, (target, stored) = self._values, node.args
        values.store(values.address(target), values.typed(stored), str(stored.dtype))

    def _synchronise(self, function: str, node: Any) -> None:
        values, (op, parameters) = self._values, flags.FUNCTIONS[function]
        given = {
            part: argument.value if part == "pipe" else values.index(argument)
            for part, argument in zip(parameters.values(), node.args, strict=True)
        }
        if "mode_id" in parameters and given["mode"] != flags.ALL_CORES:
            values.opaque("a flag between cube and vector cores", node)
        else:
            flags.synchronise(values.session, op, given)
