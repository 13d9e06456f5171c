"""Compiles a rules file to `Rules`."""

import json
from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeVar

from ptoas_check.rules.compile.context import CompileContext
from ptoas_check.rules.compile.conversions import compile_conversions
from ptoas_check.rules.compile.document import read_document, read_model
from ptoas_check.rules.compile.effects import compile_effects
from ptoas_check.rules.compile.layout import compile_layout
from ptoas_check.rules.compile.ops import compile_op, compile_type
from ptoas_check.rules.compile.signatures import PLACEHOLDERS
from ptoas_check.rules.compile.sorts import ELEMENT_PAIR
from ptoas_check.rules.compile.surfaces import compile_surface
from ptoas_check.rules.problems import Problems
from ptoas_check.rules.schema.file import RuleModel
from ptoas_check.rules.schema.target import VptoModel
from ptoas_check.rules.table import CONFIG_FIELDS, PublicEntry, Rules, full_name

K = TypeVar("K")
T = TypeVar("T")

#: The tables of which their models say all that the compiler needs.
_PLAIN_TABLES = (
    *("releases", "profiles", "targets", "tile_targets", "constants", "elements", "granularities"),
    *("spaces", "aliases", "op_type_pipes", "complete", "unchecked", "memory", "pipeline"),
)
#: The code reads these by name.
_CONSTANTS = "REGISTER_BITS", "REGISTER_BYTES", "BLOCK_BITS", "BLOCK_BYTES", "EVENT_IDS", "LOCK_IDS"
_DIALECTS = ("pto.", "tl.")
_EXAMPLE_SETTINGS = ("profile", "ptoas", "stage", "target")


def compile_rules(data: bytes, built_in: bytes, validating: bool = False) -> Rules:
    """Raises `RulesError` with every independent fault.

    An entry that can never take effect is a fault; in a file of format 1, only if `validating`.
    """
    problems = Problems(validating)
    file = read_model(read_document(data, built_in, problems), problems)
    context = CompileContext(file, problems)
    rules, timeline = context.rules, context.timeline

    def table(keys: Iterable[K], compile: Callable[[CompileContext, K], T]) -> dict[K, T]:
        entries = {key: problems.attempt(partial(compile, context, key)) for key in keys}
        return {key: entry for key, entry in entries.items() if entry is not None}

    _check_engine_names(context, json.loads(built_in)["rules"])
    _check_names(context)
    for key in _PLAIN_TABLES:
        setattr(rules, key, context.compiled(getattr(file, key), (key,)))
    rules.versions = {name: PublicEntry.of(file.versions[name]) for name in timeline.versions}
    rules.elements = {name: PublicEntry.of(element) for name, element in rules.elements.items()}
    rules.terms = {name: str(text) for name, text in file.terms.items()}
    ops = {op.name: op for op in table(file.ops, compile_op).values()}
    rules.ops, rules.op_names = ops, tuple(ops)
    rules.synonyms = {op.name: (op.same_as, op.implies) for op in ops.values() if op.same_as}
    rules.no_effects = compile_effects(context, [], (), ())
    rules.types = table(file.types, compile_type)
    rules.missing_ops = _missing_ops(context)
    rules.conversions = table(("conversions", "physical_conversions"), compile_conversions)
    rules.by_code, rules.codes = table(file.rules, _rule), tuple(file.rules)
    rules.vpto = _vpto(context)
    # These tables describe ops, so an op that did not compile would give false faults in them.
    if len(ops) == len(file.ops):
        rules.surfaces = table(file.surfaces, compile_surface)
        if layout := problems.attempt(partial(compile_layout, context, ops)):
            rules.layout = layout
    problems.raise_any()
    functions = (item for surface in rules.surfaces.values() for item in surface.functions.items())
    rules.builders = frozenset(name for name, entries in functions if entries[0].op)
    timeline.equivalents = context.equivalents()
    rules.sets, rules.timeline = context.sets, timeline
    return rules


def _check_engine_names(context: CompileContext, codes: Iterable[str]) -> None:
    """The file must define what the code refers to. `codes` are the built-in rule codes."""
    file, require, lint = context.file, context.require, context.problems.lint
    require(codes, file.rules, "rule code, and a built-in one cannot be removed", ("rules",))
    for name in _CONSTANTS:
        if file.constants.get(name, 0) <= 0:
            lint(("constants", name), "it must be defined, and not be 0 or less")
    for name in ("lanes", "layouts", "events"):
        if not context.sets.get(name):
            lint(("sets", name), "it must be defined, and not be 0 or empty")
    for name in ("lanes", "short_lanes"):
        if not all(type(count) is int and count > 0 for count in context.sets.get(name, ())):
            lint(("sets", name), "it must hold only lane counts")
    for name, fields in CONFIG_FIELDS.items() if file.tile_targets else ():
        if require([name], file.ops, "op, and `lower` emits it", ("ops",)):
            kind = "config field, and `lower` fills it"
            require(fields, file.ops[name].config, kind, ("ops", name, "config"))


def _check_names(context: CompileContext) -> None:
    """Each op has one definition: here, as an alias, or in the code that models MLIR's dialects."""
    file, report = context.file, context.problems.report
    seen = set(file.aliases)
    for key in file.ops:
        if not (name := full_name(key)).startswith(_DIALECTS):
            report(("ops", key), f"the rules define only the ops of {' and '.join(_DIALECTS)}")
        elif name in seen:
            report(("ops", key), f"`{name}` is defined twice")
        seen.add(name)
    pipes, points = context.sets.get("pipes", ()), context.timeline.points
    context.require(file.op_type_pipes.values(), pipes, "pipe", ("op_type_pipes",))
    for name, release in file.releases.items():
        context.require(release.between, points, "version", ("releases", name, "between"))


def _missing_ops(context: CompileContext) -> dict[str, tuple[str | None, str | None]]:
    advice = {}
    for key, row in context.file.missing_ops.items():
        path, ops = ("missing_ops", key), context.file.ops
        if context.require([row.use], ops, "op", path):
            names = (key, *context.words(row.also, path))
            advice.update({name: (row.use, row.help) for name in names if name not in ops})
    return advice


def _vpto(context: CompileContext) -> VptoModel:
    vpto, path, instructions = context.file.vpto, ("vpto", "instructions"), {}
    for name, types in vpto.instructions.items():
        context.problems.advise_known(f"pto.{name}", context.file.ops, path)
        instructions[name] = context.elements(types, (*path, name))
    elements = context.elements(vpto.elements, ("vpto", "elements"))
    return context.compiled(vpto, ("vpto",), elements=elements, instructions=instructions)


def _rule(context: CompileContext, code: str) -> RuleModel:
    rule, path, template = context.file.rules[code], ("rules", code), context.expressions.template
    for name in rule.settings.keys() - _EXAMPLE_SETTINGS:
        choices = ", ".join(_EXAMPLE_SETTINGS)
        context.problems.lint((*path, "settings", name), f"an example can set only {choices}")
    return context.compiled(
        rule,
        path,
        ELEMENT_PAIR,
        code=code,
        message_template=template(rule.message, (), (*path, "message"), PLACEHOLDERS),
        help_template=template(rule.help, (), (*path, "help"), PLACEHOLDERS),
    )
