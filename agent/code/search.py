"""Finds the images that a process loaded before we were there to see it."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from hiptrace.agent.code import bundles
from hiptrace.agent.code.elf import AMD_MAGIC, Elf
from hiptrace.agent.code.limits import UnreadableError
from hiptrace.agent.code.objects import kernel_symbols
from hiptrace.agent.code.process import Mapping, Process
from hiptrace.agent.code.regions import BLOCK_BYTES, Region

# A plain bundle is found by the code objects in it.
_MAGICS = (AMD_MAGIC, bundles.COMPRESSED_MAGIC)
Images = Iterator[Region | None]  # None is a chance to look at the clock.


class Index:
    """Which images hold which kernels. A search that runs out of time goes on at the next question."""

    def __init__(self, images: Images, architecture: str) -> None:
        self._images, self._architecture = images, architecture
        self._holders: dict[int, list[Region]] = defaultdict(list)  # By hash: the names are long.
        self.finished = False

    def holding(self, symbol: str, deadline: float) -> list[Region]:
        for image in self._images:
            with suppress(UnreadableError):
                if image and (code := bundles.code_object(image, self._architecture)):
                    for name in kernel_symbols(code):
                        self._holders[hash(name)].append(image)
            if time.monotonic() > deadline:
                break
        else:
            self.finished = True
        return self._holders.get(hash(symbol), [])


def fat_binaries(process: Process, binary: Mapping) -> Images:
    """The bundles that a program or library registers."""
    with suppress(OSError, UnreadableError):
        elf = Elf(process.file_of(binary))
        if section := elf.section(".hip_fatbin"):
            yield from bundles.bundles_in(elf.contents(section))


def mapped_files(process: Process) -> list[Mapping]:
    return [mapping for mapping in process.mappings() if mapping.is_file and mapping.offset == 0]


def modules(process: Process) -> Images:
    """Whatever may have been given to hipModuleLoad or hipModuleLoadData."""
    for mapping in mapped_files(process):
        with suppress(OSError, UnreadableError):
            yield from _in_file(process.file_of(mapping))
    for mapping in process.mappings():
        if mapping.is_ordinary_memory:
            for start in range(mapping.start, mapping.stop, BLOCK_BYTES):
                size = min(BLOCK_BYTES, mapping.stop - start)
                yield from _in_block(process.memory, start, size) if process.touched(start, size) else [None]


def _in_file(file: Region) -> Images:
    if bundles.is_image(file):
        yield file
        return
    elf = Elf(file)
    for section in filter(None, map(elf.section, (".rodata", ".data"))):
        data = elf.contents(section)
        for start in range(0, data.size, BLOCK_BYTES):
            yield from _in_block(data, start, min(BLOCK_BYTES, data.size - start))


def _in_block(whole: Region, start: int, size: int) -> Images:
    block = whole.part(start, min(size + len(AMD_MAGIC), whole.size - start))
    for at in block.find_all(*_MAGICS):
        if at < size:
            yield whole.part(start + at)
    yield None
