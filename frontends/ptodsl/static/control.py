"""PTODSL's kernels, functions and explicit control flow, as the static checker builds them."""

import ast
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial

from ptoas_check.frontends.common.calls import UNKNOWN
from ptoas_check.frontends.ptodsl import IS_IR_TEXT
from ptoas_check.frontends.static.arithmetic import as_condition, as_scalar
from ptoas_check.frontends.static.findings import Trace
from ptoas_check.frontends.static.functions import Decorated, PyFunction
from ptoas_check.frontends.static.kernel import KernelValue, Range
from ptoas_check.frontends.static.library import DType, Library, TypeName
from ptoas_check.frontends.static.models.pure import over_items
from ptoas_check.frontends.static.objects import Invocation, Manager, Model, Native
from ptoas_check.frontends.static.operators import fold
from ptoas_check.frontends.static.regions import before, counting
from ptoas_check.frontends.static.state import common_type
from ptoas_check.frontends.static.values import items_of
from ptoas_check.validator.ir import INDEX, Block, Operation, Type, Value, scalar

_BUILDING_METHODS = ("build", "emit", "mlir_module", "mlir_text", "verify")
_DEFAULT_TARGET = "a5"
_SIMT = "pto.section.simt"


def _as_python(call: Invocation) -> object:
    return UNKNOWN if isinstance(value := call.argument(0, ""), KernelValue) else value


#: `pto.const_expr`, which is both an annotation and a function.
CONST_EXPR = Native(_as_python)


class Subkernel(Decorated):
    """A function under `pto.func` or the like. Its IR is built afresh for each call."""

    def __init__(self, library: Library, function: PyFunction, options: Invocation) -> None:
        super().__init__(function)
        self._library = library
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
            KernelValue(next(returned)) if isinstance(part, KernelValue) else machine.escape(part)
            for part in parts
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
        if annotation is CONST_EXPR or not is_operand:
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


class _ThreadFunction(Subkernel):
    """A `pto.simt` function. It runs on the vector pipe, and `[x, y, z]` gives its threads."""

    def item(self, index: object) -> object:
        return self

    def call(self, call: Invocation) -> object:
        with _Region(_SIMT, self._library, call).context(call.node):
            super().call(call)
        return None


class _Region(Model):
    """A context manager that builds inside an op of one region."""

    def __init__(self, op: str, library: Library, call: Invocation) -> None:
        self._op, self._library, self._made_by = op, library, call

    @contextmanager
    def context(self, node: ast.AST) -> Iterator[object]:
        self._library.machine.locate(self._made_by.node)
        with self._library.builder.region(self._op):
            yield UNKNOWN


class _Simt(_Region):
    """The result of `pto.simt(...)` without a function: a context manager, or a decorator."""

    def call(self, call: Invocation) -> object:
        if isinstance(function := call.argument(0, ""), PyFunction):
            return _ThreadFunction(self._library, function, self._made_by)
        return function


def _simt(library: Library, call: Invocation) -> object:
    options = _Simt(_SIMT, library, call)
    return options.call(call) if isinstance(call.argument(0, ""), Model) else options


def _section(library: Library, call: Invocation) -> object:
    kind = "vector" if call.argument(0, "kind") == "vector" else "cube"
    return _Region(f"pto.section.{kind}", library, call)


class KernelHandle(Subkernel):
    """A `pto.jit` kernel. Compiling, printing or launching it traces the kernel."""

    def __init__(self, library: Library, function: PyFunction, options: Invocation) -> None:
        super().__init__(library, function, options)
        self.is_kernel = options.argument(None, "entry", True) is not False
        # The body of a kernel that is given as IR text is never traced.
        self._has_source = options.complete and options.keywords.get("source") is not None
        if self._has_source:
            library.machine.count(options.node, IS_IR_TEXT)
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


class _Carrier(Model):
    """An explicit loop or branch, with a variable for each value that it passes on."""

    def __init__(self, library: Library, branch: Operation | None = None) -> None:
        self._library, self._machine, self._branch = library, library.machine, branch
        self._variables: dict[str, Value] = {}

    def _read(self, name: object) -> object:
        variable = self._variables.get(name) if isinstance(name, str) else None
        return KernelValue(self._machine.builder.read(variable)) if variable else UNKNOWN

    def _assign(self, call: Invocation) -> object:
        """Assigns the variables. PTODSL converts scalars, but a register must keep its type."""
        machine, variables = self._machine, self._variables
        for name, given in (dict.fromkeys(variables) | dict(call.keywords)).items():
            value = (given if isinstance(given, KernelValue) else machine.opaque(None)).value
            if name in variables and KernelValue(variables[name]).is_register:
                self._library.write(variables[name], value, call.node)
                continue
            if name not in variables:
                with before(machine, self._branch) if self._branch else nullcontext():
                    variables[name] = machine.builder.declare(value.type, name)
            elif self._branch:
                variables[name].type = common_type(variables[name].type, value.type)
            machine.builder.write(variables[name], value)
        return self if call.complete else NotImplemented


class _CarryingLoop(_Carrier):
    """A `pto.for_` loop, with the values that `carry` names."""

    def __init__(self, library: Library, call: Invocation) -> None:
        super().__init__(library)
        self._bounds = call.argument(0, "start"), call.argument(1, "stop"), call.argument(2, "step")
        self._entering: dict[str, object] = {}

    @contextmanager
    def context(self, node: ast.With) -> Iterator[object]:
        with counting(self._machine, self._bounds) as loop:
            self._entering = {name: self._read(name) for name in self._variables}
            self._entering["iv"] = KernelValue(loop.body.arguments[0])
            yield self if self._variables else self._entering["iv"]

    def attribute(self, name: str) -> object:
        if name == "final":
            return Native(lambda call: self._read(call.argument(0, "name")))
        is_assignment = name in ("carry", "update")
        return Native(self._assign) if is_assignment else self._entering.get(name, UNKNOWN)


class _BranchHandle(_Carrier):
    """A `pto.if_` branch, with the values that its sides `assign`."""

    def __init__(self, library: Library, call: Invocation) -> None:
        condition = as_condition(library.machine, call.argument(0, "cond"))
        super().__init__(library, branch := library.builder.if_else(condition.value))
        self._blocks = dict(zip(("then_", "else_"), branch.blocks, strict=True))

    def context(self, node: ast.With) -> AbstractContextManager[object]:
        return nullcontext(self)

    def attribute(self, name: str) -> object:
        if name in self._blocks:
            return Manager(lambda node: self._machine.assuming(block=self._blocks[name]))
        return Native(self._assign) if name == "assign" else self._read(name)


def _merge(library: Library, call: Invocation) -> object:
    for kernel in call.positional:
        if isinstance(kernel, KernelHandle):
            kernel.build(Invocation([], {}, call.node))
    return UNKNOWN


def _static_range(library: Library, call: Invocation) -> object:
    counts = call._replace(positional=[fold(range, *call.positional)])
    return over_items(tuple, library.machine, counts)


FUNCTIONS: dict[str, Callable[[Library, Invocation], object]] = {
    "for_": _CarryingLoop,
    "if_": _BranchHandle,
    "init_core": lambda library, call: None,  # it only resets the core's control registers
    "merge_jit_modules": _merge,
    "range": lambda library, call: Range(call.positional),
    "section": _section,
    "simt": _simt,
    "static_range": _static_range,
    "vecscope": partial(_Region, "pto.vecscope"),
}
