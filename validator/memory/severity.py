"""Decides whether a memory fault is proved, and so is an error."""

from ptoas_check.validator.analysis.accesses import MemoryAccess
from ptoas_check.validator.analysis.iterations import Iteration
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.context import Context
from ptoas_check.validator.diagnostics.model import Severity
from ptoas_check.validator.ir.core import Operation


def proved(context: Context, op: Operation, is_sure: bool = True) -> Severity:
    """Under `--stage verifier`, only what the verifier refuses is an error."""
    is_compiled = context.settings.stage == "lowering" and op not in context.unreachable
    return "error" if is_sure and is_compiled else "warning"


def surely_runs(context: Context, access: MemoryAccess, iteration: Iteration) -> bool:
    """Whether the access runs in `iteration`, given that the kernel does any work.

    A loop of unknown length is taken to run once. So is a branch that holds every use of the
    access's buffer, as the usual guard around a core's whole work does.
    """
    if iteration.is_assumed or iteration.is_guarded(access.inputs):
        return False
    base = context.scalars.address(access.pointer).base
    users = [use.op for use in context.users.of(base)] if base else []
    for block in iteration.guards:
        if block.parent is None or Scalars.is_loop(block.parent):
            continue
        if block.parent.name != "scf.if" or not users:
            return False
        if not all(any(op.block is block for op in _with_ancestors(user)) for user in users):
            return False
    return True


def _with_ancestors(op: Operation) -> list[Operation]:
    return [op, *op.ancestors()]
