"""A kernel and the layout of its arguments."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

# A type from debug information, as JSON. One of:
#   {"name": "float", "size": 4, "encoding": "float" | "signed" | "unsigned" | "bool" | "complex"}
#   {"name": "Body", "size": 24, "fields": [{"name": "mass", "offset": 0, "type": ...}]}
#   {"pointer": ... or null, "const": true}
#   {"array": ..., "count": 3}
DebugType = dict[str, Any]


class ParameterKind(StrEnum):
    POINTER = "pointer"
    VALUE = "value"  # May still hold pointers. On NVIDIA every parameter is of this kind.


class Parameter(NamedTuple):
    offset: int
    size: int
    kind: ParameterKind
    name: str | None = None
    access: str | None = None  # read_only or write_only, where the compiler says so.
    debug_type: DebugType | None = None


@dataclass(frozen=True, eq=False)
class Kernel:
    symbol: str  # As the linker knows it.
    name: str  # Demangled.
    code_hash: str | None  # Of the code object that holds it.
    parameters: tuple[Parameter, ...] | None  # None if the layout could not be found.
