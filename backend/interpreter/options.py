"""How a kernel is launched, and the limits. Unlike the interpreter, this imports without NumPy."""

from collections.abc import Callable
from typing import Any, NamedTuple

MAX_STEPS = 1_000_000
#: A launch gives its number of blocks in 16 bits.
MAX_CORES = 65_535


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
    #: From an address of the host to the live tensor that holds it, if there is one.
    reach: Callable[[int], Any] | None = None
