"""`pytest --ptoas-check` runs a project's kernel tests under the run-time guards.

pytest imports this module in every run, so it imports nothing until the flag is given.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("ptoas-check").addoption(
        "--ptoas-check",
        action="store_true",
        help="fail a test that builds an illegal VMI kernel with PTODSL or TileLang",
    )


def pytest_configure(config: pytest.Config) -> None:
    if not config.getoption("--ptoas-check"):
        return
    from pytest import UsageError

    import ptoas_check

    try:
        ptoas_check.resolve_settings().load_rules()
    except (ptoas_check.RulesError, ptoas_check.SettingsError) as error:
        raise UsageError(f"ptoas-check: {error}") from None
    ptoas_check.install()
    config.add_cleanup(ptoas_check.uninstall)
