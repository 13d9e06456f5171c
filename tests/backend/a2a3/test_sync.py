"""The flags and barriers that follow from what each op reads and writes."""

import random
import re

import pytest

from ptoas_check import lower
from tests.backend.a2a3.tiles import TileKernel, block_gather
from tests.backend.harness import kernel

WORDS = {"mte_gm_ub": "load", "mte_ub_gm": "store", "ub.vgatherb": "blocks", "ub.vgather": "gather"}
PIPES = {"load": "MTE2", "store": "MTE3", "blocks": "V"}


def order(text):
    steps = []
    for name, rest in re.findall(r"^\s*pto\.([\w.]+)(.*)", lower(text), re.M):
        if name.endswith(("_flag", "barrier")):
            steps.append(
                " ".join([name.removesuffix("_flag"), *re.findall(r"(?:PIPE_|ID)(\w+)", rest)])
            )
        elif name in WORDS:
            steps.append(WORDS[name])
    return steps


def test_one_gather():
    assert order(block_gather("f32", 1, 64).text) == [
        *("load", "load", "set MTE2 V 0", "wait MTE2 V 0", "blocks"),
        *("set V MTE3 0", "wait V MTE3 0", "store", "barrier ALL"),
    ]


def test_each_gather_waits_only_for_what_it_reads():
    k = TileKernel()
    src, mid, dst = (k.tile(name, "f32", 1, 64) for name in ("src", "mid", "dst"))
    off, idx, tmp = (
        k.tile("off", "i32", 1, 8),
        k.tile("idx", "i32", 1, 64),
        k.tile("tmp", "i32", 1, 64),
    )
    for tile in (src, off, idx):
        k.load(tile)
    k.gather("tgatherb", src, off, mid)
    k.gather("tgather", mid, idx, tmp, dst)
    assert order(k.text) == [
        *("load", "load", "set MTE2 V 0", "load", "set MTE2 V 1", "wait MTE2 V 0", "blocks"),
        *("barrier V", "wait MTE2 V 1", "barrier V", "gather", "barrier ALL"),
    ]


@pytest.mark.parametrize("shares_scratch", [False, True])
def test_the_scratch_tile_is_written(shares_scratch):
    k = TileKernel()
    src, first, second = (k.tile(name, "f32", 1, 64) for name in ("src", "first", "second"))
    idx, tmp, other = (k.tile(name, "i32", 1, 64) for name in ("idx", "tmp", "other"))
    k.gather("tgather", src, idx, tmp, first)
    k.gather("tgather", src, idx, tmp if shares_scratch else other, second)
    assert order(k.text).count("barrier V") == 2 + shares_scratch


@pytest.mark.parametrize(("source", "waits"), [(1024, True), (2048, False)])
def test_the_integer_source_of_a_ub_gather_is_read(source, waits):
    """The load fills UB from byte 1024, and the gather has no pointer to its source."""
    numbers = "\n".join(
        f"%n{it} = arith.constant {it} : i64" for it in (0, 1, 8, 256, 1024, 2048, 4096, 8192)
    )
    body = kernel(
        "%in: ptr<f32, gm>",
        numbers,
        "%tile = pto.castptr %n1024 : i64 -> ptr<f32, ub>",
        "%offsets = pto.castptr %n4096 : i64 -> ptr<i32, ub>",
        "%dst = pto.castptr %n8192 : i64 -> ptr<f32, ub>",
        "pto.mte_gm_ub %in, %tile, %n0, %n256 nburst(%n1, %n0, %n0)",
        "  : ptr<f32, gm>, ptr<f32, ub>, i64, i64, i64, i64, i64",
        f"pto.ub.vgather %dst, %offsets, %n{source}, %n8, %n1",
        "  : ptr<f32, ub>, ptr<i32, ub>, i64, i64, i64",
    )
    flags = ["set MTE2 V 0", "wait MTE2 V 0"] * waits
    assert order(f'module attributes {{pto.target_arch = "a3"}} {{\n{body}}}') == [
        "load",
        *flags,
        "gather",
        "barrier ALL",
    ]


def random_accesses(seed):
    """A kernel, and the names that each of its ops reads and writes."""
    rng, k, accesses = random.Random(seed), TileKernel(), []
    data = [k.tile(f"d{number}", "f32", 1, 64) for number in range(rng.choice([3, 14]))]
    off, buffers = k.tile("off", "i32", 1, 8), [None]
    for _ in range(60):
        (a, b), kind, buffer = rng.sample(data, 2), rng.choice(list(PIPES)), rng.choice(buffers)
        if kind == "blocks":
            k.gather("tgatherb", a, off, b)
            accesses.append(({a, off}, {b}))
        else:
            buffers += [buffer := getattr(k, kind)(a, buffer), None]
            accesses.append(({buffer}, {a}) if kind == "load" else ({a}, {buffer}))
    return k.text, accesses


@pytest.mark.parametrize("seed", range(15))
@pytest.mark.slow
def test_every_dependence_is_ordered_and_no_flag_is_set_twice(seed):
    text, accesses = random_accesses(seed)
    # For each pipe, the ops that are over when its next op starts, and those that it has issued.
    finished, issued = ({pipe: set() for pipe in PIPES.values()} for _ in range(2))
    flags, last_waiter, number = {}, {}, 0
    for step in order(text):
        word, *rest = step.split()
        flag = tuple(rest)
        if word == "set":
            assert flag not in flags
            flags[flag] = finished[rest[0]] | issued[rest[0]]
            assert last_waiter.get(flag, -1) in {-1, *flags[flag]}
        elif word == "wait":
            finished[rest[1]] |= flags.pop(flag)
            last_waiter[flag] = number
        elif step == "barrier ALL":
            finished, last_waiter = {pipe: set(range(number)) for pipe in finished}, {}
        elif word == "barrier":
            finished[rest[0]] |= issued[rest[0]]
        else:
            reads, writes = accesses[number]
            for earlier, (read, written) in enumerate(accesses[:number]):
                if written & (reads | writes) or read & writes:
                    assert earlier in finished[PIPES[word]]
            issued[PIPES[word]].add(number)
            number += 1
    assert (number, flags) == (len(accesses), {})
