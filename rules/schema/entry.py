"""What the models of the rules file share.

A model describes an entry both as it is written and as `CompileContext.compiled` leaves it in the
table. Only the file has the fields named `written_...`, and only the table the `Compiled` ones.
"""

from typing import Annotated, Any, Literal
from typing import ClassVar as Compiled

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, GetCoreSchemaHandler

from ptoas_check.rules.evaluate import Expression


class Formula(Expression):
    """An expression of any sort."""

    @classmethod
    def __get_pydantic_core_schema__(cls, _: object, handler: GetCoreSchemaHandler) -> Any:
        limits = Field(min_length=1, max_length=2000)
        return handler.generate_schema(Annotated[str, limits, AfterValidator(cls._from_text)])

    @classmethod
    def _from_text(cls, text: str) -> "Formula":
        return cls(text)


class Condition(Formula):
    """An expression that is true or false."""


class Number(Formula):
    """An expression that is a whole number."""


class Reference(str):
    """A name that the file must define in `table`. Messages call it a `what`."""

    table: str
    what: str


def defined_in(table: str, what: str) -> AfterValidator:
    def reference(text: str) -> Reference:
        name = Reference(text)
        name.table, name.what = table, what
        return name

    return AfterValidator(reference)


Code = Annotated[str, Field(pattern=r"^[a-z][a-z0-9]*(-[a-z0-9]+)*$")]
OpName = Annotated[str, defined_in("ops", "op")]
Space = Annotated[str, defined_in("spaces", "space")]
Target = Annotated[str, defined_in("targets", "target")]
#: A list of names, one name, or `@set`.
Names = str | list[str]
#: Whether an entry holds, by version or release. One that is not named follows its neighbours.
Facts = dict[str, bool | Literal["unknown"]]
Stage = Literal["verifier", "spec", "lowering", "hazard", "trace", "merge", "backend"]


class Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)


class Versioned(Entry):
    written_versions: Facts | None = Field(
        None, alias="versions", description="Whether it holds, by version. By default it does."
    )
    #: The rule sets in which the entry holds, and those for which that is not known.
    versions: Compiled[tuple[str, ...]]
    unknown_in: Compiled[tuple[str, ...]]


class Scoped(Versioned):
    targets: list[Target] | None = Field(None, description="It holds only for these targets.")
    surfaces: list[str] | None = Field(None, description="It holds only in these languages.")
