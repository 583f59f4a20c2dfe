"""The types that a kernel or a framework declares for operands and scalars."""

from enum import StrEnum
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from hiptrace.model.elements import ElementType, dtype_named, element_type, vector_of
from hiptrace.model.errors import HiptraceError
from hiptrace.model.kernels import DebugType, Kernel
from hiptrace.model.ops import Op, Operand
from hiptrace.model.signatures import CType, floats_mentioned, parameter_types

_ADDRESS = np.dtype(np.uint64)
_KINDS = {"float": "f", "signed": "i", "unsigned": "u", "bool": "u", "complex": "c"}
_MAX_RECORD_BYTES = 65536
_MALFORMED = (AttributeError, KeyError, TypeError, ValueError, OverflowError, RecursionError, HiptraceError)

# The offset of each pointer on the way from the arguments to an operand. A symbol starts with its path.
Route = tuple[int | str, ...]


class TypeSource(StrEnum):
    USER = "user"
    TENSOR = "tensor"
    DEBUG = "debug information"
    SIGNATURE = "signature"
    TEMPLATE = "kernel name"
    OTHER_OP = "another op"
    GUESS = "guess"


class Typed(NamedTuple):
    element: ElementType
    source: TypeSource


class Declaration(NamedTuple):
    typed: Typed | None = None
    const: bool = False
    struct: bool = False  # It holds pointers or structs, so perhaps padding.
    hints: tuple[ElementType, ...] = ()  # Types that the name mentions, where none is declared.
    table: bool = False  # It holds nothing but pointers.


class Scalar(NamedTuple):
    """An argument that is not just a pointer."""

    path: str  # arg2
    name: str | None
    offset: int  # In the op's `args`.
    content: bytes
    typed: Typed | None

    @property
    def value(self) -> Any:
        """A NumPy scalar or array, or the bytes where the type is unknown."""
        return self.typed.element.view(self.content)[0] if self.typed else self.content


def route_of(op: Op, operand: Operand) -> Route:
    """Names an operand in a way that holds across runs."""
    route: list[int | str] = []
    for _ in op.operands:
        route.append(operand.path if operand.held_at is None else operand.held_at)
        if operand.parent is None or not 0 <= operand.parent < len(op.operands):
            break
        operand = op.operands[operand.parent]
    return tuple(reversed(route))


def declaration_of(op: Op, operand: Operand) -> Declaration:
    """A tensor's own type comes first: kernels take tensors as `char*`, or as vectors of another width."""
    declared = _declaration(op.site.kernel, route_of(op, operand)) if op.site.kernel else Declaration()
    if operand.view and not declared.table and (typed := _tensor_type(operand.view.type)):
        return Declaration(typed, declared.const)
    return declared


def table_offsets(kernel: Kernel) -> list[int]:
    """Where the arguments hold a pointer to nothing but pointers."""
    return [
        at
        for parameter in kernel.parameters or ()
        if parameter.size == 8 or parameter.debug_type
        for at in range(parameter.offset, parameter.offset + min(parameter.size, _MAX_RECORD_BYTES), 8)
        if _declaration(kernel, (at,)).table
    ]


def parameter_name(op: Op, operand: Operand) -> str | None:
    parameters = op.site.kernel.parameters if op.site.kernel and operand.parent is None else None
    return next((p.name for p in parameters or () if p.offset == operand.held_at and p.size == 8), None)


def scalars_of(op: Op) -> list[Scalar]:
    kernel, args = op.site.kernel, op.args or b""
    if kernel is None:
        return []
    pointers = {operand.held_at for operand in op.operands if operand.parent is None}
    scalars = []
    for number, parameter in enumerate(kernel.parameters or ()):
        content = args[parameter.offset : parameter.offset + parameter.size]
        if len(content) == parameter.size > 0 and not (parameter.size == 8 and parameter.offset in pointers):
            typed = _scalar_type(kernel, number)
            scalars.append(Scalar(f"arg{number}", parameter.name, parameter.offset, content, typed))
    return scalars


@lru_cache(maxsize=256)
def _tensor_type(name: str | None) -> Typed | None:
    dtype = dtype_named(name) if name else None
    return None if dtype is None else Typed(element_type(dtype), TypeSource.TENSOR)


@lru_cache(maxsize=16384)
def _scalar_type(kernel: Kernel, number: int) -> Typed | None:
    parameter, declared = (kernel.parameters or ())[number], _in_signature(kernel, number)
    typed = _debug_element(parameter.debug_type)
    if declared and (declared.stars or declared.element):
        element = declared.element if declared.element and not declared.stars else element_type(_ADDRESS)
        typed = Typed(element, TypeSource.SIGNATURE)
    return typed if typed and typed.element.size == parameter.size else None


def _in_signature(kernel: Kernel, number: int) -> CType | None:
    signature = parameter_types(kernel.name)
    return signature[number] if signature and len(signature) == len(kernel.parameters or ()) else None


@lru_cache(maxsize=16384)
def _declaration(kernel: Kernel, route: Route) -> Declaration:
    offsets = [step for step in route if isinstance(step, int)]
    for number, parameter in enumerate(kernel.parameters or ()):
        if len(offsets) == len(route) and 0 <= offsets[0] - parameter.offset < parameter.size:
            declared = _in_signature(kernel, number)
            if declared and declared.element and declared.stars == len(route):
                const = declared.const and len(route) == 1
                return Declaration(Typed(declared.element, TypeSource.SIGNATURE), const)
            pointer = _debug_pointer(parameter.debug_type, [offsets[0] - parameter.offset, *offsets[1:]])
            if pointer and (typed := _debug_element(pointer["pointer"])):
                const, wide = bool(pointer.get("const")), typed.element.dtype == _ADDRESS
                return Declaration(typed, const, struct=wide, table="pointer" in pointer["pointer"])
            if declared:
                return _undeclared(kernel, declared, len(route))
    return Declaration(hints=floats_mentioned(kernel.name))


def _undeclared(kernel: Kernel, declared: CType, depth: int) -> Declaration:
    if declared.stars > depth:
        return Declaration(Typed(element_type(_ADDRESS), TypeSource.SIGNATURE), struct=True, table=True)
    if declared.stars == depth and declared.is_struct:
        return Declaration(const=declared.const, struct=True)
    # The other parameters of a plain function say nothing about this one.
    hints = floats_mentioned(declared.text) if "<" in declared.text else ()
    template = kernel.name[: kernel.name.rfind(">(") + 1]
    return Declaration(const=declared.const and depth == 1, hints=hints or floats_mentioned(template))


def _debug_pointer(node: DebugType | None, offsets: list[int]) -> DebugType | None:
    """The type of the last pointer on a route."""
    try:
        pointer = None
        for offset in offsets:
            pointer = _pointer_at(node, offset) if node else None
            node = pointer and pointer["pointer"]
        return pointer
    except (*_MALFORMED, ZeroDivisionError):
        return None


def _pointer_at(node: DebugType, offset: int) -> DebugType | None:
    if "array" in node:
        return _pointer_at(node["array"], offset)
    if "pointer" in node:
        return node if offset % 8 == 0 else None
    offset %= node["size"]
    for field in node.get("fields", ()):
        if 0 <= offset - field["offset"] < _debug_size(field["type"]):
            return _pointer_at(field["type"], offset - field["offset"])
    return None


def _debug_size(node: DebugType) -> int:
    if "array" in node:
        return int(node["count"] or 0) * _debug_size(node["array"])
    return 8 if "pointer" in node else int(node["size"])


def _debug_element(node: DebugType | None) -> Typed | None:
    try:
        if not node or not 0 < _debug_size(node) <= _MAX_RECORD_BYTES:
            return None
        dtype = _debug_dtype(node)
        return Typed(element_type(dtype, node.get("name") if dtype.names else None), TypeSource.DEBUG)
    except _MALFORMED:
        return None


def _debug_dtype(node: DebugType) -> np.dtype[Any]:
    if "pointer" in node:
        return _ADDRESS
    if "array" in node:
        return vector_of(_debug_dtype(node["array"]), node["count"])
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
        "formats": [_debug_dtype(fields[at]["type"]) for at in offsets],
        "offsets": offsets,
        "itemsize": node["size"],
    }
    return np.dtype(layout)  # type: ignore[call-overload, no-any-return]
