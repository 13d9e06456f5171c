"""Compiles the `effects` of one op."""

from collections.abc import Collection, Sequence
from typing import Any

from ptoas_check.rules.compile.context import CompileContext
from ptoas_check.rules.compile.memory import compile_access
from ptoas_check.rules.errors import Path
from ptoas_check.rules.schema.effects import EffectsModel
from ptoas_check.rules.schema.file import TemplateModel


def compile_effects(
    context: CompileContext,
    templates: Sequence[TemplateModel],
    arguments: Collection[str],
    path: Path,
) -> dict[str, Any] | None:
    """The fields of `EffectsModel`, or `None` if neither the op nor a template states any."""
    if not (stated := [template.effects for template in templates if template.effects]):
        return None
    keys = {key: getattr(effects, key) for effects in stated for key in effects.model_fields_set}
    effects, path = EffectsModel(**keys), (*path, "effects")
    context.require(filter(None, [effects.pipe]), context.sets.get("pipes", ()), "pipe", path)
    sync = effects.sync and effects.sync.model_dump()
    named = [name for key, name in (sync or {}).items() if name and key != "kind"]
    context.require(named, arguments, "operand or attribute", (*path, "sync"))
    context.require([*effects.reads, *effects.writes], arguments, "operand", path)
    accesses, shared = [], context.file.memory.accesses
    for index, entry in enumerate(effects.accesses):
        at: Path = (*path, "accesses", index)
        defined_at = at
        if isinstance(entry, str):
            if not context.require([entry], shared, "access", at):
                continue
            defined_at, entry = ("memory", "accesses", entry), shared[entry]
        if context.require([entry.pointer], arguments, "operand", at):
            accesses.append(context.intern(compile_access(context, entry, defined_at)))
    return {
        **effects.model_dump(include={"pipe", "pointer", "lanes", "scope", "state"}),
        "accesses": tuple(accesses),
        "sync": sync,
        "active": effects.active
        and tuple(
            context.expressions.compile(text, {*arguments, "N"}, (*path, "active", key))
            for key, text in effects.active
        ),
        **{key: tuple(getattr(effects, key)) for key in ("reads", "writes", "erased_for")},
        "flushes": context.members(effects.flushes, path),
    }
