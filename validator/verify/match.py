"""Matches one op, or one type, against one signature under one rule set."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from ptoas_check.rules.errors import closest
from ptoas_check.rules.evaluate import ABSENT, Bindings
from ptoas_check.rules.table import Check, OpRule, Pattern, Signature
from ptoas_check.validator.ir import DYNAMIC, NO_LAYOUT, Attribute, Dense, Type

_MISSPELT = 0.8
_TILE_SIZES = ("rows", "cols", "valid_rows", "valid_cols")
#: For each kind of attribute: the type of its values, and how messages describe them.
_ATTRIBUTE_KINDS = {
    "int": (int, "a whole number"),
    "count": (int, "a positive number"),
    "flag": (bool, "the bare name"),
    "text": (str, "a text in quotes"),
    "ints": (tuple, "a list of whole numbers"),
    "dense": (Dense, "dense<...>"),
}


class Operand(NamedTuple):
    """An operand or result as expressions see it: `offset.value`, `dst.valid_rows`."""

    type: Type | None
    value: int | float | None = None
    runtime: bool = False
    capacity: int | None = None
    #: How many values share the role.
    count: int = 1  # type: ignore[assignment]

    @property
    def all_active(self) -> int | float | None:
        return self.value

    def __getattr__(self, name: str) -> Any:
        part = getattr(self.type, name) if self.type else None
        return None if name in _TILE_SIZES and part == DYNAMIC else part


class Query(NamedTuple):
    """An op without its names and place: all that its verdict depends on."""

    roles: tuple[str, ...]
    operands: tuple[Operand, ...]
    attributes: Mapping[str, Attribute]
    results: tuple[Type | None, ...]
    declares_results: bool = False
    target: str | None = None
    #: The lane count of the op that this one is fused into, or 0.
    fused: int | None = 0


class Finding(NamedTuple):
    """A fault, before it is put into words."""

    code: str
    #: The role or attribute at fault, the faulty field of its type, and that field's value.
    subject: str
    field: str | None = None
    part: Any = None
    #: The role that the subject disagrees with.
    other: str | None = None
    expected: tuple[Any, ...] = ()
    stage: str = "verifier"
    check: Check | None = None
    bindings: Bindings = MappingProxyType({})


class Match:
    """Binds a signature's variables, infers the rest, and collects what is definitely false."""

    #: Flags that the author's frontend sets even when they are given as `False`.
    lenient_flags: Collection[str] = ()
    #: Whether the op has a fault that is more than a hazard.
    is_refused = False
    #: Whether a rule that the op breaks may or may not hold in this rule set.
    is_open = False

    def __init__(self, signature: Signature, query: Query, version: str) -> None:
        self.signature = signature
        self.findings: list[Finding] = []
        self.bindings: dict[str, Any] = {
            "version": version,
            "NO_LAYOUT": NO_LAYOUT,
            "fused": query.fused,
        }
        self.result_roles = list(signature.results)
        self.query = query
        # The role and field that each variable is blamed on.
        self._origins: dict[str, tuple[str, str]] = {}
        # The names that have a fault. They stay unknown, so that one mistake gives one message.
        self._poisoned: set[str] = set()
        # The bindings before the first fault of lowering, which leaves an op's types as they are.
        self._verified: Bindings | None = None

    def bind_arguments(self, rule: OpRule | None) -> None:
        query, signature = self.query, self.signature
        self.bindings.update(dict.fromkeys(rule.operands if rule else (), ABSENT))
        self._bind_attributes(rule)
        for role, operand in zip(query.roles, query.operands, strict=True):
            pattern = signature.operands.get(role)
            if pattern and pattern.repeats:
                operand = operand._replace(count=query.roles.count(role))
            self.bindings[role] = operand
            if pattern:
                self._match(role, pattern, operand.type)
            elif rule and (signature is not rule.common or role not in rule.operands):
                self.add(Finding("argument-conflict", role))
        for role, pattern in signature.operands.items():
            if pattern.repeats and role not in query.roles:
                self.bindings[role] = Operand(None, count=0)
            elif not pattern.optional and role not in query.roles:
                self.add(Finding("missing-argument", role))

    def bind_results(self, settled: bool) -> None:
        """`settled` is false where the op's case is not known, and so neither are its results."""
        patterns, declared = self.signature.results, self.query.results
        repeated = next((role for role, pattern in patterns.items() if pattern.repeats), None)
        if repeated:
            self.result_roles = [repeated] * len(declared)
            self.bindings[repeated] = Operand(None, count=len(declared))
        else:
            required = sum(not pattern.optional for pattern in patterns.values())
            self.result_roles = self.result_roles[: max(required, len(declared))]
            self.bindings.update(dict.fromkeys(patterns, ABSENT))
        count = len(self.result_roles)
        if settled and self.query.declares_results and len(declared) != count:
            self.add(Finding("result-count", "", part=len(declared), expected=(count,)))
        for at, role in enumerate(self.result_roles):
            type = declared[at] if at < len(declared) else None
            if not repeated:
                self.bindings[role] = Operand(type)
            self._match(role, patterns[role], type)

    def run(self, checks: Iterable[Check]) -> None:
        bindings = self.bindings
        declared = [let for let in self.signature.lets if bindings.get(let.name) is not None]
        for name, value, _ in (*self.signature.lets, *self.signature.defaults):
            if bindings.get(name) is None and name not in self._poisoned:
                bindings[name] = value(bindings)
        hazards = []
        for check in checks:
            if check.stage == "hazard":
                hazards.append(check)
            else:
                self._check(check)
        for name, value, _ in declared:
            wanted, given = value(bindings), bindings.get(name)
            if None not in (wanted, given) and wanted != given:
                role, field = self._origins.get(name, (name, None))
                self.add(Finding("result-type", role, field, given, None, (wanted,)), name)
        if not self.findings:
            for check in hazards:
                self._check(check)

    def add(self, finding: Finding, name: str | None = None) -> None:
        """`name` is the variable at fault, if that is not the finding's subject."""
        self.findings.append(finding)
        if finding.stage != "hazard":
            self.is_refused = True
            self._poison(name or finding.subject)

    def results(self) -> tuple[Type | None, ...]:
        return tuple(self._filled(self.signature.results[role]) for role in self.result_roles)

    def _filled(self, pattern: Pattern) -> Type | None:
        if pattern.kind == "any":
            return None
        fields: dict[str, Any] = dict(pattern.fixed)
        for field, name in pattern.variables:
            fields[field] = (self._verified or self.bindings).get(name)
            # No operand and no rule sets this layout, so the compiler will.
            free = self._origins[name][0] in self.result_roles and name not in self.bindings
            if field == "layout" and free:
                fields[field] = NO_LAYOUT
        return Type(pattern.kind, **fields)  # type: ignore[arg-type]

    def _bind_attributes(self, rule: OpRule | None) -> None:
        given, declared = self.query.attributes, self.signature.attributes
        for name, (domain, optional) in declared.items():
            value = self.bindings[name] = given.get(name, ABSENT)
            if value is ABSENT and not optional:
                listed = domain if isinstance(domain, tuple) else ()
                self.add(Finding("missing-argument", name, part=ABSENT, expected=listed))
            elif value is False and name in self.lenient_flags:
                continue
            elif value not in (ABSENT, None) and not _fits(value, domain):
                legal = _ATTRIBUTE_KINDS[domain][1:] if isinstance(domain, str) else domain
                self.add(Finding("attribute-value", name, part=value, expected=legal))
        if rule is None or (rule.cases and self.signature is rule.common):
            return
        for name in sorted(given.keys() - declared.keys() - {"operandSegmentSizes"}):
            if any(name in case.attributes for case in rule.cases):
                self.add(Finding("argument-conflict", name, part=given[name]))
            elif meant := closest(name, declared.keys() - given.keys(), _MISSPELT):
                self.add(Finding("unknown-attribute", name, expected=(meant,), stage="hazard"))

    def _match(self, role: str, pattern: Pattern, type: Type | None) -> None:
        for field, name in pattern.variables:
            self._origins.setdefault(name, (role, field))
        if type is None or pattern.kind == "any":
            return
        if type.kind != pattern.kind and (type.kind, pattern.kind) != ("memref", "ptr"):
            self.add(Finding("operand-kind", role, expected=(pattern.kind,)))
            return
        for field, wanted in pattern.fixed:
            legal = (wanted, *pattern.alternatives)
            if (part := getattr(type, field)) is not None and part not in legal:
                self.add(Finding("operand-type", role, field, part, None, legal))
        for field, name in pattern.variables:
            part, bound = getattr(type, field), self.bindings.get(name)
            if part is None or name in self._poisoned:
                continue
            if bound is None:
                self.bindings[name], self._origins[name] = part, (role, field)
            # The lanes of a physical register follow from its element, which has its own fault.
            elif bound != part and (pattern.kind, field) != ("physical_vreg", "lanes"):
                other = self._origins[name][0]
                code = self._mismatch_code(role, field, pattern, other)
                self.add(Finding(code, role, field, part, other, (bound,)), name)

    def _mismatch_code(self, role: str, field: str, pattern: Pattern, other: str) -> str:
        if role in self.signature.results and pattern.kind in ("ptr", "physical_vreg"):
            return "result-type"
        other_pattern = self.signature.operands.get(other) or self.signature.results[other]
        kinds = {pattern.kind, other_pattern.kind}
        if field == "lanes":
            return "mask-lanes" if kinds == {"mask", "vreg"} else "lane-mismatch"
        if field == "element" and kinds & {"ptr", "scalar"}:
            return "memory-element" if "ptr" in kinds else "scalar-type"
        return "memory-space" if field == "space" else f"{field}-mismatch"

    def _check(self, check: Check) -> None:
        name = check.subject
        if name in self._poisoned or (holds := check.holds(self.bindings)):
            return
        if holds is None:
            if check.asks_version and None not in map(self.bindings.get, check.reads):
                self.is_open = True
            return
        if self.bindings["version"] in check.unknown_in:
            self.is_open = True
            return
        role, field = self._origins.get(name, (name, None))
        other = next((given for given in self.query.roles if given != role), None)
        part, bindings = self.bindings.get(name), dict(self.bindings)
        if check.stage == "lowering":
            self._verified = self._verified or bindings
        finding = Finding(check.code, role, field, part, other, (), check.stage, check, bindings)
        self.add(finding, name)

    def _poison(self, name: str) -> None:
        self._poisoned.add(name)
        self.bindings[name] = None
        for derived, _, reads in self.signature.lets:
            if name in reads and derived not in self._poisoned:
                self._poison(derived)


def choose_case(rule: OpRule, query: Query, version: str) -> Signature | None:
    """The signature that applies, or `None` if that depends on something unknown."""
    if not rule.cases:
        return rule.common
    common = Match(rule.common, query, version)
    common.bind_arguments(rule)
    # A case may change an operand's kind, so an operand stays known even if it does not fit here.
    common.bindings.update(zip(query.roles, query.operands, strict=True))
    for case in rule.cases:
        if (version in case.versions or version in case.unknown_in) and case.when:
            holds = case.when(common.bindings)
            if holds is None or holds:
                return case if holds else None
    return None


def _fits(value: object, domain: str | Sequence[str]) -> bool:
    if not isinstance(domain, str):
        return value in domain
    if type(value) is not _ATTRIBUTE_KINDS[domain][0]:
        return False
    return value is not False and not (domain == "count" and isinstance(value, int) and value < 1)
