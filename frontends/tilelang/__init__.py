"""TileLang: its names for the static checker, the pass over TIR, and the plugin that runs it."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ptoas_check.frontends.tilelang.verify import VerifyVMI

__all__ = ["VerifyVMI"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """The pass imports TileLang, which the static checker must do without."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        import_module("tilelang")  # first, since that may start the plugin, which needs the pass
        return getattr(import_module(f"{__name__}.verify"), name)
