"""The exception that carries diagnostics to a caller."""

from collections.abc import Iterable

from ptoas_check.validator.diagnostics.model import Diagnostic, Report
from ptoas_check.validator.diagnostics.render.text import plain_text


class IllegalKernelError(Exception):
    """A program broke the rules. `diagnostics` holds what `ptoas-check` would report."""

    def __init__(self, diagnostics: Iterable[Diagnostic], source: str | None = None) -> None:
        self.diagnostics = tuple(diagnostics)
        #: The text that the diagnostics point into, if it may not be on disk.
        self.source = source
        super().__init__(self.diagnostics, source)

    def __str__(self) -> str:
        path = self.diagnostics[0].span.path if self.diagnostics else ""
        return "\n" + plain_text(Report(path, self.diagnostics, source=self.source))


class CannotRunError(IllegalKernelError):
    """The program may be legal, but it needs something that ptoas-check does not implement."""
