"""TileLang's names, as the static checker follows them."""

import ast
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial

from ptoas_check.frontends.common.calls import UNKNOWN, Call
from ptoas_check.frontends.common.casts import recast
from ptoas_check.frontends.common.session import Session
from ptoas_check.frontends.common.surface import SurfaceFunction
from ptoas_check.frontends.static import arithmetic
from ptoas_check.frontends.static.functions import decorator
from ptoas_check.frontends.static.kernel import KernelRange, KernelValue
from ptoas_check.frontends.static.library import Library, OpNamespace, TypeName
from ptoas_check.frontends.static.models.arrays import ArrayDType
from ptoas_check.frontends.static.objects import (
    Builtin,
    External,
    Invocation,
    Manager,
    Model,
    Native,
)
from ptoas_check.frontends.static.operators import fold
from ptoas_check.frontends.static.regions import framed
from ptoas_check.frontends.static.state import PyMachine
from ptoas_check.frontends.static.values import items_of
from ptoas_check.frontends.tilelang import flags
from ptoas_check.frontends.tilelang.buffers import Buffers
from ptoas_check.frontends.tilelang.dtypes import physical_type, pointer_to
from ptoas_check.frontends.tilelang.simd import NAMESPACE, translate_simd
from ptoas_check.frontends.tilelang.static import memory
from ptoas_check.frontends.tilelang.static.compilations import config_key
from ptoas_check.frontends.tilelang.static.kernels import LAUNCHES, Kernels
from ptoas_check.frontends.tilelang.static.objects import (
    BufferElement,
    Cast,
    DTypeName,
    cast,
    dtype_of,
    region_of,
)
from ptoas_check.frontends.tilelang.static.variables import Loaded, Registers, Slot
from ptoas_check.validator.ir.core import Value
from ptoas_check.validator.ir.types import I64, scalar
from ptoas_check.validator.settings import ANY_COMPILER, PTO

_LANGUAGE = r"tilelang\.(?:\w+\.)?language\.(.+)|tilelang\.tvm\.tirx?\.(decl_buffer)"
_ALIASES = {
    "tilelang.cdiv": "tilelang.language.ceildiv",
    "tilelang.tvm.DataType": "tilelang.language.dtype",
}
_SERIAL_LOOPS = ("serial", "Serial", "Pipelined", "unroll", "Unroll")
_OTHER_LOOPS = ("vectorized", "Vectorized", "parallel")
_SCOPES = ("PerCoreTask", "Stage", "Task", "Vector")
#: The op that holds the code of each unit.
_UNITS = {"Cube": "pto.section.cube", "SimdVF": "pto.vecscope", "SimtVF": "pto.section.simt"}
#: The functions that take a buffer and yet do nothing when the kernel runs.
_HINTS = ("alloc_", "annotate_", "assume_", "print", "reducer_")
_UPDATE_HELP = "it takes the result, so give a variable from `T.simd.alloc_var` or `alloc_local`"
_INTEGER_FUNCTIONS: dict[str, tuple[str, Callable[..., object]]] = {
    **dict.fromkeys(("ceildiv", "cdiv"), ("ceildivsi", lambda left, right: -(-left // right))),
    "floordiv": ("floordivsi", lambda left, right: left // right),
    "floormod": ("remsi", lambda left, right: left % right),
    "min": ("minsi", min),
    "max": ("maxsi", max),
}


class TileLangLibrary(Library):
    language = "tilelang"
    usual_compiler = ANY_COMPILER
    counter_type = scalar("si32")
    carries, floors_remainders, normalises_loops = False, True, True

    def __init__(self, machine: PyMachine) -> None:
        super().__init__(machine)
        self.kernels = kernels = Kernels(self)
        #: `SimdVF`, `SimtVF` or `Cube`, inside one of them.
        self._unit: str | None = None
        self._is_physical_call = False
        self._buffers: dict[Session, Buffers] = {}
        functions: dict[str, Callable[[Invocation], object]] = {
            **{name: partial(run, self) for name, run in memory.FUNCTIONS.items()},
            **{name: partial(self._on_integers, *it) for name, it in _INTEGER_FUNCTIONS.items()},
            **{name: partial(self._loop, name) for name in (*_SERIAL_LOOPS, *_OTHER_LOOPS)},
            **dict.fromkeys(_SCOPES, lambda call: Manager(self._scope)),
            **dict.fromkeys(LAUNCHES, self._launch),
            **dict.fromkeys(("infinity", "max_value", "min_value"), self._limit),
            "Cast": lambda call: cast(self, call.argument(1, ""), call.argument(0, "dtype")),
            "Cube": lambda call: Manager(partial(self._inside, "Cube")),
            "Parallel": self._parallel,
            "Persistent": self._persistent,
            "SimdVF": self._simd_vf,
            "SimtVF": lambda call: Manager(partial(self._inside, "SimtVF")),
            "alloc_var": self._alloc_var,
            "annotate_pass_configs": kernels.annotate_pass_configs,
            "cast": lambda call: cast(self, call.argument(0, ""), call.argument(1, "dtype")),
            "const": kernels.const,
            "dtype": lambda call: dtype_of(self, call.argument(0, "")) or UNKNOWN,
            "grid": lambda call: KernelRange([[extent] for extent in call.positional]),
            "if_then_else": self._select,
            "meta_var": lambda call: call.argument(0, "value"),
            "reinterpret": self._reinterpret,
            "simd.alloc_local": lambda call: Registers(self, self._physical(call, 1)),
            "simd.alloc_var": self._alloc_physical_register,
            "simd.make_ubuf_ptr": self._alloc_pointer,
            "simd.pair_get": self._pair_get,
            "vmi.alloc_local": self._alloc_registers,
            "vmi.alloc_var": self._alloc_register,
        }
        self._members: dict[str, object] = {
            **{name: Native(run) for name, run in functions.items()},
            **{name: memory.BufferType(self, it) for name, it in memory.BUFFER_TYPES.items()},
            **dict.fromkeys(("inline", "macro"), decorator(kernels.macro)),
            "Ref": kernels.reference,
            "prim_func": decorator(kernels.prim_func),
            "simd": OpNamespace(machine, lambda name: self._member(f"simd.{name}")),
            "vmi": OpNamespace(machine, lambda name: self._member(f"vmi.{name}")),
        }

    def resolve(self, path: str) -> object:
        if path in ("tilelang.jit", "tilelang.jit.jit"):
            return decorator(self.kernels.jit)
        if path in ("tilelang.autotune", "tilelang.autotuner.autotune"):
            return Native(self.kernels.autotune)
        if path.endswith(".AutoTuner.from_kernel"):
            return Native(self.kernels.tune)
        if (key := path.partition(".PassConfigKey.")[2]).isidentifier():
            return config_key(key)
        if not (parts := re.fullmatch(_LANGUAGE, _ALIASES.get(path, path))):
            return External(path)
        name = parts[1] or parts[2]
        if name in LAUNCHES and path.startswith("tilelang.ascend."):
            return Native(self._launch_on_ascend)
        if member := self._member(name):
            return member
        is_function = name.islower() and name.isidentifier() and not name.startswith(_HINTS)
        return _Operation(self, name) if is_function else External(path)

    def _member(self, name: str) -> object:
        if name in self._members:
            return self._members[name]
        if not name.startswith((NAMESPACE, "vmi.")):
            return dtype_of(self, name)
        function = name.removeprefix("vmi.")
        if function in self.surface.differences:
            return Native(lambda call: self.machine.escape(*call.arguments))  # this builds no op
        return self.function(function)

    @property
    def buffers(self) -> Buffers:
        session = self.session
        return self._buffers.get(session) or self._buffers.setdefault(session, Buffers(session))

    def translate(self, name: str, call: Invocation) -> list[Value] | None:
        self._is_physical_call = name.startswith(NAMESPACE)
        if not self._is_physical_call:
            self._assume_pto()
        results, entries = super().translate(name, call), self.surface.functions.get(name)
        if not (entries and entries[0].updates):
            return results
        self._update(entries[0], call, KernelValue(results[0]) if results else UNKNOWN)
        return []

    def _update(self, function: SurfaceFunction, call: Invocation, result: object) -> None:
        """Stores the result of a function such as `vmula` in the argument that it updates."""
        name = function.updates or ""
        destination = call.argument([it.name for it in function.parameters].index(name), name)
        if isinstance(destination, Loaded):
            destination.slot.store(result, call.node)
            return
        self.machine.escape(result)
        op = destination.value.producer if isinstance(destination, KernelValue) else None
        if op and op.spelling:  # the result of another call cannot change
            words = {"op": f"`{function.name}`", "value": f"`{name}`"}
            fault = self.session.fault("operand-value", self.machine.site(call.node), **words)
            with self.checking():
                self.session.report([fault._replace(help=_UPDATE_HELP)])

    def translate_call(self, session: Session, call: Call) -> list[Value] | None:
        if call.function == "vreg":  # the type is checked where `alloc_local` takes it
            with session.intercepting():
                return super().translate_call(session, call)
        is_physical = call.function.startswith(NAMESPACE)
        return (translate_simd if is_physical else super().translate_call)(session, call)

    def _assume_pto(self) -> None:
        """Only PTOAS compiles VMI, so code with VMI and no named target is taken for `pto`."""
        if not (self.machine.trace.is_kernel and self.kernels.compilation.is_named):
            self.machine.trace.compiler = PTO

    def locate_pipe_op(self, call: Invocation) -> None:
        """Places a copy or a flag. Outside a kernel, more flags may come from the scheduler."""
        self.machine.locate(call.node)
        if not self.machine.trace.is_kernel:
            self.kernels.set_scheduled(True)

    def unknown_operation(self, name: str, call: Invocation) -> object:
        """Leaves an op that no rule covers, so that it is counted."""
        self.machine.locate(call.node)
        self.builder.create(name)
        return self.machine.escape(*call.arguments)

    def write(self, variable: Value, value: Value, node: ast.expr) -> None:
        with self.checking():
            self.buffers.write(variable, value, self.machine.site(node))

    def argument_value(self, value: object) -> object:
        if region := region_of(value):
            return region.address
        if isinstance(value, Builtin | ArrayDType):
            value = dtype_of(self, value) or UNKNOWN
        if isinstance(value, DTypeName):
            return str(value)
        if isinstance(value, Cast) and self._is_physical_call:
            return value.as_written()
        return super().argument_value(value.load() if isinstance(value, Slot) else value)

    def attribute_of(self, value: KernelValue, name: str) -> object:
        if name == "astype":
            return Native(lambda call: cast(self, value, call.argument(0, "dtype")))
        if name != "dtype":
            return NotImplemented
        if isinstance(value, BufferElement):
            return value.region.buffer.dtype or UNKNOWN
        if not (value.is_register and (type := value.value.type)):
            return UNKNOWN
        if type.kind == "physical_mask":
            return dtype_of(self, "boolx256")
        # A register of one lane has a scalar's dtype.
        return dtype_of(self, self.session.spelling.type(type).removesuffix("x1")) or UNKNOWN

    def declared(self, annotation: object) -> object:
        return self.kernels.tensor(annotation)

    def _limit(self, call: Invocation) -> object:
        return cast(self, UNKNOWN, call.argument(0, "dtype"))

    def _on_integers(
        self, symbol: str, function: Callable[..., object], call: Invocation
    ) -> object:
        if all(isinstance(value, int) for value in call.positional):
            return fold(function, *call.positional)
        if len(call.positional) == 2 and any(isinstance(v, KernelValue) for v in call.positional):
            return arithmetic.binary(self.machine, symbol, *call.positional)
        return self.machine.escape(*call.arguments)

    def _select(self, call: Invocation) -> object:
        if len(call.positional) != 3 or not isinstance(
            condition := call.positional[0], KernelValue
        ):
            return NotImplemented
        return arithmetic.select(self.machine, condition, *call.positional[1:])

    def _reinterpret(self, call: Invocation) -> object:
        """`T.reinterpret` takes its two arguments in either order."""
        dtype = next(filter(None, (dtype_of(self, given) for given in call.arguments)), None)
        value = next((given for given in call.arguments if isinstance(given, KernelValue)), None)
        type = dtype.type if dtype else None
        if dtype and type and type.kind == "vreg":
            if value and value.kind == "physical_vreg" and type.element:
                self.session.locate(self.machine.site(call.node))
                with self.checking():
                    return KernelValue(recast(self.session, value.value, type.element))
            if self._is_physical_call and not (value and value.kind):
                self.machine.escape(*call.arguments)
                return self.machine.opaque(physical_type(self.surface, dtype))
        self.machine.escape(*call.arguments)
        is_register = value is not None and value.is_register
        return self.machine.opaque(type if type and type.is_virtual == is_register else None)

    @contextmanager
    def _scope(self, node: ast.With, bound: object = UNKNOWN) -> Iterator[object]:
        with framed(self.machine, node):
            yield bound

    def _launch_on_ascend(self, call: Invocation) -> object:
        self.machine.trace.session = self.session
        return self._launch(call)

    def _launch(self, call: Invocation) -> object:
        if list(call.positional) == [1]:
            index = KernelValue(self.builder.constant(0))
        else:
            index = KernelValue(self.builder.value("pto.get_block_idx", (), I64))
        block = arithmetic.typed(self.machine, index, self.counter_type.element)
        return Manager(partial(self._scope, bound=block))

    def _simd_vf(self, call: Invocation) -> object:
        lanes, legal = call.argument(1, "lanes", None), self.surface.scope_lanes
        if isinstance(lanes, int) and legal and lanes not in legal:
            site, words = self.machine.site(call.node), {"op": "`SimdVF`", "value": "`lanes`"}
            found = self.session.fault("attribute-value", site, str(lanes), **words)
            found = found._replace(expected=tuple(map(str, legal)), expected_kind="lane counts")
            if origin := self.origin_of(lanes):
                label = origin._replace(text=f"{lanes} from {origin.text}")
                found = found._replace(related=(label, *found.related))
            with self.checking():
                self.session.report([found])
        return Manager(partial(self._inside, "SimdVF"))

    @contextmanager
    def _inside(self, name: str, node: ast.With) -> Iterator[object]:
        """Builds the body of `T.SimdVF` or the like, in the region of its op."""
        machine, outer = self.machine, self._unit
        machine.trace.session = self.session
        machine.locate(node.items[0].context_expr)
        self._unit = name
        region: AbstractContextManager[object] = self.builder.region(_UNITS[name])
        if outer == name == "SimdVF":  # TileLang makes a barrier of the inner scope
            flags.memory_barrier(self.builder, "VST_VLD")
            region = nullcontext()
        try:
            with region, framed(machine, node):
                yield UNKNOWN
        finally:
            self._unit = outer

    def _loop(self, name: str, call: Invocation) -> object:
        step = None if name == "Pipelined" else call.argument(2, "step", None)
        bounds = [call.argument(0, "start"), call.argument(1, "stop", None)]
        bounds = [*([0] if bounds[1] is None else []), *bounds, step]
        unrolls = call.argument(None, "explicit", False) is not False
        return KernelRange([bounds], unrolls=unrolls, is_serial=name in _SERIAL_LOOPS)

    def _parallel(self, call: Invocation) -> object:
        if self.machine.trace.session and self._unit in (None, "SimdVF"):
            reason = "TileLang makes the ops of this loop; `--trace` checks them"
            self.session.skip(self.machine.site(call.node), reason)
        return KernelRange([[extent] for extent in call.positional], is_serial=False)

    def _persistent(self, call: Invocation) -> object:
        """Each core takes some of the domain, so its counters have no known bounds."""
        domain = items_of(call.argument(0, "domain"))
        return KernelRange([[UNKNOWN, UNKNOWN] for _ in domain]) if domain else UNKNOWN

    def _alloc_var(self, call: Invocation) -> object:
        dtype, name = dtype_of(self, call.argument(0, "dtype")), next(iter(call.names), None)
        slot = Slot(self, TypeName(dtype.type if dtype else None), name, is_checked=False)
        init = call.argument(1, "init", None)
        slot.store(UNKNOWN if init is None or isinstance(init, str) else init, call.node)
        return slot

    def _physical(self, call: Invocation, at: int) -> TypeName:
        """The type of the register whose element is the `dtype` of an allocation."""
        dtype = dtype_of(self, call.argument(at, "dtype"))
        return TypeName(physical_type(self.surface, dtype))

    def _alloc_physical_register(self, call: Invocation) -> object:
        return Slot(self, self._physical(call, 0), next(iter(call.names), None), is_checked=True)

    def _alloc_pointer(self, call: Invocation) -> object:
        start, dtype = region_of(call.argument(0, "buf_access")), call.argument(1, "dtype")
        if start is None:
            return NotImplemented
        type = pointer_to(self.surface, dtype_of(self, dtype), start.buffer.scope)
        slot = Slot(self, TypeName(type), next(iter(call.names), None), is_checked=False)
        slot.store(KernelValue(self.builder.addptr(*start.address)), call.node)
        return slot

    def _pair_get(self, call: Invocation) -> object:
        index = arithmetic.constant(self.machine, call.argument(1, "index"))
        pair = items_of(call.argument(0, "pair")) or ()
        return next((item for at, item in enumerate(pair) if at == index), NotImplemented)

    def _alloc_register(self, call: Invocation) -> object:
        declared = self.translate("alloc_var", call)
        holds = TypeName(declared[0].type, declared[0].origin) if declared else TypeName(None)
        return Slot(self, holds, next(iter(call.names), None), is_checked=True)

    def _alloc_registers(self, call: Invocation) -> object:
        self._assume_pto()
        given = call.argument(1, "vreg_type")
        if dtype := dtype_of(self, given):
            given = TypeName(dtype.type)
        holds = given if isinstance(given, TypeName) else TypeName(None)
        value, site = Value(holds.type, next(iter(call.names), None)), self.machine.site(call.node)
        value.origin = holds.label
        self.session.locate(site)
        with self.checking():
            self.session.add_type(value, site)
        return Registers(self, holds)


class _Operation(Model):
    """A function of TileLang that is not modelled. With a buffer, it does work on the device."""

    truth = None

    def __init__(self, library: TileLangLibrary, name: str) -> None:
        self._library, self._name = library, name

    def call(self, call: Invocation) -> object:
        regions = (given for given in call.arguments if not isinstance(given, BufferElement))
        if self._name.startswith("ascend_") or any(map(region_of, regions)):
            return self._library.unknown_operation(f"tl.{self._name}", call)
        return self._library.machine.escape(*call.arguments)
