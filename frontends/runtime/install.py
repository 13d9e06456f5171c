"""Turns the import hook and the run-time guards on and off."""

from __future__ import annotations

from typing import Literal

from ptoas_check.frontends.runtime.import_hook import ImportHook, Receiver
from ptoas_check.frontends.runtime.reporter import GuardError, Reporter
from ptoas_check.validator.settings import Settings


class Installation:
    """What `install` returns. Leaving a `with` block restores the earlier mode and settings."""

    def __init__(self, wanted: Reporter) -> None:
        self._wanted = wanted

    def __enter__(self) -> Installation:
        return self

    def __exit__(self, *_: object) -> None:
        _STACK.update([other for other in _STACK.installations if other is not self])

    def divert(self, path: str, receive: Receiver) -> None:
        """When the file at `path` is imported, `receive` gets its diagnostics. None is raised."""
        if _STACK.running:
            _STACK.running[0].diverted[path] = receive


class _Stack:
    """The active installations, which share one hook with the latest mode and settings."""

    def __init__(self) -> None:
        self.installations: list[Installation] = []
        self.running: tuple[ImportHook, Reporter] | None = None

    def update(self, installations: list[Installation]) -> None:
        self.installations = installations
        if not installations:
            if self.running:
                self.running[0].stop()
            self.running = None
            return
        wanted = installations[-1]._wanted
        if self.running:
            reporter = self.running[1]
            reporter.mode, reporter.settings = wanted.mode, wanted.settings
        else:
            reporter = Reporter(wanted.mode, wanted.settings)
            self.running = ImportHook(reporter, checks_modules=True), reporter
            self.running[0].start()


_STACK = _Stack()


def install(
    mode: Literal["error", "warn"] = "error", *, settings: Settings | None = None
) -> Installation:
    """Checks each kernel module as it is imported, and each kernel as it is built.

    In `error` mode a fault raises `IllegalKernelError`; in `warn` mode it is a Python warning.
    Without `settings`, each file has those that `ptoas-check` would find for it.
    """
    installation = Installation(Reporter(mode, settings))
    try:
        _STACK.update([*_STACK.installations, installation])
    except GuardError:
        uninstall()  # only the first installation starts the hook
        raise
    return installation


def uninstall() -> None:
    """Undoes every `install`."""
    _STACK.update([])
