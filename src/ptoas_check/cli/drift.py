"""`ptoas-check rules drift`."""

import os
import shutil
import sys
from collections.abc import Sequence

from ptoas_check.cli.common import UsageError
from ptoas_check.drift.checks import outcomes
from ptoas_check.rules.table import OpRule
from ptoas_check.validator.diagnostics.render.terminal import print_lines
from ptoas_check.validator.diagnostics.render.text import printable
from ptoas_check.validator.settings import PTO, Settings


def report_drift(
    ops: Sequence[OpRule], settings: Settings, thorough: bool, ptoas: str | None
) -> int:
    if ptoas is not None:
        if (program := shutil.which(ptoas)) is None:
            raise UsageError(f"cannot run {ptoas}: there is no such program")
        ptoas = os.path.abspath(program)
    # A silenced rule could hide a drift, and each language would choose its own default releases.
    release = settings.with_release().ptoas
    whole = Settings(settings.profile, release, rules=settings.rules, compiler=PTO)
    status = 0
    for subject, drifts in outcomes(ops, whole, thorough, ptoas):
        word = ("drift", "bold red") if drifts else ("skipped" if drifts is None else "ok", "bold")
        first, *rest = map(printable, subject.split("\n"))
        rest += (f"  {printable(drift)}" for drift in drifts or ())
        print_lines([[word, (f": {first}", "")], *([(line, "")] for line in rest)], sys.stdout)
        sys.stdout.flush()
        status |= bool(drifts)
    return status
