"""Compiles how an op is written in IR: its forms, and the types that they list."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ptoas_check.rules.compile.context import CompileContext, last_wins
from ptoas_check.rules.compile.signatures import MergedParts
from ptoas_check.rules.errors import Path, fault
from ptoas_check.rules.schema.file import TemplateModel
from ptoas_check.rules.syntax import Assembly, Form, Parameter, pieces_of
from ptoas_check.rules.table import Pattern, Signature


def compile_assembly(
    context: CompileContext,
    templates: Sequence[TemplateModel],
    signatures: Sequence[Signature],
    op: MergedParts,
    path: Path,
) -> Assembly:
    """`signatures` are what all cases share, and then each case. `op` merges them all."""
    stated = last_wins(TemplateModel, templates)
    common, *cases = signatures
    untyped = [role for template in templates for role in template.untyped]
    segments = [tuple(segment) for template in templates for segment in template.segments]
    segmented = [role.rstrip("?") for segment in segments for role in segment]
    keywords = stated.type_keywords
    context.require([*segmented, *keywords], op.operands, "operand", path)
    context.require(untyped, [*op.operands, *common.results], "operand or result", path)
    if (texts := stated.syntax) is None:
        texts = [text for case in cases or [common] for text in _plain_lists(case.operands)]
    parameters = []
    for role, pattern in op.operands.items():
        is_required = role in common.operands and not common.operands[role].optional
        arity = "*" if pattern.repeats else "" if is_required else "?"
        parameter = Parameter(role, arity, pattern.kind == "mask", keyword=keywords.get(role, ""))
        parameters.append(_untyped(parameter, pattern) if role in untyped else parameter)
    return Assembly(
        tuple(parameters),
        tuple(_form(context, text, op, (*path, "syntax")) for text in dict.fromkeys(texts)),
        stated.type_order,
        tuple(_first_type(common.results[role]) for role in common.results if role in untyped),
        _segmentations(segments),
        stated.open,
    )


def _untyped(parameter: Parameter, pattern: Pattern) -> Parameter:
    """Text may still list the type of an operand that can have several."""
    return parameter._replace(
        is_mask=False,
        typed="optionally" if pattern.alternatives else "never",
        implied=_first_type(pattern),
    )


def _first_type(pattern: Pattern) -> Any:
    return dict(pattern.fixed).get("element") if pattern.kind == "scalar" else None


def _form(context: CompileContext, text: str, op: MergedParts, path: Path) -> Form:
    form = Form.parse(text)
    try:
        pieces_of(form.text)
    except ValueError as error:
        raise fault(path, f"in `{form.text}`, {error}") from None
    context.require(form.roles, op.operands, "operand", path)
    context.require([*form.attributes, form.selector], op.arguments, "attribute", path)
    return form


def _plain_lists(operands: Mapping[str, Pattern]) -> Iterator[str]:
    roles = [f"%{role}{'...' * pattern.repeats}" for role, pattern in operands.items()]
    required = sum(not pattern.optional for pattern in operands.values())
    return (", ".join(roles[:count]) for count in range(required, len(roles) + 1))


def _segmentations(segments: list[tuple[str, ...]]) -> tuple[tuple[tuple[str, ...], ...], ...]:
    """The segments in full, and also without the optional ones, which have a `role?`."""
    whole = tuple(tuple(role.rstrip("?") for role in segment) for segment in segments)
    short = tuple(segment for segment in segments if not any("?" in role for role in segment))
    return tuple(dict.fromkeys(filter(None, (whole, short))))
