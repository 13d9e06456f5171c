"""The one checker: verifies each op, and then analyses the program as a whole."""

from collections.abc import Hashable, Iterable, Iterator, Sequence

from ptoas_check.rules.table import VMI_PREFIX, Effects
from ptoas_check.validator.analysis.effects import effects_of
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.analysis.traversal import reachable
from ptoas_check.validator.context import Context
from ptoas_check.validator.diagnostics.filters import Filter
from ptoas_check.validator.diagnostics.model import (
    Diagnostic,
    Origin,
    Report,
    Span,
    Unchecked,
    in_source_order,
)
from ptoas_check.validator.diagnostics.offers import with_offers
from ptoas_check.validator.diagnostics.spelling import IR, Spelling
from ptoas_check.validator.ir import OPAQUE, VERBATIM, Block, Operation, Type, Value, dialects, walk
from ptoas_check.validator.ir.structure import Structure
from ptoas_check.validator.ir.variables import promote_variables
from ptoas_check.validator.memory import analysis as memory
from ptoas_check.validator.settings import ASCEND, Settings
from ptoas_check.validator.source import Source, Sources
from ptoas_check.validator.sync import analysis as sync
from ptoas_check.validator.verify import placement, streams
from ptoas_check.validator.verify.ops import OpChecker


def _layout_faults(context: Context) -> Iterator[Diagnostic]:
    if context.settings.compiler != ASCEND:  # a kernel for Ascend C never loads the model
        from ptoas_check.validator.layout.driver import diagnostics

        yield from diagnostics(context)


_ANALYSES = (placement.analyse, streams.analyse, _layout_faults, memory.analyse, sync.analyse)


class Checker:
    """Checks one file or one kernel.

    `verify`, `declare` and `analyse` return what they find, and only `report` keeps it.
    """

    def __init__(
        self, settings: Settings, spelling: Spelling = IR, sources: Sources | None = None
    ) -> None:
        self.settings = settings = settings.with_release()
        self.rules = settings.load_rules()
        self.scalars = Scalars(self.rules)
        self.structure = Structure(self.rules, spelling, self.is_illegal)
        self.spelling = spelling
        self._ops = OpChecker(settings, spelling)
        #: Whether every release that is asked about has been run, so that its syntax is known.
        self.is_measured = self._ops.verifier.is_measured
        self.unknown_addresses: list[Unchecked] = []
        #: The errors that settings and comments have silenced.
        self.silenced: list[Diagnostic] = []
        #: Ops outside VMI with a fault of their own, beside which no analysis can be trusted.
        self.malformed: set[Operation] = set()
        self._seen_origins: set[tuple[str, Origin]] = set()
        self._filter = Filter(settings, sources or Sources())
        self._reported: list[Diagnostic] = []

    @property
    def unchecked(self) -> list[Unchecked]:
        """The ops that were not fully judged, in source order, each with its first reason."""
        first_by_place = {gap.span: gap for gap in reversed(self._ops.unchecked)}
        return sorted(first_by_place.values())

    def verify(self, op: Operation, key: Hashable = None) -> list[Diagnostic]:
        """The op's own faults. Its results are inferred, and unknown if they follow a fault.

        An op that nothing defines is counted as unchecked.
        """
        is_logical = op.name.startswith(VMI_PREFIX)
        if is_logical or self.rules.op(op.name) or self.is_missing(op.name):
            faults = self._ops.check(op, self.scalars, key)
            if not is_logical and op in self._ops.rejected:
                self.malformed.add(op)
            return faults
        if op.name == "var.write":
            return list(self.structure.assignment_faults(op))
        if op.name not in dialects.OPS and op.name not in (OPAQUE, VERBATIM):
            family = self.rules.family(op.name)
            self.count(op.span, family.reason if family else f"`{op.name}` has no rule")
        return []

    def count(self, span: Span, reason: str) -> None:
        """Counts an op as unchecked."""
        self._ops.unchecked.append(Unchecked(span, reason))

    def declare(self, value: Value, span: Span) -> list[Diagnostic]:
        """The faults of a type that is written out, as an argument's or an annotation's is."""
        return self._ops.declare(value, span)

    def is_missing(self, name: str) -> bool:
        """Whether an op's name has no rule because there is no such op."""
        return not self.rules.op(name) and self._ops.is_missing(name)

    def is_illegal(self, type: Type | None) -> bool:
        return bool(self._ops.verifier.type_faults(type))

    def analyse(self, ops: Sequence[Operation]) -> Iterator[Diagnostic]:
        """The faults between the ops of one section or module, each of which has been verified."""
        loose = []
        for op in ops:
            if op.name == "builtin.module" and op.regions:
                yield from self.structure.flow_faults(op)
                yield from self.analyse(op.body.operations)
            elif op.name != "func.func":
                loose.append(op)
        functions = [op for op in ops if op.name == "func.func"]
        for roots in filter(None, [loose, *_connected_by_calls(functions)]):
            yield from self._analyse_unit(roots)

    def analyse_built(self, top: Block) -> list[Diagnostic]:
        """The faults of a block that a frontend has built, whose variables it turns into values."""
        promote_variables(top)
        self.scalars = Scalars(self.rules)  # it can now see through the variables
        faults, scalar_ops = [], []
        for op in walk(top.operations):
            if op in self._ops.outcomes or op in self._ops.rejected:
                continue
            if not ((effects := effects_of(op, self.rules)) and effects.is_scalar):
                faults += self.verify(op)
            elif self._counts_alone(op, effects):
                scalar_ops.append(op)
        faults += self.analyse(top.operations)
        # A frontend makes up scalar and address ops to model the source. A fault in one may be the
        # model's and not the author's, so it is only counted, and changes no other verdict.
        for op in scalar_ops:
            for fault in self.verify(op):
                self.count(op.span, fault.message)
        return faults

    def _counts_alone(self, op: Operation, effects: Effects) -> bool:
        """Whether a built scalar op needs verifying, because no other check covers it.

        The analyses cover `tl.*` ops. A region of SIMT code is counted as a whole. An address of
        unknown type is counted where it is accessed.
        """
        holders = (self.rules.op(holder.name) for holder in op.ancestors())
        if not op.name.startswith("pto.") or any(rule and rule.unchecked for rule in holders):
            return False
        types = [value.type for value in (*op.operands, *op.results)]
        return bool(effects.accesses) or all(type and type.element for type in types)

    def report(self, diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
        """Keeps and returns the diagnostics that the settings and comments let through."""
        kept = []
        for fault in filter(self._has_new_origin, diagnostics):
            if passed := self._filter.apply([fault]):
                kept += passed
            elif fault.severity == "error":
                self.silenced.append(fault)
        self._reported += kept
        return kept

    def finish(self, built: Block | None = None) -> tuple[Diagnostic, ...]:
        """All that has been reported, with the faults of a block that a frontend has built."""
        if built:
            self.report(self.analyse_built(built))
        return with_offers(in_source_order(self._reported), self.settings, self.spelling)

    def finished_report(self, source: Source, built: Block | None = None) -> Report:
        return Report(
            source.path,
            self.finish(built),
            tuple(self.unchecked),
            source.text,
            tuple(sorted(set(self.unknown_addresses))),
            tuple(self.silenced),
            None if self.settings.compiler == ASCEND else self.settings.ptoas,
        )

    def _has_new_origin(self, fault: Diagnostic) -> bool:
        """Whether this is the first fault of its code that a wrong constant has caused."""
        causes = {(fault.code, label) for label in fault.related if isinstance(label, Origin)}
        is_first = self._seen_origins.isdisjoint(causes)
        self._seen_origins |= causes
        return is_first

    def _analyse_unit(self, roots: list[Operation]) -> Iterator[Diagnostic]:
        ops = walk(roots)
        well_formed = [op for op in ops if op not in self.malformed]
        faults = [fault for op in well_formed for fault in self.structure.flow_faults(op)]
        yield from faults
        is_sound = not faults and len(well_formed) == len(ops)
        context = Context(
            roots, ops, self._ops, self.scalars, self.spelling, self._filter.is_reported
        )
        # Some faults depend on what uses the op's results.
        pending = [op for op in ops if op in self._ops.unless_unused]
        live = set(pending)
        if pending and is_sound:
            from ptoas_check.validator.layout.driver import live_ops

            live = live_ops(context) - context.unreachable
        for op in pending:
            yield from self._ops.deferred(op, context.users.of_results(op), op in live)
        for analysis in _ANALYSES if is_sound else ():
            yield from analysis(context)
        self._ops.unchecked += context.unchecked
        self.unknown_addresses += context.unknown_addresses


def _connected_by_calls(functions: list[Operation]) -> Iterator[list[Operation]]:
    """Groups the functions that call each other. Each group is in source order."""
    neighbours: dict[Operation, list[Operation]] = {function: [] for function in functions}
    for callee in functions:
        for caller in (op for call in callee.callers for op in call.ancestors()):
            if caller in neighbours:
                neighbours[callee].append(caller)
                neighbours[caller].append(callee)
    grouped: set[Operation] = set()
    for function in functions:
        if function not in grouped:
            group = sorted(reachable([function], neighbours.__getitem__), key=lambda op: op.span)
            grouped.update(group)
            yield group
