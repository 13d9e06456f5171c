"""Turns compiled rules into bytes for the cache, and back."""

import io
import pickle
from collections.abc import Iterator, Mapping
from typing import Any

from ptoas_check.rules.table import Rules


def pickled(rules: Rules) -> bytes:
    """Changes `rules`: a check needs few entries of a large table, so each is pickled by itself."""
    large: list[tuple[object, str]] = [(rules.layout, "behaviours")]
    large += [(surface, "functions") for surface in rules.surfaces.values()]
    large += [(rules, key) for key in ("ops", "types", "by_code", "conversions", "surfaces")]
    for owner, key in large:
        setattr(owner, key, _LazyTable(getattr(owner, key), rules))
    return _dumps(vars(rules))


def unpickled(data: bytes) -> Rules:
    rules = Rules()
    vars(rules).update(_loads(data, rules))
    return rules


class _LazyTable(Mapping[str, Any]):
    """A table whose entries are unpickled when they are first asked for."""

    def __init__(self, table: Mapping[str, Any], rules: Rules) -> None:
        self._pickles = {name: _dumps(entry) for name, entry in table.items()}
        self._rules = rules
        self._entries: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._entries:
            self._entries[name] = _loads(self._pickles[name], self._rules)
        return self._entries[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._pickles)

    def __len__(self) -> int:
        return len(self._pickles)


def _dumps(value: object) -> bytes:
    _Pickler(file := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(value)
    return file.getvalue()


def _loads(data: bytes, rules: Rules) -> Any:
    unpickler = _Unpickler(io.BytesIO(data))
    unpickler.rules = rules
    return unpickler.load()


class _Pickler(pickle.Pickler):
    """Pickles a part of the rules. Its expressions refer to the whole, which is left out."""

    def persistent_id(self, part: object) -> bool | None:
        return isinstance(part, Rules) or None


class _Unpickler(pickle.Unpickler):
    rules: Rules

    def persistent_load(self, _: object) -> Rules:
        return self.rules
