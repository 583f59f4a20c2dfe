"""Whether a process's resource limits leave room for recording.

Python, ZeroMQ and Frida each hang or abort when they run into a limit, so the limits are read beforehand.
"""

import os
import re
import resource
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hiptrace.agent import procfs
from hiptrace.model.errors import HiptraceError

_KIB, _MIB = 1 << 10, 1 << 20
_LEAST_STACK = 512 * _KIB
_USUAL_STACK = 8 * _MIB


class Room(NamedTuple):
    """What must be free. The figures are those measured, with a margin; threads' stacks come on top."""

    files: int
    threads: int
    addresses: int
    data: int
    file_size: int = 0


# For each of hiptrace's own processes, and threads for all together. Frida alone reserves 2.2 GiB of
# addresses. Its agent and each channel are files in memory, of some 33 MiB.
FOR_RECORDER = Room(files=56, threads=56, addresses=3072 * _MIB, data=512 * _MIB, file_size=48 * _MIB)
FOR_AGENT = Room(files=32, threads=16, addresses=2048 * _MIB, data=256 * _MIB)
# With more to spare, since a running program may be counting on that room itself.
FOR_ATTACH = Room(files=48, threads=16, addresses=2048 * _MIB, data=512 * _MIB, file_size=48 * _MIB)
FOR_CHANNEL = Room(files=2, threads=0, addresses=48 * _MIB, data=0, file_size=48 * _MIB)
FOR_RELAY = Room(files=16, threads=4, addresses=384 * _MIB, data=64 * _MIB)


class _Limit(NamedTuple):
    resource: int
    option: str  # Of `ulimit`.
    name: str  # For `prlimit`.
    row: str  # In /proc/PID/limits.
    in_bytes: bool = True

    def show(self, amount: int) -> str:
        if not self.in_bytes:
            return str(amount)
        return f"{amount // _MIB} MiB" if amount >= _MIB else f"{amount // _KIB} KiB"

    def command(self, amount: int) -> str:
        """Sizes are in KiB, except that some shells count a file's in blocks of 512 bytes."""
        unit = 512 if self.option == "-f" else _KIB if self.in_bytes else 1
        return f"ulimit {self.option} {amount // unit}"


_FILES = _Limit(resource.RLIMIT_NOFILE, "-n", "nofile", "open files", in_bytes=False)
_THREADS = _Limit(resource.RLIMIT_NPROC, "-u", "nproc", "processes", in_bytes=False)
_ADDRESSES = _Limit(resource.RLIMIT_AS, "-v", "as", "address space")
_DATA = _Limit(resource.RLIMIT_DATA, "-d", "data", "data size")
_FILE_SIZE = _Limit(resource.RLIMIT_FSIZE, "-f", "fsize", "file size")
_STACK = _Limit(resource.RLIMIT_STACK, "-s", "stack", "stack size")


def shortage(pid: int, room: Room) -> HiptraceError | None:
    """With the fix for the next time that the process is started."""
    if (stack := _soft(pid, _STACK)) and stack > os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"):
        return HiptraceError(
            "the limit on stack size gives each thread more memory than this machine has",
            "lower it with `ulimit -s 8192`",
        )
    if not (low := _first_too_low(pid, room)):
        return None
    return HiptraceError(
        f"the limit on {low.limit.row}, {low.limit.show(low.soft)}, is too low for recording",
        f"raise it with `{low.limit.command(low.advised)}`"
        + " where it was set, since it is a hard limit" * low.is_hard,
    )


def require_room_to_attach(pid: int) -> None:
    low = _first_too_low(pid, FOR_ATTACH)
    # Threads take the size of their stacks from the limit that the process started with.
    if low and low.limit is not _STACK:
        command = f"prlimit --pid {pid} --{low.limit.name}={low.advised}"  # A colon keeps the hard limit.
        raise HiptraceError(
            f"process {pid} has a limit on {low.limit.row} (ulimit {low.limit.option}) of"
            f" {low.limit.show(low.soft)}, which is too low for an attach",
            f"raise it with `sudo {command}`" if low.is_hard else f"raise it with `{command}:`",
        )
    if obstacle := shortage(pid, FOR_ATTACH):
        raise HiptraceError(f"in process {pid}, {obstacle}, and start it again")


def require_room() -> None:
    if obstacle := shortage(os.getpid(), FOR_RECORDER):
        raise obstacle


def raise_soft_limits() -> None:
    """Only for a process of hiptrace's that will start no program, which would inherit them."""
    for limit in (_FILES, _THREADS, _ADDRESSES, _DATA, _FILE_SIZE):
        with suppress(OSError, ValueError):
            resource.setrlimit(limit.resource, (resource.getrlimit(limit.resource)[1],) * 2)


class _TooLow(NamedTuple):
    limit: _Limit
    soft: int
    advised: int
    is_hard: bool  # Whether the hard limit is too low as well.


def _first_too_low(pid: int, room: Room) -> _TooLow | None:
    for limit, needed in _needs(pid, room):
        soft, hard = _soft_and_hard(pid, limit)
        if soft is not None and soft < needed:
            advised = 1 << (needed - 1).bit_length()  # Rounded up, so that it holds when more is in use.
            return _TooLow(limit, soft, advised, hard is not None and hard < advised)
    return None


def _soft_and_hard(pid: int, limit: _Limit) -> list[int | None]:
    """None is no limit. Unlike prlimit(2), this file can be read for another user's process."""
    found = re.search(
        rf"^Max {limit.row} +(\w+) +(\w+)", Path(f"/proc/{pid}/limits").read_text(), re.MULTILINE
    )
    return [int(word) if word.isdigit() else None for word in (found.groups() if found else ("", ""))]


def _soft(pid: int, limit: _Limit) -> int | None:
    return _soft_and_hard(pid, limit)[0]


def _needs(pid: int, room: Room) -> Iterator[tuple[_Limit, int]]:
    """The least that each limit must be."""
    yield _STACK, _LEAST_STACK
    yield _FILE_SIZE, room.file_size
    yield _FILES, len(os.listdir(f"/proc/{pid}/fd")) + room.files
    status = procfs.status_of(pid)
    stacks = min(room.threads, FOR_AGENT.threads) * (_soft(pid, _STACK) or _USUAL_STACK)
    for limit, used, more in ((_ADDRESSES, "VmSize", room.addresses), (_DATA, "VmData", room.data)):
        yield limit, int(status.get(used, "0").split()[0]) * _KIB + more + stacks
    user, most = status["Uid"].split()[0], _soft(pid, _THREADS)
    # Root is exempt. Counting a user's threads is slow, and needless if all on the machine would fit.
    if user != "0" and most is not None and most < _threads_on_machine() + room.threads:
        yield _THREADS, _threads_of_user(user) + room.threads


def _threads_on_machine() -> int:
    return int(Path("/proc/loadavg").read_text().split()[3].partition("/")[2])


def _threads_of_user(user: str) -> int:
    count = 0
    for pid in procfs.all_processes():
        with suppress(OSError):
            status = procfs.status_of(pid)
            count += int(status["Threads"]) if status["Uid"].split()[0] == user else 0
    return count
