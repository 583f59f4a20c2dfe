"""Turns an address in a host binary into a function, a file and a line."""

import os
from bisect import bisect_right
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import numpy as np

from hiptrace.agent.code.elf import FUNCTION, Elf
from hiptrace.agent.code.imports import Imports
from hiptrace.agent.code.names import demangle
from hiptrace.agent.code.regions import Region
from hiptrace.model.gpu_libraries import public_call

if TYPE_CHECKING:
    from hiptrace.agent.code.dwarf import Dwarf, Unit

Location = tuple[
    str | None, str | None, int | None
]  # A function, a file and a line, as far as they are known.


class Symbolizer:
    def __init__(self) -> None:
        self._binary = lru_cache(maxsize=64)(_Binary)

    def resolve(self, binary: str, address: int) -> Location:
        """`address` is the file's own, inside a call instruction. Whatever is not known is None."""
        location: Location = (None, None, None)
        with suppress(Exception):  # pyelftools raises anything at corrupt input.
            opened = self._binary(binary)
            location = (opened.function_at(address), None, None)
            # What was inlined into a library's public function must not hide its name.
            if not public_call(location[0]):
                location = opened.source_of(address, location[0]) or location
        return location

    def callee(self, binary: str, address: int) -> str | None:
        """The GPU library's function that is called by name. `address` is the call's last byte."""
        with suppress(Exception):
            return public_call(self._binary(binary).imports.called_before(address + 1))
        return None


class _Binary:
    def __init__(self, path: str) -> None:
        self._elf = Elf(Region.of_file(path))
        self._symbols = self._elf.symbols()
        self.imports = Imports(self._elf)
        self._lines = lru_cache(maxsize=32)(_Lines)

    def function_at(self, address: int) -> str | None:
        # One pass costs less than the sort that a search would need. An address below a start wraps.
        rows = self._symbols.rows
        holding = rows[np.flatnonzero(np.uint64(address) - rows["value"] < rows["size"])]
        functions = self._symbols._replace(rows=holding).of_type(FUNCTION)
        return demangle(self._symbols.name(functions[-1])) if functions.size else None

    def source_of(self, address: int, function: str | None) -> Location | None:
        """The innermost of the inlined frames that is the user's own code."""
        unit = self._dwarf.unit_at(address) if self._dwarf else None
        if unit is None:
            return None
        from hiptrace.agent.code.dwarf import value_of

        lines = self._lines(unit)
        file, line = lines.at(address)
        with suppress(Exception):
            for call in reversed(unit.scopes_at(address)[1:]):
                name = demangle(value_of(call, "DW_AT_linkage_name") or value_of(call, "DW_AT_name", ""))
                if line and not _is_plumbing(name, file or ""):
                    return name or None, file, line
                file, line = lines.file(value_of(call, "DW_AT_call_file")), value_of(call, "DW_AT_call_line")
        return function, file, line or None

    @cached_property
    def _dwarf(self) -> "Dwarf | None":
        with suppress(Exception):
            if self._elf.section(".debug_info") and self._elf.section(".debug_line"):
                from hiptrace.agent.code.dwarf import Dwarf

                return Dwarf(self._elf)
        return None


class _Lines:
    """The line table of one compilation unit."""

    def __init__(self, unit: "Unit") -> None:
        program = unit.dwarf.line_program_for_CU(unit.unit)
        home = getattr(unit.top.attributes.get("DW_AT_comp_dir"), "value", b"")
        self._first = 0 if program["version"] >= 5 else 1
        folders = [home] * self._first + list(program["include_directory"])
        self._files = [
            os.path.normpath(os.path.join(home, folders[entry.dir_index], entry.name)).decode(
                errors="replace"
            )
            for entry in program["file_entry"]
        ]
        rows, sequence = [], []
        for state in filter(None, (entry.state for entry in program.get_entries())):
            sequence.append((state.address, not state.end_sequence, state.file, state.line))
            if state.end_sequence:
                rows += sequence if sequence[0][0] else []  # What the linker discarded starts at 0.
                sequence = []
        self._rows = sorted(rows, key=lambda row: row[:2])

    def file(self, index: int | None) -> str | None:
        known = index is not None and 0 <= index - self._first < len(self._files)
        return self._files[(index or 0) - self._first] if known else None

    def at(self, address: int) -> tuple[str | None, int | None]:
        index = bisect_right(self._rows, address, key=lambda row: row[0]) - 1
        if index < 0 or not self._rows[index][1]:
            return None, None
        return self.file(self._rows[index][2]), self._rows[index][3]


def _is_plumbing(function: str, file: str) -> bool:
    return (
        "__device_stub__" in function or "/include/hip/" in file or "cuda_runtime" in os.path.basename(file)
    )
