"""What an analysis of the whole program is given."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ptoas_check.rules.table import Rules
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.diagnostics.model import Unchecked
from ptoas_check.validator.diagnostics.spelling import Spelling
from ptoas_check.validator.ir.core import Operation
from ptoas_check.validator.settings import Settings
from ptoas_check.validator.verify.outcome import Outcome
from ptoas_check.validator.verify.verifier import OpVerifier


class Context(NamedTuple):
    """One unit of a program: functions that calls connect, or the ops outside any function.

    Its structure is sound, and its variables have become values.
    """

    #: The functions, or the ops outside them.
    roots: Sequence[Operation]
    #: Those and all that they hold, in source order.
    ops: Sequence[Operation]
    #: Of each op of the rules file that some version takes, and that follows no fault.
    outcomes: Mapping[Operation, Outcome]
    scalars: Scalars
    rules: Rules
    settings: Settings
    verifier: OpVerifier
    spelling: Spelling
    #: An analysis adds to these what it could not look at.
    unchecked: list[Unchecked]
    unknown_addresses: list[Unchecked]
