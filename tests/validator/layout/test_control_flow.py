"""Layouts and masks through loops, branches and calls."""

import pytest

from ptoas_check import Settings, check_text
from tests.validator.kernels import Kernel, Name

CONFLICT = [("layout-conflict", "vcmax")]


def through_loop(k, value):
    return k.loop(lambda _, carried: k.op("vexp", carried), value)


def through_branch(k, value):
    return k.branch(k.argument("i1"), lambda: k.op("vexp", value), value)


def through_nest(k, value):
    return k.loop(lambda _, outer: through_branch(k, through_loop(k, outer)), value)


def through_call(k, value):
    return k.function(lambda argument: k.op("vexp", argument), value)(value)


def through_while(k, value):
    type, again = value.type, k.argument("i1").text
    k.line(f"%last = scf.while (%now = {value.text}) : ({type}) -> {type} {{")
    k.line(f"scf.condition({again}) %now : {type}\n}} do {{\n^bb0(%then: {type}):")
    k.line(f"scf.yield {k.op('vexp', value._replace(text='%then')).text} : {type}\n}}")
    return value._replace(text="%last")


@pytest.mark.parametrize(
    "through", [through_loop, through_branch, through_nest, through_call, through_while]
)
@pytest.mark.parametrize("is_loaded", [True, False])
def test_a_layout_passes_through(through, is_loaded):
    k = Kernel()
    k.store(k.largest(through(k, k.load(8, "f32") if is_loaded else k.repeat(8, "f32"))))
    assert [code for code, _ in k.faults()] == ["layout-conflict"] * is_loaded
    assert not k.report().unchecked


def running_maximum(k, start):
    def body(_, best):
        return k.op("vmax", best, k.largest(k.load(64, "f32")))

    k.store(k.loop(body, start))


def test_an_accumulator_gives_its_layout_to_its_initial_value():
    running_maximum(k := Kernel(), k.load(1, "f32"))
    (found,) = k.found()
    assert (found.code, k.op_at(found.span)) == ("layout-lowering", "vload")
    assert "`num_groups = 1, slots = 1`" in found.message
    assert [k.op_at(label.span) for label in found.related] == ["vcmax"]
    running_maximum(k := Kernel(), k.repeat(1, "f32"))
    assert k.faults() == []


@pytest.mark.parametrize("is_shared", [True, False])
def test_equal_initial_values_tie_two_accumulators(is_shared):
    k = Kernel()
    numbers = (k.number("0.0", "f32"), k.number("0.0" if is_shared else "1.0", "f32"))
    starts = [k.op("vbrc", number, gives=[(8, "f32")]) for number in numbers]

    def body(_, one, other):
        top = k.largest(k.load(64, "f32"), group=8)
        return k.op("vadd", one, top), k.op("vexp", other)

    one, other = k.loop(body, *starts)
    k.store(one)
    k.store(k.largest(other))
    assert [code for code, _ in k.faults()] == ["layout-conflict"] * is_shared


def test_a_function_is_inlined_for_each_call():
    k = Kernel()
    loaded = k.load(8, "f32")
    helper = k.function(lambda argument: k.op("vexp", argument), loaded)
    k.store(helper(loaded))
    k.store(k.largest(helper(k.repeat(8, "f32"))))
    assert k.faults() == []


def test_no_register_can_be_passed_to_a_function_that_is_not_inlined():
    k = Kernel()
    value = k.repeat(64, "f32")
    k.store(k.function(lambda it: k.op("vexp", it), value, "attributes {no_inline}")(value))
    assert k.faults() == [("scope-crossing", "call")]
    assert [k.op_at(each.span) for each in k.report().unchecked] == ["call"]


@pytest.mark.parametrize(
    ("on_function", "on_call", "faults"),
    [("attributes {noinline}", "", []), ("", "{no_inline}", [("scope-crossing", "call")])],
)
def test_only_no_inline_keeps_a_call(on_function, on_call, faults):
    k = Kernel()
    value = k.load(64, "f32")
    k.store(k.function(lambda it: k.op("vexp", it), value, on_function)(value, on_call))
    assert k.faults() == faults


def test_no_register_comes_back_from_a_function_that_is_not_inlined():
    k = Kernel()
    value = k.argument("!pto.vmi.vreg<64xf32>", 64, "f32")
    k.store(k.function(lambda it: k.op("vexp", it), value, "attributes {no_inline}")(value))
    assert k.faults() == [("scope-crossing", "call")]


@pytest.mark.parametrize("is_used", [True, False])
def test_a_function_that_makes_a_signed_scalar_is_not_inlined(is_used):
    k = Kernel()

    def body(argument):
        k.line(f"%one = builtin.unrealized_conversion_cast {k.number(1, 'i32').text} : i32 to si32")
        ones = k.op("vbrc", Name("%one", "si32"), gives=[(64, "si32")])
        return k.op("vadd", argument, ones if is_used else argument)

    value = k.load(64, "si32")
    k.store(k.function(body, value)(value))
    assert k.faults() == [("scope-crossing", "call")] * is_used
    assert all("scalars as arguments" in found.help for found in k.found())


@pytest.mark.parametrize("is_made", [True, False])
def test_a_public_function_returns_no_register_of_its_own(is_made):
    k = Kernel()
    value = k.load(64, "f32")
    helper = k.function(lambda it: k.op("vexp", it) if is_made else it, value, visibility="public")
    k.store(helper(value))
    lines = k.text().split("\n")
    found = [(each.code, lines[each.span.line - 1].split()[0]) for each in k.found()]
    assert found == [("scope-crossing", "return")] * is_made


@pytest.mark.parametrize(("stage", "unchecked"), [("lowering", 1), ("verifier", 0)])
def test_a_fragment_that_returns_a_register_is_unchecked(stage, unchecked):
    k = Kernel()
    k.function(lambda it: k.op("vexp", it), k.load(64, "f32"), visibility="public")
    report = k.report(stage=stage)
    assert (report.diagnostics, len(report.unchecked)) == ((), unchecked)


@pytest.mark.parametrize("is_known", [True, False])
def test_a_seed_whose_count_may_fold_is_unchecked(is_known):
    k = Kernel()
    k.line('%n = "other.count"() : () -> index')
    count = k.arith("addi", Name("%n", "index"), k.number(None) if is_known else 1)
    value = k.convert(k.load(64, "f32"), "f16", saturate="SAT")
    k.store(value, k.compare(value, k.mask(64, count)))
    assert k.faults() == [("layout-lowering", "vcmp")] * is_known
    _, *unchecked = k.report().unchecked  # the first is the count's own op
    assert [k.op_at(each.span) for each in unchecked] == ["vcmp"] * (not is_known)


def test_a_register_that_escapes_is_unchecked():
    k = Kernel()
    k.leak(k.load(64, "f32"))
    assert len(k.report().unchecked) == 1


@pytest.mark.parametrize(("rounds", "faults"), [(0, []), (1, []), (2, CONFLICT)])
def test_code_that_never_runs_has_no_fault(rounds, faults):
    k = Kernel()

    def body(counter, top):
        is_later = k.arith("cmpi sgt,", counter, 0)
        return k.branch(is_later, lambda: k.largest(k.load(8, "f32")), top)

    k.store(k.loop(body, k.repeat(1, "f32"), rounds=rounds))
    assert k.faults() == faults


@pytest.mark.parametrize(("predicate", "faults"), [("sgt", []), ("sge", CONFLICT)])
def test_a_number_that_is_compared_with_itself_decides_the_branch(predicate, faults):
    k = Kernel()
    count = k.number(None)
    holds = k.arith(f"cmpi {predicate},", count, count)
    k.store(k.branch(holds, lambda: k.largest(k.load(8, "f32")), k.repeat(1, "f32")))
    assert k.faults() == faults


@pytest.mark.parametrize(("element", "faults"), [("f16", []), ("f32", ["granularity-conflict"])])
def test_a_carried_mask_has_one_granularity(element, faults):
    k = Kernel()
    first = k.compare(k.load(128, "f16"), k.mask(128, 128))

    def body(_, mask):
        k.store(k.load(128, "f16"), mask)
        return k.compare(k.load(128, element), k.mask(128, 128))

    k.loop(body, first)
    assert [code for code, _ in k.faults()] == faults


def test_one_seed_ties_the_comparisons_that_share_it():
    k = Kernel()
    for element in ("f16", "f32"):
        values = k.load(128, element)
        k.store(values, k.compare(values, k.mask(128, 100)))
    assert k.faults() == [("granularity-conflict", "vcmp")]


def laid_out(source, result):
    source, result = (
        f"!pto.vmi.vreg<256x{element}, #pto.vmi.layout<{layout}>>"
        for element, layout in (("ui8", source), ("ui32", result))
    )
    k = Kernel()
    pointer, offset, to = k.pointer("ui8"), k.number(0).text, k.pointer("ui32")
    k.line(f"%x = pto.vmi.load {pointer.text}[{offset}] : {pointer.type} -> {source}")
    k.line(f"%y = pto.vmi.extui %x : {source} -> {result}")
    k.line(f"pto.vmi.store %y, {to.text}[{offset}] : {result}, {to.type}")
    return k


@pytest.mark.parametrize(
    ("source", "result", "faults"),
    [
        ("contiguous", "deinterleaved = 4", []),
        ("contiguous, lane_stride = 4", "contiguous", []),
        ("contiguous, lane_stride = 2", "deinterleaved = 2", [("layout-lowering", "extui")]),
    ],
)
def test_written_layouts_and_legacy_ops_are_analysed(source, result, faults):
    assert laid_out(source, result).faults() == faults
    assert not laid_out(source, result).report().unchecked


def test_a_diamond_of_rematerialised_ops_stays_linear():
    k = Kernel()
    value = k.load(128, "f32")
    k.store(k.largest(value, group=8))
    for _ in range(200):
        value = k.op("vadd", k.op("vexp", value), k.op("vsqrt", value))
    k.store(k.largest(value, group=2))
    assert k.faults() == []


def unread_accumulator(k, value):
    k.loop(lambda _, total: k.op("vadd", total, value), k.load(64, "f32"))


def unread_argument(k, value):
    ones = k.function(lambda _: k.op("vbrc", k.number(1.0, "f32"), gives=[(64, "f32")]), value)
    k.store(ones(value))


def folded_select(k, value):
    holds, other = k.arith("cmpi eq,", 0, 1), k.load(64, "f32")
    k.line(f"%chosen = arith.select {holds.text}, {value.text}, {other.text} : {value.type}")
    k.store(value._replace(text="%chosen"))


def folded_branch(k, value):
    k.store(k.branch(k.arith("cmpi eq,", 0, 1), lambda: k.op("vexp", value), k.load(64, "f32")))


@pytest.mark.parametrize(
    ("use", "severity"),
    [
        (Kernel.store, "error"),
        (Kernel.leak, "error"),
        (unread_accumulator, "warning"),
        (unread_argument, "warning"),
        (folded_branch, "warning"),
        (folded_select, "warning"),
    ],
)
def test_an_op_that_does_not_lower_is_an_error_only_if_it_remains(use, severity):
    k = Kernel()
    use(k, k.load(64, "f32", stride=k.number(16), group=8))
    assert [(found.code, found.severity) for found in k.found()] == [("group-lowering", severity)]


@pytest.mark.parametrize(
    "count",
    [
        lambda k, n, carried: carried,
        lambda k, n, carried: k.arith("minsi", k.arith("subi", n, carried), 64),
        lambda k, n, carried: k.arith("remsi", n, 64),
    ],
)
def test_a_seed_whose_count_cannot_fold_is_followed(count):
    k = Kernel()
    n = k.number(None)

    def body(_, carried):
        x = k.load(64, "f16")
        keep = k.compare(x, k.mask(64, count(k, n, carried)))
        k.store(k.op("vsel", keep, x, k.op("vneg", x)))
        return k.arith("subi", carried, 64)

    k.loop(body, k.number(640))
    assert [code for code, _ in k.faults()] == ["layout-lowering"]
    assert k.report().unchecked == ()


@pytest.mark.parametrize("is_stored", [True, False])
def test_an_op_that_only_a_dead_loop_uses_need_not_lower(is_stored):
    k = Kernel()
    wide, every = k.convert(k.load(128, "f8E4M3FN"), "f32"), k.mask(128, 128)

    def body(_, best):
        k.op("vdintlv", k.load(128, "f32"), wide, every, gives=[(128, "f32")] * 2)
        return k.op("vmax", best, k.largest(wide, 8, every))

    result = k.loop(body, k.repeat(8, "f32"))
    if is_stored:
        k.store(result)
    assert k.faults() == [("layout-lowering", "vcvt")] * is_stored


@pytest.mark.parametrize("is_called", [True, False])
@pytest.mark.parametrize("code", ["layout-conflict", "conversion-lowering", "out-of-bounds"])
def test_a_private_function_that_nothing_calls_gets_only_warnings(code, is_called):
    k = Kernel()

    def body(argument):
        def at(address, element):
            name = Name(f"%{element}_{address}", f"!pto.ptr<{element}, ub>")
            k.line(
                f"{name.text} = pto.castptr {k.number(address, 'i64').text} : i64 -> {name.type}"
            )
            return name

        if code == "layout-conflict":
            value = k.largest(k.load(8, "f32", source=at(0, "f32")), mask=k.mask(8, 8))
        elif code == "conversion-lowering":
            value = k.convert(k.load(128, "si32", source=at(0, "si32")), "f16")
        else:
            value = k.load(64, "f32", source=at(1 << 18, "f32"))
        k.store(value, to=at(4096, value.element))
        return argument

    call = k.function(body, start := k.repeat(64, "f32"))
    k.store(call(start) if is_called else start)
    found = [(each.code, each.severity) for each in k.found()]
    assert found == [(code, "error" if is_called else "warning")]


@pytest.mark.slow
def test_calls_beyond_a_linear_budget_are_counted():
    functions = [
        f"func.func {'private' * (n < 29)} @f{n}(%p: !pto.ptr<f32, ub>) {{\n"
        + f"func.call @f{n - 1}(%p) : (!pto.ptr<f32, ub>) -> ()\n" * 2 * (n > 0)
        + "%c = arith.constant 0 : index\n"
        "%x = pto.vmi.vload %p[%c] : !pto.ptr<f32, ub> -> !pto.vmi.vreg<64xf32>\nreturn\n}"
        for n in range(30)
    ]
    report = check_text("\n".join(functions), settings=Settings(ptoas="0.60"))
    assert report.ok
    assert {"too many calls" in place.reason for place in report.unchecked} == {True}
