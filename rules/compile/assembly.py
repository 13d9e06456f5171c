"""Compiles how an op is written in IR: its forms, and the types that they list."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from ptoas_check.rules.compile.context import CompileContext
from ptoas_check.rules.compile.signatures import Patterns
from ptoas_check.rules.errors import Path, fault
from ptoas_check.rules.schema.file import TemplateModel
from ptoas_check.rules.syntax import Form, Parameter, pieces_of


def compile_assembly(
    context: CompileContext,
    templates: Sequence[TemplateModel],
    signatures: Sequence[Mapping[str, Any]],
    operands: Patterns,
    arguments: Collection[str],
    path: Path,
) -> dict[str, Any]:
    """The fields of an `Assembly`. `signatures` are what all cases share, and then each case."""
    stated = {key: getattr(each, key) for each in templates for key in each.model_fields_set}
    common, *cases = signatures
    untyped = [role for template in templates for role in template.untyped]
    segments = [tuple(segment) for template in templates for segment in template.segments]
    segmented = [role.rstrip("?") for segment in segments for role in segment]
    keywords = stated.get("type_keywords", {})
    context.require([*segmented, *keywords], operands, "operand", path)
    context.require(untyped, [*operands, *common["results"]], "operand or result", path)
    if (texts := stated.get("syntax")) is None:
        texts = [text for case in cases or [common] for text in _plain_lists(case["operands"])]
    forms = [Form.parse(text) for text in dict.fromkeys(texts)]
    for form in forms:
        _check_form(context, form, operands, arguments, (*path, "syntax"))
    parameters = [
        _parameter(role, common["operands"].get(role), pattern, role in untyped)
        for role, pattern in operands.items()
    ]
    return {
        "parameters": tuple(
            tuple(each._replace(keyword=keywords.get(each.role, ""))) for each in parameters
        ),
        "forms": tuple(map(tuple, forms)),
        "type_list": stated.get("type_order", "text"),
        "implied_results": tuple(
            _first_type(pattern) for role, pattern in common["results"].items() if role in untyped
        ),
        "segmentations": _segmentations(segments),
        "is_open": stated.get("open", False),
    }


def _parameter(
    role: str, shared: Mapping[str, Any] | None, pattern: Mapping[str, Any], is_untyped: bool
) -> Parameter:
    """`shared` is the role's pattern in all cases of the op, if all have it."""
    arity = "*" if pattern["repeats"] else "?" if shared is None or shared["optional"] else ""
    if not is_untyped:
        return Parameter(role, arity, pattern["kind"] == "mask")
    # Text may still list the type of an operand that can have several.
    typed = "optionally" if pattern["alternatives"] else "never"
    return Parameter(role, arity, False, typed, _first_type(pattern))  # type: ignore[arg-type]


def _first_type(pattern: Mapping[str, Any]) -> str | None:
    return dict(pattern["fixed"]).get("element") if pattern["kind"] == "scalar" else None


def _check_form(
    context: CompileContext, form: Form, operands: Patterns, arguments: Collection[str], path: Path
) -> None:
    try:
        pieces_of(form.text)
    except ValueError as error:
        raise fault(path, f"in `{form.text}`, {error}") from None
    context.require(form.roles, operands, "operand", path)
    context.require(filter(None, (*form.attributes, form.selector)), arguments, "attribute", path)


def _plain_lists(operands: Patterns) -> Iterator[str]:
    roles = [f"%{role}{'...' * pattern['repeats']}" for role, pattern in operands.items()]
    required = sum(not pattern["optional"] for pattern in operands.values())
    return (", ".join(roles[:count]) for count in range(required, len(roles) + 1))


def _segmentations(segments: list[tuple[str, ...]]) -> tuple[tuple[tuple[str, ...], ...], ...]:
    """The segments in full, and also without the optional ones, which have a `role?`."""
    whole = tuple(tuple(role.rstrip("?") for role in segment) for segment in segments)
    short = tuple(segment for segment in segments if not any("?" in role for role in segment))
    return tuple(dict.fromkeys(filter(None, (whole, short))))
