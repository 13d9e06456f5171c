"""Checks many files, or one large one, on all cores. A failure costs only its file's report."""

from __future__ import annotations

import contextlib
import gc
import os
from collections.abc import Callable, Generator, Sequence
from functools import partial
from typing import TypeVar

from ptoas_check.api import check_file, unreadable
from ptoas_check.validator.diagnostics.model import (
    CHECK_STOPPED,
    Diagnostic,
    Report,
    Span,
    internal_error,
)
from ptoas_check.validator.settings import Settings
from ptoas_check.validator.source import Source, UnreadableError, is_python, read_text

Job = tuple[str, Settings]
_Result = TypeVar("_Result", bound=Report | None)

# Below these, starting workers costs more than they save.
_FILES_FOR_EACH_WORKER = 50
_BYTES_FOR_EACH_SHARE = 1 << 20
#: Each holds the whole text, and learns the verdicts of the common ops anew.
_MOST_SHARES = 4


def check_all(jobs: Sequence[Job]) -> Generator[Report, None, None]:
    count = min(_cores(), len(jobs) // _FILES_FOR_EACH_WORKER)
    if count > 1:
        tasks = [partial(_check, path, settings) for path, settings in jobs]
        yield from _in_workers(tasks, [path for path, _ in jobs], count)
        return
    for done, (path, settings) in enumerate(jobs, 1):
        yield _check(path, settings, _shares(path), is_last=done == len(jobs))


def isolated(path: str, check: Callable[[], _Result]) -> _Result | Report:
    """What goes wrong in the check of one file becomes that file's report."""
    try:
        return check()
    except MemoryError:
        return _stopped(path, "it ran out of memory")
    except Exception as error:
        return Report(path, (internal_error(path, error),))


def _stopped(path: str, reason: str) -> Report:
    message = f"this file was not checked: {reason}"
    help = "check it again, by itself if memory is short"
    return Report(path, (Diagnostic(CHECK_STOPPED, "error", Span(path, 1), message, help=help),))


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _shares(path: str) -> int:
    is_ir = os.path.isfile(path) and not is_python(path)
    size = os.path.getsize(path) if is_ir else 0
    return min(_cores(), _MOST_SHARES, size // _BYTES_FOR_EACH_SHARE)


def _check(path: str, settings: Settings, shares: int = 1, is_last: bool = False) -> Report:
    # Nearly all that a check allocates lives until it ends, so collecting meanwhile is wasted.
    gc.disable()
    try:
        if shares > 1:
            report = isolated(path, lambda: _check_in_shares(path, settings, shares))
        else:
            report = isolated(path, lambda: check_file(path, settings=settings))
    finally:
        if is_last:  # and the exit frees it all sooner than the collector would
            gc.freeze()
        gc.enable()
    return report if report.diagnostics else report._replace(source=None)


def _check_in_shares(path: str, settings: Settings, count: int) -> Report:
    from ptoas_check.validator.shares import Share, check_share, joined

    try:
        source = Source(path, read_text(path))
        checks = [partial(check_share, source, settings, Share(n, count)) for n in range(count)]
        tasks: list[Callable[[], Report | None]] = [partial(isolated, path, it) for it in checks]
        return joined(source, settings, [*_in_workers(tasks, [path] * count, count)])
    except UnreadableError as error:
        return unreadable(path, error, settings)


def _in_workers(
    tasks: Sequence[Callable[[], _Result]], paths: Sequence[str], count: int
) -> Generator[_Result | Report, None, None]:
    from ptoas_check.cli.workers import Lost, in_workers

    with contextlib.closing(in_workers(tasks, count)) as results:
        for path, result in zip(paths, results, strict=True):
            if isinstance(result, Lost):
                yield _stopped(path, f"its process ended by {result.cause}")
            else:
                yield result
