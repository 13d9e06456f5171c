"""On random loop kernels, the findings are the faults that the interpreter meets."""

import random
import re
import warnings

import numpy as np
import pytest

from ptoas_check import IllegalKernelError, Settings, check_text, run
from tests.support import changed_rules
from tests.validator.memory.programs import END, at, branch, buffer, kernel, load, loop, mask, store

PINNED = {"ptoas": "0.60", "stage": "verifier"}
UB = 256 * 1024
SEEDS = range(100)


def offset_over(counters, pick):
    def term(counter):
        shape = pick(
            [f"{counter}"] * 4 + [f"{counter} % 2", f"{counter} // 2", f"min({counter}, 2)"]
        )
        return f"{shape} * {pick([8, 16, 32, 64, 64, 128, 128, 4, 100, -8])}"

    return " + ".join([str(pick([0, 0, 0, 8, 64, 3])), *map(term, counters)])


def random_kernel(seed):
    """Statements with one access to `%p`, and the elements of `%p`."""
    pick = random.Random(seed).choice
    size, lanes = pick([100, 256, 520, 1024, 2048]), pick([1, 8, 64, 64, 128])
    counters = ["i", "j", "k"][: pick([0, 1, 1, 2, 2, 3])]
    opening = []
    for depth, counter in enumerate(counters):
        stop = pick([0, 1, 2, 3, 4, 12, 20, *([f"{counters[depth - 1]} + 1"] if depth else [])])
        opening.append(loop(counter, stop, pick([0, 0, 1]), pick([1, 1, 2])))
    if counters and pick([True, False, False]):
        opening.append(
            branch(pick(["{} < 2", "{} % 2 == 0", "{} == 3", "{} == 13"]).format(pick(counters)))
        )
    offset = offset_over(counters, pick)
    rest = pick(["", "", "", f", $({pick([64, 68, 256])}) {{group = 2}}"]) if lanes == 128 else ""
    active = pick([lanes, lanes // 2, f"{size} - ({offset})", f"{size + 8} - ({offset})"])
    masked = None if rest or lanes < 64 else pick([None, "m"])
    if pick([True, False]):
        body = load("x", "q", 0, lanes), store("x", "p", offset, lanes, mask=masked, rest=rest)
    else:
        body = load("x", "p", offset, lanes, rest=rest), store("x", "q", 0, lanes, mask=masked)
    return [at("q", 0), *opening, mask("m", active, lanes), *body, *[END] * len(opening)], size


def lines_found(text, code):
    diagnostics = check_text(text, settings=Settings(**PINNED)).diagnostics
    return {found.line for found in diagnostics if found.code == code}


def lines_met(text, code, *arguments, **settings):
    """Where the interpreter stops for such a fault, or warns of it."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            run(text, *arguments, settings=Settings(**PINNED, **settings))
            told = ""
        except IllegalKernelError as error:
            told = str(error)
    if code == "misaligned-access":  # which `check` never says of a load or a store
        told += "".join(str(each.message) for each in caught)
    kind = "error" if code == "out-of-bounds" else "(?:error|warning)"
    return {int(line) for line in re.findall(rf"{kind}\[{code}\].*\n *--> .*?:(\d+):", told)}


def alignment_outcome(seed):
    """The lines of the findings, and those of the faults in a buffer that nothing can leave."""
    body, _ = random_kernel(seed)
    text = kernel(at("p", 65536), *body)
    return lines_found(text, "unaligned-offset"), lines_met(text, "misaligned-access")


def bounds_outcome(seed, rules):
    """The same for bounds, under rules that ask for no alignment, and whether it stores."""
    body, size = random_kernel(seed)
    if seed % 4:  # the interpreter guards the ends of an argument as we do those of a buffer
        checked = kernel(buffer("p", size), *body)
        running = kernel("", *body, arguments="%p: ptr<f32, ub>")
        met = lines_met(running, "out-of-bounds", np.zeros(size, np.float32), rules=rules)
    else:
        checked = kernel(at("p", UB - size * 4 // 32 * 32), *body)
        met = lines_met(checked, "out-of-bounds", rules=rules)
    is_store = any("vstore %x, %p" in statement for statement in body)
    return lines_found(checked, "out-of-bounds"), met, is_store


def without_alignments(rules):
    for access in rules["memory"]["accesses"].values():
        access.pop("alignment", None)


@pytest.mark.slow
def test_alignment_findings_are_the_faults_that_happen():
    outcomes = {seed: alignment_outcome(seed) for seed in SEEDS}
    assert [seed for seed, (found, met) in outcomes.items() if found != met] == []
    assert 10 < sum(bool(found) for found, _ in outcomes.values()) < len(SEEDS) - 10


@pytest.mark.slow
def test_each_bounds_finding_happens_and_no_store_is_missed(tmp_path):
    rules = changed_rules(tmp_path, without_alignments)
    outcomes = {seed: bounds_outcome(seed, rules) for seed in SEEDS}
    assert [seed for seed, (found, met, _) in outcomes.items() if found - met] == []
    missed = [seed for seed, (found, met, is_store) in outcomes.items() if is_store and met - found]
    assert missed == []
    assert 10 < sum(bool(found) for found, _, _ in outcomes.values()) < len(SEEDS) - 10
