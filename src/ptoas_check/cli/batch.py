"""Checks many files on all cores, and gives their reports in the order asked for."""

from __future__ import annotations

import gc
import os
import signal
import sys
from collections.abc import Generator, Sequence

from ptoas_check.api import check_file
from ptoas_check.validator.diagnostics.model import Report
from ptoas_check.validator.settings import Settings

Job = tuple[str, Settings]

# Below this, starting workers costs more than they save.
_FILES_FOR_EACH_WORKER = 50
_LARGEST_CHUNK = 64


def check_all(jobs: Sequence[Job]) -> Generator[Report, None, None]:
    workers = min(_cores(), len(jobs) // _FILES_FOR_EACH_WORKER)
    if workers < 2:
        for done, job in enumerate(jobs, 1):
            yield _check(job, is_last=done == len(jobs))
        return
    import multiprocessing

    # A forked worker starts with the rules loaded. Other systems cannot fork safely.
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    chunk = min(_LARGEST_CHUNK, len(jobs) // (workers * 8) + 1)
    # Ctrl-C is this process's to handle: leaving the block ends the workers.
    with context.Pool(workers, signal.signal, (signal.SIGINT, signal.SIG_IGN)) as pool:
        yield from pool.imap(_check, jobs, chunk)


def _cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _check(job: Job, is_last: bool = False) -> Report:
    path, settings = job
    # Nearly all that a check allocates lives until it ends, so collecting meanwhile is wasted.
    gc.disable()
    try:
        report = check_file(path, settings=settings)
    finally:
        if is_last:  # and the exit frees it all sooner than the collector would
            gc.freeze()
        gc.enable()
    return report if report.diagnostics else report._replace(source=None)
