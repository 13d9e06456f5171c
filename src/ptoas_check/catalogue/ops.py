"""The list of ops, and the page of one op."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from ptoas_check.api import check_text
from ptoas_check.catalogue.document import Block, Heading, Listing, Table, quoted
from ptoas_check.catalogue.op_text import statement
from ptoas_check.catalogue.programs import whole_program
from ptoas_check.catalogue.samples import legal_samples, target_for
from ptoas_check.rules.table import Check, OpRule, Pattern, Rules, Signature, short_name
from ptoas_check.rules.versions import ANY_VERSION
from ptoas_check.validator.settings import Settings

#: The condition of a case that states none.
OTHERWISE = "True"
_Row = tuple[str, ...]


def may_exist(op: OpRule, rules: Rules, ptoas: str) -> bool:
    return not {*op.versions, *op.unknown_in}.isdisjoint(rules.timeline.select(ptoas))


def checks_of(op: OpRule) -> list[Check]:
    return [check for signature in op.signatures for check in signature.checks]


def op_list(ops: Iterable[OpRule], rules: Rules) -> Table:
    rows = [(f"`{short_name(op.name)}`", op.summary, ", ".join(_remarks(op, rules))) for op in ops]
    return Table(("Operation", "What it does", "Note"), rows)


def only_in(rules: Rules, holds: Sequence[str], unknown: Sequence[str]) -> str:
    """A remark such as `PTOAS 0.60 to 0.66, perhaps 0.67`; empty if every release has the entry."""
    timeline, spans = rules.timeline, defaultdict[str, list[str]](list)
    for status, run in groupby(timeline.points, lambda name: timeline.status(name, holds, unknown)):
        first, *rest = run
        spans[status].append(f"{first} to {rest[-1]}" if rest else first)
    if list(spans) == ["holds"]:
        return ""
    possible = [f"perhaps {span}" for span in spans["unknown"]]
    return f"PTOAS {', '.join(spans['holds'] + possible)}"


def scopes_of(check: Check) -> list[str]:
    """The targets, languages, compilers and profiles that a check is confined to."""
    limits = (check.targets, check.surfaces, check.compilers, check.profiles)
    return [", ".join(names) for names in limits if names]


def op_page(op: OpRule, settings: Settings) -> Iterator[Block]:
    rules = settings.load_rules()
    remarks = "".join(f" ({remark})" for remark in _remarks(op, rules))
    yield Heading(f"`{short_name(op.name)}`")
    yield f"{op.summary[:1].upper()}{op.summary[1:]}{remarks}."
    if examples := _examples(op, rules, settings):
        yield Listing(examples)
    if texts := [f"`{form}`" for form in op.assembly.forms if form.text]:
        yield f"Operands: {' or '.join(texts)}."
    yield _effects(op)
    shared: set[object] = set()
    for signature in (op.common, *op.cases):
        if signature.when:
            opening = "Otherwise" if signature.when == OTHERWISE else f"When `{signature.when}`"
            where = only_in(rules, signature.versions, signature.unknown_in)
            yield f"{opening} ({where}):" if where else f"{opening}:"
        # A case shows only what it adds to the common part.
        parts = [row for row in _parts(signature) if row not in shared]
        notes = [note for note in _notes(signature, rules) if note not in shared]
        conditions = [row for row in _conditions(signature, rules) if row not in shared]
        yield Table(("Part", "Name", "Type or values"), parts)
        yield " ".join(notes)
        yield Table(("Rule", "Stage", "Requires", "Only for"), conditions)
        if not signature.when:
            shared = {*parts, *notes, *conditions}


def meanings(rules: Rules) -> dict[str, str]:
    """What each name that a condition can use stands for."""
    named = {name: [value] for name, value in rules.constants.items()}
    terms = {name: [text] for name, text in rules.terms.items()}
    return {name: quoted(values) for name, values in {**named, **rules.sets, **terms}.items()}


def terms_in(op: OpRule, rules: Rules) -> Table:
    """The names that an op's conditions use, and those that these use in turn."""
    known, used = meanings(rules), set[str]()
    texts = [check.text for check in checks_of(op)]
    while texts:
        names = known.keys() & re.findall(r"(?<![.'\w])\w+", texts.pop())
        texts += [rules.terms.get(name, "") for name in names - used]
        used |= names
    return Table(("Name", "Stands for"), [(f"`{name}`", known[name]) for name in sorted(used)])


def _remarks(op: OpRule, rules: Rules) -> list[str]:
    remarks = "legacy" if op.legacy else "", "counted as unchecked" if op.unchecked else ""
    return list(filter(None, (*remarks, only_in(rules, op.versions, op.unknown_in))))


def _effects(op: OpRule) -> str:
    if (effects := op.effects) is None:
        return "Its effects are not known."
    facts = [f"runs on `{effects.pipe}`"] if effects.pipe else []
    facts += [f"{access.effect}s `{access.pointer}`" for access in effects.accesses]
    facts += [f"reads `{role}`" for role in effects.reads]
    facts += [f"writes `{role}`" for role in effects.writes]
    facts += [f"synchronises (`{effects.sync.kind}`)"] if effects.sync else []
    facts += [f"uses the `{effects.state}` state"] if effects.state else []
    return f"It {', '.join(dict.fromkeys(facts)) or 'has no effects'}."


def _examples(op: OpRule, rules: Rules, settings: Settings) -> list[str]:
    """Uses that pass a whole check: in every version if possible, else in one."""

    def is_clean(text: str) -> bool:
        program = whole_program([text], rules, strict.target)
        return not check_text(program, settings=strict).diagnostics

    named = rules.timeline.named(op.versions)
    for version in (settings.ptoas,) if settings.names_release else (ANY_VERSION, *named):
        if rules.timeline.status(version, op.versions) == "holds":
            strict = Settings(ptoas=version, target=target_for(op), rules=settings.rules)
            texts = (statement(sample.instance) for sample in legal_samples(op, rules, strict))
            if clean := sorted(filter(is_clean, texts), key=len):
                return clean
    return []


def _parts(signature: Signature) -> Iterator[_Row]:
    for role, pattern in signature.operands.items():
        yield _kind("operand", pattern), f"`{role}`", f"`{pattern.text}`"
    for name, (domain, optional) in signature.attributes.items():
        values = domain if isinstance(domain, str) else quoted(domain)
        yield "optional attribute" if optional else "attribute", f"`{name}`", values
    for role, pattern in signature.results.items():
        yield _kind("result", pattern), f"`{role}`", f"`{pattern.text}`"


def _kind(noun: str, pattern: Pattern) -> str:
    return f"{noun}s" if pattern.repeats else f"optional {noun}" if pattern.optional else noun


def _conditions(signature: Signature, rules: Rules) -> Iterable[_Row]:
    def row(check: Check) -> _Row:
        limits = filter(None, [only_in(rules, check.versions, check.unknown_in), *scopes_of(check)])
        return f"`{check.code}`", check.stage, f"`{check.text}`", "; ".join(limits)

    return dict.fromkeys(map(row, signature.checks))


def _notes(signature: Signature, rules: Rules) -> Iterator[str]:
    """A sentence for each variable that is derived, narrowed or chosen."""
    yield from (f"`{let.name}` is `{let.value}`." for let in signature.lets)
    yield from (f"`{let.name}` defaults to `{let.value}`." for let in signature.defaults)
    patterns = (*signature.operands.values(), *signature.results.values())
    variables = dict.fromkeys(variable for pattern in patterns for variable in pattern.variables)
    for name in (name for field, name in variables if field == "element"):
        versions: dict[tuple[str, ...], list[str]] = {}
        for version in rules.versions:
            versions.setdefault(_refused(signature, name, version, rules), []).append(version)
        for refused in filter(None, versions):
            where = f" in PTOAS {', '.join(versions[refused])}" if len(versions) > 1 else ""
            taken = [element for element in rules.elements if element not in refused]
            if len(refused) <= len(taken):
                yield f"`{name}`{where} is any element type but {quoted(refused)}."
            elif taken:
                yield f"`{name}`{where} is one of {quoted(taken)}."
    yield from (f"The author chooses `{name}`." for name in signature.given)


def _refused(signature: Signature, name: str, version: str, rules: Rules) -> tuple[str, ...]:
    """The element types that a variable cannot stand for, whatever the op's other parts are."""
    checks = [
        check
        for check in signature.checks
        if set(check.reads) == {name} and version in check.versions
        if check.stage != "hazard" and not (check.targets or check.surfaces)
    ]
    return tuple(
        element
        for element in rules.elements
        if any(check.holds({name: element, "version": version}) is False for check in checks)
    )
