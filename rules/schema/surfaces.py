"""The shape of `surfaces`: how each Python frontend spells the ops."""

from typing import ClassVar as Compiled
from typing import Literal

from pydantic import Field

from ptoas_check.rules.evaluate import Template
from ptoas_check.rules.schema.entry import Condition, Entry, Formula, Number, Versioned


class SuppliedModel(Entry):
    """An argument that the frontend decides on. Where `when` is false, the op gets none."""

    value: Formula
    when: Condition = Condition("True")


class CallParameter(Entry):
    """One parameter of a function, as read from its `takes`."""

    name: str
    #: One role, or several where the argument may be a tuple.
    roles: tuple[str, ...]
    positional: bool
    optional: bool
    default: bool | int | str | None


class FunctionModel(Versioned):
    """How one function of a language is called, and the op that it builds.

    A bare name is a function of VMI. A physical one has its namespace, as in `simd.vadd`.
    Except in `defaults`, expressions may use each operand and attribute by its role, each `_`
    parameter by its name, the `compiler`, the element `T` of the op's first register or pointer,
    the element `U` that the call names, and the granularity `G` of the first mask. In `defaults`
    they may use the op's attributes, `T`, and the result's element `U` and lanes `N`.
    """

    like: str | None = Field(None, description="A function whose first entry gives all but `op`.")
    takes: str | None = Field(
        None,
        description="The parameters, as in Python. `name?` is optional, and `name=1` has a "
        "default. `name:role` gives the op's name for it, or `lanes` or `element` of the result, "
        "or `_` if the op does not get it. `name:a+b` is one value or a tuple, or a list of tuples "
        "if the roles repeat. `name:results` is the number of results, and `*name` any number of "
        "values.",
    )
    op: str | None = Field(None, description="The op that it builds, if not that of its name.")
    when: Condition | None = Field(None, description="The entry applies only if this holds.")
    declares: Literal["vreg", "mask"] | None = Field(
        None, description="It builds no op, but names a type of this kind."
    )
    only_with: str | None = Field(None, description="The entry needs this argument to be given.")
    scalar_op: str | None = Field(
        None, alias="with_scalar", description="The op built when `rhs` is a scalar."
    )
    commutes: bool = Field(False, description="Whether the scalar may also come first.")
    skippable: str | None = Field(None, description="A parameter that a mask may stand in for.")
    retypes: dict[str, str] = Field({}, description="Scalar types that it converts first.")
    defaults: dict[str, SuppliedModel] = Field({}, description="Attributes, if they are left out.")
    words: dict[str, str] = Field(
        {}, description="For a role or a `_` parameter, its table among the language's `words`."
    )
    closed: list[str] = Field(
        [], description="The keys of `words` that take no other value. Elsewhere one passes as is."
    )
    folds_case: bool = Field(False, description="Whether the keys of `words` are upper-cased.")
    sets: dict[str, SuppliedModel] = Field({}, description="By role. `element` is the result's.")
    casts: dict[str, Formula] = Field(
        {},
        description="What the frontend casts an operand to: the bits of a mask's lanes, or the "
        "element of a register, a pointer or a scalar. 0 leaves a mask as it is.",
    )
    literals: dict[Literal["int", "float"], Formula] = Field(
        {}, description="The element of a bare number, where the op does not say which."
    )
    converts_scalars: bool = Field(
        True, description="Whether a typed scalar is converted to the type that the op names."
    )
    fits_uncast: Condition | None = Field(
        None,
        description="If given, TileLang's `pto` generator drops the casts on the scalar. This "
        "says whether the bare scalar then still reaches the op's type.",
    )
    all_lanes: Number | None = Field(
        None, description="The bits of the lanes of the full mask that stands for a missing one."
    )
    merged_lanes: Number | None = Field(
        None, description="How many low lanes a merging call writes, if its mask does not say."
    )
    returns: list[str] | None = Field(None, description="The op's results that Python gets.")
    updates: str | None = Field(None, description="The parameter that the result is stored to.")
    name: Compiled[str]
    parameters: Compiled[list[CallParameter]]


class ExpansionModel(Entry):
    """A conversion that the frontend builds from several ops."""

    source: str = Field(alias="from")
    to: str
    steps: list[dict[str, str]] = Field(description="Each is an op and its result's element.")


class SurfaceModel(Entry):
    """One language."""

    title: str = ""
    tested: list[str] = Field([], description="The frontend's releases that this was run with.")
    ptoas: str = Field("any", description="The releases of PTOAS that the frontend works with.")
    dtypes: dict[str, str] = Field({}, description="Name to element. Diagnostics use the first.")
    memory_dtypes: dict[str, str] = Field({}, description="Dtypes that differ in a buffer.")
    literals: dict[Literal["int", "float"], str] = Field(
        {}, description="The type of a bare number, if the language gives it one."
    )
    counts_packed_numbers: bool = Field(
        False, description="Whether its lane counts are of numbers, where a lane packs several."
    )
    spaces: dict[str, str] = Field({}, description="Name to space. Diagnostics use the first.")
    tokens: dict[str, dict[str, str]] = Field({}, description="Classes of named attribute values.")
    written_words: dict[str, dict[str, list[str | int | bool]]] = Field(
        {},
        alias="words",
        description="Tables from a word of the IR to the author's spellings. Diagnostics use the "
        "first. A word may hold an `{expression}`, and one of digits is a number.",
    )
    ignored: list[str] = Field([], description="Keywords of any function that change no verdict.")
    upper_cased: list[str] = Field([], description="Attributes that may be written in any case.")
    set_if_named: list[str] = Field([], description="Flags that even `False` sets.")
    masks_in_lists: bool = Field(False, description="Whether a mask may be given in a list of one.")
    scope_lanes: list[int] = Field([], description="The lane counts that a vector scope may have.")
    tolerated_lanes: Condition = Field(
        Condition("False"),
        description="When an illegal size that the author wrote, `N` x `T`, only warns.",
    )
    written_functions: dict[str, FunctionModel | list[FunctionModel]] = Field(
        {}, alias="functions", description="Of several entries, the first that fits a call applies."
    )
    written_expansions: list[ExpansionModel] = Field([], alias="expansions")
    vectorised: dict[str, str] = Field(
        {}, description="The function that each operator in a parallel loop becomes."
    )
    differences: dict[str, str] = Field(
        {}, description="What the frontend has and the rules leave out, with the reason."
    )
    functions: Compiled[dict[str, list[FunctionModel]]]
    #: By op, the entries that give it defaults.
    with_defaults: Compiled[dict[str, list[FunctionModel]]]
    #: For each table of words, the IR's word for each of the author's.
    words: Compiled[dict[str, dict[object, Template | int]]]
    #: By pair of elements, each op that converts it and the element of that op's result.
    expansions: Compiled[dict[tuple[str, str], list[tuple[str, str]]]]
