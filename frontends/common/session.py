"""The engine, as Python kernels need it: with call sites, and with code that may be dead."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from ptoas_check.frontends.common.calls import Site
from ptoas_check.frontends.common.spelling import spelling_for
from ptoas_check.frontends.common.surface import surface_for
from ptoas_check.validator.checker import Checker
from ptoas_check.validator.diagnostics.messages import diagnostic
from ptoas_check.validator.diagnostics.model import Diagnostic, Label, Unchecked, in_source_order
from ptoas_check.validator.ir.core import Operation, Value
from ptoas_check.validator.ir.types import Type
from ptoas_check.validator.settings import ANY_VERSION, Settings
from ptoas_check.validator.source import Sources

Amendment = Callable[[Diagnostic], Diagnostic]


class Session(Checker):
    """Checks the ops of one file or one kernel, in one language.

    A fault at a site under a path condition is only a warning, and it cannot cause a fault elsewhere.
    """

    def __init__(self, settings: Settings, language: str, sources: Sources | None = None) -> None:
        rules = settings.load_rules()
        self.surface = surface_for(rules, language)
        self.spelling = spelling_for(rules, language)
        self.versions = [*rules.versions] if settings.ptoas == ANY_VERSION else [settings.ptoas]
        super().__init__(settings, self.spelling, sources)
        self.used: set[Value] = set()
        self._recent: list[Diagnostic] = []
        self._amendments: list[Amendment] = []
        self._conditions: set[Label] = set()
        self._made_under: dict[Value, Label] = {}
        self._conditional: list[tuple[Label, Diagnostic]] = []

    def add(self, op: Operation, site: Site, names: Sequence[str | None]) -> None:
        """Checks an op. Its diagnostics call the operands by `names`, as its author does there."""
        self.used.update(op.operands)
        op.labels, op.target = self._labels(site), site.target
        if site.condition:
            op.operands = [self._detached(value, site.condition) for value in op.operands]
        usual = [value.name for value in op.operands]
        for value, name in zip(op.operands, names, strict=True):
            value.name = name or value.name
        self.report(self.verify(self.builder.insert(op)))
        for value, name in zip(op.operands, usual, strict=True):
            value.name = name or value.name
        if site.condition:
            self._made_under.update(dict.fromkeys(op.results, site.condition))

    def add_type(self, value: Value, site: Site) -> None:
        labels = self._labels(site)
        with self.amending(lambda found: found._replace(related=(*found.related, *labels))):
            self.report(self.declare(value, site.span))

    def refuse(self, code: str, site: Site, given: str | None = None, **words: str) -> None:
        """Reports a fault that no op record can show."""
        found = diagnostic(self.rules, code, site.span, given=given or "", **words)
        value = words.get("value", "").strip("`") or None
        self.report([found._replace(value=value, given=given, related=self._labels(site))])

    def assign(self, name: str, declared: Type | None, value: Value, site: Site) -> None:
        """Checks a value that goes into a variable of fixed type, where no op record shows it."""
        self.keep(value)
        given = value.type
        if given is None or declared is None or self.is_illegal(given) or self.is_illegal(declared):
            return
        parts = zip(given[:3], declared[:3], strict=True)
        if any(None not in pair and pair[0] != pair[1] for pair in parts):
            held, spelt = self.spelling.type(declared), self.spelling.type(given)
            help = f"assign it a {held}, or use another variable"
            with self.amending(lambda found: found._replace(expected=(held,), help=help)):
                self.refuse("type-mismatch", site, held, value=f"`{name}`", other_given=spelt)

    def skip(self, site: Site, reason: str) -> None:
        self.unchecked.append(Unchecked(site.span, reason))

    def hand_over(self, deliver: Callable[[list[Diagnostic]], None]) -> None:
        """Delivers what has been found since the last time, for a guard that stops at a fault."""
        __tracebackhide__ = True
        recent, self._recent = self._recent, []
        deliver(recent)

    @contextmanager
    def amending(self, amendment: Amendment) -> Iterator[None]:
        """Changes each diagnostic that is reported meanwhile."""
        self._amendments.append(amendment)
        try:
            yield
        finally:
            self._amendments.pop()

    def report(self, diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
        certain = []
        for found in diagnostics:
            for amend in self._amendments:
                found = amend(found)
            if condition := next(
                (label for label in found.related if label in self._conditions), None
            ):
                self._conditional.append((condition, found))
            else:
                certain.append(found)
        kept = super().report(certain)
        self._recent += kept
        return kept

    def finish(self) -> tuple[Diagnostic, ...]:
        certain = super().finish()
        return in_source_order([*certain, *super().report(self._warnings(certain))])

    def _warnings(self, certain: Sequence[Diagnostic]) -> Iterator[Diagnostic]:
        """The conditional faults, less those that another diagnostic already tells of."""
        places = {(found.code, found.span) for found in certain}
        causes: set[object] = {(found.code, found.detail, found.help) for found in certain}
        for condition, found in self._conditional:
            cause = (found.code, found.detail, found.help)
            # An illegal type spreads, so only the first value that has it is news.
            repeated = self._is_of_type(found) and (cause in causes or (condition, cause) in causes)
            causes.add((condition, cause))
            if not repeated and (found.code, found.span) not in places:
                places.add((found.code, found.span))
                yield found._replace(severity="warning")

    def _is_of_type(self, found: Diagnostic) -> bool:
        rule = self.rules.type("vreg")
        return rule is not None and any(check.code == found.code for check in rule.checks)

    def _labels(self, site: Site) -> tuple[Label, ...]:
        if site.condition is None:
            return site.callers
        self._conditions.add(site.condition)
        return (*site.callers, site.condition)

    def _detached(self, value: Value, condition: Label) -> Value:
        """What a conditional op asks of a value must not count against the value's other users."""
        if value.producer is None or self._made_under.get(value) == condition:
            return value
        self.keep(value)
        return Value(value.type, value.name, constant=value.constant, origin=value.origin)
