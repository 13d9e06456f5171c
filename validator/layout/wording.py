"""Puts the faults between ops into words, showing both ends of each."""

from __future__ import annotations

from ptoas_check.rules.versions import Scope
from ptoas_check.validator.diagnostics.messages import diagnostic
from ptoas_check.validator.diagnostics.model import Diagnostic, Label
from ptoas_check.validator.diagnostics.spelling import Spelling
from ptoas_check.validator.ir.core import Operation, Value
from ptoas_check.validator.ir.types import Layout
from ptoas_check.validator.layout.graph import Breach, Register
from ptoas_check.validator.layout.inlining import scalar_cast_in
from ptoas_check.validator.layout.outlines import is_register
from ptoas_check.validator.layout.plans import WEAK, Planner
from ptoas_check.validator.layout.scopes import CROSSING, IMPLICIT_MASK, MISPLACED

_RETURN = "func.return"
#: Each language has its own word for these.
_CONSTRUCTS = {
    "scf.for": "the loop",
    "scf.while": "the loop",
    "scf.if": "the branch",
    "scf.index_switch": "the branch",
    "pto.vecscope": "a vector scope",
    "func.call": "a call that is not inlined",
    "tl.copy": "a copy",
    _RETURN: "the end of a public function",
}
_MAKE_AGAIN = (
    "make it again inside the scope that uses it; equal masks are merged, so earlier uses need a "
    "`vecscope` of their own"
)
_NO_VECTOR_OP = "put this code in a `vecscope`: none is inferred around a branch with no vector op"
_LABELS = {
    "dropped-mask": "the inactive lanes are read here",
    CROSSING: "the vector scope ends here",
    MISPLACED: "the scope begins here",
}


class LayoutWording:
    def __init__(self, planner: Planner, spelling: Spelling) -> None:
        self._planner, self._spelling = planner, spelling

    def diagnostic(self, fault: Breach, scope: Scope) -> Diagnostic:
        op, register, value = fault.op, fault.register, fault.register.value
        name = value.name and f"`{op.name_of(value) or value.name}`"
        name = name or ("the compiler's own mask" if register is IMPLICIT_MASK else "this value")
        worded = diagnostic(
            self._planner.rules,
            fault.rule,
            op.span,
            op=self._op(op),
            value=name,
            other=self._op(fault.other) if fault.other else "",
            part=_spelt(fault.has, register),
            expected=_spelt(fault.needs, register),
        )
        layouts = [side for side in (fault.needs, fault.has) if isinstance(side, Layout)]
        notes = [
            f"{_spelt(layout, register)} is {self._planner.summaries[layout]}" for layout in layouts
        ]
        labels = self._labels(fault, name)
        labels.pop(op, None)
        return worded._replace(
            severity="warning" if worded.severity == "warning" else scope.severity,
            versions=scope.versions,
            value=value.name,
            given=value.type and self._spelling.type(value.type),
            detail=fault.limit.detail if fault.limit else self._detail(fault),
            help=self._help(fault) or worded.help,
            related=(*(Label(at.span, text) for at, text in labels.items()), *op.context()),
            notes=(*(["; ".join(notes)] if notes else ()), *filter(None, [scope.note])),
        )

    def _labels(self, fault: Breach, name: str) -> dict[Operation, str]:
        """Each op is shown once, with the most that can be said of it."""
        register, labels = fault.register, {}
        value = register.value
        maker = value.producer or (value.block.parent if value.block else None)
        if isinstance(fault.has, int):
            labels = {maker: f"these lanes have {fault.has} bits"} if maker else {}
            other = "lanes of another width are compared here"
        elif fault.rule in _LABELS:
            if maker and fault.rule == CROSSING:
                labels[maker] = f"{name} is made here"
            other = _LABELS[fault.rule]
        else:
            if maker and maker.name != "func.func":
                labels[maker] = f"{name} is made here, as {_spelt(fault.has, register)}"
            if fault.needs and register.cause:
                labels.setdefault(register.cause, "that layout follows from this op")
            other = f"{'the need' if fault.needs else 'that layout'} follows from this op"
        if fault.other:
            labels.setdefault(fault.other, other)
        if fault.sharer:
            labels.setdefault(fault.sharer, "the compiler uses it again here")
        return labels

    def _detail(self, fault: Breach) -> str | None:
        if fault.sharer:
            return "the compiler makes one mask for this op and a later one"
        return None

    def _help(self, fault: Breach) -> str | None:
        """`None` leaves the rule's own help, which is for a whole register that has been loaded."""
        register = fault.register
        if fault.rule == "dropped-mask":
            return self._selection(fault)
        if fault.rule == CROSSING:
            if fault.other and fault.other.name.startswith("scf."):
                return _NO_VECTOR_OP
            if fault.sharer:
                return "put the vector ops of this block in a `vecscope` of their own"
            if fault.op.callee and scalar_cast_in(fault.op.callee):
                return "pass its signed and unsigned scalars as arguments, so that it is inlined"
            if fault.op.callee:
                return "let the compiler inline the function, or pass it a pointer to the data"
            if fault.op.name == _RETURN:
                return "make the function private (in PTODSL, a plain function without `@pto.func`)"
            return _MAKE_AGAIN if register.is_mask else None
        if fault.limit and (fault.limit.help or fault.limit.is_hazard):
            return fault.limit.help
        layouts = [side for side in (fault.has, fault.needs) if isinstance(side, Layout)]
        if layouts and register.is_mask and not self._is_made_anew(register):
            return "compare lanes as wide as those that the mask guards: widen one side with `vcvt`"
        if sum(bool(layout.slots) for layout in layouts) == 1 and register.bits:
            whole = self._planner.rules.constants["REGISTER_BITS"] // register.bits
            return f"work on whole registers of {whole} lanes, under a mask of {register.lanes}"
        return None

    @staticmethod
    def _selection(fault: Breach) -> str:
        """A masked op gives zero in its inactive lanes, which would wipe an accumulator."""

        def name(value: Value, otherwise: str) -> str:
            return f"`{written}`" if (written := fault.op.name_of(value)) else otherwise

        mask = name(fault.register.value, "the mask")
        advice = f"follow it with `vsel`: pick the result where {mask} is on, and elsewhere"
        if fault.accumulator:
            return f"{advice} the old {name(fault.accumulator, 'accumulator')}"
        if sum(map(is_register, fault.op.operands)) > 2:
            return f"{advice} zero, or the operand that it accumulates into"
        return f"{advice} zero"

    @staticmethod
    def _is_made_anew(register: Register) -> bool:
        return register.producer is not None and register.producer.is_rewritten_by(WEAK)

    def _op(self, op: Operation) -> str:
        return _CONSTRUCTS.get(op.name) or f"`{op.spelling or self._spelling.op(op.name)}`"


def _spelt(layout: Layout | int | None, register: Register) -> str:
    """A layout as the compiler prints it."""
    if not isinstance(layout, Layout):
        return str(layout or "")
    full = layout._replace(factor=register.lanes) if layout.slots else layout
    return f"`{str(full).partition('<')[2].removesuffix('>')}`"
