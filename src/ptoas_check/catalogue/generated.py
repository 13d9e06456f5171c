"""The files of a checkout that are made from the built-in rules."""

from collections.abc import Callable
from pathlib import Path

from ptoas_check.catalogue.document import markdown
from ptoas_check.catalogue.reference import reference
from ptoas_check.catalogue.schema import schema_text
from ptoas_check.rules.loader import BUILT_IN

#: The checkout, or else the installed package, which has the schema and no docs.
ROOT = Path(BUILT_IN).resolve().parent.parent
MAKERS: dict[str, Callable[[], str]] = {
    "rules/vmi.schema.json": schema_text,
    "docs/rules.md": lambda: markdown(reference(None)),
}


def stale_files() -> list[str]:
    return [
        path
        for path, make in MAKERS.items()
        if (file := ROOT / path).parent.is_dir()
        and not (file.is_file() and file.read_text(encoding="utf-8", errors="replace") == make())
    ]
