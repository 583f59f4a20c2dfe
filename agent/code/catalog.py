"""Answers the agent's question at a kernel's first launch: what does it take, and what does it use?"""

from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

from hiptrace.agent.code.cubins import Cubin
from hiptrace.agent.code.elf import OBJECT, Elf
from hiptrace.agent.code.fatbins import unwrapped
from hiptrace.agent.code.limits import MAX_NAME_BYTES, UnreadableError
from hiptrace.agent.code.loaded import Clues, Load, Loaded
from hiptrace.agent.code.modules import Module, module_from_file, module_from_memory
from hiptrace.agent.code.names import demangle, variable_name
from hiptrace.agent.code.objects import CodeObject, code_object_in
from hiptrace.agent.code.process import Mapping, Process
from hiptrace.agent.code.regions import Region
from hiptrace.agent.code.sources import Sources
from hiptrace.model import kernels
from hiptrace.model.kernels import Code, Kernel, Parameter


class Variable(NamedTuple):
    """A DeviceVariable, and where the host keeps its name for it."""

    name: str
    size: int
    constant: bool
    host_address: int  # Of its shadow in the host binary; 0 if that has no such symbol.


class KernelCode(NamedTuple):
    kernel: Kernel
    variables: list[Variable]
    launches_kernels: bool = False
    image: Region | None = None  # What holds it, if that is known for sure.
    lacks_code: bool = False


class _Found(NamedTuple):
    code: CodeObject
    binary: Mapping | None = None  # Any mapping of the program or library that holds it.
    module: Module | None = None


class Catalog:
    """The code of one process. No method raises: a kernel that cannot be decoded has no parameters."""

    def __init__(self, pid: int) -> None:
        self._process = Process(pid)
        self._modules: dict[int, Module | None] = {}
        self._loaded = Loaded(self._process)
        # The registration is in the key because another bundle may come to lie at the same address.
        self._code = lru_cache(maxsize=64)(lambda image, architecture, _: code_object_in(image, architecture))
        self._cubin = lru_cache(maxsize=8)(self._open_cubin)
        self._sources: WeakKeyDictionary[CodeObject, Sources] = WeakKeyDictionary()
        self._find_without_module = lru_cache(maxsize=64)(self._find)
        self._shadow = lru_cache(maxsize=4096)(self._find_shadow)

    def add_module_file(self, module: int, path: str) -> None:
        self._modules[module] = module_from_file(self._process, path)

    def add_module_image(self, module: int, address: int, *, nvidia: bool = False) -> None:
        self._modules[module] = module_from_memory(self._process, address, nvidia=nvidia)

    def drop_module(self, module: int) -> None:
        self._modules.pop(module, None)
        self._cubin.cache_clear()  # The next module may get the same handle and address.

    def find(self, symbol: str, architecture: str, clues: Clues) -> KernelCode:
        # After an attach, all variants of a JIT kernel have the same clues, which lead to the code of each.
        find = self._find if clues.module else self._find_without_module
        return find(symbol, architecture, clues)

    def find_on_nvidia(self, kernel: Kernel, architecture: str, module: int, image: int) -> KernelCode | None:
        """`image` is what the driver was given to load. None if it is gone, or cannot be read."""
        with suppress(Exception):
            cubin, sources = self._cubin(module, image, int(architecture.removeprefix("sm_")))
            uses = cubin.uses(kernel.symbol)
            kernel = sources.complete(_using(kernel, [*uses.variables, *cubin.constants()]), None)
            with suppress(Exception):  # The variables hold without these.
                kernel = replace(kernel, code=cubin.code(kernel.symbol))
                kernel = replace(kernel, source=cubin.source(kernel.symbol))
            variables = [Variable(name, 0, False, 0) for name in uses.variables]
            return KernelCode(kernel, variables, uses.launches_kernels)
        return None

    def image_on_nvidia(self, module: int, address: int) -> Region | None:
        """It may run on past its end."""
        with suppress(Exception):
            return self._loaded_on_nvidia(module, address) if address or self._modules.get(module) else None
        return None

    def _loaded_on_nvidia(self, module: int, address: int) -> Region:
        loaded = self._modules.get(module)
        return loaded.image if loaded else unwrapped(self._process.memory, address)

    def _open_cubin(self, module: int, address: int, architecture: int) -> tuple[Cubin, Sources]:
        cubin = Cubin(self._loaded_on_nvidia(module, address), architecture)
        return cubin, Sources(cubin.elf, self._process.home(""))

    def _find(self, symbol: str, architecture: str, clues: Clues) -> KernelCode:
        name, layout = demangle(symbol), None
        with suppress(Exception):  # Corrupt metadata can hold any type in any place.
            if len(symbol) <= MAX_NAME_BYTES:
                loads = self._loaded.that_may_run(clues)
                found = self._candidates(symbol, architecture, clues, loads)
                if len({tuple(p[:3] for p in each.code.layout(symbol)) for each in found}) == 1:
                    return self._describe(symbol, name, found)
                layout = None if found else self._loaded.layout(symbol, loads, architecture)
        return KernelCode(
            Kernel(symbol[:MAX_NAME_BYTES], name[:MAX_NAME_BYTES], None, layout), [], lacks_code=True
        )

    def _candidates(self, symbol: str, architecture: str, clues: Clues, loads: list[Load]) -> list[_Found]:
        """The code that may be the kernel's. None at all if some of that cannot be read."""
        module = self._modules.get(clues.module)
        with suppress(Exception):
            if module and (code := module.code(architecture)) and symbol in code:
                return [_Found(code, module=module)]
        address = clues.bundle or clues.handle
        binary = self._process.mapping_at(address) if address else None

        def loaded() -> list[_Found]:
            return [
                _Found(code, binary if clues.bundle else self._loaded.binary_of(load) or binary, module)
                for load, code in self._loaded.code_objects(loads, architecture)
            ]

        def bundled() -> list[_Found]:
            """Nothing if the code came from an archive or a compiler, or the bundle has changed since."""
            code = self._code(self._process.memory.part(clues.bundle), architecture, clues.registration)
            if not code or symbol not in code:
                return []
            is_loaded = any(self._loaded.may_be(load, code) for load in loads)
            return [_Found(code, binary)] if is_loaded or not loaded() else []

        # Unpacking a bundle can take seconds, but it settles which of several loads is the kernel's.
        for look in (loaded, bundled) if len(loads) == 1 else (bundled, loaded):
            with suppress(Exception):
                if found := look():
                    return found
        return []

    def _describe(self, symbol: str, name: str, found: list[_Found]) -> KernelCode:
        distinct = list({each.code.hash: each for each in found}.values())
        variables = {
            Variable(*variable, self._shadow(each.binary, variable.name) if each.binary else 0)
            for each in distinct
            for variable in each.code.variables(symbol)
        }
        kernel = _in_common([self._kernel(symbol, name, each) for each in distinct])
        return KernelCode(
            kernel, sorted(variables), image=distinct[0].code.elf.region if kernel.code_key else None
        )

    def _kernel(self, symbol: str, name: str, found: _Found) -> Kernel:
        code, binary, module = found
        if code not in self._sources:
            process = self._process
            home = module.home if module else process.home(binary.path if binary else "")
            self._sources[code] = Sources(code.elf, home, lambda: binary and Elf(process.file_of(binary)))
        kernel = Kernel(symbol, name, code.hash, code.layout(symbol), code=code.code(symbol))
        kernel = _using(kernel, [variable.name for variable in code.variables(symbol)])
        entry = code.entry_of(symbol)
        return kernel if entry is None else self._sources[code].complete(kernel, entry)

    def _find_shadow(self, binary: Mapping, name: str) -> int:
        with suppress(OSError, UnreadableError):
            if binary.is_file and (first := self._process.first_mapping(binary)):
                elf = Elf(self._process.file_of(binary))
                # A static variable's device name has a suffix where device code is linked separately.
                addresses = set(elf.symbols().named(name.partition(".static.")[0], OBJECT)["value"].tolist())
                if len(addresses) == 1:
                    return int(first.start - elf.base + addresses.pop())
        return 0


def _using(kernel: Kernel, symbols: list[str]) -> Kernel:
    return replace(kernel, variables=tuple(kernels.Variable(each, variable_name(each)) for each in symbols))


def _in_common(versions: list[Kernel]) -> Kernel:
    """Any of them may be the one that runs, so say only what all of them say."""
    first = versions[0]
    if len(versions) == 1:
        return first
    parameters = zip(*(each.parameters or () for each in versions), strict=True)
    return Kernel(
        first.symbol,
        first.name,
        None,
        tuple(p[0] if p.count(p[0]) == len(p) else Parameter(*p[0][:3]) for p in parameters),
        tuple(v for v in first.variables if all(v in each.variables for each in versions)),
        first.code if all(each.code == first.code for each in versions) else Code(),
        first.source if all(each.source == first.source for each in versions) else None,
    )
