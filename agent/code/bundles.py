"""Images as the runtime takes them: a bare code object, or a plain or compressed offload bundle."""

import struct
import zlib
from collections.abc import Iterator
from typing import NamedTuple

import zstandard

from hiptrace.agent.code.elf import AMD_MAGIC, Elf
from hiptrace.agent.code.limits import (
    MAX_BUNDLE_BYTES,
    MAX_BUNDLE_ENTRIES,
    MAX_OBJECT_BYTES,
    UnreadableError,
)
from hiptrace.agent.code.regions import BLOCK_BYTES, Region
from hiptrace.agent.code.targets import fit

PLAIN_MAGIC = b"__CLANG_OFFLOAD_BUNDLE__"
COMPRESSED_MAGIC = b"CCOB"
_ZLIB, _ZSTD = 0, 1
_HEADERS = {1: struct.Struct("<8xI8x"), 2: struct.Struct("<8xII8x"), 3: struct.Struct("<8xQQ8x")}
_STEP_BYTES = 1024  # Of compressed input, which can grow 32,000 times.


class _Entry(NamedTuple):
    offset: int
    size: int
    target: str


def is_image(region: Region) -> bool:
    return region.peek(0, len(PLAIN_MAGIC)).startswith((AMD_MAGIC, PLAIN_MAGIC, COMPRESSED_MAGIC))


def trimmed(image: Region) -> Region:
    """The image at the start of a region, without what follows it."""
    magic = image.peek(0, len(PLAIN_MAGIC))
    if magic.startswith(COMPRESSED_MAGIC):
        size = _Compressed(image).stored_size()
    elif magic == PLAIN_MAGIC:
        size = max([32, *(entry.offset + entry.size for entry in _entries(image))])
    else:
        size = Elf(image).size
    if size > MAX_BUNDLE_BYTES:
        raise UnreadableError("an image is too large")
    return image.part(0, size)


def code_object(image: Region, architecture: str) -> Region | None:
    """A bare code object, or the entry of a bundle that best fits the device."""
    magic = image.peek(0, len(PLAIN_MAGIC))
    if magic.startswith(COMPRESSED_MAGIC):
        bundle = _Compressed(image)
        entry = _best(Region.of_bytes(b"".join(bundle.expand(0, min(bundle.size, 1 << 17)))), architecture)
        return entry and Region.spooled(bundle.expand(entry.offset, entry.size))
    if magic == PLAIN_MAGIC:
        entry = _best(image, architecture)
        return entry and image.part(entry.offset, entry.size)
    return trimmed(image)


def bundles_in(section: Region) -> Iterator[Region]:
    """The bundles that the linker laid end to end, with zeros between them."""
    at = 0
    while block := section.peek(at, 8192):
        padding = len(block) - len(block.lstrip(b"\0"))
        at += padding
        if padding < len(block):
            bundle = trimmed(section.part(at))
            yield bundle
            at += max(bundle.size, 1)


def _best(bundle: Region, architecture: str) -> _Entry | None:
    fitting = [entry for entry in _entries(bundle) if entry.size and fit(entry.target, architecture)]
    entry = max(fitting, key=lambda entry: fit(entry.target, architecture), default=None)
    if entry and entry.size > MAX_OBJECT_BYTES:
        raise UnreadableError("a code object is too large")
    return entry


def _entries(bundle: Region) -> Iterator[_Entry]:
    magic, count = struct.unpack("<24sQ", bundle.read(0, 32))
    if magic != PLAIN_MAGIC or count > MAX_BUNDLE_ENTRIES:
        raise UnreadableError("not a bundle")
    at = 32
    for _ in range(count):
        offset, size, length = struct.unpack("<QQQ", bundle.read(at, 24))
        yield _Entry(offset, size, bundle.read(at + 24, min(length, 256)).decode(errors="replace"))
        at += 24 + length


class _Compressed:
    def __init__(self, image: Region) -> None:
        version, self._method = struct.unpack("<HH", image.read(4, 4))
        if version not in _HEADERS or self._method not in (_ZLIB, _ZSTD):
            raise UnreadableError("an unknown kind of compressed bundle")
        header = _HEADERS[version]
        sizes: tuple[int, ...] = header.unpack(image.read(0, header.size))
        self.size = sizes[-1]
        self._stored = sizes[0] if version > 1 else None
        self._header_size = header.size
        self._payload = image.part(0, self._stored).part(header.size)
        if self.size > MAX_BUNDLE_BYTES:
            raise UnreadableError("a bundle is too large")

    def stored_size(self) -> int:
        if self._stored is not None:
            return self._stored
        # Version 1 does not say, so only its decompressor can find the end.
        return self._header_size + max(consumed for _, consumed in self._steps())

    def expand(self, offset: int, size: int) -> Iterator[bytes]:
        at, stop = 0, offset + size
        for data, _ in self._steps():
            if at + len(data) > offset:
                yield data[max(offset - at, 0) : stop - at]
            at += len(data)
            if at >= stop:
                return
        raise UnreadableError("a bundle is shorter than it says")

    def _steps(self) -> Iterator[tuple[bytes, int]]:
        """Pieces of the output, each with the count of input bytes used so far."""
        zstd = zstandard.ZstdDecompressor(max_window_size=1 << 31)
        decompressor = zstd.decompressobj() if self._method == _ZSTD else zlib.decompressobj()
        consumed = produced = 0
        while block := self._payload.peek(consumed, BLOCK_BYTES // 16):
            for at in range(0, len(block), _STEP_BYTES):
                piece = block[at : at + _STEP_BYTES]
                try:
                    data = decompressor.decompress(piece)
                except (zlib.error, zstandard.ZstdError) as error:
                    raise UnreadableError(str(error)) from error
                consumed += len(piece) - len(decompressor.unused_data)
                produced += len(data)
                if produced > self.size:
                    raise UnreadableError("a bundle is longer than it says")
                yield data, consumed
                if decompressor.eof:
                    return
        raise UnreadableError("a compressed bundle is cut off")
