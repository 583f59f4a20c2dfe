"""Holds a process's threads still while hooks are placed. One inside the patched bytes would crash."""

import os
import struct
import time
from bisect import bisect_left
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from pathlib import Path

from hiptrace.agent import procfs
from hiptrace.agent.inject.loader import Loader
from hiptrace.agent.inject.ptrace import Request, ptrace
from hiptrace.model.errors import HiptraceError

_ALL_CHILDREN = 0x40000000  # __WALL: waitpid reports threads too.
_PATCH_BYTES = 32  # The jump, and the rest of the last instruction that it covers.
_STACK_WORDS = 8  # Searched for a return address into a patch.
_PATIENCE_SECONDS = 30
_WORK_SECONDS = 5


def run_frozen(pid: int, spared: set[int], patch_sites: list[int], work: Callable[[], None]) -> None:
    """Calls `work` while all threads but the `spared` stand clear of the loader and the sorted sites."""
    loader, deadline = Loader(pid), time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        frozen: dict[int, int] = {}
        with ThreadPoolExecutor(1) as worker:
            try:
                while running := procfs.threads_of(pid) - spared - set(frozen):
                    frozen |= {thread: _stop(thread) for thread in running}
                if loader.is_busy() or any(_is_in_the_way(pid, thread, patch_sites) for thread in frozen):
                    continue
                # Should the work need a lock that a stopped thread holds, the process must not hang.
                done = worker.submit(work)
                wait([done], _WORK_SECONDS)
            finally:
                for thread, held_signal in frozen.items():
                    ptrace(Request.DETACH, thread, held_signal)
                time.sleep(0.002)
            return done.result()
    raise HiptraceError(
        f"the threads of process {pid} never left the loader and the code to be hooked", "try again"
    )


@contextmanager
def stopped(thread: int) -> Iterator[None]:
    held_signal = _stop(thread)
    try:
        yield
    finally:
        ptrace(Request.DETACH, thread, held_signal)


def _stop(thread: int) -> int:
    """Returns the signal that the thread was about to take, which it must get on its release, or 0."""
    if error := ptrace(Request.SEIZE, thread):
        if os.path.exists(f"/proc/{thread}") and procfs.status_of(thread)["State"][0] not in "ZX":
            raise PermissionError(error, os.strerror(error))
        return 0
    ptrace(Request.INTERRUPT, thread)
    status = os.waitpid(thread, _ALL_CHILDREN)[1]
    return os.WSTOPSIG(status) if os.WIFSTOPPED(status) and status >> 16 == 0 else 0


def _is_in_the_way(pid: int, thread: int, sites: list[int]) -> bool:
    def within_patch(address: int) -> bool:
        index = bisect_left(sites, address)
        return index > 0 and address - sites[index - 1] < _PATCH_BYTES

    with suppress(FileNotFoundError, ProcessLookupError):
        *call, stack, place = Path(f"/proc/{pid}/task/{thread}/syscall").read_text().split()
        if within_patch(int(place, 16)):
            return True
        # Outside a system call, it may be in a function that was called from those bytes and returns to them.
        if call == ["-1"] and int(stack, 16):
            with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
                top = os.pread(memory.fileno(), 8 * _STACK_WORDS, int(stack, 16))
            return any(within_patch(word) for (word,) in struct.iter_unpack("Q", top))
    return False
