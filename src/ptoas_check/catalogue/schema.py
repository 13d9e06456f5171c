"""The JSON Schema of a rules file, and the full check of one."""

from __future__ import annotations

import json

from ptoas_check.rules.compile.document import BUILT_IN_NAME, read_document
from ptoas_check.rules.compile.file import compile_rules
from ptoas_check.rules.compile.problems import Problems
from ptoas_check.rules.errors import RulesError, json_path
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
    """Compiles a rules file afresh, and holds it to the JSON Schema, as editors do."""
    import jsonschema

    built_in = read_rules(BUILT_IN)
    rules = Rules(compile_rules(data, built_in, validating=True))
    validator = jsonschema.Draft202012Validator(_schema())
    errors = validator.iter_errors(read_document(data, built_in, Problems()))
    if problems := [(json_path(tuple(each.absolute_path)), each.message[:200]) for each in errors]:
        raise RulesError(problems)
    return rules
