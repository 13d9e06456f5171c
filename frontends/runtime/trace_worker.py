"""The process that runs files for `trace`. Requests and reports are pickled, one for one."""

import contextlib
import os
import pickle
import re
import select
import signal
import sys
import threading
import traceback
from typing import TypeVar

from ptoas_check.frontends.common.relocate import relocated
from ptoas_check.frontends.runtime.call_sites import FRONTEND_PACKAGES, indexed_file, package_of
from ptoas_check.frontends.runtime.import_hook import ImportHook
from ptoas_check.frontends.runtime.reporter import Collector
from ptoas_check.frontends.runtime.script import run_script
from ptoas_check.frontends.static.check import syntax_fault
from ptoas_check.validator.diagnostics.error import IllegalKernelError
from ptoas_check.validator.diagnostics.messages import diagnostic
from ptoas_check.validator.diagnostics.model import Diagnostic, Label, Report, Span, Unchecked
from ptoas_check.validator.settings import Settings

#: The modules that hand a legal kernel to tools and devices. Their errors say nothing of it.
_TOOLCHAIN = r"ptodsl\._runtime|tilelang\.(contrib|cache|jit\.adapter)"
_Located = TypeVar("_Located", Diagnostic, Label, Unchecked)


def serve() -> None:
    requests, reports = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    if sys.platform != "win32":
        for pipe in (requests, reports):  # a fork must neither answer nor hold the pipes open
            os.register_at_fork(after_in_child=pipe.close)
        _start_watchdog()
    for descriptor in (0, 1):
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
    collector = Collector()
    ImportHook(collector, checks_modules=False)  # it stays installed until the process ends
    with contextlib.suppress(EOFError):
        while True:
            path, settings, folder, environment = pickle.load(requests)
            os.chdir(folder)
            if settings.rules:
                settings = settings._replace(rules=os.path.abspath(settings.rules))
            os.environ.clear()
            os.environ.update(environment)
            pickle.dump((_report(path, settings, collector), _is_idle()), reports)
            reports.flush()


def _start_watchdog() -> None:
    """Kills this process group once the client is gone, even if the client was killed."""
    if child := os.fork():
        os.waitpid(child, 0)
        return
    if os.fork() == 0:  # a grandchild, so that a script's `os.wait` never sees it
        os.close(1)
        hang_up = select.poll()
        hang_up.register(0, select.POLLHUP)
        hang_up.poll()
        os.killpg(0, signal.SIGKILL)
    os._exit(0)


def _is_idle() -> bool:
    """Whether no thread or child process is left that could disturb the next file."""
    if sum(not thread.daemon for thread in threading.enumerate()) > 1:
        return False
    with contextlib.suppress(ChildProcessError):
        while sys.platform != "win32":
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                return False
    return True


def _report(path: str, settings: Settings, collector: Collector) -> Report:
    whole, worker = os.path.abspath(path), os.getpid()
    collector.begin(settings, whole)
    try:
        run_script(whole)
    except BaseException as error:
        if os.getpid() != worker:
            raise
        if isinstance(error, IllegalKernelError):
            collector.faults += error.diagnostics
        is_success = isinstance(error, SystemExit) and not error.code
        if not is_success and not any(fault.severity == "error" for fault in collector.faults):
            collector.faults.append(_stopped(error, whole, settings))
    if os.getpid() != worker:  # a fork of the script ends with the script
        sys.exit()
    if not collector.kernels and not collector.faults:
        collector.note("no kernel was compiled when the file ran")

    def shown(item: _Located) -> _Located:
        is_own = item.span.path == whole
        return item._replace(span=item.span._replace(path=path)) if is_own else item

    report, recorded = collector.report(), collector.faults
    faults = (fault._replace(related=tuple(map(shown, fault.related))) for fault in recorded)
    return report._replace(
        path=path,
        diagnostics=relocated(path, map(shown, faults)),
        unchecked=tuple(sorted({*map(shown, report.unchecked)})),
        unknown_addresses=tuple(sorted({*map(shown, report.unknown_addresses)})),
    )


def _stopped(error: BaseException, path: str, settings: Settings) -> Diagnostic:
    rules = settings.load_rules()
    if isinstance(error, SyntaxError) and error.filename == path:
        return syntax_fault(error, path, rules)
    frames = list(traceback.walk_tb(error.__traceback__))
    lines = [line for frame, line in frames if frame.f_code.co_filename == path]
    # The guard's locations put the kernel's line into the message of MLIR's verifier.
    located = re.search(rf'{re.escape(path)}"?:(\d+):\d+', str(error))
    line = int(located[1]) if located else lines[-1] if lines else 1
    span = file.line_span(line) if (file := indexed_file(path)) else Span(path, line)
    message = " ".join(str(error).split())
    reason = f"{type(error).__name__}: {message}" if message else type(error).__name__
    last = frames[-1][0]
    names = [str(frame.f_globals.get("__name__")) for frame, _ in frames]
    is_native = not last.f_code.co_filename.endswith(".py")
    in_frontend = package_of(last) in FRONTEND_PACKAGES or (is_native and "tilelang" in str(names))
    is_refusal = in_frontend and not isinstance(error, ImportError | OSError)
    if is_refusal and not any(re.match(_TOOLCHAIN, name) for name in names):
        return diagnostic(rules, "frontend-refusal", span, reason=reason)
    return diagnostic(rules, "trace-stopped", span, reason=reason)
