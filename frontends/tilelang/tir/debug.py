"""Translates `T.print` and `T.device_assert`."""

from typing import Any

from ptoas_check.frontends.tilelang.tir.arithmetic import UNSIGNED
from ptoas_check.frontends.tilelang.tir.expressions import TirValues, number_for
from ptoas_check.validator.ir import Attribute, Operation, Value

ASSERTIONS = ("tl.device_assert", "tl.device_assert_with_msg")
PRINTS = ("debug_print_msg", "debug_print_var", "debug_print_buffer_value")


def assertion(values: TirValues, node: Any) -> None:
    condition, *message = node.args
    # TileLang appends a stack of macros, where a diagnostic has the source line itself.
    text = str(message[0].value).partition("\n  at ")[0].strip() if message else ""
    values.builder.create("tl.assert", [values.condition(condition)], (), {"text": text})


def print_call(values: TirValues, node: Any) -> Operation:
    """The operands are the index of an element, if it is one, and the value, if there is one."""
    _, message, *rest = node.args
    text, operands = str(message.value), list[Value]()
    if len(rest) > 1:
        name, index, *rest = rest
        # The default message only repeats the buffer's name.
        text = name.value if text.startswith("buffer<") else f"{text}: {name.value}"
        operands.append(values.integer(index))
    attributes: dict[str, Attribute] = {"text": text}
    for shown in rest:
        operands.append(values.number(shown, number := number_for(shown.dtype)))
        attributes["signedness"] = "unsigned" if number.kind == UNSIGNED else "signed"
    return values.builder.create("tl.print", operands, (), attributes)
