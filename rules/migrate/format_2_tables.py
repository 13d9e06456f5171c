"""Moves what the tables of format 2 said of each op onto that op."""

from collections.abc import Iterator
from typing import Any

from ptoas_check.rules.errors import Path
from ptoas_check.rules.migrate.plain import Object, entries, members
from ptoas_check.rules.overlay import merged
from ptoas_check.rules.problems import Problems

#: Where each table stood, and the keys of an op, or of its effects, that it becomes.
_TABLES: dict[Path, tuple[str, ...]] = {
    ("synonyms",): ("same_as", "implies"),
    ("config_fields",): ("config",),
    ("vpto", "ignored_masks"): ("ignores_mask",),
    ("flow", "behaviours"): ("behaviours",),
    ("flow", "scopes"): (),
    ("memory", "tile_writes"): ("tile_write",),
    ("memory", "accesses"): ("accesses",),
    ("memory", "lanewise"): (),
    ("memory", "reductions"): (),
}
#: An overlay merged these by key. The others are lists, which replaced the built-in ones.
_OBJECTS = (("config_fields",), ("memory", "tile_writes"), ("flow", "scopes"))
_LISTED_LANES = ("lanewise", "select", "reduction")
_SCOPES = {"boundaries": "boundary", "outside": "outside", "explicit": "opens"}


class OpTables:
    """The tables of one file, taken out of it so that the rest can be merged."""

    def __init__(self, document: Object, all_stated: bool) -> None:
        """`all_stated` takes a missing table for an empty one, and not for the built-in one."""
        self._tables: dict[Path, Any] = {}
        for path in _TABLES:
            owner = _owner(document, path)
            if path[-1] in owner or all_stated:
                self._tables[path] = owner.pop(str(path[-1]), None) or (
                    {} if path in _OBJECTS else []
                )
        self._missing_ops = document.pop("missing_ops", None)
        self._functions = {
            path[-1]: surface.pop("functions") or []
            for path, surface in entries(document, "surfaces")
            if "functions" in surface
        }

    @staticmethod
    def is_in(overlay: Object) -> bool:
        lists = [overlay.get("missing_ops"), members(overlay, "memory").get("accesses")]
        lists += [surface.get("functions") for _, surface in entries(overlay, "surfaces")]
        moved = (path for path in _TABLES if path != ("memory", "accesses"))
        return list in map(type, lists) or any(path[-1] in _owner(overlay, path) for path in moved)

    def attach(
        self, document: Object, built_in: Object, later: set[str], problems: Problems
    ) -> None:
        """`later` are the ops that format 2 did not define. They keep what is built in."""
        self._document, self._problems = document, problems
        for name in document["ops"].keys() - later:
            self._clear(document["ops"][name])
        self._attach_backend()
        self._attach_layout()
        self._attach_memory()
        for language, rows in self._functions.items():
            known = members(members(built_in["surfaces"], str(language)), "functions")
            self._attach_functions(str(language), rows, known, later)
        if self._missing_ops is not None:
            document["missing_ops"] = {
                name: {key: value for key, value in row.items() if key != "names"}
                for row in self._missing_ops
                for name in self._names(row["names"])
            }

    def _clear(self, op: Object) -> None:
        """A list of the file says all that there is of its subject."""
        for path in self._tables.keys() - _OBJECTS:
            for key in _TABLES[path]:
                op.pop(key, None)
        if ("memory", "accesses") in self._tables and "effects" in op:
            op["effects"] = {**op["effects"], "accesses": []}
        is_listed = members(op, "effects").get("lanes", "lanewise") in _LISTED_LANES
        if ("memory", "lanewise") in self._tables and "effects" in op and is_listed:
            op["effects"] = {**op["effects"], "lanes": None}

    def _attach_backend(self) -> None:
        for row, op in self._rows(("synonyms",)):
            op.update(same_as=row["of"], implies=row.get("attrs", {}))
        for row, op in self._rows(("vpto", "ignored_masks")):
            op["ignores_mask"] = row.get("versions") or dict.fromkeys(
                self._document["versions"], True
            )
        for path, key in (
            (("config_fields",), "config"),
            (("memory", "tile_writes"), "tile_write"),
        ):
            for name, changes in self._tables.get(path, {}).items():
                for op in self._ops([name], path):
                    built_in = op.pop(key, {})
                    if changes is not None:
                        op[key] = merged(built_in, changes)

    def _attach_layout(self) -> None:
        path: Path = ("flow", "behaviours")
        if behaviours := self._tables.get(path):
            self._document["layout"]["behaviours"] = {}
        for row in behaviours or ():
            name = row.pop("name")
            row.pop("partial", None)
            if active := row.pop("active", None):
                for op in self._ops(row.get("ops", ()), path):
                    op["effects"] = {**op.get("effects", {}), "active": active}
            for op in self._ops([*row.pop("ops", ()), *row.pop("legacy", ())], path):
                op["behaviours"] = [*op.get("behaviours", ()), name]
            self._document["layout"]["behaviours"][name] = row
        path = ("flow", "scopes")
        scopes = self._tables.get(path, {})
        for key, scope in (*_SCOPES.items(), ("isolated", "isolates")):
            for op in self._ops(scopes.get(key, ()), path):
                op["effects"] = {**op.get("effects", {}), "scope": scope}
        for name, pipes in members(scopes, "erased").items():
            for op in self._ops([name], path):
                op["effects"] = {**op.get("effects", {}), "erased_for": pipes or []}

    def _attach_memory(self) -> None:
        for key, lanes in (("lanewise", "lanewise"), ("reductions", "reduction")):
            for op in self._ops(self._tables.get(("memory", key), ()), ("memory", key)):
                op["effects"] = {**op.get("effects", {}), "lanes": lanes}
        # The first access that holds applies, so the file's own go before the built-in ones.
        for row, op in reversed(list(self._rows(("memory", "accesses")))):
            access = {key: value for key, value in row.items() if key != "ops"}
            effects = op.get("effects", {})
            op["effects"] = {**effects, "accesses": [access, *effects.get("accesses", ())]}

    def _attach_functions(
        self, language: str, rows: list[Object], built_in: Object, later: set[str]
    ) -> None:
        functions: dict[str, Any] = {}
        for row in rows:
            for name in self._names(row["names"]):
                entry = {key: value for key, value in row.items() if key != "names"}
                entry["with_scalar"] = members(row, "with_scalar").get(name)
                functions.setdefault(name, []).append(entry)
        for name, known in built_in.items():
            first = known[0] if isinstance(known, list) else known
            if name not in functions and ("." in name or first.get("op") in later):
                functions[name] = known
                self._problems.migrated.add(("surfaces", language, "functions", name))
        self._document["surfaces"][language]["functions"] = functions

    def _rows(self, path: Path) -> Iterator[tuple[Object, Object]]:
        """Each row of a list with each op that it names."""
        rows = self._tables.get(path, ())
        return ((row, op) for row in rows for op in self._ops(row["ops"], path))

    def _ops(self, names: str | list[str], path: Path) -> list[Object]:
        ops = self._document["ops"]
        listed = [name.removeprefix("pto.vmi.") for name in self._names(names)]
        return [ops[name] for name in listed if self._problems.advise_known(name, ops, path)]

    def _names(self, names: str | list[str]) -> Iterator[str]:
        for name in [names] if isinstance(names, str) else names:
            if name.startswith("@"):
                yield from self._names(self._document["sets"][name[1:]])
            else:
                yield name


def _owner(document: Object, path: Path) -> Object:
    return members(document, str(path[0])) if path[1:] else document
