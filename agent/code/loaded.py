"""The code objects that HSA's loader holds: the very ones that run, whatever HIP unpacked them from.

The loader keeps a copy of their segments, but only a pointer to the whole, which the program may have freed
or filled with other code. So the whole is copied, and trusted only if it matches the segments.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from hiptrace.agent.code.elf import AMD_MAGIC, LOAD_SEGMENT, NOTE_SEGMENT, RUNNABLE, notes_in, segments_of
from hiptrace.agent.code.limits import MAX_OBJECT_BYTES, UnreadableError
from hiptrace.agent.code.objects import METADATA_NOTE, CodeObject, Metadata
from hiptrace.agent.code.process import Mapping, Process
from hiptrace.agent.code.regions import Region
from hiptrace.agent.code.targets import may_run
from hiptrace.model.kernels import Parameter


class Load(NamedTuple):
    """A LoadedCode of native/code/loader.h."""

    id: int
    address: int
    size: int
    segments: int


class Clues(NamedTuple):
    """What the agent knows about where a HIP kernel is. After an attach, the first three are 0."""

    module: int = 0
    registration: int = 0  # Of its fat binary.
    bundle: int = 0  # That binary's. With kpack this only names an archive.
    handle: int = 0
    holders: tuple[Load, ...] = ()  # Those with a kernel of its name that may be its own.


class Loaded:
    def __init__(self, process: Process) -> None:
        self._process = process
        self._code = lru_cache(maxsize=64)(self._copy)
        self.may_be = lru_cache(maxsize=64)(self._may_be)

    def that_may_run(self, clues: Clues) -> list[Load]:
        loads = list(clues.holders)
        unregistered = clues.handle and not clues.registration
        if unregistered and len(loads) > 1 and (home := self._process.mapping_at(clues.handle)):
            # A program can hold the handle of a library's kernel, by a copy relocation.
            files = [getattr(self.binary_of(load), "path", None) for load in loads]
            if home.path in files:
                return [load for load, file in zip(loads, files, strict=True) if file in (home.path, None)]
        return loads

    def binary_of(self, load: Load) -> Mapping | None:
        mapping = self._process.mapping_at(load.address)
        return mapping if mapping and mapping.is_file else None

    def code_objects(self, loads: list[Load], architecture: str) -> Iterator[tuple[Load, CodeObject]]:
        """Those for this kind of GPU. Raises if one is gone."""
        for load in loads:
            code = self._code(load)
            if may_run(code.target, architecture):
                yield load, code

    def layout(self, symbol: str, loads: list[Load], architecture: str) -> tuple[Parameter, ...] | None:
        """From the segments alone, if all agree. They have no table of the code's functions and variables."""
        layouts = set()
        for load in loads:
            image = self._process.memory.part(load.segments)
            parts = (image.part(s.address, s.size) for s in segments_of(image) if s.type == NOTE_SEGMENT)
            metadata = Metadata(note for part in parts for note in notes_in(part, *METADATA_NOTE))
            if may_run(metadata.target, architecture):
                layouts.add(metadata.layout(symbol, compiled=False))
        return layouts.pop() if len(layouts) == 1 else None

    def _may_be(self, load: Load, code: CodeObject) -> bool:
        """Where the loader's segments cannot be read, there is only the size to go by."""
        whole, image = code.elf.region, self._process.memory.part(load.segments)
        has_segments = image.peek(0, len(AMD_MAGIC)) == AMD_MAGIC
        return whole.size == load.size and (not has_segments or _same_code(whole, image))

    def _copy(self, load: Load) -> CodeObject:
        if load.size > MAX_OBJECT_BYTES:
            raise UnreadableError("a code object is too large")
        code = CodeObject(Region.spooled(self._process.memory.part(load.address, load.size).blocks()))
        if not self._may_be(load, code):
            raise UnreadableError("other code lies where a code object was")
        return code


def _same_code(whole: Region, image: Region) -> bool:
    return all(
        ours == theirs
        for each in segments_of(image)
        if each.type == NOTE_SEGMENT or (each.type == LOAD_SEGMENT and each.flags & RUNNABLE)
        for ours, theirs in zip(
            whole.part(each.offset, each.size).blocks(),
            image.part(each.address, each.size).blocks(),
            strict=True,
        )
    )
