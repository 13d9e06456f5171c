"""Prints the seconds to build a kernel and to lower it, with the plugin and then without it."""

from __future__ import annotations

import runpy
import statistics
import sys
import time

import ptoas_check


def _seconds(path: str, guarded: bool) -> tuple[float, float]:
    if guarded:
        ptoas_check.install()
    start = time.perf_counter()
    kernel = runpy.run_path(path)
    built = time.perf_counter()
    kernel["lower"]()
    lowered = time.perf_counter()
    ptoas_check.uninstall()
    return built - start, lowered - built


def main(path: str, runs: int) -> None:
    rounds = [(*_seconds(path, True), *_seconds(path, False)) for _ in range(runs + 2)]
    print(*(statistics.median(times) for times in zip(*rounds[2:], strict=True)))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
