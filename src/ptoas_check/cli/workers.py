"""Runs tasks in other processes, and gives their results in order.

The standard library's pools hang, or fail every waiting task, when a worker is killed. Here each
worker has a pipe of its own, so its death costs only the task that it was running.
"""

import contextlib
import multiprocessing
import signal
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

_Result = TypeVar("_Result")
# A forked worker starts with the rules loaded. Other systems cannot fork safely.
_CONTEXT: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")


def in_workers(
    tasks: Sequence[Callable[[], _Result]], count: int, lost: Callable[[int, str], _Result]
) -> Iterator[_Result]:
    """Yields each result. If a task's process dies, `lost(index, cause)` takes its place."""
    waiting, done = deque(range(len(tasks))), dict[int, _Result]()
    # Each worker's process, and the task that it is running, by the worker's pipe.
    processes: dict[Connection, multiprocessing.Process] = {}
    running: dict[Connection, int] = {}

    def start() -> Any:
        pipe, theirs = _CONTEXT.Pipe()
        processes[pipe] = _CONTEXT.Process(target=_serve, args=(tasks, theirs, pipe), daemon=True)
        with theirs:
            processes[pipe].start()
        return pipe

    def advance() -> None:
        """Gives each idle worker a task, and takes the results that are ready."""
        while waiting and len(running) < count:
            pipe = next(iter(processes.keys() - running.keys()), None) or start()
            running[pipe] = waiting.popleft()
            with contextlib.suppress(OSError):  # a death shows when the pipe is read
                pipe.send(running[pipe])
        for pipe in running.keys() & wait(running):
            index = running.pop(pipe)
            try:
                done[index] = pipe.recv()
            except (EOFError, OSError):
                done[index] = lost(index, _stop(processes.pop(pipe)))

    try:
        for index in range(len(tasks)):
            while index not in done:
                advance()
            yield done.pop(index)
    finally:
        for process in processes.values():
            _stop(process)


def _stop(process: multiprocessing.Process) -> str:
    """Ends a process if it still runs, and says how it ended."""
    process.kill()
    process.join()
    status = process.exitcode or 0
    return f"signal {-status}" if status < 0 else f"exit status {status}"


def _serve(tasks: Sequence[Callable[[], Any]], pipe: Connection, parent: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    parent.close()  # the inherited end would keep the pipe open after the parent has ended
    with contextlib.suppress(EOFError, OSError):
        while True:
            pipe.send(tasks[pipe.recv()]())
