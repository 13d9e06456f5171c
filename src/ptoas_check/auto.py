"""`import ptoas_check.auto` installs the import hook and the run-time guards.

`PTOAS_CHECK_MODE=warn` turns their errors into warnings.
"""

import os

from ptoas_check.frontends.runtime.install import install
from ptoas_check.validator.settings import SettingsError

try:
    install(os.environ.get("PTOAS_CHECK_MODE") or "error")  # type: ignore[arg-type]
except ValueError as error:
    raise SettingsError(f"PTOAS_CHECK_MODE: {error}") from None
