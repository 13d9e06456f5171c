"""Checks each vector call as it is built, ahead of TileLang's own checks, and notes its site.

The target is not known yet. A call of `T.vmi` is held to PTOAS, and one of `T.simd` to what both
compilers refuse.
"""

import logging
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import FunctionType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from tilelang.ascend.language import simd, vmi
from tilelang.language import dtypes
from tilelang.language.eager import builder
from tilelang.language.frame import get_let_value, has_let_value

from ptoas_check.frontends.common.calls import UNKNOWN
from ptoas_check.frontends.common.forms import CallForm, bind
from ptoas_check.frontends.common.session import Session
from ptoas_check.frontends.common.surface import Surface
from ptoas_check.frontends.runtime.call_sites import SourceCall, current_call
from ptoas_check.frontends.runtime.guarded_call import guarded_call, source_call
from ptoas_check.frontends.runtime.patches import Patches
from ptoas_check.frontends.runtime.reporter import Reporter
from ptoas_check.frontends.tilelang.dtypes import holds_registers
from ptoas_check.frontends.tilelang.simd import NAMESPACE, translate_simd
from ptoas_check.frontends.tilelang.tir import sites
from ptoas_check.frontends.tilelang.tir.expressions import TirValues
from ptoas_check.frontends.tilelang.tir.nodes import callee, tirx
from ptoas_check.frontends.tilelang.tir.vector_calls import simd_argument, vmi_operand
from ptoas_check.validator.diagnostics.error import IllegalKernelError
from ptoas_check.validator.diagnostics.model import Diagnostic
from ptoas_check.validator.ir import Value
from ptoas_check.validator.settings import ANY_COMPILER, PTO

_ARRAY, _DECLARATIONS = "alloc_local", ("alloc_var", "vreg")
_NOT_OPS = ("inside_vmi", "require_vmi_scope")


class _VectorGuard(threading.local):
    def __init__(self, reporter: Reporter) -> None:
        self._reporter = reporter
        self._kernels: WeakKeyDictionary[Any, dict[str, TirValues]] = WeakKeyDictionary()
        self._building: SourceCall | None = None
        #: The faults of each kernel's declarations, which wait for a use of the register.
        self._held: WeakKeyDictionary[Session, list[Diagnostic]] = WeakKeyDictionary()

    def call(self, function: str, real: partial[Any]) -> Any:
        __tracebackhide__ = True
        if outer := self._building:  # TileLang builds some ops from others
            built = real()
            if isinstance(built, tirx.Call):
                sites.record(built, SourceCall(outer.site))
            return built
        written, call, is_physical = current_call(function), None, function.startswith(NAMESPACE)
        build, results = partial(self._build, written, real), list[Value]()
        with self._reporter.isolated():
            values = self._values(written.site.span.path, ANY_COMPILER if is_physical else PTO)
            session, values.calls = values.session, {}
            call = source_call(function, written, real, partial(_argument, values, is_physical))
            if is_physical and isinstance(bind(session, call), CallForm):  # else the pass counts it
                results = translate_simd(session, call) or []
                self._deliver(session)
        if call is None:
            return build()
        checked = partial(guarded_call, session, call, build, self._deliver)
        if is_physical or function == _ARRAY:
            built = build()
        elif function in _DECLARATIONS:  # only the pass knows whether the register is used
            with session.intercepting() as faults:
                built, results = checked(self._reporter)
            self._held.setdefault(session, []).extend(faults)
        else:
            built, results = checked(self._reporter)
        with self._reporter.isolated():
            _remember(values, built, results, written)
        return built

    def _build(self, written: SourceCall, real: partial[Any]) -> Any:
        self._building = written
        try:
            return real()
        finally:
            self._building = None

    def pair(self, real: partial[Any]) -> Any:
        """Records a call with two results, which TileLang hides behind a variable at once."""
        if self._building:
            sites.record(real.args[0], self._building)
        return real()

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
        type = values.storage.register_type(buffer)
        if type and isinstance(value := _argument(values, False, stored), Value):
            values.session.assign(site.name or buffer.name, type, value, site)
            self._deliver(values.session)

    def _deliver(self, session: Session) -> None:
        """Delivers errors only. Warnings wait for the pass, which knows the target.

        An op that makes an illegal type also brings out the declarations of that type.
        """
        __tracebackhide__ = True
        recent = session.flush()
        causes = {(fault.code, fault.given) for fault in recent}
        held = [old for old in self._held.get(session, ()) if (old.code, old.given) in causes]
        self._reporter.deliver(fault for fault in held + recent if fault.severity == "error")

    def _values(self, path: str, compiler: str) -> TirValues:
        """The values of the kernel that is being built."""
        kernel = builder.Builder.current()
        known = {} if kernel is None else self._kernels.setdefault(kernel, {})
        if compiler not in known:
            settings = self._reporter.settings_for(path)._replace(compiler=compiler)
            known[compiler] = TirValues(Session(settings, "tilelang"), _let_value)
        return known[compiler]


def _let_value(variable: Any) -> Any:
    return get_let_value(variable) if has_let_value(variable) else None


def _argument(values: TirValues, is_physical: bool, given: Any) -> object:
    """Converts what Python has passed to an argument for the translator."""
    if isinstance(given, tuple | list | vmi.VmiPair | simd.SimdPair):
        return tuple(Value() for _ in range(len(given)))
    if isinstance(given, type) or type(given).__name__ == "dtype":  # Python's, NumPy's or torch's
        with suppress(KeyError, TypeError, ValueError):
            return str(dtypes.dtype(given))
    if isinstance(given, str | tirx.StringImm):
        return str(getattr(given, "value", given))
    if isinstance(given, tirx.Buffer):
        given = tirx.BufferLoad(given, [0] * len(given.shape))
    if isinstance(given, tirx.BufferRegion):
        return values.element(tirx.BufferLoad(given.buffer, [axis.min for axis in given.region]))
    if isinstance(given, tirx.BufferLoad) and not holds_registers(given.buffer.scope()):
        return values.address(given)
    if isinstance(given, tirx.PrimExpr):
        return (simd_argument if is_physical else vmi_operand)(values, given)
    return given if isinstance(given, int | float | None) else UNKNOWN


def _remember(values: TirValues, built: Any, results: list[Value], written: SourceCall) -> None:
    if isinstance(built, tirx.Buffer):
        values.storage.registers.add(built.data)
        sites.record(built.data, written)
    elif isinstance(built, vmi.VmiPair | simd.SimdPair):
        values.bound[built._pair] = results
    elif isinstance(built, tirx.Call):
        values.bound[built] = results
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


def install_hooks(patches: Patches, reporter: Reporter, surface: Surface) -> None:
    guard = _VectorGuard(reporter)
    for name in public_functions():
        if name not in _NOT_OPS:
            patches.wrap(vmi, name, partial(guard.call, name))
    patches.wrap(vmi, "_wrap_pair", guard.pair)
    for name in public_functions(simd):
        if NAMESPACE + name not in surface.differences:
            patches.wrap(simd, name, partial(guard.call, NAMESPACE + name))
    patches.wrap(simd, "_bind", guard.pair)
    patches.wrap(builder.tirx, "buffer_store", guard.store)
    builder.logger.addFilter(_is_about_another_error)
    patches.callback(partial(builder.logger.removeFilter, _is_about_another_error))


def _is_about_another_error(record: logging.LogRecord) -> bool:
    """TileLang logs its rewritten source when a build fails, which would bury the diagnostic."""
    return not isinstance(sys.exc_info()[1], IllegalKernelError)
