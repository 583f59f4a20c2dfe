"""What a recording is asked to keep."""

import re
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from hiptrace.model.errors import HiptraceError
from hiptrace.model.runs import Capture
from hiptrace.model.selectors import LaunchRange
from hiptrace.model.steering import Against

DEFAULT_MAX_SIZE = 16 << 30


class Fill(StrEnum):
    ZERO = "zero"
    NAN = "nan"


class Tripwire(NamedTuple):
    """An operand whose memory is also captured around each later launch that is waited for."""

    op: int
    position: int


@dataclass(frozen=True)
class RecordOptions:
    capture: Capture = Capture.VALUES
    kernels: tuple[str, ...] = ()
    launches: LaunchRange = field(default_factory=LaunchRange)
    max_size: int | None = None  # In bytes. agent/session/size_limit.py has the default.
    fill: Fill | None = None
    wait: float = 10.0  # Seconds to wait for one op.
    modules: tuple[str, ...] = ()  # Given `kernels` too, a launch must match both.
    against: Against | None = None
    tripwire: Tripwire | None = None

    def __post_init__(self) -> None:
        if not 0 < self.wait < 1e9:
            raise HiptraceError(f"cannot wait {self.wait} seconds for an op", "give a positive number")


def parse_size(text: str) -> int:
    match = re.fullmatch(r"\s*([0-9]{1,15}(?:\.[0-9]+)?)\s*([kmgt]?)(?:i?b)?\s*", text.lower())
    if not match:
        raise HiptraceError(f"{text[:80]!r} is not a size", "write it like 500M or 20G")
    return min(int(float(match[1]) * 1024 ** " kmgt".index(match[2] or " ")), 1 << 62)
