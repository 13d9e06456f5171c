"""The compiled rules, as the checker and the frontends read them."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict

from ptoas_check.rules.evaluate import Evaluator, Evaluators, Tree
from ptoas_check.rules.syntax import Assembly, Form, Parameter
from ptoas_check.rules.versions import Timeline

if TYPE_CHECKING:
    from ptoas_check.rules.entries import AccessEntry, LayoutTable, MemoryTable, VptoTable

FORMAT = 3
VMI_PREFIX = "pto.vmi."
SCALAR_PIPE, VECTOR_PIPE = "PIPE_S", "PIPE_V"

#: The fields of each A2/A3 config word, in the order of the op's last operands.
CONFIG_FIELDS = {
    "pto.ub.vgatherb": ("source_address", "repeat_stride", "block_stride", "repeat"),
    "pto.ub.vgather": ("source_address", "repeat_stride", "repeat"),
    "pto.ub.vmuls": (
        *("repeat", "dst_block_stride", "src_block_stride"),
        *("dst_repeat_stride", "src_repeat_stride"),
    ),
}

#: The parts of each kind of pattern, as fields of a type.
PATTERN_FIELDS = {
    "vreg": ("lanes", "element", "layout"),
    "mask": ("lanes", "granularity", "layout"),
    "ptr": ("element", "space"),
    "tile": ("element", "space"),
    "physical_vreg": ("lanes", "element"),
    "physical_mask": ("granularity",),
    "scalar": ("element",),
    "any": (),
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
    return op if "." in op else VMI_PREFIX + op


def short_name(op: str) -> str:
    return op.removeprefix(VMI_PREFIX)


class Version(TypedDict):
    summary: str
    commit: str
    evidence: str


class Release(TypedDict):
    evidence: str
    between: list[str]


class ElementEntry(TypedDict):
    """`rules.schema.file.ElementModel` describes the keys."""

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


class Family(TypedDict):
    reason: str
    ops: list[str]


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
    #: Whether the check reads a table that may not know the answer for some rule set.
    asks_version: bool
    subject: str
    stage: str
    profiles: list[str] | None
    #: The rule sets in which the check holds, and those for which that is not known.
    versions: tuple[str, ...]
    unknown_in: tuple[str, ...]
    targets: list[str] | None
    surfaces: list[str] | None
    compilers: list[str] | None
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


class Synchronisation(NamedTuple):
    """`rules.schema.effects.SynchronisationModel` describes the fields."""

    kind: str
    pipe: str | None
    to: str | None
    id: str | None
    mode: str | None


class Effects(NamedTuple):
    """What an op does besides making results. `rules.schema.effects` describes the fields."""

    pipe: str | None = None
    accesses: "tuple[AccessEntry, ...]" = ()
    sync: Synchronisation | None = None
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    pointer: str | None = None
    flushes: tuple[str, ...] = ()
    lanes: str | None = None
    scope: str | None = None
    state: str | None = None
    erased_for: tuple[str, ...] = ()
    #: `first` and `of_each`.
    active: tuple[Tree, Tree] | None = None

    @property
    def is_pure(self) -> bool:
        """Whether the op's results depend on its operands alone, and it does nothing else."""
        return not (self.accesses or self.reads or self.writes or self.sync or self.state)

    @property
    def is_scalar(self) -> bool:
        """Whether the op only computes, loads or stores a scalar or an address."""
        return self.pipe in (None, SCALAR_PIPE) and not self.sync and self.scope != "outside"


class OpRule(NamedTuple):
    name: str
    summary: str
    legacy: bool
    scalar_form: str | None
    fuses_into: str | None
    versions: tuple[str, ...]
    unknown_in: tuple[str, ...]
    operands: tuple[str, ...]
    assembly: Assembly
    #: The rule sets whose custom form lists the offset's type, and those where that is not known.
    typed_offset_in: tuple[tuple[str, ...], tuple[str, ...]] | None
    #: `None` if the effects are not known.
    effects: Effects | None
    #: Why the op is counted as unchecked even where its signature fits.
    unchecked: str | None
    #: `rules.schema.cost.CostModel` describes the keys.
    cost: Mapping[str, Any] | None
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

    @property
    def is_logical(self) -> bool:
        """Whether the op belongs to VMI, which the compiler lowers to physical ops."""
        return self.name.startswith(VMI_PREFIX)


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
    #: `None` if it is not known whether the pair lowers.
    lowers: bool | None = None
    part: tuple[str, ...] | None = None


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
        self.elements: Mapping[str, ElementEntry] = table["elements"]
        self.granularities: Mapping[str, Mapping[str, int]] = table["granularities"]
        self.spaces: Mapping[str, Space] = table["spaces"]
        self.sets: Mapping[str, tuple[Any, ...]] = table["sets"]
        self.config_fields: Mapping[str, Mapping[str, Mapping[str, int]]] = table["config_fields"]
        self.tile_targets: tuple[str, ...] = table["tile_targets"]
        self.synonyms: Mapping[str, tuple[str, Mapping[str, str | int]]] = table["synonyms"]
        self.vpto: VptoTable = table["vpto"]
        self.layout: LayoutTable = table["layout"]
        self.memory: MemoryTable = table["memory"]
        self.pipeline: Mapping[str, Any] = table["pipeline"]
        self.surfaces: Mapping[str, Any] = table["surfaces"]
        #: Names that authors try: the op to use in their place, or else some help.
        self.missing_ops: Mapping[str, tuple[str | None, str | None]] = table["missing_ops"]
        #: Scalar ops of later PTOAS, with their equal in MLIR: one, or a signed and an unsigned.
        self.aliases: Mapping[str, list[str]] = table["aliases"]
        #: The pipe that each kind of op runs on, by the name that locks and events give the kind.
        self.op_type_pipes: Mapping[str, str] = table["op_type_pipes"]
        #: Families of code that no rule covers, such as `cube`, with the reason to count them.
        self.unchecked: Mapping[str, Family] = table["unchecked"]
        self.op_names: tuple[str, ...] = tuple(table["ops"])
        self.codes: tuple[str, ...] = tuple(table["rules"])
        self.evaluators = Evaluators(
            {**self.granularities, **self.elements},
            conversion=self.conversion,
            physical_conversion=self.physical_conversion,
            exists=self.exists,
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
                "assembly": _assembly(entry["assembly"]),
                "effects": entry["effects"] and _effects(entry["effects"]),
                "all_active": self.evaluators.build(entry["all_active"]),
                "common": self._signature(entry["common"]),
                "cases": tuple(map(self._signature, entry["cases"])),
            }
            rule = self._ops[name] = OpRule(**{**entry, **built})
        return rule

    def family(self, name: str) -> Family | None:
        """The family of unchecked code that an op without a rule belongs to."""
        for family in self.unchecked.values():
            if any(fnmatchcase(name, pattern) for pattern in family["ops"]):
                return family
        return None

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

    def physical_conversion(self, version: str, source: str, result: str) -> Conversion:
        entry = self._table["physical_conversions"][version].get((source, result))
        return Conversion(True, *entry) if entry else Conversion(False)

    def exists(self, version: str, name: str) -> bool | None:
        """Whether a rule set has this element type or memory space; `None` if that is not known."""
        versions, unknown_in = self._table["existence"].get(name, ((), ()))
        return None if version in unknown_in else version in versions

    def _signature(self, entry: Mapping[str, Any]) -> Signature:
        build = self.evaluators.deferred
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


def _assembly(entry: Mapping[str, Any]) -> Assembly:
    return Assembly(**entry)._replace(
        parameters=tuple(map(Parameter._make, entry["parameters"])),
        forms=tuple(map(Form._make, entry["forms"])),
    )


def _effects(entry: Mapping[str, Any]) -> Effects:
    return Effects(**entry)._replace(sync=entry["sync"] and Synchronisation(**entry["sync"]))
