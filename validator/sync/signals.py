"""Reads an op for the checks of order: the signal that it gives, and where it stands."""

from itertools import takewhile
from typing import Final, Literal

from ptoas_check.rules.table import Rules
from ptoas_check.validator.analysis.effects import effects_of, named_pipe
from ptoas_check.validator.diagnostics.model import Span
from ptoas_check.validator.ir import Operation
from ptoas_check.validator.sync.events import EVERY_PIPE, SCALAR, VECTOR, Signal

#: The constant of the rules that says how many ids each kind has.
_ID_COUNTS = {"set": "EVENT_IDS", "wait": "EVENT_IDS", "acquire": "LOCK_IDS", "release": "LOCK_IDS"}
#: The mode in which a lock does not wait, and that in which all cores meet.
_NON_BLOCKING, _ALL_CORES = 1, 0
#: Stands for the signal of an op that may order anything.
UNKNOWN: Final = "unknown"


def signal_of(op: Operation, rules: Rules) -> Signal | Literal["unknown"] | None:
    """The op's `Signal`; `None` if it orders no pipes; or `UNKNOWN`. An operand gives the id."""
    if (effects := effects_of(op, rules)) is None:
        return UNKNOWN
    if (sync := effects.sync) is None:
        return None
    kind, mode = sync.kind, op.attributes.get(sync.mode or "")
    if kind == "fence":
        return _fence(op, mode) if isinstance(mode, str) else UNKNOWN
    pipe = named_pipe(op, sync.pipe, rules) if sync.pipe else EVERY_PIPE
    peer = named_pipe(op, sync.to, rules) if sync.to else ""
    is_between_cores = kind in ("arrive", "meet")
    if pipe is None or peer is None or (is_between_cores and sync.mode and mode != _ALL_CORES):
        return UNKNOWN
    if kind == "barrier" or (EVERY_PIPE in (pipe, peer) and not is_between_cores):
        return Signal(op, "barrier", EVERY_PIPE if peer else pipe)
    if kind == "acquire" and mode == _NON_BLOCKING:
        return None
    pipe, peer = (peer, pipe) if kind == "wait" else (pipe, peer)
    if op.operands and sync.id:  # the verifier checks only an id that is written out
        return Signal(op, kind, pipe, peer, ids=rules.constants.get(_ID_COUNTS.get(kind, "")))
    written = str(op.attributes.get(sync.id or "")).removeprefix("EVENT_ID")
    return Signal(op, kind, pipe, peer, int(written)) if written.isdecimal() else UNKNOWN


def vector_region(op: Operation, rules: Rules) -> Operation | None:
    """The outermost vector scope or SIMT region around an op."""
    for holder in reversed(list(op.ancestors())):
        if (effects := effects_of(holder, rules)) and effects.pipe == VECTOR:
            return holder
    return None


def loops_around(op: Operation) -> list[Operation]:
    """The loops that hold an op, from the inside out."""
    return [holder for holder in op.ancestors() if holder.name in ("scf.for", "scf.while")]


def site(op: Operation, other: Operation | None = None) -> Span:
    """Where an op stands among its neighbours. For an op in a Python helper, that is the call."""
    stack, siblings = _call_stack(op), op.block.operations if op.block else [op]

    def shared_calls(neighbour: Operation) -> int:
        pairs = zip(stack, _call_stack(neighbour), strict=False)
        return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))

    shared = min(shared_calls(siblings[0]), shared_calls(siblings[-1]))
    for neighbour in filter(None, (op.parent, None if other is op else other)):
        shared = max(shared, shared_calls(neighbour))
    return next((span for span in stack[shared:] if span.path == op.span.path), op.span)


def _call_stack(op: Operation) -> list[Span]:
    return [*(label.span for label in reversed(op.labels)), op.span]


def _fence(op: Operation, mode: str) -> Signal | None:
    """A mode names the earlier accesses and then the later: `VST_LD` is vector to scalar."""
    earlier, _, later = mode.partition("_")
    sides = earlier if later == "ALL" else (earlier, later)
    pipes = [VECTOR if side.startswith("V") else SCALAR for side in sides]
    return Signal(op, "fence", pipes[1], pipes[0]) if len(pipes) == len(set(pipes)) == 2 else None
