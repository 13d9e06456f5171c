"""Loads a rules file. pydantic is imported only when the file has not been compiled before."""

import os
from functools import cache, lru_cache

from ptoas_check.rules.cache import cached
from ptoas_check.rules.errors import RulesError, cause
from ptoas_check.rules.pickling import pickled, unpickled
from ptoas_check.rules.table import Rules

MAX_RULES_BYTES = 8 * 1024 * 1024
_FOLDER = os.path.dirname(os.path.abspath(__file__))
BUILT_IN = os.path.join(_FOLDER, "vmi.json")
SCHEMA = os.path.join(_FOLDER, "vmi.schema.json")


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
    return _compiled(None)


@lru_cache(maxsize=8)
def _compiled(data: bytes | None) -> Rules:
    """`None` stands for the built-in file, which any other may extend or be given tables from."""
    built_in = _read(BUILT_IN)

    def build() -> bytes:
        from ptoas_check.rules.compile.file import compile_rules

        return pickled(compile_rules(built_in if data is None else data, built_in))

    key = [_compiler_source(), built_in, *([] if data is None else [data])]
    return unpickled(cached("rules", b"\0".join(key), build))


def _compiler_source() -> bytes:
    """A table is stale when the code that compiled it has changed, too."""
    folders = [os.path.join(_FOLDER, name) for name in ("", "schema", "compile", "migrate")]
    paths = sorted(entry.path for folder in folders for entry in os.scandir(folder))
    return b"".join(_read(path) for path in paths if path.endswith(".py"))


def _read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.read()
