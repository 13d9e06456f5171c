"""The TVM pass that checks a module's VMI ops, and changes nothing."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from tilelang import ir, tvm

from ptoas_check.frontends.common.session import Session
from ptoas_check.frontends.runtime.reporter import Reporter
from ptoas_check.frontends.tilelang.walk import Region, Walk
from ptoas_check.validator.diagnostics.model import Span
from ptoas_check.validator.settings import Settings

_NAME = "ptoas_check.VerifyVMI"


def functions_of(module: Any) -> Iterator[Any]:
    return (each for each in module.functions.values() if isinstance(each, tvm.tirx.PrimFunc))


def session_for(function: Any, reporter: Reporter) -> Session:
    span = None if reporter.settings else ir.get_prim_func_span(function)
    path = None if span is None else str(span.source_name.name)
    return Session(reporter.settings_for(path), "tilelang")


def verify_function(
    function: Any, reporter: Reporter, generated: Mapping[int, list[Span]] | None = None
) -> dict[int, Region]:
    """Reports the function's faults. Returns its regions that have `T.Parallel` loops."""
    walk = Walk(session_for(function, reporter), generated)
    walk.function(function)
    if walk.has_vmi:
        found = walk.session.finish()
        reporter.checked(walk.session.unchecked)
        reporter.deliver(found)
    return {index: region for index, region in walk.regions.items() if region.loops}


class _Verification:
    def __init__(self, settings: Settings | None = None) -> None:
        self._reporter = Reporter(settings=settings)
        self.failures: list[Exception] = []

    def transform_module(self, module: Any, context: Any) -> Any:
        try:
            for function in functions_of(module):
                verify_function(function, self._reporter)
        except Exception as error:
            self.failures[:] = [error]
            raise
        return module


_ModulePass: Any = tvm.ir.transform.module_pass(_Verification, opt_level=0, name=_NAME)


class VerifyVMI(_ModulePass):  # type: ignore[misc]
    """`VerifyVMI()(module)` returns the module as it is, or raises `IllegalKernelError`.

    It takes TIR as the author wrote it, or from later in TileLang's pipeline. `settings` are by
    default those that `ptoas-check` would find for the kernel's file.
    """

    def __init__(self, settings: Settings | None = None) -> None:
        super().__init__(settings)

    def __call__(self, module: Any) -> Any:
        self.failures.clear()
        try:
            return super().__call__(module)
        except Exception:
            # On its way through C++ an exception keeps only its message.
            if self.failures:
                raise self.failures.pop() from None
            raise
