"""Finds debug information that was moved out of a binary, where GDB would look. It never asks a server."""

import os
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from hiptrace.agent.code.elf import Elf
from hiptrace.agent.code.limits import UnreadableError
from hiptrace.agent.code.regions import Region

_SYSTEM_FOLDER = "/usr/lib/debug"
_BUILD_ID_NOTE = 3


class Home(NamedTuple):
    """Where a binary lies, or the one that it is embedded in."""

    root: str = ""  # Our way to the `/` of its process, which may be in a container.
    path: str = ""  # As that process knows it. Empty for code that came from memory.

    @property
    def folder(self) -> str:
        return os.path.dirname(self.path)

    def open_each(self, paths: list[str]) -> Iterator[Elf]:
        for path in filter(os.path.isabs, paths):
            with suppress(OSError, ValueError):
                yield Elf(Region.of_file(self.root + path))


def with_debug_information(elf: Elf, home: Home) -> Elf | None:
    """The binary itself if it has any, or else a debug file that was made from this very build."""
    if elf.section(".debug_info"):
        return elf
    with suppress(UnreadableError):
        build, paths, checksum = _build_id(elf), [], b""
        if build:
            paths.append(f"{_SYSTEM_FOLDER}/.build-id/{build[:2]}/{build[2:]}.debug")
        if section := elf.section(".gnu_debuglink"):
            link = elf.contents(section)
            name, checksum = os.path.basename(link.text(0)), link.read(link.size - 4)
            folders = (
                [home.folder, f"{home.folder}/.debug", _SYSTEM_FOLDER + home.folder] if home.path else []
            )
            paths += [os.path.join(folder, name) for folder in folders]
        for found in home.open_each(paths):
            matches = _build_id(found) == build if build else _checksum(found) == checksum
            if matches and found.section(".debug_info"):
                return found
    return None


def _build_id(elf: Elf) -> str:
    return next((note.read().hex() for note in elf.notes(b"GNU", _BUILD_ID_NOTE)), "")


def _checksum(elf: Elf) -> bytes:
    value = 0
    for block in elf.region.blocks():
        value = zlib.crc32(block, value)
    return value.to_bytes(4, "little")
