"""The JSON Schema of a rules file, and the full check of one."""

from __future__ import annotations

import json

from ptoas_check.rules.compile.file import compile_rules, json_schema, read_json
from ptoas_check.rules.errors import RulesError, json_path
from ptoas_check.rules.loader import SCHEMA, read_rules
from ptoas_check.rules.table import Rules


def schema_text() -> str:
    return json.dumps(json_schema(), indent=2) + "\n"


def validated(data: bytes) -> Rules:
    """Compiles a rules file afresh, and holds it to the shipped schema, as editors do."""
    import jsonschema

    rules = Rules(compile_rules(data))
    validator = jsonschema.Draft202012Validator(json.loads(read_rules(SCHEMA)))
    errors = validator.iter_errors(read_json(data))
    if problems := [(json_path(tuple(each.absolute_path)), each.message[:200]) for each in errors]:
        raise RulesError(problems)
    return rules
