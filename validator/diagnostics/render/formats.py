"""The formats that programs read: JSON, SARIF 2.1.0 and GitHub's workflow commands."""

import json
import os
from collections.abc import Sequence
from typing import Any

from ptoas_check.rules.table import Rules
from ptoas_check.validator.diagnostics.model import (
    CHECK_STOPPED,
    INTERNAL_ERROR,
    UNCHECKED,
    Diagnostic,
    Report,
    Span,
)
from ptoas_check.validator.diagnostics.render.text import full_message, printable

REPORT_VERSION = 1
_NOT_RULES = {
    UNCHECKED: ("An op could not be checked in full.", "`--trace` sees what only a run settles."),
    INTERNAL_ERROR: ("A bug in ptoas-check kept a file from being checked.", "Please report it."),
    CHECK_STOPPED: ("A check was killed, or ran out of memory.", "Check the file again."),
}


def as_json(reports: Sequence[Report]) -> str:
    files = [
        {
            "path": report.path,
            "ptoas": report.ptoas,
            "unchecked": len(report.unchecked),
            "unknown_addresses": len(report.unknown_addresses),
            "diagnostics": [_json_diagnostic(fault) for fault in report.diagnostics],
        }
        for report in reports
    ]
    return json.dumps({"version": REPORT_VERSION, "files": files}) + "\n"


def _json_diagnostic(fault: Diagnostic) -> dict[str, Any]:
    return {
        "code": fault.code,
        "severity": fault.severity,
        **_json_place(fault.span),
        "message": fault.message,
        "value": fault.value,
        "given": fault.given,
        "expected": fault.expected,
        "help": fault.help,
        "detail": fault.detail,
        "notes": fault.notes,
        "versions": fault.versions,
        "related": [{**_json_place(span), "message": text} for span, text in fault.related],
    }


def _json_place(span: Span) -> dict[str, Any]:
    ends = {"end_line": span.end_line or None, "end_column": span.end_column or None}
    return span._asdict() | ends


def as_github(reports: Sequence[Report]) -> str:
    return "".join(map(_annotation, _with_unchecked(reports)))


def _with_unchecked(reports: Sequence[Report]) -> list[Diagnostic]:
    faults = [fault for report in reports for fault in report.diagnostics]
    return faults + [gap.as_diagnostic() for report in reports for gap in report.unchecked]


def _annotation(fault: Diagnostic) -> str:
    path, line, column, end_line, end_column = fault.span
    properties = {"title": f"ptoas-check ({fault.code})", "file": printable(path), "line": line}
    if end_line > line:
        properties["endLine"] = end_line
    else:  # GitHub takes columns only within one line
        properties |= {"col": column, "endColumn": max(end_column, column)}
    listed = ",".join(
        f"{name}={_escaped(str(value)).replace(':', '%3A').replace(',', '%2C')}"
        for name, value in properties.items()
    )
    level = "notice" if fault.code == UNCHECKED else fault.severity
    return f"::{level} {listed}::{_escaped(full_message(fault))}\n"


def _escaped(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")


def as_sarif(reports: Sequence[Report], rules: Rules, version: str) -> str:
    diagnostics = _with_unchecked(reports)
    codes = sorted({fault.code for fault in diagnostics})
    described = [_sarif_rule(code, rules) for code in codes]
    run = {
        "tool": {"driver": {"name": "ptoas-check", "version": version, "rules": described}},
        "columnKind": "unicodeCodePoints",
        "results": [_sarif_result(fault, codes.index(fault.code)) for fault in diagnostics],
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}) + "\n"


def _sarif_rule(code: str, rules: Rules) -> dict[str, Any]:
    if code in _NOT_RULES:
        summary, advice = _NOT_RULES[code]
        examples = {}
    else:
        rule = rules.rule(code)
        summary, advice = rule.summary, f"`ptoas-check rules explain {code}` says more."
        examples = {"This fails:": rule.fails, "This passes:": rule.passes}
    paragraphs = [summary]
    for heading, lines in examples.items():  # indented, as code is in both text and Markdown
        paragraphs += [heading, "\n".join(f"    {printable(line)}" for line in lines)]
    help = "\n\n".join([*paragraphs, advice])
    return {
        "id": code,
        "shortDescription": {"text": summary},
        "fullDescription": {"text": f"{summary} {advice}"},
        "help": {"text": help, "markdown": help},
    }


def _sarif_result(fault: Diagnostic, rule_index: int) -> dict[str, Any]:
    return {
        "ruleId": fault.code,
        "ruleIndex": rule_index,
        "level": "note" if fault.code == UNCHECKED else fault.severity,
        "message": _sarif_message(full_message(fault)),
        "locations": [_sarif_location(fault.span)],
        "relatedLocations": [
            {"id": index, **_sarif_location(span), "message": _sarif_message(printable(text))}
            for index, (span, text) in enumerate(fault.related)
        ],
    }


def _sarif_message(text: str) -> dict[str, str]:
    # Unescaped, `[text](target)` would be a link.
    return {"text": text.replace("[", "\\[").replace("]", "\\]") if "](" in text else text}


def _sarif_location(span: Span) -> dict[str, Any]:
    from pathlib import Path
    from urllib.parse import quote

    path = Path(span.path)
    uri = path.as_uri() if path.is_absolute() else quote(os.fsencode(path.as_posix()))
    region = {"startLine": max(span.line, 1), "startColumn": max(span.column, 1)}
    if span.end_line:
        region |= {"endLine": span.end_line, "endColumn": max(span.end_column, 1)}
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}
