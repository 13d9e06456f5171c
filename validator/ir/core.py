"""The program IR: operations, values, blocks and regions, shaped as in MLIR.

Every layer builds it, and every analysis and the backend read nothing else. Any type may be
missing or partly unknown.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from ptoas_check.validator.diagnostics.model import Diagnostic, Label, Span
from ptoas_check.validator.ir.types import Kind, Type
from ptoas_check.validator.source import Source

#: What a frontend could not follow. Its operands escape, nothing is known of its results, and
#: each of its regions may run any number of times.
OPAQUE = "ptoas_check.opaque"
#: Text that is no op, such as a comment. It does nothing, and prints as its `text`.
VERBATIM = "ptoas_check.verbatim"
#: The attribute in which a function that came from Python keeps its grid.
CORES = "ptoas_check.cores"
#: The attributes in which a pointer to the start of a buffer keeps the buffer's size in bytes,
#: and its number of versions.
EXTENT, VERSIONS = "ptoas_check.extent", "ptoas_check.versions"
TERMINATORS = frozenset(
    ("func.return", "scf.yield", "scf.condition", "cf.br", "cf.cond_br", "cf.switch")
)


class Dense(NamedTuple):
    """A `dense<...>` attribute. `values` has one entry when all elements are the same."""

    element: str
    size: int
    values: tuple[int | float | str, ...]


class Verbatim(NamedTuple):
    """An attribute that this project does not model, as it was written."""

    text: str


class FunctionType(NamedTuple):
    inputs: tuple[Type, ...]
    results: tuple[Type, ...]


#: An attribute's value. A flag is `True`; `None` is present but unknown.
Attribute = bool | int | float | str | tuple[int, ...] | Dense | Verbatim | FunctionType | None
NO_ATTRIBUTES: Mapping[str, Attribute] = MappingProxyType({})


class Value:
    """The result of an op, or the argument of a block. Identity links it to its uses."""

    #: The block that has this value as an argument.
    block: "Block | None" = None
    #: The attributes of a function's argument, such as `pto.alignment`.
    attributes = NO_ATTRIBUTES

    def __init__(
        self,
        type: Type | None = None,
        name: str | None = None,
        producer: "Operation | None" = None,
        origin: Label | None = None,
    ) -> None:
        self.type = type
        #: What the author calls the value: `%x`, `scale`, or the text of an expression.
        self.name = name
        self.producer = producer
        #: Where the value's type was chosen. Values with one origin share one report of a bad type.
        self.origin = origin

    @property
    def kind(self) -> Kind | None:
        return self.type.kind if self.type else None

    @property
    def owner(self) -> "Operation | None":
        """The op that has this value as a result, or as an argument of one of its blocks."""
        return self.block.parent if self.block else self.producer

    @property
    def home(self) -> "Block | None":
        """The block that defines this value."""
        return self.producer.block if self.producer else self.block

    def __repr__(self) -> str:
        return f"Value({self.name}: {self.type})"


class Block:
    """A list of ops. The first block of a region has the function's or the loop's own values."""

    __slots__ = ("arguments", "label", "operations", "parent")

    def __init__(
        self,
        arguments: Iterable[Value] = (),
        parent: "Operation | None" = None,
        label: str | None = None,
    ) -> None:
        self.arguments: list[Value] = []
        self.operations: list[Operation] = []
        self.parent = parent
        self.label = label
        for argument in arguments:
            self.add_argument(argument)

    def add_argument(self, argument: Value) -> Value:
        argument.block = self
        self.arguments.append(argument)
        return argument

    def append(self, op: "Operation") -> "Operation":
        op.block = self
        self.operations.append(op)
        return op

    @property
    def terminator(self) -> "Operation | None":
        """The block's terminator. `None` if an empty `scf.yield` is left out, or none is needed."""
        last = self.operations[-1] if self.operations else None
        return last if last and last.name in TERMINATORS else None


Region = list[Block]


class Successor(NamedTuple):
    """A block that a `cf` op may go to, and which of the op's operands become its arguments."""

    block: Block
    operands: slice


class Operation:
    """One operation. `roles` names each operand, as the rules or `dialects` do.

    A result's type may be partial or missing: the checker fills in what it can infer, and adds
    the results that a frontend leaves out.
    """

    # Fields that few ops set are class defaults, which keeps ops cheap to make.
    block: Block | None = None
    regions: Sequence[Region] = ()
    successors: Sequence[Successor] = ()
    #: The function that a call names.
    callee: "Operation | None" = None
    #: The name that the author used, where it differs (`vadd` for `vadds`).
    spelling: str | None = None
    #: What the author wrote for each operand here, where that is not the value's own name.
    operand_names: Sequence[str | None] = ()
    #: Whether the op lists all its results, so that a missing one is a fault.
    declares_results = False

    def __init__(
        self,
        name: str,
        operands: Sequence[Value],
        roles: tuple[str, ...],
        attributes: Mapping[str, Attribute],
        results: list[Value],
        span: Span,
        *,
        target: str | None = None,
        labels: Sequence[Label] = (),
    ) -> None:
        #: The full IR name, such as `pto.vmi.vadds`.
        self.name = name
        self.operands = operands
        self.roles = roles
        #: Equal ops may share one mapping, so replace it and never change it.
        self.attributes = attributes
        self.results = results
        self.target = target
        #: Further places to show with any diagnostic of this op, such as its call sites.
        self.labels = labels
        self.span = span
        #: The calls that name a function.
        self.callers: list[Operation] = []
        for result in results:
            result.producer = self

    def span_of(self, type: Type) -> Span:
        """Where the op spells out `type`; the whole op if it does not."""
        return self.span

    def context(self) -> Sequence[Label]:
        return self.labels

    @property
    def is_opaque(self) -> bool:
        """Whether the op was not followed, or is written in a form that is not modelled."""
        return self.name == OPAQUE

    @property
    def is_kernel(self) -> bool:
        """Whether the op is a function that the host launches."""
        return not self.attributes.keys().isdisjoint(("pto.kernel", "pto.aicore", "pto.entry"))

    def name_of(self, value: Value) -> str | None:
        pairs = zip(self.operands, self.operand_names, strict=False)
        return next((name for operand, name in pairs if operand is value and name), value.name)

    def operand(self, role: str) -> Value | None:
        return self.operands[self.roles.index(role)] if role in self.roles else None

    def operands_in(self, role: str) -> list[Value]:
        return [self.operands[at] for at, name in enumerate(self.roles) if name == role]

    @property
    def symbol(self) -> str | None:
        """The name of a function or a module, or of the function that a call names."""
        name = self.attributes.get("sym_name") or self.attributes.get("callee")
        return name if isinstance(name, str) else None

    @property
    def parent(self) -> "Operation | None":
        return self.block.parent if self.block else None

    def ancestors(self) -> Iterator["Operation"]:
        """The ops that hold this one, from the inside out."""
        op = self.parent
        while op:
            yield op
            op = op.parent

    def lineage(self) -> tuple["Operation", ...]:
        return self, *self.ancestors()

    @property
    def body(self) -> Block:
        return self.regions[0][0]

    @property
    def blocks(self) -> list[Block]:
        return [block for region in self.regions for block in region]

    def add_region(self, arguments: Iterable[Value] = ()) -> Block:
        """Adds a region of one block."""
        block = Block(arguments, self)
        self.regions = [*self.regions, [block]]
        return block

    def walk(self) -> list["Operation"]:
        return walk([self])

    def __repr__(self) -> str:
        return f"Operation({self.name} at line {self.span.line})"


def walk(ops: Iterable[Operation]) -> list[Operation]:
    """The ops and all that they hold, in source order."""
    walked, pending = [], list(ops)[::-1]
    while pending:
        walked.append(op := pending.pop())
        if op.regions:
            pending += [inner for block in op.blocks for inner in block.operations][::-1]
    return walked


def link_call(call: Operation, function: Operation) -> None:
    call.callee = function
    function.callers.append(call)


class Program(NamedTuple):
    """One file, or one kernel."""

    #: The text that the ops' spans point into: IR, or the author's Python.
    source: Source
    #: The top-level ops of each part of the file. Parts share nothing.
    sections: list[list[Operation]]
    #: Faults of the text itself. The checker finds the faults of the ops.
    diagnostics: Sequence[Diagnostic] = ()

    def walk(self) -> list[Operation]:
        return walk(op for section in self.sections for op in section)

    @property
    def functions(self) -> list[Operation]:
        """The functions that have a body."""
        return [op for op in self.walk() if op.name == "func.func" and op.regions]
