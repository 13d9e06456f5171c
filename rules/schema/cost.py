"""The shape of the figures from which `profile` estimates cycles."""

from typing import Annotated

from pydantic import Field

from ptoas_check.rules.schema.entry import Entry, defined_in

Count = Annotated[int, Field(ge=1, le=1000)]
CostFamily = Annotated[str, defined_in("pipeline.families", "family")]
Ports = Annotated[str, defined_in("pipeline.ports", "ports")]


class CostModel(Entry):
    """Without a latency, an op has its family's, and a profile counts it as not measured."""

    family: CostFamily = Field(description="One of `pipeline.families`.")
    latency: Count | None = Field(None, description="Measured cycles from issue to completion.")
    half_latency: Count | None = Field(None, description="The latency for 16-bit floats.")
    refined: dict[str, list[Count]] = Field(
        {},
        description="For each `precision` that is a routine, the instructions that follow: their "
        "number at each step of its chain of dependences.",
    )


class PortsModel(Entry):
    """Ports that each issue one instruction, and write one result back, in a cycle."""

    numbers: Annotated[list[int], Field(min_length=1)]
    in_flight: Count | None = Field(None, description="The most that one port runs at once.")


class CostFamilyModel(Entry):
    ports: Ports | None = Field(None, description="Without ports, its ops are no instructions.")
    latency: Count = 1
    forwarding: Annotated[int, Field(ge=0)] = Field(
        0, description="A result is ready this much early, or as its user's family says if less."
    )
    unit: str | None = Field(None, description="A part of the port that it holds for `interval`.")
    interval: Count = 1


class PipelineModel(Entry):
    """The vector pipeline of one core, as the vendor's simulator shows it."""

    start: Count = Field(description="The cycles before a scope's first instruction.")
    drain: Count = Field(description="The cycles after its last.")
    dispatch: Count = Field(description="The instructions that enter the window in one cycle.")
    window: Count = Field(description="The instructions that can wait to issue.")
    cores: Count = Field(description="The vector cores of a device. A larger grid queues.")
    ports: dict[str, PortsModel]
    families: dict[str, CostFamilyModel]
    default_family: CostFamily = Field(description="The family of a vector op that has no `cost`.")
