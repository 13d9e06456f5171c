"""Reads a flag, lock, barrier or fence from its op, by the op's effects."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from ptoas_check.rules.table import Rules
from ptoas_check.validator.analysis.effects import effects_of, named_pipe
from ptoas_check.validator.ir.core import Operation, Value
from ptoas_check.validator.sync.events import EVERY_PIPE, SCALAR, VECTOR, Signal

#: The constant of the rules that says how many ids each kind has.
_ID_COUNTS = {"set": "EVENT_IDS", "wait": "EVENT_IDS", "acquire": "LOCK_IDS", "release": "LOCK_IDS"}
#: The mode in which a lock does not wait, and that in which all cores meet.
_NON_BLOCKING, _ALL_CORES = 1, 0


class SignalOp(NamedTuple):
    #: `None` if the op orders nothing between pipes.
    signal: Signal | None
    #: The operand that gives the signal its id, if that is computed.
    id: Value | None = None


def signal_op(op: Operation, rules: Rules) -> SignalOp | None:
    """`None` if it is not known what the op orders."""
    if (effects := effects_of(op, rules)) is None:
        return None
    if (sync := effects.sync) is None:
        return SignalOp(None)
    kind, mode = sync.kind, op.attributes.get(sync.mode or "")
    if kind == "fence":
        return SignalOp(_fence(op, mode)) if isinstance(mode, str) else None
    pipe = named_pipe(op, sync.pipe, rules) if sync.pipe else EVERY_PIPE
    peer = named_pipe(op, sync.to, rules) if sync.to else ""
    if pipe is None or peer is None:
        return None
    if EVERY_PIPE in (pipe, peer) and kind not in ("arrive", "meet"):
        return SignalOp(Signal(op, "barrier", EVERY_PIPE))
    if kind == "barrier":
        return SignalOp(Signal(op, kind, pipe))
    if kind == "acquire" and mode == _NON_BLOCKING:
        return SignalOp(None)
    if kind in ("arrive", "meet") and sync.mode and mode != _ALL_CORES:
        return None
    computed = next(iter(op.operands), None)
    written = str(op.attributes.get(sync.id or "")).removeprefix("EVENT_ID")
    if not (computed or written.isdecimal()):
        return None
    pipe, peer = (peer, pipe) if kind == "wait" else (pipe, peer)
    # The verifier checks an id that is written out.
    ids = rules.constants[_ID_COUNTS[kind]] if computed and kind in _ID_COUNTS else None
    return SignalOp(
        Signal(op, kind, pipe, peer, 0 if computed else int(written), (), ids), computed
    )


def has_flags(ops: Iterable[Operation], rules: Rules) -> bool:
    """Whether any of the ops is a flag or a lock."""
    effects = filter(None, (effects_of(op, rules) for op in ops))
    return any(effect.sync and effect.sync.kind in _ID_COUNTS for effect in effects)


def scope_of(op: Operation, rules: Rules) -> Operation | None:
    """The outermost vector scope or SIMT region around an op."""
    found = None
    for holder in op.ancestors():
        effects = effects_of(holder, rules)
        found = holder if effects and effects.pipe == VECTOR else found
    return found


def _fence(op: Operation, mode: str) -> Signal | None:
    """A mode names the earlier accesses and then the later: `VST_LD` is vector to scalar."""
    earlier, _, later = mode.partition("_")
    sides = earlier if later == "ALL" else (earlier, later)
    pipes = [VECTOR if side.startswith("V") else SCALAR for side in sides]
    return Signal(op, "fence", pipes[1], pipes[0]) if len(pipes) == len(set(pipes)) == 2 else None
