"""`python -m ptoas_check.catalogue` writes the generated files of a checkout again."""

import sys

from ptoas_check.catalogue.generated import MAKERS, ROOT
from ptoas_check.rules.errors import RulesError

if __name__ == "__main__":
    if not (ROOT / "pyproject.toml").is_file():
        sys.exit("this needs an editable install of a checkout: pip install -e .")
    try:
        for path, make in MAKERS.items():
            (ROOT / path).write_bytes(make().encode())
            print(f"wrote {path}")
    except RulesError as error:
        sys.exit(str(error))
