"""The backend's input: a program that `check` has passed."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

from ptoas_check.backend.errors import NOT_IMPLEMENTED, ArgumentError, Fault
from ptoas_check.backend.limits import waive_limits
from ptoas_check.backend.target.hardware import Hardware
from ptoas_check.rules.versions import ANY_VERSION
from ptoas_check.validator.analysis.footprints import ub_bytes
from ptoas_check.validator.diagnostics.error import CannotRunError, IllegalKernelError
from ptoas_check.validator.diagnostics.filters import Filter
from ptoas_check.validator.diagnostics.messages import diagnostic
from ptoas_check.validator.diagnostics.model import Diagnostic, Report, Span
from ptoas_check.validator.ir import Operation, Program, Type, Value
from ptoas_check.validator.settings import Settings
from ptoas_check.validator.source import Sources


def is_buffer(type: Type | None) -> bool:
    """A pointer, or a memref whose elements are adjacent."""
    if type is None or type.kind != "memref":
        return type is not None and type.kind == "ptr"
    return "strided" not in type.text and "affine_map" not in type.text


def argument_name(position: int, parameter: Value) -> str:
    return f"argument {position} (`{parameter.name}`)" if parameter.name else f"argument {position}"


@dataclass
class Kernel:
    """Raises `IllegalKernelError` if the report of the check has an error.

    Unless the settings name a version, a limit of PTOAS that this backend lacks is only a warning.
    """

    program: Program
    report: Report
    settings: Settings
    #: The language of the source, as the rules name it.
    surface: str = "ir"

    def __post_init__(self) -> None:
        self.settings = self.settings.with_release(self.report.ptoas or ANY_VERSION)
        if not self.settings.names_release and not self.settings.warnings_as_errors:
            self.report = waive_limits(self.report, self.program, self.settings.load_rules())
        if not self.report.ok:
            raise IllegalKernelError(self.report.diagnostics, self.report.source)

    @cached_property
    def hardware(self) -> Hardware:
        rules = self.settings.load_rules()
        targets = set(map(self.target_of, self.program.functions)) or {None}
        size = min(ub_bytes(rules, target) or ub_bytes(rules, None) or 0 for target in targets)
        return Hardware(rules, rules.timeline.select(self.settings.ptoas), size)

    def target_of(self, op: Operation) -> str | None:
        return op.target or self.settings.target

    def is_a2a3(self, op: Operation) -> bool:
        return self.target_of(op) in self.hardware.rules.tile_targets

    def entry_function(self, name: str | None) -> Operation:
        """Finds a function by name. The default is the only kernel, or the only uncalled one."""
        functions = self.program.functions
        if name is not None:
            entries = [op for op in functions if op.symbol == name.removeprefix("@")]
        else:
            roots = [op for op in functions if not op.callers]
            entries = [function for function in functions if function.is_kernel] or roots
        if len(entries) == 1:
            return entries[0]
        if not functions:
            raise ArgumentError("there is no function to run")
        names = ", ".join(f"`{function.symbol}`" for function in functions)
        problem = "name the entry" if name is None else f"the entry `{name}` must name one function"
        raise ArgumentError(f"{problem}; the functions are {names}")

    def report_of(self, warnings: Iterable[Fault]) -> Report:
        """The warnings of a run, filtered as those of the check are."""
        kept = self._filter.apply(
            self._diagnostic(fault)._replace(severity="warning") for fault in warnings
        )
        return Report(self.report.path, tuple(kept), source=self.report.source)

    def reports(self, fault: Fault) -> bool:
        """Whether neither the settings nor a comment silence a finding."""
        return bool(self._filter.apply([self._diagnostic(fault)]))

    @cached_property
    def _filter(self) -> Filter:
        return Filter(self.settings, Sources(self.program.source))

    @contextmanager
    def reporting_faults(self) -> Iterator[None]:
        """Turns a fault into an error at its op. No setting or comment can silence one."""
        try:
            yield
        except Fault as fault:
            shown = self._diagnostic(fault)._replace(severity="error")
            kind = CannotRunError if fault.code == NOT_IMPLEMENTED else IllegalKernelError
            raise kind([shown], self.report.source) from None
        except Exception as error:
            # The backend relies on the verifier, so a silenced error of that is to blame.
            rule, silenced = self.hardware.rules.rule, self.report.silenced
            if causes := [cause for cause in silenced if rule(cause.code).stage == "verifier"]:
                raise IllegalKernelError(causes, self.report.source) from error
            raise

    def _diagnostic(self, fault: Fault) -> Diagnostic:
        op, scope = fault.op, fault.scope
        span = op.span if op else Span(self.report.path, 1)
        shown = diagnostic(
            self.hardware.rules, fault.code, span, reason=fault.reason, **fault.words
        )
        return shown._replace(
            help=fault.help or shown.help,
            related=(*fault.related, *(op.context() if op else ())),
            notes=(scope.note,) if scope and scope.note else (),
            versions=scope.versions if scope else (),
        )
