"""TileLang's names, as the static checker follows them."""

import ast
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from ptoas_check.frontends.common.calls import UNKNOWN, Call
from ptoas_check.frontends.common.casts import recast
from ptoas_check.frontends.common.session import Session
from ptoas_check.frontends.static import arithmetic
from ptoas_check.frontends.static.functions import decorator
from ptoas_check.frontends.static.kernel import KernelRange, KernelValue
from ptoas_check.frontends.static.library import Library, OpNamespace, TypeName
from ptoas_check.frontends.static.models.arrays import ArrayDType
from ptoas_check.frontends.static.objects import Builtin, External, Invocation, Manager, Native
from ptoas_check.frontends.static.operators import fold
from ptoas_check.frontends.static.regions import framed
from ptoas_check.frontends.static.state import PyMachine
from ptoas_check.frontends.static.values import items_of
from ptoas_check.frontends.tilelang.buffers import Buffers
from ptoas_check.frontends.tilelang.dtypes import physical_type, pointer_to
from ptoas_check.frontends.tilelang.simd import NAMESPACE, translate_simd
from ptoas_check.frontends.tilelang.static import kernels, memory, objects
from ptoas_check.frontends.tilelang.static.compilations import config_key
from ptoas_check.frontends.tilelang.static.objects import BufferElement, cast, dtype_of, region_of
from ptoas_check.frontends.tilelang.static.variables import Loaded, Registers, Slot
from ptoas_check.validator.ir import I64, Value, scalar
from ptoas_check.validator.settings import ANY_COMPILER, PTO

_ALIASES = {
    "tilelang.cdiv": "tilelang.language.ceildiv",
    "tilelang.tvm.DataType": "tilelang.language.dtype",
    "tilelang.tvm.tir.decl_buffer": "tilelang.language.decl_buffer",
    "tilelang.tvm.tirx.decl_buffer": "tilelang.language.decl_buffer",
}
_SERIAL_LOOPS = ("serial", "Serial", "Pipelined", "unroll", "Unroll")
_OTHER_LOOPS = ("vectorized", "Vectorized", "parallel")
_LIMITS = ("infinity", "max_value", "min_value")
_SCOPES = ("PerCoreTask", "Stage", "Task", "Vector")
_CUBE, _SIMT = "pto.section.cube", "pto.section.simt"
#: The functions that take a buffer and yet do nothing when the kernel runs.
_HINTS = ("alloc_", "annotate_", "assume_", "print", "reducer_")
_UPDATE_HELP = "it takes the result, so give a variable from `T.simd.alloc_var` or `alloc_local`"
_INTEGERS: dict[str, tuple[str, Callable[..., object]]] = {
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
        self._kernels = kernels.Kernels(self)
        self._is_physical_call = False
        functions: dict[str, Callable[[Invocation], object]] = {
            **{name: partial(run, self) for name, run in memory.FUNCTIONS.items()},
            **{name: partial(self._on_integers, *how) for name, how in _INTEGERS.items()},
            **{name: partial(self._loop, name) for name in (*_SERIAL_LOOPS, *_OTHER_LOOPS)},
            **dict.fromkeys(_SCOPES, lambda call: Manager(self._scope)),
            **dict.fromkeys(kernels.LAUNCHES, self._launch),
            **dict.fromkeys(_LIMITS, lambda call: cast(self, UNKNOWN, call.argument(0, "dtype"))),
            "Cast": lambda call: cast(self, call.argument(1, ""), call.argument(0, "dtype")),
            "Cube": lambda call: Manager(partial(self._inside, _CUBE)),
            "Parallel": self._parallel,
            "Persistent": self._persistent,
            "SimdVF": self._simd_vf,
            "SimtVF": lambda call: Manager(partial(self._inside, _SIMT)),
            "alloc_var": self._alloc_var,
            "cast": lambda call: cast(self, call.argument(0, ""), call.argument(1, "dtype")),
            "const": self._kernels.const,
            "dtype": lambda call: dtype_of(self, call.argument(0, "")) or UNKNOWN,
            "grid": lambda call: KernelRange([[extent] for extent in call.positional]),
            "if_then_else": self._select,
            "meta_var": lambda call: call.argument(0, "value"),
            "reinterpret": self._reinterpret,
            "simd.alloc_local": lambda call: Registers(self, self._physical(call, 1)),
            "simd.alloc_var": lambda call: self._slot(call, self._physical(call, 0), True),
            "simd.make_ubuf_ptr": self._alloc_pointer,
            "simd.pair_get": self._pair_get,
            "vmi.alloc_local": self._alloc_registers,
            "vmi.alloc_var": self._alloc_register,
        }
        self._members: dict[str, object] = {
            **{name: Native(run) for name, run in functions.items()},
            **{name: memory.BufferType(self, keys) for name, keys in memory.BUFFER_TYPES.items()},
            **dict.fromkeys(("inline", "macro"), decorator(partial(kernels.Macro, self))),
            "Ref": kernels.REFERENCE,
            "prim_func": decorator(self._kernels.prim_func),
            "simd": OpNamespace(machine, lambda name: self._member(f"simd.{name}")),
            "vmi": OpNamespace(machine, lambda name: self._member(f"vmi.{name}")),
        }

    def resolve(self, path: str) -> object:
        if path in ("tilelang.jit", "tilelang.jit.jit"):
            return decorator(self._kernels.jit)
        if path in ("tilelang.autotune", "tilelang.autotuner.autotune"):
            return Native(kernels.autotune)
        if path.endswith(".AutoTuner.from_kernel"):
            return Native(partial(kernels.tune, self.machine))
        if (key := path.partition(".PassConfigKey.")[2]).isidentifier():
            return config_key(key)
        package, _, name = _ALIASES.get(path, path).partition(".language.")
        if not name or package.count(".") > 1:  # `tilelang`, or a backend such as `tilelang.ascend`
            return External(path)
        if name in kernels.LAUNCHES and path.startswith("tilelang.ascend."):
            return Native(partial(self._launch, is_for_ascend=True))
        if member := self._member(name):
            return member
        is_function = name.islower() and name.isidentifier() and not name.startswith(_HINTS)
        return memory.OtherFunction(self, name) if is_function else External(path)

    def _member(self, name: str) -> object:
        if name in self._members:
            return self._members[name]
        if not name.startswith((NAMESPACE, "vmi.")):
            return dtype_of(self, name)
        function = name.removeprefix("vmi.")
        if function in self.surface.differences:
            return Native(lambda call: self.machine.escape(*call.arguments))  # this builds no op
        return self.function(function)

    def translate(self, name: str, call: Invocation) -> list[Value] | None:
        self._is_physical_call = name.startswith(NAMESPACE)
        if not self._is_physical_call:
            self._assume_pto()
        results, entries = super().translate(name, call), self.surface.functions.get(name)
        if not (entries and (updated := entries[0].updates)):
            return results
        # A function such as `vmula` stores its result in one of its arguments.
        names = [parameter.name for parameter in entries[0].parameters]
        destination = call.argument(names.index(updated), updated)
        result = KernelValue(results[0]) if results else UNKNOWN
        if isinstance(destination, Loaded):
            destination.slot.store(result, call.node)
            return []
        self.machine.escape(result)
        op = destination.value.producer if isinstance(destination, KernelValue) else None
        if op and op.spelling:  # the result of another call cannot change
            words = {"op": f"`{name}`", "value": f"`{updated}`", "help": _UPDATE_HELP}
            site = self.machine.site(call.node)
            with self.checking():
                self.session.report([self.session.fault("operand-value", site, **words)])
        return []

    def translate_call(self, session: Session, call: Call) -> list[Value] | None:
        if call.function == "vreg":  # the type is checked where `alloc_local` takes it
            with session.intercepting():
                return super().translate_call(session, call)
        is_physical = call.function.startswith(NAMESPACE)
        return (translate_simd if is_physical else super().translate_call)(session, call)

    def _assume_pto(self) -> None:
        """Only PTOAS compiles VMI, so code with VMI and no named target is taken for `pto`."""
        if self.machine.trace not in self._kernels.named:
            self.machine.trace.compiler = PTO

    def argument_value(self, value: object) -> object:
        if region := region_of(value):
            return region.address
        if isinstance(value, Builtin | ArrayDType):
            value = dtype_of(self, value) or UNKNOWN
        if isinstance(value, objects.DTypeName):
            return str(value)
        if isinstance(value, objects.Cast) and self._is_physical_call:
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
        return self._kernels.tensor(annotation)

    def _on_integers(self, op: str, function: Callable[..., object], call: Invocation) -> object:
        if all(isinstance(value, int) for value in call.positional):
            return fold(function, *call.positional)
        if len(call.positional) == 2 and any(isinstance(v, KernelValue) for v in call.positional):
            return arithmetic.binary(self.machine, op, *call.positional)
        return self.machine.escape(*call.arguments)

    def _select(self, call: Invocation) -> object:
        match call.positional:
            case [KernelValue() as condition, left, right]:
                return arithmetic.select(self.machine, condition, left, right)
        return NotImplemented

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

    def _launch(self, call: Invocation, is_for_ascend: bool = False) -> object:
        if is_for_ascend:  # the kernel is then analysed, even without vector ops
            self.machine.trace.session = self.session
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
            fault = self.session.fault("attribute-value", site, str(lanes), **words)
            fault = fault._replace(expected=tuple(map(str, legal)), expected_kind="lane counts")
            if origin := self.origin_of(lanes):
                label = origin._replace(text=f"{lanes} from {origin.text}")
                fault = fault._replace(related=(label, *fault.related))
            with self.checking():
                self.session.report([fault])
        return Manager(partial(self._inside, None))

    @contextmanager
    def _inside(self, section: str | None, node: ast.With) -> Iterator[object]:
        """Builds the body of a `with` in the region of an op, or else in a vector scope."""
        self.machine.trace.session = session = self.session
        self.machine.locate(node.items[0].context_expr)
        region = self.builder.region(section) if section else Buffers(session).vector_scope()
        with region, framed(self.machine, node):
            yield UNKNOWN

    def _loop(self, name: str, call: Invocation) -> object:
        step = None if name == "Pipelined" else call.argument(2, "step", None)
        bounds = [call.argument(0, "start"), call.argument(1, "stop", None)]
        bounds = [*([0] if bounds[1] is None else []), *bounds, step]
        unrolls = call.argument(None, "explicit", False) is not False
        return KernelRange([bounds], unrolls=unrolls, is_serial=name in _SERIAL_LOOPS)

    def _parallel(self, call: Invocation) -> object:
        outer = Buffers(session).enclosing() if (session := self.machine.trace.session) else {}
        if session and not any(op.name in (_CUBE, _SIMT) for op in outer):
            reason = "TileLang makes the ops of this loop; `--trace` checks them"
            self.session.skip(self.machine.site(call.node), reason)
        return KernelRange([[extent] for extent in call.positional], is_serial=False)

    def _persistent(self, call: Invocation) -> object:
        """Each core takes some of the domain, so its counters have no known bounds."""
        domain = items_of(call.argument(0, "domain"))
        return KernelRange([[UNKNOWN, UNKNOWN] for _ in domain]) if domain else UNKNOWN

    def _slot(self, call: Invocation, holds: TypeName, is_checked: bool = False) -> Slot:
        return Slot(self, holds, next(iter(call.names), None), is_checked)

    def _alloc_var(self, call: Invocation) -> object:
        dtype, init = dtype_of(self, call.argument(0, "dtype")), call.argument(1, "init", None)
        slot = self._slot(call, TypeName(dtype.type if dtype else None))
        slot.store(UNKNOWN if init is None or isinstance(init, str) else init, call.node)
        return slot

    def _physical(self, call: Invocation, at: int) -> TypeName:
        """The type of the register whose element is the `dtype` of an allocation."""
        return TypeName(physical_type(self.surface, dtype_of(self, call.argument(at, "dtype"))))

    def _alloc_pointer(self, call: Invocation) -> object:
        start, dtype = region_of(call.argument(0, "buf_access")), call.argument(1, "dtype")
        if start is None:
            return NotImplemented
        type = pointer_to(self.surface, dtype_of(self, dtype), start.buffer.scope)
        slot = self._slot(call, TypeName(type))
        slot.store(KernelValue(self.builder.addptr(*start.address)), call.node)
        return slot

    def _pair_get(self, call: Invocation) -> object:
        index = arithmetic.constant(self.machine, call.argument(1, "index"))
        pair = items_of(call.argument(0, "pair")) or ()
        return next((item for at, item in enumerate(pair) if at == index), NotImplemented)

    def _alloc_register(self, call: Invocation) -> object:
        declared = self.translate("alloc_var", call)
        holds = TypeName(declared[0].type, declared[0].origin) if declared else TypeName(None)
        return self._slot(call, holds, is_checked=True)

    def _alloc_registers(self, call: Invocation) -> object:
        self._assume_pto()
        given = call.argument(1, "vreg_type")
        if dtype := dtype_of(self, given):
            given = TypeName(dtype.type)
        holds = given if isinstance(given, TypeName) else TypeName(None)
        self.session.locate(site := self.machine.site(call.node, call.names))
        with self.checking():
            self.session.add_type(Value(holds.type, site.name, origin=holds.label), site)
        return Registers(self, holds)
