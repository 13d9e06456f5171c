"""Scalar ops and control flow."""

import math

import numpy as np
import pytest

from ptoas_check import run
from tests.backend.harness import fault, kernel

DTYPES = {"f32": np.float32, "i32": np.int32}


def stored(parameters, type, *body):
    """A function that stores `%y`."""
    pointer = f"ptr<{type}, gm>"
    store = f"pto.store_scalar %y, %out[%c0] : {pointer}, {type}"
    return kernel(f"%out: {pointer}, {parameters}", *body, store)


def result(text, type, *arguments):
    return run(text, np.zeros(1, DTYPES[type]), *arguments)[0].item()


@pytest.mark.parametrize(
    ("op", "type", "operands", "expected"),
    [
        ("math.rsqrt", "f32", [4], 0.5),
        ("math.exp2", "f32", [3], 8),
        ("math.round", "f32", [-2.5], -3),
        ("math.roundeven", "f32", [-2.5], -2),
        ("math.erf", "f32", [0.5], np.float32(math.erf(0.5))),
        ("math.powf", "f32", [2, -2], 0.25),
        ("math.fma", "f32", [4097, 4097, -(2**24)], 8193),
        ("math.absi", "i32", [-7], 7),
        ("math.ctpop", "i32", [-1], 32),
        ("math.ctlz", "i32", [255], 24),
        ("math.cttz", "i32", [0], 32),
        ("arith.floordivsi", "i32", [-7, 2], -4),
        ("arith.divsi", "i32", [-7, 2], -3),
        ("arith.divsi", "i32", [7, -2], -3),
        ("arith.divsi", "i32", [-8, 2], -4),
        ("arith.remsi", "i32", [-7, 2], -1),
        ("arith.ceildivsi", "i32", [-7, 2], -3),
        ("arith.ceildivui", "i32", [7, 2], 4),
        ("pto.muli", "i32", [-3, 5], -15),
    ],
)
def test_one_op(op, type, operands, expected):
    names = [f"%x{at}" for at in range(len(operands))]
    parameters = ", ".join(f"{name}: {type}" for name in names)
    text = stored(parameters, type, f"%y = {op} {', '.join(names)} : {type}")
    assert result(text, type, *operands) == expected


@pytest.mark.parametrize(("selector", "expected"), [(2, 20), (-5, 50), (3, 7)])
def test_index_switch(selector, expected):
    def region(number):
        return f"{{ %k = arith.constant {number} : i32 scf.yield %k : i32 }}"

    cases = f"case 2 {region(20)}\ncase -5 {region(50)}\ndefault {region(7)}"
    switch = f"%y = scf.index_switch %n -> i32\n{cases}"
    assert result(stored("%n: index", "i32", switch), "i32", selector) == expected


def test_index_switch_in_generic_form_has_its_default_first():
    first, second = (
        f'{{ %k = arith.constant {number} : i32 "scf.yield"(%k) : (i32) -> () }}'
        for number in (7, 20)
    )
    attributes, types = "<{cases = array<i64: 2>}>", "(index) -> i32"
    switch = f'%y = "scf.index_switch"(%n) {attributes} ({first}, {second}) : {types}'
    assert [result(stored("%n: index", "i32", switch), "i32", n) for n in (2, 3)] == [20, 7]


def test_a_narrow_offset_may_be_negative():
    pointer = "ptr<i32, gm>"
    text = stored(
        f"%in: {pointer}, %back: i32",
        "i32",
        f"%end = pto.addptr %in, %c3 : {pointer} -> {pointer}",
        f"%at = pto.addptr %end, %back : {pointer}, i32 -> {pointer}",
        f"%y = pto.load_scalar %at[%c0] : {pointer} -> i32",
    )
    assert result(text, "i32", np.arange(4, dtype=np.int32), -2) == 1


def test_a_call_reaches_a_body_in_another_module():
    caller = stored("%x: i32", "i32", "%y = func.call @twice(%x) : (i32) -> i32")
    caller = caller.replace(") {", ") attributes {pto.entry} {", 1)
    callee = "func.func @twice(%x: i32) -> i32 { %y = arith.addi %x, %x : i32 return %y : i32 }"
    first = f"module {{\n{caller} func.func private @twice(i32) -> i32\n}}\n"
    assert result(f"module {{\n{first}module {{\n{callee}\n}}\n}}", "i32", 21) == 42
    assert "no body" in fault(result, first, "i32", 21).message
