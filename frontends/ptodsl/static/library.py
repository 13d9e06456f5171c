"""PTODSL's names, as the static checker follows them."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial

from ptoas_check.frontends.common.calls import UNKNOWN
from ptoas_check.frontends.ptodsl.static import control, memory, scalars
from ptoas_check.frontends.ptodsl.static.memory import element_of
from ptoas_check.frontends.static import arithmetic
from ptoas_check.frontends.static.coverage import PHYSICAL_FUNCTIONS
from ptoas_check.frontends.static.library import DType, Library, OpNamespace
from ptoas_check.frontends.static.operators import fold
from ptoas_check.frontends.static.state import Machine
from ptoas_check.frontends.static.values import (
    Context,
    External,
    Invocation,
    KernelValue,
    Namespace,
    Native,
    items_of,
)
from ptoas_check.validator.ir.types import I64, INDEX, scalar

_PTO, _SCALAR = "ptodsl.pto.", "ptodsl.scalar."
_ALIASES = {"tgather": "tile.gather"}
_SUBKERNELS = ("cube", "func", "simd", "simt", "tileop")


class PtodslLibrary(Library):
    language = "ptodsl"
    counter_type = INDEX
    carries, floors_remainders, normalises_loops = True, False, False

    def __init__(self, machine: Machine) -> None:
        super().__init__(machine)
        const_expr = Native(lambda call: _as_python(call.argument(0, "")))
        functions: dict[str, Callable[[Invocation], object]] = {
            **{name: partial(run, self) for name, run in memory.FUNCTIONS.items()},
            **{name: partial(run, machine) for name, run in scalars.FUNCTIONS.items()},
            "bytewidth": partial(self._from_bits, lambda bits: bits // 8),
            "elements_per_vreg": partial(self._from_bits, self._lanes_of_register),
            "for_": partial(control.CarryingLoop, self),
            "if_": partial(control.BranchHandle, self),
            "merge_jit_modules": self._merge,
            "static_range": self._static_range,
            "vecscope": lambda call: Context(self.vector_scope),
        }
        subkernel = self.decorator(partial(control.Subkernel, self, const_expr))
        self._members: dict[str, object] = {
            **{name: Native(run) for name, run in functions.items()},
            **{name: Namespace(tokens) for name, tokens in self.surface.tokens.items()},
            **dict.fromkeys(_SUBKERNELS, subkernel),
            "const_expr": const_expr,
            "jit": self.decorator(partial(control.KernelHandle, self, const_expr)),
            "vmi": OpNamespace(machine, lambda name: self.resolve(f"{_PTO}vmi.{name}")),
        }

    def resolve(self, path: str) -> object:
        name = path.removeprefix(_PTO).removeprefix(_SCALAR)
        name, surface = _ALIASES.get(name, name), self.surface
        if name in self._members:
            return self._members[name]
        if name in surface.dtypes:
            return DType(self.machine, surface.dtypes[name])
        if name.startswith("vmi.") or (name.startswith("tile.") and name in surface.functions):
            return self.vmi_function(name.removeprefix("vmi."))
        if name.startswith(("BarrierType.", "Pipe.")):
            return name.partition(".")[2]
        if name.startswith("get_") and name not in ("get_op_attr", "get_buf"):
            return Native(partial(self._getter, f"pto.{name}"))
        is_physical = re.fullmatch(PHYSICAL_FUNCTIONS, name)
        return self.physical_function() if is_physical else External(path)

    def _getter(self, op: str, call: Invocation) -> object:
        """The block's index, and the like."""
        if (rule := self.machine.settings.load_rules().op(op)) and rule.assembly.implied_results:
            return arithmetic.typed(
                self.machine, KernelValue(self.builder.value(op, (), I64)), None
            )
        return self.machine.opaque(scalar(None))

    def _lanes_of_register(self, bits: int) -> int:
        return self.session.rules.constants["REGISTER_BITS"] // bits

    def _from_bits(self, compute: Callable[[int], int], call: Invocation) -> object:
        element = self.session.rules.elements.get(element_of(call.argument(0, "dtype")) or "")
        return compute(element["bits"]) if element else UNKNOWN

    def _merge(self, call: Invocation) -> object:
        for kernel in call.positional:
            if isinstance(kernel, control.KernelHandle):
                kernel.build(Invocation([], {}, call.node))
        return UNKNOWN

    def _static_range(self, call: Invocation) -> object:
        known = all(isinstance(bound, int) for bound in call.positional)
        items = items_of(fold(range, *call.positional)) if known else None
        self.machine.spend_on(len(items or ()))
        return UNKNOWN if items is None else tuple(items)


def _as_python(value: object) -> object:
    return UNKNOWN if isinstance(value, KernelValue) else value
