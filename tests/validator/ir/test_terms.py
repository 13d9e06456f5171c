"""The usual spellings of types and attributes read as the grammar reads them."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ptoas_check.validator.ir.parser import grammar, terms

ELEMENTS = st.sampled_from(["f32", "bf16", "si8", "ui64", "i1", "index", "f8E4M3FN", "f4E2M1x2"])
LANES = st.integers(0, 10**9)
TYPES = st.one_of(
    ELEMENTS,
    st.builds("!pto.vmi.vreg<{}x{}>".format, LANES, ELEMENTS),
    st.builds("!pto.vmi.mask<{}x{}>".format, LANES, st.sampled_from(["pred", "b32"])),
    st.builds("!pto.ptr<{}, {}>".format, ELEMENTS, st.sampled_from(["ub", "gm", "l0a"])),
)
TYPE_LISTS = st.lists(TYPES, max_size=3).map(", ".join)
VALUES = st.one_of(
    st.sampled_from(["0", "-3 : i32", "1.5e-3 : f32", "0.0", "0x10", '""', '"A, B"', "true"]),
    st.sampled_from(["#pto.kernel_kind<vector>", "#pto.vmi.layout<contiguous>"]),
    st.lists(st.integers(0, 12).map(str), min_size=1).map(lambda n: f"array<i32: {', '.join(n)}>"),
    st.builds("({}) -> ({})".format, TYPE_LISTS, TYPE_LISTS),
)


@settings(derandomize=True)
@given(TYPES)
def test_type(text):
    assert terms.parse_type(text) == grammar.parse(text, "type")


@pytest.mark.slow
@settings(derandomize=True)
@given(VALUES)
def test_value(text):
    assert repr(terms.parse_attribute(text)) == repr(grammar.parse(text, "value"))


@pytest.mark.slow
@settings(derandomize=True)
@given(st.sampled_from(["group", "pto.kernel"]), st.none() | VALUES)
def test_entry(name, value):
    text = name if value is None else f"{name} = {value}"
    assert repr(terms.parse_entry(text)) == repr(grammar.parse(text, "entry"))
