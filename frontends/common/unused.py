"""A register variable that nothing uses never reaches PTOAS, so its type earns only a warning."""

from ptoas_check.frontends.common.scalars import is_register
from ptoas_check.validator.diagnostics.model import Diagnostic
from ptoas_check.validator.ir import Block, walk

#: A path and a line. TIR records no column for a declaration.
_Line = tuple[str, int]
_TYPE_CODES = ("register-element", "lane-count")
_UNUSED = "nothing uses this register, so it never reaches PTOAS"


def unused_registers(block: Block) -> set[_Line]:
    """The lines that declare only registers which nothing reads or writes."""
    ops = walk(block.operations)
    declared = [op for op in ops if op.name == "var.declare" and is_register(op.results[0])]
    operands = {value for op in ops for value in op.operands} if declared else set()
    used = {op.span[:2] for op in declared if op.results[0] in operands}
    return {op.span[:2] for op in declared} - used


def excused(fault: Diagnostic, unused: set[_Line]) -> Diagnostic:
    """The fault as a warning, if it is in the type of an unused register."""
    if fault.span[:2] in unused and fault.code in _TYPE_CODES and fault.severity == "error":
        return fault._replace(severity="warning", notes=(*fault.notes, _UNUSED))
    return fault
