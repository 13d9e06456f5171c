"""The compiled rules, as the checker and the frontends read them."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypedDict

from ptoas_check.rules.evaluate import Evaluator, Evaluators, Tree
from ptoas_check.rules.versions import Timeline

FORMAT = 2
VMI_PREFIX = "pto.vmi."

#: The parts of each kind of pattern, as fields of a type.
PATTERN_FIELDS = {
    "vreg": ("lanes", "element", "layout"),
    "mask": ("lanes", "granularity", "layout"),
    "ptr": ("element", "space"),
    "tile": ("element", "space"),
    "physical_vreg": ("lanes", "element"),
    "physical_mask": ("granularity",),
    "scalar": ("element",),
}
#: What a message may name in braces; docs/changing-the-rules.md says what each stands for.
PLACEHOLDERS = (
    *("op", "value", "given", "part", "other", "other_given", "other_part"),
    *("expected", "nearest", "route", "reason"),
)
#: Rules that follow from patterns and syntax, so that no `require` names them.
ENGINE_CODES = (
    *("syntax", "undefined-value", "value-redefined", "type-mismatch", "unknown-op", "op-version"),
    *("operand-count", "operand-kind", "operand-type", "result-count", "result-type"),
    *("missing-argument", "argument-conflict", "attribute-value", "unknown-attribute"),
    *("lane-mismatch", "mask-lanes", "element-mismatch", "memory-element", "scalar-type"),
    *("layout-mismatch", "granularity-mismatch", "unreadable"),
    *("layout-conflict", "layout-lowering", "granularity-conflict", "dropped-mask"),
)

#: A message in pieces: text, `("placeholder", name)`, or an expression's tree.
Template = tuple[str | Tree, ...]


def full_name(op: str) -> str:
    return op if op.startswith("pto.") else VMI_PREFIX + op


def short_name(op: str) -> str:
    return op.removeprefix(VMI_PREFIX)


class Version(TypedDict):
    summary: str
    commit: str
    evidence: str


class Release(TypedDict):
    evidence: str
    between: list[str]


class Element(TypedDict):
    """`rules.schema.file.Element` describes the keys."""

    bits: int
    kind: str
    sign: str
    packs: int
    exponent: int
    mantissa: int
    bias: int | None
    specials: str
    dtype: str | None


class Space(TypedDict):
    summary: str
    aliases: list[str]


class Pattern(NamedTuple):
    text: str
    kind: str
    #: Pairs of a type's field and the variable that it binds, or the value that it must have.
    variables: tuple[tuple[str, str], ...]
    fixed: tuple[tuple[str, str | int], ...]
    #: Other types that a scalar may have, besides its fixed one.
    alternatives: tuple[str, ...]
    optional: bool
    repeats: bool


class Check(NamedTuple):
    code: str
    text: str
    holds: Evaluator
    reads: tuple[str, ...]
    #: Whether it reads a table that may not know the answer for some rule set.
    asks_version: bool
    subject: str
    stage: str
    profiles: list[str] | None
    #: The rule sets in which it holds, and those for which that is not known.
    versions: tuple[str, ...]
    unknown_in: tuple[str, ...]
    targets: list[str] | None
    surfaces: list[str] | None
    repair: Mapping[str, str | bool | None] | None
    detail: Template | None
    help: Template | None


class Binding(NamedTuple):
    name: str
    value: Evaluator
    reads: tuple[str, ...]


class Signature(NamedTuple):
    operands: Mapping[str, Pattern]
    results: Mapping[str, Pattern]
    #: Each attribute's values or kind, and whether it is optional.
    attributes: Mapping[str, tuple[str | tuple[str, ...], bool]]
    given: tuple[str, ...]
    lets: tuple[Binding, ...]
    defaults: tuple[Binding, ...]
    checks: tuple[Check, ...]
    #: For a case: its condition, and the versions that have it.
    when: Evaluator | None = None
    versions: tuple[str, ...] = ()
    unknown_in: tuple[str, ...] = ()


class Form(NamedTuple):
    """One way to write an op's operands in custom IR syntax."""

    text: str
    shape: str
    roles: tuple[str, ...]
    #: The roles whose types the text lists, and how many of those are masks.
    typed: tuple[str, ...]
    masks: int
    selector: str | None
    literal: str | None


class OpRule(NamedTuple):
    name: str
    summary: str
    legacy: bool
    scalar_form: str | None
    fuses_into: str | None
    versions: tuple[str, ...]
    unknown_in: tuple[str, ...]
    operands: tuple[str, ...]
    variadic: str | None
    forms: tuple[Form, ...]
    untyped: Mapping[str, str]
    #: The ways in which `operandSegmentSizes` may group the roles.
    segmentations: tuple[tuple[tuple[str, ...], ...], ...]
    explain: Template | None
    #: What holds in every case. An op without cases has nothing else.
    common: Signature
    cases: tuple[Signature, ...]
    all_active: Evaluator
    #: The operands whose values matter, and not just their types.
    valued: tuple[str, ...]

    @property
    def signatures(self) -> tuple[Signature, ...]:
        return self.cases or (self.common,)

    def roles_for(self, count: int) -> tuple[str, ...] | None:
        """The roles of `count` operands in generic form, or `None` if that is too many."""
        roles = list(self.operands)
        if self.variadic:
            roles += [self.variadic] * (count - len(roles))
        for role, pattern in reversed(list(self.common.operands.items())):
            if pattern.optional and len(roles) > count:
                roles.remove(role)
        return tuple(roles[:count]) if count <= len(roles) else None


class Rule(NamedTuple):
    code: str
    stage: str
    profiles: list[str] | None
    summary: str
    message: str
    help: str
    way_through: str | None
    waived_at: Mapping[str, Tree]
    needs_use: bool
    settings: Mapping[str, str]
    passes: list[str]
    fails: list[str]
    message_template: Template
    help_template: Template


class Conversion(NamedTuple):
    exists: bool
    rounding: tuple[str, ...] | None = None
    saturate: tuple[str, ...] | None = None
    #: `None` if it is not known.
    lowers: bool | None = None


class Rules:
    """One compiled rules file. Ops are built when first asked for, to keep start-up short."""

    def __init__(self, table: Mapping[str, Any]) -> None:
        self._table = table
        self.versions: Mapping[str, Version] = table["versions"]
        self.releases: Mapping[str, Release] = table["releases"]
        between = {name: release["between"] for name, release in self.releases.items()}
        self.timeline = Timeline(self.versions, between, table["equivalents"])
        self.profiles: Mapping[str, str] = table["profiles"]
        self.targets: tuple[str, ...] = table["targets"]
        self.constants: Mapping[str, int] = table["constants"]
        self.elements: Mapping[str, Element] = table["elements"]
        self.granularities: Mapping[str, Mapping[str, int]] = table["granularities"]
        self.spaces: Mapping[str, Space] = table["spaces"]
        self.sets: Mapping[str, tuple[Any, ...]] = table["sets"]
        self.config_fields: Mapping[str, Mapping[str, Mapping[str, int]]] = table["config_fields"]
        self.tile_targets: tuple[str, ...] = table["tile_targets"]
        self.synonyms: Mapping[str, tuple[str, Mapping[str, str | int]]] = table["synonyms"]
        self.vpto: Mapping[str, Any] = table["vpto"]
        self.flow: Mapping[str, Any] = table["flow"]
        self.memory: Mapping[str, Any] = table["memory"]
        self.surfaces: Mapping[str, Any] = table["surfaces"]
        #: Names that authors try: the op to use in their place, or else some help.
        self.missing_ops: Mapping[str, tuple[str | None, str | None]] = table["missing_ops"]
        self.op_names: tuple[str, ...] = tuple(table["ops"])
        self.codes: tuple[str, ...] = tuple(table["rules"])
        self.evaluators = Evaluators(
            {**self.granularities, **self.elements}, self.conversion, self.exists
        )
        self._space_names: dict[str, str] = {
            alias: name for name, space in self.spaces.items() for alias in space["aliases"]
        }
        self._ops: dict[str, OpRule] = {}
        self._rules: dict[str, Rule] = {}

    def op(self, name: str) -> OpRule | None:
        """The rule for an op's full name."""
        if (rule := self._ops.get(name)) is None and (entry := self._table["ops"].get(name)):
            built = {
                "forms": tuple(Form(**form) for form in entry["forms"]),
                "all_active": self.evaluators.build(entry["all_active"]),
                "common": self._signature(entry["common"]),
                "cases": tuple(map(self._signature, entry["cases"])),
            }
            rule = self._ops[name] = OpRule(**{**entry, **built})
        return rule

    def type(self, kind: str) -> Signature | None:
        entry = self._table["types"].get(kind)
        return self._signature(entry) if entry else None

    def rule(self, code: str) -> Rule:
        if code not in self._rules:
            self._rules[code] = Rule(**self._table["rules"][code])
        return self._rules[code]

    def may_be_waived(self, code: str) -> bool:
        """Whether the backend lacks the limit with this code, at some ops if not at all."""
        rule = self.rule(code) if code in self.codes else None
        return bool(rule and (rule.way_through or rule.waived_at))

    def space(self, spelling: str) -> str:
        """The usual name of a memory space."""
        return self._space_names.get(spelling, spelling)

    def conversion(self, version: str, source: str, result: str) -> Conversion:
        entry = self._table["conversions"][version].get((source, result))
        return Conversion(True, *entry) if entry else Conversion(False)

    def exists(self, version: str, name: str) -> bool | None:
        """Whether a rule set has this element type or memory space; `None` if that is not known."""
        versions, unknown_in = self._table["existence"].get(name, ((), ()))
        return None if version in unknown_in else version in versions

    def _signature(self, entry: Mapping[str, Any]) -> Signature:
        build = self.evaluators.build
        return Signature(
            operands={role: Pattern(**pattern) for role, pattern in entry["operands"].items()},
            results={role: Pattern(**pattern) for role, pattern in entry["results"].items()},
            attributes=entry["attributes"],
            given=entry["given"],
            lets=tuple(Binding(name, build(tree), reads) for name, tree, reads in entry["lets"]),
            defaults=tuple(
                Binding(name, build(tree), reads) for name, tree, reads in entry["defaults"]
            ),
            checks=tuple(
                Check(**{**check, "holds": build(check["holds"])}) for check in entry["checks"]
            ),
            when=build(entry["when"]) if "when" in entry else None,
            versions=entry.get("versions", ()),
            unknown_in=entry.get("unknown_in", ()),
        )
