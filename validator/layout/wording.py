"""Puts the faults between ops into words, showing both ends of each."""

from ptoas_check.rules.versions import Scope
from ptoas_check.validator.analysis.calls import has_scalar_cast
from ptoas_check.validator.context import Context
from ptoas_check.validator.diagnostics.messages import diagnostic
from ptoas_check.validator.diagnostics.model import Diagnostic, Label
from ptoas_check.validator.ir import Layout, Operation, Value
from ptoas_check.validator.layout.graph import Breach, Register, is_register
from ptoas_check.validator.layout.plans import WEAK, Planner
from ptoas_check.validator.layout.scopes import CROSSING, IMPLICIT_MASK, MISPLACED

#: Messages describe these ops, since each language spells them differently.
_CONSTRUCTS = {
    **dict.fromkeys(("scf.for", "scf.while"), "the loop"),
    **dict.fromkeys(("scf.if", "scf.index_switch"), "the branch"),
    "pto.vecscope": "a vector scope",
    "func.call": "a call that is not inlined",
    "func.return": "the end of a public function",
    "tl.copy": "a copy",
}
_MAKE_AGAIN = (
    "make it again inside the scope that uses it; equal masks are merged, so earlier uses need a "
    "`vecscope` of their own"
)
_SHARED = "the compiler makes one mask for this op and a later one"
_LABELS = {
    "dropped-mask": "the inactive lanes are read here",
    CROSSING: "the vector scope ends here",
    MISPLACED: "the scope begins here",
}


def worded(fault: Breach, scope: Scope, planner: Planner, context: Context) -> Diagnostic:
    def spelt(op: Operation) -> str:
        return _CONSTRUCTS.get(op.name) or f"`{op.spelling or context.spelling.op(op.name)}`"

    op, register, value = fault.op, fault.register, fault.register.value
    name = value.name and f"`{op.name_of(value) or value.name}`"
    name = name or ("the compiler's own mask" if register is IMPLICIT_MASK else "this value")
    layouts = [side for side in (fault.needs, fault.has) if isinstance(side, Layout)]
    note = "; ".join(f"{_layout(side, register)} is {planner.summaries[side]}" for side in layouts)
    sharing = _SHARED if fault.sharer else None
    reported = diagnostic(
        context.rules,
        fault.rule,
        op,
        *(Label(at.span, text) for at, text in _labels(fault, name).items() if at is not op),
        help=_help(fault, layouts, planner),
        op=spelt(op),
        value=name,
        other=spelt(fault.other) if fault.other else "",
        part=_layout(fault.has, register),
        expected=_layout(fault.needs, register),
    )
    reported = reported._replace(
        value=value.name,
        given=value.type and context.spelling.type(value.type),
        detail=fault.limit.detail if fault.limit else sharing,
        notes=(note,) if note else (),
    )
    return reported.within(scope)


def _labels(fault: Breach, name: str) -> dict[Operation, str]:
    """The related ops, each with the most specific label that applies."""
    register, maker, labels = fault.register, fault.register.value.owner, {}
    if isinstance(fault.has, int):
        labels = {maker: f"these lanes have {fault.has} bits"} if maker else {}
        other = "lanes of another width are compared here"
    elif fault.rule in _LABELS:
        if maker and fault.rule == CROSSING:
            labels[maker] = f"{name} is made here"
        other = _LABELS[fault.rule]
    else:
        if maker and maker.name != "func.func":
            labels[maker] = f"{name} is made here, as {_layout(fault.has, register)}"
        if fault.needs and register.cause:
            labels.setdefault(register.cause, "that layout follows from this op")
        other = f"{'the need' if fault.needs else 'that layout'} follows from this op"
    if fault.other:
        labels.setdefault(fault.other, other)
    if fault.sharer:
        labels.setdefault(fault.sharer, "the compiler uses it again here")
    return labels


def _help(fault: Breach, layouts: list[Layout], planner: Planner) -> str | None:
    """The help line, or `None` for the rule's own, which suits a whole loaded register."""
    register = fault.register
    if fault.rule == "dropped-mask":
        return _selection_help(fault)
    if fault.rule == CROSSING:
        return _crossing_help(fault)
    if fault.limit and (fault.limit.help or planner.is_hazard(fault.limit)):
        return fault.limit.help
    is_made_anew = register.producer and register.producer.is_rewritten_by(WEAK)
    if layouts and register.is_mask and not is_made_anew:
        return "compare lanes as wide as those that the mask guards: widen one side with `vcvt`"
    if sum(bool(layout.slots) for layout in layouts) == 1 and register.bits:
        whole = planner.rules.constants["REGISTER_BITS"] // register.bits
        return f"work on whole registers of {whole} lanes, under a mask of {register.lanes}"
    return None


def _crossing_help(fault: Breach) -> str | None:
    if fault.other and fault.other.name.startswith("scf."):
        return "put this code in a `vecscope`: none is inferred around a branch with no vector op"
    if fault.sharer:
        return "put the vector ops of this block in a `vecscope` of their own"
    if fault.op.callee and has_scalar_cast(fault.op.callee):
        return "pass its signed and unsigned scalars as arguments, so that it is inlined"
    if fault.op.callee:
        return "let the compiler inline the function, or pass it a pointer to the data"
    if fault.op.name == "func.return":
        return "make the function private (in PTODSL, a plain function without `@pto.func`)"
    return _MAKE_AGAIN if fault.register.is_mask else None


def _selection_help(fault: Breach) -> str:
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


def _layout(layout: Layout | int | None, register: Register) -> str:
    """A layout as the compiler prints it, or a granularity."""
    if not isinstance(layout, Layout):
        return str(layout or "")
    full = layout._replace(factor=register.lanes) if layout.slots else layout
    return f"`{str(full).partition('<')[2].removesuffix('>')}`"
