"""NVIDIA's code: which device variables a kernel uses, whether it launches kernels, and the hash of its code.

The driver gives a variable's address by its name, but lists no names. A cubin has them in its symbol table.
Code reaches a variable by a relocation of its own, or through a slot in constant bank 4.
"""

import re
import struct
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hiptrace.agent.code import sass
from hiptrace.agent.code.elf import EXECUTABLE, FUNCTION, OBJECT, Elf, Relocation
from hiptrace.agent.code.fatbins import build_for
from hiptrace.agent.code.limits import UnreadableError
from hiptrace.agent.code.names import variable_name
from hiptrace.agent.code.pieces import Piece, digest_of, hash_of, pieces_from, without_path
from hiptrace.agent.code.regions import Region
from hiptrace.agent.code.sharing import Sharing, combined, on_nvidia
from hiptrace.model.kernels import Code, Source

_LOADED = (".text", ".nv.global", ".nv.constant")
_DEVICE_RUNTIME = ("__cudaCDP", "cudaLaunchDevice", "cudaGetParameterBuffer")
# Strings and tables that nvcc or Triton makes, and numbers through the file.
_LITERAL = re.compile(r"\$|^(?:__unnamed|assert(?:Message|File|Func)|printfFormat)_\d+$")
_REGISTERS, _STACK, _ANNOTATIONS = 0x2F, 0x12, 0x55  # Attributes in .nv.info.
_SIZED, _SPILL = 4, 1  # The format of an attribute that has a payload, and a kind of annotation.
_RESERVED_SHARED_BYTES = 1024  # From sm_90 on, the compiler counts this for the driver's own use.


class KernelUses(NamedTuple):
    variables: list[str]
    launches_kernels: bool


class _Symbol(NamedTuple):
    name: int
    info: int
    other: int
    section: int
    value: int
    size: int


class _Place(NamedTuple):
    """A whole section of code, or else one symbol."""

    section: int
    symbol: int | None = None


class Cubin:
    def __init__(self, image: Region, architecture: int) -> None:
        """`image` is a cubin or a fat binary. `architecture` is 90 for sm_90."""
        cubin, self._runs = build_for(image, architecture)
        self.elf = Elf(cubin)
        self._architecture = architecture
        table = self.elf.symbols()
        self._rows, self._strings = table.rows, Region.of_bytes(table.strings.read())
        self._slots: dict[int, Relocation] = {}  # By offset in the bank.
        self._relocations: dict[int, list[Relocation]] = defaultdict(list)  # By the section they patch.
        self._in_data: set[int] = set()  # Any kernel may load these symbols' addresses.
        self._pieces: dict[_Place, Piece[_Place]] = {}
        self._sharing: dict[int, Sharing] = {}  # By section.
        for index, relocations in self.elf.relocations_of(lambda name: name.startswith(_LOADED)):
            name = self.elf.name_of(index)
            if name == f".nv.constant{sass.SLOT_BANK}":
                self._slots |= {each.offset: each for each in relocations}
            elif self.elf.sections[index].flags & EXECUTABLE:
                self._relocations[index] += relocations
            else:
                self._in_data.update(each.symbol for each in relocations)

    def section_of(self, kernel: str) -> int:
        section = self.elf.section(f".text.{kernel}")
        if section is None:
            raise UnreadableError("the kernel is not in this code")
        return self.elf.sections.index(section)

    def uses(self, kernel: str) -> KernelUses:
        variables, launches = [], False
        for section, symbol in self._pieces_of(kernel):
            if symbol is None:
                continue
            name, is_data = self._name(symbol), self._symbol(symbol).info & 15 == OBJECT
            if name.startswith(_DEVICE_RUNTIME):
                launches |= "Launch" in name
            elif is_data and self.elf.name_of(section).startswith(".nv.global") and _is_the_programs(name):
                variables.append(name)
        return KernelUses(sorted(variables), launches)

    def constants(self) -> list[str]:
        """The __constant__ variables. Any kernel may use them."""
        return sorted(filter(_is_the_programs, map(self._name, self._constant_starts.values())))

    def code(self, kernel: str) -> Code:
        """Empty where the driver compiles the kernel anew."""
        if not self._runs:
            return Code()
        index = self.section_of(kernel)
        symbol = self._symbol_of(index)
        shared = getattr(self.elf.section(f".nv.shared.{kernel}"), "size", 0)
        if self._architecture >= 90:
            shared = max(shared - _RESERVED_SHARED_BYTES, 0)
        stack = self._figures.get((_STACK, symbol))
        notes = b"".join(
            data for kind, data in self._attributes(f".nv.info.{kernel}") if kind == _ANNOTATIONS
        )
        spills = int((np.frombuffer(notes, "<u4", len(notes) // 4)[::2] == _SPILL).sum())
        pieces = self._pieces_of(kernel)
        atomics, polls = self._sharing_of([place.section for place in pieces if place.symbol is None])
        return Code(
            hash=hash_of(pieces, struct.pack("<Q", shared) + self._constant_values),
            compiler=self._compiler,
            registers=self._figures.get((_REGISTERS, symbol)),
            shared_bytes=shared,
            stack_bytes=stack,
            spills=spills if spills or stack == 0 else None,  # Older compilers do not mark them.
            atomics=atomics,
            polls=polls,
        )

    def source(self, kernel: str) -> Source | None:
        """Known with -G or -lineinfo, and for Triton's kernels."""
        table, offset = (
            self.elf.section(".debug_line"),
            self._lines.get(self._symbol_of(self.section_of(kernel))),
        )
        if table is None or offset is None:
            return None
        from hiptrace.agent.code.lines import first_line

        file, line = first_line(self.elf.contents(table), offset)
        return Source(file, line) if file and line else None

    def _sharing_of(self, sections: list[int]) -> Sharing:
        if self._architecture not in sass.ARCHITECTURES:
            return Sharing()
        for index in set(sections) - self._sharing.keys():
            self._sharing[index] = on_nvidia(self._content(index), self._architecture)
        return combined(self._sharing[index] for index in sections)

    def _symbol_of(self, code: int) -> int:
        return self.elf.sections[code].info & 0xFFFFFF  # Older compilers keep a count of registers above it.

    @cached_property
    def _lines(self) -> dict[int, int]:
        """For each function's symbol, where the line table first has its address."""
        patches = (each for _, table in self.elf.relocations_of(".debug_line".__eq__) for each in table)
        return {each.symbol: each.offset for each in sorted(patches, reverse=True)}

    def _pieces_of(self, kernel: str) -> dict[_Place, Piece[_Place]]:
        start = _Place(self.section_of(kernel))

        def piece_of(place: _Place) -> Piece[_Place]:
            if place not in self._pieces:
                read = self._code(place.section) if place.symbol is None else self._data(place.symbol)
                self._pieces[place] = read
            digest, targets = self._pieces[place]
            held = [self._target(symbol) for symbol in sorted(self._in_data)] if place == start else []
            return Piece(digest, targets + held)

        return pieces_from(start, piece_of)

    def _code(self, index: int) -> Piece[_Place]:
        content = self._content(index)
        relocations = sorted(self._relocations[index])
        targets = [self._target(each.symbol, each.addend) for each in relocations]
        if self._architecture in sass.ARCHITECTURES:
            content, reads = sass.without_places(content, self._slots.keys(), self._constant_starts.keys())
            for bank, start, offset in reads:
                symbol = self._slots[start].symbol if bank == sass.SLOT_BANK else self._constant_starts[start]
                targets.append(self._target(symbol, offset))
        else:
            targets += [self._target(slot.symbol) for _, slot in sorted(self._slots.items())]
        # The compiler's own constants for this code, such as a switch's targets.
        own = self.elf.section(self.elf.name_of(index).replace(".text", ".nv.constant2", 1))
        places = repr([(each.offset, each.type) for each in relocations]).encode()
        return Piece(digest_of([content, places, self.elf.contents(own).read() if own else b""]), targets)

    def _data(self, number: int) -> Piece[_Place]:
        symbol, name = self._symbol(number), self._name(number)
        content = Region.of_bytes(b"")
        if symbol.info & 15 == OBJECT and 0 < symbol.section < len(self.elf.sections):
            section = self.elf.contents(self.elf.sections[symbol.section])
            content = section.part(symbol.value, symbol.size) if section.size else section
        if _LITERAL.search(name):
            return Piece(digest_of([without_path(content.read())]), [])
        return Piece(digest_of([digest_of(content.blocks()), variable_name(name).encode()]), [])

    def _target(self, number: int, offset: int = 0) -> tuple[_Place, int]:
        symbol = self._symbol(number)
        if (
            symbol.info & 15 == FUNCTION
            and symbol.section
            and not self._name(number).startswith(_DEVICE_RUNTIME)
        ):
            return _Place(symbol.section), symbol.value + offset
        return _Place(symbol.section, number), offset

    @cached_property
    def _constant_starts(self) -> dict[int, int]:
        """The symbols of the __constant__ variables, by their offsets in the bank."""
        bank = self.elf.section(f".nv.constant{sass.CONSTANT_BANK}")
        index = self.elf.sections.index(bank) if bank else -1
        numbers = np.flatnonzero((self._rows["section"] == index) & (self._rows["info"] & 15 == OBJECT))
        return dict(zip(self._rows["value"][numbers].tolist(), numbers.tolist(), strict=True))

    @cached_property
    def _constant_values(self) -> bytes:
        """What __constant__ variables start as. It counts for all kernels, as a pointer leaves no trace."""
        symbols = [self._symbol(number) for _, number in sorted(self._constant_starts.items())]
        values = (self._content(each.section)[each.value :][: each.size] for each in symbols)
        return digest_of(sorted(value for value in values if any(value)))

    @cached_property
    def _figures(self) -> dict[tuple[int, int], int]:
        """By attribute and the symbol of a function."""
        pairs = (
            (kind, struct.unpack("<II", data))
            for kind, data in self._attributes(".nv.info")
            if len(data) == 8
        )
        return {(kind, symbol): value for kind, (symbol, value) in pairs}

    @cached_property
    def _compiler(self) -> str | None:
        note = self.elf.section(".note.nv.tkinfo")
        version = note and re.search(rb", V(\d[\d.]{0,20})", self.elf.contents(note).read())
        return f"CUDA {version[1].decode()}" if version else None

    def _attributes(self, name: str) -> Iterator[tuple[int, bytes]]:
        section = self.elf.section(name)
        data, at = self.elf.contents(section).read() if section else b"", 0
        while at + 4 <= len(data):
            form, kind, size = struct.unpack_from("<BBH", data, at)
            at += 4
            if form == _SIZED:
                yield kind, data[at : at + size]
                at += size

    def _content(self, index: int) -> bytes:
        return self.elf.contents(self.elf.sections[index]).read()

    def _symbol(self, number: int) -> _Symbol:
        return _Symbol._make(self._rows[number].item())

    def _name(self, number: int) -> str:
        return self._strings.text(self._symbol(number).name)


def _is_the_programs(name: str) -> bool:
    """As opposed to the compiler's strings and tables, and those of the device runtime."""
    if name.startswith("__nv_static_"):
        return "cuda_device_runtime" not in name
    return not _LITERAL.search(name) and not name.startswith(("__", "_ZTV"))
