"""The faults that lie between ops: of layouts, of masks and of vector scopes."""

from collections.abc import Iterable

from ptoas_check.validator.context import Context
from ptoas_check.validator.diagnostics.model import Diagnostic
from ptoas_check.validator.ir.core import Operation
from ptoas_check.validator.settings import ASCEND


def analyse(context: Context) -> Iterable[Diagnostic]:
    if context.settings.compiler == ASCEND:
        return ()
    from ptoas_check.validator.layout import driver  # a kernel for Ascend C never loads the model

    return driver.diagnostics(context)


def live_ops(context: Context) -> set[Operation]:
    """The ops that the compiler does not drop as unused."""
    from ptoas_check.validator.layout import driver

    return driver.live_ops(context) - context.unreachable
