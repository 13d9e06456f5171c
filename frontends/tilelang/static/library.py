"""TileLang's names, as the static checker follows them."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from ptoas_check.frontends.common.calls import UNKNOWN
from ptoas_check.frontends.static import arithmetic
from ptoas_check.frontends.static.library import Library, OpNamespace, TypeName
from ptoas_check.frontends.static.models.arrays import ArrayDType
from ptoas_check.frontends.static.operators import fold
from ptoas_check.frontends.static.regions import framed
from ptoas_check.frontends.static.state import Machine
from ptoas_check.frontends.static.values import (
    Builtin,
    Context,
    External,
    Invocation,
    KernelRange,
    KernelValue,
    Native,
    items_of,
)
from ptoas_check.frontends.tilelang.static import memory
from ptoas_check.frontends.tilelang.static.kernels import LAUNCHES, Kernels
from ptoas_check.frontends.tilelang.static.objects import (
    DTypeName,
    Registers,
    Slot,
    cast,
    dtype_of,
    region_of,
)
from ptoas_check.validator.ir.core import Value
from ptoas_check.validator.ir.types import I64, scalar

_LANGUAGE = r"tilelang\.(?:\w+\.)?language\.(.+)|tilelang\.tvm\.tirx?\.(decl_buffer)"
_ALIASES = {
    "tilelang.cdiv": "tilelang.language.ceildiv",
    "tilelang.tvm.DataType": "tilelang.language.dtype",
}
_SERIAL_LOOPS = ("serial", "Serial", "Pipelined", "unroll", "Unroll")
_OTHER_LOOPS = ("vectorized", "Vectorized", "parallel")
_SCOPES = ("Cube", "PerCoreTask", "SimtVF", "Stage", "Task", "Vector")
_INTEGER_FUNCTIONS: dict[str, tuple[str, Callable[..., object]]] = {
    **dict.fromkeys(("ceildiv", "cdiv"), ("ceildiv", lambda left, right: -(-left // right))),
    "floordiv": ("//", lambda left, right: left // right),
    "floormod": ("%", lambda left, right: left % right),
    "min": ("min", min),
    "max": ("max", max),
}


class TileLangLibrary(Library):
    language = "tilelang"
    counter_type = scalar("si32")
    carries, floors_remainders, normalises_loops = False, True, True

    def __init__(self, machine: Machine) -> None:
        super().__init__(machine)
        self._kernels = kernels = Kernels(self)
        self._is_in_vector_scope = False
        functions: dict[str, Callable[[Invocation], object]] = {
            **{name: partial(run, self) for name, run in memory.FUNCTIONS.items()},
            **{name: partial(self._on_integers, *it) for name, it in _INTEGER_FUNCTIONS.items()},
            **{name: partial(self._loop, name) for name in (*_SERIAL_LOOPS, *_OTHER_LOOPS)},
            **dict.fromkeys(_SCOPES, lambda call: Context(self._scope)),
            **dict.fromkeys(LAUNCHES, self._launch),
            **dict.fromkeys(("infinity", "max_value", "min_value"), self._limit),
            "Cast": lambda call: cast(self, call.argument(1, ""), call.argument(0, "dtype")),
            "Parallel": self._parallel,
            "Persistent": self._persistent,
            "SimdVF": self._simd_vf,
            "alloc_var": self._alloc_var,
            "cast": lambda call: cast(self, call.argument(0, ""), call.argument(1, "dtype")),
            "const": kernels.const,
            "dtype": lambda call: dtype_of(self, call.argument(0, "")) or UNKNOWN,
            "grid": lambda call: KernelRange([[each] for each in call.positional]),
            "if_then_else": self._select,
            "meta_var": lambda call: call.argument(0, "value"),
            "reinterpret": self._reinterpret,
            "vmi.alloc_local": self._alloc_registers,
            "vmi.alloc_var": self._alloc_register,
        }
        self._members: dict[str, object] = {
            **{name: Native(run) for name, run in functions.items()},
            **{name: memory.BufferType(self, it) for name, it in memory.BUFFER_TYPES.items()},
            **dict.fromkeys(("inline", "macro"), self.decorator(kernels.macro)),
            "Ref": kernels.reference,
            "prim_func": self.decorator(kernels.prim_func),
            "simd": OpNamespace(machine, lambda name: self._member(f"simd.{name}")),
            "vmi": OpNamespace(machine, lambda name: self._member(f"vmi.{name}")),
        }

    def resolve(self, path: str) -> object:
        if path in ("tilelang.jit", "tilelang.jit.jit"):
            return self.decorator(self._kernels.jit)
        if path in ("tilelang.autotune", "tilelang.autotuner.autotune"):
            return Native(self._kernels.autotune)
        if path.endswith(".AutoTuner.from_kernel"):
            return Native(self._kernels.tune)
        parts = re.fullmatch(_LANGUAGE, _ALIASES.get(path, path))
        return (parts and self._member(parts[1] or parts[2])) or External(path)

    def _member(self, name: str) -> object:
        namespace, _, function = name.partition(".")
        if name in self._members:
            return self._members[name]
        if namespace not in ("simd", "vmi"):
            return dtype_of(self, name)
        if function in self.surface.differences or "alloc" in name:
            return Native(lambda call: self.machine.escape(*call.arguments))  # it builds no op
        return self.vmi_function(function) if namespace == "vmi" else self.physical_function()

    def argument_value(self, value: object) -> object:
        if region := region_of(value):
            return region.address
        if isinstance(value, Builtin | ArrayDType):
            value = dtype_of(self, value) or UNKNOWN
        if isinstance(value, DTypeName):
            return str(value)
        return super().argument_value(value.load() if isinstance(value, Slot) else value)

    def attribute_of(self, value: KernelValue, name: str) -> object:
        if name == "astype":
            return Native(lambda call: cast(self, value, call.argument(0, "dtype")))
        if name != "dtype":
            return NotImplemented
        if not (value.is_register and (type := value.value.type)):
            return UNKNOWN
        # A register of one lane has a scalar's dtype.
        return dtype_of(self, self.session.spelling.type(type).removesuffix("x1")) or UNKNOWN

    def declared(self, annotation: object) -> object:
        return self._kernels.tensor(annotation)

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
        dtypes = [name for each in call.arguments if (name := dtype_of(self, each))]
        self.machine.escape(*call.arguments)
        is_register = any(
            isinstance(each, KernelValue) and each.is_register for each in call.arguments
        )
        type = dtypes[0].type if dtypes else None
        return self.machine.opaque(type if type and type.is_virtual == is_register else None)

    @contextmanager
    def _scope(self, node: ast.With, bound: object = UNKNOWN) -> Iterator[object]:
        with framed(self.machine, node):
            yield bound

    def _launch(self, call: Invocation) -> object:
        if list(call.positional) == [1]:
            index = KernelValue(self.builder.constant(0))
        else:
            index = KernelValue(self.builder.value("pto.get_block_idx", (), I64))
        block = arithmetic.typed(self.machine, index, self.counter_type.element)
        return Context(partial(self._scope, bound=block))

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
        return Context(self._vector_scope)

    @contextmanager
    def _vector_scope(self, node: ast.With) -> Iterator[object]:
        outer, self._is_in_vector_scope = self._is_in_vector_scope, True
        try:
            with self.vector_scope(node) as bound:
                yield bound
        finally:
            self._is_in_vector_scope = outer

    def _loop(self, name: str, call: Invocation) -> object:
        step = None if name == "Pipelined" else call.argument(2, "step", None)
        bounds = [call.argument(0, "start"), call.argument(1, "stop", None)]
        bounds = [*([0] if bounds[1] is None else []), *bounds, step]
        unrolls = call.argument(None, "explicit", False) is not False
        return KernelRange([bounds], unrolls=unrolls, is_serial=name in _SERIAL_LOOPS)

    def _parallel(self, call: Invocation) -> object:
        if self._is_in_vector_scope:
            reason = "TileLang makes the ops of this loop; `--trace` checks them"
            self.session.skip(self.machine.site(call.node), reason)
        return KernelRange([[each] for each in call.positional], is_serial=False)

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

    def _alloc_register(self, call: Invocation) -> object:
        declared = self.translate("alloc_var", call)
        holds = TypeName(declared[0].type, declared[0].origin) if declared else TypeName(None)
        return Slot(self, holds, next(iter(call.names), None), is_checked=True)

    def _alloc_registers(self, call: Invocation) -> object:
        given = call.argument(1, "vreg_type")
        if dtype := dtype_of(self, given):
            given = TypeName(dtype.type)
            with self.checking():
                value = Value(dtype.type, next(iter(call.names), None))
                self.session.add_type(value, self.machine.site(call.node))
        return Registers(self, given if isinstance(given, TypeName) else TypeName(None))
