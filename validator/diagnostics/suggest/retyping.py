"""Words the repair for a register of the wrong element type."""

from __future__ import annotations

from collections.abc import Mapping

from ptoas_check.validator.diagnostics.spelling import Spelling
from ptoas_check.validator.diagnostics.suggest.losses import LOSSES
from ptoas_check.validator.diagnostics.suggest.routes import (
    CONVERTERS,
    Route,
    RouteStep,
    routes_among,
)
from ptoas_check.validator.ir.core import Attribute
from ptoas_check.validator.ir.types import Type
from ptoas_check.validator.verify.verifier import OpVerifier


class Retyping:
    """Repairs for one register type. `attributes` are those of the op at fault."""

    def __init__(
        self,
        verifier: OpVerifier,
        spelling: Spelling,
        register: Type,
        attributes: Mapping[str, Attribute],
    ) -> None:
        self._elements, self._spelling = verifier.rules.elements, spelling
        self._lanes, self._converters = register.lanes, CONVERTERS[register.kind]
        usable = tuple(filter(spelling.has_element, self._elements))
        modes = map(attributes.get, (self._converters.rounding, self._converters.saturate))
        self._routes = routes_among(verifier, self._converters, usable, *modes)

    def conversion(self, source: str, result: str) -> str:
        """In place of a conversion that does not exist."""
        if source == result:
            return "both types are the same, so leave the conversion out"
        route = self._routes.best(source, (result,), self._lanes, exact=True)
        if route:
            return self._whole(route)
        if self._converters.is_physical and not {source, result} <= self._elements.keys():
            return "64-bit integers convert only to and from f32 and si32, so go by way of those"
        return "no chain of conversions leads there either"

    def agreement(self, name: str, element: str, other_name: str, other: str) -> str | None:
        """For two registers that must have one type: converts the one that loses less."""
        choices = [
            (route, converted)
            for converted, source, goal in ((name, element, other), (other_name, other, element))
            if (route := self._routes.best(source, (goal,), self._lanes, exact=False))
        ]
        if not choices:
            return None
        route, converted = min(choices, key=lambda choice: len(choice[0].losses))
        help = f"for {converted}, first {self._whole(route)}"
        for viewed, source, goal in ((name, element, other), (other_name, other, element)):
            if view := self._view_for_bits(source, (goal,)):
                return f"if the bits of {viewed} are meant, {view}; otherwise, {help}"
        return help

    def operand(
        self, name: str, element: str, legal: tuple[str, ...], is_data: bool, sets_result: bool
    ) -> str | None:
        """For an operand that must have a `legal` type.

        `is_data` is false for offsets. `sets_result` says that the result has the operand's type.
        """
        route = self._routes.best(element, legal, self._lanes, exact=False)
        view = self._view_for_bits(element, legal) if is_data else None
        if route is None:
            return view and f"to work on the bits of {name}, {view}"
        if view:
            return (
                f"to work on the bits of {name}, {view}; to work on its value, {self._whole(route)}"
            )
        (*earlier, last), back = route.steps, ", and afterwards change the result back"
        widens = self._elements[last.element]["bits"] > self._elements[element]["bits"]
        if sets_result and last.parts and widens and not earlier:
            parts = ", ".join(self._word("part", part) for part in last.parts)
            back = "; afterwards convert each result back into its part, and join them with `vor`"
            steps = f"{self._steps(route)}, once for each `part` ({parts})"
            return f"for {name}, first {steps}{back}{_losses(route)}"
        return f"for {name}, first {self._whole(route, back if sets_result else '')}"

    def _view_for_bits(self, element: str, legal: tuple[str, ...]) -> str | None:
        """A float that is given to an op on integers is most likely meant for its bits."""
        given = self._elements.get(element)
        if given is None or given["kind"] != "float":
            return None
        if any(
            name not in self._elements or self._elements[name]["kind"] != "int" for name in legal
        ):
            return None
        widths = (name for name in legal if self._elements[name]["bits"] == given["bits"])
        integer = next(widths, None)
        return integer and self._step(RouteStep(self._converters.view, integer, {}))

    def _whole(self, route: Route, afterwards: str = "") -> str:
        splits = any(step.parts for step in route.steps)
        parts = "; each change of width needs a `part`, and keeps to its lanes" if splits else ""
        return self._steps(route) + afterwards + parts + _losses(route)

    def _steps(self, route: Route) -> str:
        padding = [f"pad to {route.lanes} lanes"] if route.lanes else []
        return ", then ".join([*padding, *map(self._step, route.steps)])

    def _step(self, step: RouteStep) -> str:
        spelling, element = self._spelling, self._spelling.element(step.element)
        if step.op == self._converters.view:
            return f"view as {element} with `{spelling.op(step.op)}`"
        modes = ", ".join(
            f"{spelling.argument(step.op, name)}={self._word(name, value)}"
            for name, value in step.attributes.items()
        )
        return f"convert to {element} ({modes})" if modes else f"convert to {element}"

    def _word(self, attribute: str, value: str) -> str:
        return self._spelling.word(self._converters.convert, attribute, value)


def _losses(route: Route) -> str:
    lost = [loss for loss in LOSSES if loss in route.losses]
    joint = ", " if len(lost) > 2 or LOSSES[-1] in lost else " and "
    return f"; this can lose {joint.join(lost)}" if lost else ""
