"""A line at the foot of the terminal that shows how a recording is going."""

import os
import select
import signal
import termios
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

from hiptrace.model.runs import Progress
from hiptrace.report.wording.layout import counted, size_text

_STDERR = 2
_DELAY_SECONDS, _REDRAW_SECONDS = 1.0, 0.25
_SAVE, _RESTORE = "\x1b7", "\x1b8"  # The cursor, with the colours that the program has set.
_CLEAR = "\x1b[m\x1b[2K"  # The cursor's line, in plain colours.
_TERMINAL_ERRORS = (OSError, termios.error)


class _StatusLine:
    """The program owns the terminal, so its output scrolls in a region that leaves the last row out."""

    def __init__(self) -> None:
        self._rows = self._columns = 0  # The terminal's. There are no rows unless the line is shown.
        self._started = time.monotonic()
        self._due = self._started + _DELAY_SECONDS

    def show(self, progress: Progress) -> None:
        if time.monotonic() < self._due or progress.rank:  # The ranks of a job may share one terminal.
            return
        self._due = time.monotonic() + _REDRAW_SECONDS
        text = _text(progress, int(time.monotonic() - self._started))
        with suppress(*_TERMINAL_ERRORS):
            columns, rows = os.get_terminal_size(_STDERR)
            columns, rows = columns or 80, rows or 24
            if _in_background() or _is_paused():
                return
            if rows < 3 or _is_interactive():
                self.remove()
                return
            if (rows, columns) != (self._rows, self._columns):  # Resizing can reset the scroll region.
                self._rows, self._columns = rows, columns
                # Moving down and up frees the last row if the cursor is on it. Then set the scroll region.
                _write(f"\x1bD\x1bM{_SAVE}\x1b[1;{rows - 1}r{_RESTORE}")
            _write(f"{_SAVE}\x1b[{rows};1H{_CLEAR}{text[: columns - 1]}{_RESTORE}")

    def remove(self) -> None:
        rows, self._rows = self._rows, 0
        if rows:
            with suppress(OSError):
                _write(f"{_SAVE}\x1b[r\x1b[{rows};1H{_CLEAR}{_RESTORE}")

    def suspend(self, *_: object) -> None:
        """On Ctrl-Z, the shell must get its whole terminal back."""
        self.remove()
        signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTSTP)
        signal.signal(signal.SIGTSTP, self.suspend)


def _text(progress: Progress, seconds: int) -> str:
    size = size_text(progress.size)
    if progress.is_closing:
        size += ", closing the run"
    elif progress.is_limited:
        size += ", now only digests and sketches"
    elif progress.limit is not None:
        size += f" of {size_text(progress.limit)}"
    processes = f", {progress.processes} processes" * (progress.processes > 1)
    launches = counted(progress.launches, "launch", "launches")
    return f"hiptrace: {timedelta(seconds=seconds)}, {launches}, {size}{processes}"


def _write(text: str) -> None:
    os.write(_STDERR, text.encode())


def _in_background() -> bool:
    with suppress(OSError):
        return os.tcgetpgrp(_STDERR) not in (0, os.getpgrp())
    return False


def _is_paused() -> bool:
    """As by Ctrl-S. A write would block the thread that passes signals on."""
    return not select.select([], [_STDERR], [], 0)[1]


def _is_interactive() -> bool:
    """A debugger, a pager or a full-screen program reads key by key, and draws where it likes."""
    return not termios.tcgetattr(_STDERR)[3] & termios.ICANON


@contextmanager
def status_line() -> Iterator[Callable[[Progress], None]]:
    """Gives a function that shows the progress, or does nothing without a terminal. For the main thread."""
    if not os.isatty(_STDERR) or os.environ.get("TERM") == "dumb":
        yield lambda _: None
        return
    line, on_suspend = _StatusLine(), signal.getsignal(signal.SIGTSTP)
    if on_suspend is signal.SIG_DFL:  # If it is ignored, it stays so for the program to inherit.
        signal.signal(signal.SIGTSTP, line.suspend)
    try:
        yield line.show
    finally:
        line.remove()
        signal.signal(signal.SIGTSTP, on_suspend)
