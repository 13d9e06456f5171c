"""Reads the `tl.vmi` and `tl.simd` calls of TIR as the calls of Python that made them."""

from typing import Any

from ptoas_check.frontends.common.calls import UNKNOWN, Argument, Call
from ptoas_check.frontends.common.casts import PREDICATE, REGISTER
from ptoas_check.frontends.common.forms import CallForm, bind
from ptoas_check.frontends.common.surface import ELEMENT, LANES, OFFSET, parameter_for
from ptoas_check.frontends.common.translate import leave_unchecked, translate_form
from ptoas_check.frontends.runtime.call_sites import SourceCall
from ptoas_check.frontends.tilelang.dtypes import physical_type, split_dtype, type_of
from ptoas_check.frontends.tilelang.simd import CastScalar, translate_simd
from ptoas_check.frontends.tilelang.tir.arithmetic import number_of
from ptoas_check.frontends.tilelang.tir.expressions import NotFollowedError, TirValues
from ptoas_check.frontends.tilelang.tir.nodes import pointee, tirx
from ptoas_check.validator.diagnostics.model import Unchecked
from ptoas_check.validator.ir import INDEX, OPAQUE, Value
from ptoas_check.validator.settings import PTO

_MERGING = "MODE_MERGING"
#: The parameter and the Python value that each word of a conversion stands for.
_CONVERSION_WORDS: dict[str, tuple[str, object]] = {
    "RS_ENABLE": ("sat", True),
    "RS_DISABLE": ("sat", False),
    **{f"PART_{part}": ("part", at) for at, part in enumerate(("EVEN", "ODD"))},
    **{f"PART_P{at}": ("part", at) for at in range(4)},
    **{f"ROUND_{mode}": ("round", f"ROUND_{mode}") for mode in "RAFCZOH"},
    **{mode: ("mode", mode) for mode in ("MODE_ZEROING", _MERGING)},
}
#: The value of `precision` that each code of TIR stands for.
_PRECISIONS = ("ftz_true", "exact", "ftz_false")


def vmi_operand(values: TirValues, node: Any) -> Value:
    """Builds an operand. A scalar gets the sign of its dtype, which the op's result may take."""
    dtype, value = str(node.dtype), values.value(node)
    if value.kind in (REGISTER, PREDICATE):
        return values.builder.unknown(None, [value])
    type, number = type_of(values.session.surface, dtype), number_of(dtype)
    is_number = number and value.type in (number.type, INDEX)
    return values.builder.cast(value, type) if is_number and type and type != value.type else value


def vmi_call(values: TirValues, name: str, node: Any, written: SourceCall) -> list[Value]:
    session, positional = values.session, []
    function = next(iter(session.surface.functions.get(name, ())), None)
    names = [parameter.name for parameter in function.parameters] if function else []
    for at, value in enumerate(_vmi_arguments(values, name, node)):
        # The author may have left out the offset before a mask.
        place = len(written.node.args) - 1 if written.node and OFFSET in names[:at] else at
        positional.append(_as_written(written, value, names[at] if at < len(names) else "", place))
    given = {str(key): _annotation(values, value) for key, value in node.annotations.items()}
    # A call that TileLang made itself may say only in its dtype what its result is.
    for role, part in zip((ELEMENT, LANES), split_dtype(str(node.dtype)), strict=True):
        if function and (parameter := parameter_for(function, role)) and not parameter.optional:
            given.setdefault(parameter.name, part)
    keywords = {key: written.argument(value, key) for key, value in given.items()}
    call = Call(name, positional, keywords, written.site)
    if isinstance(form := bind(session, call), CallForm):
        return translate_form(form) or []
    values.untranslated.append(Unchecked(written.site.span, f"this form of `{name}`"))
    leave_unchecked(session, call)
    return []


def _vmi_arguments(values: TirValues, name: str, node: Any) -> list[object]:
    """In TIR an offset follows each address, whether or not Python has a parameter for it."""
    function = next(iter(values.session.surface.functions.get(name, ())), None)
    roles = [parameter.roles[0] for parameter in function.parameters] if function else []
    rule = values.session.rules.op(function.op or "") if function else None
    patterns, storage = rule.common.operands if rule else {}, values.storage
    parts, arguments = iter(node.args), list[object]()
    for part in parts:
        role = roles[len(arguments)] if len(arguments) < len(roles) else ""
        if isinstance(part, tirx.StringImm):
            arguments.append(part.value)
        elif role == "active_lanes":
            arguments.append(storage.value(values.index(part)))
        elif role in patterns and patterns[role].kind == "ptr":
            (pointer, start), offset = values.address(part), values.index(next(parts, 0))
            arguments.append(storage.place(pointer, pointee(part), offset, storage.folded(start)))
            arguments += [None] if OFFSET in roles else []
        else:
            arguments.append(vmi_operand(values, part))
    return arguments


def _annotation(values: TirValues, value: Any) -> object:
    if isinstance(value, tirx.IntImm | tirx.StringImm):
        return bool(value.value) if str(value.dtype) == "bool" else value.value
    if isinstance(value, tirx.PrimExpr):
        return vmi_operand(values, value)
    return value if isinstance(value, int | float | str | None) else UNKNOWN


def simd_argument(values: TirValues, node: Any) -> object:
    """Converts an expression to an argument for `translate_simd`."""
    if isinstance(node, tirx.IntImm | tirx.FloatImm | tirx.StringImm):
        return node.value
    dtype = str(node.dtype)
    if dtype == "handle":
        return values.address(node)
    if split_dtype(dtype)[1] > 1:
        return _register(values, values.value(node), dtype)
    value, elements = vmi_operand(values, node), list[str | None]()
    while isinstance(node, tirx.Cast) and values.session.settings.compiler == PTO:
        elements.insert(0, values.session.surface.dtypes.get(str(node.dtype)))
        node = node.value
    return CastScalar(value, vmi_operand(values, node), tuple(elements)) if elements else value


def _register(values: TirValues, value: Value, dtype: str) -> Value:
    """Gives a register its dtype's type, if no op has given it one."""
    op = value.producer
    if value.type is None and op and op.name in (OPAQUE, "var.read"):
        value.type = physical_type(values.session.surface, dtype)
        if op.name != OPAQUE:
            op.operands[0].type = value.type
    return value


def simd_call(values: TirValues, name: str, node: Any, written: SourceCall) -> list[Value]:
    session, nodes = values.session, list(node.args)
    if not (entries := session.surface.functions.get(name)):
        session.skip(written.site, f"the rules do not cover `{name}`")
        raise NotFollowedError
    dtype, updates = str(node.dtype), entries[0].updates
    # Once TileLang has legalised a merging call, that too starts with its destination.
    is_merging = dtype in ("", "void") and getattr(nodes[-1], "value", "") == _MERGING
    variable = old = None
    if updates or is_merging:
        variable, dtype = values.slot(nodes[0]), pointee(nodes.pop(0))
        what = "a run-time index into an array of registers"
        old = values.storage.read(variable) if variable else values.opaque_value(what, [])
        _register(values, old, dtype)
    arguments: list[object] = [old] if updates else []
    arguments += [simd_argument(values, part) for part in nodes]
    keywords = _simd_keywords(values, name, node, dtype, arguments)
    names = [parameter.name for parameter in entries[0].parameters]
    spelt = {key: _as_written(written, keywords[key], key, names.index(key)) for key in keywords}
    call = Call(name, (), spelt, written.site)
    results = translate_simd(session, call, old if is_merging else None) or []
    if old is None:
        return results
    for new in results:
        if variable:
            values.storage.write(variable, new, written.site)
        else:
            values.builder.opaque([new])
    return []


def _simd_keywords(
    values: TirValues, name: str, node: Any, dtype: str, arguments: list[object]
) -> dict[str, object]:
    """TIR has the arguments in Python's order, but names the result's element in its dtype."""
    function, given = values.session.surface.functions[name][0], dict[str, object]()
    if element := parameter_for(function, ELEMENT):
        given[element.name] = split_dtype(dtype)[0]
    if (precision := node.annotations.get("precision")) is not None:
        given["precision"] = _PRECISIONS[precision.value]
    elif values.is_fast_math and parameter_for(function, "precision"):
        given["precision"] = _PRECISIONS[0]
    names = [parameter.name for parameter in function.parameters]
    for key, value in zip([key for key in names if key not in given], arguments, strict=False):
        word = _CONVERSION_WORDS.get(value) if isinstance(value, str) else None
        given.update([word if word and word[0] in names else (key, value)])
    return given


def _as_written(written: SourceCall, value: object, name: str, position: int) -> Argument:
    by_name = written.argument(value, name)
    return by_name if by_name.text else written.argument(value, position)
