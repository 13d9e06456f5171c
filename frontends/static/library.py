"""What the evaluator knows of a frontend's package. Each language adds its own names."""

from __future__ import annotations

import ast
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial

from ptoas_check.frontends.common.calls import UNKNOWN, Argument, Call, Element, Unknown
from ptoas_check.frontends.common.scalars import is_register, loop_counter
from ptoas_check.frontends.common.session import Session
from ptoas_check.frontends.common.syntax import PythonFile
from ptoas_check.frontends.common.translate import translate
from ptoas_check.frontends.static.functions import Function
from ptoas_check.frontends.static.operators import as_scalar
from ptoas_check.frontends.static.state import Machine
from ptoas_check.frontends.static.values import Device, Invocation, Model, Native, Origin, derived
from ptoas_check.validator.diagnostics.model import Label
from ptoas_check.validator.ir.core import Value
from ptoas_check.validator.ir.types import Type, scalar, vreg
from ptoas_check.validator.source import Source, Sources


class DType(Model):
    """A dtype. Calling it makes a scalar."""

    is_plain = True
    origin: Origin | None = None

    def __init__(self, element: str) -> None:
        self.element = element

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DType) and other.element == self.element

    def __hash__(self) -> int:
        return hash(self.element)

    def mention(self, file: PythonFile, node: ast.expr) -> None:
        self.origin = self.origin or (file, node)

    def call(self, call: Invocation) -> object:
        return typed_scalar(call.argument(0, ""), self.element)


class TypeName(Model):
    """The type of a register, a mask or a pointer."""

    def __init__(self, type: Type | None, origin: Label | None = None) -> None:
        self.type = type
        self.label = origin

    def instance(self) -> Value:
        return Value(self.type, origin=self.label)


def typed_scalar(number: object, element: str | None) -> Device:
    given = as_scalar(number)
    return derived(Value(scalar(element), constant=given.constant, runtime=given.runtime), number)


class Library(ABC):
    language: str
    #: The type of a loop's counter.
    counter_element: str
    #: Whether a kernel's loop carries the names that it assigns from one round to the next.
    carries = False

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        source = Source(machine.file.path, machine.file.text)
        self.session = Session(machine.settings, self.language, Sources(source))
        self.surface = self.session.surface

    @abstractmethod
    def resolve(self, path: str) -> object:
        """What a dotted name in the package stands for."""

    def declared(self, annotation: object) -> object:
        """What a name becomes when it is annotated without a value; `None` leaves it."""
        return None

    def attribute_of(self, value: Device, name: str) -> object:
        """An attribute that this language gives to the values of a kernel."""
        return NotImplemented

    def counter(self, bounds: Sequence[object]) -> Device:
        given = [0, *bounds] if len(bounds) == 1 else [*bounds]
        start, stop, step = map(as_scalar, [*given, 1, 1, 1][:3])
        return Device(loop_counter(self.counter_element, start, stop, step))

    def carry(self, name: str, entering: Device, leaving: Device, node: ast.expr) -> None:
        """A name that the loop reads before it assigns it must keep its type."""
        if is_register(entering.value) and entering.value in self.session.used:
            self.session.assign(name, entering.value.type, leaving.value, self.machine.site(node))

    def decorator(self, make: Callable[[Function, Invocation], object]) -> Native:
        """One that can be used bare or with options. `make` gets the call that has the options."""

        def apply(options: Invocation | None, call: Invocation) -> object:
            function = call.argument(0, "")
            if isinstance(function, Function):
                return make(function, options or call)
            if options is None and not isinstance(function, Model):
                return Native(partial(apply, call))
            return function

        return Native(partial(apply, None))

    def vmi_function(self, name: str) -> Native:
        return Native(partial(self._build, name))

    def _build(self, name: str, call: Invocation) -> object:
        results = self.translate(name, call)
        entries = self.surface.functions.get(name, ())
        if entries and entries[0].declares:
            return TypeName(results[0].type, results[0].origin) if results else UNKNOWN
        if results is None:
            return Device() if entries else UNKNOWN
        values = tuple(map(Device, results))
        return values[0] if len(values) == 1 else values or None

    def translate(self, name: str, call: Invocation) -> list[Value] | None:
        machine = self.machine
        site = machine.site(call.node, call.names)
        machine.spend(20)
        if machine.importing and not machine.in_kernel:
            site = site._replace(condition=Label(site.span, "it is in another module"))
        if not call.complete:
            self.session.skip(site, "its arguments are not known")
            machine.escape(*call.positional, *call.keywords.values())
            return None
        written = call.node if isinstance(call.node, ast.Call) else ast.Call(call.node, [], [])
        nodes: list[ast.expr | None] = [*written.args]
        if len(nodes) != len(call.positional) or any(isinstance(n, ast.Starred) for n in nodes):
            nodes = [None] * len(call.positional)
        by_name = {keyword.arg: keyword.value for keyword in written.keywords}
        positional = list(map(self._argument, call.positional, nodes))
        keywords = {key: self._argument(v, by_name.get(key)) for key, v in call.keywords.items()}
        return translate(self.session, Call(name, positional, keywords, site))

    def _argument(self, value: object, node: ast.expr | None) -> Argument:
        text = self.machine.scope.file.short_text(node) if node else None
        if isinstance(value, tuple | list) and len(value) <= 2:
            return Argument(tuple(map(self.argument_value, value)), text)
        return Argument(self.argument_value(value), text, self.origin_of(value))

    def argument_value(self, value: object) -> object:
        """A value as the translator takes it."""
        if isinstance(value, Device):
            return value.value
        if isinstance(value, DType):
            return Element(value.element)
        if value is None or isinstance(value, int | float | str | Unknown):
            return value
        return self.machine.escape(value)

    def origin_of_illegal(self, dtype: object, element: str | None) -> Label | None:
        """Where a memory's dtype was chosen, if no register can hold it."""
        return self.origin_of(dtype) if self.session.is_illegal(vreg(None, element)) else None

    def origin_of(self, value: object) -> Label | None:
        origin: Origin | None = getattr(value, "origin", None)
        return origin and origin[0].choice(origin[1], getattr(value, "element", value))
