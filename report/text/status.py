"""A line at the foot of the terminal that shows how a recording is going."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_STDERR = 2
_DELAY_SECONDS, _REDRAW_SECONDS = 1.0, 0.25
_SAVE, _RESTORE, _CLEAR = "\x1b7", "\x1b8", "\x1b[2K"  # Save and restore the cursor; clear its line.
_Progress = tuple[int, int, int]  # The launches, bytes and processes so far, as in the recorder's Progress.


class _StatusLine:
    """The program owns the terminal, so its output scrolls in a region that leaves the last row out."""

    def __init__(self) -> None:
        self._rows = 0
        self._due = time.monotonic() + _DELAY_SECONDS

    def show(self, progress: _Progress) -> None:
        if time.monotonic() < self._due:
            return
        self._due = time.monotonic() + _REDRAW_SECONDS
        launches, size, processes = progress
        text = f"hiptrace: {launches:,} launches, {size / 2**20:,.1f} MiB" + f", {processes} processes" * (
            processes > 1
        )
        with suppress(OSError):
            columns, rows = os.get_terminal_size(_STDERR)
            columns, rows = columns or 80, rows or 24
            if rows < 3 or _in_background():
                return
            if rows != self._rows:
                self._rows = rows
                # Moving down and up frees the last row if the cursor is on it. Then set the scroll region.
                _write(f"\x1bD\x1bM{_SAVE}\x1b[1;{rows - 1}r{_RESTORE}")
            _write(f"{_SAVE}\x1b[{rows};1H{_CLEAR}{text[: columns - 1]}{_RESTORE}")

    def remove(self) -> None:
        if self._rows:
            with suppress(OSError):
                _write(f"{_SAVE}\x1b[r\x1b[{self._rows};1H{_CLEAR}{_RESTORE}")


def _write(text: str) -> None:
    os.write(_STDERR, text.encode())


def _in_background() -> bool:
    with suppress(OSError):
        return os.tcgetpgrp(_STDERR) not in (0, os.getpgrp())
    return False


@contextmanager
def status_line() -> Iterator[Callable[[_Progress], None]]:
    """Gives a function that shows the progress, or that does nothing if stderr is no terminal."""
    if not os.isatty(_STDERR) or os.environ.get("TERM") == "dumb":
        yield lambda _: None
        return
    line = _StatusLine()
    try:
        yield line.show
    finally:
        line.remove()
