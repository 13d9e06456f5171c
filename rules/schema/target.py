"""The tables that the backend reads. They decide no verdict."""

from pydantic import Field

from ptoas_check.rules.schema.entry import Entry, Names


class VptoModel(Entry):
    """The instructions of A5 that `lower` chooses from."""

    elements: Names = Field([], description="The types that instructions compute on and permute.")
    instructions: dict[str, Names] = Field(
        {}, description="The types of each instruction that does not take all of `elements`."
    )
    pattern_lanes: list[int] = Field([], description="The counts that `pset` has a pattern for.")


class ConfigFieldModel(Entry):
    """Where a field lies in the config word of an A2/A3 instruction."""

    low: int = Field(ge=0, lt=64)
    bits: int = Field(gt=0, le=64)
