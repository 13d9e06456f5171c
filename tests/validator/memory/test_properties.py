"""On random loop kernels, the findings are the faults that the interpreter meets."""

import random
import warnings
from collections import Counter

import numpy as np

from ptoas_check import IllegalKernelError, Settings, check_text, run
from tests.validator.memory.programs import END, at, branch, buffer, kernel, load, loop, mask, store

SETTINGS = Settings(ptoas="0.60", stage="verifier")
#: The code that the interpreter has for each finding.
AT_RUN_TIME = {"out-of-bounds": "out-of-bounds", "unaligned-offset": "misaligned-access"}
UB = 256 * 1024


def offset_over(counters, pick):
    def term(counter):
        shape = pick([f"{counter}"] * 4 + [f"{counter} % 2", f"{counter} // 2", f"min({counter}, 2)"])
        return f"{shape} * {pick([8, 16, 32, 64, 64, 128, 128, 4, 100, -8])}"

    return " + ".join([str(pick([0, 0, 0, 8, 64, 3])), *map(term, counters)])


def random_kernel(seed):
    """The statements round one access to `%p`, that access's line, and the size of `%p`."""
    pick = random.Random(seed).choice
    size, lanes = pick([100, 256, 520, 1024, 2048]), pick([1, 8, 64, 64, 128])
    counters = ["i", "j", "k"][: pick([0, 1, 1, 2, 2, 3])]
    opening = []
    for depth, counter in enumerate(counters):
        stop = pick([0, 1, 2, 3, 4, 12, *([f"{counters[depth - 1]} + 1"] if depth else [])])
        opening.append(loop(counter, stop, pick([0, 0, 1]), pick([1, 1, 2])))
    if counters and pick([True, False, False]):
        opening.append(branch(pick(["{} < 2", "{} % 2 == 0", "{} == 3"]).format(pick(counters))))
    offset = offset_over(counters, pick)
    rest = pick(["", "", "", f", $({pick([64, 68, 256])}) {{group = 2}}"]) if lanes == 128 else ""
    active = pick([lanes, lanes // 2, f"{size} - ({offset})", f"{size + 8} - ({offset})"])
    masked = None if rest or lanes < 64 else pick([None, "m"])
    if pick([True, False]):
        body = load("x", "q", 0, lanes), store("x", "p", offset, lanes, mask=masked, rest=rest)
    else:
        body = load("x", "p", offset, lanes, rest=rest), store("x", "q", 0, lanes, mask=masked)
    return [at("q", 0), *opening, mask("m", active, lanes), *body, *[END] * len(opening)], size


def faults_of_running(text, *arguments):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            run(text, *arguments, settings=SETTINGS)
            stopped = []
        except IllegalKernelError as error:
            stopped = [found for found in error.diagnostics if found.severity == "error"]
    warned = [found for each in caught for found in each.message.diagnostics]
    return {(found.code, found.line) for found in (*stopped, *warned)}


def outcome(seed):
    """The findings on one kernel and the faults of running it, as pairs of a code and a line."""
    body, size = random_kernel(seed)
    if seed % 4:  # the interpreter guards the ends of an argument as we do those of a buffer
        checked = kernel(buffer("p", size), *body)
        running = kernel("", *body, arguments="%p: ptr<f32, ub>"), np.zeros(size, np.float32)
    else:
        checked = kernel(at("p", UB - size * 4 // 32 * 32), *body)
        running = (checked,)
    diagnostics = check_text(checked, settings=SETTINGS).diagnostics
    found = {(AT_RUN_TIME[each.code], each.line) for each in diagnostics if each.code in AT_RUN_TIME}
    return found, faults_of_running(*running)
