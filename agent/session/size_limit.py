"""How large a run's file may grow before it stops taking values."""

from hiptrace.model.options import DEFAULT_MAX_SIZE

_SMALL_DISK_BYTES = 1 << 30


class SizeLimit:
    """One for all the processes in a file.

    The default is for the whole run, so the ranks of a job, which each write a file, share it. It follows the
    disk, which the program and other recordings may be filling too.
    """

    def __init__(self, given: int | None, ranks: int) -> None:
        self._given, self._ranks = given, ranks
        self.size = 0  # Of the file, as the collector last told it.
        self._capacity: int | None = None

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

    def warning(self, launch: int) -> str:
        size = f"{self.limit / 2**30:.3g} GiB" if self.limit >= 1 << 30 else f"{self.limit / 2**20:.4g} MiB"
        origin = "--max-size"
        if self._given is None:
            origin = "the default --max-size"
            origin += " for this disk" * (self.limit < DEFAULT_MAX_SIZE // self._ranks)
            origin += f", shared by {self._ranks:,} ranks" * (self._ranks > 1)
        return (
            f"at launch {launch:,} the run reached {size} ({origin}), and goes on with digests and sketches;"
            " for later values, choose them with --launches or --kernel, or raise --max-size"
        )
