"""Runs the pass in every TileLang compilation for Ascend, and on every look-up in its cache."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import tilelang
from tilelang import instrumentation, tvm

from ptoas_check.frontends.common.session import Session
from ptoas_check.frontends.common.surface import surface_for
from ptoas_check.frontends.runtime.patches import Patches
from ptoas_check.frontends.runtime.reporter import Reporter
from ptoas_check.frontends.tilelang.targets import compiler_of
from ptoas_check.frontends.tilelang.tir.parallel import VECTORISER, explain_refusal, store_lines
from ptoas_check.frontends.tilelang.tir.translator import ParallelRegion
from ptoas_check.frontends.tilelang.verify import (
    check_generated,
    deliver,
    functions_of,
    settings_for,
    verify_function,
)

_TITLE = "TileLang"
_FIRST_PASS = "tirx.BindTarget"
_VECTORISERS = (VECTORISER, "tl.AscendSimdVFLowerParallel")
_Tool: Any = instrumentation.PassInstrumentationTool


class _Pipeline:
    """Follows one run of the passes, and checks the module after each pass that it awaits."""

    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self._step: Callable[[Any], None] | None = None
        self._awaited: dict[str, Callable[[Any], None]] = {_FIRST_PASS: self._check_written}
        #: The functions that have `T.Parallel` regions, by name.
        self._parallel: dict[str, tuple[Any, dict[int, ParallelRegion]]] = {}
        #: On its way through C++ an exception keeps only its message, so it is kept here too.
        self.failure: Exception | None = None

    def before_pass(self, module: Any, info: Any) -> None:
        step, self._step = self._step, self._awaited.pop(info.name, None)
        try:
            with self._reporter.isolated():
                if step:
                    step(module)
        except Exception as error:
            self.failure = error
            raise

    def _check_written(self, module: Any) -> None:
        for function in functions_of(module):
            if not compiler_of(function.attrs.get("target")):
                continue
            if regions := verify_function(function, self._reporter):
                self._parallel[str(function.attrs.get("global_symbol"))] = function, regions
                self._awaited |= dict.fromkeys(_VECTORISERS, self._check_generated)

    def _check_generated(self, module: Any) -> None:
        for function in functions_of(module):
            if entry := self._parallel.get(str(function.attrs.get("global_symbol"))):
                lines = {index: store_lines(region) for index, region in entry[1].items()}
                settings = settings_for(entry[0], self._reporter)
                deliver(check_generated(function, lines, settings), self._reporter)

    def explain(self, error: Exception) -> None:
        """Reports the line of a loop that TileLang cannot vectorise, which its error lacks."""
        for function, regions in self._parallel.values():
            with self._reporter.isolated():
                session = Session(settings_for(function, self._reporter), "tilelang")
                self._reporter.deliver(explain_refusal(session, regions.values(), str(error)))


@tvm.ir.instrument.pass_instrument
class _Instrument:
    def __init__(self, tool: _VerifyTool) -> None:
        self._tool = tool

    def run_before_pass(self, module: Any, info: Any) -> None:
        if pipeline := self._tool.pipeline:
            pipeline.before_pass(module, info)


class _VerifyTool(_Tool):  # type: ignore[misc]
    """TileLang makes one for each compilation."""

    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self.pipeline: _Pipeline | None = None

    def create_pass_instrument(self) -> object:
        return _Instrument(self)

    @contextmanager
    def pipeline_scope(self, base_phase: str) -> Iterator[None]:
        __tracebackhide__ = True
        pipeline = self.pipeline = _Pipeline(self._reporter)
        try:
            yield
        except Exception as error:
            if pipeline.failure:
                raise pipeline.failure.with_traceback(None) from None
            pipeline.explain(error)
            raise
        finally:
            self.pipeline = None


def _look_up(reporter: Reporter, real: partial[Any]) -> Any:
    """Checks a kernel at the cache, since a hit runs no pass and may never have been checked."""
    __tracebackhide__ = True
    with reporter.isolated():
        function, target = real.keywords["func"], real.keywords["backend_context"].target
        if isinstance(function, tvm.tirx.PrimFunc) and compiler_of(target):
            verify_function(function, reporter, target)
    return real()


def install_hooks(patches: Patches, reporter: Reporter) -> None:
    tested = surface_for(reporter.settings_for(None).load_rules(), "tilelang").tested
    if (version := tilelang.__version__.partition("+")[0]) not in tested:
        reporter.note(f"TileLang {version} is untested (tested: {', '.join(tested)})")
    name = f"ptoas-check-{id(reporter)}"
    instrumentation.register_pass_instrumentation_tool(name, partial(_VerifyTool, reporter))
    patches.on_undo(partial(instrumentation.unregister_pass_instrumentation_tool, name))
    with reporter.hooking(_TITLE):
        from tilelang.cache.kernel_cache import KernelCache

        patches.wrap(KernelCache, "lookup", partial(_look_up, reporter))
    with reporter.hooking(_TITLE):
        from ptoas_check.frontends.tilelang import guard

        guard.install_hooks(patches, reporter)
