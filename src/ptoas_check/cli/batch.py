"""Checks many files on all cores, and gives their reports in the order asked for.

The standard library's pools hang, or fail every waiting job, when a worker is killed. Here each
worker has a pipe of its own, so its death costs only the file that it was checking.
"""

from __future__ import annotations

import contextlib
import gc
import os
import signal
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import TYPE_CHECKING

from ptoas_check.api import check_file
from ptoas_check.validator.diagnostics.model import (
    CHECK_STOPPED,
    Diagnostic,
    Report,
    Span,
    internal_error,
)
from ptoas_check.validator.settings import Settings

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

Job = tuple[str, Settings]

# Below this, starting workers costs more than they save.
_FILES_FOR_EACH_WORKER = 50
_BATCH = 8


def check_all(jobs: Sequence[Job]) -> Generator[Report, None, None]:
    count = min(_cores(), len(jobs) // _FILES_FOR_EACH_WORKER)
    if count > 1:
        yield from _in_workers(jobs, count)
        return
    for done, job in enumerate(jobs, 1):
        yield _check(job, is_last=done == len(jobs))


def isolated(path: str, check: Callable[[], Report]) -> Report:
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


def _check(job: Job, is_last: bool = False) -> Report:
    path, settings = job
    # Nearly all that a check allocates lives until it ends, so collecting meanwhile is wasted.
    gc.disable()
    try:
        report = isolated(path, lambda: check_file(path, settings=settings))
    finally:
        if is_last:  # and the exit frees it all sooner than the collector would
            gc.freeze()
        gc.enable()
    return report if report.diagnostics else report._replace(source=None)


class _Worker:
    def __init__(self, jobs: Sequence[Job]) -> None:
        import multiprocessing

        # A forked worker starts with the rules loaded. Other systems cannot fork safely.
        if sys.platform == "linux":
            context = multiprocessing.get_context("fork")
        else:
            context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(jobs, theirs, self.pipe), daemon=True)
        with theirs:
            self._process.start()
        #: The jobs that it has been sent and has not answered, by their indices.
        self.assigned: deque[int] = deque()

    def top_up(self, waiting: deque[int]) -> None:
        if waiting and len(self.assigned) < _BATCH:
            batch = [waiting.popleft() for _ in range(min(_BATCH, len(waiting)))]
            self.assigned += batch
            with contextlib.suppress(OSError):  # its death is noticed when its pipe is read
                self.pipe.send(batch)

    def stop(self) -> str:
        """Ends the process if it still runs, and says how it ended."""
        self._process.kill()
        self._process.join()
        self.pipe.close()
        status = self._process.exitcode or 0
        return f"signal {-status}" if status < 0 else f"exit status {status}"


def _serve(jobs: Sequence[Job], pipe: Connection, parents_end: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    parents_end.close()  # so that the pipe ends when the parent does
    with contextlib.suppress(EOFError, OSError):
        while True:
            for index in pipe.recv():
                pipe.send(_check(jobs[index]))


def _in_workers(jobs: Sequence[Job], count: int) -> Iterator[Report]:
    from multiprocessing.connection import wait

    waiting = deque(range(len(jobs)))
    workers: list[_Worker] = []
    done: dict[int, Report] = {}

    def receive(worker: _Worker) -> None:
        index = worker.assigned.popleft()
        try:
            done[index] = worker.pipe.recv()
        except (EOFError, OSError):
            workers.remove(worker)
            waiting.extendleft(reversed(worker.assigned))
            done[index] = _stopped(jobs[index][0], f"its process ended by {worker.stop()}")

    try:
        for index in range(len(jobs)):
            while index not in done:
                while waiting and len(workers) < count:
                    workers.append(_Worker(jobs))
                for worker in workers:
                    worker.top_up(waiting)
                ready = wait([worker.pipe for worker in workers if worker.assigned])
                for worker in [each for each in workers if each.pipe in ready]:
                    receive(worker)
            yield done.pop(index)
    finally:
        for worker in workers:
            worker.stop()
