"""Lists the entries of a compilation unit that questions start from.

Standard headers bring 100,000 entries. Stepping over them is 50 times quicker than decoding them.
"""

from typing import Any, NamedTuple

from hiptrace.agent.code.limits import UnreadableError
from hiptrace.agent.code.regions import Region

RECORDS = ("DW_TAG_structure_type", "DW_TAG_class_type", "DW_TAG_union_type")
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


class Outline(NamedTuple):
    """Each entry is given as its offset."""

    functions: dict[int, list[int]]  # Those with code, and the calls inlined in each.
    variables: list[int]  # Those that have a place of their own, outside any function.
    records: dict[int, tuple[int, ...]]  # Structs and their kin, and the entries around each.


class _Shape(NamedTuple):
    """What the entries of one abbreviation look like."""

    sizes: list[int]
    children: bool
    tag: str | None  # None where the outline has no use for them.


def outline_of(unit: Any, contents: Region) -> Outline:
    """`unit` is pyelftools' own, and `contents` the section that holds it."""
    origin = unit.cu_offset
    data, at = contents.read(origin, unit.size), unit.cu_die_offset - origin
    outline, shapes = Outline({}, [], {}), dict[int, _Shape]()
    around: list[int] = []
    while at < len(data):
        entry = origin + at
        code, at = (data[at], at + 1) if data[at] < 128 else leb128(data, at)
        if code == 0:
            del around[-1:]
            continue
        sizes, children, tag = shapes.get(code) or shapes.setdefault(code, _shape(unit, code))
        if tag:
            _note(outline, tag, entry, around)
        if children:
            around.append(entry)
        for size in sizes:
            at = at + size if size >= 0 else _skip(data, at, size)
    return outline


def leb128(data: bytes, at: int) -> tuple[int, int]:
    """An unsigned number, and where it ends."""
    value = 0
    for index, byte in enumerate(data[at : at + 20]):
        value |= (byte & 127) << 7 * index
        if byte < 128:
            return value, at + index + 1
    raise UnreadableError("a number has no end")


def _note(outline: Outline, tag: str, entry: int, around: list[int]) -> None:
    if tag in RECORDS:
        outline.records[entry] = tuple(around[1:])
    elif tag == "DW_TAG_subprogram":
        outline.functions[entry] = []
    else:
        function = next((each for each in reversed(around) if each in outline.functions), None)
        if tag == "DW_TAG_variable" and function is None:
            outline.variables.append(entry)
        elif tag == "DW_TAG_inlined_subroutine" and function is not None:
            outline.functions[function].append(entry)


def _shape(unit: Any, code: int) -> _Shape:
    declaration = unit.get_abbrev_table().get_abbrev(code)
    if unit.dwarf_format() != 32 or unit["address_size"] != 8:
        raise UnreadableError("an unusual kind of DWARF")
    forms, tag = dict(declaration.iter_attr_specs()), declaration["tag"]
    known = _FORM_SIZES | ({"DW_FORM_ref_addr": 8} if unit["version"] == 2 else {})
    sizes = [0]
    for size in (known[form] for _, form in declaration.iter_attr_specs()):
        sizes += [size + sizes.pop() if size >= 0 and sizes[-1] >= 0 else size]
    if tag in ("DW_TAG_subprogram", "DW_TAG_inlined_subroutine"):
        wanted = "DW_AT_low_pc" in forms or "DW_AT_ranges" in forms
    else:
        wanted = tag in RECORDS or (tag == "DW_TAG_variable" and "DW_AT_location" in forms)
    return _Shape(sizes, declaration.has_children(), tag if wanted else None)


def _skip(data: bytes, at: int, form: int) -> int:
    if form == _STRING:
        return data.index(0, at) + 1
    value, at = (data[at], at + 1) if form == _BLOCK1 or data[at] < 128 else leb128(data, at)
    return at if form == _NUMBER else at + value
