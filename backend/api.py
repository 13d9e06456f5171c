"""The interpreter's entry point. Unlike the interpreter, it imports without NumPy."""

from collections.abc import Sequence
from typing import Any

from ptoas_check.backend.errors import ArgumentError
from ptoas_check.backend.extras import importing_extra
from ptoas_check.backend.interpreter.options import MAX_CORES, Options
from ptoas_check.backend.kernel import Kernel
from ptoas_check.validator.diagnostics.model import Report
from ptoas_check.validator.ir.core import CORES, Operation


def execute(
    kernel: Kernel, function: Operation, arguments: Sequence[Any], options: Options | None = None
) -> Report:
    """Runs a function on every core. It writes to the arrays given, and returns its warnings."""
    with importing_extra("running a kernel"):
        from ptoas_check.backend.interpreter.launch import launch

    options = options or Options()
    if options.cores is None and isinstance(grid := function.attributes.get(CORES), int):
        options = options._replace(cores=grid)
    if options.cores is not None and not 0 <= options.cores <= MAX_CORES:
        raise ArgumentError(f"a kernel runs on at most {MAX_CORES} cores, not on {options.cores}")
    if options.max_steps < 1:
        raise ArgumentError(f"the step limit must be positive, not {options.max_steps}")
    with kernel.reporting_faults():
        return launch(kernel, function, arguments, options)
