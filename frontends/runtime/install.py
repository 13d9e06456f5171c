"""Turns the import hook and the run-time guards on and off."""

from typing import Literal

from ptoas_check.frontends.runtime.import_hook import ImportHook, Receiver
from ptoas_check.frontends.runtime.reporter import Reporter
from ptoas_check.validator.settings import Settings


class Installation:
    """The result of `install`. Leaving a `with` block restores the earlier mode and settings."""

    def __init__(self, wanted: Reporter) -> None:
        self._choices = wanted.mode, wanted.settings
        self._hook: ImportHook = _ACTIVE[0]._hook if _ACTIVE else ImportHook(wanted)
        self._hook.reporter.mode, self._hook.reporter.settings = self._choices
        _ACTIVE.append(self)

    def __enter__(self) -> "Installation":
        return self

    def __exit__(self, *_: object) -> None:
        if self in _ACTIVE:
            _ACTIVE.remove(self)
        if _ACTIVE:
            self._hook.reporter.mode, self._hook.reporter.settings = _ACTIVE[-1]._choices
        else:
            self._hook.stop()

    def divert(self, path: str, receive: Receiver) -> None:
        """When the file at `path` is imported, `receive` gets its diagnostics. None is raised."""
        self._hook.diverted[path] = receive


#: The installations in force, which share one hook with the mode and settings of the latest.
_ACTIVE: list[Installation] = []


def install(
    mode: Literal["error", "warn"] = "error", *, settings: Settings | None = None
) -> Installation:
    """Checks each kernel module as it is imported, and each kernel as it is built.

    In `error` mode a fault raises `IllegalKernelError`; in `warn` mode it is a Python warning.
    Without `settings`, each file has those that `ptoas-check` would find for it.
    """
    return Installation(Reporter(mode, settings))


def uninstall() -> None:
    """Undoes every `install`."""
    while _ACTIVE:
        _ACTIVE[-1].__exit__()
