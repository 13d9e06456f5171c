"""Analyses the alignment of VMI loads and stores, before the lowering changes the program."""

from typing import NamedTuple

from ptoas_check.backend.target.hardware import Hardware
from ptoas_check.backend.target.instructions import STRIDE_ROLES
from ptoas_check.validator.analysis.effects import is_logical
from ptoas_check.validator.analysis.footprints import Footprints
from ptoas_check.validator.analysis.scalars import Scalars
from ptoas_check.validator.ir import Operation, Program


class BlockAlignment(NamedTuple):
    """What is known of an access's alignment to whole blocks."""

    #: Whether every version asked about requires that alignment.
    is_required: bool
    start_is_proved: bool
    stride_is_proved: bool


def alignments(program: Program, hardware: Hardware) -> dict[Operation, BlockAlignment]:
    scalars, block, by_op = Scalars(hardware.rules), hardware.block_bytes, {}
    footprints = Footprints(hardware.rules, scalars)
    for op in program.walk():
        pointer, offset = op.operand("source") or op.operand("destination"), op.operand("offset")
        if is_logical(op, hardware.rules) and pointer and offset:
            size = scalars.element_bytes(pointer.type) or 1
            strides = filter(None, map(op.operand, STRIDE_ROLES))
            needs = footprints.alignments(op)
            by_op[op] = BlockAlignment(
                all(needs[version].bytes >= block for version in hardware.versions),
                min(scalars.multiple(pointer), scalars.multiple(offset) * size) >= block,
                all(scalars.multiple(stride) * size >= block for stride in strides),
            )
    return by_op
