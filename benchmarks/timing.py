"""Measures whole processes."""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


class Command(NamedTuple):
    words: Sequence[str | os.PathLike[str]]
    #: Extra environment variables.
    environment: Mapping[str, str] | None = None


class ProcessCost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def cost(command: Command) -> ProcessCost:
    """Exits if the command fails, since a run that stops early would look fast."""
    environment = {**os.environ, **(command.environment or {})}
    with tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        process = subprocess.Popen(command.words, stdout=output, stderr=output, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            output.seek(0)
            sys.exit(f"{command.words} failed:\n{output.read(2000).decode(errors='replace')}")
    return ProcessCost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * _RSS_UNIT / 1e6)


def in_turn(commands: Sequence[Command], runs: int) -> list[ProcessCost]:
    """Returns each command's median cost. Commands alternate, so a busy spell slows all alike."""
    timings = [[cost(command) for command in commands] for _ in range(runs + 1)]
    warm = timings[1:]
    return [
        ProcessCost(*map(statistics.median, zip(*costs, strict=True)))
        for costs in zip(*warm, strict=True)
    ]
