"""Gives the IR of a PTODSL kernel, for running and lowering it."""

from __future__ import annotations

import sys
from typing import Any

from ptoas_check.frontends.runtime.patches import Patches
from ptoas_check.frontends.runtime.reporter import Collector
from ptoas_check.validator.diagnostics.model import Report, in_source_order
from ptoas_check.validator.ir.core import Program
from ptoas_check.validator.settings import Settings, resolve_settings
from ptoas_check.validator.source import source_of
from ptoas_check.validator.text import check_source

_NAME = "<kernel>"


class _Collector(Collector):
    def crashed(self, error: Exception) -> None:
        raise error  # there is no compile to protect, and the text would hide the bug


def translate(kernel: Any, settings: Settings | None) -> tuple[Program, Report]:
    """Traces it under the guard, which raises `IllegalKernelError` at the author's line.

    A kernel that PTODSL has traced before is read from its text, and its errors are in the report.
    """
    __tracebackhide__ = True
    collector, programs = _Collector(settings, _NAME), list[Program]()
    with Patches() as patches:
        if "ptodsl.pto" in sys.modules:
            with collector.hooking("PTODSL"):
                from ptoas_check.frontends.ptodsl.guard import install_hooks

                install_hooks(patches, collector, programs.append)
        text = kernel.mlir_text()
    if not programs:
        return check_source(source_of(text, _NAME), settings or resolve_settings())
    found, unchecked = in_source_order(collector.found), tuple(collector.unchecked)
    return programs[-1], Report(_NAME, found, unchecked, None, tuple(collector.unknown_addresses))
