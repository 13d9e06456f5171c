"""Temporarily lets compiled entries also be read by key, until every reader uses attributes."""

from typing import Any


class Record(dict[str, Any]):
    def __init__(self, **fields: Any) -> None:
        super().__init__(fields)
        vars(self).update(fields)

    def __bool__(self) -> bool:
        return True


def add_old_shapes(rules: Any) -> None:
    ops, layout = rules.ops.values(), rules.layout
    for entry in (*rules.elements.values(), *rules.spaces.values()):
        del entry["versions"], entry["unknown_in"]
    for op in ops:
        for access in op.effects.accesses if op.effects else ():
            access["levels"] = [(level.count, level.pitch) for level in access.levels]
        if op.effects and op.effects.active:
            active = _Pair(**op.effects.active)
            ops_table = rules.ops
            ops_table[op.name] = op._replace(effects=op.effects._replace(active=active))
    rules.config_fields = {op.name: op.config for op in ops if op.config}
    rules.vpto["ignored_masks"] = {op.name: op.ignores_mask_in for op in ops if op.ignores_mask_in}
    rules.memory["tile_writes"] = {
        op.name: (op.tile_write.bytes, op.tile_write.targets) for op in ops if op.tile_write
    }
    layout["by_op"] = {op.name: op.behaviours for op in ops if op.behaviours}
    names = [named.name for named in layout.layouts]
    layout["layouts"] = [(it.name, it.structure, it.summary) for it in layout.layouts]
    for entry in layout.behaviours.values():
        entry["rows"] = [(it.versions, it.when, it.pairs) for it in entry.rows]
        entry["seeds"] = [
            (it.versions, it.when, (layout.phases.index(it.phase), it.kind, it.layout))
            for it in entry.seeds
        ]
        entry["limits"] = [
            (
                it.versions,
                it.when,
                (it.on, it.layouts or names, it.rule, it.detail, it.help, it.surfaces),
            )
            for it in entry.limits
        ]
        entry["mended"] = [(it.versions, it.when, it.rule) for it in entry.mended]
    for surface in rules.surfaces.values():
        for entry in (entry for entries in surface.functions.values() for entry in entries):
            del entry["like"], entry["takes"], entry["unknown_in"]
            entry["parameters"] = [tuple(it.values()) for it in entry.parameters]
            for key in ("defaults", "sets"):
                entry[key] = {name: (it.value, it.when) for name, it in entry[key].items()}


class _Pair(Record):
    def __iter__(self) -> Any:
        return iter((self["first"], self["of_each"]))
