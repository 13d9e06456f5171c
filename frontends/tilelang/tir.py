"""Reads TIR expressions as the engine's values."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tilelang import tvm

from ptoas_check.frontends.common.calls import UNKNOWN, Address
from ptoas_check.frontends.common.scalars import combined, loop_counter
from ptoas_check.frontends.common.session import Session
from ptoas_check.frontends.tilelang.dtypes import flat_offset, holds_registers, pointer_to, type_of
from ptoas_check.validator.ir.core import Value
from ptoas_check.validator.ir.types import Type

tirx = tvm.tirx

VMI_PREFIX = "tl.vmi."
_PAIR_GET = "pair_get"
_ARITHMETIC = {"Add": "+", "Sub": "-", "Mul": "*"}


def identity(node: Any) -> int:
    """Python wraps one TIR node in a new object each time that it is read."""
    handle: int = node.__chandle__()
    return handle


def vmi_name(expression: Any) -> str | None:
    if not isinstance(expression, tirx.Call):
        return None
    name: str = getattr(expression.op, "name", "")
    return name.removeprefix(VMI_PREFIX) if name.startswith(VMI_PREFIX) else None


class TirValues:
    """The values of one function.

    `build` checks a VMI call that is met for the first time, and gives its results. `definition`
    gives what a variable stands for, if nothing has been bound to it here.
    """

    def __init__(
        self,
        session: Session,
        build: Callable[[str, Any], list[Value]],
        definition: Callable[[Any], Any] = lambda variable: None,
    ) -> None:
        self.session = session
        self._build, self._definition = build, definition
        #: The buffers that hold VMI registers, by the identity of their data.
        self.registers: set[int] = set()
        #: The expression or the loop that defines each variable.
        self.definitions: dict[int, Any] = {}
        # Each entry holds its node too, since the identity of a freed node is used again.
        self._results: dict[int, tuple[Any, list[Value]]] = {}
        self._pointers: dict[int, tuple[Any, Value, list[int | None]]] = {}

    def remember(self, node: Any, results: list[Value]) -> None:
        self._results[identity(node)] = node, results

    def results(self, node: Any) -> list[Value]:
        """Those of a VMI call, or of a variable that is bound to one."""
        if known := self._results.get(identity(node)):
            return known[1]
        if isinstance(node, tirx.Var):
            defined = self._defined(node)
            return self.results(defined) if isinstance(defined, tirx.PrimExpr) else []
        if (name := vmi_name(node)) is None:
            return []
        if name == _PAIR_GET:
            pair, index = node.args
            return self.results(pair)[index.value : index.value + 1]
        self.remember(node, results := self._build(name, node))
        return results

    def read(self, node: Any) -> Value | Address:
        kind = type(node).__name__
        if kind in ("IntImm", "FloatImm"):
            return Value(self._type(node), constant=node.value)
        if kind == "Var":
            return self._variable(node)
        if kind == "BufferLoad":
            return self._load(node.buffer, node.indices)
        if vmi_name(node):
            return next(iter(self.results(node)), None) or Value()
        if kind == "Call" and getattr(node.op, "name", "") == "tl.access_ptr":
            return self.read(node.args[0])
        if kind in _ARITHMETIC:
            left, right = self.scalar(node.a), self.scalar(node.b)
            return combined(_ARITHMETIC[kind], left, right, self._scalar_type(node))
        if kind == "Cast":
            source = self.scalar(node.value)
            return Value(self._scalar_type(node), constant=source.constant, runtime=source.runtime)
        self.keep_all(node)
        return Value(self._scalar_type(node))

    def scalar(self, node: Any) -> Value:
        """An operand of something that is no VMI op."""
        if isinstance(value := self.read(node), Address):
            return Value(self._type(node), runtime=True)
        if value.producer:
            self.session.keep(value)
        return value

    def keep_all(self, expression: Any) -> None:
        """Checks the VMI calls in an expression that uses them in a way that is not followed."""
        parts: list[Any] = []
        tirx.stmt_functor.post_order_visit(expression, parts.append)
        for part in parts:
            if isinstance(part, tirx.Var) or vmi_name(part):
                for value in self.results(part):
                    self.session.keep(value)

    def neutral(self, given: Any) -> object:
        """An argument or an annotation as the translator takes it."""
        if given is None or isinstance(given, int | float):
            return given
        if isinstance(given, str):
            return str(given)
        if isinstance(given, tirx.StringImm):
            return str(given.value)
        if isinstance(given, tirx.Buffer):
            return self._load(given, [0] * len(given.shape))
        if isinstance(given, tirx.BufferRegion):
            return self._load(given.buffer, [extent.min for extent in given.region])
        return self.read(given) if isinstance(given, tirx.PrimExpr) else UNKNOWN

    def register_type(self, buffer: Any) -> Type | None:
        return type_of(self.session.surface, str(buffer.dtype), is_register=True)

    def _type(self, node: Any) -> Type | None:
        return type_of(self.session.surface, str(node.dtype))

    def _scalar_type(self, node: Any) -> Type | None:
        found = self._type(node)
        return found if found and found.kind == "scalar" else None

    def _defined(self, variable: Any) -> Any:
        defined = self.definitions.get(identity(variable))
        return self._definition(variable) if defined is None else defined

    def _variable(self, variable: Any) -> Value | Address:
        if known := self._results.get(identity(variable)):
            return next(iter(known[1]), None) or Value()
        defined = self._defined(variable)
        if isinstance(defined, tirx.For):
            start, extent = self.scalar(defined.min), self.scalar(defined.extent)
            value = loop_counter(None, start, combined("+", start, extent, None), Value(constant=1))
            value.type = self._type(variable)
            value.runtime &= defined.kind == tirx.ForKind.SERIAL
        elif isinstance(defined, tirx.PrimExpr):
            if isinstance(read := self.read(defined), Address):
                return read
            value = read
        else:
            value = Value(self._scalar_type(variable))
        self.remember(variable, [value])
        return value

    def _load(self, buffer: Any, indices: Any) -> Value | Address:
        key = identity(buffer)
        if key not in self._pointers:
            name = buffer.name or None
            if identity(buffer.data) in self.registers:
                return Value(self.register_type(buffer), name)
            if holds_registers(scope := buffer.scope()):
                type = self._type(buffer)
                return Value(type if type and type.kind != "scalar" else None, name)
            pointer = Value(pointer_to(self.session.surface, str(buffer.dtype), scope), name)
            shape = [] if buffer.strides else [_constant(size) for size in buffer.shape]
            self._pointers[key] = buffer, pointer, shape
        _, pointer, shape = self._pointers[key]
        return Address(pointer, Value(constant=flat_offset(list(map(_constant, indices)), shape)))


def _constant(node: Any) -> int | None:
    value = node.value if isinstance(node, tirx.IntImm) else node
    return value if isinstance(value, int) else None
