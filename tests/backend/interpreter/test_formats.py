"""The float formats that the rules describe, against ml_dtypes."""

import ml_dtypes
import numpy as np
import pytest

from ptoas_check import Settings, load_rules
from ptoas_check.backend.interpreter.codecs import decoder
from ptoas_check.backend.target.encodings import element_named
from tests.backend.harness import apply, assert_same, run_vmi
from tests.support import changed_rules

CODES = np.arange(256, dtype=np.uint8)
TYPED = {name: it["dtype"] for name, it in load_rules().elements.items() if it["dtype"]}
BYTES = {name: dtype for name, dtype in TYPED.items() if dtype.startswith("float8")}


@pytest.mark.parametrize("name", BYTES)
def test_every_code_of_a_byte_format(name):
    assert_same(decoder(element_named(name))(CODES), CODES.view(getattr(ml_dtypes, BYTES[name])))


@pytest.mark.parametrize("name", [*BYTES, "f32", "f16", "bf16"])
def test_the_limits_of_a_format(name):
    format = element_named(name).format
    limits = ml_dtypes.finfo(getattr(ml_dtypes, format.dtype, format.dtype))
    assert (format.largest, 2.0**format.min_exponent) == (limits.max, limits.smallest_normal)


@pytest.mark.slow
def test_a_changed_rules_file_changes_the_numbers(tmp_path):
    path = changed_rules(tmp_path, lambda rules: rules["elements"]["f8E5M2"].update(bias=14))
    settings = Settings(rules=path, stage="verifier")
    ones = [("f8E5M2", np.ones(64))]
    assert set(apply(run_vmi, "vcvt", ones, [("f32", 64)], settings=settings)) == {2}


def test_hybrid_rounding_takes_ties_away_from_zero_near_one():
    ties = [("f32", np.resize([1.0625, -1.0625], 64))]
    attributes = 'rounding = "H", saturate = "SAT"'
    codes = apply(run_vmi, "vcvt", ties, [("!pto.hif8", 64)], attributes)
    assert decoder(element_named("!pto.hif8"))(codes)[:2].tolist() == [1.125, -1.125]
