"""The one checker: verifies each op, and then analyses the program as a whole."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import chain

from ptoas_check.rules.table import VMI_PREFIX
from ptoas_check.validator.analysis.effects import effects_of
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.context import Context
from ptoas_check.validator.diagnostics.filters import Filter
from ptoas_check.validator.diagnostics.model import (
    Diagnostic,
    Report,
    Span,
    Unchecked,
    distinct,
    in_source_order,
)
from ptoas_check.validator.diagnostics.offers import with_offers
from ptoas_check.validator.diagnostics.spelling import IR, Spelling
from ptoas_check.validator.ir import dialects
from ptoas_check.validator.ir.builder import Builder
from ptoas_check.validator.ir.core import (
    OPAQUE,
    TERMINATORS,
    VERBATIM,
    Operation,
    Value,
    walk,
)
from ptoas_check.validator.ir.structure import Structure
from ptoas_check.validator.ir.types import Type
from ptoas_check.validator.ir.variables import promote_variables
from ptoas_check.validator.layout import analysis as layout
from ptoas_check.validator.memory import analysis as memory
from ptoas_check.validator.settings import ASCEND, Settings
from ptoas_check.validator.source import Source, Sources
from ptoas_check.validator.sync import analysis as sync
from ptoas_check.validator.verify import placement, streams
from ptoas_check.validator.verify.ops import OpChecker

_ANALYSES = (placement.analyse, streams.analyse, layout.analyse, memory.analyse, sync.analyse)
_FLOW_OPS = TERMINATORS | {"func.call"}


class Checker:
    """Checks one file or one kernel.

    `verify`, `declare` and `analyse` return what they find, and only `report` keeps it. A frontend
    builds with `builder`, and `finish` analyses what it has built.
    """

    def __init__(
        self, settings: Settings, spelling: Spelling = IR, sources: Sources | None = None
    ) -> None:
        self.settings = settings = settings.with_release()
        self.rules = settings.load_rules()
        self.builder = Builder()
        self.scalars = Scalars(self.rules)
        self.structure = Structure(self.rules, spelling, self.is_illegal)
        self.spelling = spelling
        self._ops = OpChecker(settings, spelling)
        self.unchecked = self._ops.unchecked
        self.unknown_addresses: list[Unchecked] = []
        #: The errors that settings and comments have silenced.
        self.silenced: list[Diagnostic] = []
        #: Ops outside VMI with a fault of their own, beside which no analysis can be trusted.
        self.malformed: set[Operation] = set()
        #: The places of the first `_indexed` unchecked ops.
        self._counted: set[Span] = set()
        self._indexed = 0
        self._filter = Filter(settings, sources or Sources())
        self._found: list[Diagnostic] = []

    def verify(self, op: Operation, key: Hashable = None) -> list[Diagnostic]:
        """The op's own faults. Its results are inferred, and unknown if they follow a fault.

        An op that nothing defines is counted as unchecked.
        """
        is_logical = op.name.startswith(VMI_PREFIX)
        if is_logical or self.rules.op(op.name) or self.is_missing(op.name):
            found = self._ops.check(op, self.scalars, key)
            if not is_logical and op in self._ops.rejected:
                self.malformed.add(op)
            return found
        if op.name == "var.write":
            return list(self.structure.assignment_faults(op))
        if op.name not in dialects.OPS and op.name not in (OPAQUE, VERBATIM):
            family = self.rules.family(op.name)
            self.count(op.span, family["reason"] if family else f"`{op.name}` has no rule")
        return []

    def count(self, span: Span, reason: str) -> None:
        """Counts an op as unchecked."""
        self.unchecked.append(Unchecked(span, reason))

    def declare(self, value: Value, span: Span) -> list[Diagnostic]:
        """The faults of a type that is written out, as an argument's or an annotation's is."""
        return self._ops.declare(value, span)

    def is_missing(self, name: str) -> bool:
        """Whether an op's name has no rule because there is no such op."""
        return not self.rules.op(name) and self._ops.is_missing(name)

    def is_illegal(self, type: Type | None) -> bool:
        return bool(self._ops.verifier.type_faults(type))

    def analyse(self, ops: Sequence[Operation]) -> Iterator[Diagnostic]:
        """The faults between the ops of one section, each of which has been verified."""
        functions: dict[Operation, list[Operation]] = {}
        yield from self._analyse_outside_functions(ops, functions)
        while functions:
            yield from self._analyse_unit(*_take_connected(functions))

    def analyse_built(self) -> Iterator[Diagnostic]:
        """The faults of all that `builder` has built, after which it starts afresh."""
        top, self.builder = self.builder.top, Builder()
        promote_variables(top)
        self.scalars = Scalars(self.rules)  # it can now see through the variables
        unverified = filter(self._is_unverified, walk(top.operations))
        return chain(
            [found for op in unverified for found in self.verify(op)], self.analyse(top.operations)
        )

    def _is_unverified(self, op: Operation) -> bool:
        """Whether a built op still needs verifying. A frontend answers for its own scalar ops."""
        if op in self._ops.outcomes or op in self._ops.rejected:
            return False
        effects = effects_of(op, self.rules)
        return effects is None or not effects.is_scalar

    def report(self, diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
        """Keeps and returns the diagnostics that the settings and comments let through."""
        kept = []
        for found in diagnostics:
            if passed := self._filter.apply([found]):
                kept += passed
            elif found.severity == "error":
                self.silenced.append(found)
        self._found += kept
        return kept

    def report_so_far(self, path: str) -> Report:
        return self._report_with(in_source_order(self._found), path)

    def finish(self) -> tuple[Diagnostic, ...]:
        self.report(self.analyse_built())
        return with_offers(in_source_order(self._found), self.settings, self.spelling)

    def finished_report(self, source: Source) -> Report:
        return self._report_with(self.finish(), source.path, source.text)

    def _report_with(
        self, found: tuple[Diagnostic, ...], path: str, text: str | None = None
    ) -> Report:
        unchecked, addresses = distinct(self.unchecked), distinct(self.unknown_addresses)
        ptoas = None if self.settings.compiler == ASCEND else self.settings.ptoas
        return Report(path, found, unchecked, text, addresses, tuple(self.silenced), ptoas)

    def _analyse_outside_functions(
        self, ops: Sequence[Operation], functions: dict[Operation, list[Operation]]
    ) -> Iterator[Diagnostic]:
        """Analyses the ops outside any function, and gathers the functions in `functions`."""
        loose = []
        for op in ops:
            if op.name == "func.func":
                functions[op] = op.walk()
            elif op.name == "builtin.module" and op.regions:
                yield from self.structure.flow_faults(op)
                yield from self._analyse_outside_functions(op.body.operations, functions)
            else:
                loose.append(op)
        if loose:
            yield from self._analyse_unit(loose, walk(loose))

    def _analyse_unit(self, roots: list[Operation], ops: list[Operation]) -> Iterator[Diagnostic]:
        checker = self._ops
        faults = [
            found
            for op in ops
            if (op.regions or op.name in _FLOW_OPS) and op not in self.malformed
            for found in self.structure.flow_faults(op)
        ]
        yield from faults
        is_sound = not faults and self.malformed.isdisjoint(ops)
        unchecked: list[Unchecked] = []
        context = Context(
            roots,
            ops,
            checker.outcomes,
            self.scalars,
            self.rules,
            self.settings,
            checker.verifier,
            self.spelling,
            unchecked,
            self.unknown_addresses,
            lambda found: bool(self._filter.apply([found])),
        )
        if checker.unless_unused:
            yield from self._deferred_faults(context, is_sound)
        for analysis in _ANALYSES if is_sound else ():
            yield from analysis(context)
        if unchecked:
            self._count(unchecked)

    def _deferred_faults(self, context: Context, is_sound: bool) -> Iterator[Diagnostic]:
        """The faults that depend on what uses an op's results."""
        pending = [op for op in context.ops if op in self._ops.unless_unused]
        live = layout.live_ops(context) if pending and is_sound else set(pending)
        for op in pending:
            yield from self._ops.deferred(op, context.users.of_results(op), op in live)

    def _count(self, unchecked: Iterable[Unchecked]) -> None:
        """An op counts once, for the first reason that was found."""
        self._counted.update(each.span for each in self.unchecked[self._indexed :])
        self._indexed = len(self.unchecked)
        self.unchecked += (each for each in unchecked if each.span not in self._counted)


def _take_connected(
    functions: dict[Operation, list[Operation]],
) -> tuple[list[Operation], list[Operation]]:
    """Removes a function and all that calls connect it with, and gives them and their ops."""
    first, ops = functions.popitem()
    taken, pending = {first: ops}, [first] if functions else []
    while pending:
        function = pending.pop()
        callees = [op.callee for op in taken[function] if op.callee]
        for other in (*callees, *(op for call in function.callers for op in call.ancestors())):
            if other in functions:
                taken[other] = functions.pop(other)
                pending.append(other)
    if len(taken) == 1:
        return [first], ops
    roots = sorted(taken, key=lambda op: op.span)
    return roots, [op for root in roots for op in taken[root]]
