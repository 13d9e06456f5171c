"""`pytest --ptoas-check` runs kernel tests under the run-time guards, `--ptoas-cpu` on the CPU.

pytest imports this module in every run, so it imports nothing more until a flag is given.
"""

from contextlib import ExitStack
from typing import Any

import pytest

import ptoas_check

_NAME = "ptoas-check reports"
_FLAGS = {
    "--ptoas-check": "fail a test that builds an illegal kernel with PTODSL or TileLang",
    "--ptoas-cpu": "run the kernels that TileLang compiles for an NPU on the CPU",
    "--ptoas-trap-nan": "with --ptoas-cpu, stop at the op that first makes a NaN or an infinity",
}


def pytest_addoption(parser: pytest.Parser) -> None:
    for flag, help in _FLAGS.items():
        parser.getgroup("ptoas-check").addoption(flag, action="store_true", help=help)


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Runs ahead of the first `conftest.py`, so that what it imports is checked too."""
    _start(early_config, early_config.known_args_namespace)


def pytest_configure(config: pytest.Config) -> None:
    """Starts the plugin if a `conftest.py` loaded it, which is too late for the hook above."""
    _start(config, config.option)


def _start(config: pytest.Config, options: Any) -> None:
    if options.ptoas_trap_nan and not options.ptoas_cpu:
        raise pytest.UsageError("ptoas-check: --ptoas-trap-nan needs --ptoas-cpu")
    if not (options.ptoas_check or options.ptoas_cpu) or config.pluginmanager.has_plugin(_NAME):
        return
    from ptoas_check.frontends.runtime.reporter import GuardError
    from ptoas_check.pytest_reports import ModuleChecks, Reports

    config.add_cleanup((stack := ExitStack()).close)
    try:
        config.pluginmanager.register(Reports(config, ptoas_check.resolve_settings()), _NAME)
        if options.ptoas_check:
            config.pluginmanager.register(ModuleChecks(stack.enter_context(ptoas_check.install())))
        if options.ptoas_cpu:
            stack.enter_context(ptoas_check.simulate(trap_nan=options.ptoas_trap_nan))
    except (ptoas_check.RulesError, ptoas_check.SettingsError, GuardError, ImportError) as error:
        raise pytest.UsageError(f"ptoas-check: {error}") from None
