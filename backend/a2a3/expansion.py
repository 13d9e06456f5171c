"""Lowers a tile-level kernel to the UB level: pointers, transfers, repeats, flags and barriers."""

import functools
import itertools
from collections.abc import Callable
from typing import NamedTuple

from ptoas_check.backend.a2a3 import tiles
from ptoas_check.backend.a2a3.config import fields_of
from ptoas_check.backend.a2a3.placement import Placement
from ptoas_check.backend.a2a3.repeats import Gathers, Tile
from ptoas_check.backend.a2a3.sync import insert_sync
from ptoas_check.backend.errors import Fault, faults_at, not_implemented
from ptoas_check.backend.kernel import Kernel
from ptoas_check.backend.rewriting import Rewriter
from ptoas_check.backend.target.instructions import type_of
from ptoas_check.validator.analysis.effects import is_logical
from ptoas_check.validator.ir import I64, Operation, Program, Value, ptr

_TRANSFERS = ("pto.tload", "pto.tstore")


class _View(NamedTuple):
    start: Value
    sizes: list[Value]
    strides: list[Value]


def is_for_tiles(kernel: Kernel) -> bool:
    """Whether the program is for A2/A3 and has no VMI, which only A5 runs."""
    ops, rules = kernel.program.walk(), kernel.hardware.rules
    return any(map(kernel.is_a2a3, ops)) and not any(is_logical(op, rules) for op in ops)


def lower_to_ub(kernel: Kernel) -> Program:
    for function in kernel.program.functions:
        # For any other target, `check` has not applied the limits of these instructions.
        if not kernel.is_a2a3(function):
            target = kernel.target_of(function)
            what = f"UB-level or LLVM output for {target or 'a kernel that names no target'}"
            advice = "use `--emit vpto`" if target else "give `--target a2` or `--target a3`"
            raise not_implemented(what, advice, at=function)
    for op in kernel.program.walk():
        if is_logical(op, kernel.hardware.rules):
            raise not_implemented("VMI on A2/A3", "use `--emit vpto`, for A5", at=op)
        if op.is_opaque and op.name in (*_TRANSFERS, "pto.barrier"):
            raise not_implemented(f"this form of `{op.name}`", at=op)
        if op.name in tiles.GATHERS:
            with faults_at(op):
                tiles.gather_operands(op)
    return _Expansion(kernel).rewrite(kernel.program)


class _Expansion(Rewriter):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel.hardware)
        self._placement = Placement(self.builder.known, self.hardware)
        self._views: dict[Value, _View] = {}
        for function in kernel.program.functions:
            insert_sync(function, self._placement)

    def replace(self, op: Operation) -> bool:
        if op.name in ("pto.make_tensor_view", "pto.partition_view"):
            self._views[op.results[0]] = self._view(op)
        elif op.name in _TRANSFERS:
            self._transfer(op)
        elif op.name in tiles.GATHERS:
            self._gather(op)
        elif op.name != "pto.alloc_tile":
            self._check_kept(op)
            return False
        return True

    def _check_kept(self, op: Operation) -> None:
        for value in op.operands:
            if value in self._views or value.kind == "tile":
                raise not_implemented(f"lowering `{op.name}` on the tile or view `{value.name}`")
        if (rule := self.hardware.rules.op(op.name)) and rule.config:
            fields = fields_of(self.hardware, op.name).values()
            for field, value in zip(fields, op.operands[-len(fields) :], strict=True):
                field.checked(self.builder.known(value) or 0)

    def _view(self, op: Operation) -> _View:
        builder, (source, first, second) = self.builder, tiles.view_operands(op)
        if op.name == "pto.make_tensor_view":
            return _View(source, first, second)
        whole = self._known_view(source)
        steps = itertools.starmap(builder.multiply, zip(first, whole.strides, strict=True))
        start = builder.addptr(whole.start, functools.reduce(builder.add, steps))
        return _View(start, second, whole.strides)

    def _known_view(self, value: Value) -> _View:
        if value not in self._views:
            reason = f"`{value.name}` does not come from `make_tensor_view` or `partition_view`"
            raise Fault("unresolved-address", reason, help="make the view in this function")
        return self._views[value]

    def _tile(self, value: Value) -> Tile:
        shape, address = self._placement.tile(value), self._placement.address(value)
        rows = shape.valid_rows
        valid_rows = self.builder.constant(rows) if isinstance(rows, int) else rows
        pointer = self.builder.cast_pointer(address, ptr(shape.element.name, "ub"))
        return Tile(shape, address, self.builder.named(value.name, pointer), valid_rows)

    def _transfer(self, op: Operation) -> None:
        builder, loads = self.builder, op.name == "pto.tload"
        in_gm, in_ub = op.operands if loads else reversed(op.operands)
        view, tile = self._known_view(in_gm), self._tile(in_ub)
        if type_of(view.start).space != "gm":
            raise not_implemented("moving a view that is not in GM")
        element = tile.shape.by_rows().element
        sizes, strides = [*map(builder.known, view.sizes)], [*map(builder.known, view.strides)]
        in_view = self.hardware.element(type_of(view.start).element)
        tiles.check_matrix(sizes, strides, in_view.bits == element.bits)
        tile.shape.check_fits(*sizes[-2:])

        def in_bytes(elements: Value) -> Value:
            return builder.multiply(builder.cast(elements, I64, is_signed=False), element.bytes)

        ends = [
            (builder.cast_pointer(view.start, ptr(element.name, "gm")), in_bytes(view.strides[-2])),
            (tile.start, builder.constant(tile.shape.row_bytes, I64)),
        ]
        (source, source_stride), (destination, destination_stride) = ends if loads else ends[::-1]
        operands = {
            "source": source,
            "destination": destination,
            **({"cache": builder.constant(0, I64)} if loads else {}),
            "length": in_bytes(view.sizes[-1]),
            "bursts": builder.cast(view.sizes[-2], I64, is_signed=False),
            "source_stride": source_stride,
            "destination_stride": destination_stride,
        }
        builder.create("pto.mte_gm_ub" if loads else "pto.mte_ub_gm", operands)

    def _gather(self, op: Operation) -> None:
        values, gathers = tiles.gather_operands(op), Gathers(self.builder, self.hardware)
        columns = self._placement.columns(values["dst"])
        operands = {role: self._tile(value) for role, value in values.items()}
        _refuse_overlap(operands, self.builder.known)
        if op.name == "pto.tgatherb":
            gathers.by_blocks(**operands, columns=columns)
        elif "tmp" in operands:
            gathers.by_indices(**operands, columns=columns)
        else:
            raise not_implemented("lowering `tgather` without a scratch tile", "give it `tmp`")


def _refuse_overlap(operands: dict[str, Tile], known: Callable[[Value], int | None]) -> None:
    """A gather takes several instructions, and none may overwrite what a later one reads."""
    for (role, tile), (other_role, other) in itertools.permutations(operands.items(), 2):
        start, other_start = known(tile.address), known(other.address)
        if role not in ("dst", "tmp") or start is None or other_start is None:
            continue
        same_rows = (start, tile.shape.row_bytes) == (other_start, other.shape.row_bytes)
        in_place = (role, other_role) == ("tmp", "indices") and same_rows
        if -tile.shape.bytes < start - other_start < other.shape.bytes and not in_place:
            what = f"lowering a gather whose `{role}` overlaps its `{other_role}`"
            raise not_implemented(what, "give the tiles addresses of their own")
