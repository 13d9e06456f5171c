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


@pytest.mark.parametrize(
    ("count", "faults"),
    [
        (lambda k, n, left, carried: left, []),
        (lambda k, n, left, carried: carried, []),
        (lambda k, n, left, carried: k.arith("minsi", left, 64), []),
        (lambda k, n, left, carried: k.arith("subi", left, 1), []),
        (lambda k, n, left, carried: k.arith("addi", left, 1), DROPPED),
        (lambda k, n, left, carried: n, DROPPED),
    ],
)
def test_a_tail_mask_hides_a_dropped_one_only_if_its_count_is_no_greater(count, faults):
    k = Kernel()
    n = k.number(None)

    def body(counter, carried):
        left = k.arith("subi", n, k.arith("muli", counter, 64))
        result = k.op("vexp", k.load(64, "f32"), k.mask(64, left))
        k.store(result, k.mask(64, count(k, n, left, carried)))
        return k.arith("subi", carried, 64)

    k.loop(body, n)
    assert warnings(k) == faults


def test_a_tail_mask_does_not_hide_a_dropped_comparison():
    k = Kernel()
    x = k.load(64, "f32")
    k.store(k.op("vexp", x, k.compare(x, k.mask(64, 64))), k.mask(64))
    assert warnings(k) == DROPPED


@pytest.mark.parametrize(
    ("lanes", "make", "spills"),
    [
        (64, lambda k, x: k.compare(x, k.mask(64, 64)), True),
        (64, lambda k, x: k.op("vnot", k.mask(64, 9), gives=[(64, "pred")]), True),
        (64, lambda k, x: joined(k, "vor", x), True),
        (64, lambda k, x: joined(k, "vand", x), False),
        (64, lambda k, x: k.compare(x, k.mask(64, 9)), False),
        (64, lambda k, x: k.mask(64), False),
        (128, lambda k, x: k.compare(x, k.mask(128, 128)), False),
    ],
)
def test_a_computed_mask_is_on_past_the_end_of_a_short_block_store(lanes, make, spills):
    k = Kernel()
    x = k.load(lanes, "f16")
    k.store(x, make(k, x), [k.number(2, "i16")], "vsstb")
    assert warnings(k) == [("spare-lanes", "vsstb")] * spills


def joined(k, op, x):
    every = k.mask(64, 64)
    return k.op(op, k.compare(x, every), every, gives=[(64, "pred")])


def test_the_dropped_mask_is_a_hazard_of_one_version():
    k, _, result = masked_exponential(20)
    k.store(result)
    assert [found.versions for found in k.found("any")] == [("0.60",)]
    assert "it is gone in 0.64" in k.found("any")[0].notes[0]
    assert k.found("next") == k.report("next").unchecked == ()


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
    assert k.faults() == [("unaligned-offset", "vload")] * warned


@pytest.mark.parametrize(("order", "warned"), [("DESC", True), ("ASC", False)])
def test_a_descending_ramp(order, warned):
    k = Kernel()
    k.store(k.op("vci", k.argument("f32"), gives=[(64, "f32")], order=order))
    assert warnings(k) == [("descending-ramp", "vci")] * warned


@pytest.mark.parametrize(("stored", "faults"), [(20, []), (21, DROPPED)])
def test_a_later_mask_must_cover_the_dropped_lanes(stored, faults):
    k, _, result = masked_exponential(20)
    k.store(k.convert(result, "f16", saturate="SAT"), k.mask(64, stored))
    assert warnings(k) == faults


@pytest.mark.parametrize(("length", "faults"), [(100, DROPPED), (128, [])])
def test_dropped_lanes_are_followed_into_an_accumulator(length, faults):
    k = Kernel()

    def body(counter, total):
        tail = k.mask(64, k.arith("subi", length, k.arith("muli", counter, 64)))
        return k.op("vadd", total, k.op("vexp", k.load(64, "f32"), tail))

    k.store(k.largest(k.loop(body, k.repeat(64, "f32"), rounds=2), mask=k.mask(64, 64)))
    assert warnings(k) == faults


def test_dropped_lanes_are_followed_through_a_comparison():
    k, _, result = masked_exponential(20)
    k.store(k.load(64, "f32"), k.compare(result, k.mask(64, 64)))
    assert warnings(k) == DROPPED


@pytest.mark.parametrize(("half", "faults"), [(0, []), (1, DROPPED)])
def test_dropped_lanes_are_followed_through_an_interleaving(half, faults):
    k, _, result = masked_exponential(32)
    halves = k.op("vintlv", result, k.load(64, "f32"), k.mask(64, 64), gives=[(64, "f32")] * 2)
    k.store(halves[half])
    assert warnings(k) == faults


@pytest.mark.parametrize("op", ["vintlv", "vdintlv"])
@pytest.mark.parametrize("is_widened", [True, False])
def test_an_interleaving_must_fill_its_register(op, is_widened):
    """A store asks for every second lane, which fills it; a widening gives consecutive lanes."""
    k = Kernel()
    value = k.convert(k.load(64, "ui8"), "ui16") if is_widened else k.load(64, "ui16")
    for half in k.op(op, value, k.load(64, "ui16"), k.mask(64, 64), gives=[(64, "ui16")] * 2):
        k.store(half)
    assert warnings(k) == [("partial-interleave", op)] * is_widened


@pytest.mark.parametrize(
    ("lanes", "element", "warned"),
    [(4, "i8", True), (64, "i8", True), (64, "i16", True), (256, "i8", False), (4, "i32", False)],
)
def test_a_short_ramp_of_narrow_lanes(lanes, element, warned):
    k = Kernel()
    k.store(k.op("vci", k.argument(element), gives=[(lanes, element)]))
    assert warnings(k) == [("ramp-layout", "vci")] * warned
