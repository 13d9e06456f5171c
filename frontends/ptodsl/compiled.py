"""Gives the IR of a PTODSL kernel, for running and lowering it."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from ptoas_check.frontends.runtime.patches import Patches
from ptoas_check.frontends.runtime.reporter import Collector
from ptoas_check.validator.diagnostics.model import Diagnostic, Report, in_source_order
from ptoas_check.validator.ir.core import Program
from ptoas_check.validator.settings import Settings, resolve_settings
from ptoas_check.validator.source import source_of
from ptoas_check.validator.text import check_source

_NAME = "<kernel>"


class _KernelCollector(Collector):
    def __init__(self, settings: Settings | None) -> None:
        super().__init__(settings, _NAME)
        self.programs: list[Program] = []
        self.raises = True
        self.bug: Exception | None = None

    def deliver(self, diagnostics: Iterable[Diagnostic]) -> None:
        if self.raises:
            super().deliver(diagnostics)
        else:
            self.found += diagnostics

    def crashed(self, error: Exception) -> None:
        self.bug = self.bug or error


def translate(kernel: Any, settings: Settings | None) -> tuple[Program, Report]:
    """Traces a kernel under the guard, which raises `IllegalKernelError` at the author's line.

    The errors of a kernel that PTODSL had already traced are in the report instead.
    """
    __tracebackhide__ = True
    collector = _KernelCollector(settings)
    with Patches() as patches:
        if "ptodsl.pto" in sys.modules:
            # Without the guard the kernel's text is still checked, so nothing passes unseen.
            with collector.hooking("PTODSL"):
                from ptoas_check.frontends.ptodsl.guard import install_hooks

                install_hooks(patches, collector, collector.programs.append)
        text = kernel.mlir_text()
        if not collector.programs:
            collector.raises = False
            if _traced_again(kernel) != text:
                collector.programs.clear()
    if collector.bug:
        raise collector.bug  # falling back on the text would hide it
    if not collector.programs:
        return check_source(source_of(text, _NAME), settings or resolve_settings())
    report = Report(
        _NAME,
        in_source_order(collector.found),
        tuple(collector.unchecked),
        unknown_addresses=tuple(collector.unknown_addresses),
        ptoas=collector.ptoas,
    )
    return collector.programs[-1], report


def _traced_again(kernel: Any) -> str | None:
    """The text of a fresh trace. PTODSL's cached module has lost the author's lines and names.

    The kernel's Python may fail this time, or build other ops, if a global has changed.
    """
    with suppress(Exception):
        specialisation = kernel.compile() if hasattr(kernel, "compile") else kernel
        return str(specialisation._module_factory.__self__.build_module()[0])
    return None
