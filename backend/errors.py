"""The errors that the backend raises on purpose. Any other exception is a bug in it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from ptoas_check.rules.versions import Scope
from ptoas_check.validator.diagnostics.model import Label
from ptoas_check.validator.ir import Operation

NOT_IMPLEMENTED = "not-implemented"
_EXTRA_PACKAGES = ("llvmlite", "ml_dtypes", "numpy")


@dataclass(eq=False)
class Fault(Exception):
    """Something is wrong with an op. `code` names a rule; `faults_at` fills in `op`."""

    code: str
    reason: str
    op: Operation | None = None
    #: Advice that replaces the rule's own.
    help: str | None = None
    related: Sequence[Label] = ()
    #: The versions of PTOAS that the fault holds for, where they differ.
    scope: Scope | None = None
    #: The text for the other placeholders in the rule's message.
    words: Mapping[str, str] = field(default_factory=dict)
    #: In a run, the position of the faulty core or thread among those that are running.
    row: int | None = None


class MissingExtraError(ImportError):
    """A package of the `backend` extra is not installed."""


class ArgumentError(ValueError):
    """The caller's arguments do not fit the kernel."""


def not_implemented(what: str, help: str | None = None, at: Operation | None = None) -> Fault:
    return Fault(NOT_IMPLEMENTED, what, at, help)


@contextmanager
def faults_at(op: Operation) -> Iterator[None]:
    """Locates each fault that has no op yet at `op`."""
    try:
        yield
    except Fault as fault:
        fault.op = fault.op or op
        raise


@contextmanager
def importing_extra(purpose: str) -> Iterator[None]:
    """Turns a failed import of an optional package into advice on installing it."""
    try:
        yield
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        if package not in _EXTRA_PACKAGES:
            raise
        message = f"{purpose} needs {package}; install it with `pip install 'ptoas-check[backend]'`"
        raise MissingExtraError(message, name=package) from None
