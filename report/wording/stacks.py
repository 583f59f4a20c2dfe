"""A host call stack, as one line or as several."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress

from hiptrace.model.gpu_libraries import is_gpu_library
from hiptrace.model.ops import Frame
from hiptrace.model.scopes import Phase, Scope
from hiptrace.report.wording.layout import counted
from hiptrace.report.wording.names import shorten

_SYSTEM_LIBRARY = re.compile(r"(^|/)lib(c|stdc\+\+|pthread|g?omp|python[\d.]*)\.so")
# PyTorch itself, Triton, and the code that torch.compile writes.
_FRAMEWORK = re.compile(
    r"-packages/(torch|triton)/|/torch/(nn|autograd|optim|utils|_\w+)[/.]|/torchinductor_|^<eval_with_key>"
)
_INSTALLED = re.compile(r"-packages/|/include/|/lib/python3\.\d+/|^<frozen ")
_INSTALLED_BINARY = re.compile(
    r"-packages/|^/(usr/)?lib(64)?/|/(rocm|cuda)[-\d.]*/"
    r"|(^|/)(__triton_launcher|python[\d.]*$|lib(amdhip64|cuda|cudart|torch|c10)[._])"
)
# What a compiler or a static runtime adds to the user's own binary.
_GLUE = re.compile(r"__device_stub__|^(_start$|libcudart_static_|_*(cuda|hip)[A-Z])")


def call_site(stack: Sequence[Frame]) -> str | None:
    """The line of the user's own code, as far as that can be told."""
    frame = _users_frame([frame for frame in stack if frame.line])
    return frame and f"{frame.file}:{frame.line}"


def from_here(path: str | None) -> str:
    """Relative to the current folder, if it lies within that. For people only: JSON keeps a path whole."""
    with suppress(FileNotFoundError):
        return (path or "").removeprefix(f"{os.getcwd()}/")
    return path or ""


def _calling_function(stack: Sequence[Frame]) -> str:
    """For a call that has no line: an optimiser gives none to one that it merged from several."""
    frame = _users_frame(stack)
    return f"{frame.file}, in {shorten(frame.function, 80)}" if frame and frame.function else ""


def _users_frame(stack: Sequence[Frame]) -> Frame | None:
    frames = [f for f in stack if f.file and "__device_stub__" not in (f.function or "")]
    frames = [f for f in frames if not (_SYSTEM_LIBRARY.search(f.binary or "") or is_gpu_library(f.binary))]
    frames = [f for f in frames if f.binary is None] or frames
    frames = [f for f in frames if not _is_frameworks(f)] or frames
    own = [f for f in frames if not _INSTALLED.search(str(f.file))]
    return next(iter(own or frames), None)


def layer_site(stack: Sequence[Frame], scope: Scope) -> str | None:
    """The module's own line, if that is in an installed package, which `call_site` passes over.

    Only a forward pass runs the module's Python.
    """
    if scope.module is None or scope.phase not in (None, Phase.FORWARD):
        return None
    for frame in stack:
        if frame.binary is None and frame.file and frame.line and not _is_frameworks(frame):
            _, installed, file = frame.file.rpartition("-packages/")
            return f"{file}:{frame.line}" if installed else None
    return None


def source_text(stack: Sequence[Frame], scope: Scope) -> str:
    """`train.py:88, through transformers/models/llama/modeling_llama.py:155`."""
    own, layer = from_here(call_site(stack) or _calling_function(stack)), layer_site(stack, scope)
    return f"{own}, through {layer}" if layer and not own.endswith(layer) else own


def _is_frameworks(frame: Frame) -> bool:
    is_launcher = (frame.file, frame.function) == ("<string>", "launcher")  # Of a compiled kernel.
    return is_launcher or bool(_FRAMEWORK.search(str(frame.file)))


def _frame_text(frame: Frame) -> str:
    place = frame.file or f"{frame.binary}+{frame.offset:#x}"
    place += f":{frame.line}" if frame.file and frame.line else ""
    return f"{frame.function} at {place}" if frame.function else place


def stack_lines(stack: Sequence[Frame]) -> list[str]:
    """The user's own frames, and then the whole stack."""
    own, whole = _own_frames(stack), _python_first(stack)
    if whole[: len(own)] == own:
        return _frame_lines(whole)
    return [*_frame_lines(own), "the whole stack:", *(f"  {line}" for line in _frame_lines(whole))]


def whole_stack_lines(stack: Sequence[Frame]) -> list[str]:
    return _frame_lines(_python_first(stack))


def brief_stack_lines(stack: Sequence[Frame], most: int) -> list[str]:
    """The innermost of the user's own frames, if any can be told, and a count of the rest."""
    lines = _frame_lines((_own_frames(stack) or _python_first(stack))[:most])
    rest = len(stack) - len(lines)
    return lines + [f"and {counted(rest, 'other frame')}"] * bool(rest)


def _own_frames(stack: Sequence[Frame]) -> list[Frame]:
    return [frame for frame in _python_first(stack) if _is_own(frame)]


def _is_own(frame: Frame) -> bool:
    """A frame with no source file is judged by its binary alone."""
    binary = frame.binary or ""
    if _SYSTEM_LIBRARY.search(binary) or is_gpu_library(binary) or _INSTALLED_BINARY.search(binary):
        return False
    return not (
        _GLUE.search(frame.function or "") or _is_frameworks(frame) or _INSTALLED.search(frame.file or "")
    )


def _python_first(stack: Sequence[Frame]) -> list[Frame]:
    return sorted(stack, key=lambda frame: frame.binary is not None)


def _frame_lines(frames: Sequence[Frame]) -> list[str]:
    return [_frame_text(_abridged(frame)) for frame in frames]


def _abridged(frame: Frame) -> Frame:
    return frame._replace(
        function=shorten(frame.function or "", 80),
        binary=frame.binary and os.path.basename(frame.binary),
        file=frame.file and from_here(frame.file.rpartition("-packages/")[2]),
    )
