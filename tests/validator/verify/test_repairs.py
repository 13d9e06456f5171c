"""Follows the words of each suggested repair. The result must pass, and give NumPy's numbers."""

import re
from itertools import permutations

import ml_dtypes
import numpy as np
import pytest

from ptoas_check import Settings, load_rules, run
from tests.support import diagnose, kernel
from tests.validator.kernels import Kernel

RULES = load_rules()
# The rules treat the FP8 types alike, so one stands for all.
ELEMENTS = [name for name in RULES.elements if name not in RULES.sets["fp8"][1:]]
VERSIONS = ("0.60", "next", "any")
STEP = re.compile(r"(convert to|view as) ([!\w.]+)(?: \(([^)]*)\))?")
DTYPES = {"f32": "f4", "f16": "f2", "bf16": ml_dtypes.bfloat16, "f8E5M2": ml_dtypes.float8_e5m2}
DTYPES |= {f"{s}i{8 * size}": f"{k}{size}" for s, k in ("si", "uu") for size in (1, 2, 4)}
RANDOM = np.random.default_rng(0)


def modes_in(text):
    return dict(re.findall(r'(\w+)="(\w+)"', text))


def result_of(k, *inputs, dtype, lanes):
    """Runs a kernel that is clean, and whose last argument is its output."""
    assert k.found() == ()
    return run(k.text(), *inputs, np.zeros(lanes, dtype))[-1]


def awkward_numbers(element):
    """Near ties, at the ends of every type's range, and not finite."""
    dtype = np.dtype(DTYPES[element])
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        magnitudes = 2.0 ** RANDOM.uniform(0, limits.bits, 250) * RANDOM.choice([-1, 1], 250)
        numbers = [*magnitudes, 0, 2049, 65519, 2**24 + 2**16 + 1, limits.min, limits.max]
        return np.clip(numbers, limits.min, limits.max).astype(dtype)
    ties = RANDOM.integers(-140, 140, 200) + 0.5 + RANDOM.choice([-1e-3, 0, 1e-3], 200)
    with np.errstate(over="ignore"):
        return np.array([*ties, *RANDOM.normal(0, 1e4, 53), np.inf, -np.inf, np.nan]).astype(dtype)


def cast(numbers, element):
    """Rounds once. An integer result is clamped, and a float one overflows."""
    dtype, exact = np.dtype(DTYPES[element]), numbers.astype("f8")
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return np.clip(np.rint(np.nan_to_num(exact)), limits.min, limits.max).astype(dtype)
    with np.errstate(over="ignore"):
        return exact.astype(dtype)


def follow(k, lanes, source, help):
    help = help.partition("; to work on its value")[0]
    steps, padded = STEP.findall(help), re.search(r"pad to (\d+) lanes", help)
    value = k.load(int(padded[1]) if padded else lanes, source)
    for verb, element, modes in steps:
        op, count = "vcvt", value.lanes
        if verb == "view as":
            before, after = (RULES.elements[each].bits for each in (value.element, element))
            op, count = "vinterpret_cast", count * before // after
        value = k.op(op, value, gives=[(count, element)], **modes_in(modes))
    return value if steps else None


def converted(source, result, lanes=128, saturates=True):
    k = Kernel()
    modes = RULES.conversion("0.60", source, result).saturate
    if modes and not saturates and RULES.elements[result].kind == "float":
        modes = ["NOSAT"]
    k.store(k.convert(k.load(lanes, source), result, **({"saturate": modes[0]} if modes else {})))
    return k


def refusals(k, ptoas):
    return [found for found in k.found(ptoas) if RULES.rule(found.code).stage != "hazard"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("ptoas", "lanes"),
    [("0.60", 8), ("0.60", 64), ("0.60", 128), ("0.60", 256), ("next", 128), ("any", 128)],
)
def test_every_route_between_two_element_types_passes(ptoas, lanes):
    followed = 0
    for source in ELEMENTS:
        for result in ELEMENTS:
            for found in refusals(converted(source, result, lanes), ptoas):
                k = Kernel()
                if value := follow(k, lanes, source, found.help):
                    k.store(value)
                    assert (value.element, k.found(ptoas)) == (result, ()), (source, found.help)
                    followed += 1
    assert followed > 50


@pytest.mark.parametrize("ptoas", VERSIONS)
@pytest.mark.parametrize("op", ["vexp", "vabs", "vnot", "vrelu", "vneg"])
@pytest.mark.slow
def test_every_route_to_an_element_type_of_an_op_passes(op, ptoas):
    followed = 0
    for source in ELEMENTS:
        k = Kernel()
        k.store(k.op(op, k.load(256, source)))
        for found in refusals(k, ptoas):
            k = Kernel()
            if value := follow(k, 256, source, found.help):
                k.store(k.op(op, value))
                assert k.found(ptoas) == (), (source, found.help)
                followed += 1
    assert followed


@pytest.mark.parametrize(
    ("source", "result", "help"),
    [
        ("si16", "f32", "convert to si32, then convert to f32"),
        ("f16", "bf16", 'convert to f32, then convert to bf16 (saturate="NOSAT")'),
        (
            "ui32",
            "f32",
            "view as si32 with `vinterpret_cast`, then convert to f32; this can lose range",
        ),
    ],
)
def test_a_route_is_the_shortest_and_says_what_it_loses(source, result, help):
    assert [found.help for found in converted(source, result).found()] == [help]


@pytest.mark.slow
def test_a_route_that_names_no_loss_gives_the_numbers_of_one_conversion():
    compared = set()
    for source, result in permutations(DTYPES, 2):
        for found in refusals(converted(source, result, 256, saturates=False), "0.60"):
            k = Kernel()
            if "can lose" in found.help or not (value := follow(k, 256, source, found.help)):
                continue
            k.store(value)
            numbers = awkward_numbers(source)
            made = result_of(k, numbers, dtype=DTYPES[result], lanes=256)
            wanted = cast(numbers, result)
            np.testing.assert_array_equal(made.astype("f8"), wanted.astype("f8"), found.help)
            compared.add((source, result))
    assert {("f32", "si8"), ("f16", "bf16"), ("si32", "f16"), ("f32", "ui8")} <= compared


def test_a_route_that_rounds_twice_says_so():
    (found,) = converted("si32", "bf16").found()
    assert found.help.endswith("this can lose precision")


def test_a_route_keeps_the_modes_that_the_author_gave():
    k = Kernel()
    k.store(k.convert(k.load(256, "f32"), "si8", rounding="Z", saturate="SAT"))
    (found,) = k.found()
    k = Kernel()
    k.store(follow(k, 256, "f32", found.help))
    numbers = awkward_numbers("f32")
    made = result_of(k, numbers, dtype="i1", lanes=256)
    assert made.tolist() == cast(np.trunc(numbers), "si8").tolist()


def test_a_float_that_is_shifted_is_offered_as_bits_and_as_a_value():
    def shift(k, value):
        k.store(k.op("vshrs", value, k.number(23, "i16"), k.mask(64, 64)))

    shift(k := Kernel(), k.load(64, "f32"))
    (found,) = k.found()
    bits, value = found.help.split("; to work on its value")
    assert value.endswith("this can lose range, precision, infinities and NaN")
    shift(k := Kernel(), follow(k, 64, "f32", bits))
    numbers = awkward_numbers("f32")[-64:]
    assert (result_of(k, numbers, dtype="i4", lanes=64) == numbers.view("i4") >> 23).all()


def test_of_two_registers_that_disagree_the_narrower_is_converted():
    k = Kernel()
    half, single = k.load(64, "f16"), k.load(64, "f32")
    k.store(k.op("vadd", half, single))
    assert k.found()[0].help == f"for `{half.text}`, first convert to f32"


@pytest.mark.parametrize(("element", "extreme"), [("si8", -128), ("ui8", 255)])
def test_the_type_that_bytes_are_widened_to_holds_their_sum(element, extreme):
    def total(k, value):
        k.store(k.op("vcadd", value, k.mask(256, 256), gives=[(1, value.element)], group=1))

    total(k := Kernel(), k.load(256, element))
    (found,) = k.found()
    wider = re.search(r"to (\w+) with", found.help)[1]
    total(k := Kernel(), k.convert(k.load(256, element), wider))
    numbers = np.full(256, extreme, DTYPES[element])
    assert result_of(k, numbers, dtype=DTYPES[wider], lanes=16)[0] == 256 * extreme


def test_the_route_to_fp4_gives_the_right_numbers():
    (found,) = converted("f32", "!pto.f4E2M1x2", 256).found()
    k = Kernel()
    k.store(follow(k, 256, "f32", found.help))
    numbers = np.random.default_rng(0).integers(-28, 28, 256).astype("f4") / 4
    nibbles = numbers.astype(ml_dtypes.float4_e2m1fn).view("u1")
    _, packed = run(k.text(), numbers, np.zeros(128, "u1"))
    assert packed.tolist() == (nibbles[::2] | nibbles[1::2] << 4).tolist()


@pytest.mark.parametrize("lanes", [3, 16, 32, 96, 200, 512])
def test_the_suggested_lane_count_passes(lanes):
    k = Kernel()
    k.store(k.load(lanes, "f32"))
    suggested = int(re.search(r"(\d+) lanes", k.found()[0].help)[1])
    k = Kernel()
    k.store(k.load(suggested, "f32"), k.mask(suggested, min(lanes, suggested)))
    assert k.found() == ()


def test_the_repair_of_a_saturating_conversion_to_si8_clamps():
    (found,) = converted("si16", "si8").found()
    assert "`vmaxs` and `vmins`" in found.help
    k = Kernel()
    value = k.load(128, "si16")
    for op in ("vmaxs", "vmins"):
        value = k.op(op, value, k.argument("si16"), k.mask(128, 128))
    k.store(k.convert(value, "si8", saturate="NOSAT"))
    numbers = awkward_numbers("si16")[-128:]
    made = result_of(k, numbers, -128, 127, dtype="i1", lanes=128)
    assert made.tolist() == cast(numbers, "si8").tolist()


@pytest.mark.parametrize("lanes", [8, 64])
def test_the_repair_of_a_short_broadcast_load_passes(lanes):
    k = Kernel()
    k.store(k.load(lanes, "f16", dist_mode="brc"))
    assert [found.help for found in k.found()] == ["load one lane, and repeat it with `vbrc`"]
    k = Kernel()
    k.store(k.op("vbrc", k.load(1, "f16"), gives=[(lanes, "f16")]))
    assert k.found() == ()


def test_the_repairs_of_a_reinterpreted_lane_count_pass():
    def view(lanes, result):
        k = Kernel()
        k.store(k.op("vinterpret_cast", k.load(lanes, "f32"), gives=[result]))
        return k.found()

    (found,) = view(8, (32, "si8"))
    assert found.help.startswith("make the result vreg<8xsi32>, and whatever uses it too, or start")
    assert view(8, (8, "si32")) == view(64, (256, "si8")) == ()


@pytest.mark.parametrize(("element", "groups"), [("f32", 16), ("f16", 16), ("f32", 32)])
def test_a_reduction_to_too_many_groups_is_split_into_the_same_computation(element, groups):
    k = Kernel()
    k.store(k.largest(k.load(256, element), groups))
    pieces, lanes, group = map(int, re.findall(r"\d+", k.found()[0].help))
    k = Kernel()
    source, to = k.pointer(element), k.pointer(element)
    for piece in range(pieces):
        value = k.load(lanes, element, source=source, offset=piece * lanes)
        k.store(k.largest(value, group, k.mask(lanes, lanes)), to=to, offset=piece * 16)
    numbers = RANDOM.normal(size=256).astype(DTYPES[element])
    made = result_of(k, numbers, dtype=numbers.dtype, lanes=16 * pieces).reshape(-1, 16)[:, :group]
    assert made.ravel().tolist() == numbers.reshape(groups, -1).max(axis=1).tolist()


def test_groups_that_are_too_short_are_padded_under_a_mask():
    k = Kernel()
    k.store(k.largest(k.load(8, "f32"), 8))
    assert "pad each group to a size that lowers" in k.found()[0].help
    k = Kernel()
    first = k.op("create_group_mask", k.number(1), gives=[(64, "pred")], num_groups=8, group_size=8)
    k.store(k.largest(k.load(64, "f32"), 8, first))
    padded = RANDOM.normal(size=(8, 8)).astype("f4")
    assert result_of(k, padded, dtype="f4", lanes=8).tolist() == padded[:, 0].tolist()


def test_groups_that_do_not_divide_the_lanes_are_padded_to_the_next_count():
    k = Kernel()
    k.store(k.largest(k.load(64, "f32"), 3))
    size, count = k.found()
    assert "pad each one under a mask" in size.help
    groups = int(re.search(r"group=(\d+)", count.help)[1])
    k = Kernel()
    shape = {"num_groups": groups, "group_size": 64 // groups}
    mask = k.op("create_group_mask", k.number(11), gives=[(64, "pred")], **shape)
    k.store(k.largest(k.load(64, "f32"), groups, mask))
    padded = RANDOM.normal(size=(groups, 64 // groups)).astype("f4")
    made = result_of(k, padded, dtype="f4", lanes=8)
    assert made[:3].tolist() == [row[:11].max() for row in padded[:3]]


def test_groups_at_a_stride_that_does_not_lower_are_gathered():
    k = Kernel()
    k.store(k.load(64, "f32", stride=k.number(10), group=8))
    assert k.found()[0].help.endswith("load them with `vgather`")
    k = Kernel()
    source, offsets = k.pointer("f32"), k.load(64, "ui32")
    k.store(k.op("vgather", source, offsets, k.mask(64, 64), gives=[(64, "f32")]))
    rows = RANDOM.normal(size=(8, 10)).astype("f4")
    picks = np.arange(80, dtype="u4").reshape(8, 10)[:, :8].ravel()
    assert result_of(k, rows, picks, dtype="f4", lanes=64).tolist() == rows[:, :8].ravel().tolist()


def test_the_repair_of_a_merging_op_keeps_an_accumulator():
    k = Kernel()
    total, mask = k.load(64, "f32"), k.mask(64, 36)
    k.store(k.op("vadd", total, k.load(64, "f32"), mask, pmode="merge"))
    assert k.found()[0].help.endswith(
        "the result where the mask is on, and the old value elsewhere"
    )
    k = Kernel()
    total, mask = k.load(64, "f32"), k.mask(64, 36)
    k.store(k.op("vsel", mask, k.op("vadd", total, k.load(64, "f32"), mask), total))
    old, added = RANDOM.normal(size=(2, 64)).astype("f4")
    made = result_of(k, old, added, dtype="f4", lanes=64)
    assert made.tolist() == np.where(np.arange(64) < 36, old + added, old).tolist()


def test_the_repair_of_an_ordered_comparison_is_false_for_nan():
    k = Kernel()
    one, other, seed = k.load(64, "f32"), k.load(64, "f32"), k.mask(64, 64)
    masks = [k.op("vcmp", one, other, seed, gives=[(64, "pred")], cmp=cmp) for cmp in ("lt", "gt")]
    k.store(k.op("vsel", k.op("vor", *masks, gives=[(64, "pred")]), one, other))
    left, right = np.tile(np.array([[1, np.nan, 2, 3], [2, 5, 2, np.nan]], "f4"), 16)
    made = result_of(k, left, right, dtype="f4", lanes=64)
    np.testing.assert_array_equal(made, np.where((left < right) | (left > right), left, right))


def scaled(k, op, value, number):
    return k.op(op, value, k.number(f"{number:.9e}", "f32"), k.mask(64, 64))


def ones(k):
    return k.op("vbrc", k.number(1.0, "f32"), gives=[(64, "f32")])


def logistic(k, value):
    return k.op("vdiv", ones(k), scaled(k, "vadds", k.op("vexp", value), 1))


RECIPES = {
    "vrsqrt": (lambda k, x: k.op("vdiv", ones(k), k.op("vsqrt", x)), lambda x: x**-0.5),
    "vrec": (lambda k, x: k.op("vdiv", ones(k), x), np.reciprocal),
    "vexp2": (lambda k, x: k.op("vexp", scaled(k, "vmuls", x, np.log(2))), np.exp2),
    "vlog2": (lambda k, x: scaled(k, "vmuls", k.op("vln", x), 1 / np.log(2)), np.log2),
    "vsigmoid": (lambda k, x: logistic(k, k.op("vneg", x)), lambda x: 1 / (1 + np.exp(-x))),
    "vtanh": (
        lambda k, x: scaled(
            k, "vadds", scaled(k, "vmuls", logistic(k, scaled(k, "vmuls", x, 2)), -2), 1
        ),
        np.tanh,
    ),
    "vfloor": (
        lambda k, x: k.convert(k.convert(x, "si32", rounding="F", saturate="SAT"), "f32"),
        np.floor,
    ),
}


@pytest.mark.parametrize("name", RECIPES)
def test_the_recipe_for_a_missing_op_computes_it(name):
    k = Kernel()
    k.store(k.op(name, k.load(64, "f32")))
    (fault,) = k.found()
    build, wanted = RECIPES[name]
    k = Kernel()
    k.store(build(k, k.load(64, "f32")))
    used = set(re.findall(r"pto\.vmi\.(v\w+) ", k.text())) - {"vload", "vstore", "vbrc"}
    assert used == set(re.findall(r"`(v\w+)`", fault.help)) - {"vbrc"}
    numbers = np.linspace(0.3, 20, 64, dtype="f4")
    made = result_of(k, numbers, dtype="f4", lanes=64)
    np.testing.assert_allclose(made, wanted(numbers.astype("f8")), rtol=2e-6)


def test_padding_a_reduction_under_a_mask_keeps_its_result():
    k = Kernel()
    k.store(k.largest(k.load(48, "f32")))
    lanes = int(re.search(r"load (\d+) lanes", k.found()[0].help)[1])
    k = Kernel()
    k.store(k.largest(k.load(lanes, "f32"), mask=k.mask(lanes, 48)))
    assert result_of(k, np.arange(lanes, dtype="f4"), dtype="f4", lanes=8)[0] == 47


def test_selecting_small_floats_as_integers_keeps_their_bits():
    def select(k, one, other):
        return k.op("vsel", k.mask(256, 100), one, other)

    k = Kernel()
    k.store(select(k, k.load(256, "f8E5M2"), k.load(256, "f8E5M2")))
    assert "view the data as integers of its width" in k.found()[0].help
    k = Kernel()
    views = [k.op("vinterpret_cast", k.load(256, "f8E5M2"), gives=[(256, "ui8")]) for _ in "ab"]
    k.store(k.op("vinterpret_cast", select(k, *views), gives=[(256, "f8E5M2")]))
    bits = np.arange(256, dtype="u1")
    inputs = [codes.view(DTYPES["f8E5M2"]) for codes in (bits, ~bits)]
    made = result_of(k, *inputs, dtype=DTYPES["f8E5M2"], lanes=256)
    assert made.view("u1").tolist() == np.where(bits < 100, bits, ~bits).tolist()


def repaired(faulty, help, repair, *arguments, ptoas="0.60"):
    """The arguments after a run of `repair`, which follows the help that `faulty` gets."""
    assert help in diagnose(kernel(*faulty), ptoas=ptoas)[0].help
    assert diagnose(kernel(*repair), ptoas=ptoas) == ()
    return run(kernel(*repair), *arguments, settings=Settings(ptoas=ptoas))


def test_a_ramp_that_is_subtracted_from_its_base_starts_there():
    v = "vreg<64xf32>"
    repair = [
        "%zero = arith.constant 0.0 : f32",
        f"%up = vci %zero : f32 -> {v}",
        f"%top = vbrc %base : f32 -> {v}",
        f"%y = vsub %top, %up : {v}, {v} -> {v}",
    ]
    faulty = [f'%y = vci %base {{order = "DESC"}} : f32 -> {v}']
    made = repaired(faulty, "subtract that from the base", repair, 2.5, np.zeros(64, "f4"))
    assert made[-1].tolist() == (2.5 - np.arange(64)).tolist()


def test_a_gather_by_elements_replaces_one_by_bytes():
    offsets, types = "vreg<64xui32>", "ptr<f32, ub>, vreg<64xui32>, mask<64xpred> -> vreg<64xf32>"
    repair = [
        "%two = arith.constant 2 : i16",
        f"%elements = vshrs %bytes, %two, %m : {offsets}, i16, mask<64xpred> -> {offsets}",
        f"%y = vgather %p, %elements, %m : {types}",
    ]
    faulty = [f"%y = vgatherb %p, %bytes, %m : {types}"]
    table, picks = RANDOM.normal(size=256).astype("f4"), RANDOM.integers(0, 256, 64)
    arguments = (4 * picks).astype("u4"), table, np.zeros(64, "f4")
    made = repaired(faulty, "divide the offsets by the element's size", repair, *arguments)
    assert made[-1].tolist() == table[picks].tolist()


def test_blocks_added_to_the_offset_replace_a_repeat_stride():
    strides = ["%block = arith.constant 2 : i16", "%repeat = arith.constant 3 : i16"]
    faulty = [*strides, "%y = vload %p[%c0], %block, %repeat : ptr<f32, ub> -> vreg<64xf32>"]
    repair = [*strides, "%y = vload %p[%c24], %block : ptr<f32, ub> -> vreg<64xf32>"]
    table, help = np.arange(256, dtype="f4"), "add the blocks that it skipped to the offset"
    made = repaired(faulty, help, repair, table, np.zeros(64, "f4"), ptoas="next")
    assert made[-1].tolist() == table.reshape(32, 8)[3:19:2].ravel().tolist()
