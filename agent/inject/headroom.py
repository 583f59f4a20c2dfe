"""Whether a running process's resource limits leave room for Frida and the agent.

Frida aborts its host when it runs out of descriptors, memory or threads.
"""

import math
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hiptrace.agent import procfs
from hiptrace.agent.session.channel import CHANNEL_BYTES
from hiptrace.model.errors import HiptraceError

_MIB = 1 << 20
_THREADS = 16  # Frida's, the agent's, and those that the runtime starts for the agent's streams.
_DESCRIPTORS = 16  # About a dozen during the injection, of which five stay.
_FIRST_DESCRIPTOR = 32  # Frida moves its own up to here.
_ARENAS_BYTES = 768 * _MIB  # glibc reserves 64 MiB of addresses for each thread that calls malloc.
_DATA_BYTES = 192 * _MIB


class _Limit(NamedTuple):
    row: str  # In /proc/PID/limits.
    ulimit: str
    prlimit: str
    needed: Callable[[int], int]
    in_bytes: bool = True


def check_headroom(pid: int) -> None:
    for limit in _LIMITS:
        soft, hard = _limit_of(pid, limit.row)
        if soft == math.inf or soft >= (needed := limit.needed(pid)):
            continue
        has, wants = (f"{n / _MIB:,.0f} MiB" if limit.in_bytes else f"{n:.0f}" for n in (soft, needed))
        # With some to spare, since the process goes on meanwhile. A colon leaves the hard limit as it is.
        option = f"--pid {pid} --{limit.prlimit}={needed + needed // 4}"
        command = f"prlimit {option}:" if hard >= needed + needed // 4 else f"sudo prlimit {option}"
        raise HiptraceError(
            f"process {pid} has a limit on {limit.row} (ulimit {limit.ulimit}) of {has},"
            f" and an attach needs {wants}",
            f"raise it with `{command}`",
        )


def _limit_of(pid: int, row: str) -> tuple[float, float]:
    """The soft and the hard one. Unlike prlimit(2), this file can be read for another user's process."""
    found = re.search(rf"^Max {row} +(\w+) +(\w+)", Path(f"/proc/{pid}/limits").read_text(), re.MULTILINE)
    soft, hard = found.groups() if found else ("", "")
    return int(soft) if soft.isdigit() else math.inf, int(hard) if hard.isdigit() else math.inf


def _descriptors(pid: int) -> int:
    numbers = map(int, os.listdir(f"/proc/{pid}/fd"))
    return _FIRST_DESCRIPTOR + sum(number >= _FIRST_DESCRIPTOR for number in numbers) + _DESCRIPTORS


def _memory(pid: int, in_use: str, extra: int = 0) -> int:
    """Twice what an attach takes, since the program may have been counting on that room itself."""
    stack = _limit_of(pid, "stack size")[0]  # Each new thread gets a stack of this size.
    stacks = _THREADS * (8 * _MIB if stack == math.inf else int(stack))
    return int(procfs.status_of(pid).get(in_use, "0").split()[0]) * 1024 + 2 * (stacks + _DATA_BYTES + extra)


def _threads(pid: int) -> int:
    """The limit counts all threads of the user, and does not bind root."""
    user, count = procfs.status_of(pid)["Uid"].split()[0], _THREADS
    if user == "0":
        return 0
    for other in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):  # It has ended.
            status = procfs.status_of(int(other))
            count += int(status["Threads"]) if status["Uid"].split()[0] == user else 0
    return count


_LIMITS = (
    _Limit("open files", "-n", "nofile", _descriptors, in_bytes=False),
    _Limit("file size", "-f", "fsize", lambda _: CHANNEL_BYTES),
    _Limit("address space", "-v", "as", lambda pid: _memory(pid, "VmSize", _ARENAS_BYTES)),
    _Limit("data size", "-d", "data", lambda pid: _memory(pid, "VmData")),
    _Limit("processes", "-u", "nproc", _threads, in_bytes=False),
)
