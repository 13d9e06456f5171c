"""Moves what the tables of format 2 said of each op onto that op.

A list says all that there is of its subject, so it first clears what is built in.
"""

from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

from ptoas_check.rules.errors import Path
from ptoas_check.rules.plain import Object, entries, inherited_keys, members, merged, without
from ptoas_check.rules.problems import Problems
from ptoas_check.rules.table import short_name

_PLACES = {
    "boundaries": "boundary",
    "outside": "outside",
    "explicit": "opens",
    "isolated": "isolates",
}
#: The values of a behaviour's `lanes` that have another name now.
_LANES = {"made": "none", "kept": "lanewise", "selected": "select", "read": "mixed"}


def has_op_tables(overlay: Object) -> bool:
    # Format 3 has these three too, as objects.
    shared = ("missing_ops", "accesses", "functions")
    stated = {path: owner[key] for path, owner, key in _locations(overlay) if key in owner}
    return any(path[-1] not in shared or isinstance(stated[path], list) for path in stated)


def take_tables(document: Object, all_stated: bool) -> dict[Path, Any]:
    """Removes the tables, so that the rest can be merged. With `all_stated`, none is built in."""
    return {
        path: owner.pop(key, None) or {}
        for path, owner, key in _locations(document)
        if all_stated or key in owner
    }


def _locations(document: Object) -> Iterator[tuple[Path, Object, str]]:
    """The path of each table, the object that may hold it, and its key there."""
    for key, (parent, _) in _TABLES.items():
        if parent == "surfaces":
            yield from (((*at, key), surface, key) for at, surface in entries(document, parent))
        elif parent:
            yield (parent, key), members(document, parent), key
        else:
            yield (key,), document, key


class TableMover:
    """Writes one table into a document of format 3."""

    def __init__(
        self, path: Path, document: Object, built_in: Object, later: set[str], problems: Problems
    ) -> None:
        """`later` are the ops that format 2 did not define. They keep what is built in."""
        self._path, self._document, self._built_in = path, document, built_in
        self._later, self._problems = later, problems
        self._old_ops = without(document["ops"], *later)

    def move(self, table: Any) -> None:
        _, method = _TABLES[str(self._path[-1])]
        method(self, table)

    def synonyms(self, rows: list[Object]) -> None:
        self._clear("same_as", "implies")
        for row, op in self._rows(rows):
            op.update(same_as=row["of"], implies=row.get("attrs", {}))

    def ignored_masks(self, rows: list[Object]) -> None:
        self._clear("ignores_mask")
        always = dict.fromkeys(self._document["versions"], True)
        for row, op in self._rows(rows):
            op["ignores_mask"] = row.get("versions") or always

    def conversions(self, rows: list[Object]) -> None:
        types = [name for row in rows for side in ("from", "to") for name in self._names(row[side])]
        if types:
            self._document["vpto"].setdefault("instructions", {})["vcvt"] = types

    def by_op(self, table: Object) -> None:
        """An object that an overlay merged op by op, and so clears nothing."""
        key = "config" if self._path == ("config_fields",) else "tile_write"
        for name, changes in table.items():
            self._problems.migrated.discard(("ops", name, key))
            for op in self._ops(name):
                built_in = op.pop(key, {})
                if changes is not None:
                    op[key] = merged(built_in, changes)

    def behaviours(self, rows: list[Object]) -> None:
        self._clear("behaviours")
        behaviours = self._document.setdefault("layout", {})["behaviours"] = {}
        for row in rows:
            lanes = row.get("lanes", "made")
            kept = without(row, "name", "partial", "active", "ops", "legacy")
            behaviours[row["name"]] = {**kept, "lanes": _LANES.get(lanes, lanes)}
            for op in self._ops(row.get("ops", ())) if row.get("active") else ():
                _state(op, active=row["active"])
            for op in self._ops([*row.get("ops", ()), *row.get("legacy", ())]):
                op["behaviours"] = [*op.get("behaviours", ()), row["name"]]

    def scopes(self, table: Object) -> None:
        for op in self._document["ops"].values() if "outside" in table else ():
            if self._effects(op).get("scope") == "outside":
                _state(op, scope="boundary")
        for key, place in _PLACES.items():
            for op in self._ops(table.get(key) or []):
                _state(op, scope=place)
        for name, pipes in members(table, "erased").items():
            for op in self._ops(name):
                _state(op, erased_for=pipes or [])

    def lane_list(self, names: str | list[str]) -> None:
        """These lists were for the memory checks alone, so the behaviours keep the old value."""
        lanes = "lanewise" if self._path[-1] == "lanewise" else "reduction"
        behaviours = members(members(self._document, "layout"), "behaviours")
        for op in self._old_ops.values():
            if self._effects(op).get("lanes") == lanes:
                _state(op, lanes=None)
                for name in behaviours.keys() & op.get("behaviours", ()):
                    behaviours[name].setdefault("lanes", lanes)
        for op in self._ops(names):
            _state(op, lanes=lanes)

    def accesses(self, rows: list[Object]) -> None:
        for op in self._old_ops.values():
            if self._effects(op).get("accesses"):
                _state(op, accesses=[])
        # The first access that holds applies, so the file's own go before the built-in ones.
        for row, op in reversed(self._rows(rows)):
            _state(op, accesses=[without(row, "ops"), *self._effects(op).get("accesses", ())])

    def functions(self, rows: list[Object]) -> None:
        language = str(self._path[1])
        functions: Object = {}
        self._document["surfaces"][language]["functions"] = functions
        for name, entry in self._by_name(rows):
            entry["with_scalar"] = members(entry, "with_scalar").get(name)
            functions.setdefault(name, []).append(entry)
        built_in = members(members(self._built_in["surfaces"], language), "functions")
        for name, known in without(built_in, *functions).items():
            first = known[0] if isinstance(known, list) else known
            if "." in name or first.get("op") in self._later:
                self._problems.supply(functions, {name: known}, self._path)

    def missing_ops(self, rows: list[Object]) -> None:
        self._problems.migrated.discard(self._path)
        self._document["missing_ops"] = dict(self._by_name(rows))

    def _clear(self, *keys: str) -> None:
        for (name, op), key in product(self._old_ops.items(), keys):
            op.pop(key, None)
            self._problems.migrated.discard(("ops", name, key))

    def _effects(self, op: Object) -> Object:
        return inherited_keys(op, "effects", self._document)

    def _by_name(self, rows: list[Object]) -> list[tuple[str, Object]]:
        return [(name, without(row, "names")) for row in rows for name in self._names(row["names"])]

    def _rows(self, rows: list[Object]) -> list[tuple[Object, Object]]:
        """Pairs each row with each op that it names."""
        return [(row, op) for row in rows for op in self._ops(row["ops"])]

    def _ops(self, names: str | list[str]) -> list[Object]:
        ops = self._document["ops"]
        listed = map(short_name, self._names(names))
        return [ops[name] for name in listed if self._problems.advise_known(name, ops, self._path)]

    def _names(self, names: str | list[str]) -> Iterator[str]:
        sets = self._document["sets"]
        for name in [names] if isinstance(names, str) else names:
            if not name.startswith("@"):
                yield name
            elif self._problems.require([name[1:]], sets, "set", self._path):
                yield from self._names(sets[name[1:]])


#: By the key of each table: the key of the object that held it, and the method that moves it.
_TABLES: dict[str, tuple[str | None, Callable[[TableMover, Any], None]]] = {
    "synonyms": (None, TableMover.synonyms),
    "config_fields": (None, TableMover.by_op),
    "missing_ops": (None, TableMover.missing_ops),
    "ignored_masks": ("vpto", TableMover.ignored_masks),
    "conversions": ("vpto", TableMover.conversions),
    "behaviours": ("flow", TableMover.behaviours),
    "scopes": ("flow", TableMover.scopes),
    "tile_writes": ("memory", TableMover.by_op),
    "lanewise": ("memory", TableMover.lane_list),
    "reductions": ("memory", TableMover.lane_list),
    "accesses": ("memory", TableMover.accesses),
    "functions": ("surfaces", TableMover.functions),
}


def _state(op: Object, **effects: object) -> None:
    op["effects"] = {**op.get("effects", {}), **effects}
