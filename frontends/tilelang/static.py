"""TileLang's names, as the static checker follows them."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Mapping
from functools import partial

from ptoas_check.frontends.common.calls import UNKNOWN, Address
from ptoas_check.frontends.common.syntax import called_name
from ptoas_check.frontends.static.builtins import Builtin
from ptoas_check.frontends.static.functions import Decorated, Function
from ptoas_check.frontends.static.library import Library, TypeName, typed_scalar
from ptoas_check.frontends.static.operators import attempt
from ptoas_check.frontends.static.state import Machine
from ptoas_check.frontends.static.values import (
    NOWHERE,
    Block,
    Bounds,
    Device,
    External,
    Invocation,
    Model,
    Native,
    derived,
    items_of,
)
from ptoas_check.frontends.tilelang.dtypes import split_dtype, type_of
from ptoas_check.frontends.tilelang.objects import (
    Buffer,
    DTypeName,
    Frame,
    Place,
    Pointer,
    Registers,
    Slot,
    TensorType,
)
from ptoas_check.validator.ir.core import Value
from ptoas_check.validator.ir.types import scalar

_LANGUAGE = r"tilelang\.(?:\w+\.)?language\.(.+)"
_FOREIGN_DTYPE = r"(?:numpy|torch)\.([a-z]+\d\w*)"
_ALLOCATORS = {
    **{f"alloc_{space}": f"shared.{space}" for space in ("l1", "l0a", "l0b", "l0c")},
    "alloc_shared": "shared.dyn",
    "alloc_global": "global",
    "alloc_local": "local",
    "alloc_fragment": "local.fragment",
}
_SERIAL_LOOPS = ("serial", "Serial", "Pipelined")
# The compiler may unroll these, and then their counters are constants.
_OTHER_LOOPS = ("unroll", "Unroll", "vectorized", "Vectorized", "parallel")
_NESTED_LOOPS = ("Parallel", "grid")
_LAUNCHES = ("Kernel", "MixedKernel")
_BUILDING_METHODS = ("compile", "get_kernel_source", "get_tir")
_INTEGER_FUNCTIONS: dict[str, Callable[..., object]] = {
    "ceildiv": lambda left, right: -(-left // right),
    "cdiv": lambda left, right: -(-left // right),
    "floordiv": lambda left, right: left // right,
    "min": min,
    "max": max,
}


class TileLangLibrary(Library):
    language = "tilelang"
    counter_element = "si32"

    def __init__(self, machine: Machine) -> None:
        super().__init__(machine)
        #: The keywords of the call of a kernel, which may give its `T.const` names.
        self.constants: Mapping[str, object] = {}
        self._vector_block = Block()
        self._vector_block.is_open = False
        self._members: dict[str, object] = {
            "Ref": Model(),
            "SimdVF": Native(lambda call: Frame(self._enter_vector_block)),
            "Tensor": TensorType(self),
            "Buffer": TensorType(self),
            "access_ptr": Native(self._access_ptr),
            "alloc_var": Native(self._alloc_var),
            "cast": Native(
                lambda call: self._cast(call.argument(0, ""), call.argument(1, "dtype"))
            ),
            "Cast": Native(
                lambda call: self._cast(call.argument(1, ""), call.argument(0, "dtype"))
            ),
            "const": Native(self._const),
            "dtype": Native(lambda call: self.dtype(call.argument(0, ""))),
            "empty": Native(self._empty),
            **dict.fromkeys(("infinity", "max_value", "min_value"), Native(self._limit)),
            "inline": self.decorator(lambda function, _: _Macro(self, function)),
            "macro": self.decorator(lambda function, _: _Macro(self, function)),
            "prim_func": self.decorator(self._prim_func),
            "reshape": Native(self._view),
            "view": Native(self._view),
            "vmi.alloc_local": Native(self._alloc_registers),
            "vmi.alloc_var": Native(self._alloc_register),
        }

    def resolve(self, path: str) -> object:
        if path in ("tilelang.jit", "tilelang.jit.jit"):
            return self.decorator(lambda function, _: _Jit(self, function))
        parts = re.fullmatch(_LANGUAGE, path)
        name = parts[1] if parts else ""
        if name in self._members:
            return self._members[name]
        if name.startswith("vmi.") and not name.startswith("vmi._"):
            function = name.removeprefix("vmi.")
            return UNKNOWN if function in self.surface.differences else self.vmi_function(function)
        if split_dtype(name)[0] in self.surface.dtypes:
            return self.dtype(name)
        if name in _ALLOCATORS:
            return Native(partial(self._alloc, _ALLOCATORS[name]))
        if name in (*_SERIAL_LOOPS, *_OTHER_LOOPS, *_NESTED_LOOPS):
            return Native(partial(self._loop, name))
        if name in _LAUNCHES:
            return Native(lambda call: Frame(lambda: Device(Value(scalar(self.counter_element)))))
        if name in _INTEGER_FUNCTIONS:
            return Native(partial(_on_integers, _INTEGER_FUNCTIONS[name]))
        return External(path)

    def dtype(self, given: object) -> object:
        """The dtype that a name, a dtype, `int` or `float` stands for."""
        name = given.name if isinstance(given, Builtin) else given
        if isinstance(given, External) and (foreign := re.fullmatch(_FOREIGN_DTYPE, given.path)):
            name = foreign[1]
        if not isinstance(name, str) or isinstance(name, DTypeName):
            return name if isinstance(name, DTypeName) else UNKNOWN
        if split_dtype(name)[0] not in self.surface.dtypes:
            return UNKNOWN
        # A name without a width, such as `half`, prints as the one with it.
        if name.isalpha():
            name = self.surface.dtype_name(self.surface.dtypes[name]) or name
        return DTypeName.of(name, self.surface, getattr(given, "origin", None))

    def argument_value(self, value: object) -> object:
        if isinstance(value, Place | Pointer | Buffer):
            return Address(value.pointer, value.offset)
        if isinstance(value, Builtin | External):
            value = self.dtype(value)
        if isinstance(value, DTypeName):
            return str(value)
        return super().argument_value(value.load() if isinstance(value, Slot) else value)

    def attribute_of(self, value: Device, name: str) -> object:
        if name == "astype":
            return Native(lambda call: self._cast(value, call.argument(0, "dtype")))
        type = value.value.type
        if name != "dtype" or type is None or not type.is_virtual:
            return NotImplemented
        # A register of one lane has a scalar's dtype.
        return self.dtype(self.session.spelling.type(type).removesuffix("x1"))

    def declared(self, annotation: object) -> object:
        return annotation if isinstance(annotation, Buffer) else None

    def kernel_parameter(self, value: object, annotation: object) -> object:
        """A kernel's parameter is what its annotation says, whatever it is called with."""
        if isinstance(annotation, DTypeName):
            return Device(Value(type_of(self.surface, annotation), runtime=True))
        return annotation if isinstance(annotation, Buffer) else value

    def macro_parameter(self, value: object, annotation: object) -> object:
        if annotation is self._members["Ref"] and isinstance(value, Device):
            return Slot(self, TypeName(value.value.type))
        return value

    def _prim_func(self, function: Function, options: Invocation) -> object:
        function.read_annotations()
        if not self.machine.importing:
            with self.machine.kernel():
                function.run(Invocation([], {}, NOWHERE), self, self.kernel_parameter)
        function.has_surely_run = True  # there is no other way to run it
        return Model()

    def _const(self, call: Invocation) -> object:
        if not isinstance(names := call.argument(0, "name"), str):
            return UNKNOWN
        values = tuple(self.constants.get(n, UNKNOWN) for n in names.replace(",", " ").split())
        return values[0] if len(values) == 1 else values

    def _cast(self, value: object, dtype: object) -> object:
        self.machine.escape(value)
        name = self.dtype(dtype)
        type = type_of(self.surface, name) if isinstance(name, str) else None
        return typed_scalar(value, type.element) if type and type.kind == "scalar" else Device()

    def _limit(self, call: Invocation) -> object:
        return self._cast(UNKNOWN, call.argument(0, "dtype"))

    def _enter_vector_block(self) -> object:
        self._vector_block = self.machine.block
        return UNKNOWN

    def _loop(self, name: str, call: Invocation) -> object:
        def unrolled() -> Device:
            return Device(Value(scalar(self.counter_element)))

        if name == "Parallel" and self._vector_block.is_open:
            reason = "TileLang makes the ops of this loop; `--trace` checks them"
            self.session.skip(self.machine.site(call.node), reason)
        if name in _NESTED_LOOPS and len(call.positional) != 1:
            return Bounds((), tuple(unrolled() for _ in call.positional) or UNKNOWN)
        is_serial = name in _SERIAL_LOOPS and "step" not in call.keywords and call.positional
        bounds = call.positional[: 2 if name == "Pipelined" else 3]
        return Bounds((), self.counter(bounds) if is_serial else unrolled())

    def _alloc(self, scope: str, call: Invocation) -> object:
        shape, dtype = call.argument(0, "shape"), call.argument(1, "dtype")
        return Buffer(self, shape, dtype, call.argument(2, "scope", scope))

    def _empty(self, call: Invocation) -> object:
        is_pair = len(call.positional) == 2 and items_of(call.positional[0]) is not None
        return Buffer(self, UNKNOWN, call.argument(1 if is_pair else None, "dtype"), "global")

    def _view(self, call: Invocation) -> object:
        if not isinstance(source := call.argument(0, "src"), Buffer):
            return NotImplemented
        dtype = call.argument(2, "dtype", None) or source.dtype
        return Buffer(self, call.argument(1, "shape"), dtype, source.scope)

    def _access_ptr(self, call: Invocation) -> object:
        if not isinstance(base := call.argument(0, "base"), Place | Buffer):
            return Device()
        return Pointer(base.pointer, Value() if "offset" in call.keywords else base.offset)

    def _alloc_var(self, call: Invocation) -> object:
        """Its dtype cannot tell a scalar from a register of one lane."""
        name = self.dtype(call.argument(0, "dtype"))
        self.machine.escape(*call.positional, *call.keywords.values())
        type = type_of(self.surface, name) if isinstance(name, str) else None
        return Slot(self, TypeName(type), checks_stores=False)

    def _alloc_register(self, call: Invocation) -> object:
        declared = self.translate("alloc_var", call)
        return Slot(
            self, TypeName(declared[0].type, declared[0].origin) if declared else TypeName(None)
        )

    def _alloc_registers(self, call: Invocation) -> object:
        given = call.argument(1, "vreg_type")
        if isinstance(name := self.dtype(given), str):
            given = TypeName(type_of(self.surface, name))
            value = Value(given.type, call.names[0] if call.names else None)
            self.session.add_type(value, self.machine.site(call.node))
        return Registers(self, given if isinstance(given, TypeName) else TypeName(None))


def _on_integers(function: Callable[..., object], call: Invocation) -> object:
    if all(isinstance(value, int) for value in call.positional):
        return attempt(function, *call.positional)
    is_traced = any(isinstance(value, Device) for value in call.positional)
    return derived(Value(scalar(None)), *call.positional) if is_traced else UNKNOWN


class _Macro(Decorated):
    def __init__(self, library: TileLangLibrary, function: Function) -> None:
        super().__init__(function)
        self._library = library

    def call(self, call: Invocation) -> object:
        return self.function.run(call, self._library, self._library.macro_parameter)


class _Jit(Decorated):
    """What `tilelang.jit` makes, of a kernel itself (eager) or of a factory for one (lazy)."""

    is_kernel = True

    def __init__(self, library: TileLangLibrary, function: Function) -> None:
        super().__init__(function)
        self._library = library
        calls = (node for node in function.own_nodes() if isinstance(node, ast.Call))
        self._is_eager = any(called_name(node) in _LAUNCHES for node in calls)

    def attribute(self, name: str) -> object:
        return Native(self.call) if name in _BUILDING_METHODS else NotImplemented

    def call(self, call: Invocation) -> object:
        library = self._library
        if library.machine.importing:
            return UNKNOWN
        library.constants = call.keywords
        if self._is_eager:
            with library.machine.kernel():
                self.function.run(call, library, library.kernel_parameter)
        else:
            self.function.run(call)
        return UNKNOWN
