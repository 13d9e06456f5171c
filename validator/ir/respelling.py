"""Chooses between the spellings of an op that different releases of PTOAS parse."""

from typing import NamedTuple

from ptoas_check.rules.table import Rules
from ptoas_check.validator.ir.core import Operation, Program
from ptoas_check.validator.ir.parser.syntax import ParsedOperation


class Respelling(NamedTuple):
    """The named release's spelling where that is known, and otherwise the input's."""

    release: str | None = None
    input_types_offsets: bool = False

    @classmethod
    def for_program(cls, program: Program, rules: Rules, release: str | None) -> "Respelling":
        return cls(release, any(_typed_in_text(op, rules) for op in program.walk()))

    def keeps_text(self, op: ParsedOperation, rules: Rules) -> bool:
        """Whether an op that was read from text may be printed as it was read."""
        # Every release parses MLIR's own scalar ops, and only later ones parse their aliases.
        if self.release and op.syntax.is_alias:
            return False
        return _typed_in_text(op, rules) in (None, self.types_offset(op, rules))

    def types_offset(self, op: Operation, rules: Rules) -> bool:
        """Whether to list the type of the op's offset, which later PTOAS requires."""
        if not (rule := rules.op(op.name)) or rule.typed_offset_in is None:
            return False
        status = self.release and rules.timeline.status(self.release, *rule.typed_offset_in)
        if status in ("holds", "absent"):
            return status == "holds"
        is_typed = _typed_in_text(op, rules)
        return self.input_types_offsets if is_typed is None else is_typed


def _typed_in_text(op: Operation, rules: Rules) -> bool | None:
    """Whether the op's text lists its offset's type. `None` without such a text or offset."""
    if not isinstance(op, ParsedOperation) or op.syntax.generic or op.is_opaque:
        return None
    if not (rule := rules.op(op.name)) or rule.typed_offset_in is None:
        return None
    return len(op.syntax.listed_types) > len(rule.assembly.typed_operands(op.roles))
