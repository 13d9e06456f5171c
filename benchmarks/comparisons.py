"""Each comparison of ptoas-check with a peer, or with itself."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from benchmarks.timing import Command, ProcessCost, cost, in_turn
from benchmarks.workloads import TILELANG_KERNELS, generic_module, nested_loops

_LINES = 100_000
_FILES = 2_000
_DEPTH = 150
_KERNELS = 200  # about eight minutes


class Bench(NamedTuple):
    #: The folder for generated inputs.
    folder: Path
    runs: int
    #: The conformance suites.
    corpus: Path | None
    #: The package of DeepSeek's tile-kernels.
    tile_kernels: Path | None


class TableRow(NamedTuple):
    work: str
    ours: str
    peer: str = ""
    ratio: str = ""


def tilelang_files(bench: Bench) -> Iterator[TableRow]:
    for kind, text in TILELANG_KERNELS.items():
        kernel, work = _written(bench.folder / "softmax.py", text), f"one {kind} file in TileLang"
        if find_spec("tilelang") is None:
            (ours,) = in_turn([_check(kernel)], bench.runs)
            yield TableRow(work, _shown(ours), "TileLang is not installed")
            continue
        ours, peer = in_turn([_check(kernel), Command([sys.executable, kernel])], bench.runs)
        wall, cpu = peer.seconds / ours.seconds, peer.cpu_seconds / ours.cpu_seconds
        ratio = f"{wall:.1f} times as fast ({cpu:.1f} in CPU time)"
        yield TableRow(f"{work}, against tilelang.lower", _shown(ours), _shown(peer), ratio)


def cold_starts(bench: Bench) -> Iterator[TableRow]:
    kernel, runs = _written(bench.folder / "softmax.py", TILELANG_KERNELS["VMI"]), bench.runs
    caches = (str(bench.folder / f"cache{run}") for run in range(runs))
    costs = sorted(cost(_check(kernel, PTOAS_CHECK_CACHE_DIR=cache)) for cache in caches)
    yield TableRow("the VMI file, with an empty cache", _shown(costs[runs // 2]))


def tile_kernels(bench: Bench) -> Iterator[TableRow]:
    work = "all of DeepSeek's tile-kernels"
    if bench.tile_kernels is None:
        yield TableRow(work, "not measured: that needs --tile-kernels")
    else:
        yield TableRow(work, _shown(*in_turn([_check(bench.tile_kernels)], bench.runs)))


def scaling(bench: Bench) -> Iterator[TableRow]:
    for work, make, size in (
        (f"ten times the ops ({_LINES:,})", generic_module, _LINES),
        (f"ten times the loop depth ({_DEPTH})", nested_loops, _DEPTH),
    ):
        paths = (_written(bench.folder / f"{n}.mlir", make(n)) for n in (size, size // 10))
        yield _scaling(work, *in_turn(list(map(_check, paths)), bench.runs))


def many_files(bench: Bench) -> Iterator[TableRow]:
    folder, runs = bench.folder, bench.runs
    for number in range(_FILES):
        part = "tenth" if number < _FILES // 10 else "rest"
        _written(folder / "many" / part / f"{number}.mlir", generic_module(50, seed=number))
    whole, tenth = in_turn([_check(folder / "many"), _check(folder / "many" / "tenth")], runs)
    yield _scaling(f"ten times the files ({_FILES:,})", whole, tenth)


def plugin(bench: Bench) -> Iterator[TableRow]:
    work = "tilelang.lower with the plugin, against without"
    if find_spec("tilelang") is None or bench.corpus is None:
        yield TableRow(work, "not measured: that needs TileLang and --corpus")
        return
    command = [sys.executable, "-m", "benchmarks.plugin", str(bench.corpus), str(_KERNELS)]
    *_, ratios, medians = subprocess.check_output(command, text=True).splitlines()
    _, ours, _, peer = (f"{float(median) * 1000:.1f} ms" for median in medians.split())
    yield TableRow(work, ours, peer, ratios)


def _scaling(work: str, whole: ProcessCost, tenth: ProcessCost) -> TableRow:
    time, memory = whole.seconds / tenth.seconds, whole.megabytes / tenth.megabytes
    ratio = f"{time:.1f} times the time, {memory:.1f} the memory"
    return TableRow(f"{work}, against a tenth", _shown(whole), _shown(tenth), ratio)


def _check(path: Path, **environment: str) -> Command:
    # An installed package has its bytecode, so a checkout may write its own.
    words = [sys.executable, "-m", "ptoas_check", str(path)]
    return Command(words, {"PYTHONDONTWRITEBYTECODE": "", **environment})


def _shown(cost: ProcessCost) -> str:
    return f"{cost.seconds:.2f} s ({cost.cpu_seconds:.2f} s CPU), {cost.megabytes:.0f} MB"


def _written(path: Path, text: str) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path
