"""Which device variables a kernel uses, read from its machine code.

Code reaches a variable or a function by `s_getpc_b64` and then adding a literal. The sum is the
thing itself, or a slot that the loader fills with its address.
"""

from bisect import bisect_right
from typing import NamedTuple

import numpy as np

from hiptrace.agent.code.elf import EXECUTABLE, FUNCTION, OBJECT, WRITABLE, Elf
from hiptrace.agent.code.limits import UnreadableError
from hiptrace.agent.code.targets import split_target

_INTERNAL = ("__hip_cuid_", "__oclc_", "llvm.", "_ZTV")
_SOP1, _SOP1_MASK = 0xBE800000, 0xFF80FF00
_ADD_32, _ADD_64 = 0x8000FF00, 0xA980FE00  # s_add_u32 and s_add_nc_u64, each with a literal.
_ADD_WITHIN = 6  # Words from s_getpc_b64.
_FOLDED_BYTES = 64


class DeviceVariable(NamedTuple):
    name: str
    size: int
    constant: bool  # In read-only memory. Older compilers put __constant__ variables elsewhere.


class _Symbol(NamedTuple):
    address: int
    size: int
    variable: DeviceVariable | None  # None for a function, and for the compiler's own data.
    function: bool


class Uses:
    def __init__(self, elf: Elf, target: str) -> None:
        self._elf = elf
        processor = split_target(target)[0]
        opcodes = {"gfx8": 0x1C, "gfx9": 0x1C, "gfx10": 0x1F, "gfx11": 0x47, "gfx12": 0x47}
        self._get_pc = next((op for family, op in opcodes.items() if processor.startswith(family)), None)
        self._entries: dict[str, _Symbol] = {}
        self._kernels: set[str] = set()
        self._symbols = sorted(self._read_symbols(), key=lambda symbol: symbol[:2])
        self._starts = [symbol.address for symbol in self._symbols]
        self._all = [symbol.variable for symbol in self._symbols if symbol.variable]

    def entry_of(self, kernel: str) -> int | None:
        return self._entries[kernel].address if kernel in self._entries else None

    def variables_of(self, kernel: str) -> list[DeviceVariable]:
        """All of the code object's, where it cannot be told."""
        try:
            used = self._reach(self._entries[kernel]) if self._all else set()
        except (KeyError, UnreadableError):
            return sorted(self._all)
        return sorted(symbol.variable for symbol in used if symbol.variable)

    def _read_symbols(self) -> list[_Symbol]:
        table, symbols = self._elf.symbols(), []
        for row in table.of_type(FUNCTION):
            symbols.append(_Symbol(int(row["value"]), int(row["size"]), None, True))
            self._entries[table.name(row)] = symbols[-1]
        for row in table.of_type(OBJECT):
            name, address, size = table.name(row), int(row["value"]), int(row["size"])
            if name.endswith(".kd"):
                self._kernels.add(name.removesuffix(".kd"))
            elif size and (section := self._elf.section_at(address)):
                constant, local = not section.flags & WRITABLE, row["info"] >> 4 == 0
                # Nothing can change these. NAME.managed is only the first value of a managed variable.
                fixed = (constant and local) or name.startswith(_INTERNAL) or name.endswith(".managed")
                symbols.append(
                    _Symbol(address, size, None if fixed else DeviceVariable(name, size, constant), False)
                )
        return symbols

    def _reach(self, kernel: _Symbol) -> set[_Symbol]:
        dynamic = self._elf.symbols(dynamic=True).rows["value"].tolist()
        slots = {
            offset: addend + (dynamic[symbol] if 0 < symbol < len(dynamic) else 0)
            for offset, _, symbol, addend in self._elf.relocations().tolist()
        }
        reached, unread = {kernel}, [kernel]
        while unread:
            symbol = unread.pop()
            if symbol.function:
                addresses = self._addresses_in(symbol, slots)
            else:
                addresses = [to for slot, to in slots.items() if 0 <= slot - symbol.address < symbol.size]
            found = {other for address in addresses if (other := self._symbol_at(address))} - reached
            reached |= found
            unread += found
        return reached

    def _addresses_in(self, function: _Symbol, slots: dict[int, int]) -> list[int]:
        section = self._elf.section_at(function.address)
        if section is None or function.size == 0 or self._get_pc is None:
            raise UnreadableError("a function has no code")
        code = self._elf.contents(section).read(function.address - section.address, function.size & ~3)
        words = np.frombuffer(code, "<u4")
        addresses, callees = [], set()
        for at in np.flatnonzero(words & _SOP1_MASK == _SOP1 | self._get_pc << 8).tolist():
            register = int(words[at]) >> 16 & 0x7F
            address = (
                function.address
                + 4 * at
                + 4
                + _literal(words[at + 1 :][: _ADD_WITHIN + 1].tolist(), register)
            )
            if address in slots and self._find(address) is None:
                address = slots[address]
            symbol, following = self._find(address), self._just_after(address)
            if symbol and symbol.function:
                callees.add(register)
            addresses += following if following and not symbol else [address, *following]
        calls = words[words & _SOP1_MASK == _SOP1 | self._get_pc + 2 << 8] & 0xFF  # s_swappc_b64
        if not callees.issuperset(calls.tolist()):  # Through a pointer, so it may call anything.
            addresses += [entry.address for name, entry in self._entries.items() if name not in self._kernels]
        return addresses

    def _just_after(self, address: int) -> list[int]:
        """For `a[i - 1]` the compiler folds the -1 into the literal, which then points short of `a`."""
        index, within = bisect_right(self._starts, address), self._find(address)
        reach = min(_FOLDED_BYTES, address - within.address) if within else _FOLDED_BYTES
        following = self._symbols[index : index + 1]
        return [each.address for each in following if each.variable and each.address - address <= reach]

    def _find(self, address: int) -> _Symbol | None:
        index = bisect_right(self._starts, address) - 1
        return self._symbols[index] if index >= 0 and address < sum(self._symbols[index][:2]) else None

    def _symbol_at(self, address: int) -> _Symbol | None:
        """None for constants with no name, such as strings."""
        symbol = self._find(address)
        if symbol is None:
            section = self._elf.section_at(address)
            if section is None or section.flags & (WRITABLE | EXECUTABLE):
                raise UnreadableError("code refers to something with no symbol")
        return symbol


def _literal(words: list[int], register: int) -> int:
    """What the next instructions add to the register."""
    for at, word in enumerate(words[:-1]):
        if word ^ (register << 16 | register) in (_ADD_32, _ADD_64):
            return (words[at + 1] ^ 1 << 31) - (1 << 31)
    raise UnreadableError("an unknown use of the program counter")
