"""`python -m ptoas_check.catalogue` writes the generated files of a checkout again."""

import sys

from ptoas_check.catalogue.generated import MAKERS, ROOT
from ptoas_check.rules.errors import RulesError


def main() -> None:
    if not (ROOT / "pyproject.toml").is_file():
        sys.exit("this needs an editable install of a checkout: pip install -e .")
    try:
        files = {path: make() for path, make in MAKERS.items()}
    except RulesError as error:
        sys.exit(str(error))
    for path, text in files.items():
        (ROOT / path).write_bytes(text.encode())
        print(f"wrote {path}")


if __name__ == "__main__":
    main()
