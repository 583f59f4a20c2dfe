"""Adds to a kernel what its source says: names, types, and where it is defined."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from hiptrace.agent.code.debug_files import Home, with_debug_information
from hiptrace.agent.code.elf import Elf
from hiptrace.agent.code.names import without_file_tag
from hiptrace.model.kernels import Kernel

if TYPE_CHECKING:
    from hiptrace.agent.code.dwarf import Dwarf
    from hiptrace.agent.code.signatures import Signatures


class Sources:
    """Of one code object or cubin. pyelftools is slow to import, so that waits for debug information."""

    def __init__(self, elf: Elf, home: Home, host: Callable[[], Elf | None] = lambda: None) -> None:
        """`host` opens the binary that the code is embedded in."""
        self._elf, self._home, self._host = elf, home, host

    def complete(self, kernel: Kernel, entry: int | None) -> Kernel:
        """`entry` is the address of its code, which a cubin does not have."""
        with suppress(Exception):  # pyelftools raises anything. What was found until then holds.
            if signatures := self._signatures:
                by_name = entry is None
                function = (
                    signatures.function_named(kernel.symbol)
                    if by_name
                    else signatures.function_at(entry or 0)
                )
                if function and kernel.parameters:
                    kernel = replace(kernel, parameters=signatures.describe(function, kernel.parameters))
                typed = [
                    each._replace(
                        debug_type=signatures.variable_type(without_file_tag(each.symbol), function)
                    )
                    for each in kernel.variables
                ]
                kernel = replace(kernel, variables=tuple(typed))
                if entry is not None:
                    kernel = replace(kernel, source=signatures.source_at(entry))
        return kernel

    @cached_property
    def _signatures(self) -> "Signatures | None":
        dwarf = self._dwarf_of(lambda: self._elf)
        if dwarf is None:
            return None
        from hiptrace.agent.code.signatures import Signatures

        return Signatures(dwarf, lambda: self._dwarf_of(self._host))

    def _dwarf_of(self, binary: Callable[[], Elf | None]) -> "Dwarf | None":
        with suppress(Exception):
            if (elf := binary()) and (debug := with_debug_information(elf, self._home)):
                from hiptrace.agent.code.dwarf import Dwarf

                return Dwarf(debug, self._home)
        return None
