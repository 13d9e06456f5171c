"""Checks a PTODSL kernel while it is traced.

Each call that the rules cover is checked before PTODSL builds the op, so that our diagnostic comes
ahead of PTODSL's own error. The finished module is then read back and checked as a whole.
"""

import threading
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from ptoas_check.frontends.ptodsl import IS_IR_TEXT
from ptoas_check.frontends.ptodsl.trace import KernelTrace
from ptoas_check.frontends.runtime.call_sites import current_call
from ptoas_check.frontends.runtime.patches import Patches
from ptoas_check.frontends.runtime.reporter import Reporter
from ptoas_check.validator.ir import Program

_TITLE = "PTODSL"
#: The modules whose functions build ops. Those of the others, such as `jit`, are left alone.
_OP_BUILDERS = ("ptodsl._ops", "ptodsl._tile_namespace", "ptodsl.scalar", "ptodsl._scalar")
#: The functions that return a context manager, and the op that it builds when it is entered.
_REGION_OPS = {"for_": "scf.for", "if_": "scf.if", "vecscope": "pto.vecscope"}


class _PtodslGuard(threading.local):
    """The wrappers of PTODSL's functions. Each passes its call to the trace of its thread."""

    def __init__(self, reporter: Reporter, on_program: Callable[[Program], None]) -> None:
        self._reporter, self._on_program = reporter, on_program
        self._trace: KernelTrace | None = None

    def build_module(self, real: partial[Any]) -> Any:
        __tracebackhide__ = True
        outer, self._trace = self._trace, KernelTrace(real.args[0], self._reporter)
        try:
            built = real()
            self._check(real.args[0], built[0])  # in case the hook on `verify_module` is lost
            return built
        finally:
            self._trace.close()
            self._trace = outer

    def verify_module(self, real: partial[Any]) -> Any:
        __tracebackhide__ = True
        self._check(*real.args[:2])
        return real()

    def _check(self, runtime: object, module: Any) -> None:
        __tracebackhide__ = True
        with self._reporter.isolated():
            trace = self._trace
            if trace and trace.runtime is runtime and (program := trace.check(module)):
                self._on_program(program)

    def op_call(self, function: str, is_vmi: bool, real: partial[Any]) -> Any:
        """Checks a call that builds ops. Outside a trace, a VMI function can still name a type."""
        __tracebackhide__ = True
        trace = self._trace or (KernelTrace(None, self._reporter) if is_vmi else None)
        return trace.call(function, is_vmi, real) if trace else real()

    def region_call(self, function: str, real: partial[Any]) -> Any:
        if self._trace:
            with self._reporter.isolated():
                self._trace.add_region_call(_REGION_OPS[function], function)
        return real()

    def branch_assignment(self, real: partial[Any]) -> Any:
        __tracebackhide__ = True
        if self._trace:
            with self._reporter.isolated():
                self._trace.assign(real.args[0], real.keywords)
        return real()

    def jit(self, real: partial[Any]) -> Any:
        """Counts a kernel that is given as IR text, since PTODSL never traces one."""
        if real.keywords.get("source") is not None:
            with self._reporter.isolated():
                self._reporter.skipped(current_call("jit").site.span, IS_IR_TEXT)
        return real()


def install_hooks(
    patches: Patches, reporter: Reporter, on_program: Callable[[Program], None] = lambda _: None
) -> None:
    """Installs the guard. `on_program` gets the IR of each kernel that has been checked.

    Only the hook on `build_module` is essential. Each other one makes a report earlier or more
    exact, and is installed on its own.
    """
    guard, pto = _PtodslGuard(reporter, on_program), import_module("ptodsl.pto")
    runtime = import_module("ptodsl._tracing.runtime").TracingRuntime
    patches.wrap(runtime, "build_module", guard.build_module)
    with reporter.hooking(_TITLE):
        patches.wrap(runtime, "verify_module", guard.verify_module)
    patches.wrap(pto, "jit", guard.jit)
    with reporter.hooking(_TITLE):
        patches.wrap(pto.BranchHandle, "assign", guard.branch_assignment)
    with reporter.hooking(_TITLE):
        for name, _ in _functions(pto.vmi):
            patches.wrap(pto.vmi, name, partial(guard.op_call, name, True))
    with reporter.hooking(_TITLE):
        _wrap_builders(patches, guard, pto.tile, "tile")
    _wrap_builders(patches, guard, pto)
    if find_spec("ptodsl.scalar"):  # from 0.63 on, its functions are in `pto`
        _wrap_builders(patches, guard, import_module("ptodsl.scalar"))


def _wrap_builders(
    patches: Patches, guard: _PtodslGuard, owner: object, namespace: str = "pto"
) -> None:
    for name, home in _functions(owner):
        if name in _REGION_OPS:
            patches.wrap(owner, name, partial(guard.region_call, name))
        elif home.startswith(_OP_BUILDERS):
            function = "tile.gather" if name == "tgather" else f"{namespace}.{name}"
            patches.wrap(owner, name, partial(guard.op_call, function, False))


def _functions(owner: object) -> Iterator[tuple[str, str]]:
    """Yields the name of each public function, and the module that defines it."""
    # `dir` of a module would list the standard library, which PTODSL loads only on first use.
    for name in list(vars(owner)) if isinstance(owner, ModuleType) else dir(owner):
        if not name.startswith("_") and hasattr(member := getattr(owner, name), "__code__"):
            yield name, member.__module__
