"""`ptoas-check check`: judges files and folders."""

from __future__ import annotations

import argparse
import contextlib
import os
import re
import sys
import time
from collections.abc import Generator, Iterable, Sequence
from functools import cache

from ptoas_check import __version__
from ptoas_check.api import Language, check_text, language_of, unreadable
from ptoas_check.cli import common
from ptoas_check.cli.batch import Job, check_all
from ptoas_check.cli.walk import files_in
from ptoas_check.validator.diagnostics.model import Report
from ptoas_check.validator.diagnostics.render.terminal import print_lines
from ptoas_check.validator.diagnostics.render.text import report_lines, summary_line
from ptoas_check.validator.settings import Settings
from ptoas_check.validator.source import UnreadableError

_PROGRESS_SECONDS = 0.2


def main(argv: list[str]) -> int:
    parser = common.new_parser("check", "Checks kernels without running them.")
    add = parser.add_argument
    add("paths", nargs="+", metavar="PATH", help="a file, a folder, or - for standard input")
    add("--format", choices=("text", "json", "sarif", "github"), default="text")
    add("--trace", action="store_true", help="run Python files under the guards instead")
    add("-v", "--verbose", action="store_true", help="say which ops were not checked, and why")
    options = parser.parse_intermixed_args(argv) if "--" not in argv else parser.parse_args(argv)

    @cache
    def settings_in(folder: str) -> Settings:
        return common.settings_from(options, os.path.join(folder, "file"))

    jobs = [(path, settings_in(os.path.dirname(path))) for path in files_in(options.paths)]
    settings = jobs[0][1] if jobs else settings_in("")
    reports = []
    with contextlib.closing(_with_progress(_reports(jobs, options.trace), len(jobs))) as stream:
        for report in stream:
            if options.format == "text":
                _clear_progress()
                print_lines(report_lines(report, options.verbose), sys.stdout)
            reports.append(report._replace(source=None))
    _print_whole(reports, options, settings)
    codes = {found.code for report in reports for found in report.errors}
    return 2 if "unreadable" in codes else 1 if codes else 0


def _reports(jobs: Sequence[Job], trace: bool) -> Generator[Report, None, None]:
    def is_traced(path: str) -> bool:
        return trace and language_of(path) == "python" and os.path.isfile(path)

    read = [job for job in jobs if job[0] != common.STDIN and not is_traced(job[0])]
    with contextlib.closing(check_all(read)) as checked:
        for path, settings in jobs:
            if path == common.STDIN:
                yield _check_standard_input(settings, trace)
            elif is_traced(path):
                from ptoas_check.frontends.runtime.trace_client import trace_file

                yield trace_file(path, settings)
            else:
                yield next(checked)


def _check_standard_input(settings: Settings, trace: bool) -> Report:
    try:
        text = common.read_standard_input()
    except UnreadableError as error:
        return unreadable(common.STDIN_NAME, error, settings)
    imports = re.search(r"^[ \t]*(?:import \w|from [\w.]+ import |def \w+\()", text, re.MULTILINE)
    language: Language = "python" if imports else "ir"
    if trace and language == "python":
        raise common.UsageError("--trace runs files; it cannot run standard input")
    return check_text(text, path=common.STDIN_NAME, language=language, settings=settings)


def _with_progress(reports: Iterable[Report], total: int) -> Generator[Report, None, None]:
    if not sys.stderr.isatty():
        yield from reports
        return
    shown = time.monotonic()
    try:
        for done, report in enumerate(reports, 1):
            yield report
            if time.monotonic() - shown > _PROGRESS_SECONDS:
                shown = time.monotonic()
                print(f"\rchecked {done} of {total} files", end="", file=sys.stderr, flush=True)
    finally:
        _clear_progress()


def _clear_progress() -> None:
    if sys.stderr.isatty():
        print("\r" + " " * 40 + "\r", end="", file=sys.stderr, flush=True)


def _print_whole(reports: list[Report], options: argparse.Namespace, settings: Settings) -> None:
    if options.format == "text":
        print_lines([summary_line(reports)], sys.stdout)
        return
    from ptoas_check.validator.diagnostics.render import formats

    if options.format == "sarif":
        text = formats.as_sarif(reports, settings.load_rules(), __version__)
    else:
        text = formats.as_json(reports) if options.format == "json" else formats.as_github(reports)
    common.write_output(None, text)
