"""Rewrites a rules file or an overlay of format 2, as plain JSON, in format 3.

Format 2 described only VMI ops and four gathers, so a file is given the other built-in ops.
"""

import json
import re
from functools import reduce

from ptoas_check.rules.migrate.format_2_tables import OpTables, has_op_tables
from ptoas_check.rules.plain import Object, entries, members, merged, without
from ptoas_check.rules.problems import Problems

_GATHERS = ("pto.tgather", "pto.tgatherb", "pto.ub.vgather", "pto.ub.vgatherb")
_EXPRESSION_NAMES = ("constants", "sets", "terms")
_SIGNATURE_KEYS = ("use", "in", "out", "given", "let", "infer", "require", "cases", "explain")
#: The keys of an op that format 2 kept in other tables, or did not have.
_NEW_KEYS = ("behaviours", "same_as", "implies", "ignores_mask", "config", "tile_write", "cost")
#: Format 2 took every VMI op for one that works on registers alone, unless a table said more.
_VECTOR_OP = {"pipe": "PIPE_V", "scope": "inside"}


def has_old_shape(overlay: Object) -> bool:
    """Whether an overlay holds something that only format 2 has."""
    forms = (text for op in _signatures(overlay) for text in op.get("syntax") or ())
    has_old_forms = any("%" not in str(text) and "$" not in str(text) for text in forms)
    return has_old_forms or "flow" in overlay or has_op_tables(overlay)


def to_format_3(document: Object, built_in: Object, is_overlay: bool, problems: Problems) -> Object:
    own = members(document, "ops")
    for signature in _signatures(document):
        if isinstance(signature.get("syntax"), list):
            signature["syntax"] = [*map(_form, signature["syntax"])]
    tables = OpTables(document, not is_overlay and problems.format == 2, problems)
    if "flow" in document:
        document["layout"] = document.pop("flow")
    members(members(document, "memory"), "barriers").pop("between_loops", None)
    # The ops that are built in only since format 3.
    later = {name for name in built_in["ops"] if "." in name and name not in _GATHERS}
    redefined = {name: own.pop(name) for name in later if name in own}
    names = set(own)
    if is_overlay:
        document = merged(built_in, document)
    else:
        _supply(document, built_in, later, problems)
    ops = document["ops"]
    for name, entry in redefined.items():
        ops[name] = _redefined(built_in["ops"][name], entry, built_in)
        problems.migrated |= {("ops", name, key) for key in ("effects", "syntax")}
    for name in names & ops.keys():
        _complete(name, document, built_in, problems)
    tables.attach(document, built_in, later)
    return {**document, "format": 3}


def _signatures(document: Object) -> list[Object]:
    return [entry for table in ("templates", "ops") for _, entry in entries(document, table)]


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
        own = reduce(members, path[:-1], document).setdefault(path[-1], {})
        problems.supply(own, reduce(members, path, built_in), path)


def _resolved(entry: Object, key: str, document: Object) -> list[Object]:
    """The values of `key` in the templates that an op uses, and then in the op."""
    templates = (members(document["templates"], name) for name in entry.get("use", ()))
    inherited = [value for used in templates for value in _resolved(used, key, document)]
    return [*inherited, entry[key]] if key in entry else inherited


def _merged_objects(entry: Object, key: str, document: Object) -> Object:
    return {name: value for part in _resolved(entry, key, document) for name, value in part.items()}


def _complete(name: str, document: Object, built_in: Object, problems: Problems) -> None:
    """Gives one of the file's own ops what the built-in op of its name has since format 3."""
    op, namesake = document["ops"][name], built_in["ops"].get(name, {})
    new = {key: namesake[key] for key in _NEW_KEYS if key in namesake}
    offsets = _resolved(namesake, "typed_offset", built_in)
    if offsets and not _resolved(op, "typed_offset", document):
        new["typed_offset"] = offsets[-1]
    problems.supply(op, new, ("ops", name))
    if "." in name:
        op["open"] = True
    effects = ({} if "." in name else _VECTOR_OP) | _merged_objects(namesake, "effects", built_in)
    if effects.keys() - _merged_objects(op, "effects", document).keys():
        op["effects"] = effects


def _redefined(namesake: Object, entry: Object | None, built_in: Object) -> Object:
    """A file's own signature for an op that is built in now. The built-in roles are kept."""
    if entry is None:
        return namesake
    renamed: dict[str, str] = {}
    for side in ("in", "out"):
        patterns = [pattern for listed in _resolved(namesake, side, built_in) for pattern in listed]
        renamed |= zip(_roles(entry.get(side, ())), _roles(patterns), strict=False)
    text = re.sub(r"\w+", lambda word: renamed.get(word[0], word[0]), json.dumps(entry))
    kept = without(namesake, *_SIGNATURE_KEYS)
    kept |= {key: _merged_objects(namesake, key, built_in) for key in ("attrs", "effects")}
    for key in ("syntax", "untyped"):
        if stated := _resolved(namesake, key, built_in):
            kept[key] = stated[-1]
    return {**kept, **json.loads(text), "open": True}


def _roles(patterns: list[str]) -> list[str]:
    return list(dict.fromkeys(re.split(r"\W", pattern)[0] for pattern in patterns))
