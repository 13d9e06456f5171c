"""Runs the drift checks, one after another."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from typing import NamedTuple

from ptoas_check.catalogue.generated import stale_files
from ptoas_check.drift import upstream
from ptoas_check.drift.agreement import agreement, missing_programs
from ptoas_check.drift.cases import cases_for
from ptoas_check.drift.frontends import differences
from ptoas_check.drift.layers import LAYERS
from ptoas_check.frontends.common.surface import LANGUAGES, surface_for
from ptoas_check.rules.table import OpRule
from ptoas_check.validator.settings import Settings


class DriftOutcome(NamedTuple):
    """What was compared, and the differences found; `None` if the check was skipped."""

    subject: str
    drifts: Sequence[str] | None


def outcomes(
    ops: Sequence[OpRule], settings: Settings, thorough: bool = False, ptoas: str | None = None
) -> Iterator[DriftOutcome]:
    rules = settings.load_rules()
    stale = [f"{path} is stale; run `python -m ptoas_check.catalogue`" for path in stale_files()]
    yield DriftOutcome("the generated files", stale)
    for language in LANGUAGES:
        title = surface_for(rules, language).title
        if find_spec(language):
            yield DriftOutcome(
                f"the ops, arguments and dtypes of {title}", differences(rules, language)
            )
        else:
            yield DriftOutcome(
                f"{title} is not installed, so its run-time checks are left out", None
            )
    cases = list(cases_for(ops, settings, thorough))
    yield DriftOutcome(
        f"{len(cases)} programs for {len(ops)} ops", list(missing_programs(ops, cases, rules))
    )
    layers = [layer for layer in LAYERS if layer.is_available]
    counts, drifts = agreement(cases, layers, settings)
    tally = (
        f"\n  {name}: {counts[name, True]} accepted, {counts[name, False]} refused"
        for name, *_ in layers
    )
    yield DriftOutcome(f"one verdict from every layer{''.join(tally)}", drifts)
    if ptoas:
        cases = upstream.for_ptoas(cases)
        refusals = list(upstream.disagreements(cases, ptoas, settings))
        yield DriftOutcome(f"{len(cases)} programs through {ptoas}", refusals)
