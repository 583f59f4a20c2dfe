"""NVIDIA's code: which device variables a kernel uses, and whether it launches kernels itself.

The driver gives a variable's address by its name, but lists no names. A cubin has them in its symbol table.
Code reaches a variable by a relocation of its own, or through a slot in constant bank 4.
"""

import struct
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import zstandard

from hiptrace.agent.code.elf import EXECUTABLE, FUNCTION, MAGIC, OBJECT, Elf
from hiptrace.agent.code.limits import MAX_BUNDLE_ENTRIES, MAX_TABLE_BYTES, UnreadableError
from hiptrace.agent.code.regions import Region

_WRAPPER_MAGIC, _FATBIN_MAGIC = b"\xb1\x43\x62\x46", b"\x50\xed\x55\xba"
_WRAPPER, _FATBIN = struct.Struct("<8xQ"), struct.Struct("<6xHQ")
_ENTRY = struct.Struct("<H2xIQI8xI8xQ8xQ")
_CUBIN = 2  # The kind of an entry. The others hold PTX or intermediate code.
_LZ4, _ZSTD = 0x2000, 0x8000  # Flags of an entry.
_DECODED = range(70, 122)  # The architectures whose instructions name a constant as `_slots_read` expects.
_SLOT_BANK = 4
_LDC, _LDCU, _NO_REGISTER = 0xB82, 0x7AC, 255  # The opcodes that load a constant, and the register RZ.
_DEVICE_RUNTIME = ("__cudaCDP", "cudaLaunchDevice", "cudaGetParameterBuffer")


class _Entry(NamedTuple):
    kind: int
    header_size: int
    size: int
    compressed_size: int
    architecture: int
    flags: int
    expanded_size: int


class KernelUses(NamedTuple):
    variables: list[str]
    launches_kernels: bool


class Cubin:
    def __init__(self, memory: Region, address: int, architecture: int) -> None:
        """`address` is what the driver was given to load. `architecture` is 90 for sm_90."""
        self._elf = elf = Elf(_cubin_in(memory, address, architecture))
        self._decoded = architecture in _DECODED
        table = elf.symbols()
        self._table = table._replace(strings=Region.of_bytes(table.strings.read()))
        self._slots: dict[int, int] = {}  # The symbol at each offset of the bank.
        self._named_by: dict[int, set[int]] = defaultdict(set)  # The symbols in each section of code.
        self._in_data: set[int] = set()  # Any kernel may load these addresses.
        for index, offsets, symbols in elf.all_relocations():
            name = elf.name_of(index)
            if name == f".nv.constant{_SLOT_BANK}":
                self._slots |= zip(offsets, symbols, strict=True)
            elif elf.sections[index].flags & EXECUTABLE:
                self._named_by[index].update(symbols)
            elif name.startswith((".nv.global", ".nv.constant")):
                self._in_data.update(symbols)

    def uses(self, kernel: str) -> KernelUses:
        section = self._elf.section(f".text.{kernel}")
        if section is None:
            raise UnreadableError("the kernel is not in this code")
        variables, launches = [], False
        start = self._elf.sections.index(section)
        sections_read = {start}
        symbols_left = self._in_data | self._symbols_in(start)
        symbols_met = set(symbols_left)
        while symbols_left:
            row = self._table.rows[symbols_left.pop()]
            name, kind, index = self._table.name(row), row["info"] & 15, int(row["section"])
            if name.startswith(_DEVICE_RUNTIME):
                launches |= "Launch" in name
            elif kind == FUNCTION and index and index not in sections_read:
                sections_read.add(index)
                symbols_left |= self._symbols_in(index) - symbols_met
                symbols_met |= symbols_left
            elif (
                kind == OBJECT
                and self._elf.name_of(index).startswith(".nv.global")
                and _is_the_programs(name)
            ):
                variables.append(name)
        return KernelUses(sorted(variables), launches)

    def _symbols_in(self, index: int) -> set[int]:
        offsets = self._slots_read(index) if self._decoded and self._slots else self._slots
        return self._named_by[index] | {self._slots[offset] for offset in offsets if offset in self._slots}

    def _slots_read(self, index: int) -> list[int]:
        """An instruction has 16 bytes. Other operands can pass for a constant, which only adds a variable."""
        words = np.frombuffer(self._elf.contents(self._elf.sections[index]).read(), "<u8")[::2]
        words = words[words >> 54 & 31 == _SLOT_BANK]
        opcodes = words & 0xFFF
        offsets = np.where(opcodes == _LDCU, words >> 37, words >> 38) & 0xFFF8
        calls = (opcodes == _LDC) & (words >> 24 & 0xFF != _NO_REGISTER)  # As to vprintf, by a register.
        return [int(offset) for offset in np.unique(offsets[~calls])]


def _is_the_programs(name: str) -> bool:
    """As opposed to the compiler's strings and tables, and those of the device runtime."""
    if name.startswith("__nv_static_"):
        return "cuda_device_runtime" not in name
    return not name.startswith(("$", "__", "_ZTV"))


def _cubin_in(memory: Region, address: int, architecture: int) -> Region:
    if memory.peek(address, 4) == _WRAPPER_MAGIC:
        (address,) = _WRAPPER.unpack(memory.read(address, _WRAPPER.size))
    if memory.peek(address, len(MAGIC)) == MAGIC:
        return memory.part(address)
    # The build that the driver picks. If it compiles PTX instead, an older build has the same variables.
    fitting = [
        (entry, payload)
        for entry, payload in _entries(memory.part(address))
        if entry.kind == _CUBIN and entry.architecture <= architecture
    ]
    if not fitting:
        raise UnreadableError("there is no build for this GPU")
    entry, payload = max(fitting, key=lambda each: each[0].architecture)
    if entry.flags & _LZ4 or entry.expanded_size > MAX_TABLE_BYTES:
        raise UnreadableError("the code cannot be decompressed")
    if entry.flags & _ZSTD:
        reader = zstandard.ZstdDecompressor().stream_reader(payload.read(0, entry.compressed_size))
        return Region.of_bytes(reader.read(entry.expanded_size))
    return payload


def _entries(fatbin: Region) -> Iterator[tuple[_Entry, Region]]:
    if fatbin.peek(0, 4) != _FATBIN_MAGIC:
        raise UnreadableError("not NVIDIA's machine code")
    rest = fatbin.part(*_FATBIN.unpack(fatbin.read(0, _FATBIN.size)))
    for _ in range(MAX_BUNDLE_ENTRIES):
        if rest.size < _ENTRY.size:
            return
        entry = _Entry._make(_ENTRY.unpack(rest.read(0, _ENTRY.size)))
        yield entry, rest.part(entry.header_size, entry.size)
        rest = rest.part(entry.header_size + entry.size)
