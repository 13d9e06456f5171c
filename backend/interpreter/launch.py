"""Starts a kernel on its cores, one batch after another."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ptoas_check.backend.errors import ArgumentError, faults_at
from ptoas_check.backend.interpreter.arguments import bind, bytes_of
from ptoas_check.backend.interpreter.codecs import Array
from ptoas_check.backend.interpreter.machine import Machine
from ptoas_check.backend.interpreter.observer import Observer
from ptoas_check.backend.interpreter.observers.definedness import Definedness
from ptoas_check.backend.interpreter.observers.nans import NanTrap
from ptoas_check.backend.interpreter.observers.races import Races
from ptoas_check.backend.interpreter.ops.cores import waits_for_cores
from ptoas_check.backend.interpreter.options import Options
from ptoas_check.backend.interpreter.prepare import prepare
from ptoas_check.backend.kernel import Kernel
from ptoas_check.validator.diagnostics.model import Report
from ptoas_check.validator.ir.core import Operation

#: How many cores run in step. With more, the vectors of a loop no longer fit the CPU's cache.
BATCH = 64
#: Cores that wait for each other run in one batch. No device has nearly this many at once.
LARGEST_BATCH = 256


def launch(
    kernel: Kernel, function: Operation, arguments: Sequence[Any], options: Options
) -> Report:
    """Returns the warnings of the run."""
    if len(arguments) != len(function.body.arguments):
        count = len(function.body.arguments)
        sizes = f"{count} argument{'s' * (count != 1)}, not {len(arguments)}"
        raise ArgumentError(f"`{function.symbol}` takes {sizes}")

    def reach(address: int) -> Array | None:
        tensor = options.reach(address) if options.reach else None
        return None if tensor is None else bytes_of("a tensor that a pointer reaches", tensor)

    cores = range(1 if options.cores is None else options.cores)
    width = max(min(len(cores), LARGEST_BATCH if waits_for_cores(kernel) else BATCH), 1)
    observers = _observers(options)
    machine = Machine(kernel, options, width, observers, reach, prepare)
    # Overflow and NaN are results like any other.
    with np.errstate(all="ignore"), faults_at(function):
        values = [bind(machine, function, *argument) for argument in enumerate(arguments)]
        for observer in observers:
            observer.start(machine)
        for first in cores[::width]:
            machine.run(cores[first : first + width], function, values)
        for observer in observers:
            observer.finish()
    return kernel.report_of(machine.warnings.values())


def _observers(options: Options) -> list[Observer]:
    """`Definedness` is last, so that it wraps the others and they are given plain values."""
    races = [Races()] if options.checks else []
    trap = [NanTrap()] if options.trap_nan else []
    return [*races, *trap, *options.observers, Definedness()]
