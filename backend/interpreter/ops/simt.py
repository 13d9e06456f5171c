"""SIMT code. The threads of a core are rows that run in step, so a barrier has nothing to do."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ptoas_check.backend.interpreter.arithmetic import as_vector, reader
from ptoas_check.backend.interpreter.codecs import Array
from ptoas_check.backend.interpreter.memory import Pointer
from ptoas_check.backend.interpreter.rounding import rounder
from ptoas_check.backend.interpreter.rows import Scalar, as_scalar, column
from ptoas_check.backend.interpreter.steps import Execute, OpTable, Step
from ptoas_check.validator.ir.core import Operation, Value

OPS = OpTable()

_SECTION = "pto.section.simt"
_WARP = 32
_AXES = "XYZ"
_COMBINE = {"add": np.add, "max": np.maximum, "min": np.minimum}


def _dimensions(step: Step) -> list[int]:
    """The numbers of threads along x, y and z in the section that the op is, or is in."""
    ops: list[Operation] = [step.op, *step.op.ancestors()]
    sections = [op.attributes for op in ops if op.name == _SECTION]
    step.require(bool(sections), f"a `{_SECTION}` around it")
    sizes = [sections[0].get(f"dim{axis}") for axis in _AXES]
    counts = [size for size in sizes if isinstance(size, int) and size > 0]
    step.require(counts == sizes, "a positive number of threads along each axis")
    return counts


def _threads(step: Step) -> Callable[[], Array]:
    """Reads the number of each running thread within its core."""
    _dimensions(step)
    return lambda: np.asarray(step.machine.rows.threads)


@OPS.of(_SECTION)
def _section(step: Step) -> Execute:
    x, y, z = _dimensions(step)
    return lambda: step.machine.spawn(step.op.body, x * y * z)


@OPS.of("pto.get_tid_x", "pto.get_tid_y", "pto.get_tid_z")
def _thread_index(step: Step) -> Execute:
    sizes, threads = _dimensions(step), _threads(step)
    axis = _AXES.index(step.op.name[-1].upper())
    return lambda: as_scalar(np.unravel_index(threads(), sizes, order="F")[axis])


@OPS.of("pto.syncthreads", "pto.threadfence", "pto.threadfence_block")
def _barrier(step: Step) -> Execute:
    return lambda: None


@OPS.of("tl.alloca")
def _local_array(step: Step) -> Execute:
    size, name = int(step.instruction.text("bytes")), f"`{step.op.results[0].name}`"
    access = step.access()

    def allocate() -> Pointer:
        start = Pointer(step.machine.private_memory(name, size), 0, step.instruction.element)
        if step.op.attributes["zeroed"]:
            access.write(start, np.zeros((1, size), np.uint8))
        return start

    return allocate


def number_reader(step: Step, value: Value) -> Callable[[Scalar], Array]:
    """From the bits of a scalar to its numbers, with the signedness that the op states."""
    element = step.element(value)
    if step.instruction.text("signedness") == "unsigned":
        return lambda bits: as_vector(bits, element).astype(np.uint64)
    return reader(element.signless_as("si"))


def _over_groups(step: Step, combine: np.ufunc, groups: Array, numbers: Array) -> Array:
    """Gives each running thread the combined numbers of those in its core and its group."""
    keys = step.machine.rows.slots * (groups.max() + 1) + groups
    order = np.argsort(keys, kind="stable")
    members, starts = np.unique(keys[order], return_index=True)
    totals = combine.reduceat(np.broadcast_to(numbers, (len(keys), 1))[order], starts)
    combined: Array = totals[np.searchsorted(members, keys)]
    return combined


def _reduction(step: Step, kind: str, group_of: Callable[[Array], Array]) -> Execute:
    read, write = number_reader(step, step.operands[-1]), rounder(step.instruction.element)
    threads = _threads(step)
    return lambda value: as_scalar(
        write(_over_groups(step, _COMBINE[kind], group_of(threads()), read(value)))
    )


@OPS.of(*(f"pto.redux_{kind}" for kind in _COMBINE))
def _warp_reduction(step: Step) -> Execute:
    return _reduction(step, step.op.name.rpartition("_")[2], lambda threads: threads // _WARP)


@OPS.of("tl.all_reduce")
def _all_reduce(step: Step) -> Execute:
    """In each run of `threads` from `first` on, the threads that lie `stride` apart are a group."""
    span, stride, first = (int(step.instruction.text(it)) for it in ("threads", "stride", "first"))

    def group_of(threads: Array) -> Array:
        run, place = np.divmod(threads + -first % span, span)
        groups: Array = run * stride + place % stride
        return groups

    return _reduction(step, step.instruction.text("kind"), group_of)


@OPS.of("pto.vote_ballot")
def _ballot(step: Step) -> Execute:
    threads = _threads(step)

    def ballot(predicate: Scalar) -> Scalar:
        warps, lanes = np.divmod(threads(), _WARP)
        bits = column(predicate) << lanes.astype(np.uint64)[:, None]
        return as_scalar(_over_groups(step, np.bitwise_or, warps, bits))

    return ballot


@OPS.of(*(f"pto.atomic_{kind}" for kind in _COMBINE))
def _atomic(step: Step) -> Execute:
    read, write = number_reader(step, step.operands[-1]), rounder(step.instruction.element)
    operate, access = _COMBINE[step.op.name.rpartition("_")[2]], step.access()

    def combine(old: Array, given: Array) -> Array:
        return write(operate(read(old), read(given)))

    return lambda pointer, value: as_scalar(access.atomic(pointer, column(value), combine))
