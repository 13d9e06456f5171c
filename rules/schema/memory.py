"""The shape of `memory`: what each op reads and writes, and how much the core can hold."""

from typing import Literal

from pydantic import Field

from ptoas_check.rules.schema.entry import (
    Condition,
    Entry,
    Number,
    Scoped,
    Space,
    Target,
    Versioned,
)


class AlignmentModel(Scoped):
    """What the address of an access must be a multiple of. The first that holds applies."""

    when: Condition = Condition("True")
    bytes: Number = Number("BLOCK_BYTES")
    step: Number = Field(
        Number("0"),
        description="The bytes between the instructions that it becomes; each is aligned.",
    )
    provable: bool = Field(False, description="The compiler refuses it unless it can prove it.")
    contextual: bool = Field(False, description="That proof may use conditions and assumptions.")
    help: str | None = Field(None, description="Another way to write the access.")


class LevelModel(Entry):
    """A repetition of the row and of the levels before it."""

    count: Number
    pitch: Number = Field(description="In bytes.")


class AccessModel(Entry):
    """The bytes that an op touches through one pointer."""

    when: Condition = Condition("True")
    pointer: str = Field(description="The role of the pointer. `offset` is added to it.")
    effect: Literal["read", "write"]
    unit: Literal["vector", "scalar", "dma"] = "vector"
    offset_bytes: Number = Field(Number("size"), description="What one unit of `offset` counts.")
    start: Number = Field(Number("0"), description="Bytes that are added to the address.")
    row: Number | None = Field(
        None, description="The adjoining bytes at each address. The lanes share all rows evenly."
    )
    levels: list[LevelModel] = []
    indexed: bool = Field(False, description="Each lane has its own offset, in elements.")
    ignores_mask: bool = Field(False, description="Every lane is moved, whatever the mask.")
    alignment: list[AlignmentModel] = Field([], description="Where none holds, that of an element.")


class TileWriteModel(Entry):
    """How far an op writes into its tile `dst` of `U`, where that may pass the tile's end."""

    bytes: Number
    targets: list[str]


class BarriersModel(Versioned):
    """It holds for the versions that leave barriers to the author."""

    store_to_load: list[str] = Field(
        [], description="The kinds of `mem_bar` that order a vector store before a vector load."
    )
    between_loops: list[str] = Field([], description="Languages that need one between loops too.")


class MemoryModel(Entry):
    """What the memory analysis checks. docs/memory.md lists the names that expressions may use."""

    ub_bytes: dict[Target, Number] = Field({}, description="The size of UB on each target.")
    usable_bytes: dict[Target, int] = Field({}, description="Where the top of UB is reserved.")
    tile_alignment: dict[Space, int] = Field({}, description="For a tile's address, by space.")
    registers: int | None = Field(None, gt=0, description="The vector registers of a core.")
    spill_bytes: int = Field(0, ge=0, description="The stack for those that do not fit.")
    barriers: BarriersModel = BarriersModel()
    claims: Versioned | None = Field(None, description="The versions that verify `pto.alignment`.")
    integers: dict[str, list[str]] = Field(
        {}, description="Names for expressions, each with the attributes or operands that give it."
    )
    written_accesses: dict[str, AccessModel] = Field(
        {}, alias="accesses", description="Accesses that several ops share."
    )
