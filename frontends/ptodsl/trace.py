"""Records the calls of one kernel while PTODSL traces it, and then checks the kernel whole."""

from collections.abc import Hashable, Mapping
from contextlib import nullcontext
from functools import partial
from typing import Any

from ptoas_check.frontends.common.calls import Site
from ptoas_check.frontends.common.scalars import is_register
from ptoas_check.frontends.common.session import Session
from ptoas_check.frontends.ptodsl.module import TracedCall, read_module, region_key
from ptoas_check.frontends.ptodsl.values import TracedValues, ir
from ptoas_check.frontends.runtime.call_sites import current_call, indexed_file, user_frames
from ptoas_check.frontends.runtime.guarded_call import guarded_call, source_call
from ptoas_check.frontends.runtime.reporter import Reporter
from ptoas_check.validator.diagnostics.model import Span
from ptoas_check.validator.ir import Program, Type, Value
from ptoas_check.validator.text import check_parsed


class KernelTrace:
    """The calls and values of one kernel, from the start of its trace to its verification."""

    def __init__(self, runtime: object, reporter: Reporter) -> None:
        self.runtime, self._reporter = runtime, reporter
        self._target = getattr(getattr(runtime, "module_spec", None), "target_arch", None)
        self._is_building = self._is_checked = False
        self._values: TracedValues | None = None
        self._calls: dict[Hashable, list[TracedCall]] = {}
        #: The latest call that builds each kind of op with regions.
        self._region_calls: dict[str, Site | None] = {}
        self._branch_types: dict[tuple[object, str], Type | None] = {}
        self._delivered: set[tuple[str, Span]] = set()

    def _values_at(self, site: Site) -> TracedValues:
        """Returns the kernel's values. The file of its first call gives the settings."""
        if self._values is None:
            settings = self._reporter.settings_for(site.span.path)
            self._values = TracedValues(Session(settings, "ptodsl"))
        return self._values

    def call(self, function: str, is_vmi: bool, real: partial[Any]) -> Any:
        """Makes a call that builds ops, and first checks it if the rules cover it."""
        __tracebackhide__ = True
        if self._is_building:  # PTODSL builds some ops from others
            return real()
        site = call = None
        with self._reporter.isolated():
            written = current_call(function)
            site = written.site._replace(target=self._target)
            values = self._values_at(site)
            if is_vmi or function in values.session.surface.functions:
                call = source_call(function, written._replace(site=site), real, values.argument)
        if call is None:
            return self._build(site, real)
        build = partial(self._build, site, real)
        built, results = guarded_call(values.session, call, build, self._deliver, self._reporter)
        values.add_results(built, results)
        return built

    def _build(self, site: Site | None, real: partial[Any]) -> Any:
        """Gives the call's ops its location, which the errors of PTOAS itself then show too."""
        __tracebackhide__ = True
        location = nullcontext()
        if site and self.runtime:
            with self._reporter.isolated():
                location = self._add_call(site)
        self._is_building = True
        try:
            with location:
                return real()
        finally:
            self._is_building = False

    def _add_call(self, site: Site) -> Any:
        """Records a call, and returns the MLIR location for the ops that it builds."""
        values, location = self._values_at(site), ir.Location.file(*site.span[:3])
        ops = values.session.builder.top.operations
        op = ops[-1] if ops and ops[-1].span == site.span else None
        self._calls.setdefault(str(location), []).append(TracedCall(site, op))
        for frame in user_frames():
            if (variables := frame.f_locals) is not frame.f_globals:
                values.add_names(variables)
        self._place_enclosing_op()
        return location

    def add_region_call(self, op: str, function: str) -> None:
        """Notes a loop, branch or scope. PTODSL builds its op later, without a location."""
        if not self._is_building:
            self._place_enclosing_op()
            call = current_call(function)
            self._region_calls[op] = call.site if call.is_written(function) else None

    def assign(self, branch: object, given: Mapping[str, object]) -> None:
        """Checks that both sides of a branch give each register the same type."""
        __tracebackhide__ = True
        call = current_call("assign")
        values, site = self._values_at(call.site), call.site
        # PTODSL makes an `assign` from the assignments in an `if`, so a fault belongs to those.
        rewritten = None if call.is_written("assign") else indexed_file(site.span.path)
        for name, assigned in given.items():
            if isinstance(value := values.argument(assigned), Value) and is_register(value):
                declared = self._branch_types.setdefault((branch, name), value.type)
                target = rewritten and rewritten.last_assignment(site.span.line, name)
                span = rewritten.span(target) if rewritten and target else site.span
                values.session.assign(name, declared, value, site._replace(span=span))
        self._deliver(values.session)

    def _place_enclosing_op(self) -> None:
        op = ir.InsertionPoint.current.block.owner.operation
        if site := self._region_calls.get(op.name):
            self._calls.setdefault(region_key(op), [TracedCall(site)])

    def _deliver(self, session: Session) -> None:
        __tracebackhide__ = True
        diagnostics = session.flush()
        self._delivered.update((fault.code, fault.span) for fault in diagnostics)
        self._reporter.deliver(diagnostics)

    def check(self, module: Any) -> Program | None:
        """Checks the finished module, once. Returns its IR, if that can be read."""
        __tracebackhide__ = True
        if self._is_checked:
            return None
        self._is_checked = True
        # A kernel whose functions were all bound before the guard is placed where it is compiled.
        calls = self._calls or {None: [TracedCall(current_call("compile").site)]}
        site = next(iter(calls.values()))[0].site
        values = self._values_at(site)
        program = read_module(module, calls, values.names, values.session.rules)
        if program.diagnostics:
            reason = f"the traced module could not be read: {program.diagnostics[0].message}"
            self._reporter.skipped(site.span, reason)
            return None
        checker = Session(values.session.settings, "ptodsl").checker
        check_parsed(program, checker)
        self._reporter.checked(report := checker.finished_report(program.source))
        faults, old = report.diagnostics, self._delivered
        self._reporter.deliver(fault for fault in faults if (fault.code, fault.span) not in old)
        return program

    def close(self) -> None:
        """Drops every MLIR object, since a traceback may keep this trace alive."""
        self._calls.clear()
        self._branch_types.clear()
        if self._values:
            self._values.clear()
