"""Shows on a terminal how far a long check has come."""

from __future__ import annotations

import sys
import time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import rich.progress

_REFRESH_SECONDS = 0.2


class Progress:
    """A bar on standard error. It first appears after a moment, so a quick check never loads it."""

    def __init__(self, total: int) -> None:
        self._total = total
        self._done = 0
        self._is_wanted = sys.stderr.isatty()
        self._shown_at = time.monotonic()
        self._bar: rich.progress.Progress | None = None

    def advance(self) -> None:
        self._done += 1
        if self._is_wanted and time.monotonic() - self._shown_at > _REFRESH_SECONDS:
            self._shown_at = time.monotonic()
            bar = self._bar = self._bar or self._new_bar()
            bar.update(bar.task_ids[0], completed=self._done, refresh=True)
            bar.start()

    def hide(self) -> None:
        """Clears the bar until it next advances, to make way for other output."""
        if self._bar:
            self._bar.stop()
            self._bar = None

    def _new_bar(self) -> rich.progress.Progress:
        from rich.console import Console
        from rich.progress import BarColumn, Progress

        bar = Progress(
            BarColumn(),
            "checked {task.completed} of {task.total} files",
            console=Console(stderr=True),
            auto_refresh=False,  # a thread would not mix with forked workers
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        bar.add_task("", total=self._total)
        return bar
