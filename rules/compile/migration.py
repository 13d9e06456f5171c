"""Rewrites a rules file of format 1, as plain JSON, in the current format.

The file may be faulty, so nothing here relies on its shape; pydantic reports on that afterwards.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any

from ptoas_check.rules.compile.layout_migration import migrate_layout
from ptoas_check.rules.compile.problems import Problems
from ptoas_check.rules.errors import Path, fault

Object = dict[str, Any]
_FORMAT_1_TABLES = (
    *("$schema", "format", "versions", "profiles", "targets", "constants", "elements"),
    *("granularities", "spaces", "sets", "terms", "types", "conversions", "templates", "ops"),
    *("config_fields", "vpto", "flow", "surfaces", "rules"),
)
_FORMAT_1_SURFACE = (
    *("title", "tested", "dtypes", "memory_dtypes", "literals", "counts_packed_numbers", "spaces"),
    *("tokens", "ignored", "upper_cased", "set_if_named", "functions", "expansions", "vectorised"),
    "differences",
)
_FORMAT_1_ELEMENT = ("bits", "kind", "sign", "packs", "exponent", "mantissa", "versions")
#: Help lines of the first release whose advice was wrong. The built-in ones replace them.
_WITHDRAWN_HELP = (
    "give {value} to {other} as well, or zero those lanes with `vsel`",
    "the compiler has no move between these layouts; work on whole registers under a mask",
    "work on whole registers under a mask, so that the compiler chooses another layout",
)


def migrate_encoding(data: bytes) -> bytes:
    """Format 1 could also be saved as GB18030, which JSON does not allow."""
    if re.search(rb'"format"\s*:\s*1\b', data) and data.decode(errors="ignore").encode() != data:
        return data.decode("gb18030", errors="replace").encode()
    return data


def migrate(document: Object, built_in: Object, problems: Problems) -> None:
    document.update(json.loads(re.sub(r"\.room\b", ".capacity", json.dumps(document))), format=2)
    _refuse_sorted_keys(document, problems)
    versions = list(_object(document, "versions"))
    for path, entry in _versioned(document):
        _state_facts(entry, versions, path, problems)
    for _, signature in _signatures(document):
        for side in ("in", "out"):
            if isinstance(patterns := signature.get(side), dict):
                signature[side] = [f"{role}: {pattern}" for role, pattern in patterns.items()]
        if len(checks := _object(signature, "require")) > 1:
            signature["require"] = [{code: check} for code, check in checks.items()]
    for _, surface in _entries(document, "surfaces", ()):
        surface["expansions"] = surface.pop("detours", [])
    try:
        migrate_layout(document)
    except (AttributeError, KeyError, TypeError):
        raise fault(("flow",), "this is not a `flow` table of format 1") from None
    for (_, code), rule in _entries(document, "rules", ()):
        if rule.get("help") in _WITHDRAWN_HELP and code in built_in["rules"]:
            rule["help"] = built_in["rules"][code]["help"]
    _supply(document, built_in, problems.migrated)


def _refuse_sorted_keys(document: Object, problems: Problems) -> None:
    """Sorted keys silently reorder operands. A set that precedes one it uses gives them away."""
    later = set(sets := _object(document, "sets"))
    for name, members in sets.items():
        later.remove(name)
        if isinstance(members, list) and any(f"@{each}" in members for each in later):
            why = "the order of keys matters in format 1, so do not sort them"
            problems.report(("sets", name), f"it uses a set that is defined only later; {why}")
            return


def _state_facts(entry: Object, versions: list[str], path: Path, problems: Problems) -> None:
    """Turns `since` and `through` into a fact for each version, so that no verdict changes."""
    if isinstance(lowers := entry.get("lowers"), dict):
        entry["lowers"] = {**dict.fromkeys(versions, "unknown"), **lowers}
    since, through = entry.pop("since", None), entry.pop("through", None)
    ends = [end for end in (since, through) if end is not None]
    if ends and problems.require(ends, versions, "version", path):
        first, last = versions.index(since or versions[0]), versions.index(through or versions[-1])
        if first > last:
            problems.report(path, "`since` is later than `through`")
        # Layouts were only ever measured, so past their range they are not known.
        beyond = "unknown" if path == ("flow",) else False
        entry["versions"] = {
            name: first <= at <= last or beyond for at, name in enumerate(versions)
        }


def _supply(document: Object, built_in: Object, supplied: set[Path]) -> None:
    """Adds the tables, keys and rule codes that format 1 lacked, and the names that they use."""
    added = []

    def add(path: Path, own: Object, new: Object, old_keys: tuple[str, ...] = ()) -> None:
        for key in new:
            if key not in own and key not in old_keys:
                own[key] = new[key]
                added.append(new[key])
                supplied.add((*path, key))

    add((), document, built_in, _FORMAT_1_TABLES)
    document.setdefault("vpto", {})
    add(("vpto",), _object(document, "vpto"), built_in["vpto"], ("pattern_lanes", "conversions"))
    if flow := _object(document, "flow"):
        add(("flow",), flow, built_in["flow"], ("versions", "when"))
    for table, old_keys in (("elements", _FORMAT_1_ELEMENT), ("surfaces", _FORMAT_1_SURFACE)):
        for path, entry in _entries(document, table, ()):
            add(path, entry, built_in[table].get(path[-1], {}), old_keys)
    defined = {
        name for table in ("constants", "sets", "terms") for name in _object(document, table)
    }
    while added:
        used = set(re.findall(r"\w+", json.dumps(added.pop()))) - defined
        for table in ("constants", "sets", "terms"):
            needed = {name: value for name, value in built_in[table].items() if name in used}
            if needed and isinstance(own := document.setdefault(table, {}), dict):
                add((table,), own, needed)
    add(("rules",), _object(document, "rules"), built_in["rules"])


def _versioned(document: Object) -> Iterator[tuple[Path, Object]]:
    yield from _entries(document, "conversions", ())
    yield ("flow",), _object(document, "flow")
    for path, surface in _entries(document, "surfaces", ()):
        yield from _entries(surface, "functions", path)
    for path, signature in _signatures(document):
        if path[0] == "ops" or "cases" in path[2:]:
            yield path, signature
        yield from _entries(signature, "require", path)
        for code, checks in _object(signature, "require").items():
            if isinstance(checks, list):
                yield from _entries(signature["require"], code, (*path, "require"))


def _signatures(document: Object) -> Iterator[tuple[Path, Object]]:
    for table in ("types", "templates", "ops"):
        for path, signature in _entries(document, table, ()):
            yield path, signature
            yield from _entries(signature, "cases", path)


def _entries(owner: Object, key: str, path: Path) -> Iterator[tuple[Path, Object]]:
    """The objects in the list or object `owner[key]`, with their paths."""
    table = owner.get(key)
    items = enumerate(table) if isinstance(table, list) else _object(owner, key).items()
    return (((*path, key, at), item) for at, item in items if isinstance(item, dict))


def _object(owner: Object, key: str) -> Object:
    return found if isinstance(found := owner.get(key), dict) else {}
