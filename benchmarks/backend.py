"""The quality of the lowering, the speed of the interpreter, and how much of the grid lowers."""

from __future__ import annotations

import gzip
import json
import re
import statistics
import sys
import time
import timeit
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import real_shapes
from ptoas_check import IllegalKernelError, Settings, lower, run
from ptoas_check.backend.interpreter.launch import execute
from ptoas_check.backend.interpreter.observer import Observer
from ptoas_check.backend.interpreter.rows import Rows
from ptoas_check.running import checked
from ptoas_check.validator.ir import Block

_SOFTMAX = Path(__file__).parents[1] / "examples" / "backend" / "softmax.pto"
_INTERNAL = Settings(profile="internal")
#: Vector and mask instructions, loads and stores included. A bit cast is no instruction.
_VECTOR_OP = re.compile(r"pto\.(?![vp]bitcast|vecscope)([vp]\w+|[cd]histv2)")


class _VectorOps(Observer):
    count = 0

    def enter(self, block: Block, rows: Rows) -> None:
        self.count += len(rows) * sum(
            bool(_VECTOR_OP.fullmatch(op.name)) for op in block.operations
        )


def main(corpus: Path | None = None) -> None:
    _softmax()
    real_shapes.main()
    if corpus:
        _execution(sorted((corpus / "execute").iterdir()))
        _grid(corpus / "grid.jsonl.gz")


def _softmax(rows: int = 512, runs: int = 15) -> None:
    """The example fills UB at 512 rows. Our time includes reading and checking the kernel."""
    x = np.random.default_rng(0).normal(0, 5, (rows, 128)).astype(np.float32)

    def ours() -> Any:
        return run(_SOFTMAX, x, np.empty_like(x), rows, 128, settings=Settings())[1]

    def row_by_row() -> np.ndarray:
        y = np.empty_like(x)
        for row in range(rows):
            exp = np.exp(x[row] - x[row].max())
            y[row] = exp / exp.sum()
        return y

    np.testing.assert_allclose(ours(), row_by_row(), rtol=1e-5)
    timers = [timeit.Timer(each, timer=time.process_time) for each in (ours, row_by_row)]
    samples = [[timer.timeit(1) for timer in timers] for _ in range(runs)]
    mine, numpy = (1000 * statistics.median(times) for times in zip(*samples, strict=True))
    print(
        f"softmax of {rows} rows: run {mine:.1f} ms, a NumPy loop {numpy:.1f} ms, "
        f"ratio {mine / numpy:.1f} (target: at most 15)"
    )


def _execution(cases: list[Path]) -> None:
    ratios: dict[str, float] = {}
    seconds: dict[str, list[float]] = {}
    for case in cases:
        texts = {
            "VMI": (case / "kernel.pto").read_text(encoding="utf-8"),
            "upstream's VPTO": (case / "lowered.pto").read_text(encoding="utf-8"),
            "our VPTO": lower(case / "kernel.pto", settings=_INTERNAL),
        }
        counts = {}
        for form, text in texts.items():
            start = time.perf_counter()
            counts[form] = _executed_vector_ops(text, case)
            seconds.setdefault(form, []).append(time.perf_counter() - start)
        ratios[case.name] = counts["our VPTO"] / counts["upstream's VPTO"]
    worst = max(ratios, key=ratios.__getitem__)
    print(
        f"executed vector ops, ours over upstream's, {len(ratios)} cases: "
        f"median {statistics.median(ratios.values()):.2f}, "
        f"90th percentile {np.percentile(list(ratios.values()), 90):.2f}, "
        f"worst {ratios[worst]:.2f} ({worst})"
    )
    for form, times in seconds.items():
        median, longest = (1000 * it for it in (statistics.median(times), max(times)))
        print(f"checking and running {form}: median {median:.0f} ms, longest {longest:.0f} ms")


def _executed_vector_ops(text: str, folder: Path) -> int:
    case = json.loads((folder / "case.json").read_text(encoding="utf-8"))
    with np.load(folder / "data.npz") as data:
        arguments = [
            argument["value"] if argument["kind"] == "scalar" else data[f"in{position}"]
            for position, argument in enumerate(case["args"])
        ]
    kernel = checked(text, _INTERNAL).kernel
    counter = _VectorOps()
    execute(kernel, kernel.entry_function(case["entry"]), arguments, [counter])
    return counter.count


def _grid(path: Path) -> None:
    with gzip.open(path, "rt", encoding="utf-8") as file:
        cases = [case for case in map(json.loads, file) if case["public_lanes"]]
    for stop, words in (("accepted", "compiles"), ("lowering", "fails to lower")):
        outcomes = Counter(_refusal(case["source"]) for case in cases if case["upstream"] == stop)
        total, lowered = outcomes.total(), outcomes.pop(None, 0)
        refusals = ", ".join(f"{code} {count}" for code, count in outcomes.most_common())
        print(
            f"grid programs that upstream {words}: we lower {lowered} of {total} "
            f"({lowered / max(total, 1):.1%}); refused: {refusals or 'none'}"
        )


def _refusal(text: str) -> str | None:
    try:
        lower(text, settings=Settings())
    except IllegalKernelError as error:
        return next(found.code for found in error.diagnostics if found.severity == "error")
    return None


if __name__ == "__main__":
    if len(sys.argv) > 2:
        sys.exit("usage: python -m benchmarks.backend [CONFORMANCE_FOLDER]")
    main(*map(Path, sys.argv[1:]))
