"""Compiles `flow` to plain tables."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from ptoas_check.rules.compile.signatures import valued_operands
from ptoas_check.rules.compile.vocabulary import Vocabulary
from ptoas_check.rules.errors import Path, fault
from ptoas_check.rules.evaluate import Tree
from ptoas_check.rules.schema.layout import Behaviour
from ptoas_check.rules.table import full_name

_ANY = "*"
_MASK_CAST_NAMES = ("N", "T", "U")


def compile_flow(words: Vocabulary, table: dict[str, Any]) -> dict[str, Any]:
    """Also notes in `table` which operands' values the behaviours of each op read."""
    flow, path = words.file.flow, ("flow",)
    words.require(filter(None, [flow.mask_cast]), flow.behaviours, "behaviour", path)
    behaviours = {}
    by_op: dict[str, tuple[str, ...]] = {}
    for name, written in flow.behaviours.items():
        at = (*path, "behaviours", name)
        ops = [full_name(op) for op in written.ops]
        words.require(ops, table["ops"], "op", (*at, "ops"))
        names = {each for op in ops for each in _names_of(table["ops"][op])}
        names.update(_MASK_CAST_NAMES if name == flow.mask_cast else ())
        behaviours[name], trees = _behaviour(words, written, names, at)
        for op in ops:
            by_op[op] = (*by_op.get(op, ()), name)
            entry = table["ops"][op]
            read = [role for role in valued_operands(trees) if role in entry["operands"]]
            entry["valued"] = tuple(dict.fromkeys([*entry["valued"], *read]))
    return {
        "versions": words.versions(flow, path),
        "when": words.expressions.compile(flow.when, ["N"], (*path, "when")),
        "layouts": flow.layouts,
        "moves": {"vreg": _moves(words, "moves"), "mask": _moves(words, "mask_moves")},
        "behaviours": behaviours,
        "by_op": by_op,
        "mask_cast": flow.mask_cast,
    }


def _names_of(op: dict[str, Any]) -> set[str]:
    return {name for signature in (op["common"], *op["cases"]) for name in signature["names"]}


def _moves(words: Vocabulary, key: str) -> tuple[tuple[str, str, Tree], ...]:
    moves = []
    for index, move in enumerate(getattr(words.file.flow, key)):
        at = ("flow", key, index)
        words.require(move.between, words.file.flow.layouts, "layout", at)
        one, other = move.between
        moves.append((one, other, words.expressions.compile(move.when, ["N", "T"], at)))
    return tuple(moves)


def _behaviour(
    words: Vocabulary, written: Behaviour, names: Collection[str], path: Path
) -> tuple[dict[str, Any], list[Tree]]:
    flow = words.file.flow
    trees = []

    def condition(text: str, key: str) -> Tree:
        trees.append(words.expressions.compile(text, names, (*path, key)))
        return trees[-1]

    named = [written.fallback, *(claim.layout for claim in written.claims)]
    named += [layout for layouts in written.not_rebuilt_in.values() for layout in layouts]
    named += [layout for flaw in written.flaws for layout in flaw.layouts or ()]
    words.require(filter(None, named), flow.layouts, "layout", path)
    words.require([claim.rank for claim in written.claims], flow.ranks, "rank", (*path, "claims"))
    words.require(written.ignores, names, "operand", (*path, "ignores"))
    absorbed = [*written.absorbs, *written.absorbs.values()]
    words.require(absorbed, flow.behaviours, "behaviour", (*path, "absorbs"))
    compiled = {
        "when": condition(written.when, "when"),
        "partial": condition(written.partial, "partial"),
        "rows": tuple(
            (condition(when, "rows"), _rows(words, rows, (*path, "rows", when)))
            for when, rows in written.rows.items()
        ),
        "not_rebuilt_in": tuple(
            (condition(when, "not_rebuilt_in"), tuple(layouts))
            for when, layouts in written.not_rebuilt_in.items()
        ),
        "claims": tuple(
            (
                condition(claim.when, "claims"),
                (flow.ranks.index(claim.rank), claim.side, claim.layout, claim.yields),
            )
            for claim in written.claims
        ),
        "flaws": tuple(
            (
                condition(flaw.when, "flaws"),
                (flaw.side, tuple(flaw.layouts or flow.layouts), flaw.detail, flaw.help),
            )
            for flaw in written.flaws
        ),
    }
    return {**written.model_dump(exclude={"ops"}), **compiled}, trees


def _rows(words: Vocabulary, texts: list[str], path: Path) -> tuple[tuple[str, str], ...]:
    """A side that the op lacks is the empty text."""
    layouts = words.file.flow.layouts
    rows: list[tuple[str, str]] = []
    for text in texts:
        taken, arrow, made = (part.strip() for part in text.partition("->"))
        if not arrow:
            raise fault(path, f"`{text}` is not a row; write `in -> out`")
        words.require({taken, made} - {"", _ANY}, layouts, "layout", path)
        each = layouts if _ANY in (taken, made) else [""]
        rows += [(taken.replace(_ANY, any_), made.replace(_ANY, any_)) for any_ in each]
    return tuple(rows)
