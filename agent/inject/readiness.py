"""Waits until Frida can enter a running process.

Frida borrows a thread wherever it stands, and calls the loader and malloc on it. A thread that was in
either hangs, so the process must have stopped loading libraries, and the thread must be an idle one.
"""

import os
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from hiptrace.agent import procfs
from hiptrace.agent.inject.exclusion import check_not_under_record
from hiptrace.agent.inject.filters import check_own_filters
from hiptrace.agent.inject.limits import require_room_to_attach
from hiptrace.agent.inject.loader import Loader
from hiptrace.model.errors import HiptraceError

_QUIET_SECONDS = 0.5
_PATIENCE_SECONDS = 30
_IDLE_SHARE = 0.03  # Of a processor.
_KERNEL_WORKER = 0x10 | 0x4000  # PF_IO_WORKER, PF_USER_WORKER: threads that never run the program's code.


class _Activity(NamedTuple):
    asleep: bool = False
    seconds: float = 0
    naps: int = 0  # How often it has gone to sleep.


def wait_for_thread_to_lend(pid: int, interrupted: Callable[[], bool]) -> int:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    loader = Loader(pid)
    while True:
        before = _activities(pid)
        if not _loader_stays_quiet(pid, loader):
            obstacle = "keeps loading libraries"
        elif thread := _idlest(pid, before, _activities(pid)):
            # Once more, since a process that is starting up may have confined itself during the wait.
            check_not_under_record(pid)
            require_room_to_attach(pid)
            check_own_filters(pid)
            return thread
        else:
            obstacle = "has no idle thread"
        if interrupted() or time.monotonic() > deadline:
            raise HiptraceError(
                f"process {pid} {obstacle}, and attaching now could kill it",
                "try again once it has started up, or run it under `hiptrace record`",
            )


def _activities(pid: int) -> dict[int, _Activity]:
    activities = {}
    for thread in procfs.threads_of(pid):
        with suppress(OSError, IndexError):  # It has ended.
            fields = procfs.stat_of(pid, thread)
            if not int(fields[6]) & _KERNEL_WORKER:
                seconds = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
                naps = int(procfs.status_of(thread).get("voluntary_ctxt_switches", 0))
                activities[thread] = _Activity(fields[0] == "S", seconds, naps)
    return activities


def _idlest(pid: int, before: dict[int, _Activity], after: dict[int, _Activity]) -> int | None:
    """The sleeping thread that ran least between the two looks.

    The main thread loses a tie, since it is the likeliest to wake.
    """
    ranked = sorted(
        (now.seconds - before[thread].seconds, now.naps - before[thread].naps, thread == pid, thread)
        for thread, now in after.items()
        if now.asleep and thread in before
    )
    return ranked[0][-1] if ranked and ranked[0][0] < _IDLE_SHARE * _QUIET_SECONDS else None


def _loader_stays_quiet(pid: int, loader: Loader) -> bool:
    end, libraries = time.monotonic() + _QUIET_SECONDS, procfs.libraries_of(pid)
    while time.monotonic() < end:
        time.sleep(0.005)
        # The map stands still while a library's constructor runs, but the loader's lock is held.
        if procfs.libraries_of(pid) != libraries or loader.is_busy():
            return False
    return True
