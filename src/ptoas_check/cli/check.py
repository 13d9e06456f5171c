"""`ptoas-check check`: checks files and folders."""

import contextlib
import os
import re
import sys
from argparse import ArgumentTypeError, Namespace
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

from ptoas_check import __version__
from ptoas_check.api import Language, check_file, check_text, language_of, unreadable
from ptoas_check.cli import common
from ptoas_check.cli.arguments import CommandParser
from ptoas_check.cli.batch import check_all
from ptoas_check.cli.progress import Progress
from ptoas_check.cli.walk import files_in
from ptoas_check.rules.versions import ANY_VERSION, AUTO, INSTALLED, described
from ptoas_check.validator.diagnostics.model import UNFINISHED, Report
from ptoas_check.validator.diagnostics.render.terminal import print_lines
from ptoas_check.validator.diagnostics.render.text import PIN_HINT, Line, report_lines, summary_line
from ptoas_check.validator.settings import Settings, find_project, from_environment, is_excluded
from ptoas_check.validator.source import UnreadableError

_PYTHON_STATEMENT = r"(?m)^[ \t]*(?:import \w|from [\w.]+ import |def \w+\()"


class _Job(NamedTuple):
    path: str
    settings: Settings
    language: Language
    check: Callable[[], Report]
    #: A limit on unchecked ops, and the folder whose files count towards it; "" for the whole run.
    limit: tuple[int | None, str]


def main(argv: list[str]) -> int:
    options = _parse(argv)
    paths = [path for path in options.paths if not (options.force_exclude and is_excluded(path))]
    jobs = list(_jobs(files_in(paths), options))
    # With no file to check, faulty settings are still reported.
    settings = jobs[0].settings if jobs else common.settings_from(options)
    reports = _run(jobs, options)
    if options.format == "text":
        print_lines(_summary(jobs, reports, options.verbose), sys.stdout)
    else:
        common.write_output(None, _formatted(reports, options.format, settings))
    sys.stdout.flush()  # so that a shared log has the complaints last
    errors = [error for report in reports for error in report.errors]
    unfinished = [f"{e.span.path}: {e.message}" for e in errors if e.code in UNFINISHED]
    excesses = list(_too_many_unchecked(jobs, reports))
    for complaint in (*unfinished, *excesses):
        common.complain(complaint)
    if unfinished or any(map(_was_not_read, jobs, reports)) or (paths and not jobs):
        return 2
    return 1 if errors or excesses else 0


def _parse(argv: list[str]) -> Namespace:
    parser = CommandParser("check", "Checks kernels without running them.")
    parser.usage = "%(prog)s [OPTIONS] PATH..."
    add = parser.add_argument
    add("paths", nargs="+", metavar="PATH", help="a file, a folder, or - for standard input")
    add("--format", choices=("text", "json", "sarif", "github"), default="text")
    add("--force-exclude", action="store_true", help="apply `exclude` to the paths given here too")
    add("--max-unchecked", type=_count, metavar="N", help="fail if more ops are unchecked")
    add("--trace", action="store_true", help="run Python files under the guards instead")
    add("--timeout", type=_seconds, metavar="SECONDS", help="with --trace, the time for each file")
    add("-v", "--verbose", action="store_true", help="list what was not checked, and why")
    options = parser.parse_intermixed(argv)
    if options.timeout and not options.trace:
        parser.error("--timeout needs --trace")
    return options


def _count(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a whole number, 0 or more")
    return int(text)


def _seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if float(text) > 0:
            return float(text)
    raise ArgumentTypeError(f"{text!r} is not a number of seconds above 0")


def _jobs(paths: Sequence[str], options: Namespace) -> Iterator[_Job]:
    project_in, validate = cache(find_project), cache(Settings.load_rules)
    limit = options.max_unchecked
    limit = from_environment("max_unchecked") if limit is None else limit
    for path in paths:
        project = project_in(os.path.dirname(path))
        settings = project.settings(common.flags_of(options), project.ignored_in(path))
        validate(settings)
        own_limit = (project.max_unchecked, project.root) if limit is None else (limit, "")
        name = common.STDIN_NAME if path == common.STDIN else path
        yield _Job(name, settings, *_check_of(path, settings, options), own_limit)


def _check_of(
    path: str, settings: Settings, options: Namespace
) -> tuple[Language, Callable[[], Report]]:
    """The language of a file, and the call that checks it. Standard input is read at once."""
    language, name = language_of(path), common.STDIN_NAME
    if options.trace and language == "python" and os.path.isfile(path):
        from ptoas_check.frontends.runtime.trace_client import trace_file

        return language, partial(trace_file, path, settings, options.timeout)
    if path != common.STDIN:
        return language, partial(check_file, path, settings=settings)
    try:
        text = common.read_standard_input()
    except UnreadableError as error:
        return language, partial(unreadable, name, error, settings)
    if re.search(_PYTHON_STATEMENT, text):
        language = "python"
        if options.trace:
            raise common.UsageError("--trace runs files; it cannot run standard input")
    return language, partial(check_text, text, path=name, language=language, settings=settings)


def _run(jobs: Sequence[_Job], options: Namespace) -> list[Report]:
    """Checks the files. Text is printed at once, so that no file's source need be kept."""
    stream = check_all([(job.path, job.check) for job in jobs], in_process=options.trace)
    reports = []
    with contextlib.closing(stream), contextlib.closing(Progress(len(jobs))) as progress:
        for report in stream:
            gaps = options.verbose and (report.unchecked or report.unknown_addresses)
            if options.format == "text" and (report.diagnostics or gaps):
                progress.close()
                print_lines(report_lines(report, options.verbose), sys.stdout)
            reports.append(report._replace(source=None))
            progress.show(len(reports))
    return reports


def _was_not_read(job: _Job, report: Report) -> bool:
    """Whether a file is unreadable, or is Python that only a later Python might parse."""
    codes = {error.code for error in report.errors}
    return "unreadable" in codes or ("syntax" in codes and job.language == "python")


def _summary(jobs: Sequence[_Job], reports: Sequence[Report], verbose: bool) -> list[Line]:
    """The counts, the PTOAS releases that no setting names, and a hint if naming one would help."""
    hints, chosen = [], set()
    for job, report in zip(jobs, reports, strict=True):
        used = job.settings._replace(ptoas=report.ptoas or job.settings.ptoas)
        if any(fault.versions for fault in report.diagnostics) and not used.names_release:
            hints = [PIN_HINT]
        if job.settings.ptoas in (AUTO, INSTALLED) and report.ptoas not in (None, ANY_VERSION):
            chosen.add(described(used.ptoas))
    releases = [(f" ({'; '.join(sorted(chosen))})", "")] if chosen else []
    return [*hints, summary_line(reports, verbose) + releases]


def _formatted(reports: list[Report], format: str, settings: Settings) -> str:
    from ptoas_check.validator.diagnostics.render import formats

    if format == "sarif":
        return formats.as_sarif(reports, settings.load_rules(), __version__)
    return formats.as_json(reports) if format == "json" else formats.as_github(reports)


def _too_many_unchecked(jobs: Sequence[_Job], reports: Sequence[Report]) -> Iterator[str]:
    pairs = zip(jobs, reports, strict=True)
    counts = Counter(job.limit for job, report in pairs for _ in report.unchecked)
    for (limit, folder), count in counts.items():
        if limit is not None and count > limit:
            place = f" in {folder}" if folder else ""
            yield f"too many unchecked ops{place}: {count}, above {limit}; --verbose lists them"
