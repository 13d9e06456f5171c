"""Starts a kernel on each of its cores."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ptoas_check.backend.errors import ArgumentError, faults_at
from ptoas_check.backend.interpreter.arguments import bind
from ptoas_check.backend.interpreter.core import Core, Options
from ptoas_check.backend.interpreter.prepare import prepare
from ptoas_check.backend.kernel import Kernel
from ptoas_check.validator.diagnostics.model import Report
from ptoas_check.validator.ir.core import Operation


class Outcome(NamedTuple):
    #: The warnings of the run.
    report: Report
    #: How often each op ran.
    executed: Counter[str]


def launch(
    kernel: Kernel, function: Operation, arguments: Sequence[Any], options: Options
) -> Outcome:
    if len(arguments) != len(function.body.arguments):
        counts = f"{len(function.body.arguments)} arguments, not {len(arguments)}"
        raise ArgumentError(f"`{function.symbol}` takes {counts}")
    core = Core(kernel, options, prepare)
    # Overflow and NaN are results like any other.
    with np.errstate(all="ignore"), faults_at(function):
        values = [bind(core, function, *each) for each in enumerate(arguments)]
        for index in range(1 if options.cores is None else options.cores):
            core.run(index, function, values)
    return Outcome(kernel.report_of(core.warnings.values()), core.executed)
