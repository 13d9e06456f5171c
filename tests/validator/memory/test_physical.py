"""The memory checks on physical ops."""

import pytest

from ptoas_check import Settings
from tests.validator.memory.programs import END, at, buffer, findings, loop, only, report

UB = 256 * 1024
POINTER, VECTOR, MASK = "!pto.ptr<f32, ub>", "!pto.vreg<64xf32>", "!pto.mask<b32>"
OVERRUN, UNALIGNED = "out-of-bounds", "unaligned-offset"


def pattern(name):
    return f'%m = pto.pset_b32 "PAT_{name}" : {MASK}'


def first(count):
    constant = f"%count = arith.constant {count} : i32"
    return f"{constant} %m, %rest = pto.plt_b32 %count : i32 -> {MASK}, i32"


def load(pointer, offset=0, dist="NORM"):
    return f'%x = pto.vlds %{pointer}[$({offset})] {{dist = "{dist}"}} : {POINTER} -> {VECTOR}'


def store(pointer, offset=0, dist="NORM_B32"):
    types = f"{VECTOR}, {POINTER}, {MASK}"
    return f'pto.vsts %x, %{pointer}[$({offset})], %m {{dist = "{dist}"}} : {types}'


SOURCE = f"{at('p', 0)} {load('p')}"


def test_every_op_that_takes_a_pointer_says_what_it_does_with_it():
    rules = Settings().load_rules()
    silent = [
        (rule.name, role)
        for rule in map(rules.op, rules.op_names)
        if rule.effects and rule.effects.pipe and not rule.effects.state and not rule.effects.sync
        for role, pattern in rule.common.operands.items()
        if pattern.kind == "ptr" and role not in (*rule.effects.reads, *rule.effects.writes)
        if role not in [access.pointer for access in rule.effects.accesses]
    ]
    assert silent == []


@pytest.mark.parametrize(
    ("mask", "fits"),
    [
        (pattern("VL32"), True),
        (pattern("H"), True),
        (pattern("ALLF"), True),
        (pattern("M4"), False),
        (pattern("ALL"), False),
        (first(32), True),
        (first(33), False),
    ],
)
def test_a_mask_keeps_a_store_inside(mask, fits):
    assert findings(SOURCE, buffer("b", 32), mask, store("b")) == [(OVERRUN, 4)] * (not fits)


@pytest.mark.parametrize(("lanes", "fits"), [(64, True), (128, False)])
def test_a_mask_is_followed_through_a_change_of_granularity(lanes, fits):
    narrow = f'%n = pto.pset_b16 "PAT_VL{lanes}" : !pto.mask<b16>'
    cast = f"{narrow} %m = pto.pbitcast %n : !pto.mask<b16> -> {MASK}"
    found = report(SOURCE, buffer("b", 32), cast, store("b"))
    assert (found.ok, found.unknown_addresses) == (fits, ())


def test_an_interleaving_store_ignores_its_mask():
    types = f"{VECTOR}, {VECTOR}, {POINTER}, index, {MASK}"
    both = f'pto.vstsx2 %x, %x, %b[$(0)], "INTLV_B32", %m : {types}'
    assert findings(SOURCE, buffer("b", 128), pattern("VL8"), both) == []
    assert findings(SOURCE, buffer("b", 120), pattern("VL8"), both) == [(OVERRUN, 4)]


@pytest.mark.parametrize(
    ("dist", "offset", "is_aligned"), [("NORM", 8, True), ("NORM", 4, False), ("BRC_B32", 3, True)]
)
def test_each_mode_of_a_load_has_its_alignment(dist, offset, is_aligned):
    found = findings(at("p", 0), load("p", offset, dist))
    assert found == [(UNALIGNED, 2)] * (not is_aligned)


@pytest.mark.parametrize(
    ("op", "dist", "offset", "code"),
    [
        ("plds", "NORM", 32, None),
        ("plds", "NORM", 8, UNALIGNED),
        ("plds", "US", 16, None),
        ("plds", "NORM", UB, OVERRUN),
        ("pldi", "NORM", 1, None),
        ("pldi", "NORM", UB // 32, OVERRUN),
    ],
)
def test_the_offset_of_a_mask_counts_bytes_or_whole_masks(op, dist, offset, code):
    statement = f'%m = pto.{op} %p[$({offset})], "{dist}" : {POINTER}, index -> {MASK}'
    assert findings(at("p", 0), statement) == [(code, 2)] * bool(code)


def test_the_help_for_rows_that_overlap_names_a_physical_mask():
    body = loop("row", 8), store("b", "row * 32"), END
    found = only(SOURCE, buffer("b", 8, 32), pattern("ALL"), *body)
    assert (found.severity, "`plt_b32` of 32 lanes" in found.help) == ("error", True)


def test_a_scatter_reaches_as_far_as_its_ramp():
    offsets = "!pto.vreg<64xi32>"
    ramp = f"%first = arith.constant 40 : i32 %at = pto.vci %first : i32 -> {offsets}"
    scatter = f"pto.vscatter %x, %b, %at, %m : {VECTOR}, {POINTER}, {offsets}, {MASK}"
    assert findings(SOURCE, buffer("b", 96), ramp, first(56), scatter) == []
    assert findings(SOURCE, buffer("b", 96), ramp, first(57), scatter) == [(OVERRUN, 5)]


@pytest.mark.parametrize(("outer", "fits"), [(2, True), (3, False)])
def test_every_loop_of_a_copy_counts(outer, fits):
    numbers = {0, 1, 2, 3, 256, 1024, 100 * 1024, 200 * 1024}
    constants = " ".join(f"%n{n} = arith.constant {n} : i64" for n in numbers)
    loops = f"loop(%n2, %n256, %n1024) loop(%n{outer}, %n1024, %n204800)"
    types = f"ptr<f32, gm>, {POINTER}{', i64' * 5}{', loop i64, i64, i64' * 2}"
    copy = f"pto.mte_gm_ub %gm, %p, %n0, %n256 nburst(%n1, %n256, %n256) {loops} : {types}"
    found = findings(at("p", 0), constants, copy, arguments="%gm: ptr<f32, gm>")
    assert found == [(OVERRUN, 3)] * (not fits)


def test_buffers_of_a_physical_scope_must_fit_ub():
    buffers = [buffer(name, 96 * 256) for name in "abc"]
    scope = "pto.vecscope {", pattern("ALL"), load("a"), store("b"), store("c"), END
    found = only(*buffers, *scope)
    assert (found.code, found.severity) == ("ub-capacity", "error")
