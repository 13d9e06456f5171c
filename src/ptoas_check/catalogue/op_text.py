"""Writes one op as a statement in shorthand IR."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ptoas_check.rules.syntax import Form
from ptoas_check.rules.table import OpRule
from ptoas_check.validator.diagnostics.model import Span
from ptoas_check.validator.ir import INDEX, Attribute, Operation, Type, Value, statements
from ptoas_check.validator.ir.shorthand import shortened
from ptoas_check.validator.verify.match import Operand, Query
from ptoas_check.validator.verify.verifier import OpVerifier, Verdict

_ANY_INDEX, _ACTIVE_LANES = 64, 4


class Instance(NamedTuple):
    """An op with all its types and attributes."""

    rule: OpRule
    #: `None` for an op that has only the generic form.
    form: Form | None
    operands: Sequence[tuple[str, Type]]
    attributes: Mapping[str, Attribute]
    results: Sequence[tuple[str, Type]]

    def verdict(self, verifier: OpVerifier, with_constants: bool = False) -> Verdict:
        """Verifies the op. `with_constants` gives its indices the values that `statement` does."""
        operands = tuple(
            Operand(type, _constant(self, role, type) if with_constants else None)
            for role, type in self.operands
        )
        roles, results = tuple(role for role, _ in self.operands), tuple(t for _, t in self.results)
        query = Query(roles, operands, self.attributes, results, True, verifier.settings.target)
        return verifier.verdict(self.rule, query)


def statement(op: Instance) -> str:
    """Writes the op with its values named after their roles, for `whole_program` to define."""
    operands, results = _names(op.operands), _names(op.results)
    for at, (role, type) in enumerate(op.operands):
        if (value := _constant(op, role, type)) is not None:
            operands[at] = f"%c{value}"
    results = [f"{name}_new" if name in operands else name for name in results]
    values = [Value(type, name) for (_, type), name in zip(op.operands, operands, strict=True)]
    roles, made = tuple(role for role, _ in op.operands), [Value(type) for _, type in op.results]
    built = Operation(op.rule.name, values, roles, op.attributes, made, Span("", 1))
    assembly = op.rule.assembly._replace(forms=(op.form,) if op.form else ())
    text = shortened(statements.statement(assembly, built, lambda value: str(value.name)))
    return f"{', '.join(results)} = {text}" if results else text


def _constant(op: Instance, role: str, type: Type) -> int | None:
    """The value that `statement` gives to an operand, if it is an index."""
    if type != INDEX:
        return None
    if op.form and f"[%{role}]" in op.form.text:
        return 0
    return _ACTIVE_LANES if any(made.kind == "mask" for _, made in op.results) else _ANY_INDEX


def _names(values: Sequence[tuple[str, Type]]) -> list[str]:
    roles = [role for role, _ in values]
    return [f"%{role}{at if roles.count(role) > 1 else ''}" for at, role in enumerate(roles)]
