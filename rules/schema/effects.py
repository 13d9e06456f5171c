"""The shape of an op's `effects`: its pipe, the bytes that it touches, and how it synchronises."""

from typing import ClassVar as Compiled
from typing import Literal

from pydantic import Field

from ptoas_check.rules.schema.entry import Entry, Formula
from ptoas_check.rules.schema.memory import AccessModel

LaneFlow = Literal[
    "lanewise", "select", "reduction", "spread", "interleaved", "deinterleaved", "mixed"
]


class SynchronisationModel(Entry):
    """What a flag, lock or barrier does. The other keys name its attributes or operands."""

    kind: Literal["set", "wait", "acquire", "release", "barrier", "fence", "arrive", "meet"] = (
        Field(
            description="A `barrier` drains a pipe. A `fence` orders a vector scope's accesses. "
            "Cores `arrive` at a flag of all cores, and `meet` when they wait for it."
        )
    )
    pipe: str | None = Field(None, description="The pipe that it acts on, or that sets the flag.")
    to: str | None = Field(None, description="The pipe that waits for the flag.")
    id: str | None = Field(None, description="The number of the flag or lock.")
    mode: str | None = Field(None, description="A lock's mode, or the accesses a fence orders.")


class ActiveLanesModel(Entry):
    """The `first` lanes `of_each` group are on, out of `N`."""

    first: Formula
    of_each: Formula = Formula("N")


class EffectsModel(Entry):
    """Keys merge from an op's templates, and the last wins. An empty object means a pure op."""

    pipe: str | None = Field(None, description="The pipe that runs it.")
    written_accesses: list[str | AccessModel] = Field(
        [],
        alias="accesses",
        description="Each is written out, or names one of `memory.accesses`. For each pointer, "
        "the first whose `when` holds applies.",
    )
    sync: SynchronisationModel | None = None
    reads: list[str] = Field(
        [], description="Operands whose memory it reads, where `accesses` cannot say which bytes."
    )
    writes: list[str] = Field([], description="Likewise, operands whose memory it writes.")
    pointer: Literal["derived", "allocated"] | None = Field(
        None, description="Its result points into its first operand's buffer, or to a new one."
    )
    flushes: list[str] = Field([], description="The elements whose subnormals it takes for zero.")
    lanes: LaneFlow | None = Field(None, description="The lanes that each result lane depends on.")
    active: ActiveLanesModel | None = Field(None, description="The lanes that its mask turns on.")
    scope: Literal["inside", "written", "boundary", "outside", "opens", "isolates"] | None = Field(
        None,
        description="Its place to a vector scope: `inside` one, which may be inferred, or a "
        "`written` one; a `boundary` ends an inferred scope; no scope may hold one that is "
        "`outside`. It `opens` a scope, or `isolates` one from the values around it.",
    )
    state: str | None = Field(None, description="Hidden state that it reads or changes.")
    erased_for: list[str] = Field([], description="Pipes whose barrier PTOAS erases on A5.")
    accesses: Compiled[list[AccessModel]]
