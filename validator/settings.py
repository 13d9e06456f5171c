"""The settings that every layer shares, and where they come from."""

import os
import sys
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from ptoas_check.rules.errors import did_you_mean
from ptoas_check.rules.loader import load_rules
from ptoas_check.rules.table import Rules
from ptoas_check.rules.versions import ANY_VERSION as ANY_VERSION
from ptoas_check.rules.versions import AUTO, VersionError, is_range
from ptoas_check.validator.globs import Glob
from ptoas_check.validator.source import UnreadableError, read_text

EVERY_RULE = "ALL"
STAGES = ("lowering", "verifier")
#: The compiler that a kernel meets: PTOAS, Ascend C, or either if the source does not say.
PTO, ASCEND, ANY_COMPILER = "pto", "ascend", "any"
_PROJECT_KEYS = ("exclude", "per_file_ignores", "max_unchecked")
_TRUTH = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}


class SettingsError(ValueError):
    """A setting that has no such value, or a `pyproject.toml` that cannot be read."""


class Settings(NamedTuple):
    """Equal settings give equal verdicts, in every layer."""

    profile: str = "public"
    ptoas: str = AUTO
    stage: str = "lowering"
    #: The target of a program that names none.
    target: str | None = None
    #: The path of a rules file that replaces or extends the built-in one.
    rules: str | None = None
    #: If not empty, only these rule codes are reported.
    select: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    warnings_as_errors: bool = False
    #: Not a user's setting: the TileLang frontends choose it for each kernel.
    compiler: str = PTO

    def load_rules(self) -> Rules:
        """The rules that these settings choose. Raises `SettingsError` if they do not fit them."""
        rules = load_rules(self.rules)
        _require("profile", [self.profile], rules.profiles)
        try:
            rules.timeline.select(self.ptoas)
        except VersionError as error:
            raise SettingsError(str(error)) from None
        _require("stage", [self.stage], STAGES)
        _require("target", filter(None, [self.target]), rules.targets)
        for code in (*self.select, *self.ignore):
            if code not in rules.codes and code != EVERY_RULE:
                raise SettingsError(f"there is no rule `{code}`{did_you_mean(code, rules.codes)}")
        return rules

    def with_release(self, frontend_range: str = ANY_VERSION) -> "Settings":
        """Replaces `auto` and `installed` in `ptoas` by the release or range that they stand for.

        `frontend_range` holds the releases that the kernel's frontend works with.
        """
        return self._replace(ptoas=self.load_rules().timeline.settle(self.ptoas, frontend_range))

    @property
    def names_release(self) -> bool:
        """Whether kernels are checked for one release of PTOAS, and not for a range."""
        return not is_range(self.with_release().ptoas)


#: The settings that a user can give, as an option, a variable or a key of `pyproject.toml`.
USER_SETTINGS = tuple(name for name in Settings._fields if name != "compiler")


class Project:
    """One `[tool.ptoas-check]` table. Paths and patterns start at the folder of its file."""

    def __init__(self, path: str = "", table: Mapping[str, object] | None = None) -> None:
        values: dict[str, Any] = {}
        for key, value in (table or {}).items():
            names = (*USER_SETTINGS, *_PROJECT_KEYS)
            if (name := key.replace("-", "_")) not in names:
                close = did_you_mean(key, [known.replace("_", "-") for known in names])
                raise SettingsError(f"{path}: there is no setting `{key}`{close}")
            values[name] = _converted(name, value, f"{path}: `{key}`")
        self.root = os.path.dirname(path)
        if "rules" in values:
            values["rules"] = os.path.join(self.root, values["rules"])
        self.max_unchecked: int | None = values.pop("max_unchecked", None)
        self._excluded = [_glob(pattern, path) for pattern in values.pop("exclude", ())]
        self._ignores = [
            (_glob(pattern.removeprefix("!"), path), pattern.startswith("!"), codes)
            for pattern, codes in values.pop("per_file_ignores", {}).items()
        ]
        self._settings = values

    def excludes(self, path: str) -> bool:
        """Whether `exclude` matches this file or folder itself."""
        return any(glob.matches(path) for glob in self._excluded)

    def ignored_in(self, path: str) -> tuple[str, ...]:
        """The codes that `per-file-ignores` lists for a file."""
        lists = (codes for glob, negated, codes in self._ignores if glob.matches(path) != negated)
        return tuple(code for codes in lists for code in codes)

    def settings(self, overrides: Mapping[str, object], ignored: tuple[str, ...] = ()) -> Settings:
        chosen = dict(self._settings)
        for name in USER_SETTINGS:
            if (value := from_environment(name)) is not None:
                chosen[name] = value
        for name, value in overrides.items():
            _require("setting", [name], USER_SETTINGS)
            if value is not None:
                chosen[name] = _converted(name, value, name)
        settings = Settings(**chosen)
        return settings._replace(ignore=settings.ignore + ignored)


_NO_PROJECT = Project()


def resolve_settings(path: str | os.PathLike[str] | None = None, **overrides: Any) -> Settings:
    """The settings for the file at `path`, or else for the working folder.

    Each comes from `overrides` unless it is `None` there, else from its `PTOAS_CHECK_*` variable,
    else from `[tool.ptoas-check]` in the nearest `pyproject.toml` that has that table. The file's
    `per-file-ignores` are added to `ignore`.
    """
    if not path:
        return find_project(os.getcwd()).settings(overrides)
    project = find_project(os.path.dirname(whole := os.path.abspath(path)))
    return project.settings(overrides, project.ignored_in(whole))


def from_environment(name: str) -> Any:
    """The value of a setting's variable, or `None` if it is not set."""
    value = os.environ.get(variable := f"PTOAS_CHECK_{name.upper()}")
    return _converted(name, value, variable) if value else None


def find_project(folder: str) -> Project:
    """The table that holds for the files in a folder; an empty one if there is none."""
    folder = os.path.abspath(folder)
    while True:
        path = os.path.join(folder, "pyproject.toml")
        if os.path.isfile(path):
            status = os.stat(path)
            if project := _read_project(path, status.st_mtime_ns, status.st_size):
                return project
        if folder == (folder := os.path.dirname(folder)):
            return _NO_PROJECT


def is_excluded(path: str) -> bool:
    """Whether a file's project excludes it, or a folder that holds it."""
    project = find_project(os.path.dirname(path := os.path.abspath(path)))
    while path not in (project.root, parent := os.path.dirname(path)):
        if project.excludes(path):
            return True
        path = parent
    return False


@lru_cache(maxsize=64)
def _read_project(path: str, *_cache_key: int) -> Project | None:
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
    return Project(path, table)


def _require(what: str, values: Iterable[str], known: Iterable[str]) -> None:
    for value in values:
        if value not in known:
            raise SettingsError(f"{what} cannot be `{value}`; choose from {', '.join(known)}")


def _converted(name: str, value: object, origin: str) -> object:
    if name in ("select", "ignore"):
        codes = _texts(value.split(",") if isinstance(value, str) else value, origin, "rule codes")
        return tuple(filter(None, map(str.strip, codes)))
    if name == "exclude":
        return _texts(value, origin, "file patterns")
    if name == "per_file_ignores":
        if not isinstance(value, dict):
            raise SettingsError(f"{origin} must be a table of file patterns and their rule codes")
        return {
            key: _converted("ignore", codes, f"{origin}: `{key}`") for key, codes in value.items()
        }
    if name == "max_unchecked":
        if not str(value).isdecimal():
            raise SettingsError(f"{origin} must be a whole number, 0 or more")
        return int(str(value))
    if name == "warnings_as_errors":
        if (truth := _TRUTH.get(str(value).lower())) is None:
            raise SettingsError(f"{origin} must be true or false")
        return truth
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)
    raise SettingsError(f'{origin} must be a text in quotes, such as "0.60"')


def _texts(value: object, origin: str, what: str) -> tuple[str, ...]:
    if isinstance(value, list | tuple) and all(isinstance(item, str) for item in value):
        return tuple(value)
    raise SettingsError(f"{origin} must be a list of {what}")


def _glob(pattern: str, path: str) -> Glob:
    try:
        return Glob(pattern, os.path.dirname(path))
    except ValueError as error:
        raise SettingsError(f"{path}: `{pattern}` is not a file pattern: {error}") from None
