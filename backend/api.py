"""The interpreter's entry point and limits. Unlike the interpreter, it imports without NumPy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ptoas_check.backend.errors import ArgumentError
from ptoas_check.backend.extras import importing_extra
from ptoas_check.backend.kernel import Kernel
from ptoas_check.validator.ir.core import Operation

if TYPE_CHECKING:
    from ptoas_check.backend.interpreter.launch import Outcome

MAX_STEPS = 1_000_000
#: A launch gives its number of blocks in 16 bits.
MAX_CORES = 65_535
#: The attribute in which a function that came from Python keeps its grid.
CORES = "ptoas_check.cores"


def execute(
    kernel: Kernel,
    function: Operation,
    arguments: Sequence[Any],
    cores: int | None = None,
    max_steps: int = MAX_STEPS,
    poison: bool = False,
) -> Outcome:
    """Runs a function on each core in turn. It writes to the arrays among `arguments`."""
    with importing_extra("running a kernel"):
        from ptoas_check.backend.interpreter.core import Options
        from ptoas_check.backend.interpreter.launch import launch

    if cores is None and isinstance(grid := function.attributes.get(CORES), int):
        cores = grid
    if cores is not None and not 0 <= cores <= MAX_CORES:
        raise ArgumentError(f"a kernel runs on at most {MAX_CORES} cores, not on {cores}")
    if max_steps < 1:
        raise ArgumentError(f"the step limit must be positive, not {max_steps}")
    with kernel.reporting_faults():
        return launch(kernel, function, arguments, Options(cores, max_steps, poison))
