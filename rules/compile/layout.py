"""Compiles `layout` to plain tables. Each entry keeps the versions that it holds in."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any

from ptoas_check.rules.compile.context import CompileContext
from ptoas_check.rules.compile.expressions import nodes
from ptoas_check.rules.compile.signatures import valued_operands
from ptoas_check.rules.errors import Path, fault
from ptoas_check.rules.evaluate import Tree
from ptoas_check.rules.schema.layout import BehaviourModel, LimitModel, RowsModel, SeedModel
from ptoas_check.rules.table import full_name

_ANY = "*"
#: What the ops that the compiler inserts have in place of a signature.
_INSERTED_NAMES = ("N", "T", "U")


def compile_layout(context: CompileContext, table: dict[str, Any]) -> dict[str, Any]:
    """Also adds to each op's `valued` the operands whose values its behaviours read."""
    file, layout, path = context.file, context.file.layout, ("layout",)
    context.require(layout.inserted.values(), layout.behaviours, "behaviour", (*path, "inserted"))
    for index, each in enumerate(layout.mended):
        at: Path = (*path, "mended", index)
        context.require(filter(None, [each.rule]), context.file.rules, "rule", at)
        context.require(filter(None, [each.behaviour]), layout.behaviours, "behaviour", at)
    by_op = {full_name(key): tuple(op.behaviours) for key, op in file.ops.items() if op.behaviours}
    for key, op_entry in file.ops.items():
        at = ("ops", key, "behaviours")
        context.require(op_entry.behaviours, layout.behaviours, "behaviour", at)
    behaviours = {}
    reading_masks = set()
    for behaviour, written in layout.behaviours.items():
        entries = {op: table["ops"][op] for op, listed in by_op.items() if behaviour in listed}
        names = {name for entry in entries.values() for name in _names_of(entry)}
        names.update(_INSERTED_NAMES if behaviour in layout.inserted.values() else ())
        behaviours[behaviour], trees = _behaviour(context, behaviour, written, names)
        read = {*valued_operands(trees)} - (masks := _masks_read(trees))
        for op, entry in entries.items():
            roles = [
                role for role in entry["operands"] if layout.legacy_names.get(role, role) in read
            ]
            entry["valued"] = tuple(dict.fromkeys([*entry["valued"], *roles]))
            if not masks.isdisjoint(entry["operands"]):
                reading_masks.add(op)
    return {
        **context.version_range(layout, path),
        "when": context.expressions.compile(layout.when, ["N"], (*path, "when")),
        "layouts": tuple((each.name, _fields(each.name), each.summary) for each in layout.layouts),
        "widening": {
            int(times): _rows(context, rows, (*path, "widening", times))
            for times, rows in layout.widening.items()
        },
        "behaviours": behaviours,
        "by_op": by_op,
        "reading_masks": tuple(sorted(reading_masks)),
        **layout.model_dump(include={"legacy_names", "inserted"}),
    }


def _layout_names(context: CompileContext) -> list[str]:
    return [layout.name for layout in context.file.layout.layouts]


def _names_of(op: dict[str, Any]) -> set[str]:
    return {name for signature in (op["common"], *op["cases"]) for name in signature["names"]}


def _masks_read(trees: Iterable[Tree]) -> set[str]:
    """The masks whose `all_active` the trees read."""
    parts = (node for tree in trees for node in nodes(tree))
    return {node[2][1] for node in parts if node[:2] == ("property", "all_active")}


def _fields(name: str) -> dict[str, str | int]:
    """The structure of a layout such as `slots = 8, lane_stride = 2`."""
    fields: dict[str, str | int] = {"kind": "contiguous"}
    for field in name.split(","):
        key, _, number = (part.strip() for part in field.partition("="))
        value = int(number) if number.isdecimal() else 0
        if key == "slots":
            fields.update(kind="num_groups", slots=value)
        elif key == "lane_stride":
            fields.update(lane_stride=value or 1)
        else:
            fields.update(kind=key, factor=value)
    return fields


def _behaviour(
    context: CompileContext, name: str, written: BehaviourModel, names: Collection[str]
) -> tuple[dict[str, Any], list[Tree]]:
    phases, layouts = context.file.layout.phases, _layout_names(context)
    path, trees = ("layout", "behaviours", name), []

    def expression(text: str, *key: str | int) -> Tree:
        trees.append(context.expressions.compile(text, names, (*path, *key)))
        return trees[-1]

    def guarded(
        key: str, index: int, entry: RowsModel | SeedModel | LimitModel, *parts: Any
    ) -> tuple[Any, ...]:
        versions = context.versions(entry, (*path, key, index))
        return versions, expression(entry.when, key, index), parts

    named = [written.fallback, *(seed.layout for seed in written.seeds)]
    named += [layout for limit in written.limits for layout in limit.layouts or ()]
    context.require(filter(None, named), layouts, "layout", path)
    context.require([seed.phase for seed in written.seeds], phases, "phase", (*path, "seeds"))
    context.require([limit.rule for limit in written.limits], context.file.rules, "rule", path)
    context.require([*written.ignores, *written.never_reads], names, "operand", path)
    combined = [*written.combines, *written.combines.values()]
    context.require(combined, context.file.layout.behaviours, "behaviour", (*path, "combines"))
    compiled = {
        "versions": context.versions(written, path),
        # Operands and attributes; an op that has no such name is taken to leave it out.
        "arguments": tuple(sorted(name for name in names if name.islower())),
        **{
            key: expression(getattr(written, key), key)
            for key in ("when", "all_lanes_mask", "own_mask", "chained")
        },
        "rewritten_by": {
            name: expression(when, "rewritten_by") for name, when in written.rewritten_by.items()
        },
        "rows": tuple(
            guarded("rows", at, rows, *_rows(context, rows.are, (*path, "rows", at)))
            for at, rows in enumerate(written.rows)
        ),
        "seeds": tuple(
            guarded("seeds", at, seed, phases.index(seed.phase), seed.kind, seed.layout)
            for at, seed in enumerate(written.seeds)
            if seed.phase in phases
        ),
        "limits": tuple(
            guarded("limits", at, limit, *_limit(limit, layouts))
            for at, limit in enumerate(written.limits)
        ),
        "mended": _mended(context, name, names),
    }
    return {"name": name, **written.model_dump(), **compiled}, trees


def _mended(context: CompileContext, behaviour: str, names: Collection[str]) -> tuple[Any, ...]:
    entries = []
    for index, each in enumerate(context.file.layout.mended):
        if each.behaviour in (None, behaviour):
            path = ("layout", "mended", index)
            versions = context.versions(each, path)
            when = context.expressions.compile(each.when, names, path)
            entries.append((versions, when, each.rule))
    return tuple(entries)


def _limit(limit: LimitModel, every_layout: list[str]) -> tuple[Any, ...]:
    layouts = limit.layouts or every_layout
    return limit.on, layouts, limit.rule, limit.detail, limit.help, limit.surfaces


def _rows(context: CompileContext, texts: list[str], path: Path) -> tuple[tuple[str, str], ...]:
    """Pairs of operand and result layouts, with "" where the op has no operand or no result."""
    layouts = _layout_names(context)
    rows: list[tuple[str, str]] = []
    for text in texts:
        left, arrow, right = (part.strip() for part in text.partition("->"))
        if not arrow:
            raise fault(path, f"`{text}` is not a row; write `operands -> results`")
        both_ways, left = left.endswith("<"), left.removesuffix("<").strip()
        context.require({left, right} - {"", _ANY}, layouts, "layout", path)
        each = layouts if _ANY in (left, right) else [""]
        rows += [(left.replace(_ANY, any_), right.replace(_ANY, any_)) for any_ in each]
        rows += [(right, left)] * both_ways
    return tuple(rows)
