"""Verifies `pto.alignment`, with which a program vouches for an address."""

from collections.abc import Iterator

from ptoas_check.validator.context import Context
from ptoas_check.validator.diagnostics.messages import diagnostic
from ptoas_check.validator.diagnostics.model import Diagnostic
from ptoas_check.validator.ir import Attribute, Operation

_CLAIM = "pto.alignment"


def claim_faults(context: Context) -> Iterator[Diagnostic]:
    claims = context.rules.memory.claims
    if not (claims and (scope := context.verifier.scope(claims.versions, claims.unknown_in))):
        return
    for op in context.ops:
        for reason in filter(None, _refusals(op, context)):
            yield diagnostic(context.rules, "alignment-claim", op.span, reason=reason).within(scope)


def _refusals(op: Operation, context: Context) -> Iterator[str | None]:
    """For the op's claim, and for each of a function's arguments: why it is refused, if it is."""
    if _CLAIM in op.attributes:
        is_cast = op.name == "pto.castptr" and op.operands[0].kind in (None, "scalar")
        if is_cast and op.results[0].kind in (None, "ptr"):
            yield _bad_number(op.attributes[_CLAIM], context.scalars.constant(op.operands[0]))
        else:
            yield "only a `castptr` from an integer to a pointer can have one"
    if _CLAIM in str(op.attributes.get("res_attrs", "")):
        yield "a function's result cannot have one"
    for argument in op.body.arguments if op.name == "func.func" and op.blocks else ():
        if _CLAIM in argument.attributes and argument.kind in (None, "ptr"):
            yield _bad_number(argument.attributes[_CLAIM], None)
        elif _CLAIM in argument.attributes:
            yield f"`{argument.name}` is not a pointer"


def _bad_number(alignment: Attribute, address: float | None) -> str | None:
    if type(alignment) is not int:
        return "it must be an integer"
    if alignment <= 0 or alignment.bit_count() != 1:
        return f"{alignment} is not a positive power of two"
    if address is not None and address % alignment:
        return f"the address {address} is not a multiple of {alignment}"
    return None
