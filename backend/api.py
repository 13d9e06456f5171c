"""The interpreter's entry point and limits. Unlike the interpreter, it imports without NumPy."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ptoas_check.backend.errors import ArgumentError
from ptoas_check.backend.extras import importing_extra
from ptoas_check.backend.kernel import Kernel
from ptoas_check.validator.diagnostics.model import Report
from ptoas_check.validator.ir.core import Operation

if TYPE_CHECKING:
    from ptoas_check.backend.interpreter.observer import Observer

MAX_STEPS = 1_000_000
#: A launch gives its number of blocks in 16 bits.
MAX_CORES = 65_535
#: The attribute in which a function that came from Python keeps its grid.
CORES = "ptoas_check.cores"
#: The attribute in which a pointer to the start of a buffer keeps that buffer's size in bytes.
EXTENT = "ptoas_check.extent"


class Options(NamedTuple):
    """How a kernel is launched."""

    #: By default the kernel's grid, and without one a single core.
    cores: int | None = None
    #: How often a `while` loop may repeat, or a function call itself.
    max_steps: int = MAX_STEPS
    #: Whether memory that nothing has written holds NaN bytes, and not zeros.
    poison: bool = True
    #: Whether to stop where a NaN or an infinity is first made from finite values.
    trap_nan: bool = False
    #: Whether to look for races and for results that depend on unwritten memory.
    checks: bool = True
    observers: Sequence[Observer] = ()
    #: From an address of the host to the live tensor that holds it, if there is one.
    reach: Callable[[int], Any] | None = None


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
