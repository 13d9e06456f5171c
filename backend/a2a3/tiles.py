"""Reads the ops that describe tiles and views, for running them and for lowering them."""

from typing import NamedTuple

from ptoas_check.backend.errors import Fault, not_implemented
from ptoas_check.backend.target.encodings import Element
from ptoas_check.backend.target.hardware import Hardware
from ptoas_check.backend.target.instructions import type_of
from ptoas_check.validator.ir import DYNAMIC, Operation, Value

GATHERS = ("pto.tgather", "pto.tgatherb", "pto.mgather")


class Allocation(NamedTuple):
    """A `pto.alloc_tile`. A valid size is a number, or the value that holds it."""

    element: Element
    rows: int
    cols: int
    is_row_major: bool
    address: Value | None
    valid_rows: int | Value
    valid_cols: int | Value

    @property
    def row_bytes(self) -> int:
        return self.cols * self.element.bytes

    @property
    def bytes(self) -> int:
        return self.rows * self.row_bytes

    def by_rows(self) -> "Allocation":
        if not self.is_row_major:
            raise not_implemented("this op on a tile that is not row-major")
        return self

    def check_fits(self, rows: int | None, cols: int | None) -> None:
        """Raises unless a shape fits the tile. `None` is a size that is not known."""
        if not (0 <= (rows or 0) <= self.rows and 0 <= (cols or 0) <= self.cols):
            shape = "x".join("?" if size is None else str(size) for size in (rows, cols))
            reason = f"{shape} elements do not fit a tile of {self.rows}x{self.cols}"
            raise Fault("out-of-bounds", reason)


def allocation(op: Operation, hardware: Hardware) -> Allocation:
    type = type_of(op.results[0])
    if type.space != "ub":
        raise not_implemented(f"tiles in `{type.space}`")
    if not type.rows or not type.cols or DYNAMIC in (type.rows, type.cols):
        raise Fault("unknown-shape", "a tile needs a fixed number of rows and columns")

    def valid(size: int | None, clause: str) -> int | Value:
        if size is not None and size != DYNAMIC:
            return size
        if (given := op.operand(clause)) is None:
            raise Fault("unknown-shape", f"the valid shape has a `?`, and `{clause}` is not given")
        return given

    tile = Allocation(
        hardware.element(type.element),
        type.rows,
        type.cols,
        type.order == "row_major",
        op.operand("addr"),
        valid(type.valid_rows, "valid_row"),
        valid(type.valid_cols, "valid_col"),
    )
    if tile.bytes > hardware.ub_bytes:
        reason = f"the tile has {tile.bytes} bytes, and UB has {hardware.ub_bytes}"
        raise Fault("out-of-bounds", reason)
    return tile


def view_operands(op: Operation) -> tuple[Value, list[Value], list[Value]]:
    """The pointer, shape and strides of a view, or the view, offsets and sizes of a partition."""
    roles = ("offsets", "sizes") if op.name == "pto.partition_view" else ("shape", "strides")
    first, second = map(op.operands_in, roles)
    if not first or len(first) != len(second):
        raise not_implemented(f"this form of `{op.name}`")
    return op.operands[0], first, second


def check_matrix(sizes: list[int | None], strides: list[int | None], same_width: bool) -> None:
    """Raises unless a view is rows of adjacent elements, as wide as those of its tile."""
    if len(sizes) < 2 or set(sizes[:-2]) - {1} or strides[-1] != 1:
        raise not_implemented("moving a view that is not one matrix with adjacent columns")
    if not same_width:
        raise Fault("run-fault", "the elements of the view and of the tile differ in width")


def gather_operands(op: Operation) -> dict[str, Value]:
    """A gather's operands by role. Only the forms that gather by index or by block have roles."""
    if op.name == "pto.mgather":
        raise not_implemented("`mgather`, which gathers from GM")
    if len(op.roles) != len(op.operands):
        raise not_implemented("the mask and compare forms of a tile gather")
    return dict(zip(op.roles, op.operands, strict=True))
