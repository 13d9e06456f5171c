"""The integer ops of `arith` on scalars that differ by row, as `arith.evaluator` defines them."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ptoas_check.backend.interpreter.codecs import Array
from ptoas_check.backend.interpreter.rows import Scalar, as_scalar, column, signed
from ptoas_check.validator.ir import arith
from ptoas_check.validator.ir.core import Operation

_Binary = Callable[[Array, Array], Array]


def _quotient(a: Array, b: Array) -> Array:
    quotient: Array = (a - np.fmod(a, b)) // b
    return quotient


def _ceiling(a: Array, b: Array) -> Array:
    ceiling: Array = a // b + (a % b != 0)
    return ceiling


_ON_UNSIGNED: dict[str, _Binary] = {
    "addi": np.add,
    "subi": np.subtract,
    "muli": np.multiply,
    "andi": np.bitwise_and,
    "ori": np.bitwise_or,
    "xori": np.bitwise_xor,
    "shli": np.left_shift,
    "shrui": np.right_shift,
    "minui": np.minimum,
    "maxui": np.maximum,
    "divui": np.floor_divide,
    "ceildivui": _ceiling,
    "remui": np.remainder,
}
_ON_SIGNED: dict[str, _Binary] = {
    "shrsi": np.right_shift,
    "minsi": np.minimum,
    "maxsi": np.maximum,
    "divsi": _quotient,
    "floordivsi": np.floor_divide,
    "ceildivsi": _ceiling,
    "remsi": np.fmod,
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
        compute, is_signed = _ON_SIGNED.get(name) or _ON_UNSIGNED[name], name in _ON_SIGNED

    def run(*operands: Scalar) -> Scalar:
        numbers = (signed(column(x), bits) if is_signed else column(x) for x in operands)
        return as_scalar(compute(*numbers).astype(np.uint64, copy=False) & kept)

    return run
