"""The two ways in which the backend stops: a fault at an op, and a call that makes no sense."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from ptoas_check.validator.ir.parser.syntax import ParsedOperation

#: What Python raises when an op is given operands of the wrong number, kind or size.
MALFORMED = (AttributeError, LookupError, TypeError, ValueError, ArithmeticError)


class Fault(Exception):
    """An op cannot be run or lowered. `code` names a rule; whoever walks the ops sets `op`."""

    def __init__(
        self, code: str, reason: str, op: ParsedOperation | None = None, help: str | None = None
    ) -> None:
        super().__init__(reason)
        self.code = code
        self.reason = reason
        self.op = op
        #: Advice that fits better than that of the rule.
        self.help = help


class ArgumentError(ValueError):
    """The caller's arguments do not fit the kernel."""


def not_implemented(what: str, help: str | None = None) -> Fault:
    return Fault("not-implemented", what, help=help)


def blame(error: Exception, op: ParsedOperation) -> Fault:
    """`error` as a fault at `op`, unless an op inside `op` has been blamed already."""
    if isinstance(error, Fault):
        error.op = error.op or op
        return error
    # The rules judge only VMI and the gathers, so other ops reach the backend unverified.
    return Fault("run-fault", f"`{op.name}` cannot take these operands, types or attributes", op)


@contextmanager
def blaming(op: ParsedOperation) -> Iterator[None]:
    try:
        yield
    except Fault as fault:
        raise blame(fault, op) from None
    except MALFORMED as error:
        raise blame(error, op) from error
