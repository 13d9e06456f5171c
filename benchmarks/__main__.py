"""Runs ptoas-check and each peer in turn, and prints the ratios as a Markdown table."""

from __future__ import annotations

import argparse
import os
import platform
import tempfile
from pathlib import Path

from benchmarks import comparisons

_COMPARISONS = {
    "tilelang": comparisons.tilelang_files,
    "cold": comparisons.cold_starts,
    "tile-kernels": comparisons.tile_kernels,
    "scaling": comparisons.scaling,
    "files": comparisons.many_files,
    "plugin": comparisons.plugin,
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("--runs", type=int, default=5, help="how many to take the median of")
    parser.add_argument("--only", choices=[*_COMPARISONS, "backend"], action="append")
    parser.add_argument("--corpus", type=Path, help="the folder of the conformance suites")
    parser.add_argument("--tile-kernels", type=Path, help="the folder of that package")
    options = parser.parse_args()
    if options.runs < 1:
        parser.error("--runs must be at least 1")
    if options.corpus and not (options.corpus / "execute").is_dir():
        parser.error(f"{options.corpus} holds no conformance suites")
    chosen = options.only or [*_COMPARISONS, "backend"]
    print(
        f"Python {platform.python_version()}, {os.cpu_count()} cores, {platform.machine()}; "
        f"medians of {options.runs} runs.\n\n"
        "| Work | Ours | Peer | Ratio |\n|---|---|---|---|"
    )
    with tempfile.TemporaryDirectory() as folder:
        bench = comparisons.Bench(Path(folder), options.runs, options.corpus, options.tile_kernels)
        for name in filter(chosen.__contains__, _COMPARISONS):
            for row in _COMPARISONS[name](bench):
                print(f"| {' | '.join(row)} |", flush=True)
    if "backend" in chosen:
        from benchmarks import backend

        print()
        backend.main(options.corpus)


if __name__ == "__main__":
    main()
