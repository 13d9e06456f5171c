"""Starts a kernel on its cores, one batch after another."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ptoas_check.backend.errors import ArgumentError, Fault, faults_at, not_implemented
from ptoas_check.backend.interpreter.arguments import array_of, scalar_of
from ptoas_check.backend.interpreter.machine import Machine
from ptoas_check.backend.interpreter.memory import Memory, Pointer
from ptoas_check.backend.interpreter.observer import Observer, hooks_of
from ptoas_check.backend.interpreter.observers.definedness import Definedness
from ptoas_check.backend.interpreter.observers.nans import NanTrap
from ptoas_check.backend.interpreter.observers.races import Races
from ptoas_check.backend.interpreter.observers.thread_races import ThreadRaces
from ptoas_check.backend.interpreter.ops.cores import WAITS
from ptoas_check.backend.interpreter.ops.simt import SECTION
from ptoas_check.backend.interpreter.options import MAX_CORES, Options
from ptoas_check.backend.interpreter.prepare import prepare
from ptoas_check.backend.kernel import Kernel, argument_name, is_buffer
from ptoas_check.validator.diagnostics.model import Report
from ptoas_check.validator.ir import CORES, Operation

#: How many cores run in step. With more, the vectors of a loop no longer fit the CPU's cache.
BATCH = 64
#: Cores that wait for each other run in one batch. No device has nearly this many at once.
LARGEST_BATCH = 256


def execute(
    kernel: Kernel,
    function: Operation,
    arguments: Sequence[Any],
    observers: Sequence[Observer] = (),
    **launch: Any,
) -> Report:
    """Runs a function on every core. It writes to the arrays given, and returns its warnings.

    The other keywords are the fields of `Options`.
    """
    options = Options(**launch)
    if options.cores is None and isinstance(grid := function.attributes.get(CORES), int):
        options = options._replace(cores=grid)
    _check(options, function, arguments)
    cores = range(1 if options.cores is None else options.cores)
    names = {op.name for op in kernel.program.walk()}
    width = max(min(len(cores), BATCH if names.isdisjoint(WAITS) else LARGEST_BATCH), 1)
    definedness = Definedness()
    races = [Races(definedness)] if options.checks else []
    threads = [ThreadRaces()] if options.checks and SECTION in names else []
    trap = [NanTrap()] if options.trap_nan else []
    # `Definedness` is last, so that it wraps the others and they are given plain values.
    observers = [*races, *threads, *trap, *observers, definedness]
    # Overflow and NaN are results like any other.
    with kernel.reporting_faults(), np.errstate(all="ignore"), faults_at(function):
        machine = Machine(kernel, options, width, hooks_of(observers), partial(prepare, observers))
        values = [_bind(machine, function, *argument) for argument in enumerate(arguments)]
        for observer in observers:
            observer.start(machine)
        for first in cores[::width]:
            machine.run(cores[first : first + width], function, values)
        for observer in observers:
            observer.finish()
        return kernel.report_of(machine.warnings.values())


def _check(options: Options, function: Operation, arguments: Sequence[Any]) -> None:
    if options.cores is not None and not 0 <= options.cores <= MAX_CORES:
        raise ArgumentError(f"a kernel runs on at most {MAX_CORES} cores, not on {options.cores}")
    if options.max_steps < 1:
        raise ArgumentError(f"the step limit must be positive, not {options.max_steps}")
    if len(arguments) != (count := len(function.body.arguments)):
        sizes = f"{count} argument{'s' * (count != 1)}, not {len(arguments)}"
        raise ArgumentError(f"`{function.symbol}` takes {sizes}")


def _bind(machine: Machine, function: Operation, position: int, given: Any) -> Pointer | int:
    parameter = function.body.arguments[position]
    type, name = parameter.type, argument_name(position, parameter)
    if type is None or not (type.kind == "scalar" or is_buffer(type)):
        raise not_implemented(f"an entry function that takes `{type}`")
    element = machine.hardware.element(type.element)
    if type.kind == "scalar":
        return scalar_of(name, given, element)
    data, warning = array_of(name, given, element)
    if warning:
        machine.warn(Fault("argument-type", warning, function))
    return Pointer(machine.addresses.add(Memory(name, type.space or "gm", data[None])), 0, element)
