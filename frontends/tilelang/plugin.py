"""Runs the pass in every TileLang compilation for Ascend, and on every look-up in its cache."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import tilelang
from tilelang import instrumentation, tvm

from ptoas_check.frontends.common.session import Session
from ptoas_check.frontends.common.surface import surface_for
from ptoas_check.frontends.runtime.patches import Patches
from ptoas_check.frontends.runtime.reporter import Reporter
from ptoas_check.frontends.tilelang.lowered import Lowered
from ptoas_check.frontends.tilelang.targets import compiler_of
from ptoas_check.frontends.tilelang.tir.parallel import explain_refusal, store_lines
from ptoas_check.frontends.tilelang.tir.placement import placement
from ptoas_check.frontends.tilelang.tir.translator import ParallelRegion
from ptoas_check.frontends.tilelang.verify import (
    check_generated,
    check_placed,
    deliver,
    functions_of,
    settings_for,
    verify_function,
)
from ptoas_check.validator.settings import Settings

_TITLE = "TileLang"
#: The passes whose input is the function as written, with vector ops for its `T.Parallel` loops,
#: with UB buffers apart for the last time, and with all flags and addresses.
_WRITTEN, _VECTORISED = "tl.MaterializeKernelLaunch", "tl.AscendLowerTileOp"
_UNMERGED, _PLACED = "tl.MergeUBAllocations", "tl.MakePackedAPI"
_Tool: Any = instrumentation.PassInstrumentationTool


class _Pipeline:
    """Follows one run of the passes, and checks the module at three stages."""

    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self._steps = {
            _WRITTEN: self._check_written,
            _VECTORISED: self._check_generated,
            _PLACED: self._check_placed,
        }
        #: The module that each pass got when it first ran.
        self._inputs: dict[str, Any] = {}
        #: The settings and the `T.Parallel` regions of each function for Ascend, by its name.
        self._functions: dict[str, tuple[Settings, dict[int, ParallelRegion]]] = {}
        #: On its way through C++ an exception keeps only its message, so it is kept here too.
        self.failure: Exception | None = None

    def before_pass(self, module: Any, name: str) -> None:
        if name in self._inputs or name not in (*self._steps, _UNMERGED):
            return
        self._inputs[name] = module
        try:
            with self._reporter.isolated():
                if name in self._steps:
                    self._steps[name](module)
        except Exception as error:
            self.failure = error
            raise

    def _check_written(self, module: Any) -> None:
        for function in functions_of(module):
            if compiler_of(function.attrs.get("target")):
                regions = verify_function(function, self._reporter)
                self._functions[_name(function)] = settings_for(function, self._reporter), regions

    def _check_generated(self, module: Any) -> None:
        for function in functions_of(module):
            settings, regions = self._functions.get(_name(function), (None, {}))
            if settings and regions:
                lines = {index: store_lines(region) for index, region in regions.items()}
                deliver(check_generated(function, lines, settings), self._reporter)

    def _check_placed(self, module: Any) -> None:
        if len(self._functions) == 1:
            ((settings, _),) = self._functions.values()
            places = placement(self._inputs[_VECTORISED], self._inputs[_UNMERGED], module)
            deliver(check_placed(module, places, settings), self._reporter)
        elif self._functions:
            self._reporter.note(
                "the order between pipes is not checked in a module of several kernels"
            )

    def explain(self, error: Exception) -> None:
        """Reports the line of a loop that TileLang cannot vectorise, which its error lacks."""
        for settings, regions in self._functions.values():
            with self._reporter.isolated():
                session = Session(settings, "tilelang")
                self._reporter.deliver(explain_refusal(session, regions.values(), str(error)))


def _name(function: Any) -> str:
    return str(function.attrs.get("global_symbol"))


@tvm.ir.instrument.pass_instrument
class _Instrument:
    def __init__(self, tool: _VerifyTool) -> None:
        self._tool = tool

    def run_before_pass(self, module: Any, info: Any) -> None:
        if pipeline := self._tool.pipeline:
            pipeline.before_pass(module, info.name)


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
    lowered = None
    with reporter.isolated():
        function, target = real.keywords["func"], real.keywords["backend_context"].target
        if isinstance(function, tvm.tirx.PrimFunc) and compiler_of(target):
            verify_function(function, reporter, target)
            lowered = Lowered(function, target, real.keywords["pass_configs"])
    key, kernel = real()
    if lowered and kernel is not None:
        with reporter.isolated():
            lowered.load()
    return key, kernel


def _load(reporter: Reporter, real: partial[Any]) -> Any:
    """Shows the pass the stages that came from our own cache, as a run of the passes would."""
    __tracebackhide__ = True
    if is_hit := real():
        lowered, pipeline = real.args[0], _Pipeline(reporter)
        written = tvm.IRModule.from_expr(lowered.function.with_attr("target", lowered.target))
        pipeline.before_pass(written, _WRITTEN)
        pipeline.before_pass(lowered.vectorised, _VECTORISED)
        pipeline.before_pass(lowered.unmerged, _UNMERGED)
        pipeline.before_pass(lowered.placed, _PLACED)
    return is_hit


def install_hooks(patches: Patches, reporter: Reporter) -> None:
    tested = surface_for(reporter.settings_for(None).load_rules(), "tilelang").tested
    if (version := tilelang.__version__.partition("+")[0]) not in tested:
        reporter.note(f"TileLang {version} is untested (tested: {', '.join(tested)})")
    name = f"ptoas-check-{id(reporter)}"
    instrumentation.register_pass_instrumentation_tool(name, partial(_VerifyTool, reporter))
    patches.callback(partial(instrumentation.unregister_pass_instrumentation_tool, name))
    patches.wrap(Lowered, "load", partial(_load, reporter))
    with reporter.hooking(_TITLE):
        from tilelang.cache.kernel_cache import KernelCache

        patches.wrap(KernelCache, "lookup", partial(_look_up, reporter))
    with reporter.hooking(_TITLE):
        from ptoas_check.frontends.tilelang import guard

        guard.install_hooks(patches, reporter)
