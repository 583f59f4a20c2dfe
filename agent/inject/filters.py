"""Whether a running process's seccomp filters let Frida and the agent work.

Trying would kill it. So its own filters are read, and run here on each system call that would be made. Those
that we are under too cannot be read, but a child of ours can try them.
"""

import ctypes
import errno
import operator
import os
import struct
import subprocess
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from hiptrace.agent import procfs
from hiptrace.agent.inject.freezing import stopped
from hiptrace.agent.inject.system_calls import DISPENSABLE, ESSENTIAL, is_in_timed_wait
from hiptrace.model.errors import HiptraceError
from hiptrace.model.libraries import module_command

_PTRACE_SECCOMP_GET_FILTER = 0x420C
_CAP_SYS_ADMIN = 21
_MAX_INSTRUCTIONS = 4096
_INSTRUCTION = struct.Struct("=HBBI")  # Classic BPF: code, jump if true, jump if false, constant.
_LOAD, _LOAD_X, _STORE, _STORE_X, _ARITHMETIC, _JUMP, _RETURN = range(7)
_ACTION_MASK, _KILL, _ERRNO, _LOG, _ALLOW = 0xFFFF0000, 0, 0x50000, 0x7FFC0000, 0x7FFF0000
_OPERATIONS: dict[int, Callable[[int, int], int]] = {
    0x00: operator.add,
    0x10: operator.sub,
    0x20: operator.mul,
    0x30: operator.floordiv,
    0x40: operator.or_,
    0x50: operator.and_,
    0x60: lambda a, b: a << (b & 31),
    0x70: lambda a, b: a >> (b & 31),
    0x80: lambda a, _: -a,
    0xA0: operator.xor,
}
_TESTS: dict[int, Callable[[int, int], object]] = {
    0x10: operator.eq,
    0x20: operator.gt,
    0x30: operator.ge,
    0x40: operator.and_,
}
_libc = ctypes.CDLL(None)


def check_shared_filters(pid: int) -> None:
    if not _shared_filter_count(pid):
        return
    probe = subprocess.run(
        module_command("hiptrace.agent.inject.filter_probe"), capture_output=True, text=True, check=False
    )
    essential = {call.name for call in ESSENTIAL}
    outcomes = (line.partition(" ") for line in probe.stdout.splitlines())
    _refuse_for(
        pid,
        {
            name
            for name, _, error in outcomes
            if not error or (name in essential and int(error) != errno.ENOSYS)
        },
    )


def check_own_filters(pid: int) -> None:
    """Each thread has filters of its own. Frida may borrow any thread, and the agent runs on all."""
    shared, forbidden_by = _shared_filter_count(pid), cache(_forbidden_by)
    # Reading stops the thread. So those that a filter could kill for that come last, when it is likely known.
    for thread in sorted(procfs.threads_of(pid), key=partial(is_in_timed_wait, pid)):
        with suppress(FileNotFoundError, ProcessLookupError):  # It has ended.
            if _filter_count(thread) > shared:
                _refuse_for(pid, {name for each in _programs_of(pid, thread) for name in forbidden_by(each)})


def _refuse_for(pid: int, forbidden: set[str]) -> None:
    if names := ", ".join(sorted(forbidden)):
        raise HiptraceError(
            f"a seccomp filter of process {pid} forbids {names}, which an attach needs",
            "allow that in the filter, or run the program without it",
        )


def _filter_count(thread: int) -> int:
    status = procfs.status_of(thread)
    # Linux tells the count from 5.9 on, and gives 0 for strict mode.
    return max(int(status.get("Seccomp_filters", 0)), status.get("Seccomp", "0") != "0")


def _shared_filter_count(pid: int) -> int:
    """How many filters it has in common with us, as in one container."""
    ours = _ancestors_of(os.getpid())
    # What `docker exec` starts has no parent in the container, but gets the filter of its first process.
    common = next((ancestor for ancestor in _ancestors_of(pid) if ancestor in ours), 1)
    with suppress(OSError):  # /proc may hide other users' processes.
        # With the host's PIDs, that ancestor is outside the container, and has no filter.
        if _mounts_of(pid) == _mounts_of(os.getpid()) != _mounts_of(common):
            common = pid
        return min(_filter_count(common), _filter_count(os.getpid()))
    return _filter_count(os.getpid())


def _mounts_of(pid: int) -> str:
    """Tells mount namespaces apart. Unlike the namespace itself, anyone may read it."""
    return Path(f"/proc/{pid}/mountinfo").read_text(errors="replace").partition(" ")[0]


def _ancestors_of(pid: int) -> list[int]:
    fields = procfs.stat_of(pid)
    parent = int(fields[1]) if fields else 0
    return [parent, *_ancestors_of(parent)] if parent else []


def _programs_of(pid: int, thread: int) -> set[bytes]:
    programs: list[bytes] = []
    buffer = ctypes.create_string_buffer(_MAX_INSTRUCTIONS * _INSTRUCTION.size)
    if _may_read_filters():
        with stopped(thread):
            read = partial(_libc.ptrace, _PTRACE_SECCOMP_GET_FILTER, thread)
            while (length := read(ctypes.c_long(len(programs)), buffer)) > 0:
                programs.append(buffer.raw[: length * _INSTRUCTION.size])
    if len(programs) < _filter_count(thread):
        raise HiptraceError(
            f"process {pid} has a seccomp filter that could kill it in an attach,"
            " and only root outside any filter can read it",
            'run `sudo env "PATH=$PATH" hiptrace attach ...` on the host, or the program without the filter',
        )
    return set(programs)


def _may_read_filters() -> bool:
    return procfs.has_capability(_CAP_SYS_ADMIN) and not _filter_count(os.getpid())


def _forbidden_by(program: bytes) -> list[str]:
    return [
        call.name
        for calls, harmless in ((ESSENTIAL, (_ALLOW, _LOG)), (DISPENSABLE, (_ALLOW, _LOG, _ERRNO)))
        for call in calls
        if call.number is not None
        and _run_filter(program, call.as_seccomp_data()) & _ACTION_MASK not in harmless
    ]


def _run_filter(program: bytes, data: bytes) -> int:
    """The filter's verdict on one call. The kernel has checked that the program is valid, and ends."""
    a = x = position = 0
    scratch = [0] * 16
    while True:
        code, if_true, if_false, k = _INSTRUCTION.unpack_from(program, position * _INSTRUCTION.size)
        kind, operation, operand = code & 7, code & 0xF0, x if code & 8 else k
        position += 1
        if kind in (_LOAD, _LOAD_X):
            if operation == 0x20:
                (value,) = struct.unpack_from("=I", data, k)
            else:
                value = scratch[k] if operation == 0x60 else len(data) if operation == 0x80 else k
            a, x = (value, x) if kind == _LOAD else (a, value)
        elif kind in (_STORE, _STORE_X):
            scratch[k] = a if kind == _STORE else x
        elif kind == _ARITHMETIC:
            if operation == 0x30 and not operand:
                return _KILL
            a = _OPERATIONS[operation](a, operand) & 0xFFFFFFFF
        elif kind == _JUMP:
            position += k if not operation else if_true if _TESTS[operation](a, operand) else if_false
        elif kind == _RETURN:
            return int(a if operation else k)
        else:  # A move from one register to the other.
            a = x = x if operation else a
