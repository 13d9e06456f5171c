"""Compares the rules with a real `ptoas`."""

import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from multiprocessing.pool import ThreadPool
from pathlib import Path

from ptoas_check.api import check_text
from ptoas_check.drift.cases import IR, DriftCase
from ptoas_check.drift.layers import LayerVerdict
from ptoas_check.validator.settings import Settings

_FLAGS = ("--pto-arch=a5", "--pto-backend=vpto", "--emit-vpto")
_NOT_REFUSED = ("hazard", "spec")
_SECONDS = 120
_MOST_QUOTED = 200


def disagreements(cases: Sequence[DriftCase], ptoas: str, settings: Settings) -> Iterator[str]:
    """Yields each case that only one of the IR checker and `ptoas` refuses.

    A warning allows either outcome, as does an error that only the specification asks for. The
    rules hold compiler-made IR to the verifier alone, so `ptoas` may refuse more of that.
    """
    rules = settings.load_rules()
    with ThreadPool() as pool:  # on Ctrl-C, it drops the cases that still wait
        for case, refusal in zip(cases, pool.imap(partial(_refusal, ptoas), cases), strict=True):
            report = check_text(case.texts[IR], settings=settings)
            stages = {fault.code: rules.rule(fault.code).stage for fault in report.diagnostics}
            faults = set(stages.values()) - {"hazard"}
            errors = frozenset(e.code for e in report.errors if stages[e.code] not in _NOT_REFUSED)
            if refusal and not faults and not case.compiler_made:
                yield f"{case.title}: the IR checker accepts it; ptoas says: {refusal}"
            elif errors and not refusal:
                yield f"{case.title}: the IR checker {LayerVerdict(errors)}; ptoas compiles it"


def _refusal(ptoas: str, case: DriftCase) -> str | None:
    with tempfile.TemporaryDirectory(prefix="ptoas-check-drift-") as folder:
        Path(folder, "kernel.pto").write_text(case.texts[IR], encoding="utf-8")
        command = [ptoas, *_FLAGS, "kernel.pto", "-o", "lowered.pto"]
        try:
            done = subprocess.run(
                command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=_SECONDS
            )
        except subprocess.TimeoutExpired:
            return f"nothing within {_SECONDS} s"
    if done.returncode == 0:
        return None
    lines = done.stderr.decode(errors="replace").strip().splitlines()
    first = next((line for line in lines if "error" in line), lines[0] if lines else "")
    return first[:_MOST_QUOTED] or f"exit status {done.returncode}"
