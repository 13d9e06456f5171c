"""Translates a call of `T.simd`, whether it was read from source, caught by the guard or in TIR.

The rules say how each function becomes an op. This adds what TileLang builds around that op.
"""

from collections.abc import Mapping
from typing import NamedTuple

from ptoas_check.frontends.common.calls import UNKNOWN, Argument, BufferPlace, Call
from ptoas_check.frontends.common.casts import first_lanes, predicate_type, recast, register_type
from ptoas_check.frontends.common.forms import CallForm, bind
from ptoas_check.frontends.common.scalars import convert, is_integer, number
from ptoas_check.frontends.common.session import Session
from ptoas_check.frontends.common.surface import MASK
from ptoas_check.frontends.common.translate import translate, translate_form
from ptoas_check.frontends.tilelang.targets import refuse_target
from ptoas_check.validator.ir import I16, INDEX, Value, scalar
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
    if not isinstance(form := bind(session, call), CallForm):
        return translate(session, call)
    if form.applies is False and not form.options:  # only the target can have ruled it out
        refuse_target(session, call.site, call.function, PTO, ASCEND)
        return None
    if form.function.fits_uncast and session.settings.compiler == PTO:
        _drop_casts(form, casts)
    results = _EXPANSIONS.get(call.function, translate_form)(form)
    return [_merged(form, results[0], old)] if old and results else results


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
            value = session.builder.unknown(physical, [value])
    return argument if value is argument.value else argument._replace(value=value)


def _drop_casts(form: CallForm, casts: Mapping[Value, CastScalar]) -> None:
    """Passes the op its scalar as the `pto` generator does, and warns if that changes a number."""
    session, role = form.session, next(role for role in form.function.casts if role != MASK)
    argument, builder, bits = form.given[role], session.builder, session.surface.bits
    if isinstance(value := argument.value, BufferPlace):
        value = builder.value("pto.load", value, value.held)
    if not isinstance(value, Value):
        return
    _, source, elements = casts.get(value) or (value, value, ())
    have, want = source.type and source.type.element, form.evaluate(form.function.casts[role])
    if not (have and want and form.function.fits_uncast) or session.constant(source) is not None:
        return

    def holds(element: str) -> bool:
        """Whether a cast of the source to `element` loses nothing."""
        is_wider = (bits(element) or 0) >= (bits(have) or 0) + (not is_integer(element))
        return element == have or (is_integer(element) == is_integer(have) and is_wider)

    form.given[role] = argument._replace(value=source)
    fits = form.evaluate(form.function.fits_uncast) is not False
    lost = [element for element in elements if element and element != want and not holds(element)]
    if lost or not fits:
        given, expected = map(session.spelling.element, (have, lost[0] if lost else want))
        words = {"op": f"`{form.function.name}`", "value": f"`{argument.text or role}`"}
        fault = session.fault("dropped-cast", form.site, given, expected=expected, **words)
        session.report([fault])
    if not fits and is_integer(have) and bits(have) == bits(want):
        signless = builder.cast(source, scalar(f"i{bits(have)}"))
        form.given[role] = Argument(builder.value("arith.bitcast", [signless], scalar(want)))


def _merged(form: CallForm, new: Value, old: Value) -> Value:
    """The lanes that the op wrote from `new`, and the others from `old`."""
    session, mask = form.session, form.given.get(MASK, Argument(None)).value
    bits = session.surface.bits(new.type and new.type.element)
    if form.function.merged_lanes:
        mask = first_lanes(session, bits, f"PAT_VL{form.evaluate(form.function.merged_lanes)}")
    if not (isinstance(mask, Value) and bits):
        return new
    operands = {"lhs": new, "rhs": old, MASK: recast(session, mask, min(bits, 32))}
    return session.builder.value("pto.vsel", operands, new.type)


def _absolute_difference(form: CallForm) -> list[Value] | None:
    site, form.site = form.site, form.site._replace(names=())
    differences = list(map(Argument, translate_form(form) or ()))
    mask = {MASK: form.given[MASK]} if MASK in form.given else {}
    return translate(form.session, Call("simd.vabs", differences, mask, site))


def _lane_counts(form: CallForm) -> list[Value] | None:
    """`pto.vusqz` also takes a register, which only gives the result its type."""
    zero, site = [Argument(0), form.arguments["dtype"]], form.site._replace(names=())
    zeros = translate(form.session, Call("simd.vdup", zero, {}, site))
    form.given["source"] = Argument(zeros[0] if zeros else UNKNOWN)
    return translate_form(form)


def _advancing_load(form: CallForm) -> list[Value] | None:
    """With `post_inc`, the advanced pointer is a second result."""
    results, builder = translate_form(form), form.session.builder
    if results is None or "post_inc" not in form.options:
        return results
    if not isinstance(address := form.given["source"].value, BufferPlace):
        return [*results, builder.unknown()]
    step = builder.arith("addi", address.offset, _index(form, "post_inc"))
    return [*results, builder.addptr(address.pointer, step)]


def _strided_store(form: CallForm) -> list[Value] | None:
    """One integer holds both strides."""
    builder, both = form.session.builder, _index(form, "stride")
    if isinstance(known := form.session.constant(both), int):
        halves = [number(builder, half, I16) for half in divmod(known, 1 << _STRIDE_BITS)]
    else:
        high = builder.arith("shrsi", both, builder.constant(_STRIDE_BITS))
        halves = [builder.cast(half, I16) for half in (high, both)]
    form.given["block_stride"], form.given["repeat_stride"] = map(Argument, halves)
    return translate_form(form)


def _index(form: CallForm, option: str) -> Value:
    builder, value = form.session.builder, form.options[option].value
    if isinstance(value, Value) and value.kind == "scalar":
        return convert(builder, value, INDEX)
    return builder.constant(int(value)) if isinstance(value, int) else builder.unknown(INDEX)


_EXPANSIONS = {
    "simd.vabsdif": _absolute_difference,
    "simd.vld": _advancing_load,
    "simd.vsstb": _strided_store,
    "simd.vusqz": _lane_counts,
}
