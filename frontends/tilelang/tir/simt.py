"""Translates `T.SimtVF` blocks, in which many threads run the same scalar code."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from ptoas_check.frontends.tilelang.dtypes import split_dtype
from ptoas_check.frontends.tilelang.tir.arithmetic import FLOAT, SIGNED, Number, number_of
from ptoas_check.frontends.tilelang.tir.expressions import TirValues
from ptoas_check.frontends.tilelang.tir.nodes import literal, nodes_in, pointee, tirx
from ptoas_check.validator.ir.core import Attribute, Value
from ptoas_check.validator.ir.types import I1, ptr, scalar

SIMT_BLOCK = "SIMT_VF"
THREAD_TAG = "threadIdx."
_ALL_REDUCE = re.compile(r"tl::AscendAllReduce<tl::(Sum|Max|Min)Op, (\d+), (\d+), (\d+)>::run")
_REDUCTIONS = {"sum": "add", "max": "max", "min": "min"}
_I32, _I64 = scalar("i32"), scalar("i64")


class Simt:
    def __init__(self, values: TirValues) -> None:
        self._values, self._builder = values, values.builder
        #: Whether a block is being translated.
        self.is_open = False
        self._generator: Value | None = None
        #: The intrinsics of threads. Each gives `None` for a call that it does not know.
        self.handlers: dict[str, Callable[[Any], list[Value] | None]] = {
            "tirx.call_extern": self._all_reduce,
            "tirx.tvm_storage_sync": lambda node: self._builder.create("pto.syncthreads").results,
            "tl.activemask": lambda node: [self._ballot(tirx.const(True))],
            "tl.ascend_threadfence": lambda node: self._builder.create("pto.threadfence").results,
            "tl.ballot": lambda node: [self._ballot(node.args[0])],
            "tl.ballot_sync": self._masked_ballot,
            "tl.rng_init": self._seed,
            "tl.rng_rand": lambda node: self._draw("bits", node),
            "tl.rng_rand_float": lambda node: self._draw(node.args[0].value, node),
            "tl.sync_warp": lambda node: [],
        }
        for name, reduction in _REDUCTIONS.items():
            self.handlers[f"tl.warp_reduce_{name}"] = partial(self._warp_reduce, reduction)
            for returning in ("", "_ret"):
                atomic = f"tl.atomic_{reduction}{returning}_elem_op"
                self.handlers[atomic] = partial(self._atomic, reduction)

    @contextmanager
    def section(self, block: Any) -> Iterator[None]:
        sizes: dict[str, Attribute] = {"dimX": 1, "dimY": 1, "dimZ": 1}
        for node in nodes_in(block.body, tirx.AttrStmt):
            if node.attr_key == "thread_extent" and node.node.thread_tag.startswith(THREAD_TAG):
                sizes[f"dim{node.node.thread_tag[-1].upper()}"] = literal(node.value)
        self.is_open, self._generator = True, None
        with self._builder.region("pto.section.simt", (), sizes):
            yield
        self.is_open = False

    def thread_index(self, tag: str) -> Value:
        return self._builder.value(f"pto.get_tid_{tag.removeprefix(THREAD_TAG)}", [], _I32)

    def allocate(self, buffer: Any) -> None:
        """Each thread has its own copy, as bytes, since views may read it with other dtypes."""
        storage, dtype = self._values.storage, buffer.dtype
        count = math.prod(literal(size) or 0 for size in buffer.shape)
        size = count * dtype.lanes * math.ceil(dtype.bits / 8)
        attributes: dict[str, Attribute] = {"bytes": size, "zeroed": buffer.scope() == "local.var"}
        type = storage.pointer_type(str(dtype), "shared")
        pointer = self._builder.value("tl.alloca", [], type, attributes)
        pointer.name = buffer.name
        storage.bind(buffer.data, pointer)

    def _warp_reduce(self, reduction: str, node: Any) -> list[Value] | None:
        return self._combined(f"pto.redux_{reduction}", {}, node.args[0], str(node.dtype))

    def _all_reduce(self, node: Any) -> list[Value] | None:
        if not (match := _ALL_REDUCE.fullmatch(node.args[0].value)):
            return None
        kind, (threads, stride, first) = match[1].lower(), map(int, match.groups()[1:])
        group = {"kind": _REDUCTIONS[kind], "threads": threads, "stride": stride, "first": first}
        return self._combined("tl.all_reduce", {}, node.args[1], str(node.dtype), **group)

    def _atomic(self, reduction: str, node: Any) -> list[Value] | None:
        target, operand = node.args[:2]
        if split_dtype(dtype := pointee(target))[1] > 1:
            return None
        pointer = self._values.pointer(target)
        return self._combined(f"pto.atomic_{reduction}", {"pointer": pointer}, operand, dtype)

    def _combined(
        self, name: str, before: Mapping[str, Value], operand: Any, dtype: str, **attributes: Any
    ) -> list[Value] | None:
        """An op that adds or compares a scalar, and so needs the signedness that its type lacks."""
        if (number := number_of(dtype)) is None:
            return None
        operands = {**before, "value": self._values.number(operand, number)}
        return [self._builder.value(name, operands, number.type, attributes | _signedness(number))]

    def _ballot(self, predicate: Any) -> Value:
        bits = self._builder.value("pto.vote_ballot", [self._values.condition(predicate)], _I32)
        return self._builder.cast(bits, _I64, is_signed=False)

    def _masked_ballot(self, node: Any) -> list[Value]:
        mask, predicate = node.args
        return [self._builder.arith("andi", self._ballot(predicate), self._values.integer(mask))]

    def _seed(self, node: Any) -> list[Value]:
        operands = [self._values.integer(argument) for argument in node.args[:3]]
        self._generator = self._builder.value("tl.rng_init", operands, ptr("i64", "ub"))
        return []

    def _draw(self, distribution: str, node: Any) -> list[Value] | None:
        if self._generator is None or (number := number_of(str(node.dtype))) is None:
            return None
        if distribution == "normal" and self._values.lane is not None:
            distribution = "normal_pair"
        attributes = {"distribution": distribution}
        return [self._builder.value("tl.rng_rand", [self._generator], number.type, attributes)]


def _signedness(number: Number) -> dict[str, Attribute]:
    if number.kind == FLOAT or number.type == I1:
        return {}
    return {"signedness": "signed" if number.kind == SIGNED else "unsigned"}
