"""Compiles the `effects` of one op."""

from collections.abc import Collection, Iterator, Sequence

from ptoas_check.rules.compile.context import CompileContext, last_wins
from ptoas_check.rules.compile.sorts import BOOL, INT, TEXT
from ptoas_check.rules.errors import Path
from ptoas_check.rules.schema.effects import EffectsModel
from ptoas_check.rules.schema.memory import AccessModel
from ptoas_check.rules.table import Effects

#: What the expressions of an access may read, besides `memory.integers`.
_ACCESS_NAMES = {
    **dict.fromkeys(("op", "mode"), TEXT),
    **dict.fromkeys(("N", "size", "width", "vectors"), INT),
    **dict.fromkeys(("mask", "all_active", "packed"), BOOL),
}


def compile_effects(
    context: CompileContext, stated: Sequence[EffectsModel], arguments: Collection[str], path: Path
) -> Effects:
    """Merges what an op's templates, and then the op at `path`, state."""
    effects, path = last_wins(EffectsModel, stated), (*path, "effects")
    context.require([effects.pipe], context.sets.get("pipes", ()), "pipe", path)
    context.require([*effects.reads, *effects.writes], arguments, "operand", path)
    if sync := effects.sync:
        named = (sync.pipe, sync.to, sync.id, sync.mode)
        context.require(named, arguments, "operand or attribute", (*path, "sync"))
    accesses = list(_accesses(context, effects, arguments, path))
    return Effects(**vars(context.compiled(effects, path, {*arguments, "N"}, accesses=accesses)))


def _accesses(
    context: CompileContext, effects: EffectsModel, arguments: Collection[str], path: Path
) -> Iterator[AccessModel]:
    shared = context.file.memory.written_accesses
    names = _ACCESS_NAMES | dict.fromkeys(context.file.memory.integers, INT)
    for index, entry in enumerate(effects.written_accesses):
        used_at: Path = (*path, "accesses", index)
        defined_at = used_at
        if isinstance(entry, str):
            if not context.require([entry], shared, "access", used_at):
                continue
            defined_at, entry = ("memory", "accesses", entry), shared[entry]
        if context.require([entry.pointer], arguments, "operand", used_at):
            yield context.compiled(entry, defined_at, names)
