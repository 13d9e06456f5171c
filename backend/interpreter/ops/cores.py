"""The numbers of cores, their control register, and the flags and barriers that order work.

The ops of one core run in program order here, so its own flags never block: the race observer works
out what a device would keep in order. Cores run in step, so they meet at a flag without waiting.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from ptoas_check.backend.errors import Fault, not_implemented
from ptoas_check.backend.interpreter.rows import Scalar, as_scalar, column
from ptoas_check.backend.interpreter.saturation import CONTROL
from ptoas_check.backend.interpreter.steps import Execute, OpTable, Step

OPS = OpTable("pto.")

#: The ops that wait for other cores.
WAITS = ("pto.sync.wait", "pto.wait_cross_block")
#: The bits of the control register that make copies atomic and integers saturate.
_UNMODELLED_MODES = 0b111 << 6 | 1 << 53


def ordering(step: Step) -> Callable[[Step], Execute] | None:
    """The handler of an op that only orders the work of its own core, as its effects say."""
    sync = step.effects and step.effects.sync
    return _no_effect if sync and sync.kind not in ("arrive", "meet") else None


@OPS.of("dcci", "set_store_atomic_cfg")
@OPS.of(*(f"set_loop{level}_stride_{way}" for level in (1, 2) for way in ("outtoub", "ubtoout")))
def _no_effect(step: Step) -> Execute:
    """The model has no caches, no atomic stores of the scalar unit and no loops in registers."""
    return lambda *operands: None


def _of_event(step: Step, execute: Execute) -> Execute:
    """`execute` takes the number of a flag between all cores, whether it is fixed or computed."""
    if step.attributes.get("ffts_mode", 2 if ".sync." in step.op.name else 0) != 0:
        raise not_implemented("a flag between a cube core and vector cores")
    if step.operands:
        return step.uniform(execute)
    return partial(execute, step.attributes.get("event_id"))


def _count(step: Step, counter: str) -> Scalar:
    """Adds one to a counter of each running core."""
    step.machine.set_register(counter, count := step.machine.register(counter) + 1)
    return count


@OPS.runs("sync.set", "set_cross_block", using=_of_event)
def _signal_cores(step: Step, event: int) -> None:
    _count(step, f"sets of {event}")


@OPS.runs(*WAITS, using=_of_event)
def _wait_for_cores(step: Step, event: int) -> None:
    """A wait passes once every core has set its flag as often as this core has waited for it."""
    machine = step.machine
    if len(machine.batch) < (machine.options.cores or 1):
        raise not_implemented(f"more than {len(machine.batch)} cores that wait for each other")
    waits = int(np.max(_count(step, f"waits for {event}")))

    def settle() -> None:
        """Some cores have passed the wait while the others, on another path, had yet to run."""
        different = "cores that wait for each other in different branches"
        raise _deadlock(step, event, waits) or not_implemented(different, at=step.op)

    if deadlock := _deadlock(step, event, waits):
        if machine.rows.is_batch:
            raise deadlock
        machine.at_end.append(settle)


def _deadlock(step: Step, event: int, waits: int) -> Fault | None:
    is_late = np.less(step.machine.registers.get(f"sets of {event}", 0), waits)
    if not is_late.any():
        return None
    flag = f"flag {event} {waits} times" if waits > 1 else f"flag {event}"
    reason = f"this waits for every core, and core {is_late.argmax()} does not set {flag}"
    help = "set the flag on every core, once before each wait"
    return Fault("unmatched-wait", reason, step.op, help)


@OPS.runs("get_block_idx")
def _core_index(step: Step) -> Scalar:
    if step.machine.options.cores is None:
        reason = "the kernel asks for the index of its core, and only core 0 has run"
        step.machine.warn(Fault("core-count", reason, step.op))
    return as_scalar(step.machine.rows.cores)


@OPS.runs("get_block_num")
def _core_count(step: Step) -> int:
    return step.machine.options.cores or 1


@OPS.runs("get_subblock_idx", "get_subblock_num")
def _subblock(step: Step) -> int:
    """A kernel without cube code has one vector core in each block."""
    return int(step.mnemonic.endswith("num"))


@OPS.runs("get_ctrl")
def _get_control(step: Step) -> Scalar:
    return step.machine.register(CONTROL)


@OPS.runs("set_ctrl")
def _set_control(step: Step, word: Scalar) -> None:
    if np.any(word & _UNMODELLED_MODES):
        raise not_implemented("a control register that makes copies atomic or integers saturate")
    step.machine.set_register(CONTROL, word)


@OPS.runs("sbitset0", "sbitset1")
def _change_bit(step: Step, word: Scalar, position: Scalar) -> Scalar:
    bit = 1 << (column(position) & 63)
    return as_scalar(column(word) | bit if step.mnemonic == "sbitset1" else column(word) & ~bit)
