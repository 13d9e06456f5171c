"""Checks a PTODSL kernel while it is traced.

Each `pto.vmi` call and tile gather is checked before PTODSL builds the op, so that our diagnostic
comes ahead of PTODSL's own error. The finished module is then read back and checked as a whole.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import nullcontext
from functools import partial
from typing import Any

from ptodsl import pto, scalar
from ptodsl._tracing.runtime import TracingRuntime

from ptoas_check.frontends.common.calls import Site
from ptoas_check.frontends.common.session import Session
from ptoas_check.frontends.ptodsl.module import TracedCall, read_module, region_key
from ptoas_check.frontends.ptodsl.traced import TracedValues, ir
from ptoas_check.frontends.runtime.call_sites import current_call, user_frames
from ptoas_check.frontends.runtime.guarded_call import guarded_call, written_call
from ptoas_check.frontends.runtime.patches import Patches
from ptoas_check.frontends.runtime.reporter import Reporter
from ptoas_check.validator.checker import Checker
from ptoas_check.validator.diagnostics.model import Diagnostic, Span, Unchecked
from ptoas_check.validator.text import check_parsed

_TILE_FUNCTIONS = {
    "gather": "gather",
    "tgather": "gather",
    "gatherb": "gatherb",
    "tgatherb": "gatherb",
}
#: The modules whose functions build ops. Those of the others, such as `jit`, are left alone.
_OP_BUILDERS = ("ptodsl._ops", "ptodsl._tile_namespace", "ptodsl.scalar")
#: The functions that return a context manager, and the op that it builds when it is entered.
_REGION_OPS = {
    "for_": "scf.for",
    "if_": "scf.if",
    "while_": "scf.while",
    "_while": "scf.while",
    "vecscope": "pto.vecscope",
}

_Function = Callable[..., Any]


class _Trace:
    """One kernel that is being traced. Its first call decides which file's settings it has."""

    def __init__(self, runtime: object, reporter: Reporter) -> None:
        self.runtime = runtime
        self.target = getattr(getattr(runtime, "module_spec", None), "target_arch", None)
        self.calls: dict[Hashable, list[TracedCall]] = {}
        self._reporter = reporter
        self._values: TracedValues | None = None
        #: Of the latest call that builds each op of `_REGION_OPS`.
        self._region_sites: dict[str, Site] = {}
        self._delivered: set[tuple[str, Span]] = set()

    def values(self, site: Site) -> TracedValues:
        if self._values is None:
            settings = self._reporter.settings_for(site.span.path)
            self._values = TracedValues(Session(settings, "ptodsl"))
        return self._values

    def add_call(self, call: TracedCall) -> Any:
        """Returns the MLIR location for its ops."""
        location = ir.Location.file(*call.site.span[:3])
        self.calls.setdefault(str(location), []).append(call)
        for frame in user_frames():
            self.values(call.site).add_names(frame.f_locals)
        self._place_enclosing_op()
        return location

    def add_region_call(self, name: str, site: Site) -> None:
        """Its op is built later and without a location, so it is placed from the inside."""
        self._place_enclosing_op()
        self._region_sites[name] = site

    def _place_enclosing_op(self) -> None:
        op = ir.InsertionPoint.current.block.owner.operation
        if site := self._region_sites.get(op.name):
            self.calls.setdefault(region_key(op), [TracedCall(site)])

    def deliver(self, diagnostics: list[Diagnostic]) -> None:
        __tracebackhide__ = True
        self._delivered.update((found.code, found.span) for found in diagnostics)
        self._reporter.deliver(diagnostics)

    def check(self, module: Any) -> None:
        __tracebackhide__ = True
        if not (self._values and self.calls):
            return
        session = self._values.session
        program = read_module(module, self.calls, self._values.names, session.rules)
        if program.diagnostics:
            reason = f"the traced module could not be read: {program.diagnostics[0].message}"
            self._reporter.checked(
                [Unchecked(next(iter(self.calls.values()))[0].site.span, reason)]
            )
            return
        check_parsed(program, checker := Checker(session.settings, session.spelling))
        report = checker.finished_report(program.source)
        self._reporter.checked(report.unchecked, report.unknown_addresses)
        self.deliver(
            [each for each in report.diagnostics if (each.code, each.span) not in self._delivered]
        )

    def close(self) -> None:
        """No MLIR object may outlive the trace, even if a traceback keeps this one."""
        self.calls.clear()
        if self._values:
            self._values.clear()


class _Guard(threading.local):
    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self._trace: _Trace | None = None
        self._is_building = False

    def build_module(
        self, real: _Function, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Any:
        __tracebackhide__ = True
        outer, trace = (self._trace, self._is_building), _Trace(arguments[0], self._reporter)
        self._trace, self._is_building = trace, False
        try:
            return real(*arguments, **keywords)
        finally:
            trace.close()
            self._trace, self._is_building = outer

    def verify_module(
        self, real: _Function, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Any:
        __tracebackhide__ = True
        if self._trace and self._trace.runtime is arguments[0]:
            with self._reporter.isolated():
                self._trace.check(arguments[1])
        return real(*arguments, **keywords)

    def ruled_call(
        self, function: str, real: _Function, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Any:
        """A call that the rules cover. Outside a trace it can only name a type."""
        __tracebackhide__ = True
        if self._is_building:
            return real(*arguments, **keywords)
        trace, call = self._trace or _Trace(None, self._reporter), None
        with self._reporter.isolated():
            written = current_call(function)
            written = written._replace(site=written.site._replace(target=trace.target))
            values = trace.values(written.site)
            call = written_call(function, written, arguments, keywords, values.argument)
        if call is None:
            return real(*arguments, **keywords)

        def build() -> Any:
            __tracebackhide__ = True
            ops = values.session.builder.top.operations
            op = ops[-1] if ops and ops[-1].span == written.site.span else None
            return self._build(TracedCall(written.site, op), partial(real, *arguments, **keywords))

        deliver = partial(values.session.hand_over, trace.deliver)
        built, results = guarded_call(values.session, call, build, deliver, self._reporter)
        values.add_results(built, results)
        return built

    def other_call(
        self, function: str, real: _Function, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Any:
        """A call that builds pointers, DMA, flags and so on. Only its place is noted."""
        __tracebackhide__ = True
        call = None
        if self._trace and not self._is_building:
            with self._reporter.isolated():
                call = TracedCall(current_call(function).site)
        return self._build(call, partial(real, *arguments, **keywords))

    def region_call(
        self, function: str, real: _Function, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> Any:
        __tracebackhide__ = True
        if self._trace and not self._is_building:
            with self._reporter.isolated():
                self._trace.add_region_call(_REGION_OPS[function], current_call(function).site)
        return real(*arguments, **keywords)

    def _build(self, call: TracedCall | None, build: Callable[[], Any]) -> Any:
        """Gives the call's ops its location, which the errors of PTOAS itself then show too."""
        __tracebackhide__ = True
        if call is None or self._trace is None:
            return build()
        location = nullcontext()
        with self._reporter.isolated():
            location = self._trace.add_call(call)
        self._is_building = True
        try:
            with location:
                return build()
        finally:
            self._is_building = False


def install_hooks(patches: Patches, reporter: Reporter) -> None:
    guard = _Guard(reporter)
    for name, _ in _functions(pto.vmi):
        patches.wrap(pto.vmi, name, partial(guard.ruled_call, name))
    for owner in (pto, pto.tile, scalar):
        for name, home in _functions(owner):
            if name in _TILE_FUNCTIONS:
                patches.wrap(
                    owner, name, partial(guard.ruled_call, f"tile.{_TILE_FUNCTIONS[name]}")
                )
            elif name in _REGION_OPS:
                patches.wrap(owner, name, partial(guard.region_call, name))
            elif home.startswith(_OP_BUILDERS):
                patches.wrap(owner, name, partial(guard.other_call, name))
    patches.wrap(TracingRuntime, "build_module", guard.build_module)
    patches.wrap(TracingRuntime, "verify_module", guard.verify_module)


def _functions(owner: object) -> Iterator[tuple[str, str]]:
    """The name of each function that kernels call, and the module that defines it."""
    for name in dir(owner):
        if (name[0] != "_" or name in _REGION_OPS) and hasattr(
            found := getattr(owner, name), "__code__"
        ):
            yield name, found.__module__
