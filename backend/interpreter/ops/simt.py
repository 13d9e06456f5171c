"""SIMT code. The threads of a core are rows that run in step, so a barrier has nothing to do."""

import math

import numpy as np

from ptoas_check.backend.interpreter.arithmetic import as_vector, reader
from ptoas_check.backend.interpreter.codecs import Array
from ptoas_check.backend.interpreter.memory import Pointer
from ptoas_check.backend.interpreter.rows import Scalar, as_scalar, column
from ptoas_check.backend.interpreter.steps import Execute, OpTable, Step

OPS = OpTable()

SECTION = "pto.section.simt"
WARP = 32
_AXES = "XYZ"
_COMBINE = {"add": np.add, "max": np.maximum, "min": np.minimum}


def _dimensions(step: Step) -> list[int]:
    """The numbers of threads along x, y and z in the section that the op is, or is in."""
    sections = [op.attributes for op in (step.op, *step.op.ancestors()) if op.name == SECTION]
    step.require(bool(sections), f"a `{SECTION}` around it")
    sizes = [sections[0].get(f"dim{axis}") for axis in _AXES]
    counts = [size for size in sizes if isinstance(size, int) and size > 0]
    step.require(counts == sizes, "a positive number of threads along each axis")
    return counts


def _of_threads(step: Step, execute: Execute) -> Execute:
    """Gives `execute` the number of each running thread within its core, before the operands."""
    _dimensions(step)
    return lambda *operands: execute(step.machine.rows.threads, *operands)


@OPS.runs(SECTION)
def _section(step: Step) -> None:
    step.machine.spawn(step.op.body, math.prod(_dimensions(step)))


@OPS.runs("pto.get_tid_x", "pto.get_tid_y", "pto.get_tid_z", using=_of_threads)
def _thread_index(step: Step, threads: Array) -> Scalar:
    axis = _AXES.index(step.name[-1].upper())
    return as_scalar(np.unravel_index(threads, _dimensions(step), order="F")[axis])


@OPS.runs("pto.syncthreads", "pto.threadfence", "pto.threadfence_block")
def _barrier(step: Step) -> None:
    step.machine.join()


@OPS.runs("tl.alloca")
def _local_array(step: Step) -> Pointer:
    size, name = int(step.text("bytes")), f"`{step.op.results[0].name}`"
    start = Pointer(step.machine.private_memory(name, size), 0, step.element)
    if step.attributes["zeroed"]:
        step.access.write(start, np.zeros((1, size), np.uint8))
    return start


def numbers_of(step: Step, bits: Scalar) -> Array:
    """Reads bits as the type of the op's last operand, with the signedness that the op states."""
    element = step.element_of(step.operands[-1])
    if step.text("signedness") == "unsigned":
        return as_vector(bits, element).astype(np.uint64)
    return reader(element.signless_as("si"))(bits)


def _over_groups(step: Step, combine: np.ufunc, groups: Array, numbers: Array) -> Scalar:
    """Gives each running thread the combined numbers of those in its core and its group."""
    keys = step.machine.rows.slots * (groups.max() + 1) + groups
    order = np.argsort(keys, kind="stable")
    members, starts = np.unique(keys[order], return_index=True)
    totals = combine.reduceat(np.broadcast_to(numbers, (len(keys), 1))[order], starts)
    return as_scalar(step.encode(totals[np.searchsorted(members, keys)]))


@OPS.runs(*(f"pto.redux_{kind}" for kind in _COMBINE), using=_of_threads)
def _warp_reduction(step: Step, threads: Array, value: Scalar) -> Scalar:
    return _over_groups(step, _COMBINE[step.name[-3:]], threads // WARP, numbers_of(step, value))


@OPS.runs("tl.all_reduce", using=_of_threads)
def _all_reduce(step: Step, threads: Array, value: Scalar) -> Scalar:
    """In each run of `threads` from `first` on, the threads that lie `stride` apart are a group."""
    step.machine.join()
    span, stride, first = (int(step.text(name)) for name in ("threads", "stride", "first"))
    run, place = np.divmod(threads + -first % span, span)
    groups = run * stride + place % stride
    return _over_groups(step, _COMBINE[step.text("kind")], groups, numbers_of(step, value))


@OPS.runs("pto.vote_ballot", using=_of_threads)
def _ballot(step: Step, threads: Array, predicate: Scalar) -> Scalar:
    warps, lanes = np.divmod(threads, WARP)
    bits = column(predicate) << lanes.astype(np.uint64)[:, None]
    return _over_groups(step, np.bitwise_or, warps, bits)


@OPS.runs(*(f"pto.atomic_{kind}" for kind in _COMBINE))
def _atomic(step: Step, pointer: Pointer, value: Scalar) -> Scalar:
    def combine(*sides: Array) -> Array:
        numbers = (numbers_of(step, side.view(step.lane)) for side in sides)
        return step.encode(_COMBINE[step.name[-3:]](*numbers))

    start = pointer.aligned(pointer.element.bytes)
    return as_scalar(step.access.update(start, as_vector(value, step.element), combine))
