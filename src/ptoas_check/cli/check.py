"""`ptoas-check check`: checks files and folders."""

from __future__ import annotations

import argparse
import contextlib
import os
import re
import sys
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from functools import cache, partial

from ptoas_check import __version__
from ptoas_check.api import Language, check_text, language_of, unreadable
from ptoas_check.cli import common
from ptoas_check.cli.batch import Job, check_all, isolated
from ptoas_check.cli.progress import Progress
from ptoas_check.cli.walk import files_in
from ptoas_check.rules.versions import ANY_VERSION, AUTO, INSTALLED, described
from ptoas_check.validator.diagnostics.model import UNFINISHED, Report
from ptoas_check.validator.diagnostics.render.terminal import print_lines
from ptoas_check.validator.diagnostics.render.text import PIN_HINT, Line, report_lines, summary_line
from ptoas_check.validator.settings import (
    Project,
    Settings,
    find_project,
    from_environment,
    is_excluded,
)
from ptoas_check.validator.source import UnreadableError

#: A limit on unchecked ops, and the folder whose files count towards it; "" for the whole run.
_Limit = tuple[int | None, str]


def main(argv: list[str]) -> int:
    options = _parse(argv)
    paths = [path for path in options.paths if not (options.force_exclude and is_excluded(path))]
    projects, jobs = _plan(files_in(paths), options)
    # With no file to check, faulty settings are still reported.
    settings = jobs[0][1] if jobs else common.settings_from(options)
    limits = {project: _max_unchecked(project, options) for project in set(projects)}
    reports = _collect(_reports(jobs, options), len(jobs), options)
    if options.format == "text":
        hints = [PIN_HINT] if any(map(_pinning_would_help, jobs, reports)) else []
        summary = summary_line(reports, options.verbose) + _chosen_releases(jobs, reports)
        print_lines([*hints, summary], sys.stdout)
    else:
        common.write_output(None, _formatted(reports, options.format, settings))
    sys.stdout.flush()  # so that a shared log has the complaints last
    errors = [error for report in reports for error in report.errors]
    unfinished = [f"{e.span.path}: {e.message}" for e in errors if e.code in UNFINISHED]
    excesses = list(_too_many_unchecked(limits, projects, reports))
    for complaint in (*unfinished, *excesses):
        common.complain(complaint)
    if unfinished or any(map(_was_not_read, reports)) or (paths and not jobs):
        return 2
    return 1 if errors or excesses else 0


def _parse(argv: list[str]) -> argparse.Namespace:
    parser = common.new_parser("check", "Checks kernels without running them.")
    parser.usage = "%(prog)s [OPTIONS] PATH..."
    add = parser.add_argument
    add("paths", nargs="+", metavar="PATH", help="a file, a folder, or - for standard input")
    add("--format", choices=("text", "json", "sarif", "github"), default="text")
    add("--force-exclude", action="store_true", help="apply `exclude` to the paths given here too")
    add("--max-unchecked", type=_count, metavar="N", help="fail if more ops are unchecked")
    add("--trace", action="store_true", help="run Python files under the guards instead")
    add("--timeout", type=_seconds, metavar="SECONDS", help="with --trace, the time for each file")
    add("-v", "--verbose", action="store_true", help="list what was not checked, and why")
    options = parser.parse_intermixed_args(argv) if "--" not in argv else parser.parse_args(argv)
    if options.timeout and not options.trace:
        parser.error("--timeout needs --trace")
    return options


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number, 0 or more")
    return int(text)


def _seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if float(text) > 0:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds above 0")


def _plan(paths: Sequence[str], options: argparse.Namespace) -> tuple[list[Project], list[Job]]:
    """Each file's project and job. Files with equal settings share them."""

    @cache
    def settings_for(project: Project, ignored: tuple[str, ...]) -> Settings:
        settings = project.settings(common.flags_of(options), ignored)
        settings.load_rules()
        return settings

    projects = list(map(cache(find_project), map(os.path.dirname, paths)))
    return projects, [
        (path, settings_for(project, project.ignored_in(path)))
        for path, project in zip(paths, projects, strict=True)
    ]


def _reports(jobs: Sequence[Job], options: argparse.Namespace) -> Generator[Report, None, None]:
    def is_traced(path: str) -> bool:
        return options.trace and language_of(path) == "python" and os.path.isfile(path)

    traced = {path for path, _ in jobs if is_traced(path)}
    read = [job for job in jobs if job[0] != common.STDIN and job[0] not in traced]
    with contextlib.closing(check_all(read)) as checked:
        for path, settings in jobs:
            if path == common.STDIN:
                yield _check_standard_input(settings, options.trace)
            elif path in traced:
                from ptoas_check.frontends.runtime.trace_client import trace_file

                yield isolated(path, partial(trace_file, path, settings, options.timeout))
            else:
                yield next(checked)


def _check_standard_input(settings: Settings, trace: bool) -> Report:
    name = common.STDIN_NAME
    try:
        text = common.read_standard_input()
    except UnreadableError as error:
        return unreadable(name, error, settings)
    language = _language_of_input(text)
    if trace and language == "python":
        raise common.UsageError("--trace runs files; it cannot run standard input")
    return isolated(name, lambda: check_text(text, path=name, language=language, settings=settings))


def _language_of_input(text: str) -> Language:
    imports = re.search(r"^[ \t]*(?:import \w|from [\w.]+ import |def \w+\()", text, re.MULTILINE)
    return "python" if imports else "ir"


def _was_not_read(report: Report) -> bool:
    """Whether a file is unreadable, or is Python that only a later Python might parse."""
    codes = {error.code for error in report.errors}
    language = _language_of_input(report.source) if report.source else language_of(report.path)
    return "unreadable" in codes or ("syntax" in codes and language == "python")


def _collect(
    stream: Generator[Report, None, None], total: int, options: argparse.Namespace
) -> list[Report]:
    """Gathers the reports. Text is printed at once, so that no file's source need be kept."""
    reports, progress = [], Progress(total)
    try:
        for report in stream:
            gaps = options.verbose and (report.unchecked or report.unknown_addresses)
            if options.format == "text" and (report.diagnostics or gaps):
                progress.hide()
                print_lines(report_lines(report, options.verbose), sys.stdout)
            is_input = report.path == common.STDIN_NAME  # only its text shows its language
            reports.append(report if is_input else report._replace(source=None))
            progress.show(len(reports))
    finally:
        stream.close()
        progress.hide()
    return reports


def _pinning_would_help(job: Job, report: Report) -> bool:
    used = job[1]._replace(ptoas=report.ptoas or job[1].ptoas)
    return any(fault.versions for fault in report.diagnostics) and not used.names_release


def _chosen_releases(jobs: Sequence[Job], reports: Sequence[Report]) -> Line:
    """The summary's last words: the PTOAS releases that were used, where no setting names them."""
    pairs = zip(jobs, reports, strict=True)
    used = {report.ptoas for (_, settings), report in pairs if settings.ptoas in (AUTO, INSTALLED)}
    names = sorted(described(name) for name in used if name and name != ANY_VERSION)
    return [(f" ({'; '.join(names)})", "")] if names else []


def _formatted(reports: list[Report], format: str, settings: Settings) -> str:
    from ptoas_check.validator.diagnostics.render import formats

    if format == "sarif":
        return formats.as_sarif(reports, settings.load_rules(), __version__)
    return formats.as_json(reports) if format == "json" else formats.as_github(reports)


def _max_unchecked(project: Project, options: argparse.Namespace) -> _Limit:
    for limit in (options.max_unchecked, from_environment("max_unchecked")):
        if limit is not None:
            return limit, ""
    return project.max_unchecked, project.root


def _too_many_unchecked(
    limits: dict[Project, _Limit], projects: Sequence[Project], reports: Sequence[Report]
) -> Iterator[str]:
    counts: Counter[_Limit] = Counter()
    for project, report in zip(projects, reports, strict=True):
        counts[limits[project]] += len(report.unchecked)
    for (limit, folder), count in counts.items():
        if limit is not None and count > limit:
            place = f" in {folder}" if folder else ""
            yield f"too many unchecked ops{place}: {count}, above {limit}; --verbose lists them"
