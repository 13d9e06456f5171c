"""TileLang's `T.print` and `T.device_assert`."""

from __future__ import annotations

import os

import numpy as np

from ptoas_check.backend.errors import Fault
from ptoas_check.backend.interpreter.ops.simt import number_reader
from ptoas_check.backend.interpreter.rows import Scalar, column, in_row
from ptoas_check.backend.interpreter.steps import Execute, OpTable, Step
from ptoas_check.validator.diagnostics.render.text import printable

OPS = OpTable("tl.")


@OPS.of("assert")
def _assert(step: Step) -> Execute:
    reason = step.instruction.text("text") or "its condition is false"

    def check(condition: Scalar) -> None:
        if not (holds := column(condition)).all():
            step.machine.stop(Fault("failed-assertion", reason, row=int(holds.argmin())))

    return check


@OPS.of("print")
def _print(step: Step) -> Execute:
    """Prints a line for each running core or thread: a message, a value or an indexed element."""
    machine, span, text = step.machine, step.op.span, step.instruction.text("text")
    place = f"{os.path.basename(span.path)}:{span.line}"

    def shown(operands: tuple[Scalar, ...], row: int) -> str:
        if not operands:
            return text
        *index, bits = (in_row(operand, row) for operand in operands)
        number = number_reader(step, step.operands[-1])(bits)[0, 0]
        number = np.float32(number) if isinstance(number, np.floating) else number
        return f"{text}{index or ''} = {number!s}"

    def execute(*operands: Scalar) -> None:
        for row, core in enumerate(machine.rows.cores if machine.options.checks else ()):
            thread = "" if machine.rows.threads is None else f", thread {machine.rows.threads[row]}"
            print(printable(f"{place}: core {core}{thread}: {shown(operands, row)}"))

    return execute
