"""Builds the IR for TileLang's buffers, copies and register variables.

The static checker and the translator of TIR both build through this, so that they cannot differ.
"""

from collections.abc import Callable, Sequence, Set
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import NamedTuple

from ptoas_check.frontends.common.calls import BufferPlace, Site
from ptoas_check.frontends.common.casts import PREDICATE, bitcast, recast
from ptoas_check.frontends.common.session import Session
from ptoas_check.frontends.tilelang.dtypes import pointer_to, split_dtype
from ptoas_check.rules.table import Effects
from ptoas_check.validator.analysis.effects import effects_of
from ptoas_check.validator.ir import I64, INDEX, Operation, Type, Value, scalar

#: A constant, a value of type `index`, or `None` if it is not known.
Index = int | Value | None
#: An op with no rule, which gets a copy counted as unchecked.
OTHER_COPY = "tl.other_copy"
_DMA = {("gm", "ub"): "pto.mte_gm_ub", ("ub", "gm"): "pto.mte_ub_gm"}
#: The keywords of `T.copy` that add padding, and all those that leave it one plain transfer.
_PADDING = {"pad_value", "data_select"}
_PLAIN_OPTIONS = {"l2_cache_ctrl", *_PADDING}
#: The attribute of a register variable whose last value has another element or width of lanes.
_HELD = "held"


class Axis(NamedTuple):
    """One dimension of a region of a buffer. All counts are of the buffer's elements."""

    start: Index
    extent: Index
    size: Index
    stride: Index


class CopyEnd(NamedTuple):
    """One end of a copy."""

    #: Points to the region's first element.
    pointer: Value
    #: `None` if the axes are not known.
    axes: Sequence[Axis] | None
    #: The numbers in each element of the buffer: two for `float32x2`.
    lanes: int = 1


class _Run(NamedTuple):
    """One dimension of a copy: its count of elements, and their stride at each end."""

    extent: Index
    strides: tuple[Index, Index]


class Buffers:
    """Builds addresses, allocations and copies in one session, and folds constant indices."""

    def __init__(self, session: Session) -> None:
        self.session, self.surface, self.builder = session, session.surface, session.builder

    def constant(self, number: float, type: Type = INDEX) -> Value:
        return self.builder.constant(number, type)

    def value(self, index: Index, type: Type = INDEX) -> Value:
        if isinstance(index, int):
            return self.constant(index, type)
        return self.builder.cast(index, type) if index else self.builder.unknown(type)

    def folded(self, index: Index) -> Index:
        constant = self.session.constant(index) if isinstance(index, Value) else None
        return constant if isinstance(constant, int) else index

    def add(self, lhs: Index, rhs: Index) -> Index:
        if 0 in (lhs, rhs):
            return rhs if lhs == 0 else lhs
        return self._compute("addi", int.__add__, lhs, rhs)

    def subtract(self, lhs: Index, rhs: Index) -> Index:
        return lhs if rhs == 0 else self.folded(self._compute("subi", int.__sub__, lhs, rhs))

    def multiply(self, lhs: Index, rhs: Index) -> Index:
        if 0 in (lhs, rhs):
            return 0
        if 1 in (lhs, rhs):
            return rhs if lhs == 1 else lhs
        return self._compute("muli", int.__mul__, lhs, rhs)

    def _compute(self, name: str, fold: Callable[[int, int], int], lhs: Index, rhs: Index) -> Index:
        if lhs is None or rhs is None:
            return None
        if isinstance(lhs, int) and isinstance(rhs, int):
            return fold(lhs, rhs)
        return self.builder.arith(name, self.value(lhs), self.value(rhs))

    def dense_strides(self, shape: Sequence[Index]) -> list[Index]:
        strides: list[Index] = [1]
        for size in reversed(shape[1:]):
            strides.insert(0, self.multiply(strides[0], size))
        return strides[: len(shape)]

    def flat_index(
        self, indices: Sequence[Index], shape: Sequence[Index], strides: Sequence[Index]
    ) -> Index:
        """An element's offset in a buffer. A negative index counts from the end of its axis."""
        total: Index = 0
        for index, size, stride in zip(indices, shape, strides, strict=False):
            wrapped = self.add(size, index) if isinstance(index, int) and index < 0 else index
            total = self.add(total, self.multiply(wrapped, stride))
        return total

    def place(
        self, pointer: Value, dtype: str | None, offset: Index, start: Index = 0
    ) -> BufferPlace:
        """Adds `offset`, in the buffer's elements, to `start`, in the pointer's elements."""
        return BufferPlace(pointer, self.value(self.add(self._in_pointer(offset, dtype), start)))

    def _in_pointer(self, count: Index, dtype: str | None) -> Index:
        """Converts a count of a buffer's elements to one of its pointer's: a half for FP4."""
        name, lanes = split_dtype(dtype or "")
        return self._in_lanes(self.multiply(count, lanes), self.surface.dtypes.get(name))

    def _in_lanes(self, numbers: Index, element: str | None) -> Index:
        if (packing := self.surface.numbers_in_lane(element)) == 1:
            return numbers
        return self._compute("floordivsi", int.__floordiv__, numbers, packing)

    def allocate(
        self, dtype: str | None, scope: str | None, shape: Sequence[Index], versions: int = 0
    ) -> Value:
        """A buffer whose address TileLang has yet to choose. Only a dense one has a `shape`."""
        sizes = [size for size in shape if isinstance(size, int)]
        elements = None
        if sizes and len(sizes) == len(shape):
            negated = self._in_pointer(-sizes[-1], dtype)  # so that it rounds up
            elements = (*sizes[:-1], -negated) if isinstance(negated, int) else None
        type = pointer_to(self.surface, dtype, scope)
        versioned = {"versions": versions} if versions else {}
        return self.builder.value("tl.alloc", (), type, {"shape": elements, **versioned})

    def copy(self, source: CopyEnd, destination: CopyEnd, options: Set[str]) -> None:
        """Builds `T.copy` with these keywords: as the DMA that it becomes, or else unchecked."""
        # In code of the vector pipe, a copy becomes loads and stores.
        is_vector_code = any(effects.pipe for effects in self.enclosing().values())
        is_dma = options <= _PLAIN_OPTIONS and source.lanes == destination.lanes
        ends = {"source": source.pointer, "destination": destination.pointer}
        first, second = (end.type or Type("ptr") for end in ends.values())
        name = _DMA.get((first.space or "", second.space or ""))
        converts = first.element and second.element not in (first.element, None)
        if is_vector_code or converts or not (is_dma and name):
            self.builder.create("tl.copy", ends)
            self.builder.create(OTHER_COPY)
            return
        element = first.element or second.element
        runs = self._runs(source.axes, destination.axes, ub=int(second.space == "ub"))
        rows, row = runs if runs else [_Run(None, (None, None))] * 2
        in_bytes = partial(self._bytes, element, source.lanes)
        length = in_bytes(row.extent)
        strides = [length if rows.extent == 1 else in_bytes(stride) for stride in rows.strides]
        sizes = {"length": length, "bursts": rows.extent, "cache": 0}
        sizes |= {"source_stride": strides[0], "destination_stride": strides[1]}
        operands = {**ends, **{role: self.value(size, I64) for role, size in sizes.items()}}
        if not options.isdisjoint(_PADDING) and second.space == "ub":
            operands["pad_value"] = self.value(None, scalar(f"i{self.surface.bits(element) or 8}"))
        self.builder.create(name, operands)

    def _bytes(self, element: str | None, lanes: int, count: Index) -> Index:
        bits, numbers = self.surface.bits(element), self.multiply(count, lanes)
        return self.multiply(self._in_lanes(numbers, element), bits and bits // 8)

    def _runs(
        self, source: Sequence[Axis] | None, destination: Sequence[Axis] | None, ub: int
    ) -> tuple[_Run, _Run] | None:
        """Splits a copy into its rows and one row, if it can. `ub` is the end in UB: 0 or 1."""
        if source is None or destination is None:
            return None
        ends = [[axis for axis in axes if axis.extent != 1] for axes in (source, destination)]
        if len(ends[0]) != len(ends[1]):
            return None
        runs = [_Run(1, (1, 1))]
        for pair in reversed(list(zip(*ends, strict=True))):
            extents = [axis.extent for axis in pair]
            if all(isinstance(extent, int) for extent in extents) and extents[0] != extents[1]:
                return None
            extent, strides = self._cut(pair[ub]), (pair[0].stride, pair[1].stride)
            inner = runs[0]
            if all(map(_spans, [inner.extent] * 2, inner.strides, strides)):
                runs[0] = inner._replace(extent=self.multiply(inner.extent, extent))
            else:
                runs.insert(0, _Run(extent, strides))
        if len(runs) > 2:
            return None
        return runs[0] if len(runs) == 2 else _Run(1, (0, 0)), runs[-1]

    def _cut(self, axis: Axis) -> Index:
        """The extent, which TileLang cuts off at the end of the buffer."""
        if axis.start == 0 and axis.extent is axis.size:
            return axis.extent
        return self._compute("minsi", min, axis.extent, self.subtract(axis.size, axis.start))

    def enclosing(self) -> dict[Operation, Effects]:
        """The ops that hold the place where the next op goes, each with its known effects."""
        parent = self.builder.block.parent
        ops = parent.lineage() if parent else ()
        rules = self.session.rules
        return {op: effects_of(op, rules) or rules.no_effects for op in ops}

    def vector_scope(self) -> AbstractContextManager[object]:
        """Opens the scope of `T.SimdVF`. Inside another one, TileLang emits a barrier instead."""
        if not any(effects.scope == "opens" for effects in self.enclosing().values()):
            return self.builder.region("pto.vecscope")
        self.builder.create("pto.mem_bar", attributes={"kind": "VST_VLD"})
        return nullcontext()

    def read(self, variable: Value) -> Value:
        value, held = self.builder.read(variable), variable.attributes.get(_HELD)
        return recast(self.session, value, held) if isinstance(held, int | str) else value

    def write(self, variable: Value, value: Value, site: Site) -> None:
        """Checks and builds a store to a variable for a register or a mask.

        TileLang has one type for all masks, and types some unsigned results as signed. Such a value
        keeps its own type for the reads that follow.
        """
        declared, given, op = variable.type, value.type, value.producer
        variable.attributes = {}
        if declared and given and given.kind == declared.kind:
            if given.kind == PREDICATE:
                declared = variable.type = declared.completed_by(given)
            is_packed = op and op.name == "pto.vpack" and given.lanes == declared.lanes
            if given != declared and (is_packed or (given.kind == PREDICATE and given.granularity)):
                variable.attributes = {_HELD: given.element or self.surface.bits(given.granularity)}
                value = bitcast(self.session, value, declared)
        self.session.write(variable, value, site)


def _spans(extent: Index, stride: Index, outer_stride: Index) -> bool:
    """Whether an axis ends just where the next step of the axis outside it starts."""
    return isinstance(extent, int) and isinstance(stride, int) and extent * stride == outer_stride
