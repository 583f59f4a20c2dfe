"""The names and types of a kernel's parameters, from its code object's debug information."""

from collections.abc import Iterator

from hiptrace.agent.code.dwarf import Die, Dwarf, holder_of, value_of
from hiptrace.agent.code.elf import Elf
from hiptrace.agent.code.limits import MAX_TYPE_DEPTH, MAX_TYPE_NODES
from hiptrace.model.kernels import DebugType, Parameter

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
_RECORDS = {"DW_TAG_structure_type", "DW_TAG_class_type"}
_ALIASES = {
    f"DW_TAG_{tag}" for tag in ("typedef", "const_type", "volatile_type", "restrict_type", "atomic_type")
}


class Signatures:
    def __init__(self, elf: Elf) -> None:
        self._dwarf = Dwarf(elf)

    def describe(self, entry: int, layout: tuple[Parameter, ...]) -> tuple[Parameter, ...]:
        """The layout of the kernel at this address, filled in if the two accounts of it agree."""
        unit = self._dwarf.unit_at(entry)
        scopes = unit.scopes_at(entry) if unit else []
        declared = list(_parameters(scopes[0])) if scopes else []
        if len(declared) != len(layout):
            return layout
        described = []
        for parameter, die in zip(layout, declared, strict=True):
            debug_type = _Types().of(die)
            if debug_type and _size(debug_type) != parameter.size:
                return layout
            name = value_of(die, "DW_AT_name") or parameter.name
            described.append(parameter._replace(name=name, debug_type=debug_type))
        return tuple(described)


class _Types:
    """Converts one parameter's type. A struct that is too deep, or points to itself, has no fields."""

    def __init__(self) -> None:
        self._nodes = 0
        self._open: list[int] = []

    def of(self, owner: Die) -> DebugType | None:
        die, _ = _type_of(owner)
        if die is None or len(self._open) > 2 * MAX_TYPE_DEPTH:
            return None
        self._nodes += 1
        expand = die.offset not in self._open and len(self._open) < MAX_TYPE_DEPTH
        self._open.append(die.offset)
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
        if die.tag not in _RECORDS and len({repr(field["type"]) for field in fields}) > 1:
            fields = (
                fields[:1] if _is_vector_union(name, fields) else []
            )  # Nobody knows which member is live.
        return {"name": name, "size": size, "fields": fields}

    def _fields(self, record: Die) -> Iterator[DebugType]:
        for member in record.iter_children():
            if member.tag not in ("DW_TAG_member", "DW_TAG_inheritance"):
                continue
            offset = value_of(member, "DW_AT_data_member_location", 0)
            skipped = "DW_AT_bit_size" in member.attributes or "DW_AT_declaration" in member.attributes
            if skipped or not isinstance(offset, int) or not (member_type := self.of(member)):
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


def _size(debug_type: DebugType) -> int:
    if "array" in debug_type:
        return int(debug_type["count"]) * _size(debug_type["array"])
    return int(debug_type.get("size", 8))
