"""Checks many files on all cores. A failure costs only its own file's report."""

import gc
import os
from collections.abc import Callable, Generator, Sequence
from functools import partial

from ptoas_check.validator.diagnostics.model import (
    CHECK_STOPPED,
    Diagnostic,
    Report,
    Span,
    internal_error,
)

#: With fewer files, starting a worker costs more than it saves.
_FILES_FOR_EACH_WORKER = 50


def check_all(
    checks: Sequence[tuple[str, Callable[[], Report]]], in_process: bool
) -> Generator[Report, None, None]:
    """Runs the check of each path, and yields the reports in order."""
    workers = min(_cores(), len(checks) // _FILES_FOR_EACH_WORKER)
    if in_process or workers < 2:
        for done, (path, check) in enumerate(checks, 1):
            yield _isolated(path, check, is_last=done == len(checks))
        return
    from ptoas_check.cli.workers import in_workers

    def lost(index: int, cause: str) -> Report:
        return _stopped(checks[index][0], f"its process ended by {cause}")

    yield from in_workers([partial(_isolated, *pair) for pair in checks], workers, lost)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _isolated(path: str, check: Callable[[], Report], is_last: bool = False) -> Report:
    """Runs the check of one file, and turns a crash into that file's report."""
    # Nearly all that a check allocates lives until it ends, so collecting meanwhile is wasted.
    gc.disable()
    try:
        report = check()
    except MemoryError:
        report = _stopped(path, "it ran out of memory")
    except Exception as error:
        report = Report(path, (internal_error(path, error),))
    finally:
        if is_last:  # the exit frees everything sooner than the collector would
            gc.freeze()
        gc.enable()
    return report if report.diagnostics else report._replace(source=None)


def _stopped(path: str, reason: str) -> Report:
    message = f"this file was not checked: {reason}"
    help = "check it again, by itself if memory is short"
    return Report(path, (Diagnostic(CHECK_STOPPED, "error", Span(path, 1), message, help=help),))
