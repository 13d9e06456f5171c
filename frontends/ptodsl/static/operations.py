"""PTODSL's functions on scalars and registers that are not one entry of the rules.

The scalar functions are in `scalar` up to 0.62, and in `pto` from 0.63 on.
"""

from collections.abc import Callable, Sequence
from functools import partial

from ptoas_check.frontends.common.calls import UNKNOWN
from ptoas_check.frontends.common.casts import PREDICATE, REGISTER, predicate_type, register_type
from ptoas_check.frontends.ptodsl.static.memory import element_of
from ptoas_check.frontends.static.arithmetic import binary, typed
from ptoas_check.frontends.static.kernel import KernelValue, is_scalar
from ptoas_check.frontends.static.library import DType, Library, TypeName
from ptoas_check.frontends.static.objects import Invocation
from ptoas_check.validator.ir import I32, INDEX, Type, scalar

MASK_TYPES = {f"mask_b{bits}": TypeName(predicate_type(bits)) for bits in (8, 16, 32)}

#: The `arith` op of each function on two integers.
_OPERATORS = {
    **{name: f"{name}i" for name in ("add", "mul", "shl", "sub")},
    **{name: name for name in ("addi", "muli", "subi")},
    **{name: f"{name}si" for name in ("ceildiv", "floordiv", "max", "min", "rem", "shr")},
}
#: The functions whose results are not followed.
_OTHERS = "abs bitcast cmp div exp log maximum minimum neg select sqrt"


def _on_scalars(call: Invocation) -> bool:
    return all(is_scalar(arg) or isinstance(arg, int | float | DType) for arg in call.positional)


def _other(library: Library, call: Invocation) -> object:
    library.machine.escape(*call.arguments)
    return library.machine.opaque(scalar(None) if _on_scalars(call) else None)


def _operator(op: str, library: Library, call: Invocation) -> object:
    if len(call.positional) == 2 and _on_scalars(call) and any(map(is_scalar, call.positional)):
        return binary(library.machine, op, *call.positional)
    return _other(library, call)


def _typed(library: Library, value: object, dtype: object) -> object:
    """Models `const` and the casts. Without a dtype they give an index."""
    return typed(library.machine, value, INDEX.element if dtype is None else element_of(dtype))


def _cast(library: Library, call: Invocation) -> object:
    return _typed(library, call.argument(0, "value"), call.argument(1, "dtype", None))


def _index_cast(library: Library, call: Invocation) -> object:
    first, second = call.argument(0, "type_or_val"), call.argument(1, "val", None)
    return _typed(library, first, None) if second is None else _typed(library, second, first)


def element_in(type: Type | None) -> str | None:
    """Returns the element of a physical register, or the granularity of a physical mask."""
    if type is None or type.kind not in (REGISTER, PREDICATE):
        return None
    return type.element or type.granularity


def _vreg_type(library: Library, call: Invocation) -> object:
    return TypeName(register_type(library.surface, element_of(call.argument(1, "elem"))))


def _mask_type(library: Library, call: Invocation) -> object:
    bits = call.argument(0, "bits", "b32")
    return MASK_TYPES.get(f"mask_{bits}", UNKNOWN) if isinstance(bits, str) else UNKNOWN


def _byte_width(library: Library, call: Invocation) -> object:
    bits = library.surface.bits(element_of(call.argument(0, "dtype")))
    return bits // 8 if bits else UNKNOWN


def _register_lanes(library: Library, call: Invocation) -> object:
    return register_type(library.surface, element_of(call.argument(0, "dtype"))).lanes or UNKNOWN


def _unspecified_value(library: Library, call: Invocation) -> object:
    type = call.argument(0, "result_type")
    return library.machine.opaque(type.type if isinstance(type, TypeName) else None)


class _CountedMask(KernelValue):
    """The mask that `make_mask` gives for a count. It unpacks to itself and the remainder."""

    def __init__(self, mask: KernelValue, remaining: KernelValue) -> None:
        super().__init__(mask.value)
        self._parts = mask, remaining

    def iterate(self) -> Sequence[object]:
        return self._parts

    def attribute(self, name: str) -> object:
        return self._parts[1] if name == "scalar_out" else super().attribute(name)


def _make_mask(library: Library, call: Invocation) -> object:
    made, count = library.function("pto.make_mask").call(call), call.argument(1, "value")
    if not isinstance(made, tuple):
        return made
    type = count.value.type if isinstance(count, KernelValue) else I32
    return _CountedMask(made[0], typed(library.machine, made[1], type and type.element))


def _apply(library: Library, call: Invocation, name: str, *arguments: object) -> object:
    """Builds one op of a composed function, at the place of the author's call."""
    step = call._replace(positional=arguments, keywords={}, complete=True)
    return library.function(f"pto.{name}").call(step)


def _reciprocal(of_root: bool, library: Library, call: Invocation) -> object:
    value, mask = call.argument(0, "inp"), call.argument(1, "mask")
    value = _apply(library, call, "vsqrt", value, mask) if of_root else value
    zeros = _apply(library, call, "vmuls", value, 0, mask)
    ones = _apply(library, call, "vadds", zeros, 1, mask)
    return _apply(library, call, "vdiv", ones, value, mask)


def _bitwise_with_scalar(name: str, library: Library, call: Invocation) -> object:
    value, mask = call.argument(0, "inp"), call.argument(2, "mask")
    element = element_in(value.value.type) if isinstance(value, KernelValue) else None
    scalar = typed(library.machine, call.argument(1, "scalar"), element)
    return _apply(library, call, name, value, _apply(library, call, "vbr", scalar), mask)


def _then_relu(name: str, library: Library, call: Invocation) -> object:
    lhs, rhs, mask = (call.argument(at, key) for at, key in enumerate(("lhs", "rhs", "mask")))
    return _apply(library, call, "vrelu", _apply(library, call, name, lhs, rhs, mask), mask)


FUNCTIONS: dict[str, Callable[[Library, Invocation], object]] = {
    **{name: partial(_operator, op) for name, op in _OPERATORS.items()},
    **dict.fromkeys(_OTHERS.split(), _other),
    **dict.fromkeys(("cast", "const"), _cast),
    "bytewidth": _byte_width,
    "elements_per_vreg": _register_lanes,
    "index_cast": _index_cast,
    "make_mask": _make_mask,
    "mask_type": _mask_type,
    "unspecified_value": _unspecified_value,
    "vrec": partial(_reciprocal, False),
    "vreg_type": _vreg_type,
    "vrsqrt": partial(_reciprocal, True),
    **{f"{name}s": partial(_bitwise_with_scalar, name) for name in ("vand", "vor", "vxor")},
    **{f"{name}relu": partial(_then_relu, name) for name in ("vadd", "vsub")},
}
