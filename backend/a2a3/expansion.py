"""Lowers a tile-level kernel to the UB level: pointers, transfers, repeats, flags and barriers."""

from __future__ import annotations

import functools
import itertools
from typing import NamedTuple

from ptoas_check.backend.a2a3 import tiles
from ptoas_check.backend.a2a3.config import fields_of
from ptoas_check.backend.a2a3.placement import Placement
from ptoas_check.backend.a2a3.repeats import Gathers, Tile
from ptoas_check.backend.a2a3.sync import plan_sync
from ptoas_check.backend.builder import I64, INDEX, Ssa, listed
from ptoas_check.backend.errors import Fault, not_implemented
from ptoas_check.backend.gate import Kernel
from ptoas_check.backend.printer import Output
from ptoas_check.backend.rewriter import Rewriter
from ptoas_check.backend.statements import functions_of
from ptoas_check.backend.target.encodings import element_named
from ptoas_check.rules.table import VMI_PREFIX
from ptoas_check.validator.ir.core import Value
from ptoas_check.validator.ir.parser.syntax import Block, ParsedOperation
from ptoas_check.validator.ir.types import ptr


class _View(NamedTuple):
    start: Ssa
    sizes: list[Ssa]
    strides: list[Ssa]


def is_for_tiles(kernel: Kernel) -> bool:
    """Whether the program is for A2/A3 and has no VMI, which only A5 runs."""
    ops = list(kernel.program.walk())
    has_vmi = any(op.name.startswith(VMI_PREFIX) for op in ops)
    return not has_vmi and any((op.target or kernel.settings.target) in tiles.TARGETS for op in ops)


def lower_to_ub(kernel: Kernel) -> Output:
    for function in functions_of(kernel.program):
        # For any other target, the gate has not applied the limits of these instructions.
        if (target := function.target or kernel.settings.target) not in tiles.TARGETS:
            what = f"UB-level or LLVM output for {target or 'a kernel that names no target'}"
            advice = "use `--emit vpto`" if target else "give `--target a2` or `--target a3`"
            raise Fault("not-implemented", what, function, advice)
    for op in kernel.program.walk():
        if op.name.startswith(VMI_PREFIX):
            raise Fault("not-implemented", "VMI on A2/A3", op, "use `--emit vpto`, for A5")
    return _Expansion(kernel).rewrite()


class _Expansion(Rewriter):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel.program, kernel.program.source.text)
        self._hardware = kernel.hardware
        self._placement = Placement(self.facts, self._hardware)
        self._sync = plan_sync(kernel.program, self._placement)
        self._views: dict[Value, _View] = {}

    def replace(self, op: ParsedOperation) -> bool:
        self._synchronise(op)
        if op.name in ("pto.make_tensor_view", "pto.partition_view"):
            self._views[op.results[0]] = self._view(op)
        elif op.name in ("pto.tload", "pto.tstore"):
            self._transfer(op)
        elif op.name in tiles.GATHERS:
            self._gather(op)
        elif op.name != "pto.alloc_tile":
            self._check_kept(op)
            return False
        return True

    def finish(self, block: Block) -> None:
        self._synchronise(block)

    def _synchronise(self, place: ParsedOperation | Block) -> None:
        for statement in self._sync.get(place, ()):
            self.builder.op(statement, (), effect="write")

    def _check_kept(self, op: ParsedOperation) -> None:
        for value in op.operands:
            if value in self._views or (value.type and value.type.kind == "tile"):
                raise not_implemented(f"lowering `{op.name}` on the tile or view `{value.name}`")
        if op.name in self._hardware.config_fields:
            fields = fields_of(self._hardware, op.name).values()
            for field, value in zip(fields, op.operands[-len(fields) :], strict=True):
                field.checked(self.facts.constant(value) or 0)

    def _view(self, op: ParsedOperation) -> _View:
        builder, (source, *lists) = self.builder, tiles.view_operands(op)
        first, second = ([self.kept(value, INDEX) for value in values] for values in lists)
        if op.name == "pto.make_tensor_view":
            return _View(self.kept(source), first, second)
        whole = self._known_view(source)
        steps = itertools.starmap(builder.multiply, zip(first, whole.strides, strict=True))
        start = builder.add_to_pointer(whole.start, functools.reduce(builder.add, steps))
        return _View(start, second, whole.strides)

    def _known_view(self, value: Value) -> _View:
        if value not in self._views:
            reason = f"`{value.name}` does not come from `make_tensor_view` or `partition_view`"
            raise Fault("unresolved-address", reason, help="make the view in this function")
        return self._views[value]

    def _tile(self, value: Value, reach: int = 0) -> Tile:
        """The op may reach further than the tile does."""
        shape, hardware = self._placement.tile(value), self._hardware
        address = self.kept(self._placement.address(value), I64)
        if (start := address.constant) is not None:
            size = max(shape.bytes, reach)
            if not 0 <= start <= hardware.ub_bytes - size:
                reason = f"`{value.name}` takes bytes {start} to {start + size - 1} of UB"
                raise Fault("out-of-bounds", f"{reason}, which has {hardware.ub_bytes}")
            if start % hardware.block_bytes:
                reason = f"`{value.name}` is at byte {start}, no multiple of {hardware.block_bytes}"
                raise Fault("misaligned-access", reason, help="align the tile's `addr`")
        rows = shape.valid_rows
        valid_rows = (
            self.builder.constant(rows) if isinstance(rows, int) else self.kept(rows, INDEX)
        )
        pointer = self.builder.cast_pointer(address, ptr(shape.element.name, "ub"))
        pointer.stem = value.name or ""
        return Tile(shape, address, pointer, valid_rows)

    def _transfer(self, op: ParsedOperation) -> None:
        builder, loads = self.builder, op.name == "pto.tload"
        in_gm, in_ub = op.operands if loads else reversed(op.operands)
        view, tile = self._known_view(in_gm), self._tile(in_ub)
        element = tile.shape.by_rows().element
        sizes, strides = ([it.constant for it in each] for each in (view.sizes, view.strides))
        tiles.check_matrix(
            sizes, strides, element_named(view.start.type.element).bits == element.bits
        )
        tile.shape.check_fits(*sizes[-2:])

        def in_bytes(elements: Ssa) -> Ssa:
            return builder.multiply(builder.index_cast(elements, I64), element.bytes)

        ends = [builder.cast_pointer(view.start, ptr(element.name, "gm")), tile.start]
        pitches = [in_bytes(view.strides[-2]), builder.constant(tile.shape.row_bytes, I64)]
        rows, length = builder.index_cast(view.sizes[-2], I64), in_bytes(view.sizes[-1])
        if loads:
            default_cache = builder.constant(0, I64)
            head, operands = (
                "pto.mte_gm_ub %, %, %, %",
                [*ends, default_cache, length, rows, *pitches],
            )
        else:
            head, operands = "pto.mte_ub_gm %, %, %", [*ends[::-1], length, rows, *pitches[::-1]]
        text = f"{head} nburst(%, %, %) : {listed([operand.type for operand in operands])}"
        builder.emit(text, operands, (), "write")

    def _gather(self, op: ParsedOperation) -> None:
        values, gathers = tiles.gather_operands(op), Gathers(self.builder, self._hardware)
        columns = self._placement.columns(values["dst"])
        operands = {role: self._tile(value) for role, value in values.items()}
        _refuse_overlap(operands)
        if op.name == "pto.tgatherb":
            self._tile(values["dst"], self._placement.block_gather_bytes(values["dst"]))
            gathers.by_blocks(**operands, columns=columns)
        elif "tmp" in operands:
            gathers.by_indices(**operands, columns=columns)
        else:
            raise not_implemented("lowering `tgather` without a scratch tile", "give it `tmp`")


def _refuse_overlap(operands: dict[str, Tile]) -> None:
    """A gather takes several instructions, and none may overwrite what a later one reads."""
    for (role, tile), (other_role, other) in itertools.permutations(operands.items(), 2):
        start, other_start = tile.address.constant, other.address.constant
        if role not in ("dst", "tmp") or start is None or other_start is None:
            continue
        same_rows = (start, tile.shape.row_bytes) == (other_start, other.shape.row_bytes)
        in_place = (role, other_role) == ("tmp", "indices") and same_rows
        if -tile.shape.bytes < start - other_start < other.shape.bytes and not in_place:
            what = f"lowering a gather whose `{role}` overlaps its `{other_role}`"
            raise not_implemented(what, "give the tiles addresses of their own")
