"""How large a run's file may grow before it stops taking values."""

import time

from hiptrace.model.options import DEFAULT_MAX_SIZE

_SMALL_DISK_BYTES = 1 << 30
_BUSY_SECONDS = 1.0
_UNITS = ((1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB"))


class SizeLimit:
    """One for all the processes in a file.

    The default is for the whole run, so the ranks of a job, which each write a file, share it. It follows the
    disk, which the program and other recordings may be filling too.
    """

    def __init__(self, given: int | None, ranks: int) -> None:
        self._given, self._ranks = given, ranks
        self.size = 0  # Of the file, as the collector last told it.
        self._capacity: int | None = None
        self._busy: dict[int, float] = {}  # When each process last sent rows.

    def note(self, size: int, capacity: int) -> None:
        """Takes in a reply of the collector's."""
        self.size, self._capacity = max(self.size, size), capacity

    @property
    def limit(self) -> int:
        if self._given is not None:
            return self._given
        if self._capacity is None:
            return DEFAULT_MAX_SIZE // self._ranks
        # On a disk that is nearly full, SQLite's log needs most of the room.
        halves = self._capacity if self._capacity > _SMALL_DISK_BYTES else self._capacity // 4
        # Each of n files ends at 1/(n + 1) of what the others leave it, so together they take half.
        return min(DEFAULT_MAX_SIZE // self._ranks, halves // (self._ranks + 1))

    @property
    def room(self) -> int:
        return max(self.limit - self.size, 0)

    def note_busy(self, process: int) -> None:
        self._busy[process] = time.monotonic()

    def share_of(self, process: int) -> int:
        """What it may send before it hears from us again, while the other busy processes send as much."""
        long_ago = time.monotonic() - _BUSY_SECONDS
        self._busy = busy = {each: sent for each, sent in self._busy.copy().items() if sent > long_ago}
        return self.room // len({process, *busy})

    def warning(self, launch: int) -> str:
        unit, name = next((each for each in _UNITS if self.limit >= each[0]), _UNITS[-1])
        size = f"{round(self.limit / unit, 1):g} {name}"
        when = f"at launch {launch:,}" if launch else "before its first launch"
        origin = "--max-size"
        if self._given is None:
            origin = "the default --max-size"
            origin += " for this disk" * (self.limit < DEFAULT_MAX_SIZE // self._ranks)
            origin += f", shared by {self._ranks:,} ranks" * (self._ranks > 1)
        return (
            f"{when} the run reached {size} ({origin}), and goes on with digests and sketches;"
            " for later values, choose them with --launches or --kernel, or raise --max-size"
        )
