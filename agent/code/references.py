"""What an AMD kernel refers to, read from its machine code: its device variables, and the hash of its code.

Code reaches a variable or a function by `s_getpc_b64` and then adding a literal. The sum is the
thing itself, or a slot that the loader fills with its address.
"""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hiptrace.agent.code.elf import EXECUTABLE, FUNCTION, OBJECT, WRITABLE, Elf
from hiptrace.agent.code.limits import UnreadableError
from hiptrace.agent.code.names import variable_name
from hiptrace.agent.code.pieces import Piece, digest_of, hash_of, pieces_from, without_path
from hiptrace.agent.code.regions import Region
from hiptrace.agent.code.sharing import Sharing, combined, on_amd
from hiptrace.agent.code.targets import split_target

_INTERNAL = ("__hip_cuid_", "__oclc_", "llvm.", "_ZTV")
_SOP1, _SOP1_MASK = 0xBE800000, 0xFF80FF00
_ADD_32, _ADD_64 = 0x8000FF00, 0xA980FE00  # s_add_u32 and s_add_nc_u64, each with a literal.
_ADD_CARRY = 0x8200FF00  # s_addc_u32, with the upper half of the literal.
_ADD_WITHIN = 6  # Words from s_getpc_b64.
_SUBTRACT, _SUBTRACT_MASK = 0x80800000, 0xFE8000FF  # s_sub_u32 or s_sub_i32, and its first source.
_FOLDED_BYTES = 64
_TEXT_BYTES = 1 << 16
_TABLE_ALIGNMENT = 16
_DESCRIPTOR_BYTES, _DESCRIPTOR_ENTRY = 64, slice(16, 24)  # The latter is the distance to the code.
_TEXT = re.compile(rb"[\t\n\r\x1b -~]+\0+")


class DeviceVariable(NamedTuple):
    name: str
    size: int
    constant: bool  # In read-only memory. Older compilers put __constant__ variables elsewhere.


class _Symbol(NamedTuple):
    address: int
    size: int  # 0 for a constant with no symbol, such as a string or a local table.
    variable: DeviceVariable | None  # None for a function, and for the compiler's own data.
    function: bool


class _Reference(NamedTuple):
    register: int
    address: int
    literals: list[int]  # Which words of the code hold the distance to it.


class References:
    def __init__(self, elf: Elf, target: str) -> None:
        self._elf = elf
        self._processor = processor = split_target(target)[0]
        opcodes = {"gfx8": 0x1C, "gfx9": 0x1C, "gfx10": 0x1F, "gfx11": 0x47, "gfx12": 0x47}
        self._get_pc = next((op for family, op in opcodes.items() if processor.startswith(family)), None)
        self._entries: dict[str, _Symbol] = {}
        self._descriptors: dict[str, int] = {}  # The address of each kernel's.
        self._symbols = sorted(self._read_symbols(), key=lambda symbol: symbol[:2])
        self._starts = [symbol.address for symbol in self._symbols]
        self._all = [symbol.variable for symbol in self._symbols if symbol.variable]
        self._piece = cache(self._read_piece)
        self._sharing = cache(self._read_sharing)
        # Variables that merely lie behind one that a function uses. As operands they need not be in its hash.
        self._perhaps_used: dict[_Symbol, list[tuple[_Symbol, int]]] = defaultdict(list)

    def entry_of(self, kernel: str) -> int | None:
        return self._entries[kernel].address if kernel in self._entries else None

    def variables_of(self, kernel: str) -> list[DeviceVariable]:
        """All of the code object's, where it cannot be told."""
        try:
            used = pieces_from(self._entries[kernel], self._widened_piece)
        except (KeyError, UnreadableError):
            return sorted(self._all)
        return sorted(symbol.variable for symbol in used if symbol.variable)

    def hash_of(self, kernel: str) -> str | None:
        """The descriptor counts too: it says whether denormals are flushed, and how much LDS there is."""
        with suppress(KeyError, UnreadableError):
            descriptor = bytearray(self._bytes_at(self._descriptors[kernel], _DESCRIPTOR_BYTES).read())
            del descriptor[_DESCRIPTOR_ENTRY]
            return hash_of(pieces_from(self._entries[kernel], self._piece), bytes(descriptor))
        return None

    def sharing_of(self, kernel: str) -> Sharing:
        with suppress(KeyError, UnreadableError):
            reached = pieces_from(self._entries[kernel], self._piece)
            return combined(self._sharing(symbol) for symbol in reached if symbol.function)
        return Sharing()

    def _read_sharing(self, function: _Symbol) -> Sharing:
        return on_amd(self._words(function), self._processor)

    def _read_symbols(self) -> list[_Symbol]:
        table, symbols = self._elf.symbols(), []
        strings = Region.of_bytes(table.strings.read())
        for name, _, _, _, address, size in table.of_type(FUNCTION).tolist():
            symbols.append(_Symbol(address, size, None, True))
            self._entries[strings.text(name)] = symbols[-1]
        for at, info, _, _, address, size in table.of_type(OBJECT).tolist():
            if (name := strings.text(at)).endswith(".kd"):
                self._descriptors[name.removesuffix(".kd")] = address
            elif size and (section := self._elf.section_at(address)):
                constant, local = not section.flags & WRITABLE, info >> 4 == 0
                # Nothing can change these. NAME.managed is only the first value of a managed variable.
                fixed = (constant and local) or name.startswith(_INTERNAL) or name.endswith(".managed")
                symbols.append(
                    _Symbol(address, size, None if fixed else DeviceVariable(name, size, constant), False)
                )
        return symbols

    def _widened_piece(self, symbol: _Symbol) -> Piece[_Symbol]:
        digest, targets = self._piece(symbol)
        return Piece(digest, targets + self._perhaps_used.get(symbol, []))

    def _read_piece(self, symbol: _Symbol) -> Piece[_Symbol]:
        if symbol.function:
            return self._function(symbol)
        if symbol.size == 0:
            return Piece(digest_of([self._unnamed(symbol.address)]), [])
        name = variable_name(symbol.variable.name) if symbol.variable else ""
        held = (to for slot, to in self._slots.items() if 0 <= slot - symbol.address < symbol.size)
        content = self._bytes_at(symbol.address, symbol.size)
        # The compiler's own tables count as they would with their symbols stripped.
        blocks = (
            chain(content.blocks(), [name.encode()]) if name else [without_path(content.read()).rstrip(b"\0")]
        )
        return Piece(digest_of(blocks), [self._target(address) for address in held])

    def _function(self, function: _Symbol) -> Piece[_Symbol]:
        words = self._words(function)
        blanked, targets, callees = words.copy(), [], set()
        previous = 0
        for register, pointed_at, literals in self._references(function.address, words):
            blanked[literals] = 0
            start, previous = previous, pointed_at
            if _subtracts_from(register, words[literals[-1] :]) and self._is_text(start, pointed_at):
                continue  # The end of a string, for its length. What begins there is a mere neighbour.
            address = pointed_at if self._find(pointed_at) else self._slots.get(pointed_at, pointed_at)
            symbol, following = self._find(address), self._just_after(address)
            if symbol and symbol.function:
                callees.add(register)
            if symbol or not following or self._is_constant(address):
                targets.append(self._target(address))
            if following and symbol and following.variable:
                self._perhaps_used[function].append((following, 0))
            elif following:
                targets.append((following, address - following.address))
        calls = words[words & _SOP1_MASK == _SOP1 | (self._get_pc or 0) + 2 << 8] & 0xFF  # s_swappc_b64
        if not callees.issuperset(calls.tolist()):  # Through a pointer, so it may call anything.
            targets += [(self._entries[name], 0) for name in sorted(self._entries.keys() - self._descriptors)]
        return Piece(digest_of([blanked.tobytes()]), targets)

    def _words(self, function: _Symbol) -> NDArray[np.uint32]:
        if function.size == 0:
            raise UnreadableError("a function has no code")
        return np.frombuffer(self._bytes_at(function.address, function.size & ~3).read(), "<u4")

    def _references(self, start: int, words: NDArray[np.uint32]) -> Iterator[_Reference]:
        if self._get_pc is None:
            raise UnreadableError("the instructions of this GPU are not known")
        for at in np.flatnonzero(words & _SOP1_MASK == _SOP1 | self._get_pc << 8).tolist():
            register, after = int(words[at]) >> 16 & 0x7F, at + 1
            distance, literals = _literal(words[after:][: 2 * _ADD_WITHIN].tolist(), register)
            yield _Reference(register, start + 4 * after + distance, [after + each for each in literals])

    def _unnamed(self, address: int) -> bytes:
        """A constant with no symbol has no size either. It is taken to end where something else begins.

        Code may also point into the middle of a table, so only an aligned address ends one.
        """
        section = self._elf.section_at(address)
        end = section.address + section.size if section else address
        first, last = bisect_right(self._boundaries, address), bisect_left(self._boundaries, end)
        stops = [*self._boundaries[first:last], end]
        if _TEXT.fullmatch(text := self._bytes_at(address, stops[0] - address).read()):
            return without_path(text).rstrip(b"\0")
        stop = next(at for at in stops if at % _TABLE_ALIGNMENT == 0 or at == end or self._find(at))
        return self._bytes_at(address, stop - address).read().rstrip(b"\0")

    @cached_property
    def _boundaries(self) -> list[int]:
        """Where a symbol starts or any code points. This reads all the code, so few kernels should ask."""
        found = {*self._starts, *self._descriptors.values()}
        for function in self._entries.values():
            with suppress(UnreadableError):
                found.update(
                    each.address for each in self._references(function.address, self._words(function))
                )
        return sorted(found)

    @cached_property
    def _slots(self) -> dict[int, int]:
        """The addresses that the loader stores, by where it stores them."""
        dynamic = self._elf.symbols(dynamic=True).rows["value"].tolist()
        return {
            offset: addend + (dynamic[symbol] if 0 < symbol < len(dynamic) else 0)
            for offset, _, symbol, addend in sorted(self._elf.relocations().tolist())
        }

    def _bytes_at(self, address: int, size: int) -> Region:
        """Empty for memory that starts as zeros."""
        section = self._elf.section_at(address)
        if section is None:
            raise UnreadableError("an address lies in no section")
        contents = self._elf.contents(section)
        return contents.part(address - section.address, size) if contents.size else contents

    def _just_after(self, address: int) -> _Symbol | None:
        """For `a[i - 1]` the compiler folds the -1 into the literal, which then points short of `a`."""
        index, within = bisect_right(self._starts, address), self._find(address)
        reach = min(_FOLDED_BYTES, address - within.address) if within else _FOLDED_BYTES
        following = self._symbols[index : index + 1]
        return next((s for s in following if not s.function and s.address - address <= reach), None)

    def _find(self, address: int) -> _Symbol | None:
        index = bisect_right(self._starts, address) - 1
        return self._symbols[index] if index >= 0 and address < sum(self._symbols[index][:2]) else None

    def _is_text(self, start: int, stop: int) -> bool:
        short = self._is_constant(start) and self._is_constant(stop - 1) and 0 < stop - start <= _TEXT_BYTES
        return short and bool(_TEXT.fullmatch(self._bytes_at(start, stop - start).read()))

    def _is_constant(self, address: int) -> bool:
        section = self._elf.section_at(address)
        return section is not None and not section.flags & (WRITABLE | EXECUTABLE)

    def _target(self, address: int) -> tuple[_Symbol, int]:
        if symbol := self._find(address):
            return symbol, address - symbol.address
        if not self._is_constant(address):
            if self._is_constant(address - 1):  # Just past the last constant.
                return self._target(address - 1)
            raise UnreadableError("code refers to something with no symbol")
        return _Symbol(address, 0, None, False), 0


def _subtracts_from(register: int, words: NDArray[np.uint32]) -> bool:
    return bool((words[: 2 * _ADD_WITHIN] & _SUBTRACT_MASK == _SUBTRACT | register).any())


def _literal(words: list[int], register: int) -> tuple[int, list[int]]:
    """What the next instructions add to the register, and which of their words hold that."""
    low, high = register << 16 | register, register + 1 << 16 | register + 1
    for at, word in enumerate(words[: min(_ADD_WITHIN, len(words) - 2)]):
        if word ^ low in (_ADD_32, _ADD_64):
            carries = (n + 1 for n in range(at + 2, len(words) - 1) if words[n] ^ high == _ADD_CARRY)
            upper = [at + 2] if word ^ low == _ADD_64 else list(carries)[:1]
            return (words[at + 1] ^ 1 << 31) - (1 << 31), [at + 1, *upper]
    raise UnreadableError("an unknown use of the program counter")
