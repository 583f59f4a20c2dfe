"""The code for a replay: as it was recorded, or from a file."""

from pathlib import Path

from hiptrace.agent.code import images
from hiptrace.agent.code.names import variable_name
from hiptrace.agent.code.regions import Region
from hiptrace.compare.replay.launch import KernelImage
from hiptrace.model.errors import HiptraceError
from hiptrace.model.kernels import MAX_IMAGE_BYTES, Kernel
from hiptrace.model.ops import Gap, Operand
from hiptrace.model.runs import Capture
from hiptrace.report.wording.layout import size_text
from hiptrace.report.wording.names import shorten
from hiptrace.workflows.replay.errors import CannotReplayError
from hiptrace.workflows.replay.sources import Source, variable_of

_BUILD_IT = "give `hiptrace replay --code` the program or library that holds the kernel"
_WITHOUT_VALUES = Gap.UNSELECTED | Gap.CAPTURE_OPEN | Gap.NOT_WAITED | Gap.SIZE_LIMIT | Gap.WHOLE_GRAPH


def recorded_code(source: Source) -> KernelImage:
    if source.image is not None:
        return KernelImage(source.image, source.kernel.symbol, {})
    file, again = source.process.file, source.recording_command
    if file.format == 1 or not source.process.info.runtime_path:
        cause, fix = "an earlier hiptrace recorded it", f"record it again with {again}, or {_BUILD_IT}"
    elif file.info.capture is not Capture.VALUES or source.op.gaps & _WITHOUT_VALUES:
        cause, fix = "code is kept only with a launch's values", f"record those with {again}"
    else:
        large = f"or is over {size_text(MAX_IMAGE_BYTES)} or half of --max-size"
        cause, fix = f"it was loaded before an attach, could not be read, {large}", _BUILD_IT
    raise CannotReplayError(f"the run lacks the code of {source}: {cause}", fix)


def rebuilt_code(path: Path, source: Source, architecture: str) -> list[KernelImage]:
    """The images in a file that may hold the kernel. There are several only if the driver has to tell."""
    kernel, platform = source.kernel, source.process.info.platform
    try:
        found = images.candidates(Region.of_file(str(path)), kernel.symbol, platform, architecture)
    except OSError as error:
        raise HiptraceError(f"cannot read {path}: {error.strerror}", "check the path") from None
    except Exception as error:  # Corrupt metadata can hold any type in any place.
        kinds = "a cubin, a fatbin, PTX" if platform == "cuda" else "a code object, a bundle"
        raise HiptraceError(
            f"{path} holds no {platform.upper()} code that can be read: {error}",
            f"give {kinds}, or the program or library that holds the kernel",
        ) from None
    if not found:
        raise no_such_kernel(path, kernel, architecture)
    if len({each.hash for each in found}) > 1:
        raise HiptraceError(
            f"{path} has several kernels called {shorten(kernel.name)}, whose code differs",
            "give the object file of the one that you mean",
        )
    if (parameters := found[0].parameters) is not None:
        check_parameters(path, kernel, [(each.offset, each.size) for each in parameters])
    return [_image(each, source) for each in found]


def no_such_kernel(path: Path, kernel: Kernel, architecture: str) -> HiptraceError:
    return HiptraceError(
        f"{path} has no kernel {shorten(kernel.name)} for {architecture}",
        "build it for that GPU, with the same name and parameters",
    )


def check_parameters(path: Path, kernel: Kernel, layout: list[tuple[int, int]] | None) -> None:
    """`layout` has the offset and the size of each, if they are known."""
    if layout is not None and layout != [(each.offset, each.size) for each in kernel.parameters or ()]:
        raise HiptraceError(
            f"{shorten(kernel.name)} takes other parameters in {path} than it did in the run",
            "keep its parameters as they were, or record the rebuilt program",
        )


def holds_first_value(source: Source, operand: Operand) -> bool:
    """Whether it is a variable that still holds what its definition says, and is used only by name."""
    symbol = variable_of(operand)
    if not (symbol and source.image and operand.before and operand.before == operand.after):
        return False
    if sum(each.allocation == operand.allocation for each in source.op.operands) > 1:
        return False
    value = images.first_value(source.image, symbol, source.process.info.platform, source.architecture)
    # Zeros are more likely the host's doing, or the absence of a definition.
    return bool(value and any(value) and value == source.process.file.read(operand.before, operand.size))


def _image(found: images.Candidate, source: Source) -> KernelImage:
    by_name = {variable_name(symbol): symbol for symbol in found.variables}
    recorded = (symbol for symbol in map(variable_of, source.op.operands) if symbol)
    renamed = {old: by_name.get(variable_name(old), old) for old in recorded if old not in found.variables}
    return KernelImage(b"".join(found.image.blocks()), found.symbol, renamed)
