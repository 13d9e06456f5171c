"""Records the calls of one kernel while PTODSL traces it, and then checks the kernel whole."""

from collections.abc import Hashable, Mapping
from typing import Any

from ptoas_check.frontends.common.calls import Site
from ptoas_check.frontends.common.scalars import is_register
from ptoas_check.frontends.common.session import Session
from ptoas_check.frontends.common.syntax import called_name
from ptoas_check.frontends.ptodsl.module import TracedCall, read_module, region_key
from ptoas_check.frontends.ptodsl.values import TracedValues, ir
from ptoas_check.frontends.runtime.call_sites import SourceCall, indexed_file, user_frames
from ptoas_check.frontends.runtime.reporter import Reporter
from ptoas_check.validator.diagnostics.model import Diagnostic, Span
from ptoas_check.validator.ir.core import Program, Value
from ptoas_check.validator.ir.types import Type
from ptoas_check.validator.text import check_parsed


class KernelTrace:
    """The calls and values of one kernel, from the start of its trace to its verification."""

    def __init__(self, runtime: object, reporter: Reporter) -> None:
        self.runtime = runtime
        self.target = getattr(getattr(runtime, "module_spec", None), "target_arch", None)
        self.is_checked = False
        self._reporter = reporter
        self._values: TracedValues | None = None
        self._calls: dict[Hashable, list[TracedCall]] = {}
        #: The latest call that builds each kind of op with regions.
        self._region_calls: dict[str, Site | None] = {}
        self._branch_types: dict[tuple[object, str], Type | None] = {}
        self._delivered: set[tuple[str, Span]] = set()

    def values(self, site: Site) -> TracedValues:
        """The kernel's values. The file of its first call gives the settings."""
        if self._values is None:
            settings = self._reporter.settings_for(site.span.path)
            self._values = TracedValues(Session(settings, "ptodsl"))
        return self._values

    def add_call(self, call: TracedCall) -> Any:
        """Records a call, and returns the MLIR location for the ops that it builds."""
        location = ir.Location.file(*call.site.span[:3])
        self._calls.setdefault(str(location), []).append(call)
        values = self.values(call.site)
        for frame in user_frames():
            if (variables := frame.f_locals) is not frame.f_globals:
                values.add_names(variables)
        self._place_enclosing_op()
        return location

    def add_region_call(self, name: str, site: Site | None) -> None:
        """Notes a loop, branch or scope. PTODSL builds its op later, without a location."""
        self._place_enclosing_op()
        self._region_calls[name] = site

    def assign(self, branch: object, given: Mapping[str, object], call: SourceCall) -> None:
        """Checks that both sides of a branch give each register the same type."""
        __tracebackhide__ = True
        values = self.values(call.site)
        for name, assigned in given.items():
            if isinstance(value := values.argument(assigned), Value) and is_register(value):
                declared = self._branch_types.setdefault((branch, name), value.type)
                values.session.assign(name, declared, value, _assignment_site(call, name))
        values.session.flush(self.deliver)

    def _place_enclosing_op(self) -> None:
        op = ir.InsertionPoint.current.block.owner.operation
        if site := self._region_calls.get(op.name):
            self._calls.setdefault(region_key(op), [TracedCall(site)])

    def deliver(self, diagnostics: list[Diagnostic]) -> None:
        __tracebackhide__ = True
        self._delivered.update((fault.code, fault.span) for fault in diagnostics)
        self._reporter.deliver(diagnostics)

    def check(self, module: Any) -> Program | None:
        """Checks the finished module. Returns its IR, unless that is empty or cannot be read."""
        __tracebackhide__ = True
        self.is_checked = True
        if not (self._values and self._calls):
            return None
        session = self._values.session
        program = read_module(module, self._calls, self._values.names, session.rules)
        if program.diagnostics:
            first, *_ = next(iter(self._calls.values()))
            reason = f"the traced module could not be read: {program.diagnostics[0].message}"
            self._reporter.skipped(first.site.span, reason)
            return None
        check_parsed(program, checker := Session(session.settings, "ptodsl"))
        report = checker.finished_report(program.source)
        self._reporter.checked(report)
        faults = report.diagnostics
        self.deliver([fault for fault in faults if (fault.code, fault.span) not in self._delivered])
        return program

    def close(self) -> None:
        """Drops every MLIR object, since a traceback may keep this trace alive."""
        self._calls.clear()
        self._branch_types.clear()
        if self._values:
            self._values.clear()


def _assignment_site(call: SourceCall, name: str) -> Site:
    """The `assign` that PTODSL writes for an `if` is not in the source, but its target is."""
    site, file = call.site, indexed_file(call.site.span.path)
    is_written = call.node and called_name(call.node) == "assign"
    if file and not is_written and (target := file.last_assignment(site.span.line, name)):
        return site._replace(span=file.span(target))
    return site
