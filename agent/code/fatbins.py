"""NVIDIA's containers: finds the build that the driver runs."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import zstandard

from hiptrace.agent.code.elf import MAGIC, Elf
from hiptrace.agent.code.limits import MAX_BUNDLE_ENTRIES, MAX_TABLE_BYTES, UnreadableError
from hiptrace.agent.code.regions import Region

FATBIN_MAGIC = b"\x50\xed\x55\xba"
_WRAPPER_MAGIC = b"\xb1\x43\x62\x46"
_WRAPPER, _FATBIN = struct.Struct("<8xQ"), struct.Struct("<6xHQ")
_ENTRY = struct.Struct("<H2xIQI8xI8xQ8xQ")
_CUBIN = 2  # The kind of an entry. The others hold PTX or intermediate code.
_LZ4, _ZSTD, _ONE_GPU = 0x2000, 0x8000, 0x100000  # Flags of an entry. The last is the `a` of sm_90a.


class _Entry(NamedTuple):
    kind: int
    header_size: int
    size: int
    compressed_size: int
    architecture: int
    flags: int
    expanded_size: int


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
    return image.part(0, sum(_header(image)))


def build_for(image: Region, architecture: int) -> Build:
    """`architecture` is 90 for sm_90."""
    if image.peek(0, len(MAGIC)) == MAGIC:
        return Build(image, runs=True)

    def runs(entry: _Entry) -> bool:
        exact = entry.architecture == architecture
        return exact or (entry.architecture // 10 == architecture // 10 and not entry.flags & _ONE_GPU)

    fitting = [
        (entry, payload)
        for entry, payload in _entries(image)
        if entry.kind == _CUBIN and entry.architecture <= architecture
    ]
    if not fitting:
        raise UnreadableError("there is no build for this GPU")
    entry, payload = max(fitting, key=lambda e: (runs(e[0]), e[0].architecture, e[0].flags & _ONE_GPU))
    if entry.flags & _LZ4 or entry.expanded_size > MAX_TABLE_BYTES:
        raise UnreadableError("the code cannot be decompressed")
    if entry.flags & _ZSTD:
        reader = zstandard.ZstdDecompressor().stream_reader(payload.read(0, entry.compressed_size))
        payload = Region.of_bytes(reader.read(entry.expanded_size))
    return Build(payload, runs(entry))


def _header(fatbin: Region) -> tuple[int, int]:
    """Its own size, and that of the entries."""
    if fatbin.peek(0, 4) != FATBIN_MAGIC:
        raise UnreadableError("not NVIDIA's machine code")
    return _FATBIN.unpack(fatbin.read(0, _FATBIN.size))


def _entries(fatbin: Region) -> Iterator[tuple[_Entry, Region]]:
    rest = fatbin.part(*_header(fatbin))
    for _ in range(MAX_BUNDLE_ENTRIES):
        if rest.size < _ENTRY.size:
            return
        entry = _Entry._make(_ENTRY.unpack(rest.read(0, _ENTRY.size)))
        yield entry, rest.part(entry.header_size, entry.size)
        rest = rest.part(entry.header_size + entry.size)
