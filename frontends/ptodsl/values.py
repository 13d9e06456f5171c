"""Reads PTODSL's values, while a kernel is traced, as the arguments that the translator takes."""

import sys
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

from ptodsl import pto

from ptoas_check.frontends.common.calls import UNKNOWN, NamedElement
from ptoas_check.frontends.common.casts import PREDICATE, REGISTER
from ptoas_check.frontends.common.session import Session
from ptoas_check.validator.ir import Type, Value
from ptoas_check.validator.ir.parser.literals import TermError
from ptoas_check.validator.ir.parser.terms import parse_type

#: The MLIR bindings that PTODSL has loaded. Upstream's wheel moves them into its own package.
ir: Any = sys.modules.get("ptoas.mlir.ir") or sys.modules["mlir.ir"]


class TracedValues:
    """Maps MLIR values to ours, with their types and literal constants but no producers."""

    def __init__(self, session: Session) -> None:
        self.session = session
        #: The author's name for each MLIR value that a variable has held.
        self.names: dict[Any, str] = {}
        self._values: dict[Any, Value] = {}
        self._elements = {
            id(dtype): element
            for name, element in session.surface.dtypes.items()
            if (dtype := reduce(lambda at, part: getattr(at, part, None), name.split("."), pto))
        }

    def clear(self) -> None:
        self.names.clear()
        self._values.clear()

    def argument(self, given: Any) -> object:
        if type(given).__name__ == "PIPE":
            return given.name
        if type(given).__name__ == "TileSliceValue":
            return UNKNOWN  # the finished module has its pointer and offset
        if given is None or isinstance(given, int | float | str):
            return given
        if isinstance(given, tuple | list):
            return tuple(map(self.argument, given))
        if id(given) in self._elements:
            return NamedElement(self._elements[id(given)])
        if isinstance(given, ir.Type):
            parsed = self._type(given)
            return NamedElement((parsed and (parsed.element or parsed.granularity)) or str(given))
        if (raw := _mlir_value(given)) is None:
            return UNKNOWN
        if raw not in self._values:
            self._values[raw] = self._new_value(raw)
        return self._values[raw]

    def add_results(self, built: Any, results: Sequence[Value]) -> None:
        wrappers = built if type(built) is tuple else [built]
        for raw, value in zip(map(_mlir_value, wrappers), results, strict=False):
            held = None if raw is None else self._type(raw.type)
            # A physical result keeps the type that PTODSL gave it, which an argument may name.
            if raw is not None and not (held and held.kind in (REGISTER, PREDICATE)):
                self._values[raw] = value

    def add_names(self, variables: Mapping[str, object]) -> None:
        for name, held in variables.items():
            # PTODSL's rewrite of the kernel adds variables of its own.
            if (raw := _mlir_value(held)) is not None and not name.startswith("__"):
                self.names.setdefault(raw, name)

    def _new_value(self, raw: Any) -> Value:
        type, owner = self._type(raw.type), raw.owner
        name = "" if isinstance(owner, ir.Block) else owner.operation.name
        is_constant = "arith.constant" in self.session.rules.aliases.get(name, [name])
        if type and is_constant and isinstance(number := owner.attributes["value"], ir.IntegerAttr):
            return self.session.builder.constant(number.value, type)
        return Value(type)

    def _type(self, mlir_type: Any) -> Type | None:
        try:
            type = parse_type(str(mlir_type), self.session.rules)
        except TermError:
            return None
        return None if type.kind == "other" else type


def _mlir_value(given: object) -> Any:
    # The public `value` raises for a value that has left its scope, which is PTODSL's to report.
    is_wrapper = type(given).__module__.startswith("ptodsl.")
    raw = getattr(given, "__dict__", {}).get("_value") if is_wrapper else given
    return raw if isinstance(raw, ir.Value) else None
