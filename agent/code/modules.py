"""Code that a program loads by hand. It may free or overwrite the original next, so this keeps a copy."""

import os
from contextlib import suppress

from hiptrace.agent.code import bundles, fatbins
from hiptrace.agent.code.debug_files import Home
from hiptrace.agent.code.limits import UnreadableError
from hiptrace.agent.code.objects import CodeObject, code_object_in
from hiptrace.agent.code.process import Process
from hiptrace.agent.code.regions import Region

_COPIED_FILE_BYTES = 32 << 20


class Module:
    """An image that stays as it was loaded, or else refuses to be read."""

    def __init__(self, image: Region, home: Home) -> None:
        self.home = home
        self._image, self._stamp = image, _stamp(image)
        self._parsed: dict[str, CodeObject | None] = {}

    @property
    def image(self) -> Region:
        if _stamp(self._image) != self._stamp:
            raise UnreadableError("the module's file was rewritten")
        return self._image

    def code(self, architecture: str) -> CodeObject | None:
        image = self.image
        if architecture not in self._parsed:
            self._parsed[architecture] = code_object_in(image, architecture)
        return self._parsed[architecture]


def module_from_file(process: Process, path: str) -> Module | None:
    with suppress(OSError, ValueError):
        file = Region.of_file(process.path(path))
        # A JIT compiler may write its next module over this one. Libraries too large to copy stay put.
        image = Region.spooled(file.blocks()) if file.size <= _COPIED_FILE_BYTES else file
        return Module(image, process.home(path))
    return None


def module_from_memory(process: Process, address: int, *, nvidia: bool) -> Module | None:
    with suppress(OSError, ValueError):
        image = process.memory.part(address)
        if image.peek(0, 4) == fatbins.FATBIN_MAGIC and getattr(
            process.mapping_at(address), "is_file", False
        ):
            return None  # Libraries load hundreds of their own, which stay where they are.
        image = fatbins.trimmed(image) if nvidia else bundles.trimmed(image)
        return Module(Region.spooled(image.blocks()), process.home(""))
    return None


def _stamp(image: Region) -> int:
    return 0 if isinstance(image.source, bytes) else os.fstat(image.source.number).st_mtime_ns
