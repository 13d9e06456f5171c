"""Prints the seconds of one `tilelang.lower` with the plugin and without it, in a warm process."""

from __future__ import annotations

import runpy
import statistics
import sys
import time

import ptoas_check


def _seconds(path: str, guarded: bool) -> float:
    if guarded:
        ptoas_check.install()
    start = time.perf_counter()
    # Building the function counts too, because the plugin guards each call as it is built.
    runpy.run_path(path, run_name="__main__")
    seconds = time.perf_counter() - start
    ptoas_check.uninstall()
    return seconds


def main(path: str, runs: int) -> None:
    rounds = [(_seconds(path, True), _seconds(path, False)) for _ in range(runs + 2)]
    print(*(statistics.median(times) for times in zip(*rounds[2:], strict=True)))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
