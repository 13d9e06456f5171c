"""The compiled rules, as the checker and the frontends read them."""

from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cache, cached_property
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NamedTuple

from ptoas_check.rules.evaluate import Expression, Template
from ptoas_check.rules.syntax import Assembly
from ptoas_check.rules.versions import RuleSets, Timeline

if TYPE_CHECKING:
    from ptoas_check.rules.schema import cost, file, layout, memory, surfaces, target
    from ptoas_check.rules.schema.effects import EffectsModel
    from ptoas_check.rules.schema.entry import Scoped
    from ptoas_check.rules.schema.file import OpKeys
else:
    # As in `Rules`, a model types the keys that are passed through from the file.
    EffectsModel = OpKeys = Scoped = SimpleNamespace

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


def full_name(op: str) -> str:
    return op if "." in op else VMI_PREFIX + op


def short_name(op: str) -> str:
    return op.removeprefix(VMI_PREFIX)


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


class Check(Scoped):
    code: str
    text: str
    holds: Expression
    reads: tuple[str, ...]
    #: Whether the check reads a table that may not know the answer for some rule set.
    asks_version: bool
    subject: str
    stage: str
    profiles: list[str] | None
    compilers: Sequence[str] | None
    repair: Mapping[str, str | bool | None] | None
    detail: Template | None
    help: Template | None


class Binding(NamedTuple):
    name: str
    value: Expression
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
    when: Expression | None = None
    versions: tuple[str, ...] = ()
    unknown_in: tuple[str, ...] = ()


class Effects(EffectsModel):
    """What an op does besides making results."""

    @property
    def is_pure(self) -> bool:
        """Whether the op's results depend on its operands alone, and it does nothing else."""
        return not (self.accesses or self.reads or self.writes or self.sync or self.state)

    @property
    def is_store(self) -> bool:
        """Whether the op writes memory through a pointer."""
        return any(access.effect == "write" for access in self.accesses)

    @property
    def is_scalar(self) -> bool:
        """Whether the op only computes, loads or stores a scalar or an address."""
        return self.pipe in (None, SCALAR_PIPE) and not self.sync and self.scope != "outside"


class OpRule(OpKeys):
    """One op, with its templates merged in."""

    name: str
    operands: tuple[str, ...]
    assembly: Assembly
    #: The rule sets whose custom form lists the offset's type, and those where that is not known.
    typed_offset_in: RuleSets | None
    #: `None` if the effects are not known.
    effects: Effects | None
    cost: "cost.CostModel | None"
    ignores_mask_in: tuple[str, ...]
    explain: Template | None
    #: What holds in every case. An op without cases has nothing else.
    common: Signature
    cases: tuple[Signature, ...]
    #: The operands whose values matter, and not just their types.
    valued: list[str]

    @property
    def signatures(self) -> tuple[Signature, ...]:
        return self.cases or (self.common,)

    @property
    def is_logical(self) -> bool:
        """Whether the op belongs to VMI, which the compiler lowers to physical ops."""
        return self.name.startswith(VMI_PREFIX)


class Conversion(NamedTuple):
    exists: bool
    rounding: tuple[str, ...] | None = None
    saturate: tuple[str, ...] | None = None
    #: `None` if it is not known whether the pair lowers.
    lowers: bool | None = None
    part: tuple[str, ...] | None = None


class PublicEntry(dict[str, Any]):
    """A version or an element. The API gives these as dictionaries; the code reads attributes."""

    @classmethod
    def of(cls, entry: object) -> Any:
        public = cls(vars(entry))
        vars(public).update(public)
        for key in ("versions", "unknown_in"):
            public.pop(key, None)
        return public


class Rules:
    """One compiled rules file.

    An entry is typed by its model in `rules.schema`, but is a plain namespace with the model's
    attributes: importing pydantic takes longer than a whole check.
    """

    versions: "Mapping[str, file.VersionModel]"
    releases: "Mapping[str, file.ReleaseModel]"
    timeline: Timeline
    profiles: Mapping[str, str]
    targets: Sequence[str]
    tile_targets: Sequence[str]
    constants: Mapping[str, int]
    elements: "Mapping[str, file.ElementModel]"
    granularities: "Mapping[str, file.GranularityModel]"
    spaces: "Mapping[str, file.SpaceModel]"
    sets: Mapping[str, tuple[Any, ...]]
    terms: Mapping[str, str]
    types: Mapping[str, Signature]
    #: For each list of conversions: by pair of elements, and then by rule set.
    conversions: Mapping[str, Mapping[tuple[str, str], Mapping[str, Conversion]]]
    ops: Mapping[str, OpRule]
    op_names: tuple[str, ...]
    #: Those of a pure op.
    no_effects: Effects
    #: The op that an op is run and lowered as, and the attributes that it gives that op.
    synonyms: Mapping[str, tuple[str, Mapping[str, str | int]]]
    #: Names that authors try: the op to use in their place, or else some help.
    missing_ops: Mapping[str, tuple[str | None, str | None]]
    aliases: Mapping[str, list[str]]
    op_type_pipes: Mapping[str, str]
    complete: Sequence[str]
    unchecked: "Mapping[str, file.FamilyModel]"
    vpto: "target.VptoModel"
    layout: "layout.LayoutsModel"
    memory: "memory.MemoryModel"
    pipeline: "cost.PipelineModel"
    surfaces: "Mapping[str, surfaces.SurfaceModel]"
    #: The functions that build an op, in any language.
    builders: frozenset[str]
    by_code: "Mapping[str, file.RuleModel]"
    codes: tuple[str, ...]

    @cached_property
    def op(self) -> Callable[[str], OpRule | None]:
        """Gives the rule for an op's full name. Every analysis asks this of every op."""
        return cache(self.ops.get)

    def family(self, name: str) -> "file.FamilyModel | None":
        """The family of unchecked code that an op without a rule belongs to."""
        for family in self.unchecked.values():
            if any(fnmatchcase(name, pattern) for pattern in family.ops):
                return family
        return None

    def is_complete_for(self, name: str) -> bool:
        """Whether an op of this name would have a rule, if a version that was run had the op."""
        is_listed = any(fnmatchcase(name, pattern) for pattern in self.complete)
        return is_listed and not self.family(name)

    def rule(self, code: str) -> "file.RuleModel":
        return self.by_code[code]

    def may_be_waived(self, code: str) -> bool:
        """Whether the backend lacks the limit with this code, at some ops if not at all."""
        rule = self.by_code.get(code)
        return bool(rule and (rule.way_through or rule.waived_at))

    def space(self, spelling: str) -> str:
        """The usual name of a memory space."""
        names = (name for name, space in self.spaces.items() if spelling in space.aliases)
        return next(names, spelling)

    def conversion(self, version: str, source: str, result: str) -> Conversion:
        by_version = self.conversions["conversions"].get((source, result), {})
        return by_version.get(version, Conversion(False))

    def physical_conversion(self, version: str, source: str, result: str) -> Conversion:
        by_version = self.conversions["physical_conversions"].get((source, result), {})
        return by_version.get(version, Conversion(False))

    def exists(self, version: str, name: str) -> bool | None:
        """Whether a rule set has this element type or memory space; `None` if that is not known."""
        if not (entry := self.spaces.get(name) or self.elements.get(name)):
            return False
        return None if version in entry.unknown_in else version in entry.versions
