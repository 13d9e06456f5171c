"""The help lines for accesses that are out of bounds or not aligned."""

from ptoas_check.validator.analysis.accesses import MemoryAccess, buffer_shape
from ptoas_check.validator.analysis.affine import Address, Affine
from ptoas_check.validator.analysis.footprints import Alignment, Extent
from ptoas_check.validator.analysis.iterations import Iteration
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.context import Context
from ptoas_check.validator.ir.core import Operation, Value
from ptoas_check.validator.memory.wording import named, unit_of


def overrun_help(
    context: Context,
    access: MemoryAccess,
    base: Value | None,
    limit: int,
    touched: range,
    consumer: Operation | None,
) -> str:
    """`consumer` is the op that uses the lanes which a load takes from outside its buffer."""
    size, unit = unit_of(access, base, context.scalars)
    block = context.rules.constants["BLOCK_BYTES"]
    if touched.start < 0:
        return f"start the {access.noun} at least {-(touched.start // size)} {unit} later"
    if base is None:
        excess = touched.stop - limit + (limit - touched.stop) % block
        return f"move the buffer down by at least {excess} bytes, or make it smaller"
    enlarge = f"give {named(base, 'the buffer')} at least {-(-touched.stop // size)} {unit}"
    (_, offset), extent = access.placement(context.scalars)
    size, lanes = access.footprint.size, access.footprint.lanes or 0
    is_plain = extent == Extent(lanes * size) and "group" not in access.op.attributes
    # A store can take a mask only where it is aligned.
    if not is_plain or (not consumer and context.scalars.multiple(offset) % block):
        return enlarge
    if touched.start >= limit and not offset.terms:
        return enlarge
    in_row = _left_in_row(offset, lanes * size, _row_bytes(base, context.scalars), context.scalars)
    left = in_row or Affine(limit).plus(offset, -1)
    count = Affine(left.offset // size, tuple((it, times // size) for it, times in left.terms))
    masked = "reduction" if consumer and consumer.results else "store"
    advice = f"mask the {masked} with {_mask(context, access, _formula(count), lanes)}"
    if in_row:
        return f"{advice}: each {access.noun} also covers the start of the next row"
    return advice if consumer else f"{advice}, or {enlarge}"


def _left_in_row(offset: Affine, length: int, row: int | None, scalars: Scalars) -> Affine | None:
    """The bytes up to the end of a row, if accesses of `length` bytes run into the next row.

    A row is one step of a loop, and holds the steps of the loops with a shorter pitch. A constant
    offset is a column only if that pitch is the buffer's own `row`.
    """
    column = Affine()
    for symbol, times in sorted(offset.terms, key=lambda term: abs(term[1])):
        pitch = abs(times) * _step(symbol, scalars)
        start = column.plus(Affine(offset.offset % pitch if pitch == row else 0))
        ends = scalars.bounds(start)
        if ends and ends[1] < pitch < ends[1] + length:
            return Affine(pitch).plus(start, -1)
        column = column.plus(Affine.of(symbol), times)
    return None


def _row_bytes(base: Value, scalars: Scalars) -> int | None:
    shape, size = buffer_shape(base), scalars.element_bytes(base.type)
    return shape[-1] * size if shape and size else None


def _step(symbol: Value, scalars: Scalars) -> int:
    loop = scalars.loop_of(symbol)
    return abs(int((loop and scalars.constant(loop.operands[2])) or 1))


def _formula(sum: Affine) -> str:
    """Such as `256 - row * 128`."""
    text = str(sum.offset)
    for symbol, times in sum.terms:
        if not symbol.name:
            return "the elements left"
        is_name = symbol.name.lstrip("%").isalnum() or symbol.block
        text += f" {'-' if times < 0 else '+'} {symbol.name if is_name else f'({symbol.name})'}"
        text += f" * {abs(times)}" if abs(times) != 1 else ""
    return text


def _mask(context: Context, access: MemoryAccess, count: str, lanes: int) -> str:
    """How the author makes a mask of the first `count` lanes."""
    values = (*access.op.operands, *access.op.results)
    if any(value.type and value.type.kind == "physical_vreg" for value in values):
        maker = context.spelling.op(f"pto.plt_b{8 * access.footprint.size}")
        return f"a `{maker}` of {count} lanes"
    if context.spelling.surface == "ir":
        return f"a `create_mask` of {count} lanes"
    return f"`create_mask({count}, size={lanes})`"


def alignment_help(
    access: MemoryAccess, need: Alignment, iteration: Iteration, excess: int, unknown: Value | None
) -> str:
    """The access starts `excess` bytes past a boundary, or wherever `unknown` puts it."""
    elements = max(need.bytes // access.footprint.size, 1)
    pointer = access.pointer
    while pointer.producer and pointer.producer.name == "pto.addptr":
        pointer = pointer.producer.operands[0]
    origin = iteration.scalars.affine(pointer)
    if not (excess or unknown):
        unit = f"{need.bytes} bytes" if access.footprint.unit == "dma" else f"{elements} elements"
        return need.help or f"use a stride that is a multiple of {unit}"
    if origin.offset % need.bytes:
        place = f", such as {origin.offset + -origin.offset % need.bytes}" * (not origin.terms)
        return f"put {named(pointer, 'the buffer')} at a multiple of {need.bytes} bytes{place}"
    if unknown and unknown in dict(origin.terms):
        return f"compute the address as a multiple of {need.bytes}, as in `n * {need.bytes}`"
    advice = _padding(access, need.bytes, iteration.scalars)
    advice = advice or f"keep the data at an offset that is a multiple of {elements} elements"
    return f"{advice}; {need.help}" if need.help else advice


def _padding(access: MemoryAccess, boundary: int, scalars: Scalars) -> str | None:
    """The shape that aligns the rows of a buffer, if the access starts at an aligned column."""
    base, offset = Address.of(scalars.substituted(access.start))
    shape, size = buffer_shape(base), access.footprint.size
    if not (shape and len(shape) > 1 and base and access.counts_elements_of(base, scalars)):
        return None
    row = shape[-1] * size
    if any(step % row % boundary for step in (offset.offset, *dict(offset.terms).values())):
        return None
    padded = (*shape[:-1], (row + -row % boundary) // size)
    return (
        f"pad the rows of {named(base, 'the buffer')}: give it the shape {padded}, "
        f"and copy only the first {shape[-1]} columns"
    )
