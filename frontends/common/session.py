"""A checker for Python kernels. It knows call sites, and uses the author's spelling."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from ptoas_check.frontends.common.calls import Site
from ptoas_check.frontends.common.spelling import spelling_for
from ptoas_check.frontends.common.surface import surface_for
from ptoas_check.frontends.common.syntax import Origin
from ptoas_check.validator.checker import Checker
from ptoas_check.validator.diagnostics.messages import diagnostic
from ptoas_check.validator.diagnostics.model import Diagnostic
from ptoas_check.validator.ir.builder import Builder
from ptoas_check.validator.ir.core import Block, Operation, Value
from ptoas_check.validator.ir.types import Type
from ptoas_check.validator.settings import ANY_VERSION, PTO, Settings
from ptoas_check.validator.source import Sources
from ptoas_check.validator.verify.ops import OpChecker


class Session(Checker):
    """Checks the ops of one file or one kernel, in one language."""

    def __init__(self, settings: Settings, language: str, sources: Sources | None = None) -> None:
        rules = settings.load_rules()
        self.surface = surface_for(rules, language)
        settings = settings.with_release(self.surface.ptoas)
        super().__init__(settings, spelling_for(rules, language), sources)
        #: The rule sets whose functions the author may call. Ascend C is held to no release.
        self.versions = rules.timeline.select(
            settings.ptoas if settings.compiler == PTO else ANY_VERSION
        )
        self._recent: list[Diagnostic] = []
        self._intercepted: list[Diagnostic] | None = None
        self._reported_origins: set[tuple[str, Origin]] = set()

    def locate(self, site: Site) -> None:
        """The ops that are built next belong to this call."""
        builder = self.builder
        builder.span, builder.labels, builder.target = site.span, site.callers, site.target

    def add(self, op: Operation, site: Site, names: Sequence[str | None]) -> None:
        """Checks an op. Diagnostics call the operands by `names`, as the author does there."""
        op.labels, op.target, op.operand_names = site.callers, site.target, names
        self.report(self.verify(self.builder.insert(op)))

    def build(self, name: str, operands: Mapping[str, Value], type: Type, **words: str) -> Value:
        """Builds and checks an op of one result that the frontend adds to the author's."""
        op = self.builder.create(name, operands, [type], words)
        self.report(self.verify(op))
        return op.results[0]

    def faults_of(self, op: Operation) -> list[Diagnostic]:
        """The diagnostics that an op would get if it were built and used."""
        scratch = OpChecker(self.settings, self.spelling)
        return [*scratch.check(op, self.scalars), *scratch.deferred(op)]

    def add_type(self, value: Value, site: Site) -> None:
        faults = self.declare(value, site.span)
        self.report(found._replace(related=(*found.related, *site.callers)) for found in faults)

    def write(self, variable: Value, value: Value, site: Site) -> None:
        """Assigns a variable of the IR, whose type is fixed."""
        self.locate(site)
        if faults := self.verify(self.builder.create("var.write", [variable, value])):
            self.report(faults)
            # A value of the right type keeps the enclosing loop from being at fault too.
            self.builder.write(variable, self.builder.opaque([value], [variable.type]).results[0])

    def assign(self, name: str, declared: Type | None, value: Value, site: Site) -> None:
        """Checks a value against a variable's type, and builds nothing."""
        with self.builder.inside(Block()):
            self.write(Value(declared, name), value, site)

    def fault(self, code: str, site: Site, given: str | None = None, **words: str) -> Diagnostic:
        """Makes a diagnostic for a call that builds no op."""
        found = diagnostic(self.rules, code, site.span, given=given or "", **words)
        value = words.get("value", "").strip("`") or None
        return found._replace(value=value, given=given, related=site.callers)

    def skip(self, site: Site, reason: str) -> None:
        self.count(site.span, reason)

    def analyse_block(self, block: Block) -> list[Diagnostic]:
        """The faults between the ops of one kernel, where a file has several."""
        shared, self.builder = self.builder, Builder(block)
        try:
            return list(self.analyse_built())
        finally:
            self.builder = shared

    def flush(self, deliver: Callable[[list[Diagnostic]], None]) -> None:
        """Passes on the diagnostics found since the last flush."""
        __tracebackhide__ = True
        recent, self._recent = self._recent, []
        deliver(recent)

    @contextmanager
    def intercepting(self) -> Iterator[list[Diagnostic]]:
        """Collects what is reported meanwhile, for the caller to change and report itself."""
        outer, self._intercepted = self._intercepted, []
        try:
            yield self._intercepted
        finally:
            self._intercepted = outer

    def report(self, diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
        if self._intercepted is not None:
            self._intercepted += diagnostics
            return []
        kept = super().report(filter(self._is_first_of_its_origin, diagnostics))
        self._recent += kept
        return kept

    def _is_first_of_its_origin(self, found: Diagnostic) -> bool:
        """Keeps one error for each wrong constant, however many values it reaches."""
        causes = {(found.code, label) for label in found.related if isinstance(label, Origin)}
        is_first = self._reported_origins.isdisjoint(causes)
        self._reported_origins |= causes
        return is_first
