"""Asks each layer for its verdict on a program, in the way that a user would."""

import contextlib
import logging
import runpy
import warnings
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from ptoas_check.api import check_file
from ptoas_check.drift.cases import IR
from ptoas_check.frontends.runtime.trace_client import trace_file
from ptoas_check.running import lower
from ptoas_check.validator.diagnostics.error import IllegalKernelError
from ptoas_check.validator.diagnostics.model import Report
from ptoas_check.validator.settings import Settings


class LayerVerdict(NamedTuple):
    """The codes of a program's errors and warnings, and how many of its ops are unchecked."""

    errors: frozenset[str] = frozenset()
    warnings: frozenset[str] = frozenset()
    unchecked: int = 0

    def __str__(self) -> str:
        parts = [f"gives {', '.join(sorted(self.errors))}" if self.errors else "accepts it"]
        if self.warnings:
            parts.append(f"warns of {', '.join(sorted(self.warnings))}")
        if self.unchecked:
            parts.append(f"leaves {self.unchecked} unchecked")
        return " and ".join(parts)


class Layer(NamedTuple):
    name: str
    language: str
    #: Gives `None` for a program that never reaches the layer.
    check: Callable[[Path, Settings], LayerVerdict | None]
    #: The package without which the layer cannot run.
    needs: str | None = None
    #: Whether the layer runs the real frontend, which has one version and stops at a fault.
    traces: bool = False
    #: Whether the layer generates code, and so has limits of its own.
    lowers: bool = False

    @property
    def is_available(self) -> bool:
        return self.needs is None or find_spec(self.needs) is not None


def _verdict(report: Report) -> LayerVerdict:
    """Sums a report up. Beside an error, unchecked ops do not count: only IR spells every type."""
    errors = frozenset(error.code for error in report.errors)
    warnings = frozenset(warning.code for warning in report.warnings)
    return LayerVerdict(errors, warnings - errors, 0 if errors else len(report.unchecked))


def _read(path: Path, settings: Settings) -> LayerVerdict:
    return _verdict(check_file(path, settings=settings))


def _traced(path: Path, settings: Settings) -> LayerVerdict:
    return _verdict(trace_file(str(path), settings))


def _lowered(path: Path, settings: Settings) -> LayerVerdict:
    try:
        lower(path, settings=settings)
    except IllegalKernelError as error:
        return _verdict(Report(str(path), error.diagnostics))
    return LayerVerdict()


def _through_pass(path: Path, settings: Settings) -> LayerVerdict | None:
    from ptoas_check.frontends.tilelang.verify import KernelCheck

    with _quietly():
        try:
            kernel = runpy.run_path(str(path))["kernel"]
        except Exception:  # unguarded, TileLang refuses some kernels as it builds them
            return None
        return _verdict(KernelCheck(kernel, settings).written())


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """Silences TileLang, which logs the whole source of a kernel that it refuses."""
    level = logging.root.manager.disable
    logging.disable()
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(level)


#: The others are compared with the first.
LAYERS = (
    Layer("IR checker", IR, _read),
    Layer("backend", IR, _lowered, lowers=True),
    Layer("PTODSL static checker", "ptodsl", _read),
    Layer("TileLang static checker", "tilelang", _read),
    Layer("PTODSL guard", "ptodsl", _traced, needs="ptodsl", traces=True),
    Layer("TileLang pass", "tilelang", _through_pass, needs="tilelang"),
    Layer("TileLang plugin", "tilelang", _traced, needs="tilelang", traces=True),
)
