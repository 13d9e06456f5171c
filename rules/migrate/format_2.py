"""Rewrites a rules file or an overlay of format 2, as plain JSON, in format 3.

Format 2 described only VMI ops and four gathers, so a file is given the other built-in ops.
"""

import json
import re
from functools import reduce

from ptoas_check.rules.errors import fault
from ptoas_check.rules.migrate.format_2_tables import TableMover, has_op_tables, take_tables
from ptoas_check.rules.plain import (
    Object,
    entries,
    inherited,
    inherited_keys,
    members,
    merged,
    without,
)
from ptoas_check.rules.problems import Problems

_GATHERS = ("pto.tgather", "pto.tgatherb", "pto.ub.vgather", "pto.ub.vgatherb")
_EXPRESSION_NAMES = ("constants", "sets", "terms")
#: The tables that the migration looks into.
_OBJECTS = (*_EXPRESSION_NAMES, "versions", "types", "templates", "ops", "surfaces", "rules")
_SIGNATURE_KEYS = ("use", "in", "out", "given", "let", "infer", "require", "cases", "explain")
#: The keys of an op that format 2 kept in other tables, or did not have.
_NEW_KEYS = ("behaviours", "same_as", "implies", "ignores_mask", "config", "tile_write", "cost")
#: Format 2 took every VMI op for one that works on registers alone, unless a table said more.
_VECTOR_OP = {"pipe": "PIPE_V", "scope": "inside", "lanes": None}


def has_old_shape(overlay: Object) -> bool:
    """Whether an overlay holds something that only format 2 has."""
    forms = (text for listed in _syntax_lists(overlay) for text in listed)
    has_old_forms = any("%" not in str(text) and "$" not in str(text) for text in forms)
    return has_old_forms or "flow" in overlay or has_op_tables(overlay)


def to_format_3(document: Object, built_in: Object, is_overlay: bool, problems: Problems) -> Object:
    for key in _OBJECTS:
        if not isinstance(document.get(key, {}), dict):
            raise fault((key,), "input should be an object")
    own = members(document, "ops")
    for forms in _syntax_lists(document):
        forms[:] = [_form(text) if isinstance(text, str) else text for text in forms]
    tables = take_tables(document, all_stated=not is_overlay and problems.format == 2)
    if "flow" in document:
        document["layout"] = document.pop("flow")
    # The ops that are built in only since format 3.
    later = {name for name in built_in["ops"] if "." in name and name not in _GATHERS}
    redefined = {name: own.pop(name) for name in later if name in own}
    names = set(own)
    if is_overlay:
        document = merged(built_in, document)
        problems.supply(members(document, "rules"), built_in["rules"], ("rules",))
    else:
        _supply(document, built_in, later, problems)
    ops = document["ops"]
    for name, entry in redefined.items():
        with problems.migrating(("ops", name)):
            ops[name] = _redefined(built_in["ops"][name], entry, built_in)
        problems.migrated |= {("ops", name, key) for key in ("effects", "syntax")}
    for name in names & ops.keys():
        with problems.migrating(("ops", name)):
            _complete(name, document, built_in, is_overlay, problems)
    for path, table in tables.items():
        with problems.migrating(path):
            TableMover(path, document, built_in, later, problems).move(table)
    return {**document, "format": 3}


def _syntax_lists(document: Object) -> list[list[object]]:
    signatures = (entry for table in ("templates", "ops") for _, entry in entries(document, table))
    return [entry["syntax"] for entry in signatures if isinstance(entry.get("syntax"), list)]


def _form(text: str) -> str:
    """`source[offset], stride {group}` as `%source[%offset], %stride if $group`."""
    body, _, selector = text.removesuffix("}").partition(" {")
    body = re.sub(r"(?<!['\w])\w+\b(?![('])", r"%\g<0>", body)
    body = re.sub(r"'(\w+)'", r'"$\1"', re.sub(r"\['(\w+)'\]", r"[$\1...]", body))
    return f"{body} if ${selector}" if selector else body


def _supply(document: Object, built_in: Object, later: set[str], problems: Problems) -> None:
    """Gives a whole file the tables, ops and rule codes that it lacks, and the names they use."""
    problems.supply(document, without(built_in, "layout"), ())
    defined = {name for table in _EXPRESSION_NAMES for name in document[table]}
    for table in _EXPRESSION_NAMES:
        problems.supply(document[table], without(built_in[table], *defined), (table,))
    ops = {name: op for name, op in built_in["ops"].items() if name in later}
    problems.supply(document["ops"], ops, ("ops",))
    paths: list[tuple[str, ...]] = [("templates",), ("rules",), ("types",)]
    paths += [("memory", key) for key in ("integers", "accesses", "claims")]
    for language in document["surfaces"].keys() & built_in["surfaces"].keys():
        paths += [("surfaces", language, key) for key in ("words", "tokens", "differences")]
    for path in paths:
        with problems.migrating(path):
            own = reduce(members, path[:-1], document).setdefault(path[-1], {})
            problems.supply(own, reduce(members, path, built_in), path)


def _complete(
    name: str, document: Object, built_in: Object, is_overlay: bool, problems: Problems
) -> None:
    """Gives one of the file's own ops what the built-in op of its name has since format 3."""
    op, namesake = document["ops"][name], built_in["ops"].get(name, {})
    new = {key: namesake[key] for key in _NEW_KEYS if key in namesake}
    offsets = inherited(namesake, "typed_offset", built_in)
    if offsets and not inherited(op, "typed_offset", document):
        new["typed_offset"] = offsets[-1]
    problems.supply(op, new, ("ops", name))
    if "." in name:
        op["open"] = True
    effects = ({} if "." in name else _VECTOR_OP) | inherited_keys(namesake, "effects", built_in)
    inherits_them = is_overlay and namesake and op.get("use") == namesake.get("use")
    if effects and not inherits_them:
        op["effects"] = merged(effects, op.get("effects", {}))


def _redefined(namesake: Object, entry: Object | None, built_in: Object) -> Object:
    """A file's own signature for an op that is built in now. The built-in roles are kept."""
    if entry is None:
        return namesake
    renamed: dict[str, str] = {}
    for side in ("in", "out"):
        patterns = [pattern for listed in inherited(namesake, side, built_in) for pattern in listed]
        renamed |= zip(_roles(entry.get(side, ())), _roles(patterns), strict=False)
    text = re.sub(r"\w+", lambda word: renamed.get(word[0], word[0]), json.dumps(entry))
    kept = without(namesake, *_SIGNATURE_KEYS)
    kept |= {key: inherited_keys(namesake, key, built_in) for key in ("attrs", "effects")}
    for key in ("syntax", "untyped"):
        if stated := inherited(namesake, key, built_in):
            kept[key] = stated[-1]
    return {**kept, **json.loads(text), "open": True}


def _roles(patterns: list[str]) -> list[str]:
    return list(dict.fromkeys(re.split(r"\W", pattern)[0] for pattern in patterns))
