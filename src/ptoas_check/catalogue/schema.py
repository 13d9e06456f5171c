"""The JSON Schema of a rules file, and the full check of one."""

import json

from ptoas_check.rules.compile.document import BUILT_IN_NAME
from ptoas_check.rules.compile.file import compile_rules
from ptoas_check.rules.loader import BUILT_IN, read_rules
from ptoas_check.rules.schema.file import RulesFile
from ptoas_check.rules.table import Rules


def schema_text() -> str:
    return json.dumps(_schema(), indent=2) + "\n"


def _schema() -> dict[str, object]:
    """A file is either whole, or holds only its changes, which may be any part of a whole one."""
    whole = RulesFile.model_json_schema(by_alias=True)
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$defs": whole.pop("$defs"),
        "if": {"required": ["extends"]},
        "then": {
            "properties": {"extends": {"const": BUILT_IN_NAME}},
            "propertyNames": {"enum": ["extends", *whole["properties"]]},
        },
        "else": whole,
    }


def validated(data: bytes) -> Rules:
    """Compiles a rules file afresh, and also reports what an older format let through."""
    return Rules(compile_rules(data, read_rules(BUILT_IN), validating=True))
