"""Shows on a terminal how far a long check has come."""

import sys
import time

_REFRESH_SECONDS = 0.2


class Progress:
    """A count on standard error. It first appears after a moment, so a quick check has none."""

    def __init__(self, total: int) -> None:
        self._total, self._shown, self._shown_at = total, "", time.monotonic()

    def show(self, done: int) -> None:
        if time.monotonic() - self._shown_at > _REFRESH_SECONDS and sys.stderr.isatty():
            self._shown, self._shown_at = f"checked {done} of {self._total} files", time.monotonic()
            print(self._shown, end="\r", file=sys.stderr, flush=True)

    def close(self) -> None:
        """Clears the count, to make way for other output. `show` may bring it back."""
        if self._shown:
            print(" " * len(self._shown), end="\r", file=sys.stderr, flush=True)
            self._shown = ""
