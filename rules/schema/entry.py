"""What the models of the rules file share."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

Code = Annotated[str, Field(pattern=r"^[a-z][a-z0-9]*(-[a-z0-9]+)*$")]
Expression = Annotated[str, Field(min_length=1, max_length=2000)]
#: A list of names, one name, or `@set`.
Names = str | list[str]
#: Whether an entry holds, by version or release. One that is not named follows its neighbours.
Facts = dict[str, bool | Literal["unknown"]]
Stage = Literal["verifier", "spec", "lowering", "hazard", "trace", "merge", "backend"]


class Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)


class Versioned(Entry):
    versions: Facts | None = Field(
        None, description="Whether it holds, by version or release. By default it always does."
    )


class Scoped(Versioned):
    targets: list[str] | None = Field(None, description="It holds only for these targets.")
    surfaces: list[str] | None = Field(None, description="It holds only in these languages.")
    compilers: list[Literal["pto", "ascend"]] | None = Field(
        None, description="It holds only for these compilers: PTOAS, or TileLang's Ascend C target."
    )
