"""Lays a diagnostic out in the manner of rustc, as styled pieces or as plain text."""

from collections.abc import Iterable, Iterator, Sequence

from ptoas_check.validator.diagnostics.model import UNFINISHED, Diagnostic, Label, Report, Span
from ptoas_check.validator.source import Source, Sources

#: One line of output: each piece of text, with its rich style.
Line = list[tuple[str, str]]

_STYLES = {"error": "bold red", "warning": "bold yellow"}
FRAME = "bold blue"
_WIDEST_LINE = 200
_LONGEST_EXCERPT = 4
_LONGEST_TEXT = 1000
_ABOUT_WHOLE_FILE = ("unreadable", *UNFINISHED)

PIN_HINT: Line = [
    ("hint", "bold"),
    (": some of these depend on the PTOAS release; name yours with `--ptoas installed`, ", ""),
    ('`--ptoas 0.76`, or `ptoas = "0.76"` in [tool.ptoas-check]', ""),
]


def printable(text: str) -> str:
    """The text cut to a limit, with control characters escaped for a terminal or a log."""
    if len(text) > _LONGEST_TEXT:
        text = text[:_LONGEST_TEXT] + "..."
    if text.isprintable():
        return text
    return "".join(
        char if char.isprintable() or char == "\u3000" else ascii(char)[1:-1]
        for char in text.replace("\t", "    ")
    )


def plain_text(report: Report) -> str:
    return "".join(plain_line(line) + "\n" for line in report_lines(report))


def plain_line(line: Line) -> str:
    return "".join([text for text, _ in line]).rstrip()


def report_lines(report: Report, verbose: bool = False) -> Iterator[Line]:
    sources = Sources() if report.source is None else Sources(Source(report.path, report.source))
    for fault in report.diagnostics:
        yield from _diagnostic_lines(fault, sources)
        yield []
    if verbose:
        gaps = {"unchecked": report.unchecked, "unknown address": report.unknown_addresses}
        for heading, places in gaps.items():
            for span, reason in places:
                yield [(heading, FRAME), (printable(f": {_place(span)}: {reason}"), "")]


def summary_line(reports: Sequence[Report], verbose: bool = False) -> Line:
    total, reports = len(reports), list(filter(_is_finished, reports))
    errors = sum(len(report.errors) for report in reports)
    warnings = sum(len(report.warnings) for report in reports)
    unchecked = sum(len(report.unchecked) for report in reports)
    counts = [counted(errors, "error") if errors else "no errors"]
    counts += [counted(warnings, "warning")] if warnings else []
    counts += [f"{counted(unchecked, 'op')} unchecked"] if unchecked else []
    if verbose and (unknown := sum(len(report.unknown_addresses) for report in reports)):
        counts.append(f"{unknown} {'address' if unknown == 1 else 'addresses'} unknown")
    style = _STYLES["error"] if errors else _STYLES["warning"] if warnings else "bold green"
    line = [(f"{counted(len(reports), 'file')} checked", "")]
    line += [(": ", ""), (", ".join(counts), style)] if reports else []
    if unfinished := total - len(reports):
        line.append((f"; {counted(unfinished, 'file')} not checked", _STYLES["error"]))
    return line


def footnotes(fault: Diagnostic) -> Iterator[tuple[str, str]]:
    """What follows the message, as pairs of a heading and its text."""
    if fault.expected:
        yield f"legal {fault.expected_kind}", ", ".join(fault.expected)
    for note in fault.notes:
        yield "note", note
    if fault.help:
        yield "help", fault.help


def full_message(fault: Diagnostic) -> str:
    """The message with all that the text form shows below it."""
    lines = [fault.message, *filter(None, [fault.detail])]
    lines += [f"{heading}: {text}" for heading, text in footnotes(fault)]
    return "\n".join(map(printable, lines))


def _is_finished(report: Report) -> bool:
    return not any(fault.code in UNFINISHED for fault in report.diagnostics)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _place(span: Span) -> str:
    return f"{span.path}:{span.line}:{span.column}"


def _diagnostic_lines(fault: Diagnostic, sources: Sources) -> list[Line]:
    style, main = _STYLES[fault.severity], Label(fault.span, fault.detail or "")
    lines = [
        [(f"{fault.severity}[{fault.code}]", style), (f": {printable(fault.message)}", "bold")]
    ]
    every = dict.fromkeys((main, *fault.related))
    margin = " " * len(str(max(max(span.line, span.end_line) for span, _ in every)))
    for path in dict.fromkeys(span.path for span, _ in every):
        labels = [label for label in every if label.span.path == path]
        arrow = "-->" if path == fault.span.path else ":::"
        lines.append([(f"{margin}{arrow} ", FRAME), (printable(_place(labels[0].span)), "")])
        if fault.code not in _ABOUT_WHOLE_FILE:
            labels.sort(key=lambda label: label.span)
            lines += _excerpt(labels, main, style, margin, sources)
    for heading, text in footnotes(fault):
        lines.append([(f"{margin} = ", FRAME), (heading, "bold"), (f": {printable(text)}", "")])
    return lines


def _excerpt(
    labels: Iterable[Label], main: Label, style: str, margin: str, sources: Sources
) -> Iterator[Line]:
    bar = (f"{margin} | ", FRAME)
    shown = None
    for label in labels:
        (path, first, column, last, end_column), words = label
        mark, color = ("^", style) if label is main else ("-", FRAME)
        if (line := sources.line(path, first)) is None:
            if words:
                yield [(f"{margin} = ", FRAME), (printable(f"line {first}: {words}"), "")]
            continue
        if shown is None:
            yield [bar]
        elif first > shown[0] + 1:
            yield [("...", FRAME)]
        final = min(last, first + _LONGEST_EXCERPT - 1) if label is main and last > first else first
        for number in range(first, final + 1):
            if number > first:
                line, column = sources.line(path, number) or "", 1
            start = max(column - 1, len(line) - len(line.lstrip()))
            end = end_column - 1 if number == last else len(line.rstrip())
            text, before, marked = _window(line, start, end)
            if shown != (number, text):
                yield [(f"{str(number).rjust(len(margin))} | ", FRAME), (text, "")]
            after = f" {printable(words)}" if number == final and words else ""
            yield [bar, (f"{' ' * before}{mark * (marked or 1)}{after}", color)]
            shown = (number, text)


def _window(line: str, start: int, end: int) -> tuple[str, int, int]:
    """The part of a line to show, and the widths before and of its marked stretch."""
    cut = max(0, start - _WIDEST_LINE // 2) if len(line) > _WIDEST_LINE else 0
    stop = cut + _WIDEST_LINE
    before = ("..." if cut else "") + printable(line[cut:start])
    marked = printable(line[start : min(max(start, end), stop)])
    after = printable(line[max(start, end) : stop]) + ("..." if len(line) > stop else "")
    return before + marked + after, _width(before), _width(marked)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    from rich.cells import cell_len

    return cell_len(text)
