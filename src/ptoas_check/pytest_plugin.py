"""`pytest --ptoas-check` runs kernel tests under the run-time guards, `--ptoas-cpu` on the CPU.

pytest imports this module in every run, so it imports nothing more until a flag is given.
"""

from __future__ import annotations

from collections.abc import Generator
from contextlib import ExitStack
from typing import Any

import pytest

import ptoas_check


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("ptoas-check")
    group.addoption(
        "--ptoas-check",
        action="store_true",
        help="fail a test that builds an illegal VMI kernel with PTODSL or TileLang",
    )
    group.addoption(
        "--ptoas-cpu",
        action="store_true",
        help="run the kernels that TileLang compiles for pto on the CPU",
    )


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Runs ahead of the first `conftest.py`, so that what it imports is checked too."""
    _start(early_config, early_config.known_args_namespace)


def pytest_configure(config: pytest.Config) -> None:
    """The hook above is too early if a `conftest.py` is what loads this plugin."""
    _start(config, config.option)


def pytest_report_header(config: pytest.Config) -> list[str]:
    header = "ptoas-check: kernels run on a CPU model, not on an NPU"
    return [header] if config.option.ptoas_cpu else []


def _start(config: pytest.Config, options: Any) -> None:
    is_wanted = options.ptoas_check or options.ptoas_cpu
    if not is_wanted or config.pluginmanager.has_plugin(_ShortFailures.__name__):
        return
    config.pluginmanager.register(_ShortFailures(config), _ShortFailures.__name__)
    config.add_cleanup((stack := ExitStack()).close)
    try:
        ptoas_check.resolve_settings().load_rules()
        if options.ptoas_check:
            stack.enter_context(ptoas_check.install())
        if options.ptoas_cpu:
            stack.enter_context(ptoas_check.simulate())
    except (ptoas_check.RulesError, ptoas_check.SettingsError, ImportError) as error:
        raise pytest.UsageError(f"ptoas-check: {error}") from None


class _ShortFailures:
    """Shows a refused kernel as its diagnostic, without the frontend's rewritten source."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        self._shorten((yield).get_result(), call)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self) -> Generator[None, Any, None]:
        report = (yield).get_result()
        self._shorten(report, getattr(report, "call", None))

    def _shorten(self, report: Any, call: pytest.CallInfo[Any] | None) -> None:
        if not (report.failed and call and call.excinfo) or self._config.option.fulltrace:
            return
        error: BaseException | None = call.excinfo.value
        while error and not isinstance(error, ptoas_check.IllegalKernelError):
            error = error.__cause__
        if error is None:
            return
        # Only the first frame in the test's own file is kept, to say where the kernel was built.
        frames = call.excinfo.traceback.cut(path=self._config.rootpath / report.fspath)[:1]
        shown: Any = pytest.ExceptionInfo.from_exception(error).getrepr(
            style="short", tbfilter=lambda _: frames, chain=False
        )
        if shown.reprcrash:  # the one line of the short summary
            shown.reprcrash.message = str(error).strip()
        report.longrepr = shown
