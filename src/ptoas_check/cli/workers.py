"""Runs tasks in other processes, and gives their results in the order asked for.

The standard library's pools hang, or fail every waiting task, when a worker is killed. Here each
worker has a pipe of its own, so its death costs only the task that it was running.
"""

from __future__ import annotations

import contextlib
import multiprocessing
import signal
import sys
from collections import deque
from collections.abc import Callable, Generator, Sequence
from multiprocessing.connection import Connection, wait
from typing import NamedTuple, TypeVar

_Result = TypeVar("_Result")
_LARGEST_BATCH = 8


class Lost(NamedTuple):
    """In place of the result of a task whose process ended."""

    #: Such as "signal 9".
    cause: str


def in_workers(
    tasks: Sequence[Callable[[], _Result]], count: int
) -> Generator[_Result | Lost, None, None]:
    waiting = deque(range(len(tasks)))
    batch = min(_LARGEST_BATCH, max(len(tasks) // count, 1))
    workers: list[_Worker] = []
    done: dict[int, _Result | Lost] = {}

    def receive(worker: _Worker) -> None:
        index = worker.assigned.popleft()
        try:
            done[index] = worker.pipe.recv()
        except (EOFError, OSError):
            workers.remove(worker)
            waiting.extendleft(reversed(worker.assigned))
            done[index] = Lost(worker.stop())

    try:
        for index in range(len(tasks)):
            while index not in done:
                while waiting and len(workers) < count:
                    workers.append(_Worker(tasks))
                for worker in workers:
                    worker.top_up(waiting, batch)
                ready = wait([worker.pipe for worker in workers if worker.assigned])
                for worker in [worker for worker in workers if worker.pipe in ready]:
                    receive(worker)
            yield done.pop(index)
    finally:
        for worker in workers:
            worker.stop()


class _Worker:
    def __init__(self, tasks: Sequence[Callable[[], object]]) -> None:
        # A forked worker starts with the rules loaded. Other systems cannot fork safely.
        if sys.platform == "linux":
            context = multiprocessing.get_context("fork")
        else:
            context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(tasks, theirs, self.pipe), daemon=True)
        with theirs:
            self._process.start()
        #: The indices of the tasks that the worker has yet to answer.
        self.assigned: deque[int] = deque()

    def top_up(self, waiting: deque[int], size: int) -> None:
        if waiting and len(self.assigned) < size:
            batch = [waiting.popleft() for _ in range(min(size, len(waiting)))]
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


def _serve(
    tasks: Sequence[Callable[[], object]], pipe: Connection, parents_end: Connection
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    parents_end.close()  # so that the pipe ends when the parent does
    with contextlib.suppress(EOFError, OSError):
        while True:
            for index in pipe.recv():
                pipe.send(tasks[index]())
