"""The static check and a run agree on random kernels."""

import random

import pytest

from tests.validator.sync.programs import (
    ALL,
    END,
    branch,
    check,
    compute,
    copy_in,
    copy_out,
    kernel,
    lock,
    pair,
    peek,
    pipeline,
    run,
)

PIPES = ("MTE2_V", "V_MTE2", "V_MTE3", "MTE3_V", "MTE3_MTE2", "MTE2_S", "S_MTE2")


def mutant(seed, count):
    """A correct pipeline with up to two edits."""
    chance = random.Random(seed)
    lines = list(pipeline(count, chance.randint(1, 3)).values())
    for _ in range(chance.randint(0, 2)):
        body = range(3, len(lines) - 3)
        at, other = chance.choice(body), chance.choice(body)
        slot = chance.choice([0, 1, "i % 2", "(i + 1) % 3"])
        extra = [
            ALL,
            pair(chance.choice(PIPES), 7),
            copy_in(slot),
            copy_out(slot, "i"),
            compute(slot, 0),
            peek(),
        ]
        extra.append(f"{lock('get', 'V')} {lock('rls', 'V')}")
        guard = branch(
            chance.choice(["i < 2", "0 < i", "i % 3 == 1", "i == 17", f"i + 1 < {count}"])
        )
        match chance.randrange(5):
            case 0:
                lines[chance.choice([0, 1, at, -2, -1])] = ""
            case 1:
                lines.insert(at, lines.pop(other))
            case 2:
                lines[at] = f"{guard} {lines[at]} {END}"
            case _:
                lines.insert(at, chance.choice(extra))
    return kernel(*lines)


def verdict(diagnostics):
    return [(found.code, found.line) for found in diagnostics]


@pytest.mark.slow
def test_with_a_constant_count_both_find_the_same_error():
    codes = set()
    for seed in range(60):
        text = mutant(seed, (1, 2, 5, 40)[seed % 4])
        report, (errors, _) = check(text), run(text, poison=False)
        assert report.unchecked == (), seed
        assert bool(report.errors) == bool(errors), seed
        # A run looks at GM last, and so may stop at a later fault.
        if not any("`%out`" in found.message for found in report.errors):
            assert verdict(report.errors) == verdict(errors), seed
        codes.add(errors[0].code if errors else None)
    assert codes == {None, "pipe-race", "unmatched-wait", "unmatched-set"}


@pytest.mark.slow
def test_with_an_unknown_count_the_check_foresees_each_run():
    for seed in range(15):
        text = mutant(seed, "n")
        report = check(text)
        stops = [bool(run(text, n, poison=False)[0]) for n in (0, 1, 2, 3, 7)]
        assert report.diagnostics or not any(stops), seed
        assert stops[-1] or not report.errors or "i == 17" in text or "17 : index" in text, seed
