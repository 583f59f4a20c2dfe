"""One AMD code object: its kernels and the layout of their arguments."""

import hashlib
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

import msgpack

from hiptrace.agent.code.elf import AMD_MAGIC, OBJECT, Elf
from hiptrace.agent.code.limits import MAX_ARGUMENT_BYTES, MAX_OBJECT_BYTES, MAX_PARAMETERS, UnreadableError
from hiptrace.agent.code.regions import Region
from hiptrace.agent.code.variables import DeviceVariable, Uses
from hiptrace.model.kernels import Access, Parameter, ParameterKind

if TYPE_CHECKING:
    from hiptrace.agent.code.signatures import Signatures

_METADATA_NOTE = 32


def kernel_symbols(region: Region) -> set[str]:
    """Much quicker than reading the metadata."""
    table = Elf(region).symbols(dynamic=True)
    rows = table.of_type(OBJECT)
    strings = Region.of_bytes(table.strings.read())
    names = (strings.text(offset) for offset in rows["name"].tolist())
    return {name.removesuffix(".kd") for name in names if name.endswith(".kd")}


class CodeObject:
    def __init__(self, region: Region) -> None:
        if region.peek(0, len(AMD_MAGIC)) != AMD_MAGIC or region.size > MAX_OBJECT_BYTES:
            raise UnreadableError("not an AMD code object")
        self._elf = Elf(region)
        self.target = ""
        # A library can have 10,000 kernels, of which a program launches a few: note only where each is.
        self._kernels: dict[str, Region] = {}
        for note in self._elf.notes(b"AMDGPU", _METADATA_NOTE):
            self._index(note)

    def __contains__(self, symbol: str) -> bool:
        return symbol in self._kernels

    @cached_property
    def hash(self) -> str:
        digest = hashlib.sha256()
        for block in self._elf.region.blocks():
            digest.update(block)
        return digest.hexdigest()[:16]

    def layout(self, symbol: str) -> tuple[Parameter, ...]:
        """The explicit parameters, as the metadata gives them."""
        arguments = msgpack.unpackb(self._kernels[symbol].read()).get(".args", [])
        parameters = tuple(_parameter(a) for a in arguments if not a[".value_kind"].startswith("hidden_"))
        end = 0
        for parameter in parameters:
            if parameter.offset < end:
                raise UnreadableError("parameters overlap")
            end = parameter.offset + parameter.size
        if end > MAX_ARGUMENT_BYTES or len(parameters) > MAX_PARAMETERS:
            raise UnreadableError("too many arguments")
        return parameters

    def parameters(self, symbol: str) -> tuple[Parameter, ...]:
        """The layout, with names and types where there is debug information."""
        layout = self.layout(symbol)
        with suppress(Exception):  # pyelftools raises anything, and the layout holds without it.
            if layout and self._elf.section(".debug_info") and (entry := self._uses.entry_of(symbol)):
                return self._signatures.describe(entry, layout)
        return layout

    def variables(self, symbol: str) -> list[DeviceVariable]:
        return self._uses.variables_of(symbol)

    @cached_property
    def _uses(self) -> Uses:
        return Uses(self._elf, self.target)

    @cached_property
    def _signatures(self) -> "Signatures":
        from hiptrace.agent.code.signatures import Signatures

        return Signatures(self._elf)

    def _index(self, note: Region) -> None:
        reader = msgpack.Unpacker(note.stream(), max_buffer_size=16 << 20, max_array_len=1 << 16)
        for _ in range(reader.read_map_header()):
            key = reader.unpack()
            if key == "amdhsa.target":
                self.target = str(reader.unpack())
            elif key == "amdhsa.kernels":
                for _ in range(reader.read_array_header()):
                    start, names = reader.tell(), _names_of_kernel(reader)
                    self._kernels |= dict.fromkeys(names, note.part(start, reader.tell() - start))
            else:
                reader.skip()


def _names_of_kernel(reader: Any) -> list[str]:
    names = []
    for _ in range(reader.read_map_header()):
        if reader.unpack() in (".name", ".symbol"):
            names.append(reader.unpack().removesuffix(".kd"))
        else:
            reader.skip()
    return names


def _parameter(argument: dict[str, Any]) -> Parameter:
    offset, size, name = argument[".offset"], argument[".size"], argument.get(".name")
    if type(offset) is not int or type(size) is not int or size < 0:
        raise UnreadableError("a parameter has no place")
    pointer = argument[".value_kind"] == "global_buffer" and size == 8
    # .access is what the source declares, and hand-written kernels get it wrong.
    access = argument.get(".actual_access")
    return Parameter(
        offset,
        size,
        ParameterKind.POINTER if pointer else ParameterKind.VALUE,
        name if name and isinstance(name, str) else None,
        Access(access) if access in list(Access) else None,
    )
