"""Requires one verdict, with one set of codes, from every layer."""

from __future__ import annotations

import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ptoas_check.backend.limits import may_be_waived
from ptoas_check.drift.cases import IR, Case
from ptoas_check.drift.layers import Layer, Verdict
from ptoas_check.frontends.common.surface import LANGUAGES, surface_for
from ptoas_check.rules.table import VMI_PREFIX, OpRule, Rules, short_name
from ptoas_check.validator.settings import Settings


class Agreement(NamedTuple):
    #: How many programs each layer accepted (`True`) and refused (`False`).
    counts: Counter[tuple[str, bool]]
    drifts: list[str]


def verdicts(
    cases: Iterable[Case], layers: Sequence[Layer], settings: Settings
) -> Iterator[tuple[Case, dict[str, Verdict]]]:
    """Of each layer that the case reaches, by its name."""
    with tempfile.TemporaryDirectory(prefix="ptoas-check-drift-") as folder:
        for number, case in enumerate(cases):
            paths = {}
            for language, text in case.texts.items():
                suffix = "pto" if language == IR else "py"
                paths[language] = Path(folder, f"{language}_{number}.{suffix}")
                paths[language].write_text(text, encoding="utf-8")
            asked = (layer for layer in layers if layer.language in paths)
            given = {layer.name: layer.check(paths[layer.language], settings) for layer in asked}
            yield case, {name: verdict for name, verdict in given.items() if verdict is not None}


def agreement(cases: Iterable[Case], layers: Sequence[Layer], settings: Settings) -> Agreement:
    found = Agreement(Counter(), [])
    rules, by_name = settings.load_rules(), {layer.name: layer for layer in layers}
    for case, given in verdicts(cases, layers, settings):
        found.counts.update((name, not verdict) for name, verdict in given.items())
        (first, expected), *others = given.items()
        odd = "".join(
            f"; the {name} {said(verdict)}"
            for name, verdict in others
            if not _agrees(by_name[name], verdict, expected, case, rules)
        )
        if odd:
            found.drifts.append(f"{case.title}: the {first} {said(expected)}{odd}")
    return found


def _agrees(layer: Layer, verdict: Verdict, expected: Verdict, case: Case, rules: Rules) -> bool:
    if layer.lowers and verdict != expected:
        # It lacks some limits of PTOAS, and must lower what an author writes and PTOAS compiles.
        may_fail = bool(expected) or case.disputed or case.compiler_made or not case.encodable
        is_tried = not expected or any(may_be_waived(code, rules) for code in expected)
        return is_tried and (not verdict or (may_fail and verdict == {"not-implemented"}))
    if not (layer.traces and verdict):
        return verdict == expected
    by_frontend = all(rules.rule(code).stage == "trace" for code in verdict)
    # The rules do not cover which tiles a frontend can allocate.
    is_excused = case.disputed or not case.op.startswith(VMI_PREFIX)
    return is_excused if by_frontend else verdict <= expected


def said(verdict: Verdict) -> str:
    return f"gives {', '.join(sorted(verdict))}" if verdict else "accepts it"


def untried(ops: Iterable[OpRule], cases: Sequence[Case], rules: Rules) -> Iterator[str]:
    """An op that no program could be written for would agree with anything."""
    tried = {(case.op, language) for case in cases for language in case.texts}
    for op in ops:
        if (op.name, IR) not in tried:
            yield f"no legal use of `{short_name(op.name)}` was found"
            continue
        for language in LANGUAGES:
            surface = surface_for(rules, language)
            if not surface.function_for(op.name) or (op.name, language) in tried:
                continue
            # Such as an op that the language has only in some versions.
            if not all(
                language in case.own_rules for case in cases if case.op == op.name and case.is_legal
            ):
                yield f"no use of `{short_name(op.name)}` could be written in {surface.title}"
