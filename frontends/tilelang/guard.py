"""Checks each vector call as it is built, ahead of TileLang's own checks, and notes its site.

The target is not known yet. A call of `T.vmi` is held to PTOAS, and one of `T.simd` to what both
compilers refuse.
"""

from __future__ import annotations

import logging
import sys
import threading
from collections.abc import Callable
from functools import partial
from types import FunctionType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from tilelang.ascend.language import simd, vmi
from tilelang.language import dtypes
from tilelang.language.eager import builder
from tilelang.language.frame import get_let_value, has_let_value

from ptoas_check.frontends.common.calls import UNKNOWN
from ptoas_check.frontends.common.session import Session
from ptoas_check.frontends.common.surface import surface_for
from ptoas_check.frontends.runtime.call_sites import SourceCall, current_call
from ptoas_check.frontends.runtime.guarded_call import bind_if_known, guarded_call, source_call
from ptoas_check.frontends.runtime.patches import Patches
from ptoas_check.frontends.runtime.reporter import Reporter
from ptoas_check.frontends.tilelang.dtypes import holds_registers
from ptoas_check.frontends.tilelang.simd import NAMESPACE, translate_simd
from ptoas_check.frontends.tilelang.tir import sites
from ptoas_check.frontends.tilelang.tir.expressions import TirValues
from ptoas_check.frontends.tilelang.tir.nodes import callee, identity, tirx
from ptoas_check.frontends.tilelang.tir.simd import simd_argument
from ptoas_check.frontends.tilelang.tir.vmi_calls import argument_value
from ptoas_check.validator.diagnostics.error import IllegalKernelError
from ptoas_check.validator.diagnostics.model import Diagnostic
from ptoas_check.validator.ir.core import Value
from ptoas_check.validator.settings import ANY_COMPILER, PTO

_ARRAY, _DECLARATIONS = "alloc_local", ("alloc_var", "vreg")
_NOT_OPS = ("inside_vmi", "require_vmi_scope")


class _VectorGuard(threading.local):
    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self._kernels: WeakKeyDictionary[Any, dict[str, TirValues]] = WeakKeyDictionary()
        self.building: SourceCall | None = None
        #: The faults of each kernel's declarations, which wait for a use of the register.
        self._held: WeakKeyDictionary[Session, list[Diagnostic]] = WeakKeyDictionary()

    def call(self, function: str, real: partial[Any]) -> Any:
        __tracebackhide__ = True
        if outer := self.building:  # TileLang builds some ops from others
            built = real()
            if isinstance(built, tirx.Call):
                sites.record(built, SourceCall(outer.site))
            return built
        written, call, is_physical = current_call(function), None, function.startswith(NAMESPACE)
        with self._reporter.isolated():
            values = self._values(written.site.span.path, ANY_COMPILER if is_physical else PTO)
            values.calls = {}
            convert = partial(_simd_argument if is_physical else _argument, values)
            call = source_call(function, written, real, convert)

        def build() -> Any:
            self.building = written
            try:
                return real()
            finally:
                self.building = None

        if call is None:
            return build()
        deliver, results = partial(self._deliver, values.session), list[Value]()
        if is_physical:
            with self._reporter.isolated():
                if bind_if_known(values.session, call):  # the pass counts any other call
                    results = translate_simd(values.session, call) or []
                    deliver()
            built = build()
        elif function == _ARRAY:
            built = build()
        elif function in _DECLARATIONS:  # only the pass knows whether the register is used
            with values.session.intercepting() as faults:
                built, results = guarded_call(values.session, call, build, deliver, self._reporter)
            self._held.setdefault(values.session, []).extend(faults)
        else:
            built, results = guarded_call(values.session, call, build, deliver, self._reporter)
        with self._reporter.isolated():
            _remember(values, built, results, written)
        return built

    def store(self, real: partial[Any]) -> Any:
        """Explains a store of the wrong lanes to a register variable. TVM names no line."""
        __tracebackhide__ = True
        try:
            return real()
        except TypeError:
            with self._reporter.isolated():
                self._explain_store(*real.args[:2])
            raise

    def _explain_store(self, buffer: Any, stored: Any) -> None:
        __tracebackhide__ = True
        site = (sites.recorded(stored) or current_call("")).site
        values = self._values(site.span.path, PTO)
        if identity(buffer.data) in values.storage.registers:
            name = next(iter(site.names), None) or buffer.name
            if isinstance(value := argument_value(values, stored), Value):
                values.session.assign(name, values.storage.register_type(buffer), value, site)
                self._deliver(values.session)

    def _deliver(self, session: Session) -> None:
        """Delivers errors only. Warnings wait for the pass, which knows the target.

        An op that makes an illegal type also brings out the declarations of that type.
        """
        __tracebackhide__ = True
        recent: list[Diagnostic] = []
        session.flush(recent.extend)
        causes = {(fault.code, fault.given) for fault in recent}
        held = [it for it in self._held.get(session, ()) if (it.code, it.given) in causes]
        self._reporter.deliver(fault for fault in held + recent if fault.severity == "error")

    def _values(self, path: str, compiler: str) -> TirValues:
        """The values of the kernel that is being built."""
        kernel = builder.Builder.current()
        known = {} if kernel is None else self._kernels.setdefault(kernel, {})
        if compiler not in known:
            settings = self._reporter.settings_for(path)._replace(compiler=compiler)
            session = Session(settings, "tilelang")
            known[compiler] = TirValues(session, lambda name, node: None, _let_value)
        return known[compiler]


def _let_value(variable: Any) -> Any:
    return get_let_value(variable) if has_let_value(variable) else None


def _argument(values: TirValues, given: Any) -> object:
    if isinstance(given, tuple | list | vmi.VmiPair | simd.SimdPair):
        return tuple(Value() for _ in range(len(given)))
    if isinstance(given, type) or type(given).__name__ == "dtype":  # Python's, NumPy's or torch's
        try:
            return str(dtypes.dtype(given))
        except (KeyError, TypeError, ValueError):
            return UNKNOWN
    return argument_value(values, given)


def _simd_argument(values: TirValues, given: Any) -> object:
    is_place = isinstance(given, tirx.BufferLoad) and not holds_registers(given.buffer.scope())
    if isinstance(given, tirx.PrimExpr) and not is_place:
        return simd_argument(values, given)
    return _argument(values, given)


def _remember(values: TirValues, built: Any, results: list[Value], written: SourceCall) -> None:
    if isinstance(built, tirx.Buffer):
        values.storage.registers.add(identity(built.data))
        sites.record(built.data, written)
    elif isinstance(built, vmi.VmiPair | simd.SimdPair):
        values.bind(built._pair, results)
    elif isinstance(built, tirx.Call):
        values.bind(built, results)
        # `T.simd.vselr` hides its op behind a view of the result.
        sites.record(built.args[0] if callee(built) == "tirx.reinterpret" else built, written)


def public_functions(module: ModuleType = vmi) -> dict[str, Callable[..., Any]]:
    """The functions of `T.vmi` or `T.simd`, of which `__all__` leaves some out."""
    return {
        name: value
        for name, value in vars(module).items()
        if isinstance(value, FunctionType)
        and value.__module__ == module.__name__
        and name[0] != "_"
    }


def install_hooks(patches: Patches, reporter: Reporter) -> None:
    guard = _VectorGuard(reporter)
    for name in public_functions():
        if name not in _NOT_OPS:
            patches.wrap(vmi, name, partial(guard.call, name))
    patches.wrap(vmi, "_wrap_pair", partial(_note_pair, guard))
    surface = surface_for(reporter.settings_for(None).load_rules(), "tilelang")
    for name in public_functions(simd):
        if NAMESPACE + name not in surface.differences:
            patches.wrap(simd, name, partial(guard.call, NAMESPACE + name))
    patches.wrap(simd, "_bind", partial(_note_pair, guard))
    patches.wrap(builder.tirx, "buffer_store", guard.store)
    builder.logger.addFilter(_is_about_another_error)
    patches.callback(partial(builder.logger.removeFilter, _is_about_another_error))


def _is_about_another_error(record: logging.LogRecord) -> bool:
    """TileLang logs its rewritten source when a build fails, which would bury the diagnostic."""
    return not isinstance(sys.exc_info()[1], IllegalKernelError)


def _note_pair(guard: _VectorGuard, real: partial[Any]) -> Any:
    """Records a call with two results, which TileLang hides behind a variable at once."""
    if guard.building:
        sites.record(real.args[0], guard.building)
    return real()
