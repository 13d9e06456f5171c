"""Runs a Python file under the guards, in a process of its own.

The process lives on for the next file, so that a frontend is imported only once. If a file ends
the process, or leaves threads or child processes running, the next file gets a new process.
"""

from __future__ import annotations

import atexit
import contextlib
import json
import os
import pickle
import signal
import subprocess
import sys
import threading

from ptoas_check.validator.diagnostics.messages import diagnostic
from ptoas_check.validator.diagnostics.model import Report, Span
from ptoas_check.validator.settings import Settings
from ptoas_check.validator.source import UnreadableError, read_text

_START = (
    "import json, sys; sys.path[:] = json.loads(sys.argv[1]); "
    "from ptoas_check.frontends.runtime.trace_worker import serve; serve()"
)


class _Tracer:
    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        atexit.register(self.stop)

    def trace(self, path: str, settings: Settings, timeout: float | None) -> Report | str:
        """The report, or the reason why the process gave none."""
        process = self._process = self._process or subprocess.Popen(
            [sys.executable, "-c", _START, json.dumps(sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        assert process.stdin and process.stdout
        timed_out, is_reusable = threading.Event(), False

        def time_out() -> None:
            timed_out.set()
            _kill(process)

        timer = threading.Timer(min(timeout or 0, threading.TIMEOUT_MAX), time_out)
        try:
            if timeout:
                timer.start()
            pickle.dump((path, settings, os.getcwd(), dict(os.environ)), process.stdin)
            process.stdin.flush()
            answer: tuple[Report, bool] = pickle.load(process.stdout)
            report, is_reusable = answer
        except (EOFError, OSError, pickle.UnpicklingError):
            status = process.wait()
            if timed_out.is_set():
                return f"a timeout after {timeout:g} s"
            cause = f"signal {-status}" if status < 0 else f"exit status {status}"
            return f"its process ending by {cause}"
        finally:
            timer.cancel()
            if timed_out.is_set() or not is_reusable:
                self.stop()
        return report

    def stop(self) -> None:
        if process := self._process:
            self._process = None
            with contextlib.suppress(BrokenPipeError), process:
                _kill(process)


def _kill(process: subprocess.Popen[bytes]) -> None:
    """Kills the process and its process group."""
    if sys.platform == "win32":
        process.kill()
    else:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)


_TRACER = _Tracer()


def trace_file(path: str, settings: Settings, timeout: float | None = None) -> Report:
    """Runs the file as `__main__`. Its output is dropped, and its failure is a diagnostic."""
    rules = settings.load_rules()
    try:
        text = read_text(path)
    except UnreadableError as error:
        return Report(path, (diagnostic(rules, "unreadable", Span(path, 1), reason=str(error)),))
    outcome = _TRACER.trace(path, settings, timeout)
    if isinstance(outcome, Report):
        return outcome._replace(source=text)
    found = diagnostic(rules, "trace-stopped", Span(path, 1), reason=outcome)
    return Report(path, (found,), source=text)
