"""Runs the pass in every TileLang compilation for Ascend, and on every look-up in its cache."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import tilelang
from tilelang import instrumentation, tvm

from ptoas_check.frontends.common.surface import surface_for
from ptoas_check.frontends.runtime.patches import Patches
from ptoas_check.frontends.runtime.reporter import Reporter
from ptoas_check.frontends.tilelang.lowered import STAGES, Lowered, StageWatcher
from ptoas_check.frontends.tilelang.targets import compiler_of
from ptoas_check.frontends.tilelang.verify import (
    KernelCheck,
    deliver,
    functions_of,
    verify_function,
)

_TITLE = "TileLang"
_SEVERAL = "the order between pipes is not checked in a module of several kernels"
_Tool: Any = instrumentation.PassInstrumentationTool


class _Pipeline(_Tool):  # type: ignore[misc]
    """Follows the passes of one compilation, and checks the module at three stages."""

    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self._modules: dict[str, Any] = {}
        #: The check of each function for Ascend, by its name.
        self._checks: dict[str, KernelCheck] = {}
        #: On its way through C++ an exception keeps only its message, so it is kept here too.
        self._failure: Exception | None = None

    def reach(self, stage: str, module: Any) -> None:
        if stage in self._modules:
            return
        self._modules[stage] = module
        try:
            with self._reporter.isolated():
                self._check(stage, module)
        except Exception as error:
            self._failure = error
            raise

    def _check(self, stage: str, module: Any) -> None:
        reporter, checks = self._reporter, self._checks
        for function in functions_of(module):
            name = str(function.attrs.get("global_symbol"))
            if stage == "written" and compiler_of(function.attrs.get("target")):
                checks[name] = verify_function(function, reporter)
            elif stage == "vectorised" and name in checks and checks[name].regions:
                deliver(checks[name].generated(function), reporter)
        if stage == "placed" and len(checks) > 1:
            reporter.note(_SEVERAL)
        elif stage == "placed" and checks:
            deliver(next(iter(checks.values())).placed(self._modules.__getitem__), reporter)

    def create_pass_instrument(self) -> object:
        return StageWatcher(self.reach)

    @contextmanager
    def pipeline_scope(self, base_phase: str) -> Iterator[None]:
        __tracebackhide__ = True
        self._modules, self._checks, self._failure = {}, {}, None
        try:
            yield
        except Exception as error:
            if self._failure:
                raise self._failure.with_traceback(None) from None
            for check in self._checks.values():
                with self._reporter.isolated():
                    self._reporter.deliver(check.explain(error))
            raise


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
        pipeline = _Pipeline(reporter)
        for stage in STAGES.values():
            pipeline.reach(stage, real.args[0].stage(stage))
    return is_hit


def install_hooks(patches: Patches, reporter: Reporter) -> None:
    surface = surface_for(reporter.settings_for(None).load_rules(), "tilelang")
    if (version := tilelang.__version__.partition("+")[0]) not in surface.tested:
        reporter.note(f"TileLang {version} is untested (tested: {', '.join(surface.tested)})")
    name = f"ptoas-check-{id(reporter)}"
    instrumentation.register_pass_instrumentation_tool(name, partial(_Pipeline, reporter))
    patches.callback(partial(instrumentation.unregister_pass_instrumentation_tool, name))
    patches.wrap(Lowered, "load", partial(_load, reporter))
    with reporter.hooking(_TITLE):
        from tilelang.cache.kernel_cache import KernelCache

        patches.wrap(KernelCache, "lookup", partial(_look_up, reporter))
    with reporter.hooking(_TITLE):
        from ptoas_check.frontends.tilelang import guard

        guard.install_hooks(patches, reporter, surface)
