"""Bounded reads from memory, a file or another process.

Nothing is mapped: a mapped file that its owner truncates would kill the recorder with SIGBUS.
"""

import io
import os
import stat
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

from hiptrace.agent.code.limits import MAX_NAME_BYTES, MAX_TABLE_BYTES, UnreadableError

BLOCK_BYTES = 1 << 20


class Descriptor:
    """An open file that is closed when the last region of it goes."""

    def __init__(self, number: int) -> None:
        self.number = number
        weakref.finalize(self, os.close, number)


@dataclass(frozen=True)
class Region:
    source: bytes | Descriptor
    start: int
    size: int

    @classmethod
    def of_bytes(cls, data: bytes) -> Self:
        return cls(data, 0, len(data))

    @classmethod
    def of_file(cls, path: str) -> Self:
        # Merely opening a device or a pipe can block or have effects.
        if not stat.S_ISREG(os.stat(path).st_mode):
            raise UnreadableError(f"{path} is not a regular file")
        file = Descriptor(os.open(path, os.O_RDONLY))
        return cls(file, 0, os.fstat(file.number).st_size)

    @classmethod
    def spooled(cls, blocks: Iterable[bytes]) -> Self:
        """A private copy: in memory if it is small, or else in a file with no name."""
        with tempfile.SpooledTemporaryFile(BLOCK_BYTES) as spool:
            for block in blocks:
                spool.write(block)
            size = spool.tell()
            spool.seek(0)
            if size <= BLOCK_BYTES:
                return cls.of_bytes(spool.read())
            return cls(Descriptor(os.dup(spool.fileno())), 0, size)

    def part(self, offset: int, size: int | None = None) -> "Region":
        size = self.size - offset if size is None else size
        if offset < 0 or size < 0 or offset + size > self.size:
            raise UnreadableError("a part lies outside the whole")
        return Region(self.source, self.start + offset, size)

    def peek(self, offset: int, size: int) -> bytes:
        """Up to `size` bytes: fewer at the end of the region, or of readable memory."""
        size = min(size, self.size - offset)
        if offset < 0 or size <= 0:
            return b""
        if isinstance(self.source, bytes):
            return self.source[self.start + offset : self.start + offset + size]
        try:
            return os.pread(self.source.number, size, self.start + offset)
        except (OSError, OverflowError):
            return b""

    def read(self, offset: int = 0, size: int | None = None) -> bytes:
        size = self.part(offset, size).size
        if size > MAX_TABLE_BYTES or len(data := self.peek(offset, size)) != size:
            raise UnreadableError(f"cannot read {size} bytes")
        return data

    def text(self, offset: int) -> str:
        """The string that starts here and ends with a zero."""
        for size in (512, MAX_NAME_BYTES + 1):
            text, zero, _ = self.peek(offset, size).partition(b"\0")
            if zero:
                return text.decode(errors="replace")
        raise UnreadableError("a name is too long")

    def blocks(self) -> Iterator[bytes]:
        for offset in range(0, self.size, BLOCK_BYTES):
            yield self.read(offset, min(BLOCK_BYTES, self.size - offset))

    def find_all(self, *needles: bytes) -> Iterator[int]:
        overlap = max(map(len, needles)) - 1
        for offset in range(0, self.size, BLOCK_BYTES):
            block = self.peek(offset, BLOCK_BYTES + overlap)
            for needle in needles:
                at = -1
                while 0 <= (at := block.find(needle, at + 1)) < BLOCK_BYTES:
                    yield offset + at

    def stream(self) -> io.BufferedReader:
        return io.BufferedReader(_Stream(self))


class _Stream(io.RawIOBase):
    def __init__(self, region: Region) -> None:
        self._region, self._at = region, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._region.size)[whence]
        return self._at

    def readinto(self, buffer: Any) -> int:
        data = self._region.peek(self._at, len(buffer))
        buffer[: len(data)] = data
        self._at += len(data)
        return len(data)
