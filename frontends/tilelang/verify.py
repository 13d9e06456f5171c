"""Checks TIR functions, and offers that as a TVM pass that changes nothing."""

from collections.abc import Callable
from typing import Any

from tilelang import tvm

from ptoas_check.frontends.common.session import Session
from ptoas_check.frontends.common.unused import excused, unused_registers
from ptoas_check.frontends.runtime.reporter import Reporter
from ptoas_check.frontends.tilelang.targets import compiler_of, refuse_vmi_on_ascend
from ptoas_check.frontends.tilelang.tir import sites
from ptoas_check.frontends.tilelang.tir.nodes import VMI_PREFIX, has_call, tirx
from ptoas_check.frontends.tilelang.tir.parallel import ParallelRegion, explain_refusal
from ptoas_check.frontends.tilelang.tir.translator import Translator
from ptoas_check.validator.diagnostics.model import Diagnostic, Report, Unchecked
from ptoas_check.validator.settings import ANY_COMPILER, PTO, Settings
from ptoas_check.validator.sync.analysis import SCHEDULED, UNORDERED

_UNMADE = "this `T.Parallel` loop is not checked, since TileLang has yet to make its ops"
_ORDER_CODES = ("pipe-race", "unmatched-wait", "unmatched-set")


class KernelCheck:
    """Gives the verdicts on one function at the stages of its lowering, starting with `written`."""

    def __init__(self, function: Any, settings: Settings) -> None:
        self.function, self.settings, self.start = function, settings, sites.function_span(function)
        #: The function's regions that have `T.Parallel` loops, by number.
        self.regions: dict[int, ParallelRegion] = {}

    def translator(self) -> Translator:
        return Translator(self.settings, self.start, self.regions)

    def written(self) -> Report:
        """The verdict on the function itself. It leaves the order between pipes to `placed`."""
        translator = self.translator()
        translator.function(self.function, {SCHEDULED: True})
        self.regions = {at: region for at, region in translator.regions.items() if region.loops}
        refuse_vmi_on_ascend(translator.session, built := translator.session.builder.top)
        unused, report = unused_registers(built), self._report(translator)
        return report._replace(
            diagnostics=tuple(excused(fault, unused) for fault in report.diagnostics),
            unchecked=tuple(gap for gap in report.unchecked if not _is_of_order(gap)),
        )

    def generated(self, vectorised: Any) -> Report:
        """The verdict on the regions of `T.Parallel` loops, once those have become vector ops."""
        translator = self.translator()
        translator.generated_regions(vectorised)
        return self._report(translator)

    def placed(self, stage: Callable[[str], Any]) -> Report:
        """The races and hangs once TileLang has placed all flags. `stage` gives each module."""
        translator, path = self.translator(), self.start.path
        translator.function(translator.load_kernels(stage), {"pto.entry": True})
        if untranslated := translator.values.untranslated:
            span, what = untranslated[0]
            return Report(path, (), (Unchecked(span, f"{UNORDERED}: {what} is not followed"),))
        report = self._report(translator)
        faults = tuple(fault for fault in report.diagnostics if fault.code in _ORDER_CODES)
        return Report(path, faults, tuple(filter(_is_of_order, report.unchecked)))

    def explain(self, error: Exception) -> list[Diagnostic]:
        """Finds the line of a loop that TileLang cannot vectorise, which its error lacks."""
        session = Session(self.settings, "tilelang")
        return explain_refusal(session, self.regions.values(), str(error))

    def _report(self, translator: Translator) -> Report:
        session = translator.session
        return session.checker.finished_report(sites.source_at(self.start), session.builder.top)


def _is_of_order(gap: Unchecked) -> bool:
    return gap.reason.startswith(UNORDERED)


def functions_of(module: Any) -> list[Any]:
    return [member for member in module.functions.values() if isinstance(member, tirx.PrimFunc)]


def deliver(report: Report, reporter: Reporter) -> None:
    reporter.checked(report)
    reporter.deliver(report.diagnostics)


def verify_function(function: Any, reporter: Reporter, target: Any = None) -> KernelCheck:
    """Delivers the verdict on a function as written, for `target` or else for its own."""
    usual = PTO if has_call(function.body, VMI_PREFIX) else ANY_COMPILER
    compiler = compiler_of(target or (function.attrs or {}).get("target")) or usual
    settings = reporter.settings_for(sites.function_span(function).path)
    check = KernelCheck(function, settings._replace(compiler=compiler))
    deliver(check.written(), reporter)
    return check


class _Verification:
    def __init__(self, settings: Settings | None) -> None:
        self._reporter = Reporter(settings=settings)

    def transform_module(self, module: Any, context: Any) -> Any:
        for function in functions_of(module):
            check = verify_function(function, self._reporter)
            for region in check.regions.values():
                for loop in region.loops:
                    span = sites.statement_span(loop) or check.start
                    self._reporter.note(f"{span.path}:{span.line}: {_UNMADE}")
        return module


_Pass: Any = tvm.ir.transform.module_pass(_Verification, opt_level=0, name="ptoas_check.VerifyVMI")


class VerifyVMI(_Pass):  # type: ignore[misc]
    """`VerifyVMI()(module)` returns the module as it is, or raises `IllegalKernelError`.

    It takes TIR as the author wrote it, or from later in TileLang's pipeline. `settings` are by
    default those that `ptoas-check` would find for the kernel's file.
    """

    def __init__(self, settings: Settings | None = None) -> None:
        super().__init__(settings)

    def __call__(self, module: Any) -> Any:
        """Stays in Python, since on its way through C++ an exception keeps only its message."""
        return self.transform_module(module, None)
