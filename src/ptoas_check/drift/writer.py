"""Writes a small straight-line program of op records as a PTODSL or TileLang kernel."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from ptoas_check.frontends.common.calls import Argument, Call, Element, Site
from ptoas_check.frontends.common.scalars import is_integer
from ptoas_check.frontends.common.session import Session
from ptoas_check.frontends.common.surface import (
    ELEMENT,
    IGNORED,
    LANES,
    Function,
    Parameter,
    Surface,
    surface_for,
)
from ptoas_check.frontends.common.translate import translate
from ptoas_check.validator.diagnostics.model import Span
from ptoas_check.validator.ir.core import Operation, Value
from ptoas_check.validator.ir.types import Type, ptr
from ptoas_check.validator.settings import Settings

_BUFFER_ELEMENTS = 4096
_BUFFER_BYTES = 4 * _BUFFER_ELEMENTS
_OFFSET = "offset"
_SITE = Site(Span("<writer>", 1))

_PTODSL = """\
from ptodsl import pto


@pto.jit(target={target}, mode="explicit", kernel_kind="vector")
def kernel({parameters}):
{memory}{body}

if __name__ == "__main__":
    print(kernel.compile().mlir_text())
"""
_TILELANG = """\
import tilelang
import tilelang.ascend.language as T


@T.prim_func
def kernel({parameters}):
    with T.Kernel(1):
{memory}        with T.SimdVF():
{body}

if __name__ == "__main__":
    print(tilelang.lower(kernel, target="pto").kernel_source)
"""


class _UnspeakableError(Exception):
    """The language has no way to say this."""


def write_kernel(ops: Sequence[Operation], language: str, settings: Settings) -> str | None:
    """The text of a file that builds `ops` when it is run, or `None` if the language cannot.

    An operand that no op makes is a pointer, a tile or a scalar. A language cannot spell a type
    that it would infer otherwise, nor leave out an attribute that it would add.
    """
    surface = surface_for(settings.load_rules(), language)
    try:
        return (_TileLang if language == "tilelang" else _Ptodsl)(surface, settings).file(ops)
    except _UnspeakableError:
        return None


class _Recorder(Session):
    """Keeps the op records that a call becomes, to compare them with the one that was meant."""

    def __init__(self, settings: Settings, language: str) -> None:
        super().__init__(settings, language)
        self.built: list[Operation] = []

    def add(self, op: Operation, site: Site, names: Sequence[str | None]) -> None:
        self.built.append(op)
        super().add(op, site, names)

    def summary(self) -> tuple[object, ...]:
        """Of the first op, and of all the faults."""
        op = self.built[0]
        types = {role: value.type for role, value in zip(op.roles, op.operands, strict=True)}
        attributes = {k: v for k, v in op.attributes.items() if k != "operandSegmentSizes"}
        return op.name, types, attributes, {found.code for found in self.finish()}


class _Writer(ABC):
    template: str
    namespace: str
    #: The indents of the statements that make memory, and of the ops.
    indents: tuple[int, int]
    #: If not, a float is read from memory, and an integer is a constant, as a stride must be.
    has_scalar_parameters = True

    def __init__(self, surface: Surface, settings: Settings) -> None:
        self.surface, self._settings = surface, settings
        self.parameters: list[str] = []
        self._memory: list[str] = []
        self._names: dict[Value, str] = {}

    @abstractmethod
    def dtype(self, name: str) -> str: ...

    @abstractmethod
    def memory(self, name: str, type: Type, address: int) -> str | None:
        """The expression that makes a buffer, or `None` if it has become a parameter."""

    def address(self, buffer: str, offset: str) -> str | None:
        """Both in one expression, if the language wants that."""
        return None

    def file(self, ops: Sequence[Operation]) -> str:
        body = [self._statement(op) for op in ops]
        memory, code = (
            "".join(f"{' ' * indent}{line}\n" for line in lines)
            for indent, lines in zip(self.indents, (self._memory, body), strict=True)
        )
        target = json.dumps(next((op.target for op in ops if op.target), "a5"))
        parameters = ", ".join(self.parameters)
        return self.template.format(target=target, parameters=parameters, memory=memory, body=code)

    def element(self, element: str | None) -> str:
        if (name := self.surface.dtype_name(element or "")) is None:
            raise _UnspeakableError
        return self.dtype(name)

    def _statement(self, op: Operation) -> str:
        function = self.surface.function_for(op.name)
        if function is None or len(op.roles) != len(op.operands):
            raise _UnspeakableError
        elements = (value.type.element for value in (*op.operands, *op.results) if value.type)
        if any(f"{function.name}({each})" in self.surface.differences for each in elements):
            raise _UnspeakableError
        given = {
            parameter: value
            for parameter in function.parameters
            if (value := self._argument(op, parameter)) is not None
        }
        self._require_faithful(op, function, given)
        texts = {parameter.name: self._text(value) for parameter, value in given.items()}
        for parameter, value in given.items():
            is_pointer = isinstance(value, Value) and value.type and value.type.kind == "ptr"
            place = is_pointer and self.address(texts[parameter.name], texts.get(_OFFSET, "0"))
            if place:
                texts[parameter.name] = place
                texts.pop(_OFFSET, None)
        arguments, in_order = [], True
        for parameter in function.parameters:
            in_order &= parameter.positional and parameter.name in texts
            if parameter.name in texts:
                arguments.append(("" if in_order else f"{parameter.name}=") + texts[parameter.name])
        for value in op.results:
            self._names[value] = f"v{len(self._names)}"
        targets = ", ".join(self._names[value] for value in op.results)
        namespace = self.namespace if "." not in function.name else self.namespace.partition(".")[0]
        call = f"{_dotted(namespace, function.name)}({', '.join(arguments)})"
        return f"{targets} = {call}" if targets else call

    def _argument(self, op: Operation, parameter: Parameter) -> object:
        role = parameter.roles[0]
        type = op.results[0].type if op.results else None
        if role == LANES and type and type.lanes is not None:
            return type.lanes * self.surface.numbers_in_lane(type.element)
        if role == ELEMENT and type and type.element:
            source = op.operands[0].type
            is_implied = parameter.optional and source and source.element == type.element
            return None if is_implied else Element(type.element)
        if role in op.roles:
            values = tuple(filter(None, map(op.operand, parameter.roles)))
            return values if len(values) > 1 else values[0]
        return None if role == IGNORED else op.attributes.get(role)

    def _require_faithful(
        self, op: Operation, function: Function, given: dict[Parameter, object]
    ) -> None:
        """The call must become this very op, and leave out no result type that is at fault."""
        spoken, meant = (_Recorder(self._settings, self.surface.language) for _ in range(2))
        keywords = {parameter.name: Argument(_copy(value)) for parameter, value in given.items()}
        site = _SITE._replace(target=op.target)
        translate(spoken, Call(function.name, (), keywords, site))
        operands, results = list(map(_copy, op.operands)), list(map(_copy, op.results))
        declared = Operation(op.name, operands, op.roles, op.attributes, results, site.span)
        meant.add(declared, site, [None] * len(operands))
        if len(spoken.built) != 1 or spoken.summary() != meant.summary():
            raise _UnspeakableError
        made = spoken.built[0].results
        if len(made) != len(op.results) or not all(map(_agrees, op.results, made)):
            raise _UnspeakableError

    def _text(self, value: object) -> str:
        if isinstance(value, Element):
            return self.element(value.name)
        if isinstance(value, tuple):
            return f"({', '.join(map(self._text, value))})"
        if isinstance(value, Value):
            return self._names.get(value) or self._free_value(value)
        if isinstance(value, str):
            return json.dumps(value)
        if not isinstance(value, int | float):
            raise _UnspeakableError
        return repr(value)

    def _free_value(self, value: Value) -> str:
        type, name = value.type, f"v{len(self._names)}"
        if type is None or type.kind not in ("scalar", "ptr", "tile"):
            raise _UnspeakableError
        if type.kind != "scalar":
            if made := self.memory(name, type, len(self._memory) * _BUFFER_BYTES):
                self._memory.append(f"{name} = {made}")
        elif value.constant is None and self.has_scalar_parameters:
            self.parameters.append(f"{name}: {self._scalar_dtype(type.element)}")
        elif value.constant is None and is_integer(type.element or ""):
            return f"{self._scalar_dtype(type.element)}(1)"
        elif value.constant is None:
            return f"{self._free_value(Value(ptr(type.element, 'ub')))}[0]"
        elif type.element == "index":
            return repr(value.constant)
        else:
            return f"{self._scalar_dtype(type.element)}({value.constant!r})"
        self._names[value] = name
        return name

    def _scalar_dtype(self, element: str | None) -> str:
        """An op converts an integer to the type that it needs."""
        if element and is_integer(element) and not self.surface.dtype_name(element):
            return self.element(self.surface.literals.get("int"))
        return self.element(element)


def _dotted(namespace: str, name: str) -> str:
    """The file will be run, so a name from a rules file must be no more than a name."""
    if not all(part.isidentifier() for part in name.split(".")):
        raise _UnspeakableError
    return f"{namespace}.{name}"


def _copy(value: Any) -> Any:
    if isinstance(value, Value):
        return Value(value.type, constant=value.constant, runtime=value.runtime)
    return tuple(map(_copy, value)) if type(value) is tuple else value


def _agrees(meant: Value, made: Value) -> bool:
    if meant.type is None or made.type is None:
        return made.type is None
    return all(ours in (None, theirs) for ours, theirs in zip(made.type, meant.type, strict=True))


class _Ptodsl(_Writer):
    template, namespace, indents = _PTODSL, "pto.vmi", (4, 4)

    def dtype(self, name: str) -> str:
        return _dotted("pto", name)

    def memory(self, name: str, type: Type, address: int) -> str | None:
        if (space := self.surface.space_name(type.space or "")) is None:
            raise _UnspeakableError
        dtype = self.element(type.element)
        if type.kind == "tile":
            shape, valid = [type.rows, type.cols], [type.valid_rows, type.valid_cols]
            if type.order != "row_major" or not all(size and size > 0 for size in shape + valid):
                raise _UnspeakableError
            sizes = f"shape={shape}, valid_shape={valid}"
            place = f"memory_space={json.dumps(space)}, addr={address}"
            return f"pto.alloc_tile({sizes}, dtype={dtype}, {place})"
        pointer = f"pto.ptr({dtype}, {json.dumps(space)})"
        if type.space == "gm":
            self.parameters.append(f"{name}: {pointer}")
            return None
        return f"pto.castptr(pto.i64({address}), {pointer})"


class _TileLang(_Writer):
    template, namespace, indents = _TILELANG, "T.vmi", (8, 12)
    has_scalar_parameters = False

    def dtype(self, name: str) -> str:
        return _dotted("T", name)

    def memory(self, name: str, type: Type, address: int) -> str | None:
        if type.kind != "ptr" or (scope := self.surface.space_name(type.space or "")) is None:
            raise _UnspeakableError
        layout = f"({_BUFFER_ELEMENTS},), {self.element(type.element)}"
        if type.space == "gm":
            self.parameters.append(f"{name}: T.Tensor({layout})")
            return None
        return f"T.alloc_shared({layout}, scope={json.dumps(scope)})"

    def address(self, buffer: str, offset: str) -> str | None:
        return f"{buffer}[{offset}]"
