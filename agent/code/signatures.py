"""What debug information says of a kernel: where it is, and the names and types of what it is given."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache

from hiptrace.agent.code.dwarf import Die, Dwarf, FullName, Unit, holder_of, value_of
from hiptrace.agent.code.limits import MAX_LINE_BYTES, MAX_SEARCHED_BYTES, MAX_TYPE_DEPTH, MAX_TYPE_NODES
from hiptrace.agent.code.outlines import RECORDS, leb128
from hiptrace.model.debug_types import size_of
from hiptrace.model.kernels import DebugType, Parameter, Source

_ENCODINGS = {
    2: "bool",
    3: "complex",
    4: "float",
    5: "signed",
    6: "signed",
    7: "unsigned",
    8: "unsigned",
    16: "unsigned",
}
_POINTERS = {"DW_TAG_pointer_type", "DW_TAG_reference_type", "DW_TAG_rvalue_reference_type"}
_PLUS_CONSTANT = 0x23  # DW_OP_plus_uconst
_ALIASES = {
    f"DW_TAG_{tag}" for tag in ("typedef", "const_type", "volatile_type", "restrict_type", "atomic_type")
}


class Signatures:
    def __init__(self, dwarf: Dwarf, host: Callable[[], Dwarf | None] = lambda: None) -> None:
        """`host` opens the debug information of the binary that holds the code."""
        self._dwarf, self._host = dwarf, cache(host)
        self._definition_in = cache(self._find_definition)

    def function_at(self, entry: int) -> Die | None:
        unit = self._dwarf.unit_at(entry)
        return next(iter(unit.scopes_at(entry)), None) if unit else None

    def function_named(self, symbol: str) -> Die | None:
        """For a cubin, where every function has the address 0."""
        return next(filter(None, (unit.function_named(symbol) for unit in self._dwarf.units())), None)

    def source_at(self, entry: int) -> Source | None:
        unit, function = self._dwarf.unit_at(entry), self.function_at(entry)
        if unit is None:
            return None
        file, line = None, None
        if function and (line := value_of(function, "DW_AT_decl_line")):
            file = unit.lines.file(value_of(function, "DW_AT_decl_file"))
        elif unit.lines.size <= MAX_LINE_BYTES:  # As with -gline-tables-only.
            file, line = unit.lines.at(entry)
        return Source(file, line) if file and line else None

    def describe(self, function: Die, layout: tuple[Parameter, ...]) -> tuple[Parameter, ...]:
        """A kernel's layout, filled in if the two accounts of it agree."""
        declared = list(_parameters(function))
        if len(declared) != len(layout):
            return layout
        described = []
        for parameter, die in zip(layout, declared, strict=True):
            debug_type = _Types(self._definition).of(die)
            if debug_type and size_of(debug_type) != parameter.size:
                return layout
            name = value_of(die, "DW_AT_name") or parameter.name
            described.append(parameter._replace(name=name, debug_type=debug_type))
        return tuple(described)

    def variable_type(self, symbol: str, function: Die | None) -> DebugType | None:
        """`function` uses it, and so tells which file's static variable is meant."""
        own = function and self._dwarf.unit_of(function)
        for unit in _searched(self._dwarf, own):
            if variable := unit.variable_named(symbol):
                return _Types(self._definition).of(variable)
        return None

    def _definition(self, declaration: Die) -> Die | None:
        """Clang describes a struct with a constructor only beside that constructor's code, as on the host."""
        with suppress(Exception):
            for dwarf in self._everywhere():
                if unit := dwarf.unit_of(declaration):
                    return self._definition_in(unit.source, unit.full_name(declaration))
        return None

    def _find_definition(self, source: str | None, name: FullName) -> Die | None:
        """The units built from the same file come first. In an unnamed namespace, only they can have it."""
        for dwarf in self._everywhere():
            twins = (unit for unit in dwarf.units() if unit.source == source)
            if found := next(filter(None, (unit.record_named(name) for unit in twins)), None):
                return found
        others = (unit for dwarf in self._everywhere() for unit in _searched(dwarf)) if all(name) else ()
        return next(filter(None, (unit.record_named(name) for unit in others)), None)

    def _everywhere(self) -> Iterator[Dwarf]:
        yield self._dwarf
        if host := self._host():
            yield host


def _searched(dwarf: Dwarf, first: Unit | None = None) -> Iterator[Unit]:
    """A launch waits for this. The limit is in bytes, not seconds, so that two runs get the same answer."""
    if first:
        yield first
    size = 0
    for unit in dwarf.units():
        if (size := size + unit.unit.size) > MAX_SEARCHED_BYTES:
            return
        yield unit


class _Types:
    """Converts one parameter's type. A struct that is too deep, or points to itself, has no fields."""

    def __init__(self, definition: Callable[[Die], Die | None]) -> None:
        self._definition = definition
        self._nodes = 0
        self._open: list[Die] = []

    def of(self, owner: Die) -> DebugType | None:
        die, _ = _type_of(owner)
        if die is not None and die.tag in RECORDS and "DW_AT_declaration" in die.attributes:
            die = self._definition(die) or die
        if die is None or len(self._open) > 2 * MAX_TYPE_DEPTH:
            return None
        self._nodes += 1
        expand = die not in self._open and len(self._open) < MAX_TYPE_DEPTH
        self._open.append(die)
        converted = self._convert(die, expand and self._nodes < MAX_TYPE_NODES)
        self._open.pop()
        return converted

    def _convert(self, die: Die, expand: bool) -> DebugType | None:
        name, size = value_of(die, "DW_AT_name", ""), value_of(die, "DW_AT_byte_size")
        if die.tag in _POINTERS:
            return {"pointer": self.of(die), "const": _type_of(die)[1]}
        if die.tag == "DW_TAG_array_type":
            element = self.of(die)
            for dimension in reversed(list(die.iter_children())):
                count = value_of(dimension, "DW_AT_count", value_of(dimension, "DW_AT_upper_bound", -1) + 1)
                element = element and {"array": element, "count": count}
            return element
        if not isinstance(size, int):
            return None
        if die.tag == "DW_TAG_base_type":
            encoding = _ENCODINGS.get(value_of(die, "DW_AT_encoding"))
            return {"name": name, "size": size, "encoding": encoding} if encoding else None
        if die.tag == "DW_TAG_enumeration_type":
            return {"name": name, "size": size, "encoding": (self.of(die) or {}).get("encoding", "signed")}
        fields = list(self._fields(die)) if expand else []
        if die.tag == "DW_TAG_union_type" and len({repr(field["type"]) for field in fields}) > 1:
            # Nobody knows which member is live.
            fields = fields[:1] if _is_vector_union(name, fields) else []
        return {"name": name, "size": size, "fields": fields}

    def _fields(self, record: Die) -> Iterator[DebugType]:
        for member in record.iter_children():
            if member.tag not in ("DW_TAG_member", "DW_TAG_inheritance"):
                continue
            offset = _offset_of(member)
            skipped = "DW_AT_bit_size" in member.attributes or "DW_AT_declaration" in member.attributes
            if skipped or offset is None or not (member_type := self.of(member)):
                continue
            if (name := value_of(member, "DW_AT_name")) or "fields" not in member_type:
                yield {"name": name or "", "offset": offset, "type": member_type}
            else:  # A base class or an anonymous struct: its fields are this one's.
                yield from ({**field, "offset": offset + field["offset"]} for field in member_type["fields"])


def _is_vector_union(name: str, fields: list[DebugType]) -> bool:
    """HIP's float4 and its kin hold an array named data in a union with x, y, z and w."""
    return not name and fields[0]["name"] == "data" and any(field["name"] == "x" for field in fields)


def _parameters(function: Die) -> Iterator[Die]:
    if "DW_AT_abstract_origin" in function.attributes:  # Only that lists the unused ones too.
        function = function.get_DIE_from_attribute("DW_AT_abstract_origin")
    for child in function.iter_children():
        if child.tag == "DW_TAG_formal_parameter":
            yield child
        elif child.tag == "DW_TAG_GNU_formal_parameter_pack":
            yield from child.iter_children()


def _type_of(owner: Die) -> tuple[Die | None, bool]:
    """The type behind any typedefs and qualifiers, and whether one of them was const."""
    const = False
    for _ in range(64):
        holder = holder_of(owner, "DW_AT_type")
        if holder is None:
            break
        owner = holder.get_DIE_from_attribute("DW_AT_type")
        if owner.tag not in _ALIASES:
            return owner, const
        const |= owner.tag == "DW_TAG_const_type"
    return None, const


def _offset_of(member: Die) -> int | None:
    """DWARF 2, which NVIDIA writes, has an expression that adds the offset."""
    location = value_of(member, "DW_AT_data_member_location", 0)
    if isinstance(location, int):
        return location
    offset, end = leb128(bytes(location), 1) if location[:1] == [_PLUS_CONSTANT] else (None, 0)
    return offset if end == len(location) else None
