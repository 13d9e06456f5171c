"""The tables that the backend reads. They decide no verdict."""

from __future__ import annotations

from pydantic import Field

from ptoas_check.rules.schema.entry import Entry, Names, Versioned


class ConversionInstruction(Entry):
    """Pairs that one VPTO `vcvt` converts, with the attributes that it has for them."""

    source: Names = Field(alias="from")
    to: Names
    rounding: Names = []
    saturates: bool = False


class IgnoredMask(Versioned):
    """VMI ops that become an instruction without a mask, so that theirs has no effect."""

    ops: Names


class Vpto(Entry):
    """The instructions of A5 that `lower` chooses from."""

    elements: Names = Field([], description="The types that instructions compute on and permute.")
    instructions: dict[str, Names] = Field(
        {}, description="The types of each instruction that does not take all of `elements`."
    )
    pattern_lanes: list[int] = Field([], description="The counts that `pset` has a pattern for.")
    conversions: list[ConversionInstruction] = []
    ignored_masks: list[IgnoredMask] = []


class ConfigField(Entry):
    """Where a field lies in the config word of an A2/A3 instruction."""

    low: int = Field(ge=0, lt=64)
    bits: int = Field(gt=0, le=64)


class Synonyms(Entry):
    """Ops that are run and lowered as another op."""

    of: str
    ops: Names
    attrs: dict[str, str | int] = Field({}, description="The attributes that their names imply.")


class TargetTables(Entry):
    """These keys stand at the top of the file."""

    tile_targets: list[str] = Field(
        [], description="The targets that gather in UB, and have no vector registers."
    )
    synonyms: list[Synonyms] = []
    vpto: Vpto = Vpto()
    config_fields: dict[str, dict[str, ConfigField]] = {}
