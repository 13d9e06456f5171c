"""Compiles a rules file to the plain table that `Rules` wraps."""

from functools import partial
from typing import Any

from ptoas_check.rules.compile.context import CompileContext
from ptoas_check.rules.compile.conversions import compile_conversions
from ptoas_check.rules.compile.document import read_document, read_model
from ptoas_check.rules.compile.layout import compile_layout
from ptoas_check.rules.compile.memory import compile_memory
from ptoas_check.rules.compile.ops import compile_op, compile_type
from ptoas_check.rules.compile.sorts import ELEMENT
from ptoas_check.rules.compile.surfaces import compile_surfaces
from ptoas_check.rules.compile.target import compile_target
from ptoas_check.rules.problems import Problems
from ptoas_check.rules.table import ENGINE_CODES, PLACEHOLDERS, full_name

#: The code reads these by name.
_ENGINE_NAMES = {
    "constants": ("REGISTER_BITS", "REGISTER_BYTES", "BLOCK_BYTES", "EVENT_IDS", "LOCK_IDS"),
    "sets": ("lanes", "layouts"),
}
_DIALECTS = ("pto.", "tl.")
_EXAMPLE_SETTINGS = ("profile", "ptoas", "stage", "target")


def compile_rules(data: bytes, built_in: bytes, validating: bool = False) -> dict[str, Any]:
    """Raises `RulesError` with every independent fault.

    An entry that can never take effect is a fault; in a file of format 1, only if `validating`.
    """
    problems = Problems(validating)
    document = read_document(data, built_in, problems)
    context = CompileContext(read_model(document, problems), problems)
    file, attempt = context.file, problems.attempt
    context.require(ENGINE_CODES, file.rules, "rule code, and the engine reports it", ("rules",))
    _check_op_names(context)
    _check_pipeline(context)
    ops = {
        full_name(key): attempt(partial(compile_op, context, key, op))
        for key, op in file.ops.items()
    }
    table = {
        **_definitions(context),
        "types": {kind: attempt(partial(compile_type, context, kind)) for kind in file.types},
        "ops": ops,
        "missing_ops": _missing_ops(context),
        **file.model_dump(include={"aliases", "op_type_pipes", "unchecked", "pipeline"}),
        **{
            key: attempt(partial(compile_conversions, context, key))
            for key in ("conversions", "physical_conversions")
        },
        "rules": {code: attempt(partial(_rule, context, code)) for code in file.rules},
        **(attempt(partial(compile_target, context)) or {}),
    }
    # These tables describe ops, so an op that did not compile would give false faults in them.
    if all(ops.values()):
        steps = {"memory": compile_memory, "layout": compile_layout, "surfaces": compile_surfaces}
        table |= {key: attempt(partial(step, context, table)) for key, step in steps.items()}
    problems.raise_any()
    for op in filter(None, ops.values()):
        for signature in (op["common"], *op["cases"]):
            del signature["names"]
    return {**table, "equivalents": context.equivalents()}


def _check_op_names(context: CompileContext) -> None:
    """Each op has one definition: here, as an alias, or in the code that models MLIR's dialects."""
    file, report = context.file, context.problems.report
    seen = set(file.aliases)
    for key in file.ops:
        if not (name := full_name(key)).startswith(_DIALECTS):
            report(("ops", key), f"the rules define only the ops of {' and '.join(_DIALECTS)}")
        elif name in seen:
            report(("ops", key), f"`{name}` is defined twice")
        seen.add(name)
    pipes = context.sets.get("pipes", ())
    context.require(file.op_type_pipes.values(), pipes, "pipe", ("op_type_pipes",))


def _check_pipeline(context: CompileContext) -> None:
    pipeline, path = context.file.pipeline, ("pipeline", "families")
    context.require([pipeline.default_family], pipeline.families, "family", path)
    for name, family in pipeline.families.items():
        context.require(filter(None, [family.ports]), pipeline.ports, "ports", (*path, name))


def _definitions(context: CompileContext) -> dict[str, Any]:
    file, timeline = context.file, context.timeline
    for table, names in _ENGINE_NAMES.items():
        for name in names:
            if not getattr(file, table).get(name):
                context.problems.lint((table, name), "it must be defined, and not be 0 or empty")
    for name, release in file.releases.items():
        context.require(release.between, timeline.points, "version", ("releases", name, "between"))
    existence = {
        name: tuple(context.version_range(entry, (key, name)).values())
        for key, entries in (("elements", file.elements), ("spaces", file.spaces))
        for name, entry in entries.items()
    }
    unranged = {"__all__": {"versions"}}
    return {
        **file.model_dump(
            include={"releases", "profiles", "constants", "elements", "granularities", "spaces"},
            exclude={"elements": unranged, "spaces": unranged},
        ),
        "versions": {name: file.versions[name].model_dump() for name in timeline.versions},
        "targets": tuple(file.targets),
        "sets": context.sets,
        "existence": existence,
    }


def _missing_ops(context: CompileContext) -> dict[str, tuple[str | None, str | None]]:
    found: dict[str, tuple[str | None, str | None]] = {}
    for key, row in context.file.missing_ops.items():
        path, ops = ("missing_ops", key), context.file.ops
        if context.require(filter(None, [row.use]), ops, "op", path):
            names = [name for name in (key, *context.members(row.also, path)) if name not in ops]
            found |= dict.fromkeys(names, (row.use, row.help))
    return found


def _rule(context: CompileContext, code: str) -> dict[str, Any]:
    rule, path = context.file.rules[code], ("rules", code)
    context.require(rule.profiles or (), context.file.profiles, "profile", (*path, "profiles"))
    for name in rule.settings.keys() - _EXAMPLE_SETTINGS:
        choices = ", ".join(_EXAMPLE_SETTINGS)
        context.problems.lint((*path, "settings", name), f"an example can set only {choices}")
    templates = {
        f"{key}_template": context.expressions.template(text, (), PLACEHOLDERS, (*path, key))
        for key, text in (("message", rule.message), ("help", rule.help))
    }
    at, names = (*path, "waived_at"), dict.fromkeys("TU", ELEMENT)
    context.require(rule.waived_at, context.file.ops, "op", at)
    waived_at = {
        full_name(op): context.expressions.condition(condition, names, (*at, op))
        for op, condition in rule.waived_at.items()
    }
    return {"code": code, **rule.model_dump(), **templates, "waived_at": waived_at}
