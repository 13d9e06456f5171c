"""Programs that compile but misbehave. Each is a warning, and never an error."""

import pytest

from tests.validator.kernels import Kernel


def warnings(k, **settings):
    assert all(found.severity == "warning" for found in k.found(**settings))
    return k.faults(**settings)


def masked_exponential(active):
    k = Kernel()
    mask = k.mask(64, active)
    return k, mask, k.op("vexp", k.load(64, "f32"), mask)


DROPPED = [("dropped-mask", "vexp")]


@pytest.mark.parametrize(("active", "faults"), [(20, DROPPED), (None, DROPPED), (64, [])])
def test_a_dropped_mask_matters_only_if_lanes_may_be_off(active, faults):
    k, _, result = masked_exponential(active)
    k.store(result)
    assert warnings(k) == faults


def test_the_warning_shows_the_op_that_reads_the_lanes():
    k, _, result = masked_exponential(20)
    k.store(k.largest(k.op("vsqrt", result), mask=k.mask(64, 64)))
    (found,) = k.found()
    assert (k.op_at(found.span), k.op_at(found.related[0].span)) == ("vexp", "vcmax")


@pytest.mark.parametrize(
    "use",
    [
        lambda k, mask, value: k.store(value, mask),
        lambda k, mask, value: k.store(k.op("vsqrt", value), mask),
        lambda k, mask, value: k.store(k.largest(value, mask=mask)),
        lambda k, mask, value: k.store(k.op("vsel", mask, value, k.repeat(64, "f32"))),
        lambda k, mask, value: k.store(k.op("vadds", value, k.argument("f32"), mask)),
        lambda k, mask, value: k.store(value, k.mask(64, 8)),
        lambda k, mask, value: k.leak(value),
    ],
)
def test_lanes_that_are_masked_again_or_may_be_are_not_observed(use):
    k, mask, result = masked_exponential(20)
    use(k, mask, result)
    assert warnings(k) == []


def test_the_dropped_mask_is_a_hazard_of_one_version():
    k, _, result = masked_exponential(20)
    k.store(result)
    assert [found.versions for found in k.found("any")] == [("0.60",)]
    assert k.found("next") == ()


@pytest.mark.parametrize(
    ("source", "result", "modes", "warned"),
    [
        ("i16", "i32", {}, True),
        ("i16", "i8", {"saturate": "SAT"}, True),
        ("i16", "i8", {"saturate": "NOSAT"}, False),
        ("ui16", "ui8", {"saturate": "SAT"}, False),
    ],
)
def test_signless_integers_convert_as_unsigned(source, result, modes, warned):
    k = Kernel()
    k.store(k.convert(k.load(128, source), result, **modes))
    assert warnings(k) == [("signless-conversion", "vcvt")] * warned


@pytest.mark.parametrize(("element", "warned"), [("ui8", True), ("ui16", False)])
def test_bytes_have_no_reduction(element, warned):
    k = Kernel()
    k.store(k.largest(k.load(256, element)))
    assert warnings(k) == [("byte-reduction", "vcmax")] * warned


@pytest.mark.parametrize(("offset", "warned"), [(3, True), (8, False), (None, False)])
def test_constant_offsets_must_be_aligned(offset, warned):
    k = Kernel()
    k.store(k.load(64, "f32", offset=offset))
    assert warnings(k) == [("unaligned-offset", "vload")] * warned


@pytest.mark.parametrize(("order", "warned"), [("DESC", True), ("ASC", False)])
def test_a_descending_ramp(order, warned):
    k = Kernel()
    k.store(k.op("vci", k.argument("f32"), gives=[(64, "f32")], order=order))
    assert warnings(k) == [("descending-ramp", "vci")] * warned
