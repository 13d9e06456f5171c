"""Marks a function as the vector core's where `ptoas` would otherwise take it apart.

In a function that has sections and no kind, `ptoas` puts each stretch of VPTO ops into a section of
its own, and no register can leave one. It does not do that to VMI ops.
"""

from ptoas_check.rules.table import Rules
from ptoas_check.validator.analysis.effects import is_logical
from ptoas_check.validator.ir import Operation, Verbatim, walk

_KIND, _SECTION = "pto.kernel_kind", "pto.section.vector"


def mark_if_needed(function: Operation, rules: Rules) -> None:
    """Marks a function that has VMI ops outside its sections, and nothing for the cube core."""
    if any(_KIND in op.attributes for op in (function, function.parent) if op):
        return
    ops = function.walk()
    names = {op.name for op in ops}
    spaces = {value.type.space for op in ops for value in op.operands if value.type}
    if _SECTION not in names or "pto.section.cube" in names or spaces - {None, "gm", "ub"}:
        return
    beside = walk(op for block in function.blocks for op in block.operations if op.name != _SECTION)
    if any(is_logical(op, rules) for op in beside):
        function.attributes = {_KIND: Verbatim(f"#{_KIND}<vector>"), **function.attributes}
