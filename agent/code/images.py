"""Looks into code for a replay: finds a kernel in a rebuilt file, and reads a variable's first value."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from hiptrace.agent.code import bundles, fatbins
from hiptrace.agent.code.elf import FUNCTION, OBJECT, Elf
from hiptrace.agent.code.limits import UnreadableError
from hiptrace.agent.code.names import demangle, without_file_tag
from hiptrace.agent.code.objects import CodeObject, kernel_symbols
from hiptrace.agent.code.regions import Region
from hiptrace.agent.code.targets import fit
from hiptrace.model.kernels import Parameter

_CUDA_MACHINE = (190).to_bytes(2, "little")


class Candidate(NamedTuple):
    """An image that holds the kernel, or that may if only the driver can read it."""

    image: Region
    symbol: str
    variables: tuple[str, ...] = ()
    parameters: tuple[Parameter, ...] | None = None  # On NVIDIA the driver tells them.
    hash: str | None = None


def candidates(file: Region, symbol: str, platform: str, architecture: str) -> list[Candidate]:
    """`file` is an image of any kind, a program, a library or an object file."""
    search = _on_nvidia if platform == "cuda" else _on_amd
    return list(search(file, symbol, architecture))


def first_value(image: bytes, symbol: str, platform: str, architecture: str) -> bytes | None:
    """What the variable holds once the image is loaded. None if that is unknown, or left to the loader."""
    with suppress(ValueError):
        region = Region.of_bytes(image)
        elf = _cubin(region, architecture) if platform == "cuda" else Elf(region)
        for row in elf.symbols().named(symbol, OBJECT):
            if row["section"] < len(elf.sections):
                section = elf.sections[row["section"]]
                return elf.contents(section).read(int(row["value"]) - section.address, int(row["size"]))
    return None


def _on_amd(file: Region, symbol: str, architecture: str) -> Iterator[Candidate]:
    images = [file] if bundles.is_image(file) else bundles.bundles_in(_section(file, ".hip_fatbin"))
    for region in filter(None, (bundles.code_object(image, architecture) for image in images)):
        if own := _same_kernel(symbol, kernel_symbols(region)):
            code = CodeObject(region)
            if not code.target or fit(code.target, architecture):
                yield Candidate(
                    region, own, _defined(code.elf, OBJECT), code.layout(own), code.code(own).hash
                )


def _on_nvidia(file: Region, symbol: str, architecture: str) -> Iterator[Candidate]:
    is_image = file.peek(0, 4) == fatbins.FATBIN_MAGIC or file.peek(18, 2) == _CUDA_MACHINE
    images = [file] if is_image or fatbins.is_ptx(file) else fatbins.fatbins_in(_section(file, ".nv_fatbin"))
    for whole in images:
        try:
            image = fatbins.reduced(whole, architecture)
        except UnreadableError:
            continue
        try:
            elf = _cubin(image, architecture)
        except UnreadableError:
            yield Candidate(image, symbol)
            continue
        if own := _same_kernel(symbol, set(_defined(elf, FUNCTION))):
            yield Candidate(image, own, _defined(elf, OBJECT))


def _cubin(image: Region, architecture: str) -> Elf:
    return Elf(fatbins.build_for(image, int(architecture.removeprefix("sm_"))).cubin)


def _section(binary: Region, name: str) -> Region:
    elf = Elf(binary)
    if (section := elf.section(name)) is None:
        raise UnreadableError(f"it has no section {name}")
    return elf.contents(section)


def _defined(elf: Elf, symbol_type: int) -> tuple[str, ...]:
    table = elf.symbols()
    strings = Region.of_bytes(table.strings.read())
    return tuple(strings.text(offset) for offset in table.of_type(symbol_type)["name"].tolist())


def _same_kernel(symbol: str, symbols: set[str]) -> str | None:
    """The symbol of a static kernel, or of one in an anonymous namespace, can change with each build."""
    if symbol in symbols:
        return symbol
    if "_GLOBAL__N_" not in symbol and without_file_tag(symbol) == symbol:
        return None
    name = demangle(without_file_tag(symbol))
    return next((each for each in sorted(symbols) if demangle(without_file_tag(each)) == name), None)
