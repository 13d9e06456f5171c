"""Moves what the tables of format 2 said of each op onto that op."""

from collections.abc import Iterator
from typing import Any

from ptoas_check.rules.errors import Path
from ptoas_check.rules.plain import Object, entries, members, merged, without
from ptoas_check.rules.problems import Problems

_SYNONYMS, _IGNORED_MASKS = ("synonyms",), ("vpto", "ignored_masks")
_BEHAVIOURS, _SCOPES = ("flow", "behaviours"), ("flow", "scopes")
_ACCESSES = ("memory", "accesses")
_LANEWISE, _REDUCTIONS = ("memory", "lanewise"), ("memory", "reductions")
#: An overlay's list replaced the built-in one, and so now clears these keys of each op.
_LISTS: dict[Path, tuple[str, ...]] = {
    _SYNONYMS: ("same_as", "implies"),
    _IGNORED_MASKS: ("ignores_mask",),
    _BEHAVIOURS: ("behaviours",),
}
#: An overlay merged these by op. Each entry becomes this key of its op.
_OBJECTS: dict[Path, str] = {("config_fields",): "config", ("memory", "tile_writes"): "tile_write"}
_TABLES = (*_LISTS, *_OBJECTS, _SCOPES, _ACCESSES, _LANEWISE, _REDUCTIONS)
_PLACES = {
    "boundaries": "boundary",
    "outside": "outside",
    "explicit": "opens",
    "isolated": "isolates",
}
#: The `lanes` of a behaviour, as those of its ops' effects.
_LANES = {"kept": "lanewise", "selected": "select", "read": "mixed"}
_LANES |= {word: word for word in ("spread", "interleaved", "deinterleaved")}


def has_op_tables(overlay: Object) -> bool:
    lists = [overlay.get("missing_ops"), members(overlay, "memory").get("accesses")]
    lists += [surface.get("functions") for _, surface in entries(overlay, "surfaces")]
    moved = {*_TABLES, ("vpto", "conversions")} - {_ACCESSES}
    return list in map(type, lists) or any(path[-1] in _owner(overlay, path) for path in moved)


class OpTables:
    """The tables of one file, taken out of it so that the rest can be merged."""

    def __init__(self, document: Object, all_stated: bool, problems: Problems) -> None:
        """`all_stated` takes a missing table for an empty one, and not for the built-in one."""
        self._problems = problems
        self._tables: dict[Path, Any] = {
            path: _owner(document, path).pop(str(path[-1]), None) or {}
            for path in _TABLES
            if all_stated or path[-1] in _owner(document, path)
        }
        self._missing_ops = document.pop("missing_ops", None)
        self._functions = {
            str(path[-1]): surface.pop("functions") or []
            for path, surface in entries(document, "surfaces")
            if "functions" in surface
        }

    def attach(self, document: Object, built_in: Object, later: set[str]) -> None:
        """`later` are the ops that format 2 did not define. They keep what is built in."""
        self._document = document
        for name in document["ops"].keys() - later:
            self._clear(document["ops"][name])
        self._attach_backend()
        self._attach_layout([*without(document["ops"], *built_in["ops"]).values()])
        self._attach_memory()
        for language in self._functions:
            known = members(members(built_in["surfaces"], language), "functions")
            self._attach_functions(language, known, later)
        if self._missing_ops is not None:
            document["missing_ops"] = dict(self._by_name(self._missing_ops))

    def _clear(self, op: Object) -> None:
        """A list of the file says all that there is of its subject."""
        for path in self._tables.keys() & _LISTS:
            for key in _LISTS[path]:
                op.pop(key, None)
        if "effects" in op and _ACCESSES in self._tables:
            _state(op, accesses=[])

    def _attach_backend(self) -> None:
        for row, op in self._rows(_SYNONYMS):
            op.update(same_as=row["of"], implies=row.get("attrs", {}))
        always = dict.fromkeys(self._document["versions"], True)
        for row, op in self._rows(_IGNORED_MASKS):
            op["ignores_mask"] = row.get("versions") or always
        vpto = members(self._document, "vpto")
        if rows := vpto.pop("conversions", None):
            types = [
                name for row in rows for side in ("from", "to") for name in self._names(row[side])
            ]
            vpto["instructions"] = {**vpto.get("instructions", {}), "vcvt": types}
        for path, key in _OBJECTS.items():
            for name, changes in self._tables.get(path, {}).items():
                for op in self._ops([name], path):
                    built_in = op.pop(key, {})
                    if changes is not None:
                        op[key] = merged(built_in, changes)

    def _attach_layout(self, new_ops: list[Object]) -> None:
        """`new_ops` are those that have no built-in namesake to take their `lanes` from."""
        behaviours = {}
        for row in self._tables.get(_BEHAVIOURS, ()):
            behaviours[row["name"]] = without(
                row, "name", "partial", "active", "lanes", "ops", "legacy"
            )
            for op in self._ops(row.get("ops", ()), _BEHAVIOURS) if row.get("active") else ():
                _state(op, active=row["active"])
            for op in self._ops([*row.get("ops", ()), *row.get("legacy", ())], _BEHAVIOURS):
                op["behaviours"] = [*op.get("behaviours", ()), row["name"]]
                if row.get("lanes") in _LANES and any(op is new for new in new_ops):
                    _state(op, lanes=_LANES[row["lanes"]])
        if behaviours:
            self._document["layout"]["behaviours"] = behaviours
        scopes = self._tables.get(_SCOPES, {})
        for key, place in _PLACES.items():
            for op in self._ops(scopes.get(key, ()), _SCOPES):
                _state(op, scope=place)
        for name, pipes in members(scopes, "erased").items():
            for op in self._ops([name], _SCOPES):
                _state(op, erased_for=pipes or [])

    def _attach_memory(self) -> None:
        for path, lanes in ((_LANEWISE, "lanewise"), (_REDUCTIONS, "reduction")):
            for op in self._ops(self._tables.get(path, ()), path):
                _state(op, lanes=lanes)
        # The first access that holds applies, so the file's own go before the built-in ones.
        for row, op in reversed(self._rows(_ACCESSES)):
            _state(op, accesses=[without(row, "ops"), *members(op, "effects").get("accesses", ())])

    def _attach_functions(self, language: str, built_in: Object, later: set[str]) -> None:
        functions: dict[str, Any] = {}
        for name, entry in self._by_name(self._functions[language]):
            entry["with_scalar"] = members(entry, "with_scalar").get(name)
            functions.setdefault(name, []).append(entry)
        for name, known in built_in.items():
            first = known[0] if isinstance(known, list) else known
            if name not in functions and ("." in name or first.get("op") in later):
                functions[name] = known
                self._problems.migrated.add(("surfaces", language, "functions", name))
        self._document["surfaces"][language]["functions"] = functions

    def _by_name(self, rows: list[Object]) -> list[tuple[str, Object]]:
        return [(name, without(row, "names")) for row in rows for name in self._names(row["names"])]

    def _rows(self, path: Path) -> list[tuple[Object, Object]]:
        """Each row of a list with each op that it names."""
        return [
            (row, op) for row in self._tables.get(path, ()) for op in self._ops(row["ops"], path)
        ]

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


def _state(op: Object, **effects: object) -> None:
    op["effects"] = {**op.get("effects", {}), **effects}


def _owner(document: Object, path: Path) -> Object:
    return members(document, str(path[0])) if path[1:] else document
