"""Checks, runs and profiles Ascend vector kernels. docs/api.md describes these names."""

from importlib import import_module

__version__ = "0.1.0"

TYPE_CHECKING = False  # spares an import of `typing` in programs that only install the hook
if TYPE_CHECKING:
    from ptoas_check.api import OpResult as OpResult
    from ptoas_check.api import check_file as check_file
    from ptoas_check.api import check_op as check_op
    from ptoas_check.api import check_text as check_text
    from ptoas_check.api import check_type as check_type
    from ptoas_check.frontends.runtime.install import install as install
    from ptoas_check.frontends.runtime.install import uninstall as uninstall
    from ptoas_check.frontends.runtime.reporter import KernelWarning as KernelWarning
    from ptoas_check.profiling import Profile as Profile
    from ptoas_check.profiling import profile as profile
    from ptoas_check.rules.errors import RulesError as RulesError
    from ptoas_check.rules.loader import load_rules as load_rules
    from ptoas_check.running import lower as lower
    from ptoas_check.running import run as run
    from ptoas_check.simulation import simulate as simulate
    from ptoas_check.validator.diagnostics.error import CannotRunError as CannotRunError
    from ptoas_check.validator.diagnostics.error import IllegalKernelError as IllegalKernelError
    from ptoas_check.validator.diagnostics.model import Diagnostic as Diagnostic
    from ptoas_check.validator.diagnostics.model import Report as Report
    from ptoas_check.validator.link import merge as merge
    from ptoas_check.validator.settings import Settings as Settings
    from ptoas_check.validator.settings import SettingsError as SettingsError
    from ptoas_check.validator.settings import resolve_settings as resolve_settings
    from ptoas_check.validator.source import UnreadableError as UnreadableError

# Each name is imported when first used, so that a check never pays for the backend.
_HOMES = {
    "api": ("OpResult", "check_file", "check_op", "check_text", "check_type"),
    "simulation": ("simulate",),
    "profiling": ("Profile", "profile"),
    "frontends.runtime.reporter": ("KernelWarning",),
    "running": ("lower", "run"),
    "frontends.runtime.install": ("install", "uninstall"),
    "validator.link": ("merge",),
    "rules.errors": ("RulesError",),
    "rules.loader": ("load_rules",),
    "validator.diagnostics.error": ("CannotRunError", "IllegalKernelError"),
    "validator.diagnostics.model": ("Diagnostic", "Report"),
    "validator.settings": ("Settings", "SettingsError", "resolve_settings"),
    "validator.source": ("UnreadableError",),
}

if not TYPE_CHECKING:
    __all__ = sorted(name for names in _HOMES.values() for name in names)

    def __getattr__(name: str) -> object:
        for module, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
