"""Helpers over plain JSON whose shape has not been checked yet."""

from collections.abc import Iterator
from typing import Any

from ptoas_check.rules.errors import Path

Object = dict[str, Any]


def members(owner: Object, key: str) -> Object:
    """`owner[key]` if that is an object, and else an empty one."""
    return value if isinstance(value := owner.get(key), dict) else {}


def entries(owner: Object, key: str, path: Path = ()) -> Iterator[tuple[Path, Object]]:
    """The objects in the list or object `owner[key]`, with their paths."""
    table = owner.get(key)
    items = enumerate(table) if isinstance(table, list) else members(owner, key).items()
    return (((*path, key, at), item) for at, item in items if isinstance(item, dict))


def supply(own: Object, built_in: Object, path: Path, supplied: set[Path]) -> None:
    """Gives `own` the keys that it lacks, and records their paths in `supplied`."""
    for key, value in built_in.items():
        if key not in own:
            own[key] = value
            supplied.add((*path, key))
