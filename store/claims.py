"""Marks a run's file as being recorded or replaced, so that a second recording of that name is refused."""

import fcntl
import os
import struct
from pathlib import Path

from hiptrace.model.errors import HiptraceError

_FLOCK = struct.Struct("hhqqi4x")
# Closing any descriptor of a file drops all of SQLite's locks on it in this process. So a daemon must not
# even open a file that it is writing to see whether it is claimed.
_claimed_here: set[tuple[int, int]] = set()


class Claim:
    """It ends with `release`, or with this process."""

    def __init__(self, path: Path) -> None:
        busy = HiptraceError(
            f"{path} is being recorded", "wait for that to end, or choose another name with -o"
        )
        if _identity(path.stat()) in _claimed_here:
            raise busy
        self._file = open(path, "rb", buffering=0)  # noqa: SIM115
        self._identity = _identity(os.fstat(self._file.fileno()))
        # The last holder may have put another file there before it let go.
        if not self._lock_alone() or self._identity != _identity(path.stat()):
            self._file.close()
            raise busy
        _claimed_here.add(self._identity)

    def release(self) -> None:
        if not self._file.closed:
            _claimed_here.discard(self._identity)
            self._control(fcntl.F_OFD_SETLK, fcntl.F_UNLCK)  # A forked child may still have the descriptor.
            self._file.close()

    def _lock_alone(self) -> bool:
        """Takes a read lock, which even a read-only run allows, and then asks whether another has one too."""
        self._control(fcntl.F_OFD_SETLK, fcntl.F_RDLCK)
        return self._control(fcntl.F_OFD_GETLK, fcntl.F_WRLCK) == fcntl.F_UNLCK

    def _control(self, command: int, kind: int) -> int:
        """Covers only the first byte. On NFS, `flock` would also lock the bytes that SQLite locks."""
        answer = fcntl.fcntl(self._file, command, _FLOCK.pack(kind, os.SEEK_SET, 0, 1, 0))
        return int(_FLOCK.unpack(answer)[0])


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino
