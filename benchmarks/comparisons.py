"""Each comparison of ptoas-check with a peer, or with itself."""

from __future__ import annotations

import shutil
import subprocess
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from benchmarks.timing import Command, Cost, cost, in_turn
from benchmarks.workloads import TILELANG_KERNEL, generic_module

_LINES = 100_000
_FILES = 2_000
_PEER = "mlir-opt-19"


class Row(NamedTuple):
    work: str
    ours: str
    peer: str = ""
    ratio: str = ""
    target: str = ""


def tilelang_file(folder: Path, runs: int) -> Iterator[Row]:
    kernel, work = _written(folder / "softmax.py", TILELANG_KERNEL), "one TileLang file"
    if find_spec("tilelang") is None:
        yield Row(work, _shown(in_turn([_check(kernel)], runs)[0]), "TileLang is not installed")
        return
    ours, peer = in_turn([_check(kernel), Command([sys.executable, kernel])], runs)
    ratio = f"{peer.seconds / ours.seconds:.1f} times faster"
    yield Row(f"{work}, against tilelang.lower", _shown(ours), _shown(peer), ratio, "25 times")


def cold_starts(folder: Path, runs: int) -> Iterator[Row]:
    kernel = _written(folder / "softmax.py", TILELANG_KERNEL)
    empty = (_check(kernel, PTOAS_CHECK_CACHE_DIR=str(folder / f"cache{n}")) for n in range(runs))
    yield Row("the same, with an empty cache", _shown(sorted(map(cost, empty))[runs // 2]))
    # No folder can be made inside a file.
    unwritable = {"HOME": str(kernel), "XDG_CACHE_HOME": "", "PTOAS_CHECK_CACHE_DIR": ""}
    (ours,) = in_turn([_check(kernel, TMPDIR=str(folder), **unwritable)], runs)
    yield Row("the same, with a read-only home", _shown(ours))


def large_module(folder: Path, runs: int) -> Iterator[Row]:
    large = _written(folder / "large.mlir", generic_module(_LINES))
    small = _written(folder / "small.mlir", generic_module(_LINES // 10))
    peers = [Command([_PEER, "--allow-unregistered-dialect", large])] if shutil.which(_PEER) else []
    ours, tenth, *peer = in_turn([_check(large), _check(small), *peers], runs)
    work = f"{_LINES:,} lines in generic form, against {_PEER}"
    if peer:
        ratio = f"{ours.seconds / peer[0].seconds:.2f} times its time"
        yield Row(work, _shown(ours), _shown(peer[0]), ratio, "2 times, 300 MB")
    else:
        yield Row(work, _shown(ours), f"{_PEER} is not installed")
    yield _scaling("ten times the lines", ours, tenth)


def many_files(folder: Path, runs: int) -> Iterator[Row]:
    for number in range(_FILES):
        part = "tenth" if number < _FILES // 10 else "rest"
        _written(folder / "many" / part / f"{number}.mlir", generic_module(50, seed=number))
    whole, tenth = in_turn([_check(folder / "many"), _check(folder / "many" / "tenth")], runs)
    yield _scaling(f"ten times the files ({_FILES:,})", whole, tenth)


def plugin(folder: Path, runs: int) -> Iterator[Row]:
    work = "tilelang.lower with the plugin, against without"
    if find_spec("tilelang") is None:
        yield Row(work, "", "TileLang is not installed")
        return
    kernel = _written(folder / "softmax.py", TILELANG_KERNEL)
    command = [sys.executable, "-m", "benchmarks.plugin", str(kernel), str(runs * 20)]
    seconds = list(map(float, subprocess.check_output(command).split()[-4:]))
    yield _overhead(work, seconds[1], seconds[3], "10% more")
    yield _overhead(
        "building its function, with the guard, against without", seconds[0], seconds[2]
    )


def _overhead(work: str, ours: float, peer: float, target: str = "") -> Row:
    ratio = f"{ours / peer - 1:.1%} more"
    return Row(work, f"{ours * 1000:.1f} ms", f"{peer * 1000:.1f} ms", ratio, target)


def _scaling(work: str, whole: Cost, tenth: Cost) -> Row:
    time, memory = whole.seconds / tenth.seconds, whole.megabytes / tenth.megabytes
    ratio = f"{time:.1f} times the time, {memory:.1f} the memory"
    return Row(f"{work}, against a tenth", _shown(whole), _shown(tenth), ratio, "11 times")


def _check(path: Path, **environment: str) -> Command:
    # An installed package has its bytecode, so a checkout may write its own.
    words = [sys.executable, "-m", "ptoas_check", "--warnings-as-errors", str(path)]
    return Command(words, {"PYTHONDONTWRITEBYTECODE": "", **environment})


def _shown(cost: Cost) -> str:
    return f"{cost.seconds:.2f} s ({cost.cpu_seconds:.2f} s CPU), {cost.megabytes:.0f} MB"


def _written(path: Path, text: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path
