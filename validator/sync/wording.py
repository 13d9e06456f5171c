"""Puts a fault of order into words, with the flags to write in the author's language."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ptoas_check.rules.table import Rules
from ptoas_check.validator.analysis.effects import effects_of
from ptoas_check.validator.diagnostics.model import Label
from ptoas_check.validator.ir import Operation
from ptoas_check.validator.ir.arith import CASTS
from ptoas_check.validator.sync.engine import Engine
from ptoas_check.validator.sync.events import (
    EVERY_PIPE,
    Event,
    Flag,
    Loops,
    OrderFault,
    PipeAccess,
    Signal,
)
from ptoas_check.validator.sync.signals import loops_around, signal_of, site, vector_region

#: How each language writes a flag, a flag whose id is computed, and a barrier.
_SYNTAX = {
    "ir": (
        'pto.{0}_flag["PIPE_{1}", "PIPE_{2}", "EVENT_ID{3}"]',
        "pto.{0}_flag_dyn[<PIPE_{1}>, <PIPE_{2}>, {3}]",
        "pto.barrier <PIPE_{0}>",
    ),
    "ptodsl": (*['pto.{0}_flag("{1}", "{2}", event_id={3})'] * 2, 'pto.pipe_barrier("{0}")'),
    "tilelang": (*['T.ascend_{0}_flag("{1}_{2}", {3})'] * 2, 'T.ascend_pipe_barrier("PIPE_{0}")'),
}
_PARTNERS = {"set": "wait", "wait": "set"}
#: The code of each kind of mismatch, and its message.
_MISMATCHES = {
    "stuck": ("unmatched-wait", "{pipe} waits for ever for {flag}{when}, so the core hangs"),
    "early": ("unmatched-wait", "{pipe} waits for {flag} before its set{when}, which may hang"),
    "double": ("unmatched-set", "{flag} is set again{when}, before any wait has cleared it"),
    "leftover": ("unmatched-set", "{flag} is still set when the kernel ends"),
    "nested": ("unmatched-wait", "{pipe} takes lock {id} again{when}, while it still holds it"),
    "held": ("unmatched-set", "{pipe} still holds lock {id} when the kernel ends"),
    "id": ("attribute-value", "its id{when}"),
}
_UNSETTLED = "; the device probably keeps them in order, but does not promise to"


class Description(NamedTuple):
    code: str
    #: What fills the placeholders of the rule's message.
    words: dict[str, str]
    help: str
    related: tuple[Label, ...]


def _short(pipe: str) -> str:
    return pipe.removeprefix("PIPE_")


def _before(op: Operation, other: Operation | None = None) -> str:
    return f"before line {site(op, other).line}"


def _after(op: Operation, other: Operation | None = None) -> str:
    return f"after {'the block at ' if op.regions else ''}line {site(op, other).line}"


def _when(loops: Loops) -> str:
    """Such as " in the 2nd iteration"."""
    parts = [
        f"the {_ordinal(number + 1)} iteration"
        + (f" of the loop at line {loop.span.line}" if len(loops) > 1 else "")
        for loop, number in loops
    ]
    return f" in {' and '.join(parts)}" if parts else ""


def _ordinal(number: int) -> str:
    suffixes = {} if 10 < number % 100 < 14 else {1: "st", 2: "nd", 3: "rd"}
    return f"{number}{suffixes.get(number % 10, 'th')}"


class Wording:
    """The first engine has found the fault, and the others have seen more of the kernel's flags.

    `ops` are those of the kernel, and `surface` is its author's language.
    """

    def __init__(
        self, engines: Sequence[Engine], ops: Sequence[Operation], rules: Rules, surface: str
    ) -> None:
        self._engines, self._rules = engines, rules
        self._syntax = _SYNTAX.get(surface, _SYNTAX["ir"])
        self._positions = {op: at for at, op in enumerate(ops)}
        signals = (signal_of(op, rules) for op in ops)
        self._flags = [
            signal for signal in signals if isinstance(signal, Signal) and signal.kind in _PARTNERS
        ]

    def describe(self, finding: OrderFault, condition: str = "") -> Description:
        """`condition` names the inputs that the fault needs, such as ", when `n` is 2"."""
        event, earlier = finding.event, finding.earlier
        if isinstance(event, PipeAccess):
            assert isinstance(earlier, PipeAccess)
            verb = "overwrite" if event.writes else "read"
            done = "written" if earlier.writes else "read"
            reason = (
                f"the {event.noun} on {_short(event.pipe)}{_when(event.loops)} may {verb} "
                f"{finding.where} before the {earlier.noun} on {_short(earlier.pipe)} "
                f"has {done} it{condition}{_UNSETTLED if finding.kind == 'unsettled' else ''}"
            )
            label = Label(earlier.op.span, f"{done} here{_when(earlier.loops)}")
            help = self._for_race(earlier, event, finding.ignored_set)
            return Description("pipe-race", {"reason": reason}, help, (label,))
        code, message = _MISMATCHES[finding.kind]
        flag = "flag {2} from {0} to {1}".format(*map(_short, event.flag[:2]), event.id)
        fields = {"pipe": _short(event.pipe), "flag": flag, "id": event.id}
        reason = message.format(**fields, when=_when(event.loops)) + condition
        name = f"`{event.op.spelling or event.op.name}`"
        words = {"reason": reason, "op": name, "given": str(event.id), "value": reason}
        related = (Label(site(earlier.op), f"first here{_when(earlier.loops)}"),) if earlier else ()
        help = self._for_mismatch(finding.kind, event, earlier.op if earlier else None)
        return Description(code, words, help, related)

    def _for_race(self, first: Event, second: Event, ignored: Signal | None) -> str:
        source, destination = first.pipe, second.pipe
        earlier, later = self._statements(first.op, second.op)
        before = _before(later, earlier)
        if source == destination:
            return f"write {self._barrier(source)} {before}"
        if ignored and (repair := self._late_wait(ignored, later, before)):
            return repair
        if (flag := self._free_flag(source, destination)) is None:
            return f"write {self._barrier(EVERY_PIPE)} {before}"
        post, wait = self._all("set", [flag]), self._all("wait", [flag])
        # The set follows all the work of its pipe that it can, so that one flag does for all.
        work = [earlier, *self._work(earlier, source)]
        if self._precedes(earlier, later):
            last = [op for op in work if self._precedes(op, later)][-1]
            return f"write {post} {_after(last, later)}, and {wait} {before}"
        if earlier is not later and (loops := loops_around(later)):
            after = _after(work[-1], later)
            return f"write {wait} {before}, and {post} {after}; {self._priming([flag], loops[0])}"
        return f"write {post} and {wait} {before}"

    def _for_mismatch(self, kind: str, signal: Signal, first_set: Operation | None) -> str:
        if kind == "id":
            return f"keep the id below {signal.ids}, for example with a remainder"
        if kind in ("nested", "held"):
            pipe = _short(signal.pipe)
            return f"release lock {signal.id} on {pipe} after the work that it guards"
        if kind == "leftover":
            flags = [flag for flag, balance in self._engines[0].balance.items() if balance > 0]
            holders = self._flags[-1].op.lineage()
            last = next(op for op in holders if op.parent and op.parent.name == "func.func")
            return f"write {self._all('wait', flags)} {_after(last)}, or remove the set"
        if first_set and first_set is not signal.op and not signal.loops:
            return self._either(signal, "remove one of the sets, or give it another id")
        return self._unpaired(signal, first_set)

    def _late_wait(self, signal: Signal, later: Operation, before: str) -> str | None:
        """For a race that a set would have prevented, had it been waited for in time."""
        waits = [wait.op for wait in self._partners(signal, loops_around(later)[:1])]
        if not waits:
            line, wait = site(signal.op).line, self._partner(signal)
            return f"nothing here waits for the set at line {line}: write {wait} {before}"
        if len(waits) > 1:
            return None
        line = site(waits[0]).line
        if waits[0].block is not later.block:
            return f"the wait at line {line} is skipped: give it the same guards as its set"
        is_late = self._precedes(later, waits[0])
        return f"move the wait at line {line} to {before}" if is_late else None

    def _unpaired(self, signal: Signal, first_set: Operation | None) -> str:
        """For a wait that sticks, or for a set that is repeated in a loop."""
        op, loops, kind = signal.op, loops_around(signal.op), _PARTNERS[signal.kind]
        near, anywhere = self._partners(signal, loops[:1]), self._partners(signal)
        is_primed = any(self._precedes(partner.op, op) for partner in anywhere)
        if loops and not (first_set or is_primed) and self._partners(signal, loops[-1:]):
            loop = next(loop for loop in loops if self._partners(signal, [loop]))
            waits = (wait for engine in self._engines for wait in engine.starved)
            starved = (flag for wait, flag in waits if loop in wait.ancestors())
            flags = [flag for flag in dict.fromkeys(starved) if flag[:2] == signal.flag[:2]]
            is_drained = any(loop not in wait.op.ancestors() for wait in self._same(signal, "wait"))
            return self._priming(flags, loop, is_drained)
        if near and (not first_set or near[0].op.block is not op.block):
            line = site(near[0].op).line
            if near[0].op.block is op.block and self._precedes(op, near[0].op) and not loops:
                return f"move the set at line {line} to {_before(op)}"
            return f"give this {signal.kind} and the {kind} at line {line} the same id and guards"
        for other in self._flags:
            is_alike = other.flag[:2] == signal.flag[:2] or other.id == signal.id
            if other.kind == kind and is_alike and not self._partners(other):
                return (
                    f"the {kind} at line {site(other.op).line} has no {signal.kind}: "
                    "give the two the same pipes and id"
                )
        # A flag that is primed goes from the end of one iteration to the start of the next.
        made = max((self._positions[id.producer] for id in op.operands if id.producer), default=0)
        work = [other for other in self._work(op, signal.peer) if self._positions[other] > made]
        if loops and work and (is_primed if first_set is None else first_set is not op):
            place = _before(work[0]) if first_set else _after(work[-1])
            return f"write {self._partner(signal)} {place}"
        return self._either(signal, f"remove the {signal.kind}")

    def _either(self, signal: Signal, otherwise: str) -> str:
        is_repeated = signal.kind == "set" and signal.loops and not self._partners(signal)
        place = _after(signal.op) if is_repeated else _before(signal.op)
        return f"write {self._partner(signal)} {place}, or {otherwise}"

    def _priming(self, flags: Sequence[Flag], loop: Operation, is_drained: bool = False) -> str:
        priming = f"to prime it, write {self._all('set', flags)} {_before(loop)}"
        draining = f", and to drain it, {self._all('wait', flags)} {_after(loop)}"
        return priming if is_drained else priming + draining

    def _statements(self, first: Operation, second: Operation) -> tuple[Operation, Operation]:
        """The ops that hold the two in a common block. If there are none, the second's scope."""
        holders = {op.block: op for op in first.lineage()}
        outside = vector_region(second, self._rules) or second
        for op in outside.lineage():
            if holders.get(op.block, op) is not op and op.name != "func.func":
                return holders[op.block], op
        return outside, outside

    def _work(self, beside: Operation, pipe: str) -> list[Operation]:
        """The statements in the block of `beside` that give a pipe work."""
        work = []
        for statement in beside.block.operations if beside.block else ():
            effects = filter(None, (effects_of(op, self._rules) for op in statement.walk()))
            if any(effect.accesses and effect.pipe == pipe for effect in effects):
                work.append(statement)
        return work

    def _precedes(self, first: Operation, second: Operation) -> bool:
        return self._positions[first] < self._positions[second]

    def _same(self, signal: Signal, kind: str) -> list[Signal]:
        """The sets, or the waits, that may be of the signal's flag."""
        return [
            other
            for other in self._flags
            if other.kind == kind and other.flag[:2] == signal.flag[:2]
            if other.id == signal.id or other.op.operands or signal.op.operands
        ]

    def _partners(self, signal: Signal, inside: Sequence[Operation] = ()) -> list[Signal]:
        partners = self._same(signal, _PARTNERS[signal.kind])
        return [other for other in partners if set(inside) <= set(other.op.ancestors())]

    def _free_flag(self, source: str, destination: str) -> Flag | None:
        used = {flag for engine in self._engines for flag in engine.balance}
        used |= {signal.flag for signal in self._flags if not signal.op.operands}
        flags = (Flag(source, destination, id) for id in range(self._rules.constants["EVENT_IDS"]))
        return next((flag for flag in flags if flag not in used), None)

    def _partner(self, signal: Signal) -> str:
        """The wait for a set or the set for a wait, with the same expression for its id."""
        op, kind = signal.op, _PARTNERS[signal.kind]
        if not op.operands:
            return self._all(kind, [signal.flag])
        id = op.operands[0]
        while not op.name_of(id) and id.producer and id.producer.name in CASTS:
            id = id.producer.operands[0]
        if name := op.name_of(id):
            return f"`{self._syntax[1].format(kind, *map(_short, signal.flag[:2]), name)}`"
        return f"a {kind} with the pipes and the id of line {site(op).line}"

    def _all(self, kind: str, flags: Iterable[Flag]) -> str:
        calls = (self._syntax[0].format(kind, *map(_short, flag[:2]), flag.id) for flag in flags)
        return " and ".join(f"`{call}`" for call in calls)

    def _barrier(self, pipe: str) -> str:
        return f"`{self._syntax[2].format(_short(pipe))}`"
