"""Builds and checks the ops of Python kernels, with call sites and in the author's spelling."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager

from ptoas_check.frontends.common.calls import Site
from ptoas_check.frontends.common.spelling import spelling_for
from ptoas_check.frontends.common.surface import surface_for
from ptoas_check.validator.checker import Checker
from ptoas_check.validator.diagnostics.messages import diagnostic
from ptoas_check.validator.diagnostics.model import Diagnostic
from ptoas_check.validator.ir import Block, Type, Value
from ptoas_check.validator.ir.builder import Builder
from ptoas_check.validator.settings import ANY_VERSION, PTO, Settings
from ptoas_check.validator.source import Sources


class Session:
    """The ops of one file or one kernel, in one language."""

    def __init__(self, settings: Settings, language: str, sources: Sources | None = None) -> None:
        self.rules = rules = settings.load_rules()
        self.surface = surface_for(rules, language)
        self.spelling = spelling_for(self.surface)
        self.checker = Checker(settings.with_release(self.surface.ptoas), self.spelling, sources)
        self.settings, self.builder = self.checker.settings, Builder()
        #: The rule sets whose functions the author may call. Ascend C is held to no release.
        self.versions = rules.timeline.select(
            self.settings.ptoas if settings.compiler == PTO else ANY_VERSION
        )
        self._recent: list[Diagnostic] = []
        self._intercepted: list[Diagnostic] | None = None

    def constant(self, value: Value) -> int | float | None:
        return self.checker.scalars.constant(value)

    def locate(self, site: Site) -> None:
        """The ops that are built next belong to this call."""
        builder = self.builder
        builder.span, builder.labels, builder.target = site.span, site.callers, site.target

    def build(self, name: str, operands: Mapping[str, Value], type: Type, **words: str) -> Value:
        """Builds and checks an op of one result that the frontend adds to the author's."""
        op = self.builder.create(name, operands, [type], words)
        self.report(self.checker.verify(op))
        return op.results[0]

    def add_type(self, value: Value, site: Site) -> None:
        faults = self.checker.declare(value, site.span)
        self.report(fault._replace(related=(*fault.related, *site.callers)) for fault in faults)

    def write(self, variable: Value, value: Value, site: Site) -> None:
        """Assigns a variable of the IR, whose type is fixed."""
        self.locate(site)
        if faults := self.checker.verify(self.builder.create("var.write", [variable, value])):
            self.report(faults)
            # A value of the right type keeps the enclosing loop from being at fault too.
            self.builder.write(variable, self.builder.unknown(variable.type, [value]))

    def assign(self, name: str, declared: Type | None, value: Value, site: Site) -> None:
        """Checks a value against a variable's type, and builds nothing."""
        with self.builder.inside(Block()):
            self.write(Value(declared, name), value, site)

    def fault(self, code: str, site: Site, given: str | None = None, **words: str) -> Diagnostic:
        """Makes a diagnostic for a call that builds no op. `words` may have a `help`."""
        fault = diagnostic(self.rules, code, site.span, *site.callers, given=given or "", **words)
        return fault._replace(value=words.get("value", "").strip("`") or None, given=given)

    def skip(self, site: Site, reason: str) -> None:
        self.checker.count(site.span, reason)

    def flush(self) -> list[Diagnostic]:
        """Returns the diagnostics found since the last flush."""
        recent, self._recent = self._recent, []
        return recent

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
        kept = self.checker.report(diagnostics)
        self._recent += kept
        return kept
