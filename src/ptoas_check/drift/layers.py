"""Asks each layer for its verdict on a program, in the way that a user would."""

from __future__ import annotations

import contextlib
import logging
import runpy
import warnings
from collections.abc import Callable, Iterable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

from ptoas_check.api import check_file
from ptoas_check.drift.cases import IR
from ptoas_check.frontends.runtime.trace_client import trace_file
from ptoas_check.running import lower
from ptoas_check.validator.diagnostics.error import IllegalKernelError
from ptoas_check.validator.diagnostics.model import Diagnostic
from ptoas_check.validator.settings import Settings

#: The codes of a program's errors; none if it is legal.
Verdict = frozenset[str]


class Layer(NamedTuple):
    name: str
    language: str
    #: Gives `None` for a program that never reaches the layer.
    check: Callable[[Path, Settings], Verdict | None]
    #: The package without which it cannot run.
    needs: str | None = None
    #: Whether it runs the whole frontend, which is of one version and stops at its first fault.
    traces: bool = False
    #: Whether it generates code, and so has limits of its own.
    lowers: bool = False

    @property
    def is_available(self) -> bool:
        return self.needs is None or find_spec(self.needs) is not None


def errors_in(diagnostics: Iterable[Diagnostic]) -> Verdict:
    return frozenset(found.code for found in diagnostics if found.severity == "error")


def _read(path: Path, settings: Settings) -> Verdict:
    return errors_in(check_file(path, settings=settings).diagnostics)


def _traced(path: Path, settings: Settings) -> Verdict:
    return errors_in(trace_file(str(path), settings).diagnostics)


def _lowered(path: Path, settings: Settings) -> Verdict:
    try:
        lower(path, settings=settings)
    except IllegalKernelError as error:
        return errors_in(error.diagnostics)
    return Verdict()


def _through_pass(path: Path, settings: Settings) -> Verdict | None:
    from tilelang import tvm

    from ptoas_check.frontends.tilelang.verify import VerifyVMI

    with _quietly():
        try:
            kernel = runpy.run_path(str(path))["kernel"]
        except Exception:  # unguarded, TileLang refuses some kernels as it builds them
            return None
        try:
            VerifyVMI(settings)(tvm.IRModule({"kernel": kernel}))
        except IllegalKernelError as error:
            return errors_in(error.diagnostics)
    return Verdict()


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """TileLang logs the whole source of a kernel that it refuses."""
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
