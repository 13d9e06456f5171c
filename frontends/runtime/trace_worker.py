"""The process that runs files for `trace`. Requests and reports are pickled, one for one."""

from __future__ import annotations

import contextlib
import linecache
import os
import pickle
import re
import runpy
import sys
import traceback
from collections.abc import Iterable, Iterator

from ptoas_check.frontends.common.relocate import seen_from
from ptoas_check.frontends.runtime.call_sites import FRONTEND_PACKAGES, indexed_file, package_of
from ptoas_check.frontends.runtime.import_hook import Watcher
from ptoas_check.frontends.runtime.reporter import Reporter
from ptoas_check.validator.diagnostics.messages import diagnostic
from ptoas_check.validator.diagnostics.model import (
    Diagnostic,
    IllegalKernelError,
    Label,
    Report,
    Span,
    Unchecked,
)
from ptoas_check.validator.settings import Settings

# These hand a legal kernel to tools and devices, so their errors say nothing of the kernel.
_TOOLCHAIN = r"ptodsl\._runtime|tilelang\.(contrib|cache|jit\.adapter)"


class _Collector(Reporter):
    """Keeps all that the guards find. An error still stops the kernel, as it would for a user."""

    def __init__(self) -> None:
        super().__init__()
        self.begin(Settings(), "")

    def begin(self, settings: Settings, path: str) -> None:
        self.settings, self._path = settings, path
        self.found: list[Diagnostic] = []
        self.unchecked: list[Unchecked] = []
        self.kernels = 0

    def deliver(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.found += (new := list(diagnostics))
        if errors := [found for found in new if found.severity == "error"]:
            raise IllegalKernelError(errors)

    def checked(self, unchecked: Iterable[Unchecked]) -> None:
        self.kernels += 1
        self.unchecked += unchecked

    def note(self, text: str) -> None:
        self.unchecked.append(Unchecked(Span(self._path, 1), text))


def serve() -> None:
    requests, reports = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nowhere = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1):
        os.dup2(nowhere, descriptor)
    collector = _Collector()
    Watcher(collector, checks_modules=False).start()
    while True:
        try:
            path, settings, folder, environment = pickle.load(requests)
        except EOFError:
            return
        os.chdir(folder)
        if settings.rules:
            settings = settings._replace(rules=os.path.abspath(settings.rules))
        os.environ.update(environment)
        pickle.dump(_report(path, settings, collector), reports)
        reports.flush()


def _report(path: str, settings: Settings, collector: _Collector) -> Report:
    whole = os.path.abspath(path)
    collector.begin(settings, whole)
    try:
        with _as_script(whole):
            runpy.run_path(whole, run_name="__main__")
    except IllegalKernelError as error:
        collector.found += error.diagnostics
    except BaseException as error:
        is_success = isinstance(error, SystemExit) and not error.code
        if not is_success and not any(found.severity == "error" for found in collector.found):
            collector.found.append(_stopped(error, whole, settings))
    if not collector.kernels and not collector.found:
        collector.note("no VMI kernel was compiled when the file ran")

    def shown(span: Span) -> Span:
        return span._replace(path=path) if span.path == whole else span

    found = (
        each._replace(
            span=shown(each.span),
            related=tuple(Label(shown(span), text) for span, text in each.related),
        )
        for each in collector.found
    )
    unchecked = {Unchecked(shown(span), why) for span, why in collector.unchecked}
    return Report(path, seen_from(path, found), tuple(sorted(unchecked)))


@contextlib.contextmanager
def _as_script(path: str) -> Iterator[None]:
    """Sets the process up as `python path` would, and afterwards forgets the user's modules."""
    search_path, modules, environment = [*sys.path], set(sys.modules), dict(os.environ)
    streams = sys.stdout, sys.stderr
    installed = tuple(os.path.join(each, "") for each in search_path if "-packages" in each)
    sys.path.insert(0, os.path.dirname(path))
    sys.argv = [path]
    linecache.checkcache()
    try:
        yield
    finally:
        if hook := sys.modules.get("ptoas_check.frontends.runtime.install"):
            hook.uninstall()
        added = tuple(os.path.join(each, "") for each in sys.path if each not in search_path)
        for name in sys.modules.keys() - modules:
            file = getattr(sys.modules[name], "__dict__", {}).get("__file__") or ""
            is_kept = name.partition(".")[0] in FRONTEND_PACKAGES or file.startswith(installed)
            if name == "ptoas_check.auto" or (file.startswith(added) and not is_kept):
                del sys.modules[name]
        with contextlib.suppress(ValueError):
            sys.path.remove(os.path.dirname(path))
        sys.stdout, sys.stderr = streams
        os.environ.clear()
        os.environ.update(environment)


def _stopped(error: BaseException, path: str, settings: Settings) -> Diagnostic:
    rules = settings.load_rules()
    if isinstance(error, SyntaxError) and error.filename == path:
        span = Span(path, error.lineno or 1, max(error.offset or 1, 1))
        return diagnostic(rules, "syntax", span, reason=error.msg)
    frames = list(traceback.walk_tb(error.__traceback__))
    lines = [line for frame, line in frames if frame.f_code.co_filename == path]
    # The guard's locations put the kernel's line into the message of MLIR's verifier.
    located = re.search(rf'{re.escape(path)}"?:(\d+):\d+', str(error))
    line = int(located[1]) if located else lines[-1] if lines else 1
    span = file.line_span(line) if (file := indexed_file(path)) else Span(path, line)
    said = " ".join(str(error).split())
    reason = f"{type(error).__name__}: {said}" if said else type(error).__name__
    last = frames[-1][0]
    names = [str(frame.f_globals.get("__name__")) for frame, _ in frames]
    is_native = not last.f_code.co_filename.endswith(".py")
    in_frontend = package_of(last) in FRONTEND_PACKAGES or (is_native and "tilelang" in str(names))
    is_refusal = in_frontend and not isinstance(error, ImportError | OSError)
    if is_refusal and not any(re.match(_TOOLCHAIN, name) for name in names):
        return diagnostic(rules, "frontend-refusal", span, reason=reason)
    return diagnostic(rules, "trace-stopped", span, reason=reason)
