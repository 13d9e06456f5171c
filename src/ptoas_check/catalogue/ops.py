"""The list of ops, and the page of one op."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence

from ptoas_check.catalogue.document import Block, Heading, Listing, Paragraph, Table, quoted
from ptoas_check.catalogue.op_text import statement
from ptoas_check.catalogue.programs import whole_program
from ptoas_check.catalogue.samples import legal_samples, target_for
from ptoas_check.catalogue.source import RulesSource
from ptoas_check.rules.table import Check, OpRule, Pattern, Rules, Signature, short_name
from ptoas_check.rules.versions import ANY_VERSION
from ptoas_check.validator.settings import Settings
from ptoas_check.validator.source import Source
from ptoas_check.validator.text import check_source


def every_op(rules: Rules) -> list[OpRule]:
    return [rule for rule in map(rules.op, rules.op_names) if rule]


def may_exist(op: OpRule, rules: Rules, ptoas: str) -> bool:
    return not {*op.versions, *op.unknown_in}.isdisjoint(rules.timeline.select(ptoas))


def op_list(ops: Iterable[OpRule], rules: Rules) -> Table:
    rows = [(f"`{short_name(op.name)}`", op.summary, ", ".join(_remarks(op, rules))) for op in ops]
    return Table(("Operation", "What it does", "Note"), rows)


def only_in(holds: Sequence[str], rules: Rules, unknown: Sequence[str] = ()) -> list[str]:
    """A remark such as `PTOAS 0.60, perhaps next`, or none if every version has the entry."""
    having = rules.timeline.named(holds)
    possible = [name for name in rules.timeline.named([*holds, *unknown]) if name not in having]
    if len(having) == len(rules.versions):
        return []
    return [f"PTOAS {', '.join([*having, *(f'perhaps {name}' for name in possible)])}"]


def op_page(op: OpRule, source: RulesSource, settings: Settings) -> Iterator[Block]:
    rules = source.rules
    remarks = "".join(f" ({remark})" for remark in _remarks(op, rules))
    yield Heading(f"`{short_name(op.name)}`")
    yield Paragraph(f"{op.summary[:1].upper()}{op.summary[1:]}{remarks}.")
    if examples := _examples(op, rules, settings):
        yield Listing(examples)
    if texts := [f"`{form}`" for form in op.assembly.forms if form.text]:
        yield Paragraph(f"Operands: {' or '.join(texts)}.")
    yield Paragraph(_effects(op))
    shared, *cases = source.definitions(op)
    yield from _signature(op.common, None, shared.bindings, rules)
    for case, definition in zip(op.cases, cases, strict=True):
        where = "".join(f" ({each})" for each in only_in(case.versions, rules, case.unknown_in))
        opening = f"When `{definition.when}`" if definition.when else "Otherwise"
        yield Paragraph(f"{opening}{where}:")
        yield from _signature(case, op.common, definition.bindings, rules)


def terms_in(ops: Iterable[OpRule], source: RulesSource) -> Table:
    """The names that the ops' conditions use, and those that these use in turn."""
    file = source.file
    meanings = {**file.constants, **file.sets, **file.terms}
    texts = [check.text for op in ops for each in op.signatures for check in each.checks]
    used: dict[str, str] = {}
    for text in texts:  # grows as it is read
        for name in re.findall(r"(?<![.'\w])\w+", text):
            if name in meanings and name not in used:
                members = source.rules.sets.get(name)
                used[name] = quoted(members or [meanings[name]])
                texts += [] if members else [str(meanings[name])]
    return Table(("Name", "Stands for"), [(f"`{name}`", used[name]) for name in sorted(used)])


def _restrictions(check: Check, rules: Rules) -> str:
    limits = (check.targets, check.surfaces, check.compilers, check.profiles)
    return "; ".join(
        [
            *only_in(check.versions, rules, check.unknown_in),
            *(", ".join(each) for each in limits if each),
        ]
    )


def _remarks(op: OpRule, rules: Rules) -> list[str]:
    remarks = ["legacy"] * op.legacy + ["counted as unchecked"] * bool(op.unchecked)
    return remarks + only_in(op.versions, rules, op.unknown_in)


def _effects(op: OpRule) -> str:
    if (effects := op.effects) is None:
        return "Its effects are not known."
    touched = {f"{access['effect']}s `{access['pointer']}`": None for access in effects.accesses}
    facts = [f"runs on `{effects.pipe}`"] * bool(effects.pipe) + [*touched]
    facts += [f"synchronises (`{effects.sync.kind}`)"] if effects.sync else []
    facts += [f"uses the `{effects.state}` state"] * bool(effects.state)
    return f"It {', '.join(facts) or 'has no effects'}."


def _examples(op: OpRule, rules: Rules, settings: Settings) -> list[str]:
    """Uses that pass a whole check: in every version if possible, else in one."""
    named = rules.timeline.named(op.versions)
    for version in (settings.ptoas,) if settings.names_release else (ANY_VERSION, *named):
        if rules.timeline.status(version, op.versions) != "holds":
            continue
        strict = Settings(ptoas=version, target=target_for(op), rules=settings.rules)
        texts = (statement(sample.instance) for sample in legal_samples(op, rules, strict))
        if clean := [text for text in texts if _is_clean(text, rules, strict)]:
            return sorted(clean, key=len)
    return []


def _is_clean(text: str, rules: Rules, settings: Settings) -> bool:
    source = Source("", whole_program([text], rules, settings.target))
    return not check_source(source, settings)[1].diagnostics


def _signature(
    signature: Signature, base: Signature | None, bindings: Sequence[str], rules: Rules
) -> Iterator[Block]:
    """What `signature` adds to `base`."""
    known = [*_parts(base), *_conditions(base, rules)] if base else []
    parts = [row for row in _parts(signature) if row not in known]
    yield Table(("Part", "Name", "Type or values"), parts)
    notes = [*bindings, *_narrowed(signature, base, rules)]
    notes += [
        f"The author chooses `{name}`"
        for name in signature.given
        if not base or name not in base.given
    ]
    if notes:
        yield Paragraph(". ".join(notes) + ".")
    conditions = [row for row in _conditions(signature, rules) if row not in known]
    yield Table(("Rule", "Stage", "Requires", "Only for"), conditions)


def _parts(signature: Signature) -> Iterator[tuple[str, ...]]:
    for role, pattern in signature.operands.items():
        yield _kind("operand", pattern), f"`{role}`", f"`{pattern.text}`"
    for name, (domain, optional) in signature.attributes.items():
        values = domain if isinstance(domain, str) else quoted(domain)
        yield "optional attribute" if optional else "attribute", f"`{name}`", values
    for role, pattern in signature.results.items():
        yield _kind("result", pattern), f"`{role}`", f"`{pattern.text}`"


def _kind(noun: str, pattern: Pattern) -> str:
    return f"{noun}s" if pattern.repeats else f"optional {noun}" if pattern.optional else noun


def _conditions(signature: Signature, rules: Rules) -> list[tuple[str, ...]]:
    rows = (
        (f"`{c.code}`", c.stage, f"`{c.text}`", _restrictions(c, rules)) for c in signature.checks
    )
    return list(dict.fromkeys(rows))


def _narrowed(signature: Signature, base: Signature | None, rules: Rules) -> Iterator[str]:
    """Spells out the element types that each variable may stand for, where that is not all."""
    patterns = (*signature.operands.values(), *signature.results.values())
    names = (name for each in patterns for field, name in each.variables if field == "element")
    for name in dict.fromkeys(names):
        by_version = _elements(signature, name, rules)
        if base and by_version == _elements(base, name, rules):
            continue
        for elements in dict.fromkeys(by_version.values()):
            versions = [version for version in by_version if by_version[version] == elements]
            where = "".join(f" in {each}" for each in only_in(versions, rules))
            refused = [element for element in rules.elements if element not in elements]
            if len(refused) > len(elements) > 0:
                yield f"`{name}`{where} is one of {quoted(elements)}"
            elif refused and elements:
                yield f"`{name}`{where} is any element type but {quoted(refused)}"


def _elements(signature: Signature, name: str, rules: Rules) -> dict[str, tuple[str, ...]]:
    checks = [
        check
        for check in signature.checks
        if set(check.reads) == {name}
        and check.stage != "hazard"
        and not (check.targets or check.surfaces)
    ]

    def is_legal(element: str, version: str) -> bool:
        bindings = {name: element, "version": version}
        return not any(version in c.versions and c.holds(bindings) is False for c in checks)

    return {
        v: tuple(e for e in rules.elements if is_legal(e, v))
        for v in rules.timeline.select(ANY_VERSION)
    }
