"""PTODSL's kernels, functions and explicit control flow, as the static checker builds them."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from ptoas_check.frontends.common.calls import UNKNOWN
from ptoas_check.frontends.ptodsl import IS_IR_TEXT
from ptoas_check.frontends.static.arithmetic import as_condition, as_scalar
from ptoas_check.frontends.static.findings import Trace
from ptoas_check.frontends.static.functions import Decorated, Function
from ptoas_check.frontends.static.library import DType, Library, TypeName
from ptoas_check.frontends.static.regions import before, counting
from ptoas_check.frontends.static.state import common_type
from ptoas_check.frontends.static.values import (
    Context,
    Invocation,
    KernelValue,
    Model,
    Native,
    items_of,
)
from ptoas_check.validator.ir.core import Block, Operation, Value
from ptoas_check.validator.ir.types import INDEX, Type, scalar

_BUILDING_METHODS = ("build", "emit", "mlir_module", "mlir_text", "verify")
_DEFAULT_TARGET = "a5"


class Subkernel(Decorated):
    """What `pto.func` and its kin make: a function of the IR, built afresh for each call."""

    def __init__(
        self, library: Library, const_expr: object, function: Function, options: Invocation
    ) -> None:
        super().__init__(function)
        self._library, self._const_expr = library, const_expr
        rewrites = options.argument(None, "ast_rewrite", True) is not False
        self._language = library if rewrites else None
        returns = options.argument(None, "returns")
        self._result_types = items_of(returns) or [returns]

    def call(self, call: Invocation) -> object:
        machine, builder = self._library.machine, self._library.builder
        operands: list[Value] = []
        caller, name = builder.block, self.function.name
        with builder.inside(machine.trace.module), builder.function(name, []) as op:
            with machine.restoring():
                convert = partial(self._parameter, caller, op.body, operands)
                result = self.function.run(call, self._language, convert)
            parts = result if type(result) is tuple else (result,)
            values = [part.value for part in parts if isinstance(part, KernelValue)]
            builder.create("func.return", values)
        for at, parameter in enumerate(self.function.parameters):
            declared = self.function.annotations.get(parameter.arg)
            self._check_declared(parameter.arg, declared, call.argument(at, parameter.arg), call)
        for part, declared in zip(parts, self._result_types, strict=False):
            self._check_declared(f"{name}(...)", declared, part, call)
        returned = iter(builder.call(op, operands).results)
        if result is None or result is NotImplemented:
            return result
        parts = tuple(
            KernelValue(next(returned)) if isinstance(p, KernelValue) else machine.escape(p)
            for p in parts
        )
        return parts if type(result) is tuple else parts[0]

    def _check_declared(self, name: str, declared: object, value: object, call: Invocation) -> None:
        """PTODSL converts scalars, but a register must have the type that is declared."""
        library, type = self._library, _declared_type(declared)
        if type and type.is_virtual and isinstance(value, KernelValue):
            with library.checking():
                library.session.assign(name, type, value.value, library.machine.site(call.node))

    def _parameter(
        self, caller: Block, body: Block, operands: list[Value], value: object, annotation: object
    ) -> object:
        machine, type = self._library.machine, _declared_type(annotation)
        if annotation is None and isinstance(value, int) and not isinstance(value, bool):
            type = INDEX
        is_operand = type or isinstance(value, KernelValue | int | float)
        if annotation is self._const_expr or not is_operand:
            return value
        with machine.builder.inside(caller):
            if type and type.kind == "scalar":
                operand = as_scalar(machine, value, type)
            else:
                operand = (value if isinstance(value, KernelValue) else machine.opaque(type)).value
        if operand.type and operand.type.kind == "tile":
            return value
        operands.append(operand)
        return KernelValue(body.add_argument(Value(operand.type, origin=operand.origin)))


def _declared_type(annotation: object) -> Type | None:
    if isinstance(annotation, DType):
        return scalar(annotation.element)
    return annotation.type if isinstance(annotation, TypeName) else None


class ThreadFunction(Subkernel):
    """What `pto.simt` makes. It runs on the vector pipe, and `[x, y, z]` gives its threads."""

    def item(self, index: object) -> object:
        return self

    def call(self, call: Invocation) -> object:
        with section(self._library, "simt", call.node):
            super().call(call)
        return None


@contextmanager
def section(library: Library, kind: str, node: ast.expr) -> Iterator[None]:
    """Builds inside the `vector`, `cube` or `simt` part of a kernel."""
    library.machine.locate(node)
    with library.builder.region(f"pto.section.{kind}"):
        yield


class KernelHandle(Subkernel):
    """What `pto.jit` makes. Compiling, printing or launching it traces the kernel."""

    def __init__(
        self, library: Library, const_expr: object, function: Function, options: Invocation
    ) -> None:
        super().__init__(library, const_expr, function, options)
        self.is_kernel = options.argument(None, "entry", True) is not False
        # The body of a kernel that is given as IR text is never traced.
        source, machine = options.argument(None, "source", None), library.machine
        self._has_source = source is not None and options.complete
        if self._has_source and not machine.importing:
            span = machine.scope.file.span(options.node)
            machine.coverage.count(span, IS_IR_TEXT)
        target = options.argument(None, "target", _DEFAULT_TARGET)
        self._target = str(target) if isinstance(target, str) else None

    def attribute(self, name: str) -> object:
        if name == "compile":
            return Native(self.build)
        if name in _BUILDING_METHODS:
            return Native(lambda call: self.build(Invocation([], {}, call.node)))
        return NotImplemented

    def item(self, index: object) -> object:
        return self.text()

    def text(self) -> object:
        return self.build(Invocation([], {}))

    def build(self, call: Invocation) -> object:
        machine = self._library.machine
        if not self.is_kernel:
            return self.call(call)
        if not machine.importing and not self._has_source:
            with machine.tracing(self.function.name, Trace(True, self._target)) as op:
                machine.trace.session = self._library.session
                self.function.run(call, self._language, partial(_entry_parameter, op))
        return UNKNOWN


def _entry_parameter(function: Operation, value: object, annotation: object) -> object:
    if (type := _declared_type(annotation)) is None:
        return value
    origin = annotation.label if isinstance(annotation, TypeName) else None
    return KernelValue(function.body.add_argument(Value(type, origin=origin)))


def _value_of(library: Library, given: object) -> Value:
    return (given if isinstance(given, KernelValue) else library.machine.opaque(None)).value


def _write(library: Library, variable: Value, value: Value, call: Invocation) -> None:
    """Assigns a variable. PTODSL converts scalars, but a register must keep its type."""
    if KernelValue(variable).is_register:
        library.write(variable, value, call.node)
    else:
        library.builder.write(variable, value)


class CarryingLoop(Model):
    """`pto.for_`, with the values that `carry` names."""

    def __init__(self, library: Library, call: Invocation) -> None:
        self._library, self._machine = library, library.machine
        self._bounds = call.argument(0, "start"), call.argument(1, "stop"), call.argument(2, "step")
        self._counter: object = UNKNOWN
        self._variables: dict[str, Value] = {}
        self._entering: dict[str, object] = {}

    @contextmanager
    def context(self, node: ast.With) -> Iterator[object]:
        with counting(self._machine, self._bounds) as loop:
            self._counter = KernelValue(loop.body.arguments[0])
            self._entering = {name: self._read(name) for name in self._variables}
            yield self if self._variables else self._counter

    def attribute(self, name: str) -> object:
        methods = {"carry": self._carry, "update": self._update, "final": self._final}
        if name in methods:
            return Native(methods[name])
        return self._counter if name == "iv" else self._entering.get(name, UNKNOWN)

    def _read(self, name: object) -> object:
        if isinstance(name, str) and name in self._variables:
            return KernelValue(self._machine.builder.read(self._variables[name]))
        return UNKNOWN

    def _carry(self, call: Invocation) -> object:
        builder = self._machine.builder
        for name, given in call.keywords.items():
            value = _value_of(self._library, given)
            self._variables[name] = builder.declare(value.type, name)
            builder.write(self._variables[name], value)
        return self if call.complete else NotImplemented

    def _update(self, call: Invocation) -> object:
        for name, variable in self._variables.items():
            _write(self._library, variable, _value_of(self._library, call.keywords.get(name)), call)
        return None

    def _final(self, call: Invocation) -> object:
        return self._read(call.argument(0, "name"))


class BranchHandle(Model):
    """`pto.if_`, with the values that its branches `assign`."""

    def __init__(self, library: Library, call: Invocation) -> None:
        self._library, self._machine = library, library.machine
        self._op = library.builder.if_else(
            as_condition(self._machine, call.argument(0, "cond")).value
        )
        self._variables: dict[str, Value] = {}

    @contextmanager
    def context(self, node: ast.With) -> Iterator[object]:
        yield self

    def attribute(self, name: str) -> object:
        if name in ("then_", "else_"):
            return Context(
                lambda node: self._machine.assuming(block=self._op.blocks[name == "else_"])
            )
        if name in self._variables:
            return KernelValue(self._machine.builder.read(self._variables[name]))
        return Native(self._assign) if name == "assign" else UNKNOWN

    def _assign(self, call: Invocation) -> object:
        machine = self._machine
        for name, given in call.keywords.items():
            value = _value_of(self._library, given)
            if name not in self._variables:
                with before(machine, self._op):
                    self._variables[name] = machine.builder.declare(value.type, name)
            variable = self._variables[name]
            if not KernelValue(variable).is_register:
                variable.type = common_type(variable.type, value.type)
            _write(self._library, variable, value, call)
        return None
