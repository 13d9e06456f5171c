"""Results that depend on what nothing wrote are reported, and tails and padding are not."""

import numpy as np
import pytest

from ptoas_check import IllegalKernelError, load_rules, lower, run
from ptoas_check.backend.interpreter.launch import execute
from ptoas_check.catalogue.programs import whole_program
from ptoas_check.running import checked
from ptoas_check.validator.ir import EXTENT
from tests.backend.harness import fault
from tests.backend.interpreter.kernels import (
    FIRST,
    MASK,
    SETTINGS,
    UB,
    VECTOR,
    binary,
    first_lanes,
    load,
    results,
    select,
    splat,
    store,
    whole,
)

CODE = "uninitialised-read"
INTEGERS = "vreg<64xui32>"
#: Of `%v`, 56 lanes are copied in. `%m` has the first `%count` lanes.
TAIL = f"{load('%v')} {first_lanes('%m', '%count')} {first_lanes('%all', '%c64')}"
ONE, ZERO = splat("%one", "%f1"), splat("%zero", "%f0")


def reduction(op, vector="%v", mask="%m"):
    attributes = "{group = 1, reassoc}" if op == "vcadd" else "{group = 1}"
    return (
        f"%r = vmi.{op} {vector}, {mask} {attributes} : {VECTOR}, {MASK} -> vreg<1xf32> "
        f"%s = vmi.vbrc %r : vreg<1xf32> -> {VECTOR} {store('%s')}"
    )


def comparison(relation, mask="%m"):
    return (
        f'%is = vmi.vcmps %v, %f5, {mask} {{cmp = "{relation}"}} : {VECTOR}, f32, {MASK} -> {MASK}'
    )


def with_tail(*body, count=64, **copies):
    return whole(TAIL.replace("%count", f"%c{count}"), *body, **{"copied_in": 224, **copies})


@pytest.fixture(params=["vmi", "lowered"])
def form(request):
    return str if request.param == "vmi" else lambda text: lower(text, settings=SETTINGS)


DECISIVE = {
    "sum": [reduction("vcadd")],
    "maximum": [reduction("vcmax")],
    "minimum": [reduction("vcmin")],
    **{
        relation: [
            ONE,
            ZERO,
            comparison(relation),
            select("%s", "%is", "%one", "%zero"),
            store("%s"),
        ]
        for relation in ("gt", "lt", "eq", "ne")
    },
    "masked store": [ONE, store("%one"), comparison("gt"), store("%one", "%is")],
    "through memory": [
        store("%v", offset="%c64"),
        load("%w", "%b", "%c64"),
        reduction("vcadd", "%w"),
    ],
    "through a loop": [
        f"{ZERO} %t = scf.for %i = %c0 to %c3 step %c1 iter_args(%acc = %zero) -> ({VECTOR}) {{",
        f"{binary('%next', 'vadd', '%acc', '%v')} scf.yield %next : {VECTOR} }}",
        reduction("vcmax", "%t"),
    ],
}


@pytest.mark.parametrize("body", DECISIVE.values(), ids=DECISIVE)
def test_a_tail_that_decides_a_result_stops_the_run_unless_it_is_masked_off(body, form):
    assert fault(results, form(with_tail(*body, count=57))).code == CODE
    assert results(form(with_tail(*body, count=56)))[1] == []


def test_the_message_names_the_load_the_byte_and_the_use():
    error = fault(results, with_tail(reduction("vcadd")))
    assert (error.line, error.message) == (
        FIRST,
        "this reads byte 224 of UB, which nothing has written",
    )
    assert [(label.span.line - FIRST, label.text) for label in error.related] == [
        (1, "the undefined bits go into a reduction here"),
        (2, "the result reaches argument 1 (`%y`) here"),
    ]


def test_padding_that_is_only_moved_is_no_fault(form):
    shuffle = f"%p, %q = vmi.vintlv %v, %v, %all : {VECTOR}, {VECTOR}, {MASK} -> {VECTOR}, {VECTOR}"
    y, warnings = results(form(with_tail(shuffle, store("%q"))))
    assert (np.isnan(y[0, :64]).tolist(), warnings) == ([False] * 48 + [True] * 16, [])


def test_a_copy_of_nothing_but_unwritten_bytes_is_a_warning():
    assert results(whole())[1] == [(CODE, FIRST)]


def test_a_computed_tail_is_a_warning_only_if_it_is_copied_out():
    body = binary("%w", "vmul", "%v", "%v"), store("%w")
    assert results(with_tail(*body))[1] == [(CODE, FIRST)]
    assert results(with_tail(*body, copied_out=224))[1] == []


def test_a_reduction_whose_result_stays_in_ub_is_no_fault(form):
    unused = reduction("vcadd").replace("%b[%c0]", "%b[%c64]")
    assert results(form(with_tail(unused, store("%v"), copied_out=224)))[1] == []


def test_lanes_that_a_choice_drops_are_no_fault(form):
    body = ZERO, binary("%w", "vadd", "%v", "%v"), select("%u", "%m", "%w", "%zero")
    y, warnings = results(form(with_tail(*body, reduction("vcadd", "%u", "%all"), count=56)))
    assert (y[0, 0], warnings) == (112, [])


def test_an_accumulator_in_ub_must_be_cleared():
    body = load("%v"), load("%acc", "%b"), binary("%w", "vadd", "%acc", "%v"), store("%w")
    error = fault(results, whole(*body))
    assert (error.code, error.line) == (CODE, FIRST + 1)
    assert results(whole(ZERO, store("%zero"), *body))[1] == []


def test_an_accumulator_in_a_register_must_be_cleared():
    start = f"%acc = pto.unspecified_value : {VECTOR}"
    text = whole(start, load("%v"), binary("%w", "vadd", "%acc", "%v"), store("%w"))
    error = fault(results, text, settings=SETTINGS._replace(ptoas="next"))
    assert (error.code, error.line) == (CODE, FIRST)
    assert "`%acc` is used before" in error.message


def overrunning(*body, count=64):
    """Runs a kernel that loads 64 written floats from a buffer of 56."""
    loading = f"%buffer = pto.castptr %n0 : i64 -> {UB} {load('%v', '%buffer')}"
    program = checked(whole(f"{loading} {first_lanes('%m', f'%c{count}')}", *body), SETTINGS).kernel
    values = (result for op in program.program.walk() for result in op.results)
    next(value for value in values if value.name == "%buffer").attributes = {EXTENT: 224}
    arguments = list(np.ones((2, 256), np.float32))
    return execute(program, program.entry_function(None), arguments, cores=1).diagnostics


def test_the_bytes_past_a_buffer_are_undefined():
    error = fault(overrunning, reduction("vcadd"))
    assert (error.code, error.line) == (CODE, FIRST)
    assert "byte 224 of UB, outside `%buffer`" in error.message
    (warning,) = overrunning(binary("%w", "vmul", "%v", "%v"), store("%w"))
    assert (warning.code, warning.severity) == (CODE, "warning")
    assert not overrunning(reduction("vcadd"), count=56)
    assert not overrunning(store("%v"))


def test_a_short_copy_spoils_the_rest_of_its_block_unless_it_pads():
    body = [reduction("vcadd")]
    text = with_tail(*body, copied_in=20, count=6)
    error = fault(results, text)
    assert "byte 20 of UB, where a short copy has left arbitrary data" in error.message
    y, warnings = results(with_tail(*body, copied_in=20, count=8, padding="pad(%f5)"))
    assert (y[0, 0], warnings) == (20, [])


SCALAR = f"%s = pto.load_scalar %a[%c60] : {UB} -> f32"
ABOVE = "%is = arith.cmpf ogt, %s, %f1 : f32"
CHOICE = "%t = scf.if %is -> (f32) { scf.yield %f1 : f32 } else { scf.yield %f0 : f32 }"
NUMBER = "%bits = arith.bitcast %s : f32 to i32 %i = arith.index_cast %bits : i32 to index"


@pytest.mark.parametrize(
    "use",
    [
        f"{ABOVE} scf.if %is {{ pto.store_scalar %f1, %b[%c9] : {UB}, f32 }}",
        f"{ABOVE} {CHOICE} pto.store_scalar %t, %b[%c0] : {UB}, f32",
        f"{NUMBER} scf.for %k = %c0 to %i step %c1 {{ scf.yield }}",
        f"{NUMBER} %j = arith.andi %i, %c8 : index {load('%v', offset='%j')}",
        f"{NUMBER} %p = pto.addptr %a, %i : {UB} -> {UB}",
        f"{NUMBER} %is = arith.cmpi eq, %i, %c77 : index %t = arith.select %is, %f1, %f0 : f32 "
        f"pto.store_scalar %t, %b[%c0] : {UB}, f32",
    ],
    ids=["branch", "choice", "trip count", "offset", "pointer", "select"],
)
def test_an_undefined_scalar(use):
    error = fault(results, whole(SCALAR, use, copied_in=224, copied_out=4))
    assert (error.code, error.line) == (CODE, FIRST)


def deciding(*statements):
    """A kernel whose result is chosen by `%is`. The i32 `%bits` and the f32 `%s` are undefined."""
    choice = f"%t = arith.select %is, %f1, %f0 : f32 pto.store_scalar %t, %b[%c0] : {UB}, f32"
    return whole(SCALAR, NUMBER, *statements, choice, copied_in=224, copied_out=4)


def compared(op, operand, relation, limit):
    return deciding(
        f"%k = arith.constant {operand} : i32 %limit = arith.constant {limit} : i32",
        f"%made = arith.{op} %bits, %k : i32 %is = arith.cmpi {relation}, %made, %limit : i32",
    )


NARROW = {
    "sum": compared("addi", 1, "eq", 1024),
    "product": compared("muli", 3, "ne", 12345),
    "minimum": compared("minui", 100, "eq", 5),
    "greatest": compared("xori", 0, "sgt", 2**31 - 2),
    "least": compared("ori", 0, "slt", 1 - 2**31),
    "exponential": deciding("%e = math.exp %s : f32 %is = arith.cmpf oeq, %e, %f77 : f32"),
}


@pytest.mark.parametrize("text", NARROW.values(), ids=NARROW)
def test_a_comparison_that_only_rare_values_turn(text):
    assert fault(results, text).code == CODE


@pytest.mark.parametrize(
    "comparison", [("andi", 63, "ult", 64), ("ori", 1, "ne", 0), ("shli", 4, "ne", 5)], ids=str
)
def test_a_comparison_that_the_defined_bits_decide(comparison):
    y, warnings = results(compared(*comparison))
    assert (y[0, 0], warnings) == (1, [])


def test_a_carry_does_not_reach_the_defined_bits_below():
    text = deciding(
        "%k = arith.constant 16 : i32 %carry = arith.constant 65541 : i32",
        "%high = arith.shli %bits, %k : i32 %sum = arith.addi %high, %carry : i32",
        "%low = arith.shli %sum, %k : i32",
        "%five = arith.constant 327680 : i32 %is = arith.cmpi eq, %low, %five : i32",
    )
    y, warnings = results(text)
    assert (y[0, 0], warnings) == (1, [])


def test_a_branch_that_only_chooses_a_value_may_be_dropped():
    unused = f"pto.store_scalar %t, %b[%c0] : {UB}, f32"
    assert results(whole(SCALAR, ABOVE, CHOICE, unused, copied_in=224, copied_out=0))[1] == []


def test_only_the_cores_that_skip_a_store_have_undefined_bytes():
    def summing(writers):
        return whole(
            f"{load('%v')} %is = arith.cmpi slt, %core, %c{writers} : index",
            f"scf.if %is {{ {store('%v', offset='%c64')} }}",
            f"{load('%w', '%b', '%c64')} {first_lanes('%m', '%c64')} {reduction('vcadd', '%w')}",
        )

    assert results(summing(3), cores=3)[0][:, 0].tolist() == [64] * 3
    assert fault(results, summing(2), cores=3).code == CODE


def gathering(kept, bound):
    return with_tail(
        f"%raw = vmi.vinterpret_cast %v : {VECTOR} -> {INTEGERS} %k = arith.constant {bound} : i32",
        "%bound = builtin.unrealized_conversion_cast %k : i32 to ui32",
        f"%bounds = vmi.vbrc %bound : ui32 -> {INTEGERS}",
        f"%i = vmi.vand %raw, %bounds : {INTEGERS}, {INTEGERS} -> {INTEGERS}",
        f"%g = vmi.vgather %a, %i, %all : {UB}, {INTEGERS}, {MASK} -> {VECTOR}",
        store("%g"),
        copied_out=4 * kept,
    )


def test_a_gather_by_undefined_indices_counts_if_it_is_kept_or_leaves_ub(form):
    assert results(form(gathering(56, bound=7)))[1] == []
    assert fault(results, form(gathering(64, bound=7))).code == CODE
    assert fault(results, form(gathering(56, bound=0x7FFFFF))).code == CODE


def test_an_index_out_of_range_counts_only_in_a_lane_that_is_used():
    def shifted(count):
        return whole(
            f"{load('%v')} {first_lanes('%m', f'%c{count}')} %k = arith.constant 1 : i32",
            "%i = vmi.vci %k : i32 -> vreg<64xi32>",
            f"%next = vmi.vselr %v, %i : {VECTOR}, vreg<64xi32> -> {VECTOR}",
            f"{select('%w', '%m', '%next', '%v')} {store('%w')}",
        )

    y, warnings = results(shifted(63), np.arange(64))
    assert (y[0, :64].tolist(), warnings) == ([*range(1, 64), 63], [])
    error = fault(results, shifted(64))
    assert (error.code, error.line) == ("index-range", FIRST + 2)
    assert "lane 63 has index 64" in error.message


def test_a_comparison_with_an_undefined_scalar_counts():
    text = with_tail(
        f"%u = pto.load_scalar %a[%c60] : {UB} -> f32 {ONE} {ZERO}",
        comparison("eq").replace("%f5", "%u"),
        f"{select('%w', '%is', '%one', '%zero')} {store('%w')}",
        count=56,
    )
    assert fault(results, text).code == CODE


def test_a_setting_or_a_comment_silences_it():
    text = with_tail(reduction("vcadd"))
    assert np.isnan(results(text, settings=SETTINGS._replace(ignore=(CODE,)))[0][0, 0])
    lines = text.splitlines()
    lines[FIRST - 1] += f"  // ptoas-check: ignore[{CODE}]"
    assert results("\n".join(lines), poison=False)[0][0, 0] == 56


def test_the_examples_of_the_rules():
    def example(code, side, dtype="f4", **options):
        text = whole_program(getattr(load_rules().rule(code), side), load_rules())
        return run(
            text, *[np.ones(64, dtype)] * text.count("ptr<", 0, text.index(") {")), **options
        )

    for code, options in ((CODE, {}), ("non-finite", {"trap_nan": True})):
        example(code, "passes", **options)
        with pytest.raises(IllegalKernelError, match=code):
            example(code, "fails", **options)
    example("unspecified-result", "passes", "i4")
    with pytest.warns(UserWarning, match="unspecified-result"):
        example("unspecified-result", "fails", "i4")
