"""The backend's errors: a fault at an op, and bad arguments. Any other exception is our bug."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from ptoas_check.rules.versions import Scope
from ptoas_check.validator.diagnostics.model import Label
from ptoas_check.validator.ir.core import Operation

NOT_IMPLEMENTED = "not-implemented"


class Fault(Exception):
    """Something is wrong with an op. `code` names a rule; `faults_at` fills in `op`."""

    def __init__(
        self,
        code: str,
        reason: str,
        op: Operation | None = None,
        help: str | None = None,
        related: Sequence[Label] = (),
        scope: Scope | None = None,
        words: Mapping[str, str] | None = None,
        row: int | None = None,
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
        #: In a run, the position of the faulty core or thread among those that are running.
        self.row = row


class ArgumentError(ValueError):
    """The caller's arguments do not fit the kernel."""


def not_implemented(what: str, help: str | None = None) -> Fault:
    return Fault(NOT_IMPLEMENTED, what, help=help)


@contextmanager
def faults_at(op: Operation) -> Iterator[None]:
    """Locates each fault that has no op yet at `op`."""
    try:
        yield
    except Fault as fault:
        fault.op = fault.op or op
        raise
