"""Lowers a whole program: replaces its VMI ops, and respells the ops that carry VMI values."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ptoas_check.backend.a2a3 import tiles
from ptoas_check.backend.builder import I1, Scope, Ssa, listed
from ptoas_check.backend.errors import Fault, not_implemented
from ptoas_check.backend.gate import Kernel
from ptoas_check.backend.printer import Piece
from ptoas_check.backend.rewriter import Rewriter
from ptoas_check.backend.statements import is_virtual, result_type
from ptoas_check.backend.target.hardware import Hardware
from ptoas_check.backend.target.instructions import check_sizes, decode
from ptoas_check.backend.vpto import (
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
from ptoas_check.backend.vpto.aliases import VmiAliases, without_vmi_comments
from ptoas_check.backend.vpto.emitter import Emitter
from ptoas_check.rules.table import VMI_PREFIX, short_name
from ptoas_check.validator.ir.core import Value
from ptoas_check.validator.ir.parser import terms
from ptoas_check.validator.ir.parser.scanner import NAME, RESULTS, STRING
from ptoas_check.validator.ir.parser.syntax import Block, ParsedOperation, Program
from ptoas_check.validator.ir.types import Type

HANDLERS = {
    name: handler
    for module in (
        broadcasts,
        conversions,
        elementwise,
        indexed,
        masks,
        memory,
        reductions,
        shuffles,
    )
    for name, handler in module.HANDLERS.items()
}

#: The dialects whose ops only pass values on, so that one value can become several.
_CARRIERS = ("scf.", "func.")
#: Ops that can stand between vector ops without ending the vector scope that `ptoas` infers.
_WITHIN_VECTOR_SCOPE = (VMI_PREFIX, "arith.", "scf.", "pto.addptr", "pto.castptr")

_USE = rf"{NAME}(?:\#\d+)?"
_TYPE = r"!pto\.vmi\.\w+\s*<(?:[^<>]|<[^<>]*>)*>"
_TOKEN = re.compile(
    rf"""{STRING}|//.*
    |(?P<argument>{NAME})\s*=\s*(?P<initial>{_USE})
    |(?P<value>{_USE})(?:(?P<colon>\s*:\s*)(?P<declared>{_TYPE}))?
    |(?P<arrow>->\s*)?(?P<type>{_TYPE})""",
    re.VERBOSE,
)


def lower_to_vpto(kernel: Kernel) -> str:
    for op in kernel.program.walk():
        if op.name in tiles.GATHERS and (op.target or kernel.settings.target) in tiles.TARGETS:
            raise Fault("not-implemented", "VPTO for an A2/A3 gather", op, "use `--emit ub`")
    return _Lowering(kernel.program, kernel.hardware).rewrite().text


def _ends_vector_scope(op: ParsedOperation) -> bool:
    return not all(inner.name.startswith(_WITHIN_VECTOR_SCOPE) for inner in op.walk())


def _comma_separated(items: Iterable[Sequence[Piece]]) -> list[Piece]:
    return [piece for item in items for piece in (", ", *item)][1:]


class _Lowering(Rewriter):
    def __init__(self, program: Program, hardware: Hardware) -> None:
        super().__init__(program, without_vmi_comments(program.source.text))
        self._emit = Emitter(self.builder, hardware)
        self._aliases = VmiAliases()
        self._to_mark = sections.functions_to_mark(program)
        #: What has taken the place of a value: a `Vector`, a `Mask` or a scalar with a new name.
        self._lowered: dict[Value, Any] = {}

    def scope_for(self, op: ParsedOperation) -> Scope:
        return Scope(super().scope_for(op).admits_scalars, not _ends_vector_scope(op))

    def replace(self, op: ParsedOperation) -> bool:
        if op.name.startswith(VMI_PREFIX):
            self._lower(op)
            return True
        check_sizes(op)
        if op.name == "arith.select" and op.syntax.vmi_types:
            condition, if_true, if_false = op.operands
            choices = self._lowered[if_true], self._lowered[if_false]
            scalar = self._operand(condition, I1)
            chosen = boundaries.choose(self._emit, scalar, *choices, result_type(op))
            self._lowered[op.results[0]] = chosen
            return True
        virtual = op.syntax.vmi_types or any(is_virtual(value.type) for value in op.operands)
        if virtual and not op.name.startswith(_CARRIERS):
            raise not_implemented(f"lowering `{op.name}` on VMI values")
        if _ends_vector_scope(op):
            self.builder.scopes[-1].registers.clear()
        return False

    def _lower(self, op: ParsedOperation) -> None:
        instruction = decode(op)
        if instruction.name not in HANDLERS:
            raise not_implemented(f"lowering `{short_name(op.name)}`")
        types = dict(zip(op.operands, op.syntax.operand_types, strict=True))
        inputs = [self._operand(value, types[value]) for value in instruction.inputs]
        keywords = {key: self._operand(it, types[it]) for key, it in instruction.keywords.items()}
        outcome = HANDLERS[instruction.name](self._emit, instruction, *inputs, **keywords)
        if op.results:
            results = outcome if isinstance(outcome, list) else [outcome]
            self._lowered.update(zip(op.results, results, strict=True))

    def _operand(self, value: Value, type: Type | None = None) -> Any:
        return self._lowered.get(value) or self.kept(value, type)

    def respell(
        self, text: str, op: ParsedOperation | None, block: Block | None
    ) -> Iterable[Piece]:
        if op is None:
            return [self._aliases.without_definitions(text)]
        text = self._aliases.expanded(text)
        if block and op in self._to_mark:
            self._to_mark.remove(op)
            text = sections.marked(text)
        pieces: list[Piece] = []
        results = re.match(rf"{RESULTS}(?=\s*=)", text)
        if results and any(is_virtual(result.type) for result in op.results):
            defined = [self._define(result, self.builder.depth) for result in op.results]
            pieces += _comma_separated([register] for group in defined for register in group)
            text = text[results.end() :]
        done = 0
        for token in _TOKEN.finditer(text):
            pieces += [text[done : token.start()], *self._respell_token(token, op, block)]
            done = token.end()
        return [*pieces, text[done:]]

    def _respell_token(
        self, token: re.Match[str], op: ParsedOperation, block: Block | None
    ) -> Iterator[Piece]:
        arguments = {value.name: value for value in (block.arguments if block else ())}
        argument = arguments.get(token["argument"] or token["value"])
        if argument and is_virtual(argument.type):
            registers = self._define(argument, self.builder.depth + 1)
            if token["initial"]:
                pairs = zip(registers, self._use(token["initial"], op), strict=True)
                yield from _comma_separated([new, " = ", initial] for new, initial in pairs)
            else:
                yield from _comma_separated([new, f": {new.type}"] for new in registers)
        elif token["argument"]:
            yield token.string[token.start() : token.start("initial")]
            yield from self._use(token["initial"], op)
        elif token["value"]:
            yield from _comma_separated([use] for use in self._use(token["value"], op))
            if token["declared"]:
                yield token["colon"] + self._types(token["declared"])
        elif token["type"]:
            types = self._types(token["type"])
            yield f"{token['arrow']}({types})" if token["arrow"] else types
        else:
            yield token[0]

    def _types(self, text: str) -> str:
        return listed(boundaries.physical_types(self._emit, terms.parse_type(text)))

    def _define(self, value: Value, depth: int) -> list[Ssa]:
        """New names for a result or a block argument."""
        if value.type is None:
            raise not_implemented(f"lowering `{value.name}`, whose type is not known")
        if not is_virtual(value.type):
            self._lowered[value] = Ssa(value.type, depth, stem=value.name or "")
            return [self._lowered[value]]
        types = boundaries.physical_types(self._emit, value.type)
        registers = [Ssa(type, depth, stem=value.name or "") for type in types]
        self._lowered[value] = boundaries.from_registers(self._emit, registers, value.type)
        return registers

    def _use(self, name: str, op: ParsedOperation) -> Sequence[Piece]:
        for value in op.operands:
            same = (value.name or "").removesuffix("#0") == name.removesuffix("#0")
            if same and (lowered := self._lowered.get(value)):
                if isinstance(lowered, Ssa):
                    return [lowered]
                assert value.type is not None
                return boundaries.to_registers(self._emit, lowered, value.type)
        return [name]
