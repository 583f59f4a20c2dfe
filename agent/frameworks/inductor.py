"""Finds the operators that torch.compile fused into a kernel, from the comment above its launch."""

import re
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from hiptrace.model.ops import Frame

_GENERATED = re.compile(
    r".*/(\w\w)/c\1\w{49}\.py"
)  # Named by its hash, in a folder named by the start of that.
_COMMENT = re.compile(r"\s*# .*Original ATen: \[(.*)\]")
_LAUNCH = re.compile(r".*\.run\(")


def generated_frame(frames: Iterable[Frame]) -> Frame | None:
    """The innermost that runs code which torch.compile wrote."""
    return next((frame for frame in frames if _GENERATED.fullmatch(frame.file or "")), None)


def fused_operators(frame: Frame, root: str) -> str | None:
    """As in `aten::add+aten::mul`, if the frame launches a kernel. `root` leads to the program's files."""
    try:
        return _launches(f"{root}{frame.file}").get(frame.line or 0)
    except OSError:
        return None


@lru_cache(maxsize=64)
def _launches(file: str) -> dict[int, str]:
    """By the number of the line."""
    launches, operators = {}, ""
    for number, line in enumerate(Path(file).read_bytes().decode(errors="replace").split("\n"), 1):
        if comment := _COMMENT.match(line):
            operators = "+".join(name.replace(".", "::", 1) for name in comment[1].split(", "))
        elif _LAUNCH.match(line):
            launches[number], operators = operators, ""
    return launches
