"""TileLang: its names for the static checker, the pass over TIR, and the plugin that runs it."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ptoas_check.frontends.tilelang.verify import VerifyVMI

__all__ = ["VerifyVMI"]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """The pass imports TileLang, which the static checker must do without."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from ptoas_check.frontends.tilelang import verify

        return getattr(verify, name)
