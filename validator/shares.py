"""Divides the check of one large IR file into shares, which separate processes can take.

A share is a range of lines. It is checked in a copy of the text from which the modules and
functions that cannot affect it have been emptied, and it reports only on its own lines.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple, TypeVar

from ptoas_check.validator.checker import Checker
from ptoas_check.validator.diagnostics.model import Diagnostic, Report, Unchecked, in_source_order
from ptoas_check.validator.diagnostics.offers import with_offers
from ptoas_check.validator.diagnostics.spelling import IR
from ptoas_check.validator.ir.parser.reader import read_program
from ptoas_check.validator.ir.parser.scanner import STRING, without_comments
from ptoas_check.validator.settings import Settings
from ptoas_check.validator.source import Source, Sources, UnreadableError
from ptoas_check.validator.text import check_parsed, check_source

_MODULE = re.compile(r'\s*"?(?:builtin\.)?module\b')
_MODULE_OR_FUNCTION = re.compile(rf'{_MODULE.pattern}|\s*"?func\.func\b')
#: Without these, few distinct lines remain.
_OTHER_BYTES = bytes(set(range(256)).difference(b'{}"\n'))

_Placed = TypeVar("_Placed", Diagnostic, Unchecked)


class Share(NamedTuple):
    #: From 0.
    number: int
    total: int


def check_share(source: Source, settings: Settings, share: Share) -> Report | None:
    """`None` if the text cannot be read, which may also change what the other shares find."""
    count = source.text.count("\n") + 1
    own = range(count * share.number // share.total, count * (share.number + 1) // share.total)
    reduced = Source(source.path, _emptied_outside(source.text, own))
    checker = Checker(settings, IR, Sources(reduced))
    try:
        program = read_program(reduced, checker.rules)
    except UnreadableError:
        return None
    if any(found.code == "syntax" for found in program.diagnostics):
        return None
    checker.report(program.diagnostics)
    check_parsed(program, checker)

    def owned(findings: Sequence[_Placed]) -> tuple[_Placed, ...]:
        return tuple([each for each in findings if each.span.line - 1 in own])

    report = checker.report_so_far(source.path)
    return Report(
        source.path,
        owned(report.diagnostics),
        owned(report.unchecked),
        unknown_addresses=owned(report.unknown_addresses),
    )


def joined(source: Source, settings: Settings, shares: Sequence[Report | None]) -> Report:
    """The report on the whole file, from those on its shares in order."""
    reports = [report for report in shares if report]
    if len(reports) < len(shares):
        return check_source(source, settings)[1]
    found = in_source_order(chain(*(report.diagnostics for report in reports)))
    return Report(
        source.path,
        with_offers(found, settings, IR),
        tuple(chain(*(report.unchecked for report in reports))),
        source.text,
        tuple(chain(*(report.unknown_addresses for report in reports))),
    )


def _emptied_outside(text: str, own: range) -> str:
    """With blank lines in each isolated region that has no line in `own`, counting from 0."""
    code = without_comments(text)
    # A call makes one function's verdict depend on another's body.
    isolated = _MODULE if "call" in code else _MODULE_OR_FUNCTION
    lines = text.split("\n")
    # For each open brace its line, unless that line opens several.
    opened: list[int | None] = []
    regions: list[tuple[int, int]] = []
    for last, change in _depth_changes(code):
        if change > 0:
            opened += [last] if change == 1 else [None] * change
        elif change < -1:
            del opened[change:]
        elif opened and (first := opened.pop()) is not None:
            is_outside = last < own.start or first >= own.stop
            if is_outside and isolated.match(lines[first]):
                while regions and regions[-1][0] > first:
                    regions.pop()
                regions.append((first, last))
    for first, last in regions:
        lines[first + 1 : last] = [""] * (last - first - 1)
    return "\n".join(lines)


def _depth_changes(code: str) -> Iterator[tuple[int, int]]:
    """Each line that opens more braces than it closes, or fewer, with the difference."""
    marks = re.sub(r"\\.", "", code).encode(errors="replace").translate(None, _OTHER_BYTES)
    lines = marks.decode().split("\n")
    bare = {line: re.sub(STRING, "", line) for line in set(lines)}
    changes = {line: each.count("{") - each.count("}") for line, each in bare.items()}
    return ((number, changes[line]) for number, line in enumerate(lines) if changes[line])
