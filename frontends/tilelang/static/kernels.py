"""TileLang's decorators, as the static checker follows them."""

import ast
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache

from ptoas_check.frontends.common.calls import UNKNOWN
from ptoas_check.frontends.common.syntax import PythonFile, called_name
from ptoas_check.frontends.static.conditions import Kind
from ptoas_check.frontends.static.effects import FunctionNode, own_nodes
from ptoas_check.frontends.static.findings import Trace
from ptoas_check.frontends.static.functions import Decorated, PyFunction
from ptoas_check.frontends.static.kernel import KernelValue
from ptoas_check.frontends.static.library import Library, TypeName
from ptoas_check.frontends.static.objects import Invocation, Model, Native
from ptoas_check.frontends.static.state import PyMachine, RaisedError
from ptoas_check.frontends.static.values import DictValue, items_of, sources_of
from ptoas_check.frontends.tilelang.static.compilations import Compilation, Compilations, schedule
from ptoas_check.frontends.tilelang.static.objects import Buffer, BufferElement, DTypeName
from ptoas_check.frontends.tilelang.static.variables import ElementReference, Loaded, Slot
from ptoas_check.frontends.tilelang.targets import refuse_vmi_on_ascend
from ptoas_check.validator.ir import Type, Value

LAUNCHES = ("Kernel", "MixedKernel")
_BUILDING_METHODS = ("compile", "get_kernel_source", "get_tir")
#: The steps for the configurations of one call.
STEPS_FOR_TUNING = 200_000
#: `T.Ref`.
REFERENCE = Model()


class Kernels:
    def __init__(self, library: Library) -> None:
        self.library, self.machine = library, library.machine
        #: The keywords of the call of a kernel, which may give its `T.const` names.
        self.constants: Mapping[str, object] = {}
        self._compilations = Compilations(self.machine)
        #: How the `jit` function that is running compiles the kernel that it makes.
        self.jit_compilation: Compilation | None = None
        #: The kernels whose target the source names.
        self.named: set[Trace] = set()

    def build(self, function: PyFunction, call: Invocation) -> object:
        compilation = self.jit_compilation or self._compilations.of_function(function)
        trace = Trace(is_kernel=True, compiler=compilation.compiler)
        if compilation.is_named:
            self.named.add(trace)
        with self.machine.tracing(function.name, trace) as op:
            schedule(trace, not compilation.is_manual)
            function.run(call, self.library, self._parameter)
            if trace.session:
                with self.library.checking():
                    refuse_vmi_on_ascend(trace.session, op.body)
        return _Built(self.machine, trace)

    def _argument(self, type: Type | None) -> Value:
        return self.machine.trace.module.operations[0].body.add_argument(Value(type))

    def tensor(self, annotation: object) -> Buffer | None:
        """The parameter of the kernel at hand that an annotation describes."""
        if not isinstance(annotation, Buffer):
            return None
        tensor = Buffer(self.library, annotation.shape, annotation.dtype, annotation.scope)
        return tensor.at(self._argument(tensor.value.type))

    def _parameter(self, value: object, annotation: object) -> object:
        """A parameter is what its annotation says, whatever the kernel is called with."""
        if isinstance(annotation, DTypeName):
            return KernelValue(self._argument(annotation.type))
        return self.tensor(annotation) or value

    def prim_func(self, function: PyFunction, options: Invocation) -> object:
        function.read_annotations()
        function.has_run = True  # a `prim_func` runs only when it is defined
        return Model() if self.machine.importing else self.build(function, Invocation([], {}))

    def jit(self, function: PyFunction, options: Invocation) -> object:
        return _Jit(self, function, self._compilations.of_jit(function, options))

    def const(self, call: Invocation) -> object:
        if not isinstance(names := call.argument(0, "name"), str):
            return UNKNOWN
        values = tuple(self.constants.get(n, UNKNOWN) for n in names.replace(",", " ").split())
        return values[0] if len(values) == 1 else values


class _Built(Model):
    """A kernel that has been built, but may yet be handed to a test that expects its refusal."""

    def __init__(self, machine: PyMachine, trace: Trace) -> None:
        self._machine, self._trace = machine, trace

    def on_read(self, file: PythonFile, node: ast.expr) -> None:
        conditions = self._machine.conditions
        self._trace.is_refusal_expected |= any(c.kind is Kind.REFUSAL for c in conditions)


class Macro(Decorated):
    def __init__(self, library: Library, function: PyFunction, options: Invocation) -> None:
        super().__init__(function)
        self._library = library

    def call(self, call: Invocation) -> object:
        return self.function.run(call, self._library, self._parameter)

    def _parameter(self, value: object, annotation: object) -> object:
        if annotation is not REFERENCE or not isinstance(value, KernelValue):
            return value
        if isinstance(value, BufferElement):
            return ElementReference(value)
        if isinstance(value, Loaded):
            return value.slot
        self._library.machine.escape(value)
        return Slot(self._library, TypeName(value.value.type)).forget()


class _Jit(Decorated):
    """What `tilelang.jit` makes, of a kernel itself (eager) or of a factory for one (lazy)."""

    is_kernel = True

    def __init__(self, kernels: Kernels, function: PyFunction, compilation: Compilation) -> None:
        super().__init__(function)
        self.kernels, self.compilation = kernels, compilation

    def attribute(self, name: str) -> object:
        return Native(self.call) if name in _BUILDING_METHODS else NotImplemented

    def call(self, call: Invocation) -> object:
        kernels, function = self.kernels, self.function
        if kernels.machine.importing:
            return UNKNOWN
        outer, kernels.jit_compilation = kernels.jit_compilation, self.compilation
        kernels.constants = call.keywords
        try:
            if _launches(function.node):
                kernels.build(function, call)
            else:
                function.run(call)
        finally:
            kernels.jit_compilation = outer
        return UNKNOWN


@lru_cache(maxsize=256)
def _launches(function: FunctionNode) -> bool:
    calls = (node for node in own_nodes(function) if isinstance(node, ast.Call))
    return any(called_name(call) in LAUNCHES for call in calls)


class _Tuned(_Jit):
    """What `tilelang.autotune` makes. A call builds the kernel with each configuration."""

    def __init__(self, kernel: _Jit, configurations: object) -> None:
        super().__init__(kernel.kernels, kernel.function, kernel.compilation)
        self._kernel, self._configurations = kernel, configurations

    def call(self, call: Invocation) -> object:
        machine, configurations = self.kernels.machine, self._configurations
        if isinstance(configurations, Model):
            configurations = machine.invoke(configurations, call)
        names = [parameter.arg for parameter in self.function.parameters[: len(call.positional)]]
        first = (items_of(configurations) or [None])[0]
        if isinstance(first, DictValue) and not first.keys().isdisjoint([*names, *call.keywords]):
            return self._kernel.call(call)  # a caller who gives the tuned values turns tuning off
        return _call_with_each(machine, self._kernel, call, configurations)


def autotune(options: Invocation) -> object:
    def decorate(call: Invocation) -> object:
        kernel, configurations = call.argument(0, ""), options.argument(None, "configs")
        return _Tuned(kernel, configurations) if isinstance(kernel, _Jit) else NotImplemented

    return Native(decorate)


def tune(machine: PyMachine, call: Invocation) -> object:
    """Models `AutoTuner.from_kernel`."""
    kernel, configurations = call.argument(0, "kernel"), call.argument(1, "configs")
    return _call_with_each(machine, kernel, Invocation([], {}, call.node), configurations)


def _call_with_each(
    machine: PyMachine, kernel: object, call: Invocation, configs: object
) -> object:
    listed = items_of(configs) or [UNKNOWN]
    limit, written = machine.steps_left - STEPS_FOR_TUNING, (machine.scope.file, call.node)
    for config in _new_values_first(machine, listed):
        if machine.steps_left < limit:
            reason = f"not all of its {len(listed):,} configurations were followed"
            machine.count(call.node, reason)
            break
        known = config if isinstance(config, DictValue) and not config.has_escaped else None
        values = {str(name): value for name, value in (known or {}).items()}
        sources = sources_of(values, written)
        inputs = {**call.inputs, **{id(values[name]): [source] for name, source in sources.items()}}
        keywords, complete = {**call.keywords, **values}, call.complete and known is not None
        tuned = call._replace(keywords=keywords, complete=complete, inputs=inputs)
        with suppress(RaisedError):  # the tuner passes over a configuration that the kernel rejects
            machine.invoke(kernel, tuned)
    return UNKNOWN


def _new_values_first(machine: PyMachine, configurations: Sequence[object]) -> list[object]:
    seen: set[object] = set()

    def repeats(configuration: object) -> bool:
        pairs = configuration.items() if isinstance(configuration, DictValue) else ()
        machine.spend(1 + len(pairs))
        new = {pair for pair in pairs if machine.is_key(pair[1])} - seen
        seen.update(new)
        return not new

    return sorted(configurations, key=repeats)
