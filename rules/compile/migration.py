"""Rewrites a rules file of format 1, as plain JSON, in the current format."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any


def migrate(document: dict[str, Any]) -> None:
    document["format"] = 2
    versions = list(document.get("versions", ()))
    for entry in list(_objects(document)):
        if isinstance(entry.get("since", entry.get("through")), str):
            first = versions.index(entry.pop("since", versions[0]))
            last = versions.index(entry.pop("through", versions[-1]))
            facts = {name: first <= at <= last for at, name in enumerate(versions)}
            entry.setdefault("versions", facts)
        if isinstance(lowers := entry.get("lowers"), dict):
            entry["lowers"] = {**dict.fromkeys(versions, "unknown"), **lowers}


def _objects(node: Any) -> Iterator[dict[str, Any]]:
    if isinstance(node, dict):
        yield node
    if isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from _objects(child)
