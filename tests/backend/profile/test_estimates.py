"""The estimates follow from the figures in the rules, on loops whose limit is known."""

import random

import pytest

from ptoas_check import Settings
from ptoas_check.backend.profile import scheduler
from ptoas_check.profiling import profile
from tests.support import changed_rules

REGISTER, MASK, POINTER = "!pto.vreg<64xf32>", "!pto.mask<b32>", "!pto.ptr<f32, ub>"
BARRIER = 'pto.mem_bar "VST_VLD"'


def load(name, at="%at"):
    return f"{name} = pto.vlds %ub[{at}] : {POINTER} -> {REGISTER}"


def store(name, at="%at"):
    return f"pto.vsts {name}, %ub[{at}], %all : {REGISTER}, {POINTER}, {MASK}"


def compute(name, op, *operands):
    types = ", ".join([REGISTER] * len(operands))
    return f"{name} = pto.{op} {', '.join(operands)}, %all : {types}, {MASK} -> {REGISTER}"


def loop(trips, *body, carried="%acc"):
    """`%acc` starts as `%first`, and takes the value of `carried`."""
    return [
        f"%end = arith.constant {trips * 64} : index",
        f"%last = scf.for %at = %c0 to %end step %c64 iter_args(%acc = %first) -> ({REGISTER}) {{",
        *body,
        f"scf.yield {carried} : {REGISTER}",
        "}",
    ]


def program(*body, helpers=""):
    lines = "\n".join(body)
    return f"""module attributes {{pto.target_arch = "a5"}} {{
    func.func @kernel() attributes {{pto.kernel}} {{
      %c0 = arith.constant 0 : index
      %c64 = arith.constant 64 : index
      %zero = arith.constant 0 : i64
      %ub = pto.castptr %zero : i64 -> {POINTER}
      pto.vecscope {{
        %all = pto.pset_b32 "PAT_ALL" : {MASK}
        {load("%first", "%c0")}
        {lines}
      }}
      return
    }}
    {helpers}
    }}"""


def test_one_chain_takes_its_latencies_less_forwarding():
    result = profile(program(compute("%y", "vexp", "%first"), store("%y", "%c0")))
    assert result.vector_cycles == 23 + (9 - 3) + (16 - 2) + 9 + 12
    assert sum(line.cycles for line in result.lines) == result.vector_cycles
    assert (result.unmeasured, [scope[1:] for scope in result.scopes]) == (0, [(7, 1, 64)])


def parallel(op, count, *operands):
    return [load("%x"), *(compute(f"%y{n}", op, *operands) for n in range(count))]


LIMITS = [
    (parallel("vadd", 6, "%x", "%x"), "%acc", 3, "the arithmetic ports"),
    (parallel("vexp", 3, "%x"), "%acc", 6, "the exponential unit"),
    (parallel("vcmax", 7, "%x"), "%acc", 16, "the first arithmetic port"),
    ([load(f"%x{n}") for n in range(8)], "%acc", 4, "the memory ports"),
    ([store("%first")] * 3, "%acc", 3, "the store port"),
    ([compute("%y", "vmul", "%acc", "%acc")], "%y", 8 - 4, "dependences"),
    ([load("%x"), store("%x"), BARRIER], "%acc", (9 - 2) + 9, "barriers"),
]


@pytest.mark.parametrize(("body", "carried", "cycles", "limit"), LIMITS)
@pytest.mark.slow
def test_what_limits_a_loop(body, carried, cycles, limit):
    (timed,) = profile(program(*loop(900, *body, carried=carried))).loops
    assert (timed.iterations, timed.limit) == (900, limit)
    assert timed.cycles / 900 == pytest.approx(cycles, rel=0.03)


def test_the_line_that_holds_the_busy_unit_is_the_hottest():
    text = program(*loop(200, load("%x"), compute("%y", "vexp", "%x"), store("%y")))
    result = profile(text)
    hottest = max(result.lines, key=lambda line: line.cycles)
    assert "vexp" in text.split("\n")[hottest.line - 1]
    assert hottest.instructions == 200
    assert hottest.cycles > 0.8 * result.vector_cycles


def test_a_chain_is_followed_through_calls_and_branches():
    square = f"""func.func private @square(%v: {REGISTER}, %all: {MASK}) -> {REGISTER} {{
      {compute("%y", "vmul", "%v", "%v")}
      return %y : {REGISTER}
    }}"""
    call = f"func.call @square(%s, %all) : ({REGISTER}, {MASK}) -> {REGISTER}"
    body = [
        "%odd = arith.andi %at, %c64 : index",
        "%even = arith.cmpi eq, %odd, %c0 : index",
        f"%s = scf.if %even -> ({REGISTER}) {{",
        *(compute("%e", "vexp", "%acc"), f"scf.yield %e : {REGISTER}"),
        *("} else {", f"scf.yield %acc : {REGISTER}", "}"),
        f"%y = {call}",
    ]
    (timed,) = profile(program(*loop(100, *body, carried="%y"), helpers=square)).loops
    assert timed.cycles == pytest.approx(50 * ((16 - 3) + (8 - 4) + (8 - 3)), rel=0.02)


def test_an_op_without_a_measured_latency_has_its_familys():
    result = profile(program(compute("%y", "vcgmin", "%first"), store("%y", "%c0")))
    assert (result.vector_cycles, result.unmeasured) == (23 + 6 + (13 - 2) + 9 + 12, 0.3333)


def test_an_exact_division_is_a_routine():
    division = compute("%y", "vdiv", "%x", "%x").replace(" :", ' {precision = "exact"} :')
    result = profile(program(*loop(100, load("%x"), division)))
    assert [line.instructions for line in result.lines][-2:] == [100, 2100]
    assert result.loops[0].limit == "the arithmetic ports"
    assert result.loops[0].cycles >= 2100 / 2


@pytest.mark.slow
def test_the_figures_come_from_the_rules(tmp_path):
    text = program(compute("%y", "vexp", "%first"), store("%y", "%c0"))
    slower = changed_rules(
        tmp_path, lambda rules: rules["ops"]["pto.vexp"]["cost"].update(latency=66)
    )
    assert profile(text, settings=Settings(rules=slower)).vector_cycles == 64 + 50


def random_body(choose, values, depth):
    body, values = [], [*values]
    for _ in range(choose.randint(0, 7)):
        name, kind = f"%v{choose.getrandbits(32)}", choose.random()
        if kind < 0.15 and depth < 3:
            inner = random_body(choose, values, depth + 1)
            bound = f"{name}_end = arith.constant {choose.choice([0, 1, 3, 9]) * 64} : index"
            body += [bound, f"scf.for {name} = %c0 to {name}_end step %c64 {{", *inner, "}"]
        elif kind < 0.3:
            body.append(choose.choice([BARRIER, store(choose.choice(values))]))
        else:
            op, arity = choose.choice(
                [("vexp", 1), ("vcadd", 1), ("vadd", 2), ("vdiv", 2), ("", 0)]
            )
            body.append(compute(name, op, *choose.choices(values, k=arity)) if op else load(name))
            values.append(name)
    return body


@pytest.mark.parametrize("seed", range(12))
def test_timing_the_steady_state_gives_what_timing_every_iteration_does(seed, monkeypatch):
    choose = random.Random(seed)
    text = program(*loop(choose.choice([0, 1, 150]), *random_body(choose, ["%first"], 1)))
    steady = profile(text)
    monkeypatch.setattr(scheduler, "_WINDOWS_TO_SETTLE", 10**6)
    whole = profile(text)
    assert steady.vector_cycles == pytest.approx(whole.vector_cycles, rel=0.03)
    assert [line[:3] for line in steady.lines] == [line[:3] for line in whole.lines]
    shares = sum(line.cycles for line in steady.lines)
    assert shares == pytest.approx(steady.vector_cycles, abs=len(steady.lines))


@pytest.mark.slow
def test_a_long_loop_costs_the_scheduler_no_more_than_a_shorter_one(monkeypatch):
    issued, issue = [], scheduler.Schedule._issue
    monkeypatch.setattr(scheduler.Schedule, "_issue", lambda *a: issued.append(a) or issue(*a))
    counts = []
    for trips in (200, 900):
        profile(program(*loop(trips, *parallel("vadd", 6, "%x", "%x"))))
        counts.append(len(issued))
    assert counts[1] == 2 * counts[0]
