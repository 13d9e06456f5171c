"""Whole kernels in IR, with their copies and barriers, around a few ops under test."""

import re
import warnings

import numpy as np

from ptoas_check import KernelWarning, Settings, run
from tests.backend.harness import kernel

SETTINGS = Settings(ptoas="0.60", stage="verifier", profile="internal", ignore=("missing-barrier",))
GM, UB = "ptr<f32, gm>", "ptr<f32, ub>"
VECTOR, MASK = "vreg<64xf32>", "mask<64xpred>"
REGISTER, PREDICATE = "!pto.vreg<64xf32>", "!pto.mask<b32>"
BARRIER = "pto.barrier <PIPE_ALL>"
#: The line of the first op of a kernel's body.
FIRST = 5


def copy_in(size, source="%in", destination="%a", more=""):
    types = f"{GM}, {UB}, i64, i64, i64, i64, i64{', pad f32' if more else ''}"
    burst = f"%n0, %n{size} nburst(%n1, %n{size}, %n{size})"
    return f"pto.mte_gm_ub {source}, {destination}, {burst} {more} : {types}"


def copy_out(size, source="%b", destination="%out"):
    burst = f"%n{size} nburst(%n1, %n{size}, %n{size})"
    return f"pto.mte_ub_gm {source}, {destination}, {burst} : {UB}, {GM}, i64, i64, i64, i64"


def whole(*body, copied_in=256, copied_out=256, padding=""):
    """Each core copies its row of 256 floats of `%in` to `%a`, and `%b` to its row of `%out`.

    `%core` is its index, `%nN` is the i64 N, and `%fN` is the f32 N.
    """
    rows = (
        "%id = pto.get_block_idx %core = arith.index_cast %id : i64 to index "
        f"%a = pto.castptr %n0 : i64 -> {UB} %b = pto.castptr %n4096 : i64 -> {UB} "
        "%row = arith.muli %core, %c256 : index "
        f"%in = pto.addptr %x, %row : {GM} -> {GM} %out = pto.addptr %y, %row : {GM} -> {GM}"
    )
    start = f"{rows} {copy_in(copied_in, more=padding)} {BARRIER}"
    text = "\n".join([start, *body, f"{BARRIER} {copy_out(copied_out)}"])
    constants = [
        f"%{kind}{number} = arith.constant {number}{' : i64' if kind == 'n' else '.0 : f32'}"
        for kind, number in sorted(set(re.findall(r"%([nf])(-?\d+)\b", text)))
    ]
    return kernel(f"%x: {GM}, %y: {GM}", " ".join(constants), text)


def results(text, x=None, cores=1, settings=SETTINGS, **options):
    """The rows of the output, and the code and the line of each warning."""
    data = np.ones((cores, 256), np.float32)
    if x is not None:
        data[:, : np.shape(x)[-1]] = x
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", KernelWarning)
        _, y = run(text, data, np.zeros_like(data), cores=cores, settings=settings, **options)
    return y, [(re.search(r"\[(.*?)\]", str(it.message))[1], it.lineno) for it in caught]


def load(name, pointer="%a", offset="%c0"):
    return f"{name} = vmi.vload {pointer}[{offset}] : {UB} -> {VECTOR}"


def store(name, mask="", pointer="%b", offset="%c0"):
    tail = f", {mask} : {VECTOR}, {UB}, {MASK}" if mask else f" : {VECTOR}, {UB}"
    return f"vmi.vstore {name}, {pointer}[{offset}]{tail}"


def first_lanes(name, count):
    return f"{name} = vmi.create_mask {count} : index -> {MASK}"


def splat(name, scalar):
    return f"{name} = vmi.vbrc {scalar} : f32 -> {VECTOR}"


def binary(name, op, lhs, rhs):
    return f"{name} = vmi.{op} {lhs}, {rhs} : {VECTOR}, {VECTOR} -> {VECTOR}"


def select(name, mask, if_true, if_false):
    return (
        f"{name} = vmi.vsel {mask}, {if_true}, {if_false} : {MASK}, {VECTOR}, {VECTOR} -> {VECTOR}"
    )
