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


def without(owner: Object, *keys: str) -> Object:
    return {key: value for key, value in owner.items() if key not in keys}


def merged(base: Object, changes: Object) -> Object:
    """Objects merge by key, `null` removes a key, and any other value replaces the old one."""
    result = dict(base)
    for key, value in changes.items():
        if value is None and key in result:
            del result[key]
        elif isinstance(value, dict) and isinstance(result.get(key), dict):
            result[key] = merged(result[key], value)
        else:
            result[key] = value
    return result


def inherited(entry: Object, key: str, document: Object) -> list[Any]:
    """The values of `key` in the templates that an op uses, and then in the op."""
    templates = (members(document["templates"], name) for name in entry.get("use", ()))
    values = [value for template in templates for value in inherited(template, key, document)]
    return [*values, entry[key]] if key in entry else values


def inherited_keys(entry: Object, key: str, document: Object) -> Object:
    """The object `key` of an op, merged with those of its templates."""
    return {name: value for part in inherited(entry, key, document) for name, value in part.items()}
