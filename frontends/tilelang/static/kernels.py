"""TileLang's decorators, as the static checker follows them."""

from __future__ import annotations

import ast
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING

from ptoas_check.frontends.common.calls import UNKNOWN
from ptoas_check.frontends.common.syntax import PythonFile, called_name
from ptoas_check.frontends.static.conditions import Kind
from ptoas_check.frontends.static.effects import FunctionNode, own_nodes
from ptoas_check.frontends.static.findings import Trace
from ptoas_check.frontends.static.functions import Decorated, PyFunction
from ptoas_check.frontends.static.kernel import KernelValue
from ptoas_check.frontends.static.library import TypeName
from ptoas_check.frontends.static.values import sources_of
from ptoas_check.frontends.static.objects import Invocation, Model, Native
from ptoas_check.frontends.static.state import PyMachine, RaisedError
from ptoas_check.frontends.static.values import DictValue, items_of
from ptoas_check.frontends.tilelang.static.compilations import (
    Compilation,
    Compilations,
    turns_scheduler_off,
)
from ptoas_check.frontends.tilelang.static.objects import Buffer, BufferElement, DTypeName
from ptoas_check.frontends.tilelang.static.variables import ElementReference, Loaded, Slot
from ptoas_check.frontends.tilelang.targets import wrong_target
from ptoas_check.validator.ir.core import Block, Value
from ptoas_check.validator.sync.analysis import SCHEDULED

if TYPE_CHECKING:
    from ptoas_check.frontends.tilelang.static.library import TileLangLibrary

LAUNCHES = ("Kernel", "MixedKernel")
_BUILDING_METHODS = ("compile", "get_kernel_source", "get_tir")
#: The steps for the configurations of one call.
STEPS_FOR_TUNING = 200_000


class Kernels:
    def __init__(self, library: TileLangLibrary) -> None:
        self.library, self.machine = library, library.machine
        #: `T.Ref`.
        self.reference = Model()
        #: The keywords of the call of a kernel, which may give its `T.const` names.
        self.constants: Mapping[str, object] = {}
        self.compilations = Compilations(self.machine)
        #: How the `jit` function that is running compiles the kernel that it makes.
        self.jit_compilation: Compilation | None = None
        #: How the kernel at hand is compiled.
        self.compilation = Compilation()
        self._body = Block()

    def build(self, function: PyFunction, call: Invocation) -> object:
        compilation = self.jit_compilation or self.compilations.of_function(function)
        trace = Trace(is_kernel=True, compiler=compilation.compiler)
        outer = self._body, self.compilation
        try:
            with self.machine.tracing(function.name, trace) as op:
                self._body, self.compilation = op.body, compilation
                self.set_scheduled(not compilation.is_manual)
                function.run(call, self.library, self._parameter)
                if session := trace.session:
                    with self.library.checking():
                        session.report(wrong_target(session, [op]))
        finally:
            self._body, self.compilation = outer
        return _Built(self.machine, trace)

    def annotate_pass_configs(self, call: Invocation) -> None:
        if turns_scheduler_off(call.argument(0, "configs")):
            self.set_scheduled(False)

    def set_scheduled(self, is_scheduled: bool) -> None:
        """Says whether TileLang may yet place flags in the code at hand."""
        function = self.machine.trace.module.operations[0]
        function.attributes = {**function.attributes, SCHEDULED: is_scheduled}

    def tensor(self, annotation: object) -> Buffer | None:
        """The parameter of the kernel at hand that an annotation describes."""
        if not isinstance(annotation, Buffer):
            return None
        tensor = Buffer(self.library, annotation.shape, annotation.dtype, annotation.scope)
        return tensor.at(self._body.add_argument(Value(tensor.value.type)))

    def _parameter(self, value: object, annotation: object) -> object:
        """A parameter is what its annotation says, whatever the kernel is called with."""
        if isinstance(annotation, DTypeName):
            return KernelValue(self._body.add_argument(Value(annotation.type)))
        return self.tensor(annotation) or value

    def prim_func(self, function: PyFunction, options: Invocation) -> object:
        function.read_annotations()
        function.has_run = True  # a `prim_func` runs only when it is defined
        return Model() if self.machine.importing else self.build(function, Invocation([], {}))

    def macro(self, function: PyFunction, options: Invocation) -> object:
        return _Macro(self, function)

    def jit(self, function: PyFunction, options: Invocation) -> object:
        return _Jit(self, function, self.compilations.of_jit(function, options))

    def const(self, call: Invocation) -> object:
        if not isinstance(names := call.argument(0, "name"), str):
            return UNKNOWN
        values = tuple(self.constants.get(n, UNKNOWN) for n in names.replace(",", " ").split())
        return values[0] if len(values) == 1 else values

    def autotune(self, options: Invocation) -> object:
        def decorate(call: Invocation) -> object:
            kernel = call.argument(0, "")
            return _Tuned(self, kernel, options) if isinstance(kernel, _Jit) else NotImplemented

        return Native(decorate)

    def tune(self, call: Invocation) -> object:
        """`AutoTuner.from_kernel`."""
        kernel, configurations = call.argument(0, "kernel"), call.argument(1, "configs")
        _call_with_each(self.machine, kernel, Invocation([], {}, call.node), configurations)
        return UNKNOWN


class _Built(Model):
    """A kernel that has been built, but may yet be handed to a test that expects its refusal."""

    def __init__(self, machine: PyMachine, trace: Trace) -> None:
        self._machine, self._trace = machine, trace

    def on_read(self, file: PythonFile, node: ast.expr) -> None:
        conditions = self._machine.conditions
        self._trace.is_refusal_expected |= any(it.kind is Kind.REFUSAL for it in conditions)


class _Macro(Decorated):
    def __init__(self, kernels: Kernels, function: PyFunction) -> None:
        super().__init__(function)
        self._kernels = kernels

    def call(self, call: Invocation) -> object:
        return self.function.run(call, self._kernels.library, self._parameter)

    def _parameter(self, value: object, annotation: object) -> object:
        if annotation is not self._kernels.reference or not isinstance(value, KernelValue):
            return value
        if isinstance(value, BufferElement):
            return ElementReference(value.region)
        if isinstance(value, Loaded):
            return value.slot
        library = self._kernels.library
        library.machine.escape(value)
        slot = Slot(library, TypeName(value.value.type), None, is_checked=False)
        slot.forget()
        return slot


class _Jit(Decorated):
    """What `tilelang.jit` makes, of a kernel itself (eager) or of a factory for one (lazy)."""

    is_kernel = True

    def __init__(self, kernels: Kernels, function: PyFunction, compilation: Compilation) -> None:
        super().__init__(function)
        self._kernels, self._compilation = kernels, compilation
        self._is_eager = _launches(function.node)

    def attribute(self, name: str) -> object:
        return Native(self.call) if name in _BUILDING_METHODS else NotImplemented

    def call(self, call: Invocation) -> object:
        kernels = self._kernels
        if kernels.machine.importing:
            return UNKNOWN
        outer, kernels.jit_compilation = kernels.jit_compilation, self._compilation
        kernels.constants = call.keywords
        try:
            kernels.build(self.function, call) if self._is_eager else self.function.run(call)
        finally:
            kernels.jit_compilation = outer
        return UNKNOWN


@lru_cache(maxsize=256)
def _launches(function: FunctionNode) -> bool:
    calls = (node for node in own_nodes(function) if isinstance(node, ast.Call))
    return any(called_name(call) in LAUNCHES for call in calls)


class _Tuned(Decorated):
    """What `tilelang.autotune` makes. A call builds the kernel with each configuration."""

    is_kernel = True

    def __init__(self, kernels: Kernels, kernel: _Jit, options: Invocation) -> None:
        super().__init__(kernel.function)
        self._machine, self._kernel = kernels.machine, kernel
        self._configurations = options.argument(None, "configs")

    def attribute(self, name: str) -> object:
        return Native(self.call) if name in _BUILDING_METHODS else NotImplemented

    def call(self, call: Invocation) -> object:
        configurations = self._configurations
        if isinstance(configurations, Model):
            configurations = self._machine.invoke(configurations, call)
        names = [parameter.arg for parameter in self.function.parameters[: len(call.positional)]]
        first = (items_of(configurations) or [None])[0]
        if isinstance(first, DictValue) and not first.keys().isdisjoint([*names, *call.keywords]):
            return self._kernel.call(call)  # a caller who gives the tuned values turns tuning off
        _call_with_each(self._machine, self._kernel, call, configurations)
        return UNKNOWN


def _call_with_each(
    machine: PyMachine, kernel: object, call: Invocation, configurations: object
) -> None:
    listed = items_of(configurations) or [UNKNOWN]
    limit, written = machine.steps_left - STEPS_FOR_TUNING, (machine.scope.file, call.node)
    for configuration in _new_values_first(machine, listed):
        if machine.steps_left < limit:
            reason = f"not all of its {len(listed):,} configurations were followed"
            machine.coverage.count(machine.scope.file.span(call.node), reason)
            return
        is_known = isinstance(configuration, DictValue) and not configuration.has_escaped
        pairs = configuration.items() if is_known and isinstance(configuration, DictValue) else ()
        sources = sources_of(values := {str(name): value for name, value in pairs}, written)
        inputs = {**call.inputs, **{id(values[name]): [source] for name, source in sources.items()}}
        keywords = {**call.keywords, **values}
        with suppress(RaisedError):  # the tuner passes over a configuration that the kernel rejects
            machine.invoke(
                kernel,
                call._replace(
                    keywords=keywords, complete=call.complete and is_known, inputs=inputs
                ),
            )


def _new_values_first(machine: PyMachine, configurations: Sequence[object]) -> list[object]:
    seen: set[object] = set()

    def repeats(configuration: object) -> bool:
        pairs = configuration.items() if isinstance(configuration, DictValue) else ()
        machine.spend(1 + len(pairs))
        new = {pair for pair in pairs if machine.is_key(pair[1])} - seen
        seen.update(new)
        return not new

    return sorted(configurations, key=repeats)
