"""PTODSL's names, as the static checker follows them."""

from collections.abc import Sequence
from functools import partial

from ptoas_check.frontends.common.calls import NamedElement
from ptoas_check.frontends.common.surface import OFFSET, CallParameter
from ptoas_check.frontends.ptodsl.static import control, memory, operations
from ptoas_check.frontends.static.functions import decorator
from ptoas_check.frontends.static.kernel import pointer_in
from ptoas_check.frontends.static.library import DType, Library, OpNamespace, TypeName, UncheckedOp
from ptoas_check.frontends.static.objects import External, Invocation, Native
from ptoas_check.frontends.static.state import PyMachine
from ptoas_check.frontends.static.values import items_of
from ptoas_check.validator.ir import INDEX, Value, scalar

_PTO, _SCALAR = "ptodsl.pto.", "ptodsl.scalar."
_ALIASES = {"tgather": "tile.gather", "PAT": "MaskPattern"}
_SUBKERNELS = ("cube", "func", "simd", "tileop")
#: The members of `pto` that hold further functions.
_NAMESPACES = ("pipe", "tile")
#: The functions of `pto` that describe something, and build no op.
_DESCRIPTIONS = ("empty_like", "get_op_attr", "struct_type", "vec_type")


class PtodslLibrary(Library):
    language = "ptodsl"
    counter_type = INDEX
    carries, floors_remainders, normalises_loops = True, False, False

    def __init__(self, machine: PyMachine) -> None:
        super().__init__(machine)
        functions = {**control.FUNCTIONS, **memory.FUNCTIONS, **operations.FUNCTIONS}
        self._members: dict[str, object] = {
            **{name: Native(partial(run, self)) for name, run in functions.items()},
            **dict.fromkeys(_SUBKERNELS, decorator(partial(control.Subkernel, self))),
            **operations.MASK_TYPES,
            "const_expr": control.CONST_EXPR,
            "jit": decorator(partial(control.KernelHandle, self)),
            "vmi": OpNamespace(machine, lambda name: self.resolve(f"{_PTO}vmi.{name}")),
        }

    def resolve(self, path: str) -> object:
        name = path.removeprefix(_PTO).removeprefix(_SCALAR)
        name, surface = _ALIASES.get(name, name), self.surface
        if name in self._members:
            return self._members[name]
        enumeration, _, member = name.partition(".")
        if token := surface.tokens.get(_ALIASES.get(enumeration, enumeration), {}).get(member):
            return token
        if name in surface.dtypes:
            return DType(self.machine, surface.dtypes[name])
        if name.startswith("vmi.") or (name.startswith("tile.") and name in surface.functions):
            return self.function(name.removeprefix("vmi."))
        if f"pto.{name}" in surface.functions:
            return self.function(f"pto.{name}")
        is_function = name != path and name[:1].islower()
        if not is_function or name in (*_NAMESPACES, *_DESCRIPTIONS):
            return External(path)
        family = self.session.rules.family("pto." + name.replace("tile.", "t"))
        reason = family.reason if family else f"the static check does not follow `pto.{name}`"
        return UncheckedOp(self.machine, reason, scalar(None) if name.startswith("get_") else None)

    def translate(self, name: str, call: Invocation) -> list[Value] | None:
        if name.startswith("pto."):
            call = _with_slice_offset(self.surface.functions[name][0].parameters, call)
        return super().translate(name, call)

    def argument_value(self, value: object) -> object:
        if isinstance(value, TypeName) and (element := operations.element_in(value.type)):
            return NamedElement(element)
        if isinstance(value, tuple | list) and (items := items_of(value)) is not None:
            self.machine.spend_on(len(items))
            return tuple(map(self.argument_value, items))
        return super().argument_value(value)


def _with_slice_offset(parameters: Sequence[CallParameter], call: Invocation) -> Invocation:
    """Adds the offset that a load or store of a slice, as `vlds(tile[row, col:])`, leaves out."""
    roles = [parameter.roles[0] for parameter in parameters]
    at = roles.index(OFFSET) if OFFSET in roles else 0
    if not 0 < at <= len(call.positional):
        return call
    address, needed = call.positional[at - 1], [p for p in parameters if not p.optional]
    is_short = any(p.name not in call.keywords for p in needed[len(call.positional) :])
    if isinstance(address, memory.TileAddress) or (is_short and not pointer_in(address)):
        return call._replace(positional=[*call.positional[:at], 0, *call.positional[at:]])
    return call
