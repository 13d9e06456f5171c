"""The shape of `layout`: how the compiler lays lanes out in registers, and where that fails."""

from typing import Annotated, Any, Literal
from typing import ClassVar as Compiled

from pydantic import Field

from ptoas_check.rules.schema.effects import LaneFlow
from ptoas_check.rules.schema.entry import Code, Entry, Formula, Versioned, defined_in

Rewrite = Literal["weak-producers", "rematerialize", "fold", "sink"]
Inserted = Literal["relayout", "mask_relayout", "mask_cast", "mask_and"]
Behaviour = Annotated[str, defined_in("layout.behaviours", "behaviour")]
LayoutName = Annotated[str, defined_in("layout_names", "layout")]
Phase = Annotated[str, defined_in("layout.phases", "phase")]
RuleCode = Annotated[Code, defined_in("rules", "rule")]
#: Pairs of operand and result layouts, with "" where an op has no operand or no result.
Rows = list[tuple[str, str]]


class NamedLayoutModel(Entry):
    name: str = Field(description="The fields of a `#pto.vmi.layout`, less `num_groups`.")
    summary: str
    #: The fields of its `Layout`.
    structure: Compiled[dict[str, Any]]


class RowsModel(Versioned):
    when: Formula = Formula("True")
    are: list[str] = Field(
        description="Pairs `operands -> results` of layouts. `*` is any, and `<->` is both ways."
    )
    pairs: Compiled[Rows]


class SeedModel(Versioned):
    """A layout that an op asks for. The first seed to reach a value decides its layout."""

    phase: Phase
    kind: Literal["natural", "preferred", "use", "weak_use"] = Field(
        description="The first two are for results: values that control flow ties together may"
        " have one of each. The others are for operands, and a weak one yields to those."
    )
    layout: LayoutName | None = Field(None, description="By default that of the op's first row.")
    when: Formula = Formula("True")


class LimitModel(Versioned):
    """Layouts that the compiler will choose for the op, and then emit no code or wrong code for."""

    surfaces: list[str] | None = Field(None, description="It holds only in these languages.")
    rule: RuleCode = "layout-lowering"
    on: Literal["operands", "results"] = "results"
    layouts: list[LayoutName] | None = Field(None, description="By default, all.")
    when: Formula = Formula("True")
    detail: str = Field(description="Words under the span.")
    help: str | None = Field(None, description="In place of the rule's own help.")


class BehaviourModel(Versioned):
    """How some ops treat layouts and masks. An op lists its behaviours by name."""

    mirrors: str = Field("", description="A comment: the compiler pass that it models.")
    when: Formula = Formula("True")
    rows: list[RowsModel] = Field([], description="The layouts that it works in.")
    casts: bool = Field(False, description="It also has the rows of `widening`, or their inverse.")
    seeds: list[SeedModel] = []
    limits: list[LimitModel] = Field([], description="The first that holds applies.")
    transfers: bool = Field(True, description="Whether layouts propagate through it.")
    fallback: LayoutName | None = Field(None, description="What it asks for when no row fits.")
    rewritten_by: dict[Rewrite, Formula] = Field(
        {}, description="The `vmi-layout-*` passes that may rewrite it, and when."
    )
    combines: dict[Behaviour, Behaviour] = Field(
        {}, description="What it becomes as the only user of a producer with this behaviour."
    )
    replaced: bool = Field(True, description="Whether the compiler replaces it by legacy ops.")
    pure: bool = Field(True, description="Whether equal ops are merged.")
    ignores: list[str] = Field([], description="Masks that the compiler drops at once.")
    never_reads: list[str] = Field([], description="Masks that get a layout, and are not applied.")
    lanes: LaneFlow | Literal["none"] | None = Field(
        None, description="In place of the op's `effects.lanes`, for the check of dropped masks."
    )
    ties_masks: bool = Field(False, description="Its masks share one granularity and one layout.")
    all_lanes_mask: Formula = Field(
        Formula("False"),
        description="When its code needs a mask with every lane on. `L` is the layout that its "
        "first register has been given.",
    )
    own_mask: Formula = Field(
        Formula("0"),
        description="The first lanes for which its code makes a mask of its own, given `L`.",
    )
    chained: Formula = Field(
        Formula("False"),
        description="When each register of the mask made counts on from the one before.",
    )
    name: Compiled[str]
    #: The operands and attributes of its ops. An op that lacks one is taken to leave it out.
    arguments: Compiled[list[str]]
    mended: Compiled[list["MendedModel"]]


class MendedModel(Versioned):
    """Faults that some versions are known not to have, although their passes are not modelled."""

    summary: str
    rule: RuleCode | None = Field(None, description="By default, the faults of every rule.")
    behaviour: Behaviour | None = Field(
        None, description="That of the faulty op, or of the op that chose the layout."
    )
    when: Formula = Field(Formula("True"), description="A condition on that op.")


class LayoutsModel(Versioned):
    """Ops that no behaviour covers are unchecked, and nothing is said that depends on them."""

    when: Formula = Field(Formula("True"), description="The lane counts `N` that are covered.")
    layouts: list[NamedLayoutModel] = Field([], description="The first is the default.")
    phases: list[str] = Field([], description="The order in which seeds are placed.")
    written_widening: dict[Literal["2", "4"], list[str]] = Field(
        {}, alias="widening", description="The rows of a cast to lanes that many times as wide."
    )
    legacy_names: dict[str, str] = Field(
        {}, description="The operands and attributes of legacy ops, by their unified names."
    )
    inserted: dict[Inserted, Behaviour] = Field(
        {}, description="The behaviours of ops that the compiler adds, from lanes `T` to `U`."
    )
    written_mended: list[MendedModel] = Field([], alias="mended")
    behaviours: dict[str, BehaviourModel] = {}
    widening: Compiled[dict[int, Rows]]
    #: The `versions` of each behaviour, and of each of its rows, seeds and limits.
    version_ranges: Compiled[set[tuple[str, ...]]]
    #: The ops whose behaviour depends on whether their mask has every lane on.
    reading_masks: Compiled[set[str]]
