"""Checks each `pto.vmi` call and tile gather with its real types, before PTODSL builds the op."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from ptodsl import pto
from ptodsl._tracing.runtime import TracingRuntime

from ptoas_check.frontends.common.session import Session
from ptoas_check.frontends.ptodsl.traced import TracedValues, ir
from ptoas_check.frontends.runtime.call_sites import current_call
from ptoas_check.frontends.runtime.guarded_call import guarded_call, written_call
from ptoas_check.frontends.runtime.patches import Patches
from ptoas_check.frontends.runtime.reporter import Reporter

_TILE_FUNCTIONS = {"tile.gather": ("gather", "tgather"), "tile.gatherb": ("gatherb", "tgatherb")}


class _Trace:
    """One kernel that is being traced. Its values are made with its first VMI call."""

    def __init__(self, target: str | None) -> None:
        self.target = target
        self.values: TracedValues | None = None


class _Guard(threading.local):
    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self._trace: _Trace | None = None
        self._is_building = False

    def build_module(
        self, real: Callable[..., Any], arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Any:
        """No MLIR object outlives this call, since only the trace holds any."""
        __tracebackhide__ = True
        target = getattr(getattr(arguments[0], "module_spec", None), "target_arch", None)
        outer, trace = self._trace, _Trace(target)
        self._trace = trace
        try:
            built = real(*arguments, **keywords)
            if trace.values:
                with self._reporter.tolerating("PTODSL"):
                    trace.values.keep_those_used_elsewhere(
                        built[0] if type(built) is tuple else built
                    )
                    session = trace.values.session
                    self._reporter.checked(session.unchecked)
                    self._reporter.deliver(session.finish())
        finally:
            if trace.values:
                trace.values.clear()
            self._trace = outer
        return built

    def call(
        self,
        function: str,
        real: Callable[..., Any],
        arguments: tuple[Any, ...],
        keywords: dict[str, Any],
    ) -> Any:
        __tracebackhide__ = True
        if self._is_building:
            return real(*arguments, **keywords)
        trace, written = self._trace or _Trace(None), current_call(function)
        written = written._replace(site=written.site._replace(target=trace.target))
        span, call = written.site.span, None
        if trace.values is None:
            trace.values = TracedValues(Session(self._reporter.settings_for(span.path), "ptodsl"))
        values, session = trace.values, trace.values.session
        with self._reporter.tolerating("PTODSL"):
            call = written_call(function, written, arguments, keywords, values.neutral)

        def build() -> Any:
            # With this, the errors of PTOAS itself name the kernel's line too.
            located = ir.Location.file(span.path, span.line, span.column) if self._trace else None
            self._is_building = True
            try:
                with located or contextlib.nullcontext():
                    return real(*arguments, **keywords)
            finally:
                self._is_building = False

        if call is None:
            return build()
        built, results = guarded_call(
            session, call, build, partial(session.hand_over, self._reporter.deliver)
        )
        with self._reporter.tolerating("PTODSL"):
            values.remember(built, results)
        return built


def arm(patches: Patches, reporter: Reporter) -> None:
    guard = _Guard(reporter)
    patches.wrap(TracingRuntime, "build_module", guard.build_module)
    for name in dir(pto.vmi):
        if not name.startswith("_") and hasattr(getattr(pto.vmi, name), "__code__"):
            patches.wrap(pto.vmi, name, partial(guard.call, name))
    for function, (in_namespace, in_module) in _TILE_FUNCTIONS.items():
        for owner, name in ((pto.tile, in_namespace), (pto, in_module)):
            if hasattr(owner, name):
                patches.wrap(owner, name, partial(guard.call, function))
