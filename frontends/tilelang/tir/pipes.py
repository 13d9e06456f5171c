"""Translates the intrinsics that move data and order the pipes: copies, flags and barriers."""

from collections.abc import Callable
from functools import partial
from typing import Any

from ptoas_check.frontends.tilelang import flags
from ptoas_check.frontends.tilelang.buffers import Axis, Region
from ptoas_check.frontends.tilelang.tir.arithmetic import number_of
from ptoas_check.frontends.tilelang.tir.expressions import TirValues
from ptoas_check.frontends.tilelang.tir.nodes import callee, identity, literal, pointee
from ptoas_check.validator.ir.core import Attribute, Value
from ptoas_check.validator.ir.types import Type, scalar

#: The role of each argument after the destination and the source. The first is a stream's number.
_TO_UB = [
    *("_", "bursts", "length", "left_pad", "right_pad", "pads", "cache"),
    *("source_stride", "destination_stride"),
]
_TO_GM = ["_", "bursts", "length", "cache", "destination_stride", "source_stride"]
_IN_ORDER = {
    "pto.mte_gm_ub": ["cache", "length", "bursts", "source_stride", "destination_stride"],
    "pto.mte_ub_gm": ["length", "bursts", "source_stride", "destination_stride", "cache"],
}
_ATOMIC_TYPES = {"float32": "f32", "float16": "f16", "bfloat16": "bf16"}
#: The mode of a cross-core flag at which all cores of one kind meet.
_ALL_CORES = 0


class Pipes:
    def __init__(self, values: TirValues) -> None:
        self._values, self._builder = values, values.builder
        self._paddings: dict[Type, Value] = {}
        self.handlers: dict[str, Callable[[Any], list[Value] | None]] = {
            "tirx.tvm_storage_sync": lambda node: self._barrier("PIPE_ALL"),
            "tl.ascend_copy_gm_to_ubuf": lambda node: self._dma("pto.mte_gm_ub", _TO_UB, node),
            "tl.ascend_copy_ubuf_to_gm": lambda node: self._dma("pto.mte_ub_gm", _TO_GM, node),
            "tl.ascend_cross_core_set_flag": partial(self._cross_core, "pto.sync.set"),
            "tl.ascend_cross_core_wait_flag": partial(self._cross_core, "pto.sync.wait"),
            "tl.ascend_get_buf": self._mutex,
            "tl.ascend_pipe_barrier": lambda node: self._barrier(node.args[0].value),
            "tl.ascend_read_gm_bypass_dcache": self._read,
            "tl.ascend_rls_buf": self._mutex,
            "tl.ascend_set_atomic": self._set_atomic,
            "tl.ascend_set_atomic_none": lambda node: self._create("pto.set_atomic_none"),
            "tl.ascend_set_copy_pad_value": self._set_padding,
            "tl.ascend_set_flag": self._flag,
            "tl.ascend_wait_flag": self._flag,
            "tl.ascend_write_gm_bypass_dcache": self._write,
            "tl.tileop.ascend_copy": self._copy,
            "tl.tileop.copy": self._copy,
        }

    def _create(self, name: str, *operands: Value, **attributes: Attribute) -> list[Value]:
        return self._builder.create(name, operands, (), attributes).results

    def _copy(self, node: Any) -> list[Value]:
        """`T.copy`, which TileLang has yet to cut to its buffers and turn into DMA."""
        options = {str(name) for name in node.annotations}
        source, destination = map(self._region, node.args[:2])
        self._values.storage.buffers.copy(source, destination, options)
        return []

    def _region(self, node: Any) -> Region:
        values, pointer = self._values, self._values.pointer(node)
        if (
            callee(node) != "tl.region"
            or identity(node.args[0].buffer.data) in values.storage.laid_out
        ):
            return Region(pointer, None)
        load, _, *extents = node.args
        columns = ([*map(values.folded, it)] for it in (load.indices, extents, load.buffer.shape))
        return Region(pointer, list(map(Axis, *columns, values.strides(load.buffer))))

    def _dma(self, name: str, roles: list[str], node: Any) -> list[Value]:
        values = self._values
        destination, source = map(values.pointer, node.args[:2])
        given = dict(zip(roles, node.args[2:], strict=True))
        operands = {"source": source, "destination": destination}
        operands |= {role: values.integer(given[role]) for role in _IN_ORDER[name]}
        if "pads" in given and literal(given["pads"]):
            operands["pad_value"] = self._builder.read(self._padding(pointee(node.args[0])))
            operands |= {role: values.integer(given[role]) for role in ("left_pad", "right_pad")}
        return self._builder.create(name, operands).results

    def _padding(self, dtype: str) -> Value:
        """TIR sets the padding ahead, while the DMA op takes it as an operand."""
        number = number_of(dtype)
        type = number.type if number else scalar("i8")
        if type not in self._paddings:
            with self._values.storage.in_prologue():
                self._paddings[type] = self._builder.declare(type, "padding")
        return self._paddings[type]

    def _set_padding(self, node: Any) -> list[Value] | None:
        (padding,) = node.args
        if (number := number_of(dtype := str(padding.dtype))) is None:
            return None
        self._builder.write(self._padding(dtype), self._values.number(padding, number))
        return []

    def _set_atomic(self, node: Any) -> list[Value] | None:
        operation, zero = node.args
        if (number := number_of(dtype := str(zero.dtype))) is None:
            return None
        self._create(f"pto.set_atomic_{_ATOMIC_TYPES.get(dtype) or f's{number.bits}'}")
        return self._create(f"pto.set_atomic_{operation.value}")

    def _read(self, node: Any) -> list[Value]:
        return [self._values.load(self._values.address(node.args[0]), str(node.dtype))]

    def _write(self, node: Any) -> list[Value]:
        values, (target, stored) = self._values, node.args
        values.store(values.address(target), values.typed(stored), str(stored.dtype))
        return []

    def _barrier(self, pipe: str) -> list[Value]:
        flags.pipe_barrier(self._builder, pipe)
        return []

    def _flag(self, node: Any) -> list[Value]:
        pipes, event = node.args
        flags.flag(
            self._values.session, _op_name(node), str(pipes.value), self._values.folded(event)
        )
        return []

    def _cross_core(self, name: str, node: Any) -> list[Value]:
        mode, pipe, event = node.args
        if literal(mode) != _ALL_CORES:
            return [self._values.opaque("a flag between cube and vector cores", node, [event])]
        flags.cross_core_flag(
            self._builder, name, pipe.value, self._values.folded(event), _ALL_CORES
        )
        return []

    def _mutex(self, node: Any) -> list[Value]:
        pipe, mutex, mode = node.args
        number = self._values.folded(mutex)
        flags.lock(self._builder, _op_name(node), pipe.value, number, literal(mode) or 0)
        return []


def _op_name(node: Any) -> str:
    return callee(node).replace("tl.ascend_", "pto.")
