"""Measures what the TileLang plugin adds to `tilelang.lower`, and its guard to building a function.

It prints four medians in seconds, to build and to lower with the plugin and then without it.
"""

from __future__ import annotations

import argparse
import gzip
import json
import runpy
import statistics
import tempfile
import time
import warnings
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path

import tilelang

import ptoas_check

#: The first kernels pay for imports, and are left out.
_WARM_UP = 2


def _seconds(path: Path, is_guarded: bool) -> tuple[float, float]:
    with ptoas_check.install("warn") if is_guarded else nullcontext():
        start = time.process_time()
        names = runpy.run_path(str(path))
        built = time.process_time()
        if "lower" in names:
            names["lower"]()
        else:
            tilelang.lower(names["kernel"], target="pto")
        return built - start, time.process_time() - built


def _round(number: int, path: Path) -> tuple[float, ...]:
    """Times a kernel with and without the plugin, in alternating order, since caches warm up."""
    order = (True, False) if number % 2 else (False, True)
    seconds = {is_guarded: _seconds(path, is_guarded) for is_guarded in order}
    return (*seconds[True], *seconds[False])


def _kernels_of(corpus: Path, count: int, folder: Path) -> Iterator[Path]:
    """Picks evenly spaced kernels. Each is lowered only once, so no cache of the plugin helps."""
    with gzip.open(corpus / "kernels.jsonl.gz", "rt", encoding="utf-8") as file:
        cases = [json.loads(line) for line in file]
    for case in cases[:: max(len(cases) // count, 1)]:
        (path := folder / f"{case['id']}.py").write_text(case["tilelang"], encoding="utf-8")
        yield path


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.plugin", description=__doc__)
    parser.add_argument("input", type=Path, help="a file with `lower()`, or conformance suites")
    parser.add_argument("count", type=int, help="how many runs of the file, or how many kernels")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        paths = [options.input] * (options.count + _WARM_UP)
        if options.input.is_dir():
            paths = list(_kernels_of(options.input, options.count, Path(folder)))
        samples = [_round(*candidate) for candidate in enumerate(paths)][_WARM_UP:]
    lowering = statistics.median(ours / stock - 1 for _, ours, _, stock in samples)
    both = statistics.median((a + b) / (c + d) - 1 for a, b, c, d in samples)
    print(f"Median of {len(samples)}: lower takes {lowering:.1%} more; with building, {both:.1%}.")
    print(*map(statistics.median, zip(*samples, strict=True)))


if __name__ == "__main__":
    main()
