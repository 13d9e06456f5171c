"""`pto.alignment` is verified by the releases that have it."""

import pytest

from tests.support import diagnose, faults

POINTER = "!pto.ptr<f32, ub>"


def function(body="", parameters="%a: i64"):
    return f"func.func @f({parameters}) {{\n%c = arith.constant 96 : i64\n{body}\nreturn\n}}"


def cast(claim, address="%a"):
    return function(f"%p = pto.castptr {address} {{pto.alignment = {claim}}} : i64 -> {POINTER}")


REFUSED = {
    "zero": (cast("0 : i64"), 3),
    "negative": (cast("-32 : i64"), 3),
    "no power of two": (cast("96 : i64"), 3),
    "a text": (cast('"64"'), 3),
    "against a constant": (cast("64 : i64", "%c"), 3),
    "on another op": (function("%b = arith.muli %a, %c {pto.alignment = 32 : i64} : i64"), 3),
    "on a cast to an integer": (
        function(
            f"%a = pto.castptr %p {{pto.alignment = 32 : i64}} : {POINTER} -> i64", f"%p: {POINTER}"
        ),
        3,
    ),
    "on an integer argument": (function(parameters="%a: i64 {pto.alignment = 32 : i64}"), 1),
    "wrong on an argument": (function(parameters=f"%p: {POINTER} {{pto.alignment = 3 : i64}}"), 1),
    "on a result": (f"func.func private @f() -> ({POINTER} {{pto.alignment = 32 : i64}})", 1),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_wrong_claim_is_refused_where_claims_exist(name):
    text, line = REFUSED[name]
    assert faults(text, ptoas="next", stage="verifier") == [("alignment-claim", line)]
    severities = [[d.severity for d in diagnose(text, ptoas=it)] for it in ("next", "any", "0.60")]
    assert severities == [["error"], ["warning"], []]


@pytest.mark.parametrize(
    "text",
    [
        cast("64 : i64"),
        cast("32 : i64", "%c"),
        function(parameters=f"%p: {POINTER} {{pto.alignment = 256 : i64}}"),
    ],
)
def test_a_sound_claim_passes(text):
    assert faults(text, ptoas="next") == []
