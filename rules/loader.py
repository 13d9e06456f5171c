"""Loads a rules file. pydantic is imported only when the file has not been compiled before."""

from __future__ import annotations

import marshal
import os
from collections.abc import Iterator, Mapping
from functools import cache, lru_cache
from typing import Any

from ptoas_check.rules.cache import cached
from ptoas_check.rules.errors import RulesError, cause
from ptoas_check.rules.table import Rules

MAX_RULES_BYTES = 8 * 1024 * 1024
_FOLDER = os.path.dirname(os.path.abspath(__file__))
BUILT_IN = os.path.join(_FOLDER, "vmi.json")
SCHEMA = os.path.join(_FOLDER, "vmi.schema.json")
_PACKED_TABLES = ("ops", "rules")


def load_rules(path: str | os.PathLike[str] | None = None) -> Rules:
    """The built-in rules, or those at `path`. Raises `RulesError` if the file is faulty."""
    if path is None:
        return _built_in()
    try:
        return _compiled(read_rules(path))
    except RulesError as error:
        raise RulesError(error.problems, os.fspath(path)) from None


def read_rules(path: str | os.PathLike[str]) -> bytes:
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_RULES_BYTES + 1)
    except (OSError, ValueError) as error:
        problem = cause(error)
    else:
        if len(data) <= MAX_RULES_BYTES:
            return data
        problem = f"it is larger than the limit of {MAX_RULES_BYTES >> 20} MiB"
    raise RulesError([("$", f"cannot read this file: {problem}")], os.fspath(path))


@cache
def _built_in() -> Rules:
    return _compiled(_read(BUILT_IN))


@lru_cache(maxsize=8)
def _compiled(data: bytes) -> Rules:
    # A file may extend the built-in rules, or be given tables from them.
    built_in = _read(BUILT_IN)

    def build() -> bytes:
        from ptoas_check.rules.compile.file import compile_rules

        table = compile_rules(data, built_in)
        packed = {key: _Packed.entries_of(table[key]) for key in _PACKED_TABLES}
        return marshal.dumps({**table, **packed})

    key = _compiler_source() + built_in + data
    table = marshal.loads(cached("rules", key, build))
    return Rules({**table, **{key: _Packed(table[key]) for key in _PACKED_TABLES}})


class _Packed(Mapping[str, Any]):
    """A table whose entries are unmarshalled one by one, as a check needs few of them."""

    def __init__(self, entries: Mapping[str, bytes]) -> None:
        self._entries = entries

    @staticmethod
    def entries_of(table: Mapping[str, Any]) -> dict[str, bytes]:
        return {name: marshal.dumps(entry) for name, entry in table.items()}

    def __getitem__(self, name: str) -> Any:
        return marshal.loads(self._entries[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)


def _compiler_source() -> bytes:
    """A table is stale when the code that compiled it has changed, too."""
    folders = [os.path.join(_FOLDER, name) for name in ("", "schema", "compile", "migrate")]
    paths = sorted(entry.path for folder in folders for entry in os.scandir(folder))
    return b"".join(_read(path) for path in paths if path.endswith(".py"))


def _read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read()
