"""Follows the words of each suggested repair, and requires that the result passes."""

import re

import ml_dtypes
import numpy as np
import pytest

from ptoas_check import load_rules, run
from tests.validator.kernels import Kernel

RULES = load_rules()
# The rules treat the FP8 types alike, so one stands for all.
ELEMENTS = [name for name in RULES.elements if name not in RULES.sets["fp8"][1:]]
VERSIONS = ("0.60", "next", "any")
STEP = re.compile(r'(convert to|view as) ([!\w.]+)(?: \((\w+)="(\w+)"\))?')


def follow(k, lanes, source, help):
    steps, padded = STEP.findall(help), re.search(r"pad to (\d+) lanes", help)
    value = k.load(int(padded[1]) if padded else lanes, source)
    for verb, element, name, mode in steps:
        op, count = "vcvt", value.lanes
        if verb == "view as":
            before, after = (RULES.elements[each]["bits"] for each in (value.element, element))
            op, count = "vinterpret_cast", count * before // after
        value = k.op(op, value, gives=[(count, element)], **({name: mode} if name else {}))
    return value if steps else None


def converted(source, result, lanes=128):
    k = Kernel()
    modes = RULES.conversion("0.60", source, result).saturate
    k.store(k.convert(k.load(lanes, source), result, **({"saturate": modes[0]} if modes else {})))
    return k


def refusals(k, ptoas):
    return [found for found in k.found(ptoas) if RULES.rule(found.code).stage != "hazard"]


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
        ("f16", "bf16", 'convert to f32, then convert to bf16 (saturate="SAT")'),
        (
            "ui32",
            "f32",
            "view as si32 with `vinterpret_cast`, then convert to f32; this can lose range",
        ),
    ],
)
def test_a_route_is_the_shortest_and_says_what_it_loses(source, result, help):
    assert [found.help for found in converted(source, result).found()] == [help]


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


def test_the_repair_of_a_saturating_conversion_to_si8_passes():
    (found,) = converted("si16", "si8").found()
    assert "`vmaxs` and `vmins`" in found.help
    k = Kernel()
    value = k.load(128, "si16")
    for op in ("vmaxs", "vmins"):
        value = k.op(op, value, k.argument("si16"), k.mask(128, 128))
    k.store(k.convert(value, "si8", saturate="NOSAT"))
    assert k.found() == ()


@pytest.mark.parametrize("lanes", [8, 64])
def test_the_repair_of_a_short_broadcast_load_passes(lanes):
    k = Kernel()
    k.store(k.load(lanes, "f16", dist_mode="brc"))
    assert [found.help for found in k.found()] == ["load one lane, and repeat it with `vbrc`"]
    k = Kernel()
    k.store(k.op("vbrc", k.load(1, "f16"), gives=[(lanes, "f16")]))
    assert k.found() == ()


def test_the_repair_of_a_layout_conflict_passes():
    k = Kernel()
    k.store(k.largest(k.load(64, "f32"), mask=k.mask(64, 8)))
    assert k.found() == ()


def test_the_repairs_of_a_reinterpreted_lane_count_pass():
    def view(lanes, result):
        k = Kernel()
        k.store(k.op("vinterpret_cast", k.load(lanes, "f32"), gives=[result]))
        return k.found()

    (found,) = view(8, (32, "si8"))
    assert re.fullmatch(
        r"make the result vreg<8xsi32>, or start from 64 lanes of `%\w+`", found.help
    )
    assert view(8, (8, "si32")) == view(64, (256, "si8")) == ()


def test_the_repair_of_a_reduction_to_an_illegal_lane_count_passes():
    def reduce(group):
        k = Kernel()
        k.store(k.largest(k.load(256, "f16"), group))
        return k.found()

    assert [found.help for found in reduce(16)] == ["use group=8"]
    assert reduce(8) == ()
