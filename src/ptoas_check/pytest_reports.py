"""The hooks of the pytest plugin: which test a fault fails, and how pytest shows it."""

import inspect
import re
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from ptoas_check.frontends.runtime.install import Installation
from ptoas_check.frontends.runtime.reporter import Reporter
from ptoas_check.rules.versions import described
from ptoas_check.validator.diagnostics.error import CannotRunError, IllegalKernelError
from ptoas_check.validator.diagnostics.model import Diagnostic
from ptoas_check.validator.settings import Settings

_SKIPPED = "Skipped: needs a device"
#: How Python formats a `KernelWarning`. It ends with the source line, which ours already shows.
_WARNING = re.compile(r"(.*: KernelWarning: \n\w+\[[\w-]+\]).*\n(?:.*\n)*?(?=(  \S.*\n)?\Z)")


class Reports:
    def __init__(self, config: pytest.Config, settings: Settings) -> None:
        self._config = config
        releases = settings.with_release().ptoas
        self._header = f"ptoas-check: kernels for PTOAS are checked for {described(releases)}"
        for language in settings.load_rules().surfaces.values():
            if (own := settings.with_release(language.ptoas).ptoas) != releases:
                self._header += f"; those of {language.title} for {described(own)}"

    def pytest_report_header(self) -> list[str]:
        on_cpu = "ptoas-check: kernels run on a CPU model, not on an NPU"
        return [self._header, on_cpu] if self._config.option.ptoas_cpu else [self._header]

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        self._explain((yield).get_result(), call)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self) -> Generator[None, Any, None]:
        report = (yield).get_result()
        self._explain(report, getattr(report, "call", None))

    def pytest_sessionfinish(self) -> None:
        """Makes the summary show a warning once, with its tests, if several layers gave it."""
        terminal: Any = self._config.pluginmanager.get_plugin("terminalreporter")
        if not (reports := terminal and terminal.stats.get("warnings")):
            return
        texts: dict[str, str] = {}
        kept = {}
        for report in reports:
            if ours := _WARNING.match(report.message):
                report.message = texts.setdefault(ours[1], ours[0])
            kept[(report.message, report.nodeid) if ours else id(report)] = report
        reports[:] = kept.values()

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        skips = terminalreporter.stats.get("skipped", ())
        if count := sum(_SKIPPED in str(report.longrepr) for report in skips):
            tests = "1 test needs" if count == 1 else f"{count} tests need"
            line = f"ptoas-check: {tests} a device, and did not run to the end; -rs says why"
            terminalreporter.write_line(line, yellow=True)

    def _explain(self, report: Any, call: pytest.CallInfo[Any] | None) -> None:
        if not (report.failed and call and call.excinfo):
            return
        error: BaseException | None = call.excinfo.value
        while error and not isinstance(error, IllegalKernelError):
            error = error.__cause__
        if isinstance(error, CannotRunError):
            cause = next(fault for fault in error.diagnostics if fault.severity == "error")
            report.outcome = "skipped"
            report.longrepr = cause.span.path, cause.line, f"{_SKIPPED}: {cause.message}"
        elif error and not self._config.option.fulltrace:
            # The first frame in the test's own file says where the kernel was built.
            frames = call.excinfo.traceback.cut(path=self._config.rootpath / report.fspath)[:1]
            report.longrepr = _diagnostics_alone(error, frames)


def _diagnostics_alone(error: BaseException, frames: Any) -> Any:
    """Formats an error with only `frames`, as the others show the frontend's rewritten source."""
    shown: Any = pytest.ExceptionInfo.from_exception(error).getrepr(
        style="short", tbfilter=lambda _: frames, chain=False
    )
    if shown.reprcrash:  # the one line of the short summary
        shown.reprcrash.message = str(error).strip()
    return shown


class ModuleChecks:
    """Checks the source of test modules, in which an error fails only the test that holds it.

    An error outside every test is a warning here. The guards fail each test that builds it.
    """

    def __init__(self, installation: Installation) -> None:
        self._installation = installation
        self._findings: dict[Path, list[Diagnostic]] = {}
        self._errors: dict[pytest.Item, list[Diagnostic]] = {}

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        if isinstance(collector, pytest.Module):
            findings = self._findings[collector.path] = []
            self._installation.divert(str(collector.path), findings.extend)

    @pytest.hookimpl(tryfirst=True)  # before any test is deselected
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        for item in items:
            faults = self._findings.get(item.path, ())
            errors = [fault for fault in faults if fault.severity == "error"]
            if errors and isinstance(item, pytest.Function):
                source, first = inspect.getsourcelines(item.function)
                lines = range(first, first + len(source))
                self._errors[item] = [error for error in errors if error.line in lines]
        in_tests = {error for errors in self._errors.values() for error in errors}
        for findings in self._findings.values():
            Reporter("warn").deliver(fault for fault in findings if fault not in in_tests)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, Any, None]:
        outcome = yield
        if not outcome.excinfo and (errors := self._errors.get(item)):
            outcome.force_exception(IllegalKernelError(errors))
