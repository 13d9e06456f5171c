"""Reads the `tl.simd` calls of TIR as the calls of `T.simd` that made them."""

from typing import Any

from ptoas_check.frontends.common.calls import Argument, Call
from ptoas_check.frontends.common.surface import ELEMENT, SurfaceFunction
from ptoas_check.frontends.runtime.call_sites import SourceCall
from ptoas_check.frontends.tilelang.dtypes import physical_type, split_dtype
from ptoas_check.frontends.tilelang.simd import NAMESPACE, CastScalar, translate_simd
from ptoas_check.frontends.tilelang.tir.expressions import TirValues
from ptoas_check.frontends.tilelang.tir.nodes import pointee, tirx
from ptoas_check.frontends.tilelang.tir.vmi_calls import signed_operand
from ptoas_check.validator.ir.core import OPAQUE, Value
from ptoas_check.validator.settings import PTO

SIMD_PREFIX = f"tl.{NAMESPACE}"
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


def simd_argument(values: TirValues, node: Any) -> object:
    """Converts an expression to an argument for `translate_simd`."""
    if isinstance(node, tirx.StringImm):
        return str(node.value)
    if isinstance(node, tirx.IntImm | tirx.FloatImm):
        return node.value
    dtype = str(node.dtype)
    if dtype == "handle":
        return values.address(node)
    if split_dtype(dtype)[1] > 1:
        return _register(values, values.value(node), dtype)
    value, source, elements = signed_operand(values, node), node, list[str | None]()
    while isinstance(source, tirx.Cast) and values.session.settings.compiler == PTO:
        elements.insert(0, values.session.surface.dtypes.get(str(source.dtype)))
        source = source.value
    return CastScalar(value, signed_operand(values, source), tuple(elements)) if elements else value


def _register(values: TirValues, value: Value, dtype: str) -> Value:
    """Gives a register its dtype's type, if no op has given it one."""
    op = value.producer
    if value.type is None and op and op.name in (OPAQUE, "var.read"):
        value.type = physical_type(values.session.surface, dtype)
        if op.name != OPAQUE:
            op.operands[0].type = value.type
    return value


def simd_call(values: TirValues, name: str, node: Any, written: SourceCall) -> list[Value] | None:
    """Translates a call. Gives `None` for a function that the rules do not have."""
    session, nodes = values.session, list(node.args)
    if not (entries := session.surface.functions.get(NAMESPACE + name)):
        session.skip(written.site, f"the rules do not cover `{NAMESPACE}{name}`")
        return None
    function, dtype = entries[0], str(node.dtype)
    # Once TileLang has legalised a merging call, that too starts with its destination.
    is_merging = dtype in ("", "void") and getattr(nodes[-1], "value", "") == _MERGING
    if not (function.updates or is_merging):
        arguments = [simd_argument(values, argument) for argument in nodes]
        return (
            translate_simd(session, _call(values, function, node, dtype, arguments, written)) or []
        )
    destination, dtype = nodes.pop(0), pointee(node.args[0])
    if variable := values.slot(destination):
        old = _register(values, values.storage.buffers.read(variable), dtype)
    else:
        type = physical_type(session.surface, dtype)
        old = values.opaque_value("a run-time index into an array of registers", [], type)
    arguments = [*([old] if function.updates else ()), *(simd_argument(values, it) for it in nodes)]
    call = _call(values, function, node, dtype, arguments, written)
    for new in translate_simd(session, call, old if is_merging else None) or ():
        if variable:
            values.storage.buffers.write(variable, new, written.site)
        else:
            values.builder.opaque([new])
    return []


def _call(
    values: TirValues,
    function: SurfaceFunction,
    node: Any,
    dtype: str,
    arguments: list[object],
    written: SourceCall,
) -> Call:
    """TIR has the arguments in Python's order, but names the result's element in its dtype."""
    given: dict[str, object] = {}
    if element := function.parameter(ELEMENT):
        given[element.name] = split_dtype(dtype)[0]
    if (precision := node.annotations.get("precision")) is not None:
        given["precision"] = _PRECISIONS[precision.value]
    elif values.is_fast_math and function.parameter("precision"):
        given["precision"] = _PRECISIONS[0]
    names = [parameter.name for parameter in function.parameters]
    for name, value in zip([name for name in names if name not in given], arguments, strict=False):
        word = _CONVERSION_WORDS.get(value) if isinstance(value, str) else None
        given.update([word if word and word[0] in names else (name, value)])
    keywords = {name: _as_written(written, value, name, names) for name, value in given.items()}
    return Call(function.name, (), keywords, written.site)


def _as_written(written: SourceCall, value: object, name: str, names: list[str]) -> Argument:
    by_name = written.argument(value, name)
    return by_name if by_name.text else written.argument(value, names.index(name))
