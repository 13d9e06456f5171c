"""The ops on registers against NumPy, as VMI and after lowering."""

import numpy as np
import pytest

from ptoas_check import Settings
from tests.backend.harness import DTYPES, SETTINGS, apply, assert_same, run_vmi

NEXT = Settings(ptoas="next")
SHAPES = [("f32", 256), ("f16", 64), ("bf16", 128), ("si32", 8), ("ui16", 256), ("si8", 1)]


def data(element, lanes, seed=0):
    rng = np.random.default_rng(seed)
    values = rng.normal(0, 9, lanes) if "f" in element else rng.integers(-(1 << 31), 1 << 31, lanes)
    return values.astype(DTYPES[element])


def some(lanes):
    return np.random.default_rng(lanes).random(lanes) < 0.7


@pytest.mark.parametrize(("element", "lanes"), SHAPES)
@pytest.mark.parametrize(
    ("name", "reference"),
    [("vadd", np.add), ("vsub", np.subtract), ("vmax", np.maximum), ("vmin", np.minimum)],
)
def test_a_mask_zeroes_inactive_lanes(run, name, reference, element, lanes):
    a, b, mask = data(element, lanes), data(element, lanes, 1), some(lanes)
    got = apply(run, name, [(element, a), (element, b), mask], [(element, lanes)])
    assert_same(got, np.where(mask, reference(a, b).astype(float), 0))


@pytest.mark.parametrize(
    ("name", "element", "reference"),
    [
        ("vmul", "bf16", np.multiply),
        ("vmul", "si32", np.multiply),
        ("vdiv", "f32", np.divide),
        ("vand", "ui8", np.bitwise_and),
        ("vor", "si16", np.bitwise_or),
        ("vxor", "i32", np.bitwise_xor),
        ("vmax", "i16", np.maximum),
        ("vprelu", "f16", lambda x, slope: np.where(x > 0, x, x * slope)),
    ],
)
def test_binary(run, name, element, reference):
    a, b, mask = data(element, 128), data(element, 128, 1), np.ones(128, bool)
    got = apply(run, name, [(element, a), (element, b), mask], [(element, 128)])
    assert_same(got, reference(a, b))


@pytest.mark.parametrize(
    ("name", "element", "reference"),
    [
        ("vneg", "f16", np.negative),
        ("vneg", "ui8", np.negative),
        ("vabs", "bf16", np.abs),
        ("vabs", "si16", np.abs),
        ("vnot", "ui32", np.invert),
        ("vrelu", "si32", lambda x: np.maximum(x, 0)),
        ("vsqrt", "f32", np.sqrt),
        ("vexp", "f32", lambda x: np.exp(x.astype(float)).astype(np.float32)),
        ("vln", "f16", lambda x: np.log(x.astype(float)).astype(np.float16)),
    ],
)
def test_unary(run, name, element, reference):
    x = data(element, 256)
    with np.errstate(invalid="ignore"):
        assert_same(apply(run, name, [(element, x)], [(element, 256)]), reference(x))


@pytest.mark.parametrize(
    ("name", "element", "scalar", "reference"),
    [
        ("vadds", "si8", -3, np.add),
        ("vmuls", "f16", 0.5, np.multiply),
        ("vmaxs", "i32", 1 << 31, np.maximum),
        ("vmins", "f32", 1.5, np.minimum),
        ("vlrelu", "f32", 0.25, lambda x, slope: np.where(x > 0, x, x * slope)),
    ],
)
def test_with_a_scalar(run, name, element, scalar, reference):
    x, mask = data(element, 128), some(128)
    got = apply(run, name, [(element, x), (element, scalar), mask], [(element, 128)])
    assert_same(got, np.where(mask, reference(x, x.dtype.type(scalar)), 0))


@pytest.mark.parametrize("element", ["si8", "ui16", "si32", "i32"])
@pytest.mark.parametrize(("name", "reference"), [("vshl", np.left_shift), ("vshr", np.right_shift)])
def test_only_signed_lanes_shift_their_sign_in(run, name, reference, element):
    x, result = data(element, 64), [(element, 64)]
    counts = (np.arange(64) % 8).astype(x.dtype)
    assert_same(apply(run, name, [(element, x), (element, counts)], result), reference(x, counts))
    got = apply(run, f"{name}s", [(element, x), ("i16", 3), np.ones(64, bool)], result)
    assert_same(got, reference(x, 3))


def test_parametric_relu_follows_its_formula_on_zeros_and_infinities(run):
    operands = [("bf16", [-0.0, 1, -2, 3]), ("bf16", [1, np.inf, 0.5, 2]), np.ones(4, bool)]
    assert_same(apply(run, "vprelu", operands, [("bf16", 4)]), [0, np.nan, -1, 3])


def test_multiply_add_rounds_once(run):
    """(1 + e)(1 - e) - 1 is -e², and would be 0 if the product were rounded."""
    e, mask, result = 2.0**-20, np.array([True, False]), [("f32", 2)]
    total, a, b = (("f32", [value] * 2) for value in (-1, 1 + e, 1 - e))
    assert_same(apply(run, "vmula", [total, a, b, mask], result), [-e * e, 0])
    assert_same(apply(run, "vaxpy", [a, total, ("f32", 1 - e), mask], result), [-e * e, 0])


@pytest.mark.parametrize("element", ["f16", "f32"])
def test_exponential_of_a_difference(run, element):
    x, top, mask = data(element, 256), data(element, 256, 1), some(256)
    got = apply(run, "vexpdif", [(element, x), (element, top), mask], [("f32", 256)])
    np.testing.assert_allclose(got, np.exp(x.astype(float) - top) * mask, rtol=1e-5)


@pytest.mark.parametrize(("element", "view"), [("ui32", np.uint32), ("i32", np.int32)])
def test_wide_product(run, element, view):
    a, b = data(element, 128), data(element, 128, 1)
    operands = [(element, a), (element, b), np.ones(128, bool)]
    low, high = apply(run, "vmull", operands, [(element, 128)] * 2)
    want = [
        x * y % (1 << 64) for x, y in zip(a.view(view).tolist(), b.view(view).tolist(), strict=True)
    ]
    assert (high.astype(object) * (1 << 32) + low).tolist() == want


def test_carries(run):
    a, b, carry, mask = data("ui32", 128), data("ui32", 128, 1), some(128)[::-1], some(128)
    operands, results = [("ui32", a), ("ui32", b)], [("ui32", 128), ("pred", 128)]
    wide = a.astype(np.int64)
    for name, carries, exact, settings in [
        ("vaddc", [], wide + b, Settings()),
        ("vaddcs", [carry], wide + b + carry, Settings()),
        ("vsubc", [], wide - b + (1 << 32), NEXT),
    ]:
        total, out = apply(run, name, [*operands, *carries, mask], results, settings=settings)
        assert_same(total, exact % (1 << 32) * mask)
        assert_same(out, (exact >> 32) * mask)


@pytest.mark.parametrize(
    ("relation", "want"),
    [
        ("eq", "0100"),
        ("ne", "1011"),
        ("one", "1010"),
        ("lt", "1000"),
        ("ole", "1100"),
        ("ge", "0110"),
    ],
)
def test_comparisons_with_a_nan(run, relation, want):
    operands = [("f16", [0, 1, 2, np.nan]), ("f16", [1] * 4), np.ones(4, bool)]
    got = apply(run, "vcmp", operands, [("pred", 4)], f'cmp = "{relation}"')
    assert "".join(map(str, got)) == want


@pytest.mark.parametrize(("element", "want"), [("si32", 1), ("ui32", 0), ("i32", 0)])
def test_signless_lanes_compare_as_unsigned(run, element, want):
    operands = [(element, [-1]), (element, 1), np.ones(1, bool)]
    assert apply(run, "vcmps", operands, [("pred", 1)], 'cmp = "lt"') == [want]


@pytest.mark.parametrize(("element", "lanes"), SHAPES)
def test_select_and_interleave(run, element, lanes):
    a, b, mask = data(element, lanes), data(element, lanes, 1), some(lanes)
    both, pair = [(element, a), (element, b)], [(element, lanes)] * 2
    assert_same(apply(run, "vsel", [mask, *both], pair[:1]), np.where(mask, a, b))
    assert_same(np.concatenate(apply(run, "vintlv", [*both, mask], pair)), np.c_[a, b].ravel())
    assert_same(apply(run, "vdintlv", [*both, mask], pair), np.r_[a, b].reshape(-1, 2).T)


@pytest.mark.parametrize(("element", "lanes"), SHAPES)
def test_permutation(run, element, lanes):
    x, indices = data(element, lanes), np.random.default_rng(2).integers(0, lanes, 128)
    operands = [(element, x), (f"ui{8 * x.itemsize}", indices)]
    assert_same(apply(run, "vselr", operands, [(element, 128)]), x[indices])


@pytest.mark.slow
@pytest.mark.parametrize("groups", [1, 2, 8])
@pytest.mark.parametrize("lanes", [8, 64, 256])
@pytest.mark.parametrize("element", ["f32", "f16", "si16", "ui8"])
def test_reductions(run, element, lanes, groups):
    # Small whole numbers, so that the order of a sum does not show.
    x, mask = np.random.default_rng(3).integers(-9, 9, lanes).astype(DTYPES[element]), some(lanes)
    least, most = (
        (-np.inf, np.inf) if "f" in element else (np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
    )
    rows, active = x.reshape(groups, -1), mask.reshape(groups, -1)
    for name, want in {
        "vcadd": rows.sum(1, x.dtype, where=active),
        "vcmax": rows.max(1, initial=least, where=active),
        "vcmin": rows.min(1, initial=most, where=active),
    }.items():
        got = apply(
            run, name, [(element, x), mask], [(element, groups)], f"group = {groups}, reassoc"
        )
        assert_same(got, want)


@pytest.mark.parametrize("bins", [128, 256])
def test_histograms(run, bins):
    totals, x, mask = data("ui16", bins), data("ui8", 256), some(256)
    counts = np.histogram(x[mask], np.arange(257))[0][:bins]
    operands = [("ui16", totals), ("ui8", x), mask]
    for name, added in (("vdhist", counts), ("vchist", counts.cumsum())):
        assert_same(apply(run, name, operands, [("ui16", bins)]), (totals + added) % 65536)


@pytest.mark.parametrize("groups", [1, 2, 8])
@pytest.mark.parametrize(("element", "lanes"), [("f32", 256), ("f16", 8), ("si8", 64)])
def test_broadcasts_and_ramps(run, element, lanes, groups):
    slots, size, result = data(element, groups), lanes // groups, [(element, lanes)]
    got = apply(run, "vbrc", [(element, slots)], result, f"group = {groups}")
    assert_same(got, np.repeat(slots, size))
    for order, step in (("ASC", 1), ("DESC", -1)):
        got = apply(run, "vci", [(element, 5)], result, f'group = {groups}, order = "{order}"')
        assert_same(got, np.tile(5 + step * np.arange(size), groups))


@pytest.mark.parametrize("element", ["f8E4M3FN", "f8E5M2"])
def test_broadcasting_a_byte_float(run, element):
    assert_same(apply(run, "vbrc", [(element, -1.5)], [(element, 64)]), [-1.5] * 64)


@pytest.mark.parametrize("count", [-1, 0, 5, 70, 1 << 40])
def test_masks(run, count):
    lanes, result = np.arange(256), [("pred", 256)]
    assert_same(apply(run, "create_mask", [("index", count)], result), lanes < count)
    shape = "num_groups = 8, group_size = 32"
    assert_same(
        apply(run, "create_group_mask", [("index", count)], result, shape), lanes % 32 < count
    )


def test_logic_on_masks(run):
    a, b, result = some(128), some(128)[::-1], [("pred", 128)]
    for name, want in {"vand": a & b, "vor": a | b, "vxor": a ^ b}.items():
        assert_same(apply(run, name, [a, b], result), want)
    assert_same(apply(run, "vnot", [a], result), ~a)


def test_views_of_the_same_bits(run):
    x = data("ui32", 128)
    assert_same(apply(run, "vinterpret_cast", [("ui32", x)], [("si16", 256)]), x.view(np.int16))
    low, high = apply(run, "vunzip", [("ui32", x)], [("ui16", 128)] * 2, settings=NEXT)
    assert_same([low, high], [x % 65536, x >> 16])
    assert_same(
        apply(run, "vzip", [("ui16", low), ("ui16", high)], [("ui32", 128)], settings=NEXT), x
    )


def test_legacy_ops(run):
    x, result = data("si16", 64), [("si16", 64)]
    assert_same(apply(run, "extsi", [("si16", x)], [("si32", 64)]), x)
    assert_same(apply(run, "shrsi", [("si16", x), ("si16", [2] * 64)], result), x >> 2)
    a, b, c = (("f32", [value]) for value in (2, 3, 4))
    assert_same(apply(run, "fma", [a, b, c], [("f32", 1)]), [10])


def test_legacy_compaction():
    mask = np.array([False, True, False, True])
    assert_same(
        apply(run_vmi, "compress", [("f32", [1, 2, 3, 4]), mask], [("f32", 4)]), [2, 4, 0, 0]
    )
    assert_same(apply(run_vmi, "active_prefix_index", [mask], [("i32", 4)]), [0, 0, 1, 1])


@pytest.mark.parametrize(("ptoas", "kept"), [("0.60", 64), ("any", 64), ("next", 10)])
def test_only_later_versions_mask_an_interleave(ptoas, kept):
    ones, results = ("f32", np.ones(64)), [("f32", 64)] * 2
    settings = SETTINGS._replace(ptoas=ptoas)
    halves = apply(run_vmi, "vintlv", [ones, ones, np.arange(64) < 10], results, settings=settings)
    assert [half.sum() for half in halves] == [kept, kept]
