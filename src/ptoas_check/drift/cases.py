"""Makes legal and illegal programs for every op, from the rules alone."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ptoas_check.catalogue.op_text import Instance, constant, statement
from ptoas_check.catalogue.programs import whole_program
from ptoas_check.catalogue.samples import legal_samples, target_for
from ptoas_check.drift.writer import write_kernel
from ptoas_check.frontends.common.surface import LANGUAGES
from ptoas_check.rules.table import OpRule
from ptoas_check.validator.settings import ANY_VERSION, Settings
from ptoas_check.validator.source import Source
from ptoas_check.validator.text import check_program
from ptoas_check.validator.verify.match import Operand, Query
from ptoas_check.validator.verify.verifier import OpVerifier

IR = "ir"


class Case(NamedTuple):
    """One op between loads and stores."""

    op: str
    #: The op, in shorthand IR.
    statement: str
    #: The whole program in IR, and in each language that can say the same.
    texts: dict[str, str]
    #: Whether some versions refuse it and others do not.
    disputed: bool
    #: Whether it has a legacy op or a layout, as the compiler's own passes write them.
    compiler_made: bool


def cases_for(ops: Iterable[OpRule], settings: Settings, thorough: bool = False) -> Iterator[Case]:
    """Each op's legal uses, and what a change to one part makes of them.

    Of the changes to one part that meet the same faults only the first is kept, unless `thorough`.
    """
    rules = settings.load_rules()
    for op in ops:
        aimed = settings._replace(target=target_for(op))
        judges = {language: OpVerifier(rules, aimed, language) for language in (IR, *LANGUAGES)}
        seen: set[object] = set()
        for change, instance in _instances(op, aimed):
            if (text := statement(instance)) in seen:
                continue
            seen.add(text)
            faults = _faults(judges[IR], instance)
            if (change, faults) in seen and not thorough:
                continue
            seen.add((change, faults))
            # Some rules hold in one language alone.
            alike = [each for each in LANGUAGES if _faults(judges[each], instance) == faults]
            yield case_of(op.name, text, aimed, alike)


def case_of(op: str, text: str, settings: Settings, languages: Iterable[str] = LANGUAGES) -> Case:
    rules = settings.load_rules()
    texts = {IR: whole_program([text], rules, settings.target)}
    program, report = check_program(Source("", texts[IR]), settings._replace(ptoas=ANY_VERSION))
    records = [record for record in program.walk() if rules.op(record.name)]
    for language in languages:
        if kernel := write_kernel(records, language, settings):
            texts[language] = kernel
    types = (value.type for record in records for value in (*record.operands, *record.results))
    is_legacy = (rule := rules.op(op)) is not None and rule.legacy
    return Case(
        op,
        text,
        texts,
        disputed=any(found.versions for found in report.diagnostics),
        compiler_made=is_legacy or any(type and type.is_laid_out for type in types),
    )


def _instances(op: OpRule, settings: Settings) -> Iterator[tuple[object, Instance]]:
    """Each with the part that was changed. An op that never lowers starts from a verified use."""
    rules = settings.load_rules()
    versions = [each for each in op.versions if settings.ptoas in (ANY_VERSION, each)]
    for version in versions or op.versions:
        pinned = settings._replace(ptoas=version)
        samples = legal_samples(op, rules, pinned) or legal_samples(
            op, rules, pinned._replace(stage="verifier")
        )
        for shape, choice, instance in samples:
            yield statement(instance), instance
            # An op that the chosen version lacks is refused whatever its parts.
            for part, value in shape.changes() if versions else ():
                if changed := shape.instance({**choice, part: value}):
                    yield (instance.form and instance.form.text, part), changed


def _faults(judge: OpVerifier, op: Instance) -> frozenset[tuple[str, str]]:
    roles = tuple(role for role, _ in op.operands)
    operands = tuple(Operand(type, constant(op, role, type)) for role, type in op.operands)
    results = tuple(type for _, type in op.results)
    question = Query(roles, operands, op.attributes, results, True, judge.settings.target)
    of_op = (
        (fault.finding.code, fault.severity) for fault in judge.verdict(op.rule, question).faults
    )
    types = (type for _, type in (*op.operands, *op.results))
    of_types = ((found.code, "error") for type in types for found in judge.type_faults(type))
    return frozenset((*of_op, *of_types))
