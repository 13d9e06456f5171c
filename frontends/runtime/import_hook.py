"""Guards a frontend once it is imported, and checks kernel modules before they run."""

import re
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, cast

from ptoas_check.frontends.runtime.patches import Patches
from ptoas_check.frontends.runtime.reporter import Reporter
from ptoas_check.validator.diagnostics.model import Diagnostic
from ptoas_check.validator.source import Source, UnreadableError, read_text

Receiver = Callable[[Iterable[Diagnostic]], None]

#: Maps a frontend's module to our module that installs its guard.
_GUARDS = {
    "ptodsl.pto": "ptoas_check.frontends.ptodsl.guard",
    "tilelang": "ptoas_check.frontends.tilelang.plugin",
}
_WITHOUT_KERNELS = {
    *sys.stdlib_module_names,
    *("numpy", "ptoas", "ptoas_check", "ptodsl", "tilelang", "torch", "tvm", "tvm_ffi"),
}
_KERNEL_WORDS = "vmi|ptodsl|SimdVF"


class ImportHook:
    """A finder that asks the other finders, and wraps the loader that they return."""

    def __init__(self, reporter: Reporter, checks_modules: bool = True) -> None:
        """Installs the hook, and guards the frontends that are already loaded."""
        #: The files whose static diagnostics go to a function, and not to the reporter.
        self.diverted: dict[str, Receiver] = {}
        self.reporter, self._checks_modules, self._patches = reporter, checks_modules, Patches()
        sys.meta_path.insert(0, self)
        try:
            for name in _GUARDS.keys() & sys.modules.keys():
                self.guard(name)
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        if self in sys.meta_path:
            sys.meta_path.remove(self)
        self._patches.close()

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        may_hold_kernels = self._checks_modules and name.partition(".")[0] not in _WITHOUT_KERNELS
        if not (may_hold_kernels or name in _GUARDS) or self not in sys.meta_path:
            return None
        finders = sys.meta_path[sys.meta_path.index(self) + 1 :]
        modern = (finder for finder in finders if hasattr(finder, "find_spec"))
        specs = (finder.find_spec(name, path, target) for finder in modern)
        spec = next(filter(None, specs), None)
        can_wrap = spec and hasattr(spec.loader, "exec_module")
        if spec and can_wrap and (name in _GUARDS or _may_hold_kernels(spec.origin or "")):
            spec.loader = cast(Any, _Loader(spec, self))
        return spec

    def guard(self, name: str) -> None:
        with self.reporter.hooking(name.partition(".")[0], is_essential=True):
            import_module(_GUARDS[name]).install_hooks(self._patches, self.reporter)

    def check(self, path: str) -> None:
        __tracebackhide__ = True
        from ptoas_check.frontends.static.check import check_python

        # Python itself will refuse a file that cannot be read or parsed.
        with self.reporter.isolated(), suppress(UnreadableError):
            source = Source(path, read_text(path))
            report = check_python(source, self.reporter.settings_for(path), as_script=False)
            deliver = self.diverted.get(path, self.reporter.deliver)
            deliver(fault for fault in report.diagnostics if fault.code != "syntax")


def _may_hold_kernels(path: str) -> bool:
    with suppress(UnreadableError):
        return path.endswith(".py") and bool(re.search(_KERNEL_WORDS, read_text(path)))
    return False


class _Loader:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, spec: ModuleSpec, hook: ImportHook) -> None:
        self._spec, self._hook = spec, hook
        self._real: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def exec_module(self, module: ModuleType) -> None:
        __tracebackhide__ = True
        self._spec.loader = module.__loader__ = self._real
        if self._spec.name not in _GUARDS:
            self._hook.check(str(self._spec.origin))
        self._real.exec_module(module)
        if self._spec.name in _GUARDS:
            self._hook.guard(self._spec.name)
