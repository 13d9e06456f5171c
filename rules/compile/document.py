"""Reads a rules file into its model: JSON, then the migration or the merge, then pydantic."""

import json
import re
from functools import reduce
from operator import getitem
from typing import Any

from pydantic import ValidationError

from ptoas_check.rules.errors import Path, fault, json_path
from ptoas_check.rules.migrate.format_1 import recoded, to_format_2
from ptoas_check.rules.migrate.format_2 import has_old_shape, to_format_3
from ptoas_check.rules.plain import merged
from ptoas_check.rules.problems import Problems
from ptoas_check.rules.schema.file import RulesFile
from ptoas_check.rules.table import FORMAT

BUILT_IN_NAME = "builtin"


def read_document(data: bytes, built_in: bytes, problems: Problems) -> Any:
    """The whole file in the current format, as plain JSON."""
    document = _read_json(recoded(data), problems)
    if not isinstance(document, dict):
        return document
    written = document.get("format")
    if type(written) is int and written > FORMAT:
        raise fault(("format",), f"format {written} needs a newer ptoas-check; this reads {FORMAT}")
    is_overlay = "extends" in document
    if is_overlay and written == 1:
        raise fault(("extends",), f'this needs `"format": {FORMAT}`')
    if is_overlay and document.pop("extends") != BUILT_IN_NAME:
        raise fault(("extends",), f'only "{BUILT_IN_NAME}" can be extended')
    if is_overlay and "format" not in document and has_old_shape(document):
        written = 2
    if type(written) is int and written in (1, 2):
        problems.format, base = written, json.loads(built_in)
        with problems.migrating(()):
            if written == 1:
                to_format_2(document, base, problems)
            return to_format_3(document, base, is_overlay, problems)
    return merged(json.loads(built_in), document) if is_overlay else document


def read_model(document: Any, problems: Problems) -> RulesFile:
    """Raises `RulesError` if the file's shape is too faulty for its contents to be checked."""
    try:
        return RulesFile.model_validate(document)
    except ValidationError as error:
        complaints = _by_path(error, document)
    # What a migration adds has the right shape, so these faults are the author's wherever they are.
    problems.add((json_path(path), problem) for path, (_, problem) in complaints.items())
    if any(kind != "extra_forbidden" for kind, _ in complaints.values()):
        problems.raise_any()
    for *parents, key in complaints:
        del reduce(getitem, parents, document)[key]
    return read_model(document, problems)


def _read_json(data: bytes, problems: Problems) -> Any:
    try:
        return _without_repeats(json.loads(data, object_pairs_hook=tuple), (), problems)
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        raise fault((), f"this is not JSON: {error.msg.lower()} at {where}") from None
    except UnicodeDecodeError:
        raise fault((), "this is not JSON: save it as UTF-8") from None
    except (ValueError, RecursionError):
        raise fault((), "this is not a JSON text of usual size and depth") from None


def _without_repeats(value: Any, path: Path, problems: Problems) -> Any:
    """`value` has each JSON object as a tuple of pairs, which keeps repeated keys."""
    if isinstance(value, tuple):
        members: dict[str, Any] = {}
        for key, item in value:
            if key in members:
                problems.report((*path, key), f"`{key}` is defined twice")
            members[key] = _without_repeats(item, (*path, key), problems)
        return members
    if isinstance(value, list):
        return [_without_repeats(item, (*path, at), problems) for at, item in enumerate(value)]
    return value


def _by_path(error: ValidationError, document: Any) -> dict[Path, tuple[str, str]]:
    """The kind and the text of each of pydantic's complaints."""
    complaints = {}
    for detail in error.errors():
        # pydantic's paths also name the members of unions, which the file does not have.
        path: Path = ()
        node = document
        for key in detail["loc"]:
            if (isinstance(node, dict) and key in node) or (type(node), type(key)) == (list, int):
                path, node = (*path, key), node[key]
        if detail["type"] == "missing":
            path = (*path, detail["loc"][-1])
        message = re.sub(r"a valid dictionary.*", "an object", detail["msg"])  # JSON's word for it
        complaints[path] = detail["type"], message[0].lower() + message[1:]
    # Each member of a union that did not fit complains too; the deepest complaint is the real one.
    parents = {path[:length] for path in complaints for length in range(len(path))}
    return {path: complaint for path, complaint in complaints.items() if path not in parents}
