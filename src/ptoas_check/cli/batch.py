"""Checks many files on all cores. A failure costs only its own file's report."""

import contextlib
import gc
import os
from collections.abc import Callable, Generator, Sequence
from functools import partial

from ptoas_check.api import check_file
from ptoas_check.validator.diagnostics.model import (
    CHECK_STOPPED,
    Diagnostic,
    Report,
    Span,
    internal_error,
)
from ptoas_check.validator.settings import Settings

Job = tuple[str, Settings]

#: With fewer files, starting a worker costs more than it saves.
_FILES_FOR_EACH_WORKER = 50


def check_all(jobs: Sequence[Job]) -> Generator[Report, None, None]:
    workers = min(_cores(), len(jobs) // _FILES_FOR_EACH_WORKER)
    if workers > 1:
        yield from _in_workers(jobs, workers)
        return
    for done, (path, settings) in enumerate(jobs, 1):
        yield _check(path, settings, is_last=done == len(jobs))


def isolated(path: str, check: Callable[[], Report]) -> Report:
    """Runs the check of one file, and turns a crash into that file's report."""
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


def _check(path: str, settings: Settings, is_last: bool = False) -> Report:
    # Nearly all that a check allocates lives until it ends, so collecting meanwhile is wasted.
    gc.disable()
    try:
        report = isolated(path, lambda: check_file(path, settings=settings))
    finally:
        if is_last:  # the exit frees everything sooner than the collector would
            gc.freeze()
        gc.enable()
    return report if report.diagnostics else report._replace(source=None)


def _in_workers(jobs: Sequence[Job], count: int) -> Generator[Report, None, None]:
    from ptoas_check.cli.workers import Lost, in_workers

    tasks = [partial(_check, path, settings) for path, settings in jobs]
    with contextlib.closing(in_workers(tasks, count)) as results:
        for (path, _), result in zip(jobs, results, strict=True):
            if isinstance(result, Lost):
                yield _stopped(path, f"its process ended by {result.cause}")
            else:
                yield result
