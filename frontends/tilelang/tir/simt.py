"""Translates `T.SimtVF` blocks, in which many threads run the same scalar code."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from ptoas_check.frontends.tilelang.dtypes import pointer_to, split_dtype
from ptoas_check.frontends.tilelang.tir.arithmetic import FLOAT, SIGNED
from ptoas_check.frontends.tilelang.tir.expressions import NotFollowedError, TirValues, number_for
from ptoas_check.frontends.tilelang.tir.nodes import length_of, literal, nodes_in, pointee, tirx
from ptoas_check.validator.ir import I1, I32, I64, Attribute, Value, ptr

SIMT_BLOCK = "SIMT_VF"
THREAD_TAG = "threadIdx."
_ALL_REDUCE = r"tl::AscendAllReduce<tl::(Sum|Max|Min)Op, (\d+), (\d+), (\d+)>::run"
_REDUCTIONS = {"sum": "add", "max": "max", "min": "min"}


class Simt:
    def __init__(self, values: TirValues) -> None:
        self._values, self._builder = values, values.builder
        #: Whether a block is being translated.
        self.is_open = False
        self._generator: Value | None = None
        self._handlers = {
            "tirx.tvm_storage_sync": lambda node: self._builder.create("pto.syncthreads"),
            "tl.activemask": lambda node: self._ballot(tirx.const(True)),
            "tl.ascend_threadfence": lambda node: self._builder.create("pto.threadfence"),
            "tl.ballot": lambda node: self._ballot(node.args[0]),
            "tl.ballot_sync": self._masked_ballot,
            "tl.rng_init": self._seed,
            "tl.rng_rand": lambda node: self._draw("bits", node),
            "tl.rng_rand_float": lambda node: self._draw(node.args[0].value, node),
            "tl.sync_warp": lambda node: None,
        }
        for name, reduction in _REDUCTIONS.items():
            self._handlers[f"tl.warp_reduce_{name}"] = partial(self._warp_reduce, reduction)
            for returning in ("", "_ret"):
                atomic = f"tl.atomic_{reduction}{returning}_elem_op"
                self._handlers[atomic] = partial(self._atomic, reduction)

    @contextmanager
    def section(self, block: Any) -> Iterator[None]:
        """Opens a block. The intrinsics of threads are known only inside one."""
        sizes: dict[str, Attribute] = {"dimX": 1, "dimY": 1, "dimZ": 1}
        for node in nodes_in(block.body, tirx.AttrStmt):
            if node.attr_key == "thread_extent" and node.node.thread_tag.startswith(THREAD_TAG):
                sizes[f"dim{node.node.thread_tag[-1].upper()}"] = literal(node.value)
        outer = self._values.handlers
        self.is_open, self._generator, self._values.handlers = True, None, outer | self._handlers
        with self._builder.region("pto.section.simt", (), sizes):
            yield
        self.is_open, self._values.handlers = False, outer

    def allocate(self, buffer: Any) -> None:
        """Each thread has its own copy, as bytes, since views may read it with other dtypes."""
        storage, dtype = self._values.storage, buffer.dtype
        size = length_of(buffer) * dtype.lanes * math.ceil(dtype.bits / 8)
        attributes: dict[str, Attribute] = {"bytes": size, "zeroed": buffer.scope() == "local.var"}
        type = pointer_to(storage.surface, str(dtype), "shared")
        storage.pointers[buffer.data] = self._builder.value("tl.alloca", [], type, attributes)
        storage.pointers[buffer.data].name = buffer.name

    def all_reduce(self, node: Any) -> Value:
        """Translates the call of an external function, which must be a reduction over threads."""
        if not (self.is_open and (match := re.fullmatch(_ALL_REDUCE, node.args[0].value))):
            raise NotFollowedError
        kind, (threads, stride, first) = match[1].lower(), map(int, match.groups()[1:])
        group = {"kind": _REDUCTIONS[kind], "threads": threads, "stride": stride, "first": first}
        return self._combined("tl.all_reduce", {}, node.args[1], node.dtype, **group)

    def _warp_reduce(self, reduction: str, node: Any) -> Value:
        return self._combined(f"pto.redux_{reduction}", {}, node.args[0], node.dtype)

    def _atomic(self, reduction: str, node: Any) -> Value:
        target, operand = node.args[:2]
        if split_dtype(dtype := pointee(target))[1] > 1:
            raise NotFollowedError(f" on `{dtype}`")
        pointer = self._values.pointer(target)
        return self._combined(f"pto.atomic_{reduction}", {"pointer": pointer}, operand, dtype)

    def _combined(
        self, name: str, before: dict[str, Value], operand: Any, dtype: str, **attributes: Any
    ) -> Value:
        """An op that adds or compares a scalar, and so needs the signedness that its type lacks."""
        number = number_for(dtype)
        if number.kind != FLOAT and number.type != I1:
            attributes["signedness"] = "signed" if number.kind == SIGNED else "unsigned"
        operands = {**before, "value": self._values.number(operand, number)}
        return self._builder.value(name, operands, number.type, attributes)

    def _ballot(self, predicate: Any) -> Value:
        bits = self._builder.value("pto.vote_ballot", [self._values.condition(predicate)], I32)
        return self._builder.cast(bits, I64, is_signed=False)

    def _masked_ballot(self, node: Any) -> Value:
        mask, predicate = node.args
        return self._builder.arith("andi", self._ballot(predicate), self._values.integer(mask))

    def _seed(self, node: Any) -> None:
        operands = [self._values.integer(argument) for argument in node.args[:3]]
        self._generator = self._builder.value("tl.rng_init", operands, ptr("i64", "ub"))

    def _draw(self, distribution: str, node: Any) -> Value:
        if self._generator is None:
            raise NotFollowedError(" before `rng_init`")
        if distribution == "normal" and self._values.lane is not None:
            distribution = "normal_pair"
        type, attributes = number_for(node.dtype).type, {"distribution": distribution}
        return self._builder.value("tl.rng_rand", [self._generator], type, attributes)
