"""Checks TIR functions, and offers that as a TVM pass that changes nothing."""

from collections.abc import Iterator, Mapping
from typing import Any

from tilelang import tvm

from ptoas_check.frontends.common.session import Session
from ptoas_check.frontends.common.unused import excused, unused_registers
from ptoas_check.frontends.runtime.reporter import Reporter
from ptoas_check.frontends.tilelang.targets import compiler_of, wrong_target
from ptoas_check.frontends.tilelang.tir import sites
from ptoas_check.frontends.tilelang.tir.nodes import VMI_PREFIX, callee, nodes_in, tirx
from ptoas_check.frontends.tilelang.tir.placement import Placed
from ptoas_check.frontends.tilelang.tir.signature import TirSignature
from ptoas_check.frontends.tilelang.tir.translator import ParallelRegion, Translator
from ptoas_check.validator.diagnostics.model import Report, Span, Unchecked
from ptoas_check.validator.settings import ANY_COMPILER, PTO, Settings
from ptoas_check.validator.sync.analysis import SCHEDULED, UNORDERED

_NAME = "ptoas_check.VerifyVMI"
_ENTRY = "tirx.is_entry_func"
_UNMADE = "this `T.Parallel` loop is not checked, since TileLang has yet to make its ops"
_ORDER_CODES = ("pipe-race", "unmatched-wait", "unmatched-set")


def functions_of(module: Any) -> Iterator[Any]:
    return (
        function for function in module.functions.values() if isinstance(function, tirx.PrimFunc)
    )


def check_written(function: Any, settings: Settings) -> tuple[Report, dict[int, ParallelRegion]]:
    """The verdict on a function, and its regions that have `T.Parallel` loops, by number.

    The order between pipes is left for `check_placed`, since TileLang may yet add flags.
    """
    session, signature = Session(settings, "tilelang"), TirSignature(function)
    session.builder.span = start = sites.function_span(function)
    with session.builder.function(signature.name, [], {SCHEDULED: True}) as op:
        translator = Translator(session)
        translator.function(function, signature)
    session.report(wrong_target(session, [op]))
    regions = {index: region for index, region in translator.regions.items() if region.loops}
    unused = unused_registers(session.builder.top)
    report = session.finished_report(sites.source_at(start))
    diagnostics = tuple(excused(fault, unused) for fault in report.diagnostics)
    return report._replace(diagnostics=diagnostics), regions


def check_generated(function: Any, lines: Mapping[int, list[Span]], settings: Settings) -> Report:
    """The verdict on the regions that `lines` names, once their loops have become vector ops."""
    session = Session(settings, "tilelang")
    session.builder.span = start = sites.function_span(function)
    with session.builder.function("regions", []):
        Translator(session, lines).generated_regions(function)
    return session.finished_report(sites.source_at(start))


def check_placed(module: Any, places: Mapping[int, Placed], settings: Settings) -> Report:
    """The races and hangs of a module in which TileLang has placed all flags and buffers."""
    kernels = {key.name_hint: function for key, function in module.functions.items()}
    (host,) = (function for function in kernels.values() if function.attrs.get(_ENTRY))
    session, signature = Session(settings, "tilelang"), TirSignature(host)
    session.builder.span = start = sites.function_span(host)
    with session.builder.function(signature.name, [], {"pto.entry": True}):
        translator = Translator(session, kernels=kernels)
        translator.values.places = places
        translator.function(host, signature)
    if untranslated := translator.values.untranslated:
        span, what = untranslated[0]
        return Report(start.path, (), (Unchecked(span, f"{UNORDERED}: {what} is not followed"),))
    faults = tuple(fault for fault in session.finish() if fault.code in _ORDER_CODES)
    gaps = tuple(gap for gap in session.unchecked if gap.reason.startswith(UNORDERED))
    return Report(start.path, faults, gaps)


def settings_for(function: Any, reporter: Reporter, target: Any = None) -> Settings:
    """The settings for a function, with the compiler of `target` or of the function's own."""
    settings = reporter.settings or reporter.settings_for(sites.function_span(function).path)
    compiler = compiler_of(target or (function.attrs or {}).get("target"))
    if compiler is None:
        calls = nodes_in(function.body, tirx.Call)
        compiler = PTO if any(callee(it).startswith(VMI_PREFIX) for it in calls) else ANY_COMPILER
    return settings._replace(compiler=compiler)


def deliver(report: Report, reporter: Reporter) -> None:
    reporter.checked(report)
    reporter.deliver(report.diagnostics)


def verify_function(
    function: Any, reporter: Reporter, target: Any = None
) -> dict[int, ParallelRegion]:
    report, regions = check_written(function, settings_for(function, reporter, target))
    deliver(report, reporter)
    return regions


class _Verification:
    def __init__(self, settings: Settings | None = None) -> None:
        self._reporter = Reporter(settings=settings)
        self.failures: list[Exception] = []

    def transform_module(self, module: Any, context: Any) -> Any:
        try:
            for function in functions_of(module):
                for region in verify_function(function, self._reporter).values():
                    for loop in region.loops:
                        span = sites.statement_span(loop) or sites.function_span(function)
                        self._reporter.note(f"{span.path}:{span.line}: {_UNMADE}")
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
