"""The integer ops of `arith` on scalars that differ by row, as `arith.evaluator` defines them."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from ptoas_check.backend.interpreter.arithmetic import quotient
from ptoas_check.backend.interpreter.codecs import Array
from ptoas_check.backend.interpreter.rows import Scalar, as_scalar, column, signed
from ptoas_check.validator.ir import arith
from ptoas_check.validator.ir.core import Operation

_Binary = Callable[[Array, Array], Array]


def _ceiling(a: Array, b: Array) -> Array:
    ceiling: Array = a // b + (a % b != 0)
    return ceiling


#: By the name of each op without its suffix, which says whether the operands are signed.
_BINARY: dict[str, _Binary] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": quotient,
    "floordiv": np.floor_divide,
    "ceildiv": _ceiling,
    "rem": np.fmod,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "shl": np.left_shift,
    "shr": np.right_shift,
}


def by_row(op: Operation, bits: int, result_bits: int) -> Callable[..., Scalar]:
    """One of `arith.OPS`, as a function of operands of `bits` bits."""
    name, kept = op.name.removeprefix("arith."), np.uint64(arith.wrapped(-1, result_bits))
    compute: Callable[..., Any]
    if op.name in arith.CASTS:
        compute, is_signed = operator.pos, op.name in arith.SIGN_EXTENDING_CASTS
    elif name == "cmpi":
        predicate = str(op.attributes["predicate"])
        compute, is_signed = getattr(operator, predicate[-2:]), predicate[0] == "s"
    else:
        compute, is_signed = _BINARY[re.sub("[su]?i$", "", name)], name.endswith("si")

    def run(*operands: Scalar) -> Scalar:
        numbers: list[Any] = [signed(column(x), bits) if is_signed else column(x) for x in operands]
        return as_scalar(np.asarray(compute(*numbers)).astype(np.uint64, copy=False) & kept)

    return run
