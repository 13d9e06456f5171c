"""`run` and `lower`. docs/backend.md describes them."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from ptoas_check.backend.extras import importing_extra
from ptoas_check.backend.kernel import Kernel, checked_kernel
from ptoas_check.backend.lowering import FORMS, Form, lowered
from ptoas_check.validator.settings import Settings, resolve_settings
from ptoas_check.validator.source import is_text, source_of

if TYPE_CHECKING:
    from numpy.typing import NDArray

MAX_STEPS = 1_000_000


def run(
    kernel: str | os.PathLike[str],
    *arguments: NDArray[Any] | float,
    entry: str | None = None,
    max_steps: int = MAX_STEPS,
    settings: Settings | None = None,
) -> tuple[NDArray[Any], ...]:
    """Runs IR text, or the file at a path, on the CPU.

    Give an array for each pointer argument and a number for each scalar. The arrays are left as
    they are; the result holds what each has become, with the same type and shape.
    """
    with importing_extra("running a kernel"):
        from ptoas_check.backend.interpreter.launch import entry_function, launch

    admitted = _admitted(kernel, settings)
    outcome = launch(admitted, entry_function(admitted.program, entry), arguments, max_steps)
    return tuple(outcome.buffers.values())


def lower(
    kernel: str | os.PathLike[str], *, emit: Form | None = None, settings: Settings | None = None
) -> str:
    """Lowers IR text, or the file at a path: by default to "ub" for A2/A3, and else to "vpto"."""
    if emit not in (None, *FORMS):
        raise ValueError(f"emit cannot be {emit!r}; choose from {', '.join(map(repr, FORMS))}")
    return lowered(_admitted(kernel, settings), emit)


def _admitted(kernel: str | os.PathLike[str], settings: Settings | None) -> Kernel:
    source = source_of(kernel, "<text>")
    return checked_kernel(
        source, settings or resolve_settings(None if is_text(kernel) else source.path)
    )
