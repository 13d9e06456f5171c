"""The shape of `memory`: what each op reads and writes, and how much the core can hold."""

from __future__ import annotations

from typing import Literal

from pydantic import Field

from ptoas_check.rules.schema.entry import Entry, Expression, Names, Scoped, Versioned


class Alignment(Scoped):
    """What the address of an access must be a multiple of. The first that holds applies."""

    when: Expression = "True"
    bytes: Expression = "BLOCK_BYTES"
    step: Expression = Field(
        "0", description="The bytes between the instructions that it becomes; each is aligned."
    )
    provable: bool = Field(False, description="The compiler refuses it unless it can prove it.")
    help: str | None = Field(None, description="Another way to write the access.")


class Level(Entry):
    """A repetition of all the levels before it. It is left out if its operands are."""

    count: Expression
    pitch: Expression = Field(description="In bytes.")


class Access(Entry):
    """The bytes that some ops touch. For each pointer, the first whose `when` holds applies."""

    ops: Names
    when: Expression = "True"
    pointer: str = Field(description="The role of the pointer. `offset` is added to it.")
    effect: Literal["read", "write"]
    unit: Literal["vector", "scalar", "dma"] = "vector"
    start: Expression = Field("0", description="Bytes that are added to the address.")
    row: Expression | None = Field(
        None, description="The adjoining bytes at each address; none if they depend on the data."
    )
    levels: list[Level] = []
    lane_order: bool = Field(False, description="Lane `i` is element `i` of the rows.")
    alignment: list[Alignment] = Field([], description="Where none holds, that of an element.")


class Barriers(Versioned):
    """It holds for the versions that leave barriers to the author."""

    store_to_load: list[str] = Field(
        [], description="The kinds of `mem_bar` that order a vector store before a vector load."
    )


class Memory(Entry):
    """Expressions may name `op`, `mode`, `N`, `M`, `size`, `vectors`, `mask` and `all_active`."""

    ub_bytes: dict[str, Expression] = Field({}, description="The size of UB on each target.")
    buffer_bytes: int | None = Field(None, gt=0, description="How much of UB TileLang allots.")
    tile_alignment: dict[str, int] = Field({}, description="For a tile's address, by space.")
    registers: int | None = Field(None, gt=0, description="The vector registers of a core.")
    spill_bytes: int = Field(0, ge=0, description="The stack for those that do not fit.")
    barriers: Barriers = Barriers()
    integers: dict[str, list[str]] = Field(
        {}, description="Further names, each for an attribute, an operand or `role[position]`."
    )
    accesses: list[Access] = []
