"""`python -m ptoas_check.catalogue` writes the generated files of a checkout again."""

from __future__ import annotations

import sys
from pathlib import Path

from ptoas_check.catalogue.document import markdown
from ptoas_check.catalogue.reference import reference
from ptoas_check.catalogue.schema import schema_text
from ptoas_check.rules.errors import RulesError
from ptoas_check.rules.loader import BUILT_IN


def generated_files() -> dict[str, str]:
    """The text of each, by its path in the checkout."""
    return {"rules/vmi.schema.json": schema_text(), "docs/rules.md": markdown(reference(None))}


def main() -> None:
    checkout = Path(BUILT_IN).resolve().parent.parent
    if not (checkout / "pyproject.toml").is_file():
        sys.exit("this needs an editable install of a checkout: pip install -e .")
    try:
        files = generated_files()
    except RulesError as error:
        sys.exit(str(error))
    for path, text in files.items():
        (checkout / path).write_bytes(text.encode())
        print(f"wrote {path}")


if __name__ == "__main__":
    main()
