"""Answers the agent's question at a kernel's first launch: what does it take, and what does it use?"""

import os
import struct
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from hiptrace.agent.code import bundles, search
from hiptrace.agent.code.cubins import Cubin, KernelUses
from hiptrace.agent.code.elf import OBJECT, Elf
from hiptrace.agent.code.limits import MAX_NAME_BYTES, SEARCH_SECONDS, UnreadableError
from hiptrace.agent.code.names import demangle
from hiptrace.agent.code.objects import CodeObject
from hiptrace.agent.code.process import Mapping, Process
from hiptrace.agent.code.regions import Region
from hiptrace.agent.code.targets import fit
from hiptrace.model.kernels import Kernel, Parameter

_WRAPPER = struct.Struct("<4s4xQ")
_COPIED_FILE_BYTES = 32 << 20


class Variable(NamedTuple):
    """A DeviceVariable, and where the host keeps its name for it."""

    name: str
    size: int
    constant: bool
    host_address: int  # Of its shadow in the host binary; 0 if that has no such symbol.


class KernelCode(NamedTuple):
    kernel: Kernel
    variables: list[Variable]


class _Found(NamedTuple):
    code: CodeObject
    binary: Mapping | None = None  # Any mapping of the program or library that holds it.


class _Module:
    """An image that stays as it was loaded, or else refuses to be read."""

    def __init__(self, image: Region) -> None:
        self._image, self._stamp = image, _stamp(image)
        self._parsed: dict[str, CodeObject | None] = {}

    def code(self, architecture: str) -> CodeObject | None:
        if _stamp(self._image) != self._stamp:
            raise UnreadableError("the module's file was rewritten")
        if architecture not in self._parsed:
            self._parsed[architecture] = _parse(self._image, architecture)
        return self._parsed[architecture]


class Catalog:
    """The code of one process. No method raises: a kernel that cannot be decoded has no parameters."""

    def __init__(self, pid: int) -> None:
        self._process = Process(pid)
        self._modules: dict[int, _Module | None] = {}
        self._indexes: dict[Hashable, search.Index] = {}
        # The mapping is in the key because another library may come to lie at the same address.
        self._code = lru_cache(maxsize=64)(lambda image, architecture, _: _parse(image, architecture))
        self._cubin = lru_cache(maxsize=8)(lambda _, *place: Cubin(self._process.memory, *place))
        self._shadow = lru_cache(maxsize=4096)(self._find_shadow)

    def add_module_file(self, module: int, path: str) -> None:
        self._modules[module] = None
        with suppress(OSError, ValueError):
            file = Region.of_file(self._process.path(path))
            # A JIT compiler may write its next module over this one. Libraries too large to copy stay put.
            small = file.size <= _COPIED_FILE_BYTES
            self._modules[module] = _Module(Region.spooled(file.blocks()) if small else file)

    def add_module_image(self, module: int, address: int) -> None:
        self._modules[module] = None
        with suppress(OSError, ValueError):
            image = bundles.trimmed(self._process.memory.part(address))
            self._modules[module] = _Module(Region.spooled(image.blocks()))

    def drop_module(self, module: int) -> None:
        self._modules.pop(module, None)
        self._cubin.cache_clear()  # The next module may get the same handle and address.

    def find(
        self, symbol: str, architecture: str, *, module: int = 0, wrapper: int = 0, handle: int = 0
    ) -> KernelCode:
        """`wrapper` is what __hipRegisterFatBinary was given, and `handle` is the kernel's host handle."""
        name = demangle(symbol)
        with suppress(Exception):  # Corrupt metadata can hold any type in any place.
            if len(symbol) <= MAX_NAME_BYTES:
                found = self._candidates(symbol, architecture, module, wrapper, handle)
                if len({tuple(p[:3] for p in each.code.layout(symbol)) for each in found}) == 1:
                    return self._describe(symbol, name, found)
        return KernelCode(Kernel(symbol[:MAX_NAME_BYTES], name[:MAX_NAME_BYTES], None, None), [])

    def find_on_nvidia(self, symbol: str, architecture: str, module: int, image: int) -> KernelUses | None:
        """`image` is what the driver was given to load. None if it is gone, or cannot be read."""
        with suppress(Exception):
            return self._cubin(module, image, int(architecture.removeprefix("sm_"))).uses(symbol)
        return None

    def _candidates(
        self, symbol: str, architecture: str, module: int, wrapper: int, handle: int
    ) -> list[_Found]:
        if module in self._modules:
            loaded = self._modules[module]
            code = loaded.code(architecture) if loaded else None
            return [_Found(code)] if code and symbol in code else []
        if wrapper:
            magic, bundle = _WRAPPER.unpack(self._process.memory.read(wrapper, _WRAPPER.size))
            if magic != b"FPIH":  # The code is in an archive elsewhere.
                return self._among_modules(symbol, architecture)
            binary = self._process.mapping_at(bundle)
            code = self._code(self._process.memory.part(bundle), architecture, binary)
            return [_Found(code, binary)] if code and symbol in code else []
        if handle:
            # A program can hold the handle of a library's kernel, by a copy relocation.
            home = self._process.mapping_at(handle)
            first = self._process.first_mapping(home) if home and home.is_file else None
            found = self._among_binaries(symbol, architecture, [first] if first else [])
        else:
            found = self._among_modules(symbol, architecture)
        return found or self._among_binaries(symbol, architecture, search.mapped_files(self._process))

    def _among_binaries(self, symbol: str, architecture: str, binaries: list[Mapping]) -> list[_Found]:
        deadline, found, finished = time.monotonic() + SEARCH_SECONDS, [], True
        for binary in binaries:
            index = self._index(architecture, search.fat_binaries, binary)
            for image in index.holding(symbol, deadline):
                code = self._code(image, architecture, binary)
                found += [_Found(code, binary)] if code and symbol in code else []
            finished &= index.finished
        return _if_conclusive(found, symbol, finished)

    def _among_modules(self, symbol: str, architecture: str) -> list[_Found]:
        index, found = self._index(architecture, search.modules), []
        for image in index.holding(symbol, time.monotonic() + SEARCH_SECONDS):
            with suppress(Exception):  # Freed memory, partly used again.
                code = self._code(image, architecture, None)
                if code and symbol in code and (not code.target or fit(code.target, architecture)):
                    found.append(_Found(code))
        return _if_conclusive(found, symbol, index.finished)

    def _index(
        self, architecture: str, images: Callable[..., search.Images], *where: Mapping
    ) -> search.Index:
        key = (architecture, *where)
        if key not in self._indexes:
            self._indexes[key] = search.Index(images(self._process, *where), architecture)
        return self._indexes[key]

    def _describe(self, symbol: str, name: str, found: list[_Found]) -> KernelCode:
        distinct = list({each.code.hash: each for each in found}.values())
        if len(distinct) == 1:
            kernel = Kernel(symbol, name, found[0].code.hash, found[0].code.parameters(symbol))
        else:  # Any of them may be the one that runs, so say only what all of them say.
            versions = zip(*(each.code.parameters(symbol) for each in distinct), strict=True)
            shared = tuple(v[0] if v.count(v[0]) == len(v) else Parameter(*v[0][:3]) for v in versions)
            kernel = Kernel(symbol, name, None, shared)
        variables = {
            Variable(*variable, self._shadow(each.binary, variable.name) if each.binary else 0)
            for each in distinct
            for variable in each.code.variables(symbol)
        }
        return KernelCode(kernel, sorted(variables))

    def _find_shadow(self, binary: Mapping, name: str) -> int:
        with suppress(OSError, UnreadableError):
            if binary.is_file and (first := self._process.first_mapping(binary)):
                elf = Elf(self._process.file_of(binary))
                # A static variable's device name has a suffix where device code is linked separately.
                addresses = set(elf.symbols().named(name.partition(".static.")[0], OBJECT)["value"].tolist())
                if len(addresses) == 1:
                    return int(first.start - elf.base + addresses.pop())
        return 0


def _parse(image: Region, architecture: str) -> CodeObject | None:
    region = bundles.code_object(image, architecture)
    return CodeObject(region) if region else None


def _stamp(image: Region) -> int:
    return 0 if isinstance(image.source, bytes) else os.fstat(image.source.number).st_mtime_ns


def _if_conclusive(found: list[_Found], symbol: str, finished: bool) -> list[_Found]:
    """What was not searched may hold another kernel of this name, unless the name spells out its types."""
    if finished or (found and symbol.startswith("_Z")):
        return found
    raise UnreadableError("the search ran out of time")
