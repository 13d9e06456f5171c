"""Makes legal and illegal programs for every op, from the rules alone."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ptoas_check.backend.errors import Fault
from ptoas_check.backend.target.encodings import element_named
from ptoas_check.catalogue.op_text import Instance, statement
from ptoas_check.catalogue.programs import SampleKernel
from ptoas_check.catalogue.samples import legal_samples, target_for
from ptoas_check.drift.nesting import NESTINGS, nest
from ptoas_check.drift.physical import PhysicalKernel
from ptoas_check.drift.writer import write_kernel
from ptoas_check.frontends.common.surface import LANGUAGES, OFFSET, surface_for
from ptoas_check.rules.syntax import Form
from ptoas_check.rules.table import OpRule, Rules
from ptoas_check.rules.versions import ANY_VERSION
from ptoas_check.validator.diagnostics.model import Report
from ptoas_check.validator.ir import Program
from ptoas_check.validator.ir.printer import print_program
from ptoas_check.validator.settings import Settings
from ptoas_check.validator.source import Source
from ptoas_check.validator.text import check_source
from ptoas_check.validator.verify.verifier import OpVerifier

IR = "ir"


class DriftCase(NamedTuple):
    """One op between loads and stores."""

    op: str
    #: The op in shorthand IR, and the control flow that it stands in.
    title: str
    #: The whole program in IR, and in each language that can say the same.
    texts: dict[str, str]
    is_legal: bool
    #: Whether some versions refuse the program and others do not.
    versions_differ: bool
    #: Whether the program has a legacy op or a layout, as the compiler's own passes write them.
    compiler_made: bool
    #: Whether the rules say how each of the program's element types is encoded.
    encodable: bool
    #: The languages that are left out because a rule of their own applies.
    with_own_rules: frozenset[str] = frozenset()


def cases_for(
    ops: Iterable[OpRule], settings: Settings, thorough: bool = False
) -> Iterator[DriftCase]:
    """Each op's legal uses, their mutations in one part, and some of both in control flow.

    One legal and one illegal use of each VMI op are nested: in one way, or in all if `thorough`.
    """
    for number, op in enumerate(ops):
        targeted = settings._replace(target=target_for(op))
        cases = list(_straight_line_cases(op, targeted, thorough))
        yield from cases
        legal = [case for case in cases if case.is_legal]
        illegal = [case for case in reversed(cases) if not case.is_legal]
        groups = filter(None, (legal, illegal)) if op.is_logical else ()
        for turn, group in enumerate(groups, number):
            case = max(group, key=lambda candidate: len(candidate.texts))
            for place in NESTINGS if thorough else [list(NESTINGS)[turn % len(NESTINGS)]]:
                yield nested(case, place, targeted)


def _straight_line_cases(op: OpRule, settings: Settings, thorough: bool) -> Iterator[DriftCase]:
    """Yields the cases. Unless `thorough`, each kind of mutation is written once per language."""
    rules = settings.load_rules()
    verifiers = {language: OpVerifier(rules, settings, language) for language in (IR, *LANGUAGES)}
    languages = list(languages_of(op, rules))
    # For each changed part and its faults, the languages that have no program yet.
    wanted: dict[object, set[str]] = defaultdict(lambda: {IR, *languages})
    for text, (part, instance) in _instances(op, settings).items():
        faults = _faults(verifiers[IR], instance)
        if not (thorough or wanted[part, faults]):
            continue
        # Some rules hold in one language alone.
        alike = [name for name in languages if _faults(verifiers[name], instance) == faults]
        case = case_of(op.name, text, settings, alike)
        if thorough or not wanted[part, faults].isdisjoint(case.texts):
            yield case._replace(with_own_rules=frozenset(LANGUAGES).difference(alike))
        wanted[part, faults] -= case.texts.keys()


def languages_of(op: OpRule, rules: Rules) -> Iterator[str]:
    """The languages with a function that takes the op's operands as they are."""
    needed = {role for role, pattern in op.common.operands.items() if not pattern.optional}
    # No sample finds the words of an attribute that only a language restricts.
    free = {name for name, (kind, _) in op.common.attributes.items() if kind == "text"}
    free -= {name for check in op.common.checks for name in check.reads}
    for language in LANGUAGES:
        for function in surface_for(rules, language).functions_for(op.name):
            taken = {role for parameter in function.parameters for role in parameter.roles}
            fits = needed <= {OFFSET, *taken} - function.words.keys()
            if op.is_logical or (fits and free.isdisjoint(function.closed)):
                yield language
                break


def case_of(
    op: str, text: str, settings: Settings, languages: Iterable[str] = LANGUAGES
) -> DriftCase:
    rule = (rules := settings.load_rules()).ops[op]
    kernel = (SampleKernel if rule.is_logical else PhysicalKernel)([text], rules)
    program, report = _checked(whole := kernel.text(settings.target), settings)
    ops = [inner for inner in program.walk() if rules.op(inner.name)]
    values = (value for inner in ops for value in (*inner.operands, *inner.results))
    types = [value.type for value in values if value.type]
    return DriftCase(
        op,
        f"`{text}`",
        {IR: whole, **_kernels(program, languages, settings)},
        is_legal=report.ok,
        versions_differ=any(fault.versions for fault in report.diagnostics),
        compiler_made=rule.legacy or any(type.is_laid_out for type in types),
        encodable=all(_is_encodable(type.element, rules) for type in types if type.element),
    )


def nested(case: DriftCase, place: str, settings: Settings) -> DriftCase:
    """The same op and stores, in the control flow that `place` names."""
    rules, (program, _) = settings.load_rules(), _checked(case.texts[IR], settings)
    nest(next(op for op in program.walk() if op.name == case.op), NESTINGS[place], case.is_legal)
    whole = print_program(program, rules)
    return case._replace(
        title=f"{case.title} {place}",
        texts={IR: whole, **_kernels(program, list(case.texts)[1:], settings)},
        versions_differ=any(fault.versions for fault in _checked(whole, settings)[1].diagnostics),
    )


def _is_encodable(element: str, rules: Rules) -> bool:
    try:
        element_named(element, rules)
    except Fault:
        return False
    return True


def _checked(text: str, settings: Settings) -> tuple[Program, Report]:
    return check_source(Source("", text), settings._replace(ptoas=ANY_VERSION))


def _kernels(program: Program, languages: Iterable[str], settings: Settings) -> dict[str, str]:
    texts = {name: write_kernel(program.functions[0], name, settings) for name in languages}
    return {language: text for language, text in texts.items() if text}


def _instances(op: OpRule, settings: Settings) -> dict[str, tuple[object, Instance]]:
    """Legal uses and their mutations by their text, each with a key for the part that was changed.

    For an op that never lowers, a use that the verifier takes counts as legal.
    """
    rules, legal = settings.load_rules(), set[str]()
    instances: dict[str, tuple[object, Instance]] = {}
    versions = rules.timeline.named(op.versions)
    op_exists = rules.timeline.status(settings.ptoas, op.versions) != "absent"
    for version in [settings.ptoas] if op_exists and settings.names_release else versions:
        pinned = settings._replace(ptoas=version)
        samples = legal_samples(op, rules, pinned) or legal_samples(
            op, rules, pinned._replace(stage="verifier")
        )
        for shape, choice, instance in samples:
            if (text := statement(instance)) in legal:
                continue
            legal.add(text)
            instances[text] = text, instance
            # An op that the chosen version lacks is refused whatever its parts.
            for part, value in shape.changes() if op_exists else ():
                changed = shape.instance({**choice, part: value})
                if changed and not _reads_as_another_form(changed):
                    instances.setdefault(statement(changed), ((str(instance.form), part), changed))
    return instances


def _reads_as_another_form(op: Instance) -> bool:
    """Whether an attribute, such as `group`, would make the parser choose another form."""
    rivals = [form for form in op.rule.assembly.forms if form.selector in op.attributes]
    return bool(op.form and not op.form.selector and _shape(op.form) in map(_shape, rivals))


def _shape(form: Form) -> str:
    return re.sub(r"%\w+", "%", form.text)


def _faults(verifier: OpVerifier, op: Instance) -> frozenset[tuple[str, str]]:
    faults = op.verdict(verifier, with_constants=True).faults
    of_op = ((fault.finding.code, fault.severity) for fault in faults)
    types = (type for _, type in (*op.operands, *op.results))
    of_types = ((fault.code, "error") for type in types for fault in verifier.type_faults(type))
    return frozenset((*of_op, *of_types))
