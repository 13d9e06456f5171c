"""Races between the SIMT threads of one core."""

import numpy as np
import pytest

from ptoas_check import load_rules, run
from ptoas_check.backend.interpreter.observers import thread_races
from ptoas_check.catalogue.programs import whole_program
from tests.backend.harness import fault, kernel

CODE, GM = "thread-race", "ptr<i32, gm>"
BARRIER = "pto.syncthreads"
#: The line of the first statement.
FIRST = 5


def section(*statements, threads=64):
    """`%own` is a thread's index, and `%opposite` that of the thread at the other end."""
    start = (
        f'"pto.section.simt"() ({{ %thread = pto.get_tid_x : i32 '
        "%own = arith.index_cast %thread : i32 to index "
        f"%opposite = arith.subi %c{threads - 1}, %own : index"
    )
    end = f"}}) {{dimX = {threads} : i32, dimY = 1 : i32, dimZ = 1 : i32}} : () -> ()"
    return kernel(f"%x: {GM}, %y: {GM}", "%seven = arith.constant 7 : i32", start, *statements, end)


def store(value, place, buffer="x"):
    return f"pto.store_scalar %{value}, %{buffer}[%{place}] : {GM}, i32"


def load(place):
    return f"%loaded = pto.load_scalar %x[%{place}] : {GM} -> i32"


def launch(text, **options):
    return run(text, np.zeros(64, np.int32), np.zeros(64, np.int32), **options)


def only(thread, statement):
    test = f"%is{thread} = arith.cmpi eq, %own, %c{thread} : index"
    return f"{test} scf.if %is{thread} {{ {statement} }}"


INCREMENT = f"{load('c0')} %sum = arith.addi %loaded, %seven : i32 {store('sum', 'c0')}"
RACES = {
    "one store": [store("thread", "c0")],
    "two stores": [only(0, store("thread", "c0")), only(40, store("thread", "c0"))],
    "load after store": [store("thread", "own"), load("opposite")],
    "store after load": [load("opposite"), store("thread", "own")],
    "lost update": [INCREMENT],
}


@pytest.mark.parametrize("statements", RACES.values(), ids=RACES)
def test_a_race_stops_the_run(statements):
    assert fault(launch, section(*statements)).code == CODE


@pytest.mark.parametrize("name", ["two stores", "load after store", "store after load"])
def test_a_barrier_orders_the_threads(name):
    first, second = RACES[name]
    x, _ = launch(section(first, BARRIER, second))
    assert x.any()


def test_the_message_names_the_threads_the_byte_and_both_lines():
    error = fault(launch, section(*RACES["load after store"]))
    assert error.message.startswith("thread 63 reads byte 0 of argument 0 (`%x`), which thread 0")
    assert [error.line, error.related[0].span.line] == [FIRST + 1, FIRST]


def test_the_threads_of_one_warp_run_in_step():
    statements = *RACES["load after store"], store("loaded", "own", "y")
    assert launch(section(*statements, threads=32))[1][:32].tolist() == list(range(31, -1, -1))


def test_all_threads_may_store_equal_values_and_read_them_back():
    statements = store("seven", "c0"), INCREMENT, store("sum", "own", "y")
    assert set(launch(section(*statements))[1]) == {14}


def test_a_long_log_is_compared_before_it_is_dropped(monkeypatch):
    monkeypatch.setattr(thread_races, "_LONGEST_LOG", 100)
    assert fault(launch, section(*RACES["load after store"], store("thread", "own"))).code == CODE


def test_the_examples_of_the_rule():
    rules, data = load_rules(), np.zeros(4, np.int32)
    rule = rules.rule(CODE)
    assert run(whole_program(rule.passes, rules), data)[0].tolist() == [0, 1, 2, 3]
    assert fault(run, whole_program(rule.fails, rules), data).code == CODE
