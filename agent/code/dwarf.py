"""Opens DWARF with pyelftools, but reads and decodes only the parts that a question needs."""

import inspect
import os
import struct
import time
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import zstandard
from elftools.common.exceptions import DWARFError
from elftools.dwarf import dwarfinfo, ranges
from elftools.dwarf.die import AttributeValue

from hiptrace.agent.code.debug_files import Home
from hiptrace.agent.code.elf import COMPRESSED, Elf
from hiptrace.agent.code.limits import MAX_TABLE_BYTES, SEARCH_SECONDS, UnreadableError
from hiptrace.agent.code.lines import Lines
from hiptrace.agent.code.outlines import Outline, outline_of
from hiptrace.agent.code.regions import Region
from hiptrace.model.spans import Span

Die = Any
FullName = tuple[str, ...]  # With its namespaces and outer structs. One that has no name is "".
_ORIGINS = ("DW_AT_abstract_origin", "DW_AT_specification")
_SECTIONS = [
    name.removesuffix("_sec") for name in inspect.signature(dwarfinfo.DWARFInfo).parameters if "_sec" in name
]
# A split unit leaves these out: its tables start right after their headers.
_SPLIT_BASES = {"DW_AT_str_offsets_base": 8, "DW_AT_rnglists_base": 12, "DW_AT_loclists_base": 12}
_FROM_SKELETON = ("DW_AT_addr_base", "DW_AT_low_pc")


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

    def __init__(self, dwarf: Any, unit: Any, contents: Region, skeleton: "Unit | None" = None) -> None:
        self.dwarf, self.unit, self._contents, self._skeleton = dwarf, unit, contents, skeleton
        self.top: Die = unit.get_top_DIE()

    @property
    def source(self) -> str | None:
        """The file that was compiled, without its folder."""
        name = self.lines.file(0) if self._skeleton else value_of(self.top, "DW_AT_name")
        return name and os.path.basename(name)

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

    def function_named(self, symbol: str) -> Die | None:
        return self._functions_by_symbol.get(symbol)

    def variable_named(self, symbol: str) -> Die | None:
        return self._variables_by_symbol.get(symbol)

    def full_name(self, record: Die) -> FullName:
        entries = map(self.unit.get_DIE_from_refaddr, (*self._outline.records[record.offset], record.offset))
        return tuple(value_of(entry, "DW_AT_name", "") for entry in entries)

    def record_named(self, name: FullName) -> Die | None:
        """The definition of a struct."""
        return next((each for each in self._records.get(name[-1], ()) if self.full_name(each) == name), None)

    @cached_property
    def lines(self) -> Lines:
        if self._skeleton:
            return self._skeleton.lines
        home = getattr(self.top.attributes.get("DW_AT_comp_dir"), "value", b"")
        return Lines(self.dwarf.line_program_for_CU(self.unit), home)

    @cached_property
    def _outline(self) -> Outline:
        return outline_of(self.unit, self._contents)

    @cached_property
    def _functions(self) -> list[_Function]:
        functions = [
            (self.unit.get_DIE_from_refaddr(at), calls) for at, calls in self._outline.functions.items()
        ]
        return [_Function(*span, each, calls) for each, calls in functions for span in self.spans(each)]

    @cached_property
    def _functions_by_symbol(self) -> dict[str, Die]:
        return {symbol_of(die): die for die in map(self.unit.get_DIE_from_refaddr, self._outline.functions)}

    @cached_property
    def _variables_by_symbol(self) -> dict[str, Die]:
        return {symbol_of(die): die for die in map(self.unit.get_DIE_from_refaddr, self._outline.variables)}

    @cached_property
    def _records(self) -> dict[str, list[Die]]:
        records = defaultdict(list)
        for die in map(self.unit.get_DIE_from_refaddr, self._outline.records):
            if "DW_AT_byte_size" in die.attributes and "DW_AT_declaration" not in die.attributes:
                records[value_of(die, "DW_AT_name", "")].append(die)
        return records


class Dwarf:
    def __init__(self, elf: Elf, home: Home) -> None:
        self._home, self._sections = home, _sections(elf)
        self._dwarf = _opened(self._sections)
        self._units: dict[int, Unit] = {}
        self._split: dict[Unit, Unit] = {}
        self._unseen: Iterator[Any] = self._dwarf.iter_CUs()
        self._spans: list[_UnitSpan] = []
        self._listed = self._dwarf.get_aranges()  # GCC lists its units' addresses; clang does not.

    def unit_at(self, address: int) -> Unit | None:
        unit = self._find(address)
        return unit and self._whole(unit)

    def units(self) -> Iterator[Unit]:
        return (self._whole(self._unit(unit)) for unit in self._dwarf.iter_CUs())

    def unit_of(self, die: Die) -> Unit | None:
        known = (*self._units.values(), *self._split.values())
        return next((each for each in known if each.unit is die.cu), None)

    def _find(self, address: int) -> Unit | None:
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
            self._units[unit.cu_offset] = Unit(self._dwarf, unit, self._sections["debug_info"])
        return self._units[unit.cu_offset]

    def _whole(self, unit: Unit) -> Unit:
        """With -gsplit-dwarf the binary has only a skeleton, with lines. The entries are in a .dwo file."""
        name = value_of(unit.top, "DW_AT_dwo_name")
        if name and unit not in self._split:
            self._split[unit] = unit
            built = os.path.join(value_of(unit.top, "DW_AT_comp_dir", ""), name)
            beside = os.path.join(self._home.folder, os.path.basename(name))
            for file in self._home.open_each([built, beside]):
                sections = _sections(file, ".dwo") | {"debug_addr": self._sections["debug_addr"]}
                if split := _split_unit(sections, unit):
                    self._split[unit] = split
                    break
        return self._split.get(unit, unit)


def symbol_of(die: Die) -> str:
    names = ("DW_AT_linkage_name", "DW_AT_MIPS_linkage_name", "DW_AT_name")
    return next((name for key in names if (name := value_of(die, key))), "")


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


def _split_unit(sections: dict[str, Region], skeleton: Unit) -> Unit | None:
    """None if the file is from another build."""
    dwarf = _opened(sections)
    unit = next((u for u in dwarf.iter_CUs() if u.header.get("dwo_id") == skeleton.unit["dwo_id"]), None)
    if unit is None:
        return None
    with suppress(DWARFError):  # pyelftools misses the bases, but keeps the entry, so they can be added.
        unit.get_top_DIE()
    attributes = unit.get_top_DIE().attributes
    for name, base in _SPLIT_BASES.items():
        attributes[name] = AttributeValue(name, "DW_FORM_sec_offset", base, base, 0, 0)
    attributes.update(
        {name: each for name, each in skeleton.top.attributes.items() if name in _FROM_SKELETON}
    )
    return Unit(dwarf, unit, sections["debug_info"], skeleton)


def _sections(elf: Elf, suffix: str = "") -> dict[str, Region]:
    found = {name: _contents(elf, f".{name}{suffix}") for name in _SECTIONS if name.startswith("debug_")}
    return {name: region for name, region in found.items() if region}


def _opened(sections: dict[str, Region]) -> Any:
    """ELFFile.get_dwarf_info would read every section whole, and they can be gigabytes."""
    described: dict[str, Any] = {f"{name}_sec": None for name in _SECTIONS}
    for name, region in sections.items():
        described[f"{name}_sec"] = dwarfinfo.DebugSectionDescriptor(region.stream(), name, 0, region.size, 0)
    return dwarfinfo.DWARFInfo(dwarfinfo.DwarfConfig(True, "x64", 8), **described)


def _contents(elf: Elf, name: str) -> Region | None:
    section = elf.section(name)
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
