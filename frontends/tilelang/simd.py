"""Translates a call of `T.simd`, whether it was read from source, caught by the guard or in TIR.

The rules say how each function becomes an op. This adds what TileLang builds around that op.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from ptoas_check.frontends.common.calls import (
    UNKNOWN,
    Argument,
    Bound,
    BufferPlace,
    Call,
    Site,
    bind,
)
from ptoas_check.frontends.common.casts import (
    first_lanes,
    predicate_type,
    recast,
    register_type,
)
from ptoas_check.frontends.common.forms import CallForm, applicable_form
from ptoas_check.frontends.common.scalars import convert, is_integer, number
from ptoas_check.frontends.common.session import Session
from ptoas_check.frontends.common.surface import MASK
from ptoas_check.frontends.common.translate import translate, translate_form
from ptoas_check.validator.ir.core import Value
from ptoas_check.validator.ir.types import I16, INDEX, scalar
from ptoas_check.validator.settings import ASCEND, PTO

NAMESPACE = "simd."
_STRIDE_BITS = 16


class CastScalar(NamedTuple):
    """A scalar argument that is written as a cast."""

    value: Value
    #: The scalar under all the casts, and the element that each cast gives.
    source: Value
    elements: tuple[str | None, ...]


def translate_simd(session: Session, call: Call, old: Value | None = None) -> list[Value] | None:
    """Checks a call and gives its results. A merging call keeps the other lanes of `old`."""
    session.locate(call.site)
    values = (argument.value for argument in (*call.positional, *call.keywords.values()))
    casts = {value.value: value for value in values if isinstance(value, CastScalar)}
    call = call._replace(
        positional=[_physical(session, argument) for argument in call.positional],
        keywords={name: _physical(session, argument) for name, argument in call.keywords.items()},
    )
    if not isinstance(bound := bind(session.surface, call, session.versions), Bound):
        return translate(session, call)
    if not call.complete:
        session.skip(call.site, "some of its arguments are not known")
    form = applicable_form(session, bound)
    if form.applies is False and not form.options:  # only the target can have ruled it out
        op, given = f"`{call.function}`", f'"{PTO}"'
        session.report(
            [session.fault("wrong-target", call.site, given, op=op, expected=f'"{ASCEND}"')]
        )
        return None
    if form.function.fits_uncast and session.settings.compiler == PTO:
        _drop_casts(session, form, casts, call.site)
    expand = _EXPANSIONS.get(call.function, translate_form)
    results = expand(session, form, call.site)
    return [_merged(session, form, results[0], old)] if old and results else results


def _physical(session: Session, argument: Argument) -> Argument:
    """TileLang has one dtype for a register of either kind, and a pointer is a whole address."""
    value = argument.value.value if isinstance(argument.value, CastScalar) else argument.value
    if isinstance(value, Value) and (type := value.type):
        if type.kind == "ptr":
            value = BufferPlace(value, session.builder.constant(0))
        elif type.is_virtual:
            register = register_type(session.surface, type.element)
            fits = type.kind == "vreg" and register.lanes == type.lanes
            physical = predicate_type(None) if type.kind == "mask" else register if fits else None
            value = session.builder.opaque([value], [physical]).results[0]
    return argument if value is argument.value else argument._replace(value=value)


def _drop_casts(
    session: Session, form: CallForm, casts: Mapping[Value, CastScalar], site: Site
) -> None:
    """Passes the op its scalar as the `pto` generator does, and warns if that changes a number."""
    role = next(role for role in form.function.casts if role != MASK)
    argument, builder = form.given[role], session.builder
    if not isinstance(value := argument.value, Value | BufferPlace):
        return
    if isinstance(value, BufferPlace):
        held = scalar(value.pointer.type and value.pointer.type.element)
        value = builder.value("pto.load", list(value), held)
    _, source, elements = casts.get(value) or (value, value, ())
    have, want = source.type and source.type.element, form.evaluate(form.function.casts[role])
    if not (have and want) or session.scalars.constant(source) is not None:
        return
    form.given[role] = argument._replace(value=source)
    assert form.function.fits_uncast is not None
    fits = form.evaluate(form.function.fits_uncast) is not False
    bits = session.surface.bits
    lost = [it for it in elements if it and it != want and not _holds(session, it, have)]
    if lost or not fits:
        spelt = session.spelling.element
        words = {"op": f"`{form.function.name}`", "value": f"`{argument.text or role}`"}
        expected = spelt(lost[0] if lost else want)
        session.report(
            [session.fault("dropped-cast", site, spelt(have), expected=expected, **words)]
        )
    if not fits and is_integer(have) and bits(have) == bits(want):
        signless = builder.cast(source, scalar(f"i{bits(have)}"))
        form.given[role] = Argument(builder.value("arith.bitcast", [signless], scalar(want)))


def _holds(session: Session, element: str, other: str) -> bool:
    """Whether a cast from `other` to `element` loses nothing."""
    bits = session.surface.bits
    is_wider = (bits(element) or 0) >= (bits(other) or 0) + (not is_integer(element))
    return element == other or (is_integer(element) == is_integer(other) and is_wider)


def _merged(session: Session, form: CallForm, new: Value, old: Value) -> Value:
    """The lanes that the op wrote from `new`, and the others from `old`."""
    bits = session.surface.bits(new.type and new.type.element)
    mask = form.given.get(MASK, Argument(None)).value
    if form.function.merged_lanes:
        mask = first_lanes(session, bits, f"PAT_VL{form.evaluate(form.function.merged_lanes)}")
    if not (isinstance(mask, Value) and bits):
        return new
    operands = {"lhs": new, "rhs": old, MASK: recast(session, mask, min(bits, 32))}
    return session.builder.value("pto.vsel", operands, new.type)


def _absolute_difference(session: Session, form: CallForm, site: Site) -> list[Value] | None:
    differences = translate_form(session, form, site._replace(names=()))
    mask = {MASK: form.given[MASK]} if MASK in form.given else {}
    return translate(session, Call("simd.vabs", [*map(Argument, differences or ())], mask, site))


def _lane_counts(session: Session, form: CallForm, site: Site) -> list[Value] | None:
    """`pto.vusqz` also takes a register, which only gives the result its type."""
    zero = [Argument(0), form.bound.arguments["dtype"]]
    zeros = translate(session, Call("simd.vdup", zero, {}, site._replace(names=())))
    form.given["source"] = Argument(zeros[0] if zeros else UNKNOWN)
    return translate_form(session, form, site)


def _advancing_load(session: Session, form: CallForm, site: Site) -> list[Value] | None:
    """With `post_inc`, the advanced pointer is a second result."""
    results, builder = translate_form(session, form, site), session.builder
    if results is None or "post_inc" not in form.options:
        return results
    if not isinstance(address := form.given["source"].value, BufferPlace):
        return [*results, *builder.opaque([], [None]).results]
    step = builder.arith("addi", address.offset, _index(session, form.options["post_inc"]))
    return [*results, builder.addptr(address.pointer, step)]


def _strided_store(session: Session, form: CallForm, site: Site) -> list[Value] | None:
    """One integer holds both strides."""
    builder, both = session.builder, _index(session, form.options["stride"])
    if isinstance(known := session.scalars.constant(both), int):
        halves = [number(builder, half, I16) for half in divmod(known, 1 << _STRIDE_BITS)]
    else:
        high = builder.arith("shrsi", both, builder.constant(_STRIDE_BITS))
        halves = [builder.cast(half, I16) for half in (high, both)]
    form.given["block_stride"], form.given["repeat_stride"] = map(Argument, halves)
    return translate_form(session, form, site)


def _index(session: Session, argument: Argument) -> Value:
    builder, value = session.builder, argument.value
    if isinstance(value, int):
        return builder.constant(int(value))
    if isinstance(value, Value) and value.type and value.type.kind == "scalar":
        return convert(builder, value, INDEX)
    return builder.opaque([], [INDEX]).results[0]


_EXPANSIONS: dict[str, Callable[[Session, CallForm, Site], list[Value] | None]] = {
    "simd.vabsdif": _absolute_difference,
    "simd.vld": _advancing_load,
    "simd.vsstb": _strided_store,
    "simd.vusqz": _lane_counts,
}
