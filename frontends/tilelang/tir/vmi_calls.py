"""Translates the `tl.vmi` calls of TIR, through the translator that all frontends share."""

from typing import Any

from ptoas_check.frontends.common.calls import UNKNOWN, Argument, BufferPlace, Call
from ptoas_check.frontends.common.surface import ELEMENT, LANES
from ptoas_check.frontends.common.translate import leave_unchecked, translate_bound
from ptoas_check.frontends.runtime.call_sites import SourceCall
from ptoas_check.frontends.runtime.guarded_call import bind_if_known
from ptoas_check.frontends.tilelang.dtypes import holds_registers, split_dtype, type_of
from ptoas_check.frontends.tilelang.tir.arithmetic import number_of
from ptoas_check.frontends.tilelang.tir.expressions import TirValues
from ptoas_check.frontends.tilelang.tir.nodes import pointee, tirx
from ptoas_check.validator.diagnostics.model import Unchecked
from ptoas_check.validator.ir.core import Value
from ptoas_check.validator.ir.types import INDEX

#: The position of each op's address. In TIR an offset follows it, written or not.
_ADDRESS_AT = {"vload": 0, "vgather": 0, "vstore": 1, "vscatter": 1}
_IN_DTYPE = (ELEMENT, LANES)


def argument_value(values: TirValues, given: Any) -> object:
    """Converts an argument or an annotation for the shared translator."""
    if given is None or isinstance(given, int | float):
        return given
    if isinstance(given, str):
        return str(given)
    if isinstance(given, tirx.StringImm):
        return str(given.value)
    if isinstance(given, tirx.Buffer):
        given = tirx.BufferLoad(given, [0] * len(given.shape))
    if isinstance(given, tirx.BufferRegion):
        return values.element(given.buffer, [extent.min for extent in given.region])
    if isinstance(given, tirx.BufferLoad) and not holds_registers(given.buffer.scope()):
        return values.address(given)
    return signed_operand(values, given) if isinstance(given, tirx.PrimExpr) else UNKNOWN


def signed_operand(values: TirValues, node: Any) -> Value:
    """An operand. A scalar gets the sign of its dtype, which the op's result may take."""
    dtype = str(node.dtype)
    type = type_of(values.session.surface, dtype)
    value = values.value(node)
    if value.type and value.type.kind.startswith("physical"):
        return values.builder.opaque([value], [None]).results[0]
    number = number_of(dtype)
    is_number = number and value.type in (number.type, INDEX)
    return values.builder.cast(value, type) if is_number and type and type != value.type else value


def translate_call(values: TirValues, function: str, node: Any, written: SourceCall) -> list[Value]:
    session = values.session
    entries = session.surface.functions.get(function, ())
    parameters = entries[0].parameters if entries else ()
    names = [parameter.name for parameter in parameters]
    positional = _positional(values, function, list(node.args))
    keywords = {str(key): _annotation(values, it) for key, it in node.annotations.items()}
    # A call that TileLang made itself may say only in its dtype what its result is.
    for name, (role, *_), _, optional, _ in parameters:
        if role in _IN_DTYPE and not optional and name not in keywords:
            keywords[name] = split_dtype(str(node.dtype))[_IN_DTYPE.index(role)]
    call = Call(
        function,
        [_as_written(written, value, at, names) for at, value in enumerate(positional)],
        {key: written.argument(value, key) for key, value in keywords.items()},
        written.site,
    )
    if bound := bind_if_known(session, call):
        return translate_bound(session, bound, call.site) or []
    values.untranslated.append(Unchecked(written.site.span, f"this form of `{function}`"))
    return leave_unchecked(session, call)


def _positional(values: TirValues, function: str, nodes: list[Any]) -> list[object]:
    if function == "create_mask":
        return [values.index(node) for node in nodes]
    found: list[object] = []
    while nodes:
        node = nodes.pop(0)
        if len(found) != _ADDRESS_AT.get(function):
            is_text = isinstance(node, tirx.StringImm)
            found.append(str(node.value) if is_text else signed_operand(values, node))
            continue
        pointer, offset = values.address(node)
        further = values.storage.scaled(values.index(nodes.pop(0)), pointee(node))
        found.append(BufferPlace(pointer, values.plus(offset, further)))
        if function == "vstore":
            found.append(None)  # `vstore` has a parameter for the offset, before the mask
    return found


def _as_written(written: SourceCall, value: object, at: int, names: list[str]) -> Argument:
    """Finds the argument's text. The author may have left out the offset before a mask."""
    by_name = written.argument(value, names[at] if at < len(names) else "")
    if by_name.text or written.node is None:
        return by_name
    follows_offset = "offset" in names[:at]
    return written.argument(value, len(written.node.args) - 1 if follows_offset else at)


def _annotation(values: TirValues, value: Any) -> object:
    if isinstance(value, tirx.IntImm):
        return bool(value.value) if str(value.dtype) == "bool" else value.value
    return argument_value(values, value)
