"""The shape of the rules file. The JSON Schema is generated from these models."""

from typing import Annotated, Literal
from typing import ClassVar as Compiled

from pydantic import Field

from ptoas_check.rules.evaluate import Template
from ptoas_check.rules.schema.cost import CostModel, PipelineModel
from ptoas_check.rules.schema.effects import EffectsModel
from ptoas_check.rules.schema.entry import (
    Code,
    Condition,
    Entry,
    Facts,
    Formula,
    Names,
    OpName,
    Scoped,
    Stage,
    Target,
    Versioned,
    defined_in,
)
from ptoas_check.rules.schema.layout import Behaviour, LayoutsModel
from ptoas_check.rules.schema.memory import MemoryModel, TileWriteModel
from ptoas_check.rules.schema.surfaces import SurfaceModel
from ptoas_check.rules.schema.target import ConfigFieldModel, VptoModel


class VersionModel(Entry):
    """A state of PTOAS whose rules were run or read. Numbers sort before other names."""

    summary: str
    commit: str
    evidence: Literal["run", "read"] = Field(description="Whether it was run, or only read.")


class ReleaseModel(Entry):
    """A release that users install, under the name that `--ptoas` takes."""

    evidence: str = Field(description="What is known of it.")
    between: list[str] = Field([], description="For another series: the numbers on either side.")


class ElementModel(Versioned):
    """An element type, under its IR spelling."""

    bits: int = Field(gt=0, description="The width of one lane.")
    kind: Literal["int", "float"]
    sign: Literal["signed", "unsigned", "signless", "none"] = "none"
    packs: int = Field(1, gt=0, description="How many numbers one lane holds.")
    exponent: int = Field(0, ge=0, description="A float's exponent bits.")
    mantissa: int = Field(0, ge=0, description="A float's stored fraction bits.")
    bias: int | None = Field(None, description="A float's exponent bias, if not that of IEEE 754.")
    specials: Literal["ieee", "one_nan", "nan_for_negative_zero", "none", "tapered"] = Field(
        "ieee", description="Which codes of a float are infinity and NaN. `tapered` is HiFloat8."
    )
    dtype: str | None = Field(None, description="A float's name in NumPy, ml_dtypes and torch.")


class GranularityModel(Entry):
    """A mask granularity. `bits` is the lane width that it fits, or 0 if it fits any."""

    bits: int = Field(ge=0)


class SpaceModel(Versioned):
    summary: str
    aliases: list[str] = []


class ConversionModel(Versioned):
    """A row of the conversion table. The first row that holds a pair decides it."""

    source: Names = Field(alias="from")
    to: Names
    when: Formula | None = Field(None, description="Narrows the pairs, `T` to `U`.")
    rounding: Names = Field([], description="The modes that may be given.")
    saturate: Names = Field([], description="If there are any, one must be given.")
    part: Names = Field([], description="The lanes that a physical conversion must choose from.")
    lowers: bool | Facts = Field(True, description="Whether the pair lowers.")


class CheckModel(Scoped):
    """A condition that must hold. It passes if its value is unknown."""

    that: Formula
    when: Formula | None = None
    on: str | None = Field(None, description="The name at fault; by default the first in `that`.")
    stage: Stage | None = Field(None, description="In place of the rule's own stage.")
    detail: str | None = Field(None, description="Words under the span; `{...}` is evaluated.")
    help: str | None = Field(None, description="In place of the rule's own help.")
    compilers: list[Literal["pto", "ascend"]] | None = Field(
        None, description="It holds only for these compilers: PTOAS, or TileLang's Ascend C target."
    )
    repair: dict[str, str | bool | None] | None = Field(
        None, description="An attribute to set, or with null to remove, that is sure to cure it."
    )


Checks = dict[Code, Formula | CheckModel | list[Formula | CheckModel]]


class SignatureModel(Entry):
    """What ops, templates and cases are made of."""

    use: list[str] = Field([], description="Templates to merge in.")
    operands: list[str] = Field(
        [], alias="in", description="Each is `role: pattern`. `role?` is optional; `role*` repeats."
    )
    results: list[str] = Field([], alias="out")
    attrs: dict[str, Names] = Field(
        {}, description="Name to values, or to int, count, flag, text, ints or dense."
    )
    given: list[str] = Field([], description="The variables of a result that the author chooses.")
    let: dict[str, Formula] = Field({}, description="Binds a variable, or checks a bound one.")
    infer: dict[str, Formula] = Field({}, description="Binds a variable that nothing else has.")
    require: Checks | list[Checks] = Field(
        {}, description="Tried in the order of their codes' names, or else of the list."
    )


class CaseModel(SignatureModel, Versioned):
    """The first case whose `when` holds adds its keys to the op."""

    when: Formula | None = None


class TemplateModel(SignatureModel):
    cases: list[CaseModel] = []
    syntax: list[str] | None = Field(None, description="Its forms, if not a plain operand list.")
    open: bool = Field(False, description="It has further forms, which are counted as unchecked.")
    untyped: list[str] = Field([], description="Roles whose type the custom form leaves out.")
    typed_offset: Facts | None = Field(
        None, description="The versions whose custom form lists the offset's type after all."
    )
    type_order: Literal["text", "generic"] = Field(
        "text", description="The order of the operand types in the custom form."
    )
    type_keywords: dict[str, str] = Field({}, description="A word that precedes a role's type.")
    segments: list[list[str]] = Field(
        [], description="The roles of each operand segment. One with `role?` may be missing."
    )
    explain: str | None = Field(None, description="Says how the result got its type.")
    effects: EffectsModel | None = Field(None, description="Without them, it may do anything.")
    cost: CostModel | None = Field(None, description="The cost that `profile` assumes.")


class OpKeys(Versioned):
    """The keys that an op has and a template has not."""

    summary: str
    all_active: Condition = Field(
        Condition("False"),
        description="When the compiler can tell that every lane of the mask made is on.",
    )
    legacy: bool = Field(False, description="Made by the compiler, and not meant for authors.")
    fuses_into: OpName | None = Field(
        None, description="If that op is its only user, `fused` is the user's lane count; else 0."
    )
    scalar_form: OpName | None = Field(None, description="The same op with a scalar for `rhs`.")
    #: The table holds the family's reason in its place.
    unchecked: str | None = Field(None, description="The family that it is counted under.")
    behaviours: list[Behaviour] = Field(
        [],
        description="Its behaviours in `layout`. The first whose `when` holds applies; a legacy "
        "op takes its last in any case.",
    )
    same_as: OpName | None = Field(None, description="The op that it is run and lowered as.")
    implies: dict[str, str | int] = Field({}, description="The attributes that it gives that op.")
    ignores_mask: Facts | None = Field(None, description="The versions that drop its mask.")
    config: dict[str, ConfigFieldModel] = Field({}, description="Its A2/A3 config word, by field.")
    tile_write: TileWriteModel | None = None


class OpModel(OpKeys, TemplateModel):
    """One op. Its templates are merged in first."""


class MissingOpModel(Entry):
    """A name that authors try, and that no op has."""

    also: Names = Field([], description="Further names with the same advice.")
    use: str | None = Field(None, description="The op that does the same with the same operands.")
    help: str | None = Field(None, description="Otherwise, how to get the same result.")


class FamilyModel(Entry):
    """Code that no rule covers. Each of its ops is counted as unchecked."""

    reason: str
    ops: list[str] = Field(description="Full names, in which `*` stands for any text.")


class RuleModel(Entry):
    """One kind of fault. Its code never changes its meaning."""

    stage: Stage
    profiles: list[Annotated[str, defined_in("profiles", "profile")]] | None = None
    summary: str
    message: str
    help: str
    way_through: str | None = Field(None, description="Offers `lower`, which lacks this limit.")
    waived_at: dict[OpName, Condition] = Field(
        {},
        description="The ops at which `lower` lacks it, if it has it at others. Each has a "
        "condition on `T` and `U`, the elements of the first operand and of the first result.",
    )
    needs_use: bool = Field(False, description="Only a warning at an unused op, which PTOAS drops.")
    settings: dict[str, str] = Field({}, description="The settings that the examples need.")
    passes: Annotated[list[str], Field(min_length=1)]
    fails: Annotated[list[str], Field(min_length=1)]
    code: Compiled[str]
    message_template: Compiled[Template]
    help_template: Compiled[Template]


class RulesFile(Entry):
    """The only source of legality for ptoas-check."""

    schema_: str | None = Field(None, alias="$schema")
    format: Literal[3]
    versions: Annotated[dict[str, VersionModel], Field(min_length=1)]
    releases: dict[str, ReleaseModel] = {}
    profiles: dict[str, str]
    targets: list[str]
    tile_targets: list[Target] = Field([], description="The targets without vector registers.")
    constants: dict[str, int]
    elements: dict[str, ElementModel]
    granularities: dict[str, GranularityModel]
    spaces: dict[str, SpaceModel]
    sets: dict[str, list[str | int]] = Field(description="`@name` stands for another set.")
    terms: dict[str, Formula] = Field({}, description="Named expressions.")
    types: dict[Literal["vreg", "mask", "ptr", "physical_vreg", "physical_mask"], SignatureModel]
    conversions: list[ConversionModel]
    physical_conversions: list[ConversionModel] = Field(
        [], description="Those of `pto.vcvt`, where a row that lists modes or parts needs one."
    )
    templates: dict[str, TemplateModel]
    ops: dict[str, OpModel] = Field(description="A name without a dot is in `pto.vmi`.")
    aliases: dict[str, Annotated[list[str], Field(min_length=1, max_length=2)]] = Field(
        {}, description="A scalar op's equal in `arith` or `math`, or its signed and unsigned one."
    )
    op_type_pipes: dict[str, str] = Field(
        {}, description="The pipe of each kind of op that a lock or an event may name."
    )
    complete: list[str] = Field([], description="Name patterns for which every op has an entry.")
    unchecked: dict[str, FamilyModel] = {}
    missing_ops: dict[str, MissingOpModel] = {}
    vpto: VptoModel = VptoModel()
    layout: LayoutsModel = LayoutsModel()
    memory: MemoryModel = MemoryModel()
    pipeline: PipelineModel
    surfaces: dict[str, SurfaceModel] = {}
    rules: dict[Code, RuleModel]

    @property
    def layout_names(self) -> list[str]:
        return [layout.name for layout in self.layout.layouts]
