"""Lowers a whole program: replaces its VMI ops, and retypes the ops that carry VMI values."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

from ptoas_check.backend.a2a3 import tiles
from ptoas_check.backend.errors import not_implemented
from ptoas_check.backend.kernel import Kernel
from ptoas_check.backend.rewriting import Rewriter
from ptoas_check.backend.target.instructions import Instruction, check_sizes, type_of
from ptoas_check.backend.vpto import (  # noqa: F401 (most of these only add to `LOWERINGS`)
    boundaries,
    broadcasts,
    conversions,
    elementwise,
    indexed,
    masks,
    memory,
    reductions,
    sections,
    shuffles,
)
from ptoas_check.backend.vpto.emitter import LOWERINGS, Emitter
from ptoas_check.backend.vpto.scopes import form_scopes
from ptoas_check.rules.table import VMI_PREFIX, short_name
from ptoas_check.validator.analysis.effects import is_erased, is_logical
from ptoas_check.validator.ir import VERBATIM, FunctionType, Operation, Program, Type, Value

#: The dialects whose ops only pass values on, so that one value can become several.
_CARRIERS = ("scf.", "func.", "cf.")


def lower_to_vpto(kernel: Kernel) -> Program:
    program, hardware = kernel.program, kernel.hardware
    for op in program.walk():
        if op.name in tiles.GATHERS and kernel.is_a2a3(op):
            raise not_implemented("VPTO for an A2/A3 gather", "use `--emit ub`", at=op)
    for function in program.functions:
        sections.mark_if_needed(function, hardware.rules)
    lowering = _Lowering(kernel)
    program = lowering.rewrite(program)
    form_scopes(program, lowering.builder.removable, hardware.rules)
    return program


def _is_virtual(value: Value) -> bool:
    return value.type is not None and value.type.is_virtual


class _Lowering(Rewriter):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel.hardware)
        self._kernel = kernel
        self._emit = Emitter(self.builder, kernel)
        #: What has taken the place of a value: a `Vector`, a `Mask` or a scalar.
        self._lowered: dict[Value, Any] = {}

    def replace(self, op: Operation) -> bool:
        if op.name == VERBATIM:  # a comment that names a VMI op is now stale
            return VMI_PREFIX in str(op.attributes["text"])
        if is_erased(op, self.hardware.rules):  # as `ptoas` does before it forms scopes
            return not self._kernel.is_a2a3(op)
        check_sizes(op)
        if results := self._replacements(op):
            self._lowered.update(zip(op.results, results, strict=True))
        if results is not None:
            return True
        self._retype(op)
        return False

    def _replacements(self, op: Operation) -> list[Any] | None:
        """What the results of `op` become, or `None` if it stays."""
        emit, is_virtual = self._emit, any(map(_is_virtual, op.results))
        if op.name == "arith.select" and is_virtual:
            condition, if_true, if_false = map(self._operand, op.operands)
            return [boundaries.choose(emit, condition, if_true, if_false, type_of(op.results[0]))]
        if op.name == "pto.unspecified_value" and is_virtual:
            return [boundaries.zero(emit, type_of(op.results[0]))]
        if not is_logical(op, self.hardware.rules):
            return None
        instruction = emit.instruction = Instruction(op, self.hardware)
        if instruction.name not in LOWERINGS:
            raise not_implemented(f"lowering `{short_name(op.name)}`")
        handler = instruction.by_keyword(LOWERINGS[instruction.name])
        outcome = handler(emit, *map(self._operand, instruction.operands))
        return outcome if isinstance(outcome, list) else [outcome] * len(op.results)

    def _operand(self, value: Value) -> Any:
        if value not in self._lowered and _is_virtual(value):
            raise not_implemented(f"lowering a use of `{value.name}` above its definition")
        return self._lowered.get(value, value)

    def _retype(self, op: Operation) -> None:
        """Gives an op that stays one value for each register."""
        arguments = [value for block in op.blocks for value in block.arguments]
        is_virtual = any(map(_is_virtual, (*op.operands, *op.results, *arguments)))
        if is_virtual and (op.is_opaque or not op.name.startswith(_CARRIERS)):
            raise not_implemented(f"lowering `{op.name}` on VMI values")
        groups = [self._registers(value) for value in op.operands]
        starts = [0, *itertools.accumulate(map(len, groups))]
        op.operands = [register for group in groups for register in group]
        op.roles = tuple(role for role, group in zip(op.roles, groups, strict=False) for _ in group)
        op.successors = [
            edge._replace(operands=slice(starts[edge.operands.start], starts[edge.operands.stop]))
            for edge in op.successors
        ]
        op.results = self._split(op.results)
        for block in op.blocks:
            block.arguments = self._split(block.arguments)
        if isinstance(signature := op.attributes.get("function_type"), FunctionType):
            physical = FunctionType(*map(self._physical_types, signature))
            # These have an entry for each value, so they no longer fit once one is split.
            stale = () if physical == signature else ("arg_attrs", "res_attrs")
            kept = {name: value for name, value in op.attributes.items() if name not in stale}
            op.attributes = {**kept, "function_type": physical}

    def _registers(self, value: Value) -> Sequence[Value]:
        if not _is_virtual(value):
            return [self._operand(value)]
        return boundaries.to_registers(self._emit, self._operand(value), type_of(value))

    def _split(self, definitions: Iterable[Value]) -> list[Value]:
        """Results or block arguments, with each VMI value replaced by its registers."""
        values = []
        for value in definitions:
            registers = [value]
            if _is_virtual(value):
                types = boundaries.physical_types(self._emit, type_of(value))
                registers = [Value(type, value.name, value.producer) for type in types]
                for register in registers:
                    register.block = value.block
                lowered = boundaries.from_registers(self._emit, registers, type_of(value))
                self._lowered[value] = lowered
            values += registers
        return values

    def _physical_types(self, types: Iterable[Type]) -> tuple[Type, ...]:
        return tuple(part for type in types for part in boundaries.physical_types(self._emit, type))
