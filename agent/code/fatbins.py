"""NVIDIA's containers: finds the build that the driver runs."""

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

import zstandard

from hiptrace.agent.code.elf import MAGIC, Elf
from hiptrace.agent.code.limits import MAX_BUNDLE_ENTRIES, MAX_TABLE_BYTES, UnreadableError
from hiptrace.agent.code.regions import BLOCK_BYTES, Region

FATBIN_MAGIC = b"\x50\xed\x55\xba"
_WRAPPER_MAGIC = b"\xb1\x43\x62\x46"
_WRAPPER, _FATBIN = struct.Struct("<8xQ"), struct.Struct("<6xHQ")
_ENTRY = struct.Struct("<H2xIQI8xI8xQ8xQ")
_PTX, _CUBIN = 1, 2  # Kinds of entry. The others hold intermediate code.
_PTX_START = re.compile(rb"(?:\s|//[^\n]*\n|/\*.*?\*/)*+\.version\s", re.DOTALL)
_LZ4, _ZSTD, _ONE_GPU = 0x2000, 0x8000, 0x100000  # Flags of an entry. The last is the `a` of sm_90a.


class _Entry(NamedTuple):
    kind: int
    header_size: int
    size: int
    compressed_size: int
    architecture: int
    flags: int
    expanded_size: int

    def runs_on(self, architecture: int) -> bool:
        """A cubin runs within its generation, and PTX on any later GPU."""
        related = self.kind == _PTX or self.architecture // 10 == architecture // 10
        later = self.architecture < architecture and related and not self.flags & _ONE_GPU
        return self.kind in (_PTX, _CUBIN) and (self.architecture == architecture or later)


class Build(NamedTuple):
    cubin: Region
    runs: bool  # If not, the driver compiles PTX instead. That has the same variables, but other code.


def unwrapped(memory: Region, address: int) -> Region:
    """The image behind what the driver was given to load."""
    if memory.peek(address, 4) == _WRAPPER_MAGIC:
        (address,) = _WRAPPER.unpack(memory.read(address, _WRAPPER.size))
    return memory.part(address)


def trimmed(image: Region) -> Region:
    """Without the memory that follows it."""
    if image.peek(0, len(MAGIC)) == MAGIC:
        return image.part(0, Elf(image).size)
    if is_ptx(image):
        return image.part(0, _text_size(image))
    return image.part(0, sum(_header(image)))


def is_ptx(image: Region) -> bool:
    return bool(_PTX_START.match(image.peek(0, 1 << 16)))


def reduced(image: Region, architecture: str) -> Region:
    """The image as the driver can load it, with only the build that runs on a GPU such as `sm_90`.

    That build stays compressed, if it is.
    """
    if image.peek(0, 4) != FATBIN_MAGIC:
        return trimmed(image)
    number = int(architecture.removeprefix("sm_"))
    running = [(entry, whole) for entry, whole in _entries(image) if entry.runs_on(number)]
    if not running:
        raise UnreadableError("there is no build for this GPU")
    _, whole = max(running, key=lambda e: (e[0].kind, e[0].architecture, e[0].flags & _ONE_GPU))
    header = bytearray(image.read(0, _header(image)[0]))
    struct.pack_into("<Q", header, 8, whole.size)
    return Region.spooled([bytes(header), *whole.blocks()])


def fatbins_in(section: Region) -> Iterator[Region]:
    """Those that the linker laid end to end."""
    end = 0
    for at in section.find_all(FATBIN_MAGIC):
        if at >= end:
            fatbin = trimmed(section.part(at))
            yield fatbin
            end = at + fatbin.size


def build_for(image: Region, architecture: int) -> Build:
    """`architecture` is 90 for sm_90."""
    if image.peek(0, len(MAGIC)) == MAGIC:
        return Build(image, runs=True)
    fitting = [
        (entry, whole.part(entry.header_size))
        for entry, whole in _entries(image)
        if entry.kind == _CUBIN and entry.architecture <= architecture
    ]
    if not fitting:
        raise UnreadableError("there is no build for this GPU")
    entry, payload = max(
        fitting, key=lambda e: (e[0].runs_on(architecture), e[0].architecture, e[0].flags & _ONE_GPU)
    )
    if entry.flags & _LZ4 or entry.expanded_size > MAX_TABLE_BYTES:
        raise UnreadableError("the code cannot be decompressed")
    if entry.flags & _ZSTD:
        reader = zstandard.ZstdDecompressor().stream_reader(payload.read(0, entry.compressed_size))
        payload = Region.of_bytes(reader.read(entry.expanded_size))
    return Build(payload, entry.runs_on(architecture))


def _text_size(text: Region) -> int:
    """Up to its zero, or the end of a file."""
    size = 0
    while (block := text.peek(size, BLOCK_BYTES)) and size <= MAX_TABLE_BYTES:
        if (end := block.find(0)) >= 0:
            return size + end
        size += len(block)
    return size


def _header(fatbin: Region) -> tuple[int, int]:
    """Its own size, and that of the entries."""
    if fatbin.peek(0, 4) != FATBIN_MAGIC:
        raise UnreadableError("not NVIDIA's machine code")
    return _FATBIN.unpack(fatbin.read(0, _FATBIN.size))


def _entries(fatbin: Region) -> Iterator[tuple[_Entry, Region]]:
    """Each with its header and its payload."""
    rest = fatbin.part(*_header(fatbin))
    for _ in range(MAX_BUNDLE_ENTRIES):
        if rest.size < _ENTRY.size:
            return
        entry = _Entry._make(_ENTRY.unpack(rest.read(0, _ENTRY.size)))
        yield entry, rest.part(0, entry.header_size + entry.size)
        rest = rest.part(entry.header_size + entry.size)
