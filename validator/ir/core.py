"""Operation records: all that the engine sees of a program, whatever language it was written in."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ptoas_check.validator.diagnostics.model import Label, Span
from ptoas_check.validator.ir.types import Type


class Dense(NamedTuple):
    """A `dense<...>` attribute. `values` has one entry when all elements are the same."""

    element: str
    size: int
    values: tuple[int | float | str, ...]


class Verbatim(NamedTuple):
    """An attribute that this project does not model, as it was written."""

    text: str


#: An attribute's value. A flag is `True`; `None` is present but unknown.
Attribute = bool | int | float | str | tuple[int, ...] | Dense | Verbatim | None


class Value:
    """An operand or a result. Identity matters: it links a producer to its consumers."""

    __slots__ = ("constant", "name", "origin", "producer", "room", "runtime", "type")

    def __init__(
        self,
        type: Type | None = None,
        name: str | None = None,
        producer: Operation | None = None,
        constant: int | float | None = None,
        runtime: bool = False,
        origin: Label | None = None,
        room: int | None = None,
    ) -> None:
        self.type = type
        #: What the author calls it: `%x`, `scale`, or the text of an expression.
        self.name = name
        self.producer = producer
        #: A scalar's value. For a mask, the engine notes here whether every lane is surely on.
        self.constant = constant
        #: True only when it is certain that the compiler cannot fold it to a constant.
        self.runtime = runtime
        #: Where its type was chosen. Values with one origin share one report of a bad type.
        self.origin = origin
        #: For a tile, the bytes from its start to the start of the next one.
        self.room = room

    def __repr__(self) -> str:
        return f"Value({self.name}: {self.type})"


class Operation:
    """One operation.

    `roles` names each operand as the rules file does. A result's type may be partial or missing:
    the engine fills in what it can infer, and adds the results that the record leaves out.
    """

    __slots__ = (
        "_span",
        "attributes",
        "labels",
        "name",
        "operands",
        "results",
        "roles",
        "spelling",
        "target",
    )

    #: Whether the record lists all its results, so that a missing one is a fault.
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
        spelling: str | None = None,
        labels: Sequence[Label] = (),
    ) -> None:
        #: The full IR name, such as `pto.vmi.vadds`.
        self.name = name
        self.operands = operands
        self.roles = roles
        self.attributes = attributes
        self.results = results
        self.target = target
        #: The name that the author used, where the dialect's would differ (`vadd` for `vadds`).
        self.spelling = spelling
        #: Further places to show with any diagnostic of this op, such as its call sites.
        self.labels = labels
        self._span = span

    @property
    def span(self) -> Span:
        return self._span

    def span_of(self, type: Type) -> Span:
        """Where the op spells out `type`; the whole op if it does not."""
        return self.span

    def context(self) -> Sequence[Label]:
        return self.labels

    def operand(self, role: str) -> Value | None:
        return self.operands[self.roles.index(role)] if role in self.roles else None

    def __repr__(self) -> str:
        return f"Operation({self.name} at line {self.span.line})"
