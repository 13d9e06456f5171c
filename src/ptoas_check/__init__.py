"""Checks, runs and profiles Ascend vector kernels. docs/api.md describes these names."""

from importlib import import_module

__version__ = "0.1.0"

TYPE_CHECKING = False  # spares an import of `typing` in programs that only install the hook
if TYPE_CHECKING:
    from ptoas_check.api import OpResult, check_file, check_op, check_text, check_type
    from ptoas_check.frontends.runtime.install import install, uninstall
    from ptoas_check.frontends.runtime.reporter import KernelWarning
    from ptoas_check.profiling import Profile, profile
    from ptoas_check.rules.errors import RulesError
    from ptoas_check.rules.loader import load_rules
    from ptoas_check.running import lower, run
    from ptoas_check.simulation import simulate
    from ptoas_check.validator.diagnostics.error import CannotRunError, IllegalKernelError
    from ptoas_check.validator.diagnostics.model import Diagnostic, Report
    from ptoas_check.validator.link import merge
    from ptoas_check.validator.settings import Settings, SettingsError, resolve_settings
    from ptoas_check.validator.source import UnreadableError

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

__all__ = [
    "CannotRunError",
    "Diagnostic",
    "IllegalKernelError",
    "KernelWarning",
    "OpResult",
    "Profile",
    "Report",
    "RulesError",
    "Settings",
    "SettingsError",
    "UnreadableError",
    "check_file",
    "check_op",
    "check_text",
    "check_type",
    "install",
    "load_rules",
    "lower",
    "merge",
    "profile",
    "resolve_settings",
    "run",
    "simulate",
    "uninstall",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
