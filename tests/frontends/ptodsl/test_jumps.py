"""Registers that a loop updates around a run-time `break` or `continue`."""

from textwrap import indent

import pytest

from tests.frontends.kernels import brief, marked, ptodsl, static

UPDATE = "acc = vmi.vadd(acc, vmi.vload(floats, row * 64, size=64))"
LOOPS = ["for row in range(4):", "row = pto.const(0)\nwhile row < 4:\n    row = row + 1"]
BODIES = {
    "after": "if row > n:\n    JUMP\nUPDATE",
    "before and after": "UPDATE\nif row > n:\n    JUMP\nUPDATE",
    "in the arm that jumps": "if row > n:\n    UPDATE\n    JUMP\nUPDATE",
    "in the other arm": "if row > n:\n    JUMP\nelse:\n    UPDATE",
    "after a nested jump": "if row > n:\n    if row > 2:\n        JUMP\n    UPDATE\nUPDATE",
    "after each of two": "if row > n:\n    JUMP\nUPDATE\nif row > 2:\n    JUMP\nUPDATE",
}


def kernel(loop, body):
    start, end = "acc = vmi.vbrc(pto.f32(0), size=64)", "vmi.vstore(acc, floats, 1024)"
    return ptodsl(f"{start}\n{loop}\n{indent(body, '    ')}\n{end}", parameters="n: pto.i32")


@pytest.mark.parametrize("jump", ["break", "continue"])
@pytest.mark.parametrize("loop", LOOPS, ids=["for", "while"])
@pytest.mark.parametrize("body", BODIES)
def test_an_update_is_legal_and_fully_checked(body, loop, jump):
    report = static(kernel(loop, BODIES[body].replace("JUMP", jump).replace("UPDATE", UPDATE)))
    assert (report.diagnostics, report.unchecked) == ((), ())


def test_an_update_after_a_jump_must_keep_the_type():
    body = "if row > n:\n    break\nacc = vmi.vcvt(acc, pto.f16)  # error: type-mismatch"
    text = kernel(LOOPS[0], body)
    assert brief(static(text).diagnostics) == marked(text)
