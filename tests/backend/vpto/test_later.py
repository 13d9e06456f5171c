"""The ops, forms and addresses that only PTOAS after 0.60 takes."""

import re

import ml_dtypes
import numpy as np
import pytest

from ptoas_check import Settings, lower
from tests.backend.harness import DTYPES, apply, assert_same, kernel, run_lowered

LATER = Settings(ptoas="next")
X = np.arange(1024, dtype=np.float32)


def copy(element, lanes, source="%p[%n]", destination="%q[%k]", offset="index", typed=""):
    pointer, vector = f"ptr<{element}, ub>", f"vreg<{lanes}x{element}>"
    return kernel(
        f"%p: {pointer}, %q: {pointer}, %n: {offset}, %k: {offset}",
        f"%x = vmi.vload {source} : {pointer}{typed} -> {vector}",
        f"vmi.vstore %x, {destination} : {vector}, {pointer}{typed}",
    )


def memory_ops(text, settings):
    return set(
        re.findall(
            r"pto\.(vld\w+|vst\w+|vs[ls]\w+b|vgather2|vscatter)", lower(text, settings=settings)
        )
    )


@pytest.mark.parametrize("settings", [LATER, Settings()], ids=["next", "any"])
@pytest.mark.parametrize(
    ("element", "lanes"), [("f32", 8), ("f32", 64), ("f32", 256), ("f16", 64), ("ui8", 256)]
)
def test_a_load_and_a_store_may_start_at_any_element(element, lanes, settings):
    source = (X % 251).astype(DTYPES[element])
    want = np.zeros_like(source)
    want[13 : 13 + lanes] = source[3 : 3 + lanes]
    got = run_lowered(copy(element, lanes), source, 0 * source, 3, 13, settings=settings)[1]
    assert_same(got, want)


def test_only_an_address_that_may_be_unaligned_costs_more():
    assert memory_ops(copy("f32", 64), LATER) == {"vldas", "vldus", "vstus", "vstas"}
    assert memory_ops(copy("f32", 64), Settings(ptoas="0.60")) == {"vlds", "vsts"}
    assert memory_ops(copy("f32", 64, "%p[%c8]", "%q[%c16]"), LATER) == {"vlds", "vsts"}


@pytest.mark.parametrize("offset", ["i32", "i64"])
def test_an_offset_of_another_type(offset):
    text = copy("f32", 128, offset=offset, typed=f", {offset}")
    assert_same(run_lowered(text, X, 0 * X, 5, 64, settings=LATER)[1][64:192], X[5:133])


def test_later_scalar_ops_are_folded():
    scalars = (
        "%a = pto.constant 4 : index\n%b = pto.muli %n, %a : index\n%d = pto.addi %b, %b : index"
    )
    text = copy("f32", 64, "%p[%d]", "%q[%d]").replace("%x = ", f"{scalars}\n%x = ")
    assert memory_ops(text, LATER) == {"vlds", "vsts"}
    assert_same(run_lowered(text, X, 0 * X, 2, 0, settings=LATER)[1][16:80], X[16:80])


@pytest.mark.parametrize("lanes", [64, 256])
def test_a_block_strided_store_needs_no_mask(lanes):
    text = kernel(
        "%p: ptr<f32, ub>, %q: ptr<f32, ub>, %stride: i16",
        f"%x = vmi.vload %p[%c0] : ptr<f32, ub> -> vreg<{lanes}xf32>",
        f"vmi.vstore %x, %q[%c0], %stride : vreg<{lanes}xf32>, ptr<f32, ub>",
    )
    want = np.zeros((64, 16), np.float32)
    want[: lanes // 8, :8] = X[:lanes].reshape(-1, 8)
    assert_same(run_lowered(text, X, 0 * X, 2, settings=LATER)[1], want.ravel())


@pytest.mark.parametrize(
    ("source", "result", "attributes"),
    [("f16", "f32", ""), ("f32", "bf16", 'saturate = "SAT"'), ("f8E4M3FN", "f16", "")],
)
def test_a_masked_conversion_zeroes_inactive_lanes(source, result, attributes):
    numbers, active = X[:128] % 16, X[:128] % 3 == 0
    operands, results = [(source, numbers), active], [(result, 128)]
    assert_same(apply(run_lowered, "vcvt", operands, results, attributes, LATER), numbers * active)


def test_widening_while_deinterleaving():
    numbers = X[:256].astype(ml_dtypes.bfloat16)
    halves = apply(
        run_lowered, "deinterleave_extf", [("bf16", numbers)], [("f32", 128)] * 2, "", LATER
    )
    assert_same(halves, [numbers[0::2], numbers[1::2]])


def test_an_unspecified_value_may_be_carried():
    text = copy("f32", 128, "%p[%c0]", "%q[%c0]").replace(
        "pto.vmi.vstore %x",
        "%none = pto.unspecified_value : !pto.vmi.vreg<128xf32>\n"
        "%test = arith.cmpi eq, %n, %k : index\n"
        "%y = arith.select %test, %x, %none : !pto.vmi.vreg<128xf32>\n"
        "pto.vmi.vstore %y",
    )
    assert_same(run_lowered(text, X, 0 * X, 1, 1, settings=LATER)[1][:128], X[:128])


@pytest.mark.parametrize(("ptoas", "is_masked"), [("0.60", False), ("any", False), ("next", True)])
def test_an_interleave_zeroes_inactive_lanes_only_later(ptoas, is_masked):
    lhs, rhs, active = X[1:129], -X[1:129], X[:128] < 100
    operands, results = [("f32", lhs), ("f32", rhs), active], [("f32", 128)] * 2
    halves = apply(run_lowered, "vintlv", operands, results, "", Settings(ptoas=ptoas))
    want = np.stack([lhs, rhs], 1).reshape(2, 128)
    assert_same(halves, np.where(active | (not is_masked), want, 0))
