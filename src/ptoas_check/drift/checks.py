"""Runs the drift checks, one after another."""

from collections.abc import Iterator, Sequence
from importlib.util import find_spec

from ptoas_check.catalogue.generated import stale_files
from ptoas_check.drift.agreement import agreement, missing_programs
from ptoas_check.drift.cases import cases_for
from ptoas_check.drift.frontends import differences
from ptoas_check.drift.layers import LAYERS
from ptoas_check.drift.upstream import disagreements
from ptoas_check.frontends.common.surface import LANGUAGES, surface_for
from ptoas_check.rules.table import VMI_PREFIX, OpRule
from ptoas_check.validator.settings import Settings


def outcomes(
    ops: Sequence[OpRule], settings: Settings, thorough: bool = False, ptoas: str | None = None
) -> Iterator[tuple[str, Sequence[str] | None]]:
    """Yields what each check compares, and the differences; `None` if the check is skipped."""
    # A silenced rule could hide a drift, and each language would choose its own default releases.
    settings = Settings(settings.profile, settings.with_release().ptoas, rules=settings.rules)
    rules = settings.load_rules()
    stale = [f"{path} is stale; run `python -m ptoas_check.catalogue`" for path in stale_files()]
    yield "the generated files", stale
    for language in LANGUAGES:
        title = surface_for(rules, language).title
        if find_spec(language):
            yield f"the ops, arguments and dtypes of {title}", differences(rules, language)
        else:
            yield f"{title} is not installed, so its run-time checks are left out", None
    cases = list(cases_for(ops, settings, thorough))
    yield f"{len(cases)} programs for {len(ops)} ops", list(missing_programs(ops, cases, rules))
    layers = [layer for layer in LAYERS if layer.is_available]
    counts, drifts = agreement(cases, layers, settings)
    subject = "one verdict from every layer"
    for name in (layer.name for layer in layers):
        subject += f"\n{name}: {counts[name, True]} accepted, {counts[name, False]} refused"
    yield subject, drifts
    if ptoas:
        # The other ops need a whole kernel around them.
        cases = [case for case in cases if case.op.startswith(VMI_PREFIX)]
        yield f"{len(cases)} programs through {ptoas}", [*disagreements(cases, ptoas, settings)]
