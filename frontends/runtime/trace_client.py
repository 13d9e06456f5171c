"""Runs a Python file under the guards, in a process of its own.

The process lives on for the next file, so that a frontend is imported only once. If a file ends
the process, or leaves threads or child processes running, the next file gets a new process.
"""

import atexit
import json
import math
import os
import pickle
import signal
import subprocess
import sys
from concurrent import futures
from contextlib import suppress
from threading import TIMEOUT_MAX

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
        """Returns the report, or the reason why the process gave none."""
        process = self._process = self._process or subprocess.Popen(
            [sys.executable, "-c", _START, json.dumps(sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        is_reusable = False
        with futures.ThreadPoolExecutor(1) as pool:
            answer = pool.submit(_ask, process, (path, settings, os.getcwd(), dict(os.environ)))
            try:
                outcome, is_reusable = answer.result(min(timeout or math.inf, TIMEOUT_MAX))
            except futures.TimeoutError:
                outcome = f"a timeout after {timeout:g} s"
            finally:
                if not is_reusable:
                    self.stop()
        return outcome

    def stop(self) -> None:
        """Kills the process and its process group."""
        process, self._process = self._process, None
        if process:
            with suppress(OSError), process:
                if sys.platform == "win32":
                    process.kill()
                else:
                    os.killpg(process.pid, signal.SIGKILL)


def _ask(process: subprocess.Popen[bytes], request: object) -> tuple[Report | str, bool]:
    """Returns the outcome of a request, and whether the process can take another."""
    assert process.stdin and process.stdout
    try:
        pickle.dump(request, process.stdin)
        process.stdin.flush()
        report, is_idle = pickle.load(process.stdout)
    except (EOFError, OSError, pickle.UnpicklingError):
        cause = f"signal {-status}" if (status := process.wait()) < 0 else f"exit status {status}"
        return f"its process ending by {cause}", False
    return report, is_idle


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
    fault = diagnostic(rules, "trace-stopped", Span(path, 1), reason=outcome)
    return Report(path, (fault,), source=text)
