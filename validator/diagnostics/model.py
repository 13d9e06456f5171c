"""What a check reports, as plain data that is the same from every layer."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from ptoas_check.rules.versions import Scope

Severity = Literal["error", "warning"]

#: The codes of a check that did not finish. They are no rules, and say nothing of the program.
UNFINISHED = INTERNAL_ERROR, CHECK_STOPPED = "internal-error", "check-stopped"
#: The code of an unchecked op, in the formats that list those beside the diagnostics.
UNCHECKED = "unchecked"


class Span(NamedTuple):
    """A stretch of a file. Lines and columns count characters from 1; the end is exclusive.

    An end of 0 means that only the start is known.
    """

    path: str
    line: int
    column: int = 1
    end_line: int = 0
    end_column: int = 0


class Label(NamedTuple):
    span: Span
    text: str


class Origin(Label):
    """The expression that chose an illegal lane count or dtype. It gets one error of each code."""

    __slots__ = ()


class Repair(NamedTuple):
    """A repair that sets an attribute, or removes it (`None`)."""

    attribute: str
    value: str | bool | None


class ReplaceCall(NamedTuple):
    """A repair in Python: call another function of the namespace with the same arguments."""

    function: str


class WrapOperand(NamedTuple):
    """A repair in Python: pass the operand in `role` through a function of the namespace."""

    role: str
    function: str
    #: What follows the operand in the new call, as source text: `size=64`.
    arguments: str = ""


class Diagnostic(NamedTuple):
    code: str
    severity: Severity
    span: Span
    message: str
    #: The name of the value at fault, its type (or an attribute's value), and the legal set.
    value: str | None = None
    given: str | None = None
    expected: tuple[str, ...] = ()
    help: str | None = None
    #: The words under the span.
    detail: str | None = None
    #: What `expected` is a set of, such as "lane counts".
    expected_kind: str = "values"
    related: tuple[Label, ...] = ()
    notes: tuple[str, ...] = ()
    #: The PTOAS versions that have the fault, unless all that were checked have it.
    versions: tuple[str, ...] = ()
    #: A change that is certain to cure the fault, which an editor offers as a quick fix.
    repair: Repair | ReplaceCall | WrapOperand | None = None

    @property
    def line(self) -> int:
        return self.span.line

    @property
    def column(self) -> int:
        return self.span.column

    def with_note(self, note: str | None) -> "Diagnostic":
        return self._replace(notes=(*self.notes, note)) if note else self

    def within(self, scope: Scope) -> "Diagnostic":
        """This diagnostic, for a fault that only the versions in `scope` have."""
        severity = scope.severity if self.severity == "error" else self.severity
        return self._replace(severity=severity, versions=scope.versions).with_note(scope.note)


class Unchecked(NamedTuple):
    """An op that could not be checked in full, and why."""

    span: Span
    reason: str

    def as_diagnostic(self) -> Diagnostic:
        return Diagnostic(UNCHECKED, "warning", self.span, f"not fully checked: {self.reason}")


class Report(NamedTuple):
    """The verdict on one file."""

    path: str
    diagnostics: tuple[Diagnostic, ...] = ()
    unchecked: tuple[Unchecked, ...] = ()
    #: The text that was checked, where a diagnostic may need to quote it.
    source: str | None = None
    #: The memory accesses whose bounds and alignment could not be checked. Their types were.
    unknown_addresses: tuple[Unchecked, ...] = ()
    #: The errors that settings and comments have silenced.
    silenced: tuple[Diagnostic, ...] = ()
    #: The PTOAS release or range that was checked for. `None` if no kernel meets PTOAS.
    ptoas: str | None = None

    @property
    def errors(self) -> tuple[Diagnostic, ...]:
        return tuple(fault for fault in self.diagnostics if fault.severity == "error")

    @property
    def warnings(self) -> tuple[Diagnostic, ...]:
        return tuple(fault for fault in self.diagnostics if fault.severity == "warning")

    @property
    def ok(self) -> bool:
        return not self.errors


def internal_error(path: str, error: BaseException) -> Diagnostic:
    """Describes an exception that escaped from our own code while it worked on `path`."""
    from traceback import extract_tb

    return Diagnostic(
        INTERNAL_ERROR,
        "error",
        Span(path, 1),
        f"internal error: {type(error).__name__}: {error}",
        help="this is a bug in ptoas-check and no verdict on your code; please report it",
        notes=tuple(
            f"in `{frame.name}` at {frame.filename}:{frame.lineno}"
            for frame in extract_tb(error.__traceback__, limit=-3)
        ),
    )


def in_source_order(diagnostics: Iterable[Diagnostic]) -> tuple[Diagnostic, ...]:
    """The diagnostics, sorted by place. A line that is reached twice reports a fault once."""
    first: dict[tuple[Span, str, str], Diagnostic] = {}
    for diagnostic in diagnostics:
        first.setdefault((diagnostic.span, diagnostic.code, diagnostic.message), diagnostic)
    return tuple(sorted(first.values(), key=lambda diagnostic: diagnostic.span[:3]))
