"""Buffers that do not fit UB, and vectors that do not fit the registers."""

import pytest

from tests.validator.memory.programs import (
    END,
    SCOPE,
    add,
    at,
    buffer,
    findings,
    load,
    loop,
    ones,
    only,
    report,
    store,
)

#: Elements of f32.
KIB = 256
FULL = "ub-capacity"


def step(source, destination, name):
    return f"{SCOPE} {load(name, source)} {store(name, destination)} {END}"


def fill(destination):
    return f'"tl.copy"(%gm, %{destination}) : (ptr<f32, gm>, ptr<f32, ub>) -> ()'


def found(*body):
    return findings(*body, arguments="%gm: ptr<f32, gm>")


def test_it_points_at_the_buffer_that_does_not_fit():
    def two(size):
        return buffer("a", 124 * KIB), buffer("b", size), step("a", "b", "x")

    assert found(*two(124 * KIB)) == []
    fault = only(*two(124 * KIB + 1))
    assert (fault.code, fault.severity, fault.line) == (FULL, "warning", 2)
    assert fault.help.startswith("free at least 32 bytes")
    assert only(*two(132 * KIB + 1)).severity == "error"


BUFFERS = buffer("a", 160 * KIB), buffer("b", 160 * KIB), buffer("small", 64)


def test_a_dead_buffer_takes_no_space():
    assert found(*BUFFERS, step("a", "small", "x")) == []
    phases = fill("a"), step("a", "small", "x"), step("small", "b", "y")
    assert found(*BUFFERS, *phases) == []
    reused = report(*BUFFERS, *phases, arguments="%gm: ptr<f32, gm>").unchecked
    assert [place.span.line for place in reused if "dead buffer" in place.reason] == [2]
    assert found(*BUFFERS, *phases, fill("a"), step("a", "small", "z")) == []
    assert found(*BUFFERS, *phases, step("a", "small", "z")) == [(FULL, 2)]


def test_a_buffer_that_a_loop_reads_is_live_all_through_it():
    iterations = loop("i", 4), step("a", "small", "x"), step("small", "b", "y"), END
    assert found(*BUFFERS, fill("a"), *iterations) == [(FULL, 2)]


@pytest.mark.parametrize(("versions", "fits"), [(1, True), (2, True), (3, False)])
def test_each_version_counts(versions, fits):
    buffers = buffer("a", 80 * KIB, versions=versions), buffer("b", 80 * KIB)
    body = fill("a"), step("a", "b", "x")
    assert found(*buffers, loop("i", 4), *body, END) == [(FULL, 2)] * (not fits)
    assert found(*buffers, *body) == []


def test_tilelang_refuses_a_loop_that_does_not_fit():
    assert only(*BUFFERS, loop("i", 4), step("a", "b", "x"), END).severity == "error"


def loads(count):
    return [load(f"v{n}", "p", n * 128, 128) for n in range(count)]


def stores(count):
    return [store(f"v{n}", "q", n * 128, 128) for n in range(count)]


POINTERS = f"{at('p', 0)} {at('q', 65536)}"


@pytest.mark.parametrize(("count", "fits"), [(28, True), (29, False)])
def test_the_registers_and_the_stack_hold_56(count, fits):
    between = ones("x"), store("x", "q", 8192)
    expected = [("register-pressure", count + 1)] * (not fits)
    assert findings(POINTERS, *loads(count), *between, *stores(count)) == expected


def test_vectors_that_are_not_live_together_fit():
    pairs = [each for pair in zip(loads(40), stores(40), strict=True) for each in pair]
    assert findings(POINTERS, *pairs) == []
    assert findings(POINTERS, *loads(40), *stores(4)) == []


def test_constants_can_be_made_again():
    assert findings(POINTERS, *(ones(f"v{n}", 128) for n in range(40)), *stores(40)) == []


def test_what_a_loop_uses_is_live_all_through_it():
    inner = [load(f"w{n}", "p", 4096 + n * 128, 128) for n in range(16)]
    sums = [
        f"{add(f's{n}', f'w{n}', f'w{n}', 128)} {store(f's{n}', 'q', 4096 + n * 128, 128)}"
        for n in range(16)
    ]
    body = *stores(16), *inner, *sums
    assert findings(POINTERS, *loads(16), *body) == []
    assert [code for code, _ in findings(POINTERS, *loads(16), loop("i", 4), *body, END)] == [
        "register-pressure"
    ]
