"""A kernel and the layout of its arguments."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

# A type from debug information, as JSON. One of:
#   {"name": "float", "size": 4, "encoding": "float" | "signed" | "unsigned" | "bool" | "complex"}
#   {"name": "Body", "size": 24, "fields": [{"name": "mass", "offset": 0, "type": ...}]}
#   {"pointer": ... or null, "const": true}
#   {"array": ..., "count": 3}
DebugType = dict[str, Any]
MAX_IMAGE_BYTES = 256 << 20  # A larger one is a whole library, and would outweigh most runs.


class ParameterKind(StrEnum):
    POINTER = "pointer"
    VALUE = "value"  # May still hold pointers. On NVIDIA every parameter is of this kind.


class Access(StrEnum):
    """What the compiler proved of the code that uses a pointer. LLVM says it only of `__restrict__` ones.

    It is about the pointer, not the memory: another argument may lead into the same allocation.
    """

    READ_ONLY = "read_only"  # Nothing is written through it. It may not be used at all.
    WRITE_ONLY = "write_only"  # Nothing is read through it. Any part of its memory may stay unwritten.


class Parameter(NamedTuple):
    offset: int
    size: int
    kind: ParameterKind
    name: str | None = None
    access: Access | None = None
    debug_type: DebugType | None = None


class Variable(NamedTuple):
    """A device variable that a kernel uses."""

    symbol: str
    name: str  # Demangled.
    debug_type: DebugType | None = None


class Code(NamedTuple):
    """A kernel's own code. Each part is None where it is not known."""

    hash: str | None = None  # Of its instructions, and of the functions and constants that they lead to.
    compiler: str | None = None
    registers: int | None = None  # For each thread.
    scalar_registers: int | None = None
    shared_bytes: int | None = None  # LDS, without what a launch adds.
    stack_bytes: int | None = None  # For each thread.
    spills: int | None = None  # On AMD, registers. On NVIDIA, the instructions that store or reload one.
    atomics: bool | None = None  # Whether it has an atomic read-modify-write on global memory.
    polls: bool | None = None  # Whether it can see what others write while it runs, and so wait for them.


class Image(NamedTuple):
    """The code object, cubin or PTX that holds a kernel. A run stores it as it does an operand's bytes."""

    digest: str  # In hex.
    size: int


class Source(NamedTuple):
    file: str
    line: int


@dataclass(frozen=True, eq=False)
class Kernel:
    symbol: str  # As the linker knows it.
    name: str  # Demangled.
    code_hash: str | None  # Of the whole code object that holds it.
    parameters: tuple[Parameter, ...] | None  # None if the layout could not be found.
    variables: tuple[Variable, ...] = ()
    code: Code = field(default_factory=Code)
    source: Source | None = None  # Where it is defined.
    image: Image | None = None  # Kept only if the values of some launch were.

    @property
    def code_key(self) -> tuple[str, str] | None:
        """Kernels with equal keys have the same code. Format 1 has only the hash that any rebuild changes."""
        if self.code.hash:
            return "own", self.code.hash
        return ("object", self.code_hash) if self.code_hash else None

    def parameter_at(self, offset: int) -> int | None:
        """The number of the parameter that holds this byte of the arguments."""
        return next((n for n, p in enumerate(self.parameters or ()) if 0 <= offset - p.offset < p.size), None)

    def variable_at(self, path: str) -> Variable:
        """The variable behind a path such as `symbol taps`. One that is not listed has only its symbol."""
        symbol = path.removeprefix("symbol ")
        return next((each for each in self.variables if each.symbol == symbol), Variable(symbol, symbol))
