"""Compiles `layout`. Its expressions read the names of the ops that have each behaviour."""

from collections.abc import Collection
from typing import Any

from ptoas_check.rules.compile.context import CompileContext
from ptoas_check.rules.compile.expressions import valued_operands
from ptoas_check.rules.errors import Path, fault
from ptoas_check.rules.schema.layout import BehaviourModel, LayoutsModel, Rows
from ptoas_check.rules.table import OpRule

_ANY = "*"
#: What the ops that the compiler inserts have in place of a signature.
_INSERTED_NAMES = ("N", "T", "U")


def compile_layout(context: CompileContext, ops: dict[str, OpRule]) -> LayoutsModel:
    """Also adds to each op's `valued` the operands whose values its behaviours read."""
    layout, path = context.file.layout, ("layout",)
    for index, mended in enumerate(layout.written_mended):
        context.compiled(mended.behaviour, (*path, "mended", index))
    behaviours, reading_masks, version_ranges = {}, set(), set[tuple[str, ...]]()
    for name in layout.behaviours:
        users = [op for op in ops.values() if name in op.behaviours]
        names = {known for op in users for known in context.op_scopes[op.name]}
        names.update(_INSERTED_NAMES if name in layout.inserted.values() else ())
        behaviour = behaviours[name] = _behaviour(context, name, names)
        entries: list[Any] = [behaviour, *behaviour.rows, *behaviour.seeds, *behaviour.limits]
        version_ranges.update(entry.versions for entry in entries)
        expressions = [entry.when for entry in entries] + [*behaviour.rewritten_by.values()]
        expressions += [behaviour.all_lanes_mask, behaviour.own_mask, behaviour.chained]
        masks = set(valued_operands(expressions, ["all_active"]))
        read = set(valued_operands(expressions)) - masks
        for op in users:
            roles = [role for role in op.operands if layout.legacy_names.get(role, role) in read]
            op.valued.extend(role for role in roles if role not in op.valued)
        reading_masks |= {op.name for op in users if not masks.isdisjoint(op.operands)}
    return context.compiled(
        layout,
        path,
        ["N"],
        layouts=[
            context.compiled(named, path, structure=_structure(named.name))
            for named in layout.layouts
        ],
        widening={
            int(times): _rows(context, rows, (*path, "widening", times))
            for times, rows in layout.written_widening.items()
        },
        behaviours=behaviours,
        version_ranges=version_ranges,
        reading_masks=reading_masks,
    )


def _behaviour(context: CompileContext, name: str, names: Collection[str]) -> BehaviourModel:
    layout, path = context.file.layout, ("layout", "behaviours", name)
    written, rows = layout.behaviours[name], []
    context.require([*written.ignores, *written.never_reads], names, "operand", path)
    for index, group in enumerate(written.rows):
        at = (*path, "rows", index)
        rows.append(context.compiled(group, at, names, pairs=_rows(context, group.are, at)))
    mended = [
        context.compiled(entry, ("layout", "mended", index), names)
        for index, entry in enumerate(layout.written_mended)
        if entry.behaviour in (None, name)
    ]
    arguments = sorted(filter(str.islower, names))
    return context.compiled(
        written, path, names, name=name, arguments=arguments, rows=rows, mended=mended
    )


def _structure(name: str) -> dict[str, Any]:
    """The fields of a layout such as `slots = 8, lane_stride = 2`."""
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


def _rows(context: CompileContext, texts: list[str], path: Path) -> Rows:
    layouts, rows = context.file.layout_names, []
    for text in texts:
        left, arrow, right = (part.strip() for part in text.partition("->"))
        if not arrow:
            raise fault(path, f"`{text}` is not a row; write `operands -> results`")
        both_ways, left = left.endswith("<"), left.removesuffix("<").strip()
        context.require({left, right} - {"", _ANY}, layouts, "layout", path)
        choices = layouts if _ANY in (left, right) else [""]
        rows += [(left.replace(_ANY, choice), right.replace(_ANY, choice)) for choice in choices]
        rows += [(right, left)] * both_ways
    return rows
