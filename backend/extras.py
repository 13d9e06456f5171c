"""Turns a failed import of an optional package into advice on installing it."""

from collections.abc import Iterator
from contextlib import contextmanager

_PACKAGES = ("llvmlite", "ml_dtypes", "numpy")


class MissingExtraError(ImportError):
    """A package of the `backend` extra is not installed."""


@contextmanager
def importing_extra(purpose: str) -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        if package not in _PACKAGES:
            raise
        message = f"{purpose} needs {package}; install it with `pip install 'ptoas-check[backend]'`"
        raise MissingExtraError(message, name=package) from None
