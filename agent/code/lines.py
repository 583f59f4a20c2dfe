"""Line tables: from an address to a file and a line."""

import os
from bisect import bisect_right
from functools import cached_property
from typing import Any

from elftools.dwarf.lineprogram import LineProgram
from elftools.dwarf.structs import DWARFStructs

from hiptrace.agent.code.regions import Region

_SET_ADDRESS_BYTES, _FIRST_ROW_BYTES = 3, 64  # The opcode before an address, and ample room for one row.
_Row = tuple[int, bool, int, int]  # An address, whether code starts there, a file's index and a line.


class Lines:
    """One line program of pyelftools. `home` is the folder in which it was compiled."""

    def __init__(self, program: Any, home: bytes = b"") -> None:
        self._program, self._home = program, home

    @property
    def size(self) -> int:
        return int(self._program["unit_length"])

    def file(self, index: int | None) -> str | None:
        first, files = 0 if self._program["version"] >= 5 else 1, self._program["file_entry"]
        if index is None or not 0 <= index - first < len(files):
            return None
        folders, entry = [self._home] * first + list(self._program["include_directory"]), files[index - first]
        path = os.path.join(self._home, folders[entry.dir_index], entry.name)
        return os.path.normpath(path).decode(errors="replace")

    def at(self, address: int) -> tuple[str | None, int | None]:
        index = bisect_right(self._rows, address, key=lambda row: row[0]) - 1
        if index < 0 or not self._rows[index][1]:
            return None, None
        return self.file(self._rows[index][2]), self._rows[index][3]

    @cached_property
    def _rows(self) -> list[_Row]:
        rows, sequence = [], []
        for state in filter(None, (entry.state for entry in self._program.get_entries())):
            sequence.append((state.address, not state.end_sequence, state.file, state.line))
            if state.end_sequence:
                rows += sequence if sequence[0][0] else []  # What the linker discarded starts at 0.
                sequence = []
        return sorted(rows, key=lambda row: row[:2])


def first_line(table: Region, offset: int) -> tuple[str | None, int | None]:
    """Where the function begins whose address is stored at this offset of a cubin's .debug_line.

    There every function has the address 0, and only a relocation tells whose lines follow.
    """
    start = 0
    while (stop := start + 4 + int.from_bytes(table.read(start, 4), "little")) <= offset:
        start = stop
    structs, stream = DWARFStructs(little_endian=True, dwarf_format=32, address_size=8), table.stream()
    stream.seek(start)
    header, sequence = structs.Dwarf_lineprog_header.parse_stream(stream), offset - _SET_ADDRESS_BYTES
    program = LineProgram(header, stream, structs, sequence, min(sequence + _FIRST_ROW_BYTES, stop))
    state = next(filter(None, (entry.state for entry in program.get_entries())))
    return Lines(program).file(state.file), state.line
