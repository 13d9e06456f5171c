"""Puts a fault of order into words, for the static check and for a run alike."""

from __future__ import annotations

from typing import NamedTuple

from ptoas_check.validator.diagnostics.model import Label
from ptoas_check.validator.sync.events import Finding, Loops, Mismatch, PipeAccess, Race
from ptoas_check.validator.sync.repairs import Repairs, short, site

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


class Description(NamedTuple):
    code: str
    #: What fills the placeholders of the rule's message.
    words: dict[str, str]
    help: str
    related: tuple[Label, ...]


def describe(finding: Finding, repairs: Repairs, condition: str = "") -> Description:
    """`condition` names the inputs that the fault needs, such as ", when `n` is 2"."""
    if isinstance(finding.fault, Race):
        return _race(finding.fault, condition, repairs.race(finding.fault))
    return _mismatch(finding.fault, condition, repairs.mismatch(finding.fault))


def describe_core_race(race: Race, first: int, second: int) -> tuple[str, Label]:
    """The reason, and a label for the earlier access."""
    verb, other_verb = ("writes" if it.writes else "reads" for it in (race.later, race.earlier))
    between = "a barrier that is not promised to order them" if race.is_unsettled else "no barrier"
    reason = (
        f"core {second} {verb} {race.overlap.where}, which core {first} {other_verb}, "
        f"with {between} between the cores"
    )
    return reason, Label(race.earlier.op.span, f"core {first} {other_verb} here")


def byte_of(byte: int, buffer: str | None, space: str) -> str:
    return f"byte {byte} of {f'`{buffer}`' if buffer else space.upper()}"


def _race(race: Race, condition: str, help: str) -> Description:
    earlier, later = race.earlier, race.later
    verb = "overwrite" if later.writes else "read"
    done = "written" if earlier.writes else "read"
    reason = (
        f"{_subject(later)}{_when(later.loops)} may {verb} {race.overlap.where} "
        f"before {_subject(earlier)} has {done} it{condition}"
    )
    if race.is_unsettled:
        reason += "; the device probably keeps them in order, but does not promise to"
    label = Label(earlier.op.span, f"{done} here{_when(earlier.loops)}")
    return Description("pipe-race", {"reason": reason}, help, (label,))


def _mismatch(mismatch: Mismatch, condition: str, help: str) -> Description:
    signal, first = mismatch.signal, mismatch.first
    code, message = _MISMATCHES[mismatch.kind]
    source, destination, number = signal.flag
    reason = message.format(
        pipe=short(signal.pipe),
        flag=f"flag {number} from {short(source)} to {short(destination)}",
        id=number,
        when=_when(signal.loops),
    )
    reason += condition
    words = {
        "reason": reason,
        "op": f"`{signal.op.spelling or signal.op.name}`",
        "given": str(number),
        "value": reason,
    }
    if first is None:
        return Description(code, words, help, ())
    text = f"first {'set' if first.kind == 'set' else 'taken'} here{_when(first.loops)}"
    return Description(code, words, help, (Label(site(first.op), text),))


def _subject(access: PipeAccess) -> str:
    return f"the {access.noun} on {short(access.pipe)}"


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
