"""Reads the types that debug information gives. They come from a run, so any of them may be malformed."""

from typing import Any, NamedTuple

import numpy as np

from hiptrace.model.elements import ElementType, dtype_named, element_type, vector_of
from hiptrace.model.errors import HiptraceError
from hiptrace.model.kernels import DebugType
from hiptrace.model.signatures import parameter_types

ADDRESS = np.dtype(np.uint64)
MAX_RECORD_BYTES = 65536
_KINDS = {"float": "f", "signed": "i", "unsigned": "u", "bool": "u", "complex": "c"}
_MALFORMED = (AttributeError, KeyError, TypeError, ValueError, ArithmeticError, RecursionError, HiptraceError)


class Pointer(NamedTuple):
    suffix: str  # What follows the name of the variable that holds it, as in `.rows[3]`.
    target: DebugType | None  # None for void.
    const: bool


def pointer_along(node: DebugType | None, offsets: list[int]) -> Pointer | None:
    """Follows pointers: the first offset is into a value of this type, each other into the last target."""
    try:
        pointer = _pointer_at(node, offsets[0])
        for offset in offsets[1:]:
            if pointer is None:
                break
            pointer = _pointer_at({"array": pointer.target}, offset, pointer.suffix)
        return pointer
    except _MALFORMED:
        return None


def element_of(node: DebugType | None) -> ElementType | None:
    try:
        if not node or not 0 < size_of(node) <= MAX_RECORD_BYTES:
            return None
        dtype = _dtype(node)
        return element_type(dtype, node.get("name") if dtype.names else None)
    except _MALFORMED:
        return None


def size_of(node: DebugType) -> int:
    if "array" in node:
        return int(node["count"] or 0) * size_of(node["array"])
    return 8 if "pointer" in node else int(node["size"])


def _pointer_at(node: DebugType | None, offset: int, suffix: str = "") -> Pointer | None:
    if not node:
        return None
    if "array" in node:
        index, offset = divmod(offset, size_of(node["array"]))
        return _pointer_at(node["array"], offset, f"{suffix}[{index}]")
    if "pointer" in node:
        return Pointer(suffix, node["pointer"], bool(node.get("const"))) if offset == 0 else None
    for field in node.get("fields", ()):
        if 0 <= offset - field["offset"] < size_of(field["type"]):
            member = f".{field['name']}" if field["name"] else ""
            return _pointer_at(field["type"], offset - field["offset"], suffix + member)
    return None


def _dtype(node: DebugType) -> np.dtype[Any]:
    if "pointer" in node:
        return ADDRESS
    if "array" in node:
        return vector_of(_dtype(node["array"]), node["count"])
    known = parameter_types(f"({node.get('name') or 'void'})")
    named = known[0].element.dtype if known and known[0].element else dtype_named(node.get("name") or "")
    if named is not None and named.itemsize == node["size"]:
        return named
    if "encoding" in node:
        return np.dtype(f"{_KINDS[node['encoding']]}{node['size']}")
    if not node["fields"]:
        raise ValueError("nothing is known of this struct")
    # Of a union's members, which share an offset, the first stands for all.
    fields = {f["offset"]: f for f in reversed(node["fields"]) if f["type"].get("fields") != []}
    offsets = sorted(fields)
    layout = {
        "names": [fields[at]["name"] or f"at{at}" for at in offsets],
        "formats": [_dtype(fields[at]["type"]) for at in offsets],
        "offsets": offsets,
        "itemsize": node["size"],
    }
    return np.dtype(layout)  # type: ignore[call-overload, no-any-return]
