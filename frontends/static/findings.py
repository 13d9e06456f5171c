"""Collects a file's diagnostics, and lowers their severity where a path condition is unknown."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ptoas_check.frontends.common.session import Session
from ptoas_check.frontends.common.unused import excused, unused_registers
from ptoas_check.frontends.static.conditions import Dependency, Kind, PathCondition, sources
from ptoas_check.validator.diagnostics.model import Diagnostic, Span
from ptoas_check.validator.ir.core import Block, Operation, Value, walk
from ptoas_check.validator.settings import ASCEND

Conditions = Sequence[PathCondition]
_SOURCES_SHOWN = 3


class Trace:
    """The IR of one kernel, or of code that is followed outside any kernel."""

    def __init__(
        self,
        is_kernel: bool = False,
        target: str | None = None,
        assumed: Conditions = (),
        compiler: str | None = None,
    ) -> None:
        self.is_kernel, self.target = is_kernel, target
        #: The compiler that the code meets, unless that is its language's usual one.
        self.compiler = compiler
        #: Conditions for the trace's own ops, which do not hold for the kernels that it builds.
        self.assumed = assumed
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

    def drop_unused_joins(self) -> None:
        """Drops the joins of names that are not read again, so that no register escapes by one."""
        ops = list(walk(self.module.operations)) if self.joins else []
        uses = Counter(value for op in ops for value in op.operands)
        unused: set[Operation] = set()
        for value in reversed(self.joins):
            if not uses[value] and value.producer:
                uses.subtract(value.producer.operands)
                unused.add(value.producer)
        for block in {op.block for op in unused if op.block}:
            block.operations[:] = [op for op in block.operations if op not in unused]
        self.joins = []


def with_sources(found: Diagnostic, inputs: Iterable[Dependency]) -> Diagnostic:
    """Shows the test case, configuration or option that gave the values."""
    shown = {label.span for label in found.related}
    labels = [label for label in sources(inputs) if label.span not in shown]
    return found._replace(related=(*found.related, *labels[:_SOURCES_SHOWN]))


class _Finding(NamedTuple):
    diagnostic: Diagnostic
    session: Session
    trace: Trace


class Findings:
    def __init__(self) -> None:
        self.sessions: list[Session] = []
        self.ops_built: Counter[Session] = Counter()
        self._found: list[_Finding] = []

    def add(
        self,
        session: Session,
        trace: Trace,
        found: Diagnostic,
        conditions: Conditions,
        is_certain: bool,
    ) -> None:
        """`is_certain` says whether every version has the fault whenever its code is built."""
        if any(condition.kind is Kind.REFUSAL for condition in conditions):
            return
        if conditions and found.severity == "error" and not is_certain:
            blamed = next((it for it in conditions if it.tests_known_values), conditions[0])
            found = found._replace(severity="warning", related=(*found.related, blamed.label))
        self._found.append(_Finding(found, session, trace))

    def analyse(self, trace: Trace, outer: Conditions) -> None:
        """Adds the faults that only the whole of a trace shows."""
        if (session := trace.session) is None:
            return
        trace.drop_unused_joins()
        unused = unused_registers(trace.module)
        for at, (found, _, owner) in enumerate(self._found if unused else ()):
            if owner is trace:
                self._found[at] = _Finding(excused(found, unused), session, trace)
        for found in session.analyse_block(trace.module):
            found = with_sources(found, trace.inputs)
            conditions = trace.places.get(found.span, outer)
            is_one_release = session.settings.names_release and session.settings.compiler != ASCEND
            in_every_version = not is_one_release and not found.versions
            is_certain = in_every_version and not any(c.tests_known_values for c in conditions)
            self.add(session, trace, found, conditions, is_certain)
        trace.module, trace.places, trace.inputs = Block(), {}, set()

    def reported(self) -> list[Diagnostic]:
        """The final diagnostics. An error replaces the warnings with the same code and place."""
        standing = [finding for finding in self._found if not finding.trace.is_refusal_expected]
        standing.sort(key=lambda finding: finding.diagnostic.severity != "error")
        errors = {(d.code, d.span) for d, _, _ in standing if d.severity == "error"}
        return [
            kept
            for found, session, _ in standing
            if found.severity == "error" or (found.code, found.span) not in errors
            for kept in session.report([found])
        ]
