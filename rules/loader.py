"""Loads a rules file. pydantic is imported only when the file has not been compiled before."""

from __future__ import annotations

import marshal
import os
from functools import cache, lru_cache

from ptoas_check.rules.cache import cached
from ptoas_check.rules.errors import fault
from ptoas_check.rules.table import Rules

MAX_RULES_BYTES = 8 * 1024 * 1024
_FOLDER = os.path.dirname(os.path.abspath(__file__))
BUILT_IN = os.path.join(_FOLDER, "vmi.json")
SCHEMA = os.path.join(_FOLDER, "vmi.schema.json")


def load_rules(path: str | os.PathLike[str] | None = None) -> Rules:
    """The built-in rules, or those at `path`. Raises `RulesError` if the file is faulty."""
    return _built_in() if path is None else _compiled(read_rules(path))


def read_rules(path: str | os.PathLike[str]) -> bytes:
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_RULES_BYTES + 1)
    except OSError as error:
        raise fault((), f"cannot read {path}: {(error.strerror or '').lower()}") from None
    if len(data) > MAX_RULES_BYTES:
        raise fault((), f"{path} is larger than the limit of {MAX_RULES_BYTES >> 20} MiB")
    return data


@cache
def _built_in() -> Rules:
    return _compiled(read_rules(BUILT_IN))


@lru_cache(maxsize=8)
def _compiled(data: bytes) -> Rules:
    def build() -> bytes:
        from ptoas_check.rules.compiler import compile_rules

        return marshal.dumps(compile_rules(data))

    return Rules(marshal.loads(cached("rules", _compiler_source() + data, build)))


def _compiler_source() -> bytes:
    """A table is stale when the code that compiled it has changed, too."""
    names = sorted(name for name in os.listdir(_FOLDER) if name.endswith(".py"))
    return b"".join(read_rules(os.path.join(_FOLDER, name)) for name in names)
