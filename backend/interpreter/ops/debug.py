"""TileLang's `T.print` and `T.device_assert`."""

import os

import numpy as np

from ptoas_check.backend.errors import Fault
from ptoas_check.backend.interpreter.ops.simt import numbers_of
from ptoas_check.backend.interpreter.rows import Scalar, column, in_row
from ptoas_check.backend.interpreter.steps import OpTable, Step
from ptoas_check.validator.diagnostics.render.text import printable

OPS = OpTable("tl.")


@OPS.runs("assert")
def _assert(step: Step, condition: Scalar) -> None:
    if not (holds := column(condition)).all():
        reason = step.text("text") or "its condition is false"
        step.machine.stop(Fault("failed-assertion", reason, row=int(holds.argmin())))


@OPS.runs("print")
def _print(step: Step, *operands: Scalar) -> None:
    """Prints a line for each running core or thread: a message, a value or an indexed element."""
    if not step.machine.options.checks:  # as in a profile
        return
    rows, place = step.machine.rows, f"{os.path.basename(step.op.span.path)}:{step.op.span.line}"
    for row, core in enumerate(rows.cores):
        thread = "" if rows.threads is None else f", thread {rows.threads[row]}"
        text = step.text("text")
        if operands:
            *index, bits = (in_row(operand, row) for operand in operands)
            number = numbers_of(step, bits)[0, 0]
            number = np.float32(number) if isinstance(number, np.floating) else number
            text += f"{index or ''} = {number!s}"
        print(printable(f"{place}: core {core}{thread}: {text}"))
