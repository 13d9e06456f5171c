"""What differs between two rules files, once each is whole and in the current format."""

import json
from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Any

from ptoas_check.catalogue.document import Block, Listing
from ptoas_check.rules.compile.document import read_document, read_model
from ptoas_check.rules.errors import Path, json_path
from ptoas_check.rules.loader import BUILT_IN, load_rules, read_rules
from ptoas_check.rules.problems import Problems

_MISSING = object()


def differences(old_path: str, new_path: str) -> Iterator[Block]:
    if lines := list(_lines(_content(old_path), _content(new_path), ())):
        yield Listing(lines, "diff")


def _content(path: str) -> Any:
    load_rules(path)  # refuses a faulty file
    problems = Problems()
    file = read_model(read_document(read_rules(path), read_rules(BUILT_IN), problems), problems)
    return file.model_dump(by_alias=True, exclude_defaults=True, exclude={"schema_"})


def _lines(old: Any, new: Any, path: Path) -> Iterator[str]:
    if path[-1:] == ("require",):
        old, new = _by_code(old), _by_code(new)
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            yield from _lines(old.get(key, _MISSING), new.get(key, _MISSING), (*path, key))
    elif isinstance(old, list) and isinstance(new, list):
        olds, news = ([json.dumps(item, sort_keys=True) for item in side] for side in (old, new))
        for kind, start, end, first, last in SequenceMatcher(None, olds, news, False).get_opcodes():
            if kind == "replace" and end - start == last - first:
                for at, other in zip(range(start, end), range(first, last), strict=True):
                    yield from _lines(old[at], new[other], (*path, other))
            elif kind != "equal":
                yield from (_line("-", (*path, at), old[at]) for at in range(start, end))
                yield from (_line("+", (*path, at), new[at]) for at in range(first, last))
    elif old != new:
        sides = (("-", old), ("+", new))
        yield from (_line(sign, path, value) for sign, value in sides if value is not _MISSING)


def _by_code(checks: Any) -> Any:
    """Merges format 1's ordered list of checks into one object, so that order is no difference."""
    if isinstance(checks, list):
        return {code: check for group in checks for code, check in group.items()}
    return checks


def _line(sign: str, path: Path, value: Any) -> str:
    return f"{sign} {json_path(path)}: {json.dumps(value, ensure_ascii=False)}"
