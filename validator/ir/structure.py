"""The structural verifier: terminators, yields, calls, returns, and the types of modelled ops.

A type that is partly unknown fits wherever its known parts do.
"""

import re
from collections.abc import Callable, Iterator, Sequence

from ptoas_check.rules.table import Rules
from ptoas_check.validator.diagnostics.messages import diagnostic
from ptoas_check.validator.diagnostics.model import Diagnostic, Label
from ptoas_check.validator.diagnostics.spelling import Spelling
from ptoas_check.validator.ir import dialects
from ptoas_check.validator.ir.arith import integer_bits
from ptoas_check.validator.ir.core import TERMINATORS, Block, FunctionType, Operation, Value
from ptoas_check.validator.ir.types import INDEX, Type, scalar

_Faults = Iterator[Diagnostic]
_Types = Sequence[Type | None]

_CONSTRAINTS: dict[str, tuple[str, Callable[[Type], bool]]] = {
    "integer": ("an integer", lambda type: integer_bits(type) is not None),
    "float": ("a float", lambda type: type.kind == "scalar" and not integer_bits(type)),
    "number": ("a scalar", lambda type: type.kind == "scalar"),
}
_IMPLY_YIELD = ("scf.for", "scf.if", "scf.index_switch")
_REGION_COUNTS = {"scf.for": (1,), "scf.while": (2,), "scf.if": (1, 2), "scf.execute_region": (1,)}


def surely_differ(one: Type | None, other: Type | None) -> bool:
    if one == other or one is None or other is None:
        return False
    if "other" in (one.kind, other.kind):
        name, other_name = _name(one), _name(other)
        return bool(name and other_name) and name != other_name
    # A memref's text can be spelt in many ways.
    pairs = zip(one._replace(text=""), other._replace(text=""), strict=True)
    return any(a != b and None not in (a, b) for a, b in pairs)


def _name(type: Type) -> str | None:
    """The text before a type's `<`. `None` for an unmodelled type that has no name in IR."""
    is_named = type.kind != "other" or re.match(r"!\w+\.\w|(?:tensor|vector)<", type.text)
    return str(type).partition("<")[0].strip() if is_named else None


class Structure:
    def __init__(
        self, rules: Rules, spelling: Spelling, is_illegal: Callable[[Type | None], bool]
    ) -> None:
        self._rules, self._spelling, self._is_illegal = rules, spelling, is_illegal

    def mismatch(self, op: Operation, value: Value, used_as: Type) -> Diagnostic:
        given, used = self._spelt(value.type), self._spelt(used_as)
        origin = [Label(value.producer.span, f"defined as {given}")] if value.producer else []
        return self._type_fault("type-mismatch", op, value, used, *origin, other_given=used)

    def assignment_faults(self, op: Operation) -> _Faults:
        """The faults of a `var.write`."""
        variable, value = op.operands
        if self._conflict(variable.type, value.type):
            held, given = self._spelt(variable.type), self._spelt(value.type)
            fault = self._type_fault("type-mismatch", op, variable, held, other_given=given)
            yield fault._replace(help=f"assign it a {held}, or use another variable")

    def operand_faults(self, op: Operation) -> _Faults:
        """The type faults of an op of `dialects` in text. A frontend converts scalars itself."""
        definition, name = dialects.OPS[op.name], f"`{op.name}`"
        wanted = [definition.operands[role] for role in op.roles]
        wanted += [definition.result] * len(op.results)
        for value, constraint in zip((*op.operands, *op.results), wanted, strict=True):
            if need := _unmet(op, value.type, constraint):
                yield self._type_fault("operand-type", op, value, need, op=name, expected=need)
                return
        if definition.result != "*" and len(op.results) != bool(definition.result):
            words = {"expected": str(int(bool(definition.result))), "part": str(len(op.results))}
            yield diagnostic(self._rules, "result-count", op, op=name, **words)
        elif definition.assembly.type_list == "same":
            same = [op.operands[at] for at in definition.assembly.typed_operands(op.roles)]
            same += op.results if definition.result != "i1" else ()
            yield from self._passed(op, same, [same[0].type] * len(same))
        elif definition.assembly.type_list == "cast" and (reason := _bad_cast(op)):
            yield self._malformed(op, reason, "choose the cast that goes between these two types")

    def flow_faults(self, op: Operation) -> _Faults:
        """The faults of an op that holds regions, ends a block or calls, in a whole program."""
        if op.name in TERMINATORS:
            yield from self._terminator_faults(op)
        elif op.name == "func.call" and op.callee:
            if isinstance(signature := op.callee.attributes.get("function_type"), FunctionType):
                yield from self._passed(op, op.operands, signature.inputs, f"`@{op.symbol}` takes")
                yield from self._passed(op, op.results, signature.results, f"`@{op.symbol}` gives")
        elif op.name == "builtin.module":
            target = op.attributes.get("pto.target_arch")
            if isinstance(target, str) and target not in self._rules.targets:
                known = ", ".join(self._rules.targets)
                yield diagnostic(
                    self._rules, "unknown-target", op, given=f'"{target}"', expected=known
                )
        elif len(op.regions) not in _REGION_COUNTS.get(op.name, (len(op.regions),)):
            counts = " or ".join(map(str, _REGION_COUNTS[op.name]))
            reason = f"`{op.name}` has {len(op.regions)} regions"
            yield self._malformed(op, reason, f"give it {counts}")
        elif op.regions and op.name.startswith(("func.", "scf.")):
            yield from self._region_faults(op)

    def _region_faults(self, op: Operation) -> _Faults:
        entering = _types(op.operands[2:] if op.name == "scf.for" else op.operands)
        if isinstance(signature := op.attributes.get("function_type"), FunctionType):
            entering = signature.inputs
        if op.name in ("func.func", "scf.for", "scf.while"):
            yield from self._passed(op, op.body.arguments, entering, "its first block is given")
        if op.name == "scf.for":
            yield from self._passed(op, op.operands[3:], _types(op.results), "the loop gives")
            if (step := _constant(op.operand("step"))) is not None and step <= 0:
                help = "count upwards, and subtract the counter from the last index"
                yield self._malformed(op, f"the step of a loop must be positive, not {step}", help)
        if op.name == "scf.if" and op.results and len(op.regions) == 1:
            help = "add an `else` that yields values of the same types"
            yield self._malformed(op, "`scf.if` has results, and so needs `else`", help)
        may_omit_yield = op.name in _IMPLY_YIELD and not op.results
        for block in () if may_omit_yield else op.blocks:
            if not _may_be_terminated(block):
                end = _terminator_of(op, block).removeprefix("func.")
                reason = f"a block of this op must end in `{end}`"
                yield self._malformed(op, reason, f"add `{end}` as the last op of that block")

    def _terminator_faults(self, op: Operation) -> _Faults:
        block, parent = op.block, op.parent
        is_modelled = parent and dialects.assembly_of(parent.name, self._rules)
        if not (block and parent and is_modelled) or parent.is_opaque:
            return
        wanted = _terminator_of(parent, block)
        if block.operations[-1] is not op:
            reason = f"`{op.name}` must be the last op of its block"
            yield self._malformed(op, reason, "move the ops that follow it, or remove them")
        elif op.name.startswith("cf."):
            for target, passed in op.successors:
                takes = f"`^{target.label}` takes"
                yield from self._passed(op, op.operands[passed], _types(target.arguments), takes)
        elif op.name != wanted:
            reason = f"`{op.name}` cannot end this block of `{parent.name}`"
            help = f"write `{wanted.removeprefix('func.')}`" if wanted else "remove it"
            yield self._malformed(op, reason, help)
        elif isinstance(signature := parent.attributes.get("function_type"), FunctionType):
            yield from self._passed(op, op.operands, signature.results, "the function returns")
        else:
            goes_back = parent.name == "scf.while" and op.name == "scf.yield"
            types = _types(parent.body.arguments if goes_back else parent.results)
            yield from self._passed(op, op.operands_in("value"), types, f"`{parent.name}` carries")

    def _passed(
        self, op: Operation, values: Sequence[Value], types: _Types, taker: str = ""
    ) -> _Faults:
        if len(values) != len(types):
            reason = f"{taker} {len(types)} value{'s' * (len(types) != 1)}, not {len(values)}"
            yield self._malformed(op, reason)
            return
        for value, type in zip(values, types, strict=True):
            if type is None or not (op.declares_results or type.is_virtual):
                continue  # a frontend converts scalars itself
            if self._conflict(value.type, type):
                yield self.mismatch(op, value, type)

    def _conflict(self, one: Type | None, other: Type | None) -> bool:
        """Whether two legal types surely differ. An illegal type has its own error."""
        return surely_differ(one, other) and not (self._is_illegal(one) or self._is_illegal(other))

    def _type_fault(
        self, code: str, at: Operation, value: Value, need: str, *related: Label, **words: str
    ) -> Diagnostic:
        name, given = at.name_of(value), self._spelt(value.type)
        words |= {"value": f"`{name}`" if name else "the value", "given": given}
        fault = diagnostic(self._rules, code, at, *related, **words)
        return fault._replace(value=name, given=given, expected=(need,))

    def _malformed(self, op: Operation, reason: str, help: str | None = None) -> Diagnostic:
        return diagnostic(self._rules, "structure", op, help=help, reason=reason)

    def _spelt(self, type: Type | None) -> str:
        return self._spelling.type(type) if type else "?"


def _unmet(op: Operation, type: Type | None, constraint: str) -> str | None:
    """What a constraint of `dialects` needs, if the type is surely not that."""
    if type is None or type.kind == "other" or constraint in ("", "any", "*"):
        return None
    if constraint not in _CONSTRAINTS:
        return None if type == scalar(constraint) else constraint
    need, holds = _CONSTRAINTS[constraint]
    if not holds(type):
        return need
    has_sign = str(type.element).startswith(("si", "ui"))
    return "a signless integer" if has_sign and op.name.startswith("arith.") else None


def _constant(value: Value | None) -> int | None:
    op = value.producer if value else None
    number = op.attributes.get("value") if op and op.name == "arith.constant" else None
    return number if isinstance(number, int) else None


def _types(values: Sequence[Value]) -> _Types:
    return [value.type for value in values]


def _terminator_of(holder: Operation, block: Block) -> str:
    """The op that must end the block, or "" if none may."""
    if holder.name.startswith("scf."):
        is_test = holder.name == "scf.while" and block is holder.body
        return "scf.condition" if is_test else "scf.yield"
    return "func.return" if holder.name == "func.func" else ""


def _may_be_terminated(block: Block) -> bool:
    """Whether the block has a terminator, or ends in an unknown op that may be one."""
    if any(op.name in TERMINATORS for op in reversed(block.operations)):
        return True
    last = block.operations[-1].name if block.operations else "pto."
    return last not in dialects.OPS and not last.startswith(("pto.", "arith.", "memref."))


def _bad_cast(op: Operation) -> str | None:
    if len(op.operands) != 1 or len(op.results) != 1:
        return None
    source, result = op.operands[0].type, op.results[0].type
    if source is None or result is None or "other" in (source.kind, result.kind):
        return None
    have, want = integer_bits(source), integer_bits(result)
    if op.name.startswith("arith.index_cast"):
        is_legal = (source == INDEX) != (result == INDEX)
    elif have and want and op.name in ("arith.extsi", "arith.extui", "arith.trunci"):
        is_legal = INDEX not in (source, result) and (
            want < have if "trunc" in op.name else want > have
        )
    else:
        return None
    return None if is_legal else f"`{op.name}` cannot cast {source} to {result}"
