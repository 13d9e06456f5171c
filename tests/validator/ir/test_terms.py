"""The usual spellings of types and attributes read as the grammar reads them."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ptoas_check import load_rules
from ptoas_check.validator.ir import I32, Dense, FunctionType, Verbatim, ptr
from ptoas_check.validator.ir.parser import grammar, terms
from ptoas_check.validator.ir.parser.literals import TermError

RULES = load_rules()
ELEMENTS = st.sampled_from(["f32", "bf16", "si8", "ui64", "i1", "index", "f8E4M3FN", "f4E2M1x2"])
LANES = st.integers(0, 10**9)
TYPES = st.one_of(
    ELEMENTS,
    st.builds("!pto.vmi.vreg<{}x{}>".format, LANES, ELEMENTS),
    st.builds("!pto.vmi.mask<{}x{}>".format, LANES, st.sampled_from(["pred", "b32"])),
    st.builds("!pto.ptr<{}, {}>".format, ELEMENTS, st.sampled_from(["ub", "gm", "l0a"])),
)
VALUES = st.one_of(
    st.sampled_from(["0", "-3 : i32", "1.5e-3 : f32", "0.0", "0x10", '""', '"A, B"', "true"]),
    st.sampled_from(["#pto.kernel_kind<vector>", "#pto.vmi.layout<contiguous>"]),
    st.lists(st.integers(0, 12).map(str), min_size=1).map(lambda n: f"array<i32: {', '.join(n)}>"),
)


@settings(derandomize=True)
@given(TYPES)
def test_type(text):
    assert terms.parse_type(text, RULES) == grammar.parse(text, "type")


@pytest.mark.slow
@settings(derandomize=True)
@given(VALUES)
def test_value(text):
    assert repr(terms.parse_attribute(text, RULES)) == repr(grammar.parse(text, "value"))


@pytest.mark.parametrize(
    ("entry", "value"),
    [
        ("pto.kernel", True),
        ('"a b"=false', False),
        ("a = [1, 0x10]", (1, 16)),
        ("a = array<i64>", ()),
        ('a = [1, "x", {b = [2]}]', Verbatim('[1, "x", {b = [2]}]')),
        ("a = dense<[1, 2]> : tensor<2xi32>", Dense("i32", 2, (1, 2))),
        ("a = (!pto.ptr<f32, vec>) -> i32", FunctionType((ptr("f32", "ub"),), (I32,))),
    ],
)
def test_entry(entry, value):
    assert terms.parse_entry(entry, RULES) == value


@pytest.mark.parametrize("entry", ["a =", "a b", "= 1", "a = [1 2]", "a = {b = }", "a = 1 2"])
def test_malformed_entry(entry):
    with pytest.raises(TermError):
        terms.parse_entry(entry, RULES)
