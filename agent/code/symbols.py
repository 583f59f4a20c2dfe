"""Turns an address in a host binary into a function, a file and a line."""

import os
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING

import numpy as np

from hiptrace.agent.code.debug_files import Home, with_debug_information
from hiptrace.agent.code.elf import FUNCTION, Elf
from hiptrace.agent.code.imports import Imports
from hiptrace.agent.code.names import demangle
from hiptrace.agent.code.regions import Region
from hiptrace.model.gpu_libraries import public_call

if TYPE_CHECKING:
    from hiptrace.agent.code.dwarf import Dwarf

Location = tuple[
    str | None, str | None, int | None
]  # A function, a file and a line, as far as they are known.


class Symbolizer:
    def __init__(self, root: str = "") -> None:
        """`root` is our way to the `/` of the process."""
        self._root = root
        self._binary = lru_cache(maxsize=64)(_Binary)

    def resolve(self, binary: str, address: int) -> Location:
        """`address` is the file's own, inside a call instruction. Whatever is not known is None."""
        location: Location = (None, None, None)
        with suppress(Exception):  # pyelftools raises anything at corrupt input.
            opened = self._binary(Home(self._root, binary))
            location = (opened.function_at(address), None, None)
            # What was inlined into a library's public function must not hide its name.
            if not public_call(location[0]):
                location = opened.source_of(address, location[0]) or location
        return location

    def callee(self, binary: str, address: int) -> str | None:
        """The GPU library's function that is called by name. `address` is the call's last byte."""
        with suppress(Exception):
            return public_call(self._binary(Home(self._root, binary)).imports.called_before(address + 1))
        return None


class _Binary:
    def __init__(self, home: Home) -> None:
        elf = Elf(Region.of_file(home.root + home.path))
        self._home, self._debug = home, with_debug_information(elf, home)
        self._symbols = (self._debug if self._debug and self._debug.section(".symtab") else elf).symbols()
        self.imports = Imports(elf)

    def function_at(self, address: int) -> str | None:
        # One pass costs less than the sort that a search would need. An address below a start wraps.
        rows = self._symbols.rows
        holding = rows[np.flatnonzero(np.uint64(address) - rows["value"] < rows["size"])]
        functions = self._symbols._replace(rows=holding).of_type(FUNCTION)
        return demangle(self._symbols.name(functions[-1]).partition("@")[0]) if functions.size else None

    def source_of(self, address: int, function: str | None) -> Location | None:
        """The innermost of the inlined frames that is the user's own code."""
        unit = self._dwarf.unit_at(address) if self._dwarf else None
        if unit is None:
            return None
        from hiptrace.agent.code.dwarf import symbol_of, value_of

        lines = unit.lines
        file, line = lines.at(address)
        with suppress(Exception):
            for call in reversed(unit.scopes_at(address)[1:]):
                name = demangle(symbol_of(call))
                if line and not _is_plumbing(name, file or ""):
                    return name or None, file, line
                file, line = lines.file(value_of(call, "DW_AT_call_file")), value_of(call, "DW_AT_call_line")
        return function, file, line or None

    @cached_property
    def _dwarf(self) -> "Dwarf | None":
        with suppress(Exception):
            if self._debug and self._debug.section(".debug_line"):
                from hiptrace.agent.code.dwarf import Dwarf

                return Dwarf(self._debug, self._home)
        return None


def _is_plumbing(function: str, file: str) -> bool:
    return (
        "__device_stub__" in function or "/include/hip/" in file or "cuda_runtime" in os.path.basename(file)
    )
