"""Compiles one op, or one type, from its templates and cases."""

from collections.abc import Iterable
from typing import Any

from ptoas_check.rules.compile.assembly import compile_assembly
from ptoas_check.rules.compile.context import CompileContext
from ptoas_check.rules.compile.effects import compile_effects
from ptoas_check.rules.compile.signatures import (
    Part,
    argument_sorts,
    compile_signature,
    merged_parts,
    patterns_of,
    valued_operands,
    variable_sorts,
)
from ptoas_check.rules.errors import Path, fault
from ptoas_check.rules.schema import file as model
from ptoas_check.rules.schema.entry import Facts, Versioned
from ptoas_check.rules.table import full_name


def compile_op(context: CompileContext, key: str, op: model.OpModel) -> dict[str, Any]:
    name, path = full_name(key), ("ops", key)
    parts = list(merged_parts(context, op, path))
    templates = [part for part, _ in parts if isinstance(part, model.TemplateModel)]
    written_cases = [
        (case, (*at, "cases", index))
        for part, at in parts
        if isinstance(part, model.TemplateModel)
        for index, case in enumerate(part.cases)
    ]
    case_parts = [[*parts, *merged_parts(context, case, at)] for case, at in written_cases]
    everything = [part for listed in case_parts or [parts] for part in listed]
    operands = patterns_of(context, everything, "operands")
    arguments = argument_sorts(context, everything)
    selectors = {**arguments, **variable_sorts(patterns_of(context, parts, "operands"))}
    cases = [
        {
            **compile_signature(context, listed, arguments, at),
            "when": context.expressions.condition(case.when or "True", selectors, (*at, "when")),
            **context.version_range(case, at),
        }
        for (case, at), listed in zip(written_cases, case_parts, strict=True)
    ]
    config = _config_checks(op, operands, path)
    common = compile_signature(context, [*parts, *config], arguments, None if cases else path)
    signatures, names = cases or [common], common["names"]
    families = context.file.unchecked
    context.require(filter(None, [op.unchecked]), families, "family", (*path, "unchecked"))
    context.require(filter(None, [op.scalar_form, op.fuses_into]), context.file.ops, "op", path)
    stated = ((each, at) for each, at in reversed(parts) if isinstance(each, model.TemplateModel))
    typed_offset = next(((each.typed_offset, at) for each, at in stated if each.typed_offset), None)
    explain = next((each.explain for each in reversed(templates) if each.explain), None)
    cost = next((each.cost for each in reversed(templates) if each.cost), None)
    priced = [cost.family] if cost else []
    context.require(priced, context.file.pipeline.families, "family", (*path, "cost"))
    all_active = context.expressions.condition(op.all_active, names, (*path, "all_active"))
    conditions = [check["holds"] for each in signatures for check in each["checks"]]
    return {
        "name": name,
        "summary": op.summary,
        "legacy": op.legacy,
        "scalar_form": op.scalar_form and full_name(op.scalar_form),
        "fuses_into": op.fuses_into and full_name(op.fuses_into),
        **context.version_range(op, path),
        "operands": tuple(operands),
        "assembly": context.intern(
            compile_assembly(context, templates, [common, *cases], operands, arguments, path)
        ),
        "typed_offset_in": typed_offset and _rule_sets(context, *typed_offset),
        "effects": compile_effects(context, templates, arguments, path),
        "unchecked": op.unchecked and families[op.unchecked].reason,
        "cost": cost and cost.model_dump(),
        "explain": explain and context.expressions.template(explain, names, (), (*path, "explain")),
        "common": common,
        "cases": tuple(cases),
        "all_active": all_active,
        "valued": valued_operands([all_active, *conditions]),
    }


def compile_type(context: CompileContext, kind: Any) -> dict[str, Any]:
    path: Path = ("types", kind)
    parts = list(merged_parts(context, context.file.types[kind], path))
    signature = compile_signature(context, parts, argument_sorts(context, parts), path)
    if [pattern["kind"] for pattern in signature["operands"].values()] != [kind]:
        raise fault((*path, "in"), f"it must hold one `{kind}` pattern")
    del signature["names"]
    return signature


def _rule_sets(context: CompileContext, facts: Facts, path: Path) -> tuple[tuple[str, ...], ...]:
    return tuple(context.version_range(Versioned(versions=facts), (*path, "typed_offset")).values())


def _config_checks(op: model.OpModel, operands: Iterable[str], path: Path) -> list[Part]:
    """An operand that goes into a config word must fit its field."""
    checks: list[str | model.CheckModel] = [
        model.CheckModel(
            that=f"0 <= {name}.value < {1 << field.bits}",
            detail=f"its field has {field.bits} bits, and {{{name}.value}} does not fit",
        )
        for name, field in sorted(op.config.items())
        if name in operands
    ]
    part = model.SignatureModel(require={"config-field": checks})
    return [(part, (*path, "config"))] if checks else []
