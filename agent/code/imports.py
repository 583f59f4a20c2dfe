"""Reads from an x86-64 call instruction which function of another binary it calls.

A function that ends by jumping to another leaves no frame, as rocrand_generate_uniform does. Its name is then
found only at its caller.
"""

import re
from functools import cached_property

from hiptrace.agent.code.elf import EXECUTABLE, Elf, Rows, SymbolTable

_CALL, _CALL_THROUGH_SLOT = b"\xe8", b"\xff\x15"  # Each goes on with a distance of 4 bytes from its own end.
_STUB = re.compile(rb"(?:\xf3\x0f\x1e\xfa)?\xf2?\xff\x25(.{4})", re.DOTALL)  # [endbr64] [bnd] jmp *slot(%rip)
_LONGEST_STUB = 11
_GLOB_DAT, _JUMP_SLOT = 6, 7  # The relocations that put a function's address into a slot.


class Imports:
    def __init__(self, elf: Elf) -> None:
        self._elf = elf

    def called_before(self, address: int) -> str | None:
        """The symbol that the call which returns to `address` names. None for any other kind of call."""
        call = self._code(address - 6, 6)
        target = address + _distance(call[2:])
        if call.startswith(_CALL_THROUGH_SLOT):
            return self._symbol_in(target)
        if call[1:2] == _CALL and (stub := _STUB.match(self._code(target, _LONGEST_STUB))):
            return self._symbol_in(target + stub.end() + _distance(stub[1]))
        return None

    def _code(self, address: int, size: int) -> bytes:
        section = self._elf.section_at(address)
        if section is None or not section.flags & EXECUTABLE:
            return b""
        return self._elf.contents(section).peek(address - section.address, size)

    def _symbol_in(self, slot: int) -> str | None:
        found = self._slots["symbol"][self._slots["offset"] == slot]
        return self._symbols.name(self._symbols.rows[found[0]]) if found.size else None

    @cached_property
    def _slots(self) -> Rows:
        rows = self._elf.relocations()
        slots: Rows = rows[(rows["type"] == _GLOB_DAT) | (rows["type"] == _JUMP_SLOT)]
        return slots

    @cached_property
    def _symbols(self) -> SymbolTable:
        return self._elf.symbols(dynamic=True)


def _distance(field: bytes) -> int:
    return int.from_bytes(field, "little", signed=True)
