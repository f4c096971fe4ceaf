"""Showing how far a long run has come."""

import sys
import time

_QUIET_SECONDS = 1.0
"""A run that ends sooner shows nothing."""
_LOG_SECONDS = 5.0
"""Where a line cannot be rewritten, a new one is printed this often."""


class Display:
    """One line that is rewritten in a terminal or a notebook, and else a log on standard error."""

    def __init__(self) -> None:
        # A notebook shows standard error as a fault.
        in_notebook = "ipykernel" in sys.modules
        self._stream = sys.stdout if in_notebook else sys.stderr
        self._rewrites = in_notebook or (self._stream is not None and self._stream.isatty())
        self._start = self._logged = time.monotonic()
        self._shown = ""

    def __call__(self, progress: str) -> None:
        now = time.monotonic()
        line = f"{now - self._start:.0f} s  {progress}"
        if self._rewrites and now - self._start >= _QUIET_SECONDS and line != self._shown:
            self._write(f"\r{line:{len(self._shown)}}")
            self._shown = line
        elif not self._rewrites and now - self._logged >= _LOG_SECONDS:
            self._write(f"{line}\n")
            self._logged = now

    def close(self) -> None:
        if self._shown:
            self._write(f"\r{'':{len(self._shown)}}\r")

    def _write(self, text: str) -> None:
        try:
            print(text, end="", file=self._stream, flush=True)
        except OSError:
            # A reader that has gone away is no reason to lose the run.
            pass
