"""A host call stack, as one line or as several."""

import re
from collections.abc import Sequence
from os.path import basename

from hiptrace.model.ops import Frame
from hiptrace.report.wording.names import shorten

_NATIVE_UNDER_PYTHON = 8  # Native frames shown of a stack that has Python frames too.
_SYSTEM_LIBRARY = re.compile(r"(^|/)lib(c|stdc\+\+|pthread|g?omp|python[\d.]*)\.so")


def call_site(stack: list[Frame]) -> str | None:
    """The line of the user's own code, as far as that can be told."""
    frames = [f for f in stack if f.file and f.line and "__device_stub__" not in (f.function or "")]
    frames = [f for f in frames if not _SYSTEM_LIBRARY.search(f.binary or "")]
    python = [f for f in frames if f.binary is None]
    own = [
        f for f in python or frames if not any(part in str(f.file) for part in ("-packages/", "/include/"))
    ]
    frame = next(iter(own or python or frames), None)
    return frame and f"{frame.file}:{frame.line}"


def _frame_text(frame: Frame) -> str:
    place = f"{frame.file}:{frame.line}" if frame.file else f"{frame.binary}+{frame.offset:#x}"
    return f"{frame.function} at {place}" if frame.function else place


def stack_lines(frames: Sequence[Frame]) -> list[str]:
    """Python frames come first, and then only the innermost native ones: the rest are the interpreter's."""
    python = [frame for frame in frames if frame.binary is None]
    native = [frame for frame in frames if frame.binary is not None]
    kept = native[:_NATIVE_UNDER_PYTHON] if python else native
    lines = [_frame_text(_abridged(frame)) for frame in (*python, *kept)]
    return lines + [f"and {len(native) - len(kept)} more native frames"] * (len(kept) < len(native))


def _abridged(frame: Frame) -> Frame:
    return frame._replace(
        function=shorten(frame.function or "", 80),
        binary=frame.binary and basename(frame.binary),
        file=frame.file and frame.file.rpartition("-packages/")[2],
    )
