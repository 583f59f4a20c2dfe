"""The recorder's end of the memory that it shares with an agent. native/wire/channel.h has the other."""

import ctypes
import fcntl
import mmap
import os
import platform
import struct
from contextlib import suppress
from enum import IntEnum
from typing import Any

import msgpack

from hiptrace.model.digest import CHUNK_BYTES, DIGEST_BYTES
from hiptrace.model.errors import HiptraceError
from hiptrace.model.options import Fill
from hiptrace.model.runs import Capture
from hiptrace.model.schema import Table

LAYOUT = 7  # Raise it with any change here: `attach` may meet the agent of another version.
HEADER_BYTES, MAILBOX_BYTES, RING_BYTES = 4096, 1 << 20, 32 << 20
BATCH_ENDS = 33
_RING = HEADER_BYTES + MAILBOX_BYTES
CHANNEL_BYTES = _RING + RING_BYTES
# How the agent begins a row of `chunks`: the table, MessagePack's framing around the digest, and the size.
_CHUNK_HEAD = struct.Struct(f">B{DIGEST_BYTES + 11}xI")
_FUTEX_WAIT, _FUTEX_WAKE = 0, 1
_SYS_FUTEX = {"x86_64": 202, "aarch64": 98}.get(platform.machine(), -1)
_libc = ctypes.CDLL(None)


class State(IntEnum):
    IDLE = 0
    RECORDING = 1
    STOPPING = 2  # Ops that have begun may finish.
    ABANDONED = 3


class SeenEnding(IntEnum):
    """How the agent saw its process end."""

    NONE = 0
    EXIT = 1
    EXEC = 2


class OrderKind(IntEnum):
    """What an answer about a steered op tells the agent to do."""

    DONE = 0
    READ = 1
    WRITE = 2


# The header holds each as its position here.
CAPTURES = (Capture.CALLS, Capture.DIGESTS, Capture.VALUES)
FILLS = (None, Fill.ZERO, Fill.NAN)

_FIELDS = """layout state session process capture first_launch last_launch stop_after_window fill attached
    steered thorough tripwire_op tripwire_position wait_ns stall_ns recorder_pid heartbeat tail stored
    value_limit answered answer_size kernels_read accepted_session start head doorbell asked question_size
    unfinished_ops launches failed_calls waited waited_for_pool split_graphs unverified
    size_limited limited_launch ending exit_status"""


class Header(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_uint64) for name in _FIELDS.split()),
        ("batch_ends", ctypes.c_uint64 * BATCH_ENDS),
    )


class Channel:
    def __init__(self, pid: int, descriptor: int) -> None:
        self._file = os.open(f"/proc/{pid}/fd/{descriptor}", os.O_RDWR)
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(self._file)
            raise HiptraceError(
                f"process {pid} is being recorded already", "stop that recording first"
            ) from None
        self._memory = mmap.mmap(self._file, CHANNEL_BYTES)
        self.header = Header.from_buffer(self._memory)
        self._doorbell = ctypes.byref(self.header, Header.doorbell.offset)
        if self.header.layout != LAYOUT:
            raise HiptraceError(
                f"process {pid} holds the agent of another hiptrace version", "use that version"
            )

    def close(self) -> None:
        """The mapping lasts as long as any reference into it, so the header is swapped for a copy."""
        # Each session goes on where the last one stopped, so the process would come to hold the whole ring.
        if self.header.stored == self.header.head:  # Otherwise ZeroMQ may still be sending from it.
            with suppress(OSError):
                self._memory.madvise(mmap.MADV_REMOVE, _RING + -_RING % mmap.PAGESIZE)
        fcntl.flock(self._file, fcntl.LOCK_UN)
        os.close(self._file)
        self.header = Header.from_buffer_copy(self.header)
        self._doorbell = ctypes.byref(self.header, Header.doorbell.offset)
        del self._memory

    @property
    def joined(self) -> bool:
        """Whether the agent has taken up the latest settings."""
        return bool(self.header.accepted_session == self.header.session)

    def wait_for_doorbell(self, last_seen: int, seconds: float) -> None:
        timeout = (ctypes.c_long * 2)(0, int(seconds * 1e9))
        _libc.syscall(_SYS_FUTEX, self._doorbell, _FUTEX_WAIT, ctypes.c_uint32(last_seen), timeout)

    def ring_doorbell(self) -> None:
        _libc.syscall(_SYS_FUTEX, self._doorbell, _FUTEX_WAKE, 1)

    def batch_end(self, start: int, head: int) -> int | None:
        """A place in the ring at which the agent says that a message may end.

        Small messages stay in the processor's cache, and in memory that the collector reuses. But each has a
        fixed cost, so a backlog of whole chunks, which take no memory to unpack, goes two batches at a time.
        """
        ends = sorted(end for end in self.header.batch_ends if start < end <= head)
        if len(ends) > 1 and self._is_whole_chunk(start):
            return int(ends[1])
        return ends[0] if ends else None

    def view(self, start: int, stop: int) -> list[memoryview]:
        """The ring between two positions: in two parts where it wraps around."""
        ring, first = memoryview(self._memory)[_RING:], start % RING_BYTES
        size = min(stop - start, RING_BYTES)
        if first + size <= RING_BYTES:
            return [ring[first : first + size]]
        return [ring[first:], ring[: first + size - RING_BYTES]]

    def _is_whole_chunk(self, position: int) -> bool:
        head = b"".join(self.view(position, position + _CHUNK_HEAD.size))
        return _CHUNK_HEAD.unpack(head) == (Table.CHUNKS, CHUNK_BYTES)

    def question(self) -> list[Any]:
        size = min(self.header.question_size, MAILBOX_BYTES)
        return list(
            msgpack.unpackb(
                self._memory[HEADER_BYTES : HEADER_BYTES + size], unicode_errors="surrogateescape"
            )
        )

    def answer(self, number: int, content: bytes) -> None:
        content = content if len(content) <= MAILBOX_BYTES else b""
        self._memory[HEADER_BYTES : HEADER_BYTES + len(content)] = content
        self.header.answer_size = len(content)
        os.sched_yield()  # A barrier, for processors that reorder stores.
        self.header.answered = number
