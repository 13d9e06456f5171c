"""Flags, barriers and the numbers of cores.

Ops run one after another here, so no wait ever blocks. They only tell the race detector what a
device would keep in order.
"""

from __future__ import annotations

from functools import partial

from ptoas_check.backend.errors import Fault
from ptoas_check.backend.interpreter.races import EVERY_PIPE, LOAD, SCALAR, STORE, VECTOR, Flag
from ptoas_check.backend.interpreter.steps import Execute, OpTable, Step

OPS = OpTable("pto.")

#: `get_buf` may name a pipe by the kind of tile op that runs on it.
_PIPES = {"TLOAD": LOAD, "TVEC": VECTOR, "TSTORE_VEC": STORE}


def _nothing(*operands: object) -> None:
    pass


@OPS.of("set_flag", "wait_flag", "set_flag_dyn", "wait_flag_dyn", signature="int? ->")
def _flag(step: Step) -> Execute:
    races, text = step.core.races, step.instruction.text
    pipes, event = (text("src_pipe"), text("dst_pipe")), text("event_id")
    if EVERY_PIPE in pipes:
        return lambda *_: races.barrier()
    signal = races.set_flag if "set" in step.mnemonic else partial(races.wait_flag, op=step.op)
    if step.op.operands:
        return lambda number: signal(Flag(*pipes, f"EVENT_ID{number}"))
    return partial(signal, Flag(*pipes, event))


@OPS.of("get_buf", "rls_buf", "get_buf_dyn", "rls_buf_dyn", signature="int* ->")
def _buffer_lock(step: Step) -> Execute:
    races, word = step.core.races, step.instruction.text("op_type")
    pipe, number = _PIPES.get(word, word), step.op.attributes.get("buf_id")
    signal = races.acquire if "get" in step.mnemonic else races.release
    if pipe.startswith("PIPE_") and step.op.operands:
        return lambda buffer, *mode: signal(pipe, buffer)
    if pipe.startswith("PIPE_") and isinstance(number, int):
        return partial(signal, pipe, number)
    return lambda *_: races.barrier()  # an unknown spelling must not cause a false race


@OPS.of("barrier", signature="->")
def _barrier(step: Step) -> Execute:
    """The barrier of one pipe orders only that pipe's own ops."""
    return step.core.races.barrier if step.instruction.text("pipe") == EVERY_PIPE else _nothing


@OPS.of("dsb", signature="->")
def _data_barrier(step: Step) -> Execute:
    return step.core.races.barrier


@OPS.of("mem_bar", signature="->")
def _memory_barrier(step: Step) -> Execute:
    """A kind names the earlier accesses, then the later: `VST_LD` is vector to scalar."""
    earlier, _, later = step.instruction.text("kind").partition("_")
    sides = earlier if later == "ALL" else (earlier, later)
    pipes = [VECTOR if side.startswith("V") else SCALAR for side in sides]
    return partial(step.core.races.order, *pipes) if len(pipes) == 2 else _nothing


@OPS.of("dcci", signature="ptr ->")
def _flush_cache(step: Step) -> Execute:
    """The model has no caches, so this only completes the scalar stores before it."""
    races = step.core.races
    return lambda pointer: races.order(SCALAR, SCALAR)


@OPS.of("get_block_idx", signature="-> int")
def _core_index(step: Step) -> Execute:
    core = step.core

    def index() -> int:
        if core.options.cores is None:
            reason = "the kernel asks for the index of its core, and only core 0 has run"
            core.warn(Fault("core-count", reason, step.op))
        return core.index

    return index


@OPS.of("get_block_num", signature="-> int")
def _core_count(step: Step) -> Execute:
    return lambda: step.core.options.cores or 1


@OPS.of("get_subblock_idx", "get_subblock_num", signature="-> int")
def _subblock(step: Step) -> Execute:
    """A kernel without cube code has one vector core in each block."""
    return lambda: int(step.mnemonic.endswith("num"))
