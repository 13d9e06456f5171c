"""The float formats that the rules describe, against ml_dtypes."""

import ml_dtypes
import numpy as np
import pytest

from ptoas_check import KernelWarning, Settings, load_rules
from ptoas_check.backend.interpreter.codecs import decoder
from ptoas_check.backend.target.encodings import element_named
from tests.backend.harness import apply, assert_same, run_vmi
from tests.support import changed_rules

CODES = np.arange(256, dtype=np.uint8)
TYPED = {name: it.dtype for name, it in load_rules().elements.items() if it.dtype}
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


def hybrid(*numbers):
    lanes, attributes = [("f32", np.resize(numbers, 64))], 'rounding = "H", saturate = "SAT"'
    codes = apply(run_vmi, "vcvt", lanes, [("!pto.hif8", 64)], attributes)
    return decoder(element_named("!pto.hif8"))(codes)[: len(numbers)].tolist()


@pytest.mark.filterwarnings("error")
def test_hybrid_rounding_takes_ties_away_from_zero_near_one():
    assert hybrid(1.0625, -1.0625, 15.9, 0.126, 20, 0) == [1.125, -1.125, 16, 0.125, 20, 0]


@pytest.mark.parametrize(("number", "nearest"), [(17, 16), (-0.12, -0.125)])
def test_hybrid_rounding_further_out_is_left_open(number, nearest):
    with pytest.warns(KernelWarning, match="unspecified-result.*either neighbour"):
        assert hybrid(number) == [nearest]
