"""Opens DWARF with pyelftools, but reads and decodes only the parts that a question needs."""

import inspect
import struct
import time
import zlib
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import zstandard
from elftools.dwarf import dwarfinfo, ranges

from hiptrace.agent.code.elf import COMPRESSED, Elf
from hiptrace.agent.code.limits import MAX_TABLE_BYTES, SEARCH_SECONDS, UnreadableError
from hiptrace.agent.code.regions import Region
from hiptrace.model.spans import Span

Die = Any
_ORIGINS = ("DW_AT_abstract_origin", "DW_AT_specification")
_NUMBER, _STRING, _BLOCK, _BLOCK1 = -1, -2, -3, -4  # Forms whose size is in the data.
_FORM_SIZES = {
    f"DW_FORM_{form}": size
    for size, forms in {
        0: "flag_present implicit_const",
        1: "data1 ref1 flag strx1 addrx1",
        2: "data2 ref2 strx2 addrx2",
        3: "strx3 addrx3",
        4: "data4 ref4 strx4 addrx4 strp line_strp sec_offset ref_addr GNU_ref_alt GNU_strp_alt",
        8: "data8 ref8 ref_sig8 addr",
        16: "data16",
        _NUMBER: "udata sdata ref_udata strx addrx loclistx rnglistx",
        _STRING: "string",
        _BLOCK: "block exprloc",
        _BLOCK1: "block1",
    }.items()
    for form in forms.split()
}


class _Shape(NamedTuple):
    """What the entries of one abbreviation look like."""

    sizes: list[int]
    children: bool
    is_function: bool
    is_inlined: bool


class _Function(NamedTuple):
    start: int
    stop: int
    entry: Die
    inlined: list[int]  # The offsets of the calls inlined in it.


class _UnitSpan(NamedTuple):
    start: int
    stop: int
    unit: "Unit"


class Unit:
    """A compilation unit."""

    def __init__(self, dwarf: Any, unit: Any, contents: Region) -> None:
        self.dwarf, self.unit, self._contents = dwarf, unit, contents
        self.top: Die = unit.get_top_DIE()

    def scopes_at(self, address: int) -> list[Die]:
        """The function that holds the address, then each call inlined there, outermost first."""
        for start, stop, function, inlined in self._functions:
            if start <= address < stop:
                calls = map(self.unit.get_DIE_from_refaddr, inlined)
                return [
                    function,
                    *(call for call in calls if any(a <= address < b for a, b in self.spans(call))),
                ]
        return []

    def spans(self, die: Die) -> list[Span]:
        """Its code. What the linker discarded is left at address 0."""
        found = die.attributes
        if "DW_AT_ranges" in found:
            spans, base = [], getattr(self.top.attributes.get("DW_AT_low_pc"), "value", 0)
            for entry in self.dwarf.range_lists().get_range_list_at_offset(
                found["DW_AT_ranges"].value, self.unit
            ):
                if isinstance(entry, ranges.BaseAddressEntry):
                    base = entry.base_address
                else:
                    shift = 0 if entry.is_absolute else base
                    spans.append((shift + entry.begin_offset, shift + entry.end_offset))
            return [span for span in spans if span[0] > 1]
        if "DW_AT_high_pc" not in found or not (low := found["DW_AT_low_pc"].value):
            return []
        high = found["DW_AT_high_pc"]
        return [(low, high.value if high.form.startswith("DW_FORM_addr") else low + high.value)]

    @cached_property
    def _functions(self) -> list[_Function]:
        functions = [(self.unit.get_DIE_from_refaddr(at), inlined) for at, inlined in self._skim()]
        return [
            _Function(*span, function, inlined)
            for function, inlined in functions
            for span in self.spans(function)
        ]

    def _skim(self) -> list[tuple[int, list[int]]]:
        """The offsets of functions with code, and of the calls inlined in each.

        Standard headers bring 100,000 entries. Stepping over them is 50 times quicker than decoding them.
        """
        origin = self.unit.cu_offset
        data, at = self._contents.read(origin, self.unit.size), self.unit.cu_die_offset - origin
        shapes: dict[int, _Shape] = {}
        functions: list[tuple[int, list[int]]] = []
        enclosing: list[list[int]] = [[]]
        while at < len(data) and enclosing:
            start = at
            code, at = (data[at], at + 1) if data[at] < 128 else _number(data, at)
            if code == 0:
                enclosing.pop()
                continue
            shape = shapes.get(code) or shapes.setdefault(code, self._shape(code))
            inlined = enclosing[-1]
            if shape.is_function:
                inlined = []
                functions.append((origin + start, inlined))
            elif shape.is_inlined:
                inlined.append(origin + start)
            if shape.children:
                enclosing.append(inlined)
            for size in shape.sizes:
                at = at + size if size >= 0 else _skip(data, at, size)
        return functions

    def _shape(self, code: int) -> _Shape:
        declaration = self.unit.get_abbrev_table().get_abbrev(code)
        if self.unit.dwarf_format() != 32 or self.unit["address_size"] != 8:
            raise UnreadableError("an unusual kind of DWARF")
        forms = list(declaration.iter_attr_specs())
        sizes = [0]
        for size in (_FORM_SIZES[form] for _, form in forms):
            sizes += [size + sizes.pop() if size >= 0 and sizes[-1] >= 0 else size]
        has_code = any(name in ("DW_AT_low_pc", "DW_AT_ranges") for name, _ in forms)
        tag = declaration["tag"] if has_code else None
        return _Shape(
            sizes, declaration.has_children(), tag == "DW_TAG_subprogram", tag == "DW_TAG_inlined_subroutine"
        )


class Dwarf:
    def __init__(self, elf: Elf) -> None:
        # ELFFile.get_dwarf_info would read every section whole, and they can be gigabytes.
        wanted = [name for name in inspect.signature(dwarfinfo.DWARFInfo).parameters if name.endswith("_sec")]
        regions = {name: _contents(elf, "." + name.removesuffix("_sec")) for name in wanted}
        sections: dict[str, Any] = {
            name: region and dwarfinfo.DebugSectionDescriptor(region.stream(), name, 0, region.size, 0)
            for name, region in regions.items()
        }
        self._dwarf: Any = dwarfinfo.DWARFInfo(dwarfinfo.DwarfConfig(True, "x64", 8), **sections)
        self._contents = regions["debug_info_sec"] or Region.of_bytes(b"")
        self._units: dict[int, Unit] = {}
        self._unseen: Iterator[Any] = self._dwarf.iter_CUs()
        self._spans: list[_UnitSpan] = []
        self._listed = self._dwarf.get_aranges()  # GCC lists its units' addresses; clang does not.

    def unit_at(self, address: int) -> Unit | None:
        if (
            self._listed
            and self._listed.entries
            and (offset := self._listed.cu_offset_at_addr(address)) is not None
        ):
            return self._unit(self._dwarf.get_CU_at(offset))
        for start, stop, unit in self._spans:
            if start <= address < stop:
                return unit
        deadline = time.monotonic() + SEARCH_SECONDS
        while time.monotonic() < deadline and (unseen := next(self._unseen, None)):
            unit = self._unit(unseen)
            spans = unit.spans(unit.top)
            self._spans += [_UnitSpan(*span, unit) for span in spans]
            if any(start <= address < stop for start, stop in spans):
                return unit
        return None

    def _unit(self, unit: Any) -> Unit:
        if unit.cu_offset not in self._units:
            self._units[unit.cu_offset] = Unit(self._dwarf, unit, self._contents)
        return self._units[unit.cu_offset]


def holder_of(die: Die, name: str) -> Die | None:
    """The entry, or the declaration behind it, that has this attribute."""
    for _ in range(4):
        if name in die.attributes:
            return die
        link = next((link for link in _ORIGINS if link in die.attributes), None)
        if link is None:
            break
        die = die.get_DIE_from_attribute(link)
    return None


def value_of(die: Die, name: str, default: Any = None) -> Any:
    holder = holder_of(die, name)
    value = holder.attributes[name].value if holder else default
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _contents(elf: Elf, name: str) -> Region | None:
    section = elf.section(name) if name.startswith(".debug_") else None
    if section is None or not section.flags & COMPRESSED:
        return section and elf.contents(section)
    data = elf.contents(section).read()
    method, size = struct.unpack_from("<I4xQ", data)
    if not 0 < size <= MAX_TABLE_BYTES:
        raise UnreadableError("a compressed section is too large")
    if method == 1:
        return Region.of_bytes(zlib.decompressobj().decompress(data[24:], size))
    return Region.of_bytes(
        zstandard.ZstdDecompressor().stream_reader(data[24:], read_across_frames=True).read(size)
    )


def _number(data: bytes, at: int) -> tuple[int, int]:
    """An unsigned LEB128 number, and where it ends."""
    value = 0
    for index, byte in enumerate(data[at : at + 20]):
        value |= (byte & 127) << 7 * index
        if byte < 128:
            return value, at + index + 1
    raise UnreadableError("a number has no end")


def _skip(data: bytes, at: int, form: int) -> int:
    if form == _STRING:
        return data.index(0, at) + 1
    value, at = (data[at], at + 1) if form == _BLOCK1 or data[at] < 128 else _number(data, at)
    return at if form == _NUMBER else at + value
