"""Collects a file's diagnostics, and lowers their severity where a path condition is unknown."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from ptoas_check.frontends.common.relocate import relocated
from ptoas_check.frontends.common.session import Session
from ptoas_check.frontends.common.syntax import PythonFile
from ptoas_check.frontends.common.unused import excused, unused_registers
from ptoas_check.frontends.static.conditions import Dependency, Kind, PathCondition, ancestors
from ptoas_check.validator.diagnostics.model import Diagnostic, Report, Span, Unchecked
from ptoas_check.validator.ir import Block, Operation, Value, walk
from ptoas_check.validator.settings import ASCEND, PTO

Conditions = Sequence[PathCondition]
_SOURCES_SHOWN = 3


class Trace:
    """The IR of one kernel, or of code that is followed outside any kernel."""

    def __init__(
        self, is_kernel: bool = False, target: str | None = None, compiler: str | None = None
    ) -> None:
        self.is_kernel, self.target = is_kernel, target
        #: The compiler that the code meets, unless that is its language's usual one.
        self.compiler = compiler
        #: Conditions for the trace's own ops, which do not hold for the kernels that it builds.
        self.assumed: Conditions = ()
        self.module = Block()
        #: The session that analyses the trace. Code with nothing to check has none.
        self.session: Session | None = None
        #: For the place of each vector op, the fewest conditions that the op was built under.
        self.places: dict[Span, Conditions] = {}
        #: What the arguments of the vector ops were computed from.
        self.inputs: set[Dependency] = set()
        #: Whether a test hands the finished kernel to code that is meant to fail.
        self.is_refusal_expected = False
        #: The opaque values that stand for a name where two paths meet.
        self.joins: list[Value] = []
        #: The lines of the finished code that declare only registers which nothing uses.
        self.unused: set[tuple[str, int]] = set()

    def drop_unused_joins(self) -> None:
        """Drops the joins of names that are not read again, so that no register escapes by one."""
        ops = walk(self.module.operations) if self.joins else []
        uses = Counter(value for op in ops for value in op.operands)
        unused: set[Operation] = set()
        for value in reversed(self.joins):
            if not uses[value] and value.producer:
                uses.subtract(value.producer.operands)
                unused.add(value.producer)
        for block in {op.block for op in unused if op.block}:
            block.operations[:] = [op for op in block.operations if op not in unused]
        self.joins = []


def with_sources(fault: Diagnostic, inputs: Iterable[Dependency]) -> Diagnostic:
    """Shows the test case, configuration or option that gave the values."""
    shown = {label.span for label in fault.related}
    sources = {dependency.label for dependency in ancestors(inputs)}
    labels = sorted(label for label in sources if label and label.span not in shown)
    return fault._replace(related=(*fault.related, *labels[:_SOURCES_SHOWN]))


class Findings:
    """The faults of all the traces of a file, and the sessions that found them."""

    def __init__(self) -> None:
        self.sessions: list[Session] = []
        self.ops_built = 0
        self._faults: list[tuple[Diagnostic, Session, Trace]] = []

    def add(
        self, session: Session, trace: Trace, fault: Diagnostic, conditions: Conditions, sure: bool
    ) -> None:
        """Adds a fault. It is `sure` if every version has it whenever its code is built."""
        if any(condition.kind is Kind.REFUSAL for condition in conditions):
            return
        if conditions and fault.severity == "error" and not sure:
            blamed = next((test for test in conditions if test.tests_known_values), conditions[0])
            fault = fault._replace(severity="warning", related=(*fault.related, blamed.label))
        self._faults.append((fault, session, trace))

    def analyse(self, trace: Trace, outer: Conditions) -> None:
        """Adds the faults that only the whole of a trace shows."""
        if (session := trace.session) is None:
            return
        trace.drop_unused_joins()
        trace.unused = unused_registers(trace.module)
        for fault in session.checker.analyse_built(trace.module):
            fault = with_sources(fault, trace.inputs)
            conditions = trace.places.get(fault.span, outer)
            is_one_release = session.settings.names_release and session.settings.compiler != ASCEND
            in_every_version = not is_one_release and not fault.versions
            is_certain = in_every_version and not any(c.tests_known_values for c in conditions)
            self.add(session, trace, fault, conditions, is_certain)
        trace.module, trace.places, trace.inputs = Block(), {}, set()

    def report(self, file: PythonFile, gaps: Iterable[Unchecked]) -> Report:
        """Returns the verdict on the file. `gaps` are the ops that never reached a session."""
        sessions, faults = self.sessions, relocated(file.path, self._standing())
        settings = (session.settings for session in sessions)
        releases = (chosen.ptoas for chosen in settings if chosen.compiler == PTO)
        return Report(
            file.path,
            tuple(fault for fault in faults if fault.span.path == file.path),
            _once_for_a_place(chain(*(session.checker.unchecked for session in sessions), gaps)),
            file.text,
            _once_for_a_place(chain(*(session.checker.unknown_addresses for session in sessions))),
            tuple(chain(*(session.checker.silenced for session in sessions))),
            next(releases, None),
        )

    def _standing(self) -> Iterator[Diagnostic]:
        """Yields the final diagnostics. An error replaces the warnings of its code and place."""
        standing = [
            (excused(fault, trace.unused), session)
            for fault, session, trace in self._faults
            if not trace.is_refusal_expected
        ]
        errors = {(fault.code, fault.span) for fault, _ in standing if fault.severity == "error"}
        for fault, session in sorted(standing, key=lambda pair: pair[0].severity != "error"):
            if fault.severity == "error" or (fault.code, fault.span) not in errors:
                yield from session.report([fault])


def _once_for_a_place(gaps: Iterable[Unchecked]) -> tuple[Unchecked, ...]:
    first: dict[Span, Unchecked] = {}
    for gap in gaps:
        first.setdefault(gap.span, gap)
    return tuple(sorted(first.values()))
