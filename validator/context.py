"""What an analysis of the whole program is given, and the results that analyses share."""

from collections.abc import Callable, Sequence
from functools import cached_property

from ptoas_check.validator.analysis.accesses import MemoryAccess
from ptoas_check.validator.analysis.calls import unreachable_ops
from ptoas_check.validator.analysis.footprints import Footprints
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.analysis.users import Users
from ptoas_check.validator.diagnostics.model import Diagnostic, Unchecked
from ptoas_check.validator.diagnostics.spelling import Spelling
from ptoas_check.validator.ir import Operation
from ptoas_check.validator.verify.ops import OpChecker


class Context:
    """One unit of a program: functions that calls connect, or the ops outside any function.

    The unit's structure is sound, and its variables have become values. Each shared analysis runs
    when it is first asked for.
    """

    def __init__(
        self,
        roots: Sequence[Operation],
        ops: Sequence[Operation],
        verified: OpChecker,
        scalars: Scalars,
        spelling: Spelling,
        is_reported: Callable[[Diagnostic], bool],
    ) -> None:
        #: The functions, or the ops outside functions.
        self.roots = roots
        #: The roots and every op inside them, in source order.
        self.ops = ops
        #: The verifier's result for each legal op. Faulty ops and their users are left out.
        self.outcomes = verified.outcomes
        self.rules, self.settings = verified.rules, verified.settings
        self.verifier, self.scalars, self.spelling = verified.verifier, scalars, spelling
        #: Whether neither the settings nor a comment silence a diagnostic.
        self.is_reported = is_reported
        #: Analyses add the ops that they could not judge, and the addresses that they do not know.
        self.unchecked: list[Unchecked] = []
        self.unknown_addresses: list[Unchecked] = []

    def target_of(self, op: Operation) -> str | None:
        return op.target or self.settings.target

    @cached_property
    def unreachable(self) -> set[Operation]:
        return unreachable_ops(self.roots)

    @cached_property
    def users(self) -> Users:
        return Users(self.ops)

    @cached_property
    def accesses(self) -> list[MemoryAccess]:
        """The reads and writes in every memory space, in source order, except by faulty ops."""
        footprints = Footprints(self.rules, self.scalars)
        return [
            MemoryAccess(op, footprint, footprints, self.scalars)
            for op in self.ops
            if (rule := self.rules.op(op.name)) and rule.effects and rule.effects.accesses
            # A frontend's scalar loads and stores are verified last.
            if op in self.outcomes or rule.effects.is_scalar
            for footprint in footprints.of(op)
        ]
