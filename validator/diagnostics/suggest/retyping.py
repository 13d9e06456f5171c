"""Words the repair for a register of the wrong element type."""

from ptoas_check.validator.diagnostics.spelling import Spelling
from ptoas_check.validator.diagnostics.suggest import routes
from ptoas_check.validator.diagnostics.suggest.losses import LOSSES
from ptoas_check.validator.diagnostics.suggest.routes import Route, RouteStep
from ptoas_check.validator.ir import Operation, Type
from ptoas_check.validator.verify.verifier import OpVerifier


class Retyping:
    """Repairs for a register that `op` takes or makes."""

    def __init__(self, verifier: OpVerifier, spelling: Spelling, register: Type, op: Operation):
        self._verifier, self._spelling, self._register = verifier, spelling, register
        self._convert, self._view, *modes = routes.CONVERTERS[register.kind]
        self._modes = tuple(map(op.attributes.get, modes))
        elements = verifier.rules.elements
        self._elements = {name: elements[name] for name in filter(spelling.has_element, elements)}
        self._integers = [name for name in self._elements if elements[name].kind == "int"]

    def conversion(self, source: str, result: str) -> str:
        """The repair for a conversion that does not exist."""
        if source == result:
            return "both types are the same, so leave the conversion out"
        if route := self._route(source, (result,), exact=True):
            return self._words(route)
        if not {source, result} <= self._verifier.rules.elements.keys():
            return "go by way of a 32-bit type"
        return "no chain of conversions leads there either"

    def agreement(self, name: str, element: str, other_name: str, other: str) -> str | None:
        """The repair for two registers that must have one type. It converts what loses less."""
        ways = [(name, element, (other,)), (other_name, other, (element,))]
        losses = [
            len(r.losses) if (r := self._route(*way[1:])) else len(LOSSES) + 1 for way in ways
        ]
        views = [way for way in ways if self._as_bits(*way[1:])]
        return self.operand(*(views[0] if views else ways[losses.index(min(losses))]))

    def operand(
        self, name: str, element: str, legal: tuple[str, ...], sets_result: bool = False
    ) -> str | None:
        """The repair for an operand that needs a `legal` type, which may also be the result's."""
        route = self._route(element, legal)
        if integer := self._as_bits(element, legal):
            view = self._step(RouteStep(self._view, integer, {}))
            value = f"; to work on its value, {self._words(route)}" if route else ""
            return f"to work on the bits of {name}, {view}{value}"
        if route is None:
            return None
        (step, *further), back = route.steps, self._route(route.steps[-1].element, (element,), True)
        widens = self._elements[step.element].bits > self._elements[element].bits
        if not (sets_result and step.parts and widens and back and not further):
            afterwards = ", and afterwards change the result back" if sets_result else ""
            return f"for {name}, first {self._words(route, afterwards)}"
        parts = ", ".join(self._spelling.word(step.op, "part", part) for part in step.parts)
        join, narrowing = self._spelling.op("pto.vor"), ", then ".join(map(self._step, back.steps))
        afterwards = f"; afterwards {narrowing} into the same parts, and join those with `{join}`"
        route = route._replace(steps=(step._replace(parts=()),))
        each_part = f", once for each `part` ({parts})"
        return f"for {name}, first {self._words(route, each_part + afterwards)}"

    def _route(self, source: str, goals: tuple[str, ...], exact: bool = False) -> Route | None:
        # Only integers keep the low bits of a conversion that is meant to wrap.
        wraps = routes.OVERFLOW in self._modes and {source, *goals} <= {*self._integers}
        usable = tuple(self._integers if wraps else self._elements)
        among = routes.routes_among(self._verifier, self._register.kind, usable, self._modes)
        return among.best(source, goals, self._register.lanes, exact)

    def _as_bits(self, element: str, legal: tuple[str, ...]) -> str | None:
        """The integer type to view a float as, where an op takes only integers."""
        given = self._elements.get(element)
        if given is None or given.kind != "float" or not {*legal} <= {*self._integers}:
            return None
        return next((name for name in legal if self._elements[name].bits == given.bits), None)

    def _words(self, route: Route, afterwards: str = "") -> str:
        padding = [f"pad to {route.lanes} lanes"] if route.lanes else []
        clauses = [", then ".join([*padding, *map(self._step, route.steps)]) + afterwards]
        if any(step.parts for step in route.steps):
            clauses.append("each change of width needs a `part`, and keeps to its lanes")
        if lost := [loss for loss in LOSSES if loss in route.losses]:
            clauses.append(f"this can lose {(', ' if LOSSES[-1] in lost else ' and ').join(lost)}")
        return "; ".join(clauses)

    def _step(self, step: RouteStep) -> str:
        spelling, element = self._spelling, self._spelling.element(step.element)
        if step.op == self._view:
            return f"view as {element} with `{spelling.op(step.op)}`"
        modes = ", ".join(
            f"{spelling.argument(step.op, name)}={spelling.word(step.op, name, value)}"
            for name, value in step.attributes.items()
        )
        return f"convert to {element} ({modes})" if modes else f"convert to {element}"
