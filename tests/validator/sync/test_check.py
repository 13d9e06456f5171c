"""Races and hangs that the static check finds in IR, and those that it must not."""

import pytest

from ptoas_check.validator.sync.engine import Engine
from tests.validator.memory import programs as memory
from tests.validator.sync.programs import (
    ALL,
    END,
    branch,
    check,
    compute,
    copy_in,
    copy_out,
    findings,
    kernel,
    lock,
    loop,
    only,
    pair,
    peek,
    pipeline,
    post,
    wait,
    without,
)

RACE, WAIT, SET = "pipe-race", "unmatched-wait", "unmatched-set"
#: The first and the third quarter of 512 bytes.
GAPPED = "%w128 nburst(%w2, %w256, %w256)"


def unchecked(*statements, **options):
    report = check(kernel(*statements, **options))
    assert report.diagnostics == ()
    return sorted({place.span.line for place in report.unchecked})


CLEAN = {
    "flags": [copy_in(), pair("MTE2_V"), compute(), pair("V_MTE3"), copy_out()],
    "barrier": [copy_in(), ALL, compute(), ALL, copy_out()],
    "chain": [copy_in(), pair("MTE2_V"), pair("V_MTE3"), copy_out(source="x")],
    "other slot": [copy_in(0), pair("MTE2_V"), copy_in(1), compute(0)],
    "two copies in": [copy_in(), copy_in()],
    "two copies out": [copy_out(), "pto.barrier <PIPE_MTE3>", copy_out()],
    "between bursts": [copy_in(bursts=GAPPED), peek(32)],
    "scalar in a scope": [copy_in(), pair("MTE2_V"), f"pto.vecscope {{ {peek()} }}"],
    "locks": [
        lock("get", "MTE2"),
        copy_in(),
        lock("rls", "MTE2"),
        lock("get", "V"),
        compute(),
        lock("rls", "V"),
    ],
    "lock as a flag": [
        copy_in(),
        lock("get", "MTE2", mode=1),
        lock("rls", "MTE2", mode=1),
        lock("get", "V"),
        lock("rls", "V"),
        compute(),
    ],
    "one argument twice": [
        branch("k == 7"),
        copy_in(),
        post("MTE2_V"),
        END,
        branch("k == 7"),
        wait("MTE2_V"),
        compute(),
        END,
    ],
    "guards across iterations": [
        *(loop("i", "n"), branch("1 < i"), wait("V_MTE2", "i % 2"), END, copy_in("i % 2", "i")),
        *(pair("MTE2_V"), compute("i % 2"), branch("i + 2 < n"), post("V_MTE2", "i % 2"), END, END),
    ],
    **{
        f"{slots} slots, {count}": without(pipeline(count, slots))
        for slots in (1, 2, 3)
        for count in (5, "n", "n // 4096", 10**9)
    },
}


@pytest.mark.parametrize("name", CLEAN)
def test_a_correct_kernel_is_clean_and_fully_checked(name):
    assert unchecked(*CLEAN[name]) == []


ERRORS = {
    "read after write": ([copy_in(), compute()], RACE, 2),
    "write after read": ([compute(), copy_in()], RACE, 2),
    "write after write": ([compute(), copy_in(to="y")], RACE, 2),
    "two copies out": ([copy_out(), copy_out(1)], RACE, 2),
    "read back from GM": ([copy_out(), copy_in(source="out")], RACE, 2),
    "in a later burst": ([copy_in(bursts=GAPPED), peek(64)], RACE, 2),
    "set too early": ([post("MTE2_V"), copy_in(), wait("MTE2_V"), compute()], RACE, 4),
    "wrong direction": ([copy_in(), pair("V_MTE2"), compute()], RACE, 3),
    "other lock": (
        [lock("get", "MTE2"), copy_in(), lock("rls", "MTE2"), lock("get", "V", 1), compute()],
        RACE,
        5,
    ),
    "lock that does not wait": (
        [copy_in(), lock("rls", "MTE2"), lock("get", "V", mode=1), compute()],
        RACE,
        4,
    ),
    "no set": ([copy_in(), wait("MTE2_V"), compute()], WAIT, 2),
    "cycle": ([wait("V_MTE2"), post("MTE2_V"), wait("MTE2_V"), post("V_MTE2")], WAIT, 1),
    "set after a barrier": ([wait("MTE2_V"), ALL, post("MTE2_V")], WAIT, 1),
    "set twice": ([post("MTE2_V"), post("MTE2_V"), wait("MTE2_V"), wait("MTE2_V")], SET, 2),
    "left set": ([pair("MTE2_V"), post("MTE2_V"), ALL], SET, 2),
    "computed id": ([loop("i", 9), pair("MTE2_V", "i"), END], "attribute-value", 2),
    "not primed or drained": (without(pipeline("n"), "prime in", "drain in"), WAIT, 4),
    "not drained": (without(pipeline(10**9), "drain out"), SET, 14),
    "no wait": (without(pipeline("n"), "wait full"), RACE, 9),
    "no flag back": (
        without(pipeline(4), "prime in", "wait free", "set free", "drain in"),
        RACE,
        5,
    ),
    "one iteration of many": (
        [loop("i", 2000), branch("i == 1234"), wait("MTE2_V"), END, END],
        WAIT,
        3,
    ),
    "a long period": ([loop("i", 2000), branch("i % 100 == 57"), post("MTE2_V"), END, END], SET, 3),
    "a quotient": ([loop("i", 2000), branch("i // 100 == 7"), wait("MTE2_V"), END, END], WAIT, 3),
}


@pytest.mark.parametrize("name", ERRORS)
def test_one_mistake_gives_one_error(name):
    statements, code, line = ERRORS[name]
    assert findings(*statements) == [("error", code, line)]


@pytest.mark.parametrize(
    ("statements", "code"),
    [
        ([copy_in(), pair("MTE2_S"), compute()], RACE),
        ([copy_in(), "pto.barrier <PIPE_MTE2>", compute()], RACE),
        ([peek(), "", copy_in()], RACE),
        ([copy_in(), "", wait("MTE2_V"), post("MTE2_V"), compute()], WAIT),
        ([lock("get", "V"), "", lock("get", "V"), lock("rls", "V")], WAIT),
        (["", "", lock("get", "V")], SET),
    ],
    ids=[
        "wait of S",
        "barrier of one pipe",
        "scalar load",
        "wait first",
        "nested lock",
        "lock kept",
    ],
)
def test_what_the_sources_leave_open_is_a_warning(statements, code):
    assert findings(*statements) == [("warning", code, 3)]


def test_a_race_shows_both_accesses_the_buffer_and_the_iterations():
    found = only(*without(pipeline(4), "prime in", "wait free", "set free", "drain in"))
    assert found.message == (
        "the copy on MTE2 in the 3rd iteration may overwrite byte 0 of `%x` "
        "before the load on V has read it"
    )
    assert [(it.span.line, it.text) for it in found.related] == [
        (9, "read here in the 1st iteration")
    ]


@pytest.mark.parametrize(("count", "value"), [("n", 3), ("n // 1024", 3072)])
def test_a_fault_that_needs_a_count_is_a_warning_that_names_it(count, value):
    found = only(*without(pipeline(count), "prime in", "wait free", "set free", "drain in"))
    assert found.severity == "warning"
    assert found.message.endswith(f"when `%n` is {value}")


def test_a_loop_may_not_run_at_all():
    found = only(copy_in(), loop("i", "n"), pair("MTE2_V"), END, compute())
    assert (found.severity, found.line) == ("warning", 5)
    assert found.message.endswith("when `%n` is 0")


def test_a_computed_id_is_shown_with_its_iteration():
    message = only(loop("i", 4), pair("MTE2_V", "i + 6"), END).message
    assert "8 for its id in the 3rd iteration" in message


def test_a_carried_slot_is_followed():
    def statements(following):
        head = "%last = scf.for %i = $(0) to $(100) step $(1) iter_args(%slot = $(0)) -> (index) {"
        body = (
            wait("V_MTE2", "slot"),
            post("V_MTE2", following),
            f"scf.yield $({following}) : index",
        )
        return post("V_MTE2"), head, *body, END, wait("V_MTE2", "last")

    assert unchecked(*statements("1 - slot")) == []
    assert findings(*statements("slot + 1")) == [("error", "attribute-value", 3)]


def test_flags_in_a_helper_are_followed():
    helper = "func.func private @ready(%id: index) {", post("MTE2_V", "id"), "return }"
    call = "func.call @ready($({})) : (index) -> ()".format
    assert unchecked(copy_in(), call(3), wait("MTE2_V", 3), compute(), more=helper) == []
    assert findings(copy_in(), call(2), wait("MTE2_V", 3), compute(), more=helper) == [
        ("error", WAIT, 3)
    ]


def test_a_while_loop_is_followed():
    head = "%r = scf.while (%a = $(0)) : (index) -> index {", "scf.condition($(a < 3)) %a : index"
    body = "} do { ^bb0(%b: index):", post("MTE2_V"), "scf.yield $(b + 1) : index", END
    assert findings(*head, *body) == [("error", SET, 4)]


def test_the_middle_of_a_vector_loop_counts():
    scope = (
        memory.SCOPE,
        memory.ones("v"),
        loop("j", 40),
        memory.store("v", "x", "j * 128"),
        END,
        END,
    )
    assert findings(*scope, copy_in(40)) == [("error", "pipe-race", 7)]
    assert unchecked(*scope, copy_in(41)) == []


@pytest.mark.parametrize(("active", "races"), [(32, False), (33, True)])
def test_the_tail_of_a_load_races_only_if_it_is_used(active, races):
    used = memory.mask("m", active), memory.load("v", "x", 32), memory.store("v", "y", mask="m")
    assert findings(copy_in(1), *used) == [("error", RACE, 3)] * races


def test_what_cannot_be_followed_is_counted():
    assert unchecked(copy_in("k"), compute(3)) == [2]
    assert unchecked(copy_in(), '"other.signal"() : () -> ()', compute()) == [2]
    assert unchecked(loop("i", "n"), copy_out(0, "i * k"), END) == [2]


def test_an_unknown_address_is_fine_where_all_is_ordered_or_it_is_the_same():
    assert unchecked(copy_in("k"), pair("MTE2_V"), compute(3)) == []
    assert findings(copy_in("k"), compute("k")) == [("error", RACE, 2)]


def test_a_stride_that_is_also_a_count_gives_no_false_race():
    tiles = (
        loop("row", 2),
        loop("i", "(n + 63) // 64"),
        copy_out(0, "row * (n // 64) + i"),
        END,
        END,
    )
    assert findings(*tiles) == []


def test_an_index_that_is_loaded_is_not_taken_to_repeat():
    index = "%table = pto.castptr %w512 : i64 -> ptr<i32, ub> "
    index += "%raw = pto.load_scalar %table[%i] : ptr<i32, ub> -> i32 "
    index += "%row = arith.index_cast %raw : i32 to index"
    assert unchecked(loop("i", 4), index, branch("0 < row"), copy_out(0, "row"), END, END) == [4]


def test_skipped_iterations_give_no_false_race():
    behind = branch("600 < i"), copy_in(0, "i - 595", source="out"), END
    assert findings(loop("i", 1000), *behind, pair("MTE3_MTE2"), copy_out(0, "i"), END) == []


def test_a_silenced_fault_hides_no_other():
    silenced = f"{compute()}  // ptoas-check: ignore[pipe-race]"
    assert findings(copy_in(), silenced, ALL) == []
    assert findings(copy_in(), silenced, ALL, wait("V_S")) == [("error", WAIT, 4)]


AGAIN = "func.func private @again() {", "func.call @again() : () -> ()", "return }"


@pytest.mark.parametrize(
    "statements",
    [
        ["func.call @again() : () -> ()"],
        [loop("i", "4 // (n - n)"), pair("S_V"), END],
        ["scf.while : () -> () {", "scf.condition($(0 < 1))", "} do {", pair("S_V"), "scf.yield }"],
        ["scf.index_switch %n", "case 1 {", post("S_V"), "scf.yield }", "default { }"],
        ["cf.br ^next", "^next:", wait("S_V")],
    ],
    ids=["recursion", "division by zero", "endless", "switch", "unstructured"],
)
def test_control_flow_that_cannot_be_walked_is_counted(statements):
    report = check(kernel(pair("MTE2_V"), *statements, more=AGAIN))
    assert not {found.code for found in report.diagnostics} & {RACE, WAIT, SET, "syntax"}
    assert any("its order is not checked" in place.reason for place in report.unchecked)


def test_fragments_are_spared():
    assert unchecked(peek(), compute(), memory.ones("v"), memory.store("v", "x")) == []
    assert unchecked(wait("MTE2_V"), compute(), is_entry=False) == [1]
    assert findings(copy_in(), compute(), is_entry=False) == [("error", RACE, 2)]


def test_the_work_does_not_grow_with_the_count(monkeypatch):
    fed, feed = [], Engine.feed
    monkeypatch.setattr(Engine, "feed", lambda *arguments: fed.append(feed(*arguments)))
    counts = []
    for count in (100, 100_000):
        assert findings(*without(pipeline(count))) == []
        counts.append(len(fed) - sum(counts))
    assert counts[0] == counts[1]
