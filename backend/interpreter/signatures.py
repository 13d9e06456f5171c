"""Checks the operands of the ops that the rules do not cover, such as those of VPTO.

A signature lists kinds, as in `T, T|scalar, mask? -> T`. `T`, `U` and `V` are physical registers:
each new lane count takes the next letter. `|` gives a choice, `?` is optional and `*` repeats.
"""

from __future__ import annotations

import re
from functools import cache

from ptoas_check.backend.errors import Fault
from ptoas_check.backend.target.hardware import Hardware
from ptoas_check.backend.target.instructions import Instruction
from ptoas_check.validator.ir.arith import integer_bits
from ptoas_check.validator.ir.core import Value

_KINDS = {"physical_mask": "mask", "memref": "ptr", "vreg": "vmi", "mask": "vmi"}
_UNIONS = {"register": "T|U|V", "scalar": "int|float", "any": r"\w+"}


def check_signature(instruction: Instruction, signature: str, hardware: Hardware) -> None:
    op = instruction.op
    letters: dict[int | None, str] = {}

    def kind(value: Value) -> str:
        if value.type is None:
            return "other"
        if value.type.kind == "scalar":
            is_float = value.type.element in (*hardware.rules.elements, "f64")
            return "int" if integer_bits(value.type) else "float" if is_float else "other"
        if value.type.kind != "physical_vreg":
            return _KINDS.get(value.type.kind, value.type.kind)
        if value.type.lanes != hardware.lanes(hardware.element(value.type.element).bits):
            reason = f"`{value.type}` is not a register of {hardware.register_bytes} bytes"
            raise Fault("run-fault", reason)
        return letters.setdefault(value.type.lanes, "TUVW"[min(len(letters), 3)])

    kinds = [*map(kind, instruction.inputs), "->", *map(kind, op.results)]
    if not _pattern(signature).fullmatch("".join(f"{each} " for each in kinds)):
        help = "check its operands and results against the specification"
        reason = f"`{op.name}` cannot take these operands or give these results"
        raise Fault("run-fault", f"{reason}; its form is `{signature}`", help=help)


@cache
def _pattern(signature: str) -> re.Pattern[str]:
    words = re.findall(r"(->|[\w|]+)([?*]?)", signature)
    return re.compile(
        "".join(
            f"(?:(?:{'|'.join(_UNIONS.get(kind, kind) for kind in kinds.split('|'))}) ){count}"
            for kinds, count in words
        )
    )
