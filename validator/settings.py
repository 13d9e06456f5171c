"""The settings that every layer shares, and where they come from."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from ptoas_check.rules.errors import did_you_mean
from ptoas_check.rules.loader import load_rules
from ptoas_check.rules.table import Rules
from ptoas_check.validator.source import UnreadableError, read_text

ANY_VERSION = "any"
STAGES = ("lowering", "verifier")
_TRUTH = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


class SettingsError(ValueError):
    """A setting that has no such value, or a `pyproject.toml` that cannot be read."""


class Settings(NamedTuple):
    """Equal settings give equal verdicts, in every layer."""

    profile: str = "public"
    ptoas: str = ANY_VERSION
    stage: str = "lowering"
    #: The target of a program that names none.
    target: str | None = None
    #: The path of a rules file to use in place of the built-in one.
    rules: str | None = None
    #: If not empty, only these rule codes are reported.
    select: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    warnings_as_errors: bool = False

    def load_rules(self) -> Rules:
        """The rules that these settings choose. Raises `SettingsError` if they do not fit them."""
        rules = load_rules(self.rules)
        _require("profile", [self.profile], rules.profiles)
        _require("ptoas", [self.ptoas], [ANY_VERSION, *rules.versions])
        _require("stage", [self.stage], STAGES)
        _require("target", filter(None, [self.target]), rules.targets)
        for code in (*self.select, *self.ignore):
            if code not in rules.codes:
                raise SettingsError(f"there is no rule `{code}`{did_you_mean(code, rules.codes)}")
        return rules


def resolve_settings(path: str | os.PathLike[str] | None = None, **overrides: Any) -> Settings:
    """The settings for the file at `path`, or else for the working folder.

    Each comes from `overrides` unless it is `None` there, else from its `PTOAS_CHECK_*` variable,
    else from `[tool.ptoas-check]` in the nearest `pyproject.toml` that has that table.
    """
    folder = os.path.dirname(os.path.abspath(path)) if path else os.getcwd()
    chosen: dict[str, Any] = dict(_project_settings(folder))
    for name in Settings._fields:
        if value := os.environ.get(variable := f"PTOAS_CHECK_{name.upper()}"):
            chosen[name] = _converted(name, value, variable)
    for name, value in overrides.items():
        _require("setting", [name], Settings._fields)
        if value is not None:
            chosen[name] = _converted(name, value, name)
    return Settings(**chosen)


def _require(what: str, values: Iterable[str], known: Iterable[str]) -> None:
    for value in values:
        if value not in known:
            raise SettingsError(f"{what} cannot be `{value}`; choose from {', '.join(known)}")


def _converted(name: str, value: object, origin: str) -> object:
    if name in ("select", "ignore"):
        items = value.split(",") if isinstance(value, str) else value
        if isinstance(items, list | tuple) and all(isinstance(item, str) for item in items):
            return tuple(item.strip() for item in items if item.strip())
        raise SettingsError(f"{origin} must be a list of rule codes")
    if name == "warnings_as_errors":
        if (truth := _TRUTH.get(str(value).lower())) is None:
            raise SettingsError(f"{origin} must be true or false")
        return truth
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)
    raise SettingsError(f'{origin} must be a text in quotes, such as "0.60"')


def _project_settings(folder: str) -> Mapping[str, object]:
    while True:
        path = os.path.join(folder, "pyproject.toml")
        if os.path.isfile(path):
            status = os.stat(path)
            if (table := _table(path, status.st_mtime_ns, status.st_size)) is not None:
                return table
        if folder == (folder := os.path.dirname(folder)):
            return {}


@lru_cache(maxsize=64)
def _table(path: str, *_version: int) -> Mapping[str, object] | None:
    try:
        text = read_text(path)
    except UnreadableError as error:
        raise SettingsError(f"cannot read {path}: {error}") from None
    if "ptoas-check" not in text:  # spares most runs the import below
        return None
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    try:
        tools = tomllib.loads(text).get("tool")
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise SettingsError(f"{path} is not valid TOML: {error}") from None
    table = tools.get("ptoas-check") if isinstance(tools, dict) else None
    if table is None:
        return None
    if not isinstance(table, dict):
        raise SettingsError(f"{path}: `tool.ptoas-check` must be a table")
    found = {}
    for key, value in table.items():
        if (name := key.replace("-", "_")) not in Settings._fields:
            known = [field.replace("_", "-") for field in Settings._fields]
            raise SettingsError(f"{path}: there is no setting `{key}`{did_you_mean(key, known)}")
        found[name] = _converted(name, value, f"{path}: `{key}`")
    if "rules" in found:
        found["rules"] = os.path.join(os.path.dirname(path), str(found["rules"]))
    return found
