"""Gives the IR of a PTODSL kernel, for running and lowering it."""

import sys
from contextlib import suppress
from typing import Any

from ptoas_check.frontends.runtime.patches import Patches
from ptoas_check.frontends.runtime.reporter import Collector
from ptoas_check.validator.diagnostics.model import Report, in_source_order
from ptoas_check.validator.ir import Program
from ptoas_check.validator.settings import Settings, resolve_settings
from ptoas_check.validator.source import source_of
from ptoas_check.validator.text import check_source

_NAME = "<kernel>"


class _KernelCollector(Collector):
    def crashed(self, error: Exception) -> None:
        raise error  # there is no compile to protect, and the text would hide the bug


def translate(kernel: Any, settings: Settings | None) -> tuple[Program, Report]:
    """Traces a kernel under the guard, which raises `IllegalKernelError` at the author's line.

    The errors of a kernel that PTODSL had already traced are in the report instead.
    """
    __tracebackhide__ = True
    collector, programs = _KernelCollector(settings, _NAME), list[Program]()
    with Patches() as patches:
        if "ptodsl.pto" in sys.modules:
            # Without the guard the kernel's text is still checked, so nothing passes unseen.
            with collector.hooking("PTODSL"):
                from ptoas_check.frontends.ptodsl.guard import install_hooks

                install_hooks(patches, collector, programs.append)
        text = kernel.mlir_text()
        collector.mode = "warn"  # a second trace counts only if it ends with the same text
        is_traced = bool(programs) or _traced_again(kernel) == text
    if not (is_traced and programs):
        return check_source(source_of(text, _NAME), settings or resolve_settings())
    return programs[-1], collector.report()._replace(diagnostics=in_source_order(collector.faults))


def _traced_again(kernel: Any) -> str | None:
    """Returns the text of a fresh trace. PTODSL's cached module lacks the author's lines.

    The kernel's Python may fail this time, or build other ops, if a global has changed.
    """
    with suppress(Exception):
        specialisation = kernel.compile() if hasattr(kernel, "compile") else kernel
        return str(specialisation._module_factory.__self__.build_module()[0])
    return None
