"""Requires one verdict, with the same errors, warnings and unchecked ops, from every layer."""

import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from pathlib import Path
from typing import NamedTuple

from ptoas_check.drift.cases import IR, DriftCase, languages_of
from ptoas_check.drift.layers import Layer, LayerVerdict
from ptoas_check.frontends.common.surface import surface_for
from ptoas_check.rules.table import OpRule, Rules, short_name
from ptoas_check.validator.settings import Settings


class Agreement(NamedTuple):
    #: How many programs each layer accepted (`True`) and refused (`False`).
    counts: Counter[tuple[str, bool]]
    drifts: list[str]


def verdicts(
    cases: Iterable[DriftCase], layers: Sequence[Layer], settings: Settings
) -> Iterator[tuple[DriftCase, dict[str, LayerVerdict]]]:
    """Each case with the verdict of every layer that it reaches, by the layer's name."""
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


def agreement(cases: Iterable[DriftCase], layers: Sequence[Layer], settings: Settings) -> Agreement:
    result = Agreement(Counter(), [])
    rules, by_name = settings.load_rules(), {layer.name: layer for layer in layers}
    for case, given in verdicts(cases, layers, settings):
        result.counts.update((name, not verdict.errors) for name, verdict in given.items())
        (first, expected), *others = given.items()
        dissent = "".join(
            f"; the {name} {verdict}"
            for name, verdict in others
            if not _agrees(by_name[name], verdict, expected, case, rules)
        )
        if dissent:
            result.drifts.append(f"{case.title}: the {first} {expected}{dissent}")
    return result


def _agrees(
    layer: Layer, verdict: LayerVerdict, expected: LayerVerdict, case: DriftCase, rules: Rules
) -> bool:
    errors = verdict.errors
    if layer.lowers:  # it leaves warnings and counts to the IR checker
        return _backend_agrees(errors, expected.errors, case, rules)
    if not (layer.traces and errors):
        return verdict == expected
    by_frontend = all(rules.rule(code).stage == "trace" for code in errors)
    # The rules do not cover which tiles a frontend can allocate.
    is_excused = case.versions_differ or "!pto.tile_buf" in case.texts[IR]
    return is_excused if by_frontend else errors <= expected.errors


def _backend_agrees(errors: Set[str], expected: Set[str], case: DriftCase, rules: Rules) -> bool:
    """Whether `lower` agrees. It may lack a limit of PTOAS, or a feature of only some versions."""
    if errors == expected or (expected and not any(map(rules.may_be_waived, expected))):
        return errors == expected
    is_optional = expected or case.versions_differ or case.compiler_made or not case.encodable
    return not errors or bool(is_optional and errors == {"not-implemented"})


def missing_programs(
    ops: Iterable[OpRule], cases: Sequence[DriftCase], rules: Rules
) -> Iterator[str]:
    """Names each op and language without a program, since nothing was compared for it."""
    for op in ops:
        if not (own := [case for case in cases if case.op == op.name]):
            yield f"no legal use of `{short_name(op.name)}` was found"
        for language in languages_of(op, rules) if own else ():
            # Such as an op that the language has only in some versions.
            has_own_rules = all(language in case.with_own_rules for case in own if case.is_legal)
            if not (has_own_rules or any(language in case.texts for case in own)):
                title = surface_for(rules, language).title
                yield f"no use of `{short_name(op.name)}` could be written in {title}"
