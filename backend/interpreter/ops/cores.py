"""The numbers of cores, their control register, and the flags and barriers that order work.

The ops of one core run in program order here, so its own flags never block: the race observer works
out what a device would keep in order. Cores run in step, so they meet at a flag without waiting.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from ptoas_check.backend.errors import Fault, not_implemented
from ptoas_check.backend.interpreter.machine import Machine
from ptoas_check.backend.interpreter.rows import Scalar, as_scalar, column
from ptoas_check.backend.interpreter.steps import Execute, OpTable, Step
from ptoas_check.backend.kernel import Kernel
from ptoas_check.rules.table import Rules
from ptoas_check.validator.analysis.effects import effects_of
from ptoas_check.validator.ir.core import Operation

OPS = OpTable("pto.")

CONTROL = "CTRL"


def ordering(op: Operation, rules: Rules) -> Callable[[Step], Execute] | None:
    """The handler of an op that only orders the work of its own core, as its effects say."""
    sync = (effects := effects_of(op, rules)) and effects.sync
    return _no_effect if sync and sync.kind not in ("arrive", "meet") else None


@OPS.of("dcci", "set_store_atomic_cfg")
@OPS.of(*(f"set_loop{level}_stride_{way}" for level in (1, 2) for way in ("outtoub", "ubtoout")))
def _no_effect(step: Step) -> Execute:
    """The model has no caches, no atomic stores of the scalar unit and no loops in registers."""
    return lambda *operands: None


def waits_for_cores(kernel: Kernel) -> bool:
    return any(OPS.get(op.name) is _wait_for_cores for op in kernel.program.walk())


def _of_event(step: Step, execute: Execute) -> Execute:
    """`execute` takes the number of a flag between all cores, whether it is fixed or computed."""
    if step.op.attributes.get("ffts_mode", 2 if ".sync." in step.op.name else 0) != 0:
        raise not_implemented("a flag between a cube core and vector cores")
    if step.operands:
        return step.uniform(execute)
    return partial(execute, step.op.attributes.get("event_id"))


def _count(step: Step, counter: str) -> Scalar:
    """Adds one to a counter of each running core."""
    step.setter(counter)(count := step.getter(counter)() + 1)
    return count


@OPS.of("sync.set", "set_cross_block")
def _signal_cores(step: Step) -> Execute:
    return _of_event(step, lambda event: _count(step, f"sets of {event}"))


@OPS.of("sync.wait", "wait_cross_block")
def _wait_for_cores(step: Step) -> Execute:
    """A wait passes once every core has set its flag as often as this core has waited for it."""
    machine = step.machine
    if len(machine.batch) < (machine.options.cores or 1):
        raise not_implemented(f"more than {len(machine.batch)} cores that wait for each other")

    def wait(event: int) -> None:
        waits = int(column(_count(step, f"waits for {event}")).max())
        if deadlock := _deadlock(machine, step.op, event, waits):
            if machine.rows.is_batch:
                raise deadlock
            machine.at_end.append(partial(_settle, machine, step.op, event, waits))

    return _of_event(step, wait)


def _deadlock(machine: Machine, op: Operation, event: int, waits: int) -> Fault | None:
    is_late = machine.registers.get(f"sets of {event}", np.zeros(1)) < waits
    if not is_late.any():
        return None
    times = f" {waits} times" if waits > 1 else ""
    reason = (
        f"this waits for every core, and core {is_late.argmax()} does not set flag {event}{times}"
    )
    return Fault("unmatched-wait", reason, op, "set the flag on every core, once before each wait")


def _settle(machine: Machine, op: Operation, event: int, waits: int) -> None:
    """Some cores have passed a wait while the others, on another path, had yet to run."""
    refusal = not_implemented("cores that wait for each other in different branches")
    refusal.op = op
    raise _deadlock(machine, op, event, waits) or refusal


@OPS.of("get_block_idx")
def _core_index(step: Step) -> Execute:
    machine = step.machine

    def index() -> Scalar:
        if machine.options.cores is None:
            reason = "the kernel asks for the index of its core, and only core 0 has run"
            machine.warn(Fault("core-count", reason, step.op))
        return as_scalar(machine.rows.cores)

    return index


@OPS.of("get_block_num")
def _core_count(step: Step) -> Execute:
    return lambda: step.machine.options.cores or 1


@OPS.of("get_subblock_idx", "get_subblock_num")
def _subblock(step: Step) -> Execute:
    """A kernel without cube code has one vector core in each block."""
    return lambda: int(step.mnemonic.endswith("num"))


@OPS.of("get_ctrl")
def _get_control(step: Step) -> Execute:
    return step.getter(CONTROL)


@OPS.of("set_ctrl")
def _set_control(step: Step) -> Execute:
    return step.setter(CONTROL)


@OPS.of("sbitset0", "sbitset1")
def _change_bit(step: Step) -> Execute:
    def change(word: Scalar, position: Scalar) -> Scalar:
        bit = 1 << (column(position) & 63)
        return as_scalar(column(word) | bit if step.mnemonic == "sbitset1" else column(word) & ~bit)

    return change
