"""The shape of `flow`: how the compiler lays lanes out in registers, and where that fails."""

from __future__ import annotations

from typing import Literal

from pydantic import Field

from ptoas_check.rules.schema.entry import Entry, Expression, Versioned


class Move(Entry):
    """Two layouts that the compiler can move a value between, in either direction."""

    between: list[str] = Field(min_length=2, max_length=2)
    when: Expression = Field(
        description="Of the lane count `N` and the element or granularity `T`."
    )


class Claim(Entry):
    """A layout that an op asks for. The first claim to reach a value decides it."""

    rank: str
    side: Literal["in", "out"]
    layout: str | None = Field(None, description="By default that of the op's first row.")
    when: Expression = "True"
    yields: bool = Field(False, description="It is dropped if the value's producer has a claim.")


class Flaw(Entry):
    """Layouts that the compiler will choose for the op, and then cannot emit code for."""

    side: Literal["in", "out"] = "out"
    layouts: list[str] | None = Field(None, description="By default, all.")
    when: Expression = "True"
    detail: str = Field(description="Words under the span.")
    help: str | None = Field(None, description="In place of the rule's own help.")


class Behaviour(Entry):
    """How some ops treat layouts and masks. The first whose `when` holds applies."""

    ops: list[str] = []
    when: Expression = "True"
    rows: dict[Expression, list[str]] = Field(
        description="Under each condition, the pairs `in -> out` that it works in. `*` is any."
    )
    claims: list[Claim] = []
    flaws: list[Flaw] = []
    fallback: str | None = Field(None, description="What it asks for when no row fits.")
    passive: bool = Field(False, description="It has no say in layouts beyond its claims.")
    rebuilt: Literal["never", "per_use", "always", "if_source_moves", "if_uses_agree"] = Field(
        "never", description="When the compiler emits it anew in a layout that a user needs."
    )
    not_rebuilt_in: dict[Expression, list[str]] = Field({}, description="Exceptions to that.")
    ignores: list[str] = Field([], description="Operands that the compiler leaves out.")
    absorbs: dict[str, str] = Field(
        {}, description="What it becomes as the only user of a producer with this behaviour."
    )
    lanes: Literal["made", "kept", "selected", "read", "moved"] = Field(
        "made", description="What it does with the lanes of its registers."
    )
    partial: Expression = Field("False", description="When the mask made may have lanes off.")
    joins_masks: bool = Field(False, description="All its masks must have one granularity.")


class Flow(Versioned):
    """Ops that no behaviour covers are unknown, and nothing is said that depends on them."""

    when: Expression = Field("True", description="The lane counts `N` that the tables hold for.")
    layouts: dict[str, str] = Field({}, description="Each in words. The first is the default.")
    ranks: list[str] = Field([], description="The order in which claims are heard.")
    moves: list[Move] = []
    mask_moves: list[Move] = []
    behaviours: dict[str, Behaviour] = {}
    mask_cast: str | None = Field(
        None, description="The behaviour of a change from granularity `T` to `U`."
    )
