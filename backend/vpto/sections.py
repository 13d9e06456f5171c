"""Marks a function as the vector core's where `ptoas` would otherwise take it apart.

In a function that has sections and no kind, `ptoas` puts each stretch of VPTO ops into a section of
its own, and no register can leave one. It does not do that to VMI ops.
"""

from __future__ import annotations

import re

from ptoas_check.backend.statements import blocks
from ptoas_check.rules.table import VMI_PREFIX
from ptoas_check.validator.ir.parser.syntax import ParsedOperation, Program

_KIND = "pto.kernel_kind"


def functions_to_mark(program: Program) -> set[ParsedOperation]:
    """Those in which VMI ops stand beside sections, and nothing is for the cube core."""
    holders = [op for op in program.walk() if op.name == "builtin.module"]
    bodies = [
        block.operations for op in holders if _KIND not in op.attributes for block in blocks(op)
    ]
    return {op for body in (*program.sections, *bodies) for op in body if _needs_mark(op)}


def _needs_mark(function: ParsedOperation) -> bool:
    if function.name != "func.func" or _KIND in function.attributes or function.syntax.generic:
        return False
    names = {op.name for op in function.walk()}
    spaces = {value.type.space for op in function.walk() for value in op.operands if value.type}
    if (
        "pto.section.vector" not in names
        or "pto.section.cube" in names
        or spaces - {None, "gm", "ub"}
    ):
        return False
    return any(
        inner.name.startswith(VMI_PREFIX)
        for block in blocks(function)
        for op in block.operations
        if op.name != "pto.section.vector"
        for inner in op.walk()
    )


def marked(header: str) -> str:
    """`header` runs from `func.func` to the first op of its body."""
    kind = f"{_KIND} = #pto.kernel_kind<vector>"
    if listed := re.search(r"\battributes\s*\{(?=\s*(\}?))", header):
        return f"{header[: listed.end()]}{kind}{'' if listed[1] else ', '}{header[listed.end() :]}"
    return re.sub(r"\{(?=(?:\s|//.*\n)*\Z)", f"attributes {{{kind}}} {{", header, count=1)
