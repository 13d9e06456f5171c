"""The two ways in which the backend stops: a fault at an op, and a call that makes no sense.

Any other exception is a bug of ours, and is left to say so.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from ptoas_check.rules.versions import Scope
from ptoas_check.validator.diagnostics.model import Label
from ptoas_check.validator.ir.core import Operation


class Fault(Exception):
    """Something is wrong with an op. `code` names a rule; whoever walks the ops sets `op`."""

    def __init__(
        self,
        code: str,
        reason: str,
        op: Operation | None = None,
        help: str | None = None,
        related: Sequence[Label] = (),
        scope: Scope | None = None,
        words: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(reason)
        self.code = code
        self.reason = reason
        self.op = op
        #: Advice that fits better than that of the rule.
        self.help = help
        self.related = related
        #: The versions of PTOAS that it holds for, where they differ.
        self.scope = scope
        #: For the other placeholders in the rule's message.
        self.words = words or {}


class ArgumentError(ValueError):
    """The caller's arguments do not fit the kernel."""


def not_implemented(what: str, help: str | None = None) -> Fault:
    return Fault("not-implemented", what, help=help)


@contextmanager
def blaming(op: Operation) -> Iterator[None]:
    """Places a fault at `op`, unless it is at an op inside that."""
    try:
        yield
    except Fault as fault:
        fault.op = fault.op or op
        raise
