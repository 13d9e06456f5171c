"""The files of a checkout that are made from the built-in rules."""

import json
from collections.abc import Callable
from pathlib import Path

from ptoas_check.catalogue.document import markdown
from ptoas_check.catalogue.reference import reference
from ptoas_check.rules.compile.document import BUILT_IN_NAME
from ptoas_check.rules.loader import BUILT_IN
from ptoas_check.rules.schema.file import RulesFile


def _schema() -> str:
    """The JSON Schema of a whole rules file, or of an overlay, which may hold any part of one."""
    whole = RulesFile.model_json_schema(by_alias=True)
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$defs": whole.pop("$defs"),
        "if": {"required": ["extends"]},
        "then": {
            "properties": {"extends": {"const": BUILT_IN_NAME}},
            "propertyNames": {"enum": ["extends", *whole["properties"]]},
        },
        "else": whole,
    }
    return json.dumps(schema, indent=2) + "\n"


#: The checkout, or else the installed package, which has the schema and no docs.
ROOT = Path(BUILT_IN).resolve().parent.parent
MAKERS: dict[str, Callable[[], str]] = {
    "rules/vmi.schema.json": _schema,
    "docs/rules.md": lambda: markdown(reference(None)),
}


def stale_files() -> list[str]:
    return [
        path
        for path, make in MAKERS.items()
        if (file := ROOT / path).parent.is_dir()
        and not (file.is_file() and file.read_text(encoding="utf-8", errors="replace") == make())
    ]
