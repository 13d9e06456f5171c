"""Compiles one op, or one type, from its templates and cases."""

from collections.abc import Iterable
from itertools import chain
from typing import Any

from ptoas_check.rules.compile.assembly import compile_assembly
from ptoas_check.rules.compile.context import CompileContext, last_wins
from ptoas_check.rules.compile.effects import compile_effects
from ptoas_check.rules.compile.expressions import valued_operands
from ptoas_check.rules.compile.signatures import MergedParts, Part, merged_parts, variable_sorts
from ptoas_check.rules.compile.sorts import ELEMENT, TILE
from ptoas_check.rules.errors import Path, fault
from ptoas_check.rules.schema.entry import Formula
from ptoas_check.rules.schema.file import CheckModel, OpKeys, OpModel, SignatureModel, TemplateModel
from ptoas_check.rules.table import OpRule, Signature, full_name

_TILE_NAMES = {"dst": TILE, "U": ELEMENT}


def compile_op(context: CompileContext, key: str) -> OpRule:
    name, op, path = full_name(key), context.file.ops[key], ("ops", key)
    parts = list(merged_parts(context, op, path))
    templates = [template for template, _ in parts]
    written_cases = [
        (case, (*at, "cases", index)) for part, at in parts for index, case in enumerate(part.cases)
    ]
    case_parts: list[list[Part]]
    case_parts = [[*parts, *merged_parts(context, case, at)] for case, at in written_cases]
    everything = MergedParts(context, [*parts, *chain.from_iterable(case_parts)])
    arguments = everything.arguments
    shared = MergedParts(
        context, [*parts, _config_checks(op, everything.operands, path)], arguments
    )
    selectors = arguments | variable_sorts(shared.operands)
    cases, context.op_scopes[name] = [], set(shared.names)
    for (case, at), listed in zip(written_cases, case_parts, strict=True):
        merged = MergedParts(context, listed, arguments)
        context.op_scopes[name].update(merged.names)
        when = context.expressions.condition(case.when or "True", selectors, (*at, "when"))
        versions, unknown_in = context.versions(case, at)
        cases.append(merged.whole(at)._replace(when=when, versions=versions, unknown_in=unknown_in))
    common = shared.signature() if cases else shared.whole(path)
    context.require([op.unchecked], context.file.unchecked, "family", (*path, "unchecked"))
    reason = op.unchecked and context.file.unchecked[op.unchecked].reason
    tile_write = context.compiled(op.tile_write, (*path, "tile_write"), _TILE_NAMES)
    keys = context.fields(op, OpKeys, path, shared.names, unchecked=reason, tile_write=tile_write)
    stated = last_wins(TemplateModel, templates)
    typed_offset, explain = stated.typed_offset or None, stated.explain or None
    effects = [template.effects for template in templates if template.effects]
    conditions = [check.holds for signature in cases or [common] for check in signature.checks]
    ignores_mask = op.ignores_mask and context.rule_sets(op.ignores_mask, (*path, "ignores_mask"))
    return OpRule(
        **keys,
        name=name,
        operands=tuple(everything.operands),
        assembly=compile_assembly(context, templates, [common, *cases], everything, path),
        typed_offset_in=typed_offset and context.rule_sets(typed_offset, (*path, "typed_offset")),
        effects=compile_effects(context, effects, arguments, path) if effects else None,
        cost=context.compiled(stated.cost, (*path, "cost")),
        ignores_mask_in=ignores_mask[0] if ignores_mask else (),
        explain=explain and context.expressions.template(explain, shared.names, (*path, "explain")),
        common=common,
        cases=tuple(cases),
        valued=valued_operands([keys["all_active"], *conditions]),
    )


def compile_type(context: CompileContext, kind: Any) -> Signature:
    path: Path = ("types", kind)
    parts = list(merged_parts(context, context.file.types[kind], path))
    signature = MergedParts(context, parts).whole(path)
    if [pattern.kind for pattern in signature.operands.values()] != [kind]:
        raise fault((*path, "in"), f"it must hold one `{kind}` pattern")
    return signature


def _config_checks(op: OpModel, operands: Iterable[str], path: Path) -> Part:
    """An operand that goes into a config word must fit its field."""
    checks: list[Formula | CheckModel] = [
        CheckModel(
            that=Formula(f"0 <= {name}.value < {1 << field.bits}"),
            detail=f"its field has {field.bits} bits, and {{{name}.value}} does not fit",
        )
        for name, field in sorted(op.config.items())
        if name in operands
    ]
    return SignatureModel(require={"config-field": checks}), (*path, "config")
