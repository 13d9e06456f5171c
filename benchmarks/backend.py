"""The quality of the lowering, the speed of the interpreter, and how much of the grid lowers."""

from __future__ import annotations

import gzip
import json
import re
import statistics
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np

from ptoas_check import IllegalKernelError, Settings, lower
from ptoas_check.backend.api import MAX_STEPS
from ptoas_check.backend.interpreter.launch import entry_function, launch
from ptoas_check.backend.kernel import checked_kernel
from ptoas_check.validator.source import Source

_INTERNAL = Settings(profile="internal")
#: Vector and mask instructions, loads and stores included. A bit cast is no instruction.
_VECTOR_OP = re.compile(r"pto\.(?![vp]bitcast|vecscope)([vp]\w+|[cd]histv2)")


def main(corpus: Path) -> None:
    _execution(sorted((corpus / "execute").iterdir()))
    _grid(corpus / "grid.jsonl.gz")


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
    kernel = checked_kernel(Source(folder.name, text), _INTERNAL)
    outcome = launch(kernel, entry_function(kernel.program, case["entry"]), arguments, MAX_STEPS)
    return sum(count for name, count in outcome.executed.items() if _VECTOR_OP.fullmatch(name))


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
    if len(sys.argv) != 2:
        sys.exit("usage: python -m benchmarks.backend CONFORMANCE_FOLDER")
    main(Path(sys.argv[1]))
