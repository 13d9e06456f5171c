"""Runs a Python file under the guards, in a process of its own.

The process lives on for the next file, so that a frontend is imported only once. If a file ends
it, the next file gets a new one.
"""

from __future__ import annotations

import atexit
import json
import os
import pickle
import subprocess
import sys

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

    def trace(self, path: str, settings: Settings) -> Report | int:
        """The report, or the exit status of a process that did not live to give one."""
        if self._process is None:
            self._process = subprocess.Popen(
                [sys.executable, "-c", _START, json.dumps(sys.path)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
        process = self._process
        assert process.stdin and process.stdout
        try:
            pickle.dump((path, settings, os.getcwd(), dict(os.environ)), process.stdin)
            process.stdin.flush()
            report: Report = pickle.load(process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            status = process.wait()
            self.stop()
            return status
        except BaseException:
            self.stop()
            raise
        return report

    def stop(self) -> None:
        if process := self._process:
            self._process = None
            process.kill()
            process.communicate()


_TRACER = _Tracer()


def trace_file(path: str, settings: Settings) -> Report:
    """Runs the file as `__main__`. What it prints is dropped; if it fails, that is a diagnostic."""
    rules = settings.load_rules()
    try:
        text = read_text(path)
    except UnreadableError as error:
        return Report(path, (diagnostic(rules, "unreadable", Span(path, 1), reason=str(error)),))
    outcome = _TRACER.trace(path, settings)
    if isinstance(outcome, Report):
        return outcome._replace(source=text)
    reason = f"signal {-outcome}" if outcome < 0 else f"exit status {outcome}"
    found = diagnostic(
        rules, "trace-stopped", Span(path, 1), reason=f"its process ending by {reason}"
    )
    return Report(path, (found,), source=text)
