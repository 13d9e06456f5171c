"""Rewrites a rules file of format 1, as plain JSON, in format 2.

The file may be faulty, so nothing here relies on its shape; pydantic reports on that afterwards.
"""

import json
import re
from collections.abc import Iterator

from ptoas_check.rules.errors import Path
from ptoas_check.rules.migrate.format_1_layout import migrate_layout
from ptoas_check.rules.plain import Object, entries, members, without
from ptoas_check.rules.problems import Problems

_SURFACE_KEYS = (
    *("title", "tested", "dtypes", "memory_dtypes", "literals", "counts_packed_numbers", "spaces"),
    *("tokens", "ignored", "upper_cased", "set_if_named", "functions", "expansions", "vectorised"),
    "differences",
)
_ELEMENT_KEYS = ("bits", "kind", "sign", "packs", "exponent", "mantissa", "versions")
#: The first release's test of alignment. The memory analysis now makes it, for any address.
_OFFSET_CHECK = "offset.value * M.bits % BLOCK_BITS == 0"
#: Help lines of the first release whose advice was wrong. The built-in ones replace them.
_WITHDRAWN_HELP = (
    "give {value} to {other} as well, or zero those lanes with `vsel`",
    "the compiler has no move between these layouts; work on whole registers under a mask",
    "work on whole registers under a mask, so that the compiler chooses another layout",
)


def recoded(data: bytes) -> bytes:
    """Format 1 could also be saved as GB18030, which JSON does not allow."""
    if re.search(rb'"format"\s*:\s*1\b', data) and data.decode(errors="ignore").encode() != data:
        return data.decode("gb18030", errors="replace").encode()
    return data


def to_format_2(document: Object, built_in: Object, problems: Problems) -> None:
    document.update(json.loads(re.sub(r"\.room\b", ".capacity", json.dumps(document))), format=2)
    _refuse_sorted_keys(document, problems)
    versions = list(members(document, "versions"))
    for path, entry in _versioned(document):
        _state_facts(entry, versions, path, problems)
    for _, signature in _signatures(document):
        for side in ("in", "out"):
            if isinstance(patterns := signature.get(side), dict):
                signature[side] = [f"{role}: {pattern}" for role, pattern in patterns.items()]
        checks = members(signature, "require")
        if members(checks, "unaligned-offset").get("that") == _OFFSET_CHECK:
            del checks["unaligned-offset"]
        if len(checks) > 1:
            signature["require"] = [{code: check} for code, check in checks.items()]
    for _, surface in entries(document, "surfaces"):
        surface["expansions"] = surface.pop("detours", [])
    with problems.migrating(("flow",)):
        migrate_layout(document)
    for (_, code), rule in entries(document, "rules"):
        if rule.get("help") in _WITHDRAWN_HELP and code in built_in["rules"]:
            rule["help"] = built_in["rules"][code]["help"]
    _supply(document, built_in, problems)


def _refuse_sorted_keys(document: Object, problems: Problems) -> None:
    """Sorted keys silently reorder operands. A set that precedes one it uses gives them away."""
    later = set(sets := members(document, "sets"))
    for name, listed in sets.items():
        later.remove(name)
        if isinstance(listed, list) and any(f"@{other}" in listed for other in later):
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


def _supply(document: Object, built_in: Object, problems: Problems) -> None:
    """Adds the keys that format 1 lacked. Its missing tables come with those of format 3."""
    document.setdefault("vpto", {})
    document.setdefault("config_fields", {})
    problems.supply(
        members(document, "vpto"), without(built_in["vpto"], "pattern_lanes"), ("vpto",)
    )
    if flow := members(document, "flow"):
        problems.supply(flow, without(built_in["layout"], "versions", "when"), ("layout",))
    else:
        document["flow"] = {"behaviours": []}
    for table, old_keys in (("elements", _ELEMENT_KEYS), ("surfaces", _SURFACE_KEYS)):
        for path, entry in entries(document, table):
            problems.supply(entry, without(built_in[table].get(path[-1], {}), *old_keys), path)


def _versioned(document: Object) -> Iterator[tuple[Path, Object]]:
    yield from entries(document, "conversions")
    yield ("flow",), members(document, "flow")
    for path, surface in entries(document, "surfaces"):
        yield from entries(surface, "functions", path)
    for path, signature in _signatures(document):
        if path[0] == "ops" or "cases" in path[2:]:
            yield path, signature
        yield from entries(signature, "require", path)
        for code, checks in members(signature, "require").items():
            if isinstance(checks, list):
                yield from entries(signature["require"], code, (*path, "require"))


def _signatures(document: Object) -> Iterator[tuple[Path, Object]]:
    for table in ("types", "templates", "ops"):
        for path, signature in entries(document, table):
            yield path, signature
            yield from entries(signature, "cases", path)
