"""The system calls that Frida and the agent make in a process, as seen in a trace of an attach."""

import os
import platform
import signal
import socket
import struct
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_IS_X86 = platform.machine() == "x86_64"
_AUDIT_ARCH = 0xC000003E if _IS_X86 else 0xC00000B7
_ANY = 200  # Stands for an address, a size or one of our descriptors.
_THREAD_FLAGS, _F_DUPFD_CLOEXEC, _PROCMAP_QUERY, _READ_WRITE_EXECUTE = 0x3D0F00, 1030, 0xC0686611, 7
_STREAM = socket.SOCK_STREAM | socket.SOCK_CLOEXEC

_TIMED_WAITS, _FUTEX = ((7, 35, 219, 230), 202) if _IS_X86 else ((101, 115, 128), 98)


def is_in_timed_wait(pid: int, thread: int) -> bool:
    """If so, stopping it makes it call restart_syscall."""
    with suppress(OSError, ValueError):  # It has ended, or is running.
        number, *arguments = Path(f"/proc/{pid}/task/{thread}/syscall").read_text().split()
        return int(number) in _TIMED_WAITS or (int(number) == _FUTEX and arguments[3] != "0x0")
    return False


class SystemCall(NamedTuple):
    name: str
    x86_64: int
    aarch64: int | None
    arguments: tuple[int, ...] = ()  # The first few, where filters are known to look at them.

    @property
    def number(self) -> int | None:
        return self.x86_64 if _IS_X86 else self.aarch64

    @property
    def all_arguments(self) -> tuple[int, ...]:
        return (*self.arguments, *[_ANY] * 6)[:6]

    def as_seccomp_data(self) -> bytes:
        return struct.pack("=iIQ6Q", self.number, _AUDIT_ARCH, _ANY, *self.all_arguments)


ESSENTIAL = (
    SystemCall("clock_nanosleep", 230, 115, (0, 0)),
    SystemCall("clone", 56, 220, (_THREAD_FLAGS,)),
    SystemCall("close", 3, 57),
    SystemCall("connect", 42, 203),
    SystemCall("eventfd2", 290, 19, (0, 0x80800)),
    SystemCall("exit", 60, 93),
    SystemCall("fcntl", 72, 25, (_ANY, _F_DUPFD_CLOEXEC)),
    SystemCall("fstat", 5, 80),
    SystemCall("ftruncate", 77, 46),
    SystemCall("futex", 202, 98, (_ANY, 1)),
    SystemCall("getegid", 108, 177),
    SystemCall("geteuid", 107, 175),
    SystemCall("getpeername", 52, 205),
    SystemCall("getpid", 39, 172),
    SystemCall("getsockname", 51, 204),
    SystemCall("getsockopt", 55, 209, (_ANY, 1, 3)),
    SystemCall("gettid", 186, 178),
    SystemCall("memfd_create", 319, 279, (_ANY, 1)),
    SystemCall("mmap", 9, 222, (0, _ANY, _READ_WRITE_EXECUTE, 0x22)),
    SystemCall("mprotect", 10, 226, (_ANY, _ANY, _READ_WRITE_EXECUTE)),
    SystemCall("munmap", 11, 215),
    SystemCall("newfstatat", 262, 79),
    SystemCall("openat", 257, 56, (_ANY, _ANY, os.O_CLOEXEC)),
    SystemCall("pipe2", 293, 59, (_ANY, 0)),
    SystemCall("poll", 7, None),
    SystemCall("ppoll", 271, 73),
    SystemCall("pread64", 17, 67),
    SystemCall("prlimit64", 302, 261, (0, 1, 0)),
    SystemCall("process_vm_readv", 310, 270),
    SystemCall("read", 0, 63),
    SystemCall("recvfrom", 45, 207),
    SystemCall("recvmsg", 47, 212),
    SystemCall("restart_syscall", 219, 128),
    SystemCall("rt_sigaction", 13, 134, (signal.SIGPIPE,)),
    SystemCall("rt_sigprocmask", 14, 135, (0,)),
    SystemCall("sendmsg", 46, 211),
    SystemCall("sendto", 44, 206),
    SystemCall("socket", 41, 198, (socket.AF_UNIX, _STREAM, 0)),
    SystemCall("socketpair", 53, 199, (socket.AF_UNIX, _STREAM, 0)),
    SystemCall("uname", 63, 160),
    SystemCall("write", 1, 64),
)
# These may fail, as long as they return.
DISPENSABLE = (
    SystemCall("access", 21, None),
    SystemCall("brk", 12, 214),
    SystemCall("clone3", 435, 435),
    SystemCall("dup3", 292, 24),
    SystemCall("getrandom", 318, 278),
    SystemCall("ioctl", 16, 29, (_ANY, _PROCMAP_QUERY)),
    SystemCall("kill", 62, 129, (_ANY, 0)),
    SystemCall("madvise", 28, 233, (_ANY, _ANY, 4)),
    SystemCall("mremap", 25, 216),
    SystemCall("msync", 26, 227),
    SystemCall("prctl", 157, 167, (3,)),
    SystemCall("pwrite64", 18, 68),
    SystemCall("rseq", 334, 293),
    SystemCall("sched_getaffinity", 204, 123),
    SystemCall("sched_yield", 24, 124),
    SystemCall("set_robust_list", 273, 99),
    SystemCall("setsockopt", 54, 208, (_ANY, 6, 1)),
    SystemCall("sigaltstack", 131, 132),
)
