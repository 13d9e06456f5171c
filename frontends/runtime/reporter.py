"""Raises, warns of or records the diagnostics of the run-time guards."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from ptoas_check.rules.errors import RulesError
from ptoas_check.validator.diagnostics.error import IllegalKernelError
from ptoas_check.validator.diagnostics.model import (
    CHECK_STOPPED,
    Diagnostic,
    Report,
    Span,
    Unchecked,
    internal_error,
)
from ptoas_check.validator.diagnostics.render.text import full_message, plain_text
from ptoas_check.validator.settings import Settings, SettingsError, resolve_settings


class KernelWarning(UserWarning):
    """A diagnostic that does not stop the kernel, or a note that something was not checked."""


class GuardError(RuntimeError):
    """A frontend lacks what its guard cannot do without, so its kernels would pass unseen."""


class Reporter:
    """Raises errors in `error` mode. Any other diagnostic is a Python warning, given once."""

    def __init__(self, mode: str = "error", settings: Settings | None = None) -> None:
        if mode not in ("error", "warn"):
            raise ValueError(f"mode cannot be {mode!r}; choose from 'error', 'warn'")
        if settings:
            settings.load_rules()
        self.mode, self.settings = mode, settings
        self._warned: set[object] = set()

    def settings_for(self, path: str | None) -> Settings:
        return self.settings or resolve_settings(path)

    def deliver(self, diagnostics: Iterable[Diagnostic]) -> None:
        errors = []
        for fault in diagnostics:
            if fault.severity == "error" and self.mode == "error":
                errors.append(fault)
            elif (key := (fault.code, fault.span[:2], fault.message)) not in self._warned:
                self._warned.add(key)
                text = "\n" + plain_text(Report(fault.span.path, (fault,))).rstrip()
                warnings.warn_explicit(text, KernelWarning, fault.span.path, fault.line)
        if errors:
            raise IllegalKernelError(errors)

    def checked(self, report: Report) -> None:
        """Called at the end of a kernel's check. Its diagnostics come through `deliver`."""

    def skipped(self, span: Span, reason: str) -> None:
        """Counts a whole kernel as unchecked."""
        self.checked(Report(span.path, unchecked=(Unchecked(span, reason),)))

    def note(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            warnings.warn_explicit(f"ptoas-check: {text}", KernelWarning, "<ptoas-check>", 0)

    def lost_hook(self, text: str, is_essential: bool) -> None:
        if is_essential and self.mode == "error":
            raise GuardError(text)
        self.note(text)

    def crashed(self, error: Exception) -> None:
        self.note(full_message(internal_error("", error)))

    @contextmanager
    def isolated(self) -> Iterator[None]:
        """Runs our own code. A bug there is reported as ours, and the compile goes on."""
        __tracebackhide__ = True
        try:
            yield
        except (IllegalKernelError, RulesError, SettingsError, Warning):
            raise
        except Exception as error:
            self.crashed(error)

    @contextmanager
    def hooking(self, title: str, is_essential: bool = False) -> Iterator[None]:
        """Installs hooks on a frontend's private names, which another release may lack."""
        try:
            yield
        except (AttributeError, ImportError) as error:
            cause = f"this {title} is not as expected ({type(error).__name__}: {error})"
            loss = "no kernel is checked" if is_essential else "some checks are left out"
            self.lost_hook(f"{cause}, so {loss}", is_essential)


class Collector(Reporter):
    """Records every diagnostic, for a report. An error still stops the kernel."""

    def __init__(self, settings: Settings | None = None, path: str = "") -> None:
        super().__init__()
        #: A hook is installed once, so every later file is checked without a lost one.
        self._lost_hooks: list[str] = []
        self.begin(settings, path)

    def begin(self, settings: Settings | None, path: str) -> None:
        """Starts afresh, for the file at `path`."""
        self.settings, self._path = settings, path
        self.faults: list[Diagnostic] = []
        self.kernels: list[Report] = []
        self._notes = [Unchecked(Span(path, 1), text) for text in self._lost_hooks]

    def deliver(self, diagnostics: Iterable[Diagnostic]) -> None:
        self.faults += (new := list(diagnostics))
        errors = [fault for fault in new if fault.severity == "error"]
        if errors and self.mode == "error":
            raise IllegalKernelError(errors)

    def checked(self, report: Report) -> None:
        self.kernels.append(report)

    def report(self) -> Report:
        """Returns all that has been recorded since `begin`."""
        unchecked = (*self._notes, *(gap for kernel in self.kernels for gap in kernel.unchecked))
        addresses = tuple(gap for kernel in self.kernels for gap in kernel.unknown_addresses)
        ptoas = next((kernel.ptoas for kernel in reversed(self.kernels) if kernel.ptoas), None)
        return Report(self._path, tuple(self.faults), unchecked, None, addresses, ptoas=ptoas)

    def note(self, text: str) -> None:
        self._notes.append(Unchecked(Span(self._path, 1), text))

    def lost_hook(self, text: str, is_essential: bool) -> None:
        if is_essential:  # recorded too, as the script may catch the exception
            self.faults.append(Diagnostic(CHECK_STOPPED, "error", Span(self._path, 1), text))
        else:
            self._lost_hooks.append(text)
        super().lost_hook(text, is_essential)

    def crashed(self, error: Exception) -> None:
        self.faults.append(internal_error(self._path, error))
