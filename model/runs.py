"""The context that a run keeps about itself and its processes."""

import signal
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

HOST_DIGESTS = "digests were made on the host, which waits for each op"  # Starts a note. Diffs look for it.


class Capture(StrEnum):
    CALLS = "calls"
    DIGESTS = "digests"
    VALUES = "values"


class EndKind(StrEnum):
    OPEN = "open"  # Still being recorded, or the recorder died.
    EXIT = "exit"
    SIGNAL = "signal"
    EXEC = "exec"
    DETACHED = "detached"
    DISMISSED = "dismissed"  # The program itself ended this process while it was idle, as a pool does.
    LOST = "lost"  # The process went on after its recording failed.


class Ending(NamedTuple):
    kind: EndKind = EndKind.OPEN
    code: int | None = None  # The exit status or signal, where it is known.

    @property
    def whole(self) -> bool:
        """False if the recording was cut off."""
        return self.kind in (EndKind.EXIT, EndKind.EXEC, EndKind.DETACHED, EndKind.DISMISSED)

    def __str__(self) -> str:
        if self.kind is EndKind.EXIT:
            return f"exited with status {self.code}"
        if self.kind is EndKind.SIGNAL:
            names = {number.value: number.name for number in signal.Signals}
            return f"cut off: killed by {names.get(self.code or 0, 'a signal')}"
        return {
            EndKind.OPEN: "cut off, or still being recorded",
            EndKind.EXEC: "replaced by exec",
            EndKind.DETACHED: "detached",
            EndKind.DISMISSED: "ended by its parent while idle",
            EndKind.LOST: "cut off: the recording stopped before the program did",
        }[self.kind]


class Device(NamedTuple):
    ordinal: int
    name: str
    architecture: str
    wave_size: int


class Retake(NamedTuple):
    """What the file of a rank replaced. store/jobs.py tells leftovers by it."""

    number: int = 0  # How many earlier files of this rank, in a row, had the same `job`.
    replaced_ended: float | None = None  # When the recording of the replaced file ended.


class Steering(NamedTuple):
    """Of a run that was recorded `--against` another."""

    run: str  # The other's name, as it was given.
    started: list[float]  # When the recording of each of its files began, which identifies them.
    repair: list[str]  # The globs of `--repair`.


@dataclass
class RunInfo:
    command: list[str]
    started: float = 0.0  # Unix time.
    version: str = ""  # Of hiptrace.
    capture: Capture = Capture.VALUES
    attached: bool = False
    kernel_patterns: list[str] = field(default_factory=list)
    module_patterns: list[str] = field(default_factory=list)
    first_launch: int = 1
    last_launch: int | None = None
    fill: str | None = None  # "zero" or "nan"
    steering: Steering | None = None
    rank: int | None = None  # Set where a launcher started one recorder for each rank.
    world_size: int | None = None
    job: str | None = None  # The launcher's name for this launch of all the ranks, if it has one.
    retake: Retake = field(default_factory=Retake)
    ending: Ending = field(default_factory=Ending)
    ended: float | None = None  # Unix time.
    problems: list[str] = field(default_factory=list)  # Each is evidence missing from the run.


@dataclass
class ProcessInfo:
    pid: int
    command: list[str]
    host: str = ""
    rank: int | None = None
    platform: str = "hip"  # or "cuda"
    runtime_version: str = ""
    devices: list[Device] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)
    waited: bool = False  # Whether tracing made the program wait for the GPU, other than for pools.
    notes: list[str] = field(default_factory=list)  # How recording changed it, and what it may have missed.
    ending: Ending = field(default_factory=Ending)
    from_format_1: bool = False  # Recorded in that format. A slice of it says so too, though it is newer.
    runtime_path: str = ""  # Of libamdhip64 or libcuda.
    limited_at: int | None = None  # The op at which it reached --max-size, and went on as under `digests`.
    unverified: bool = False  # Whether memory that ops took on trust, or wrote undigested, was never swept.
    waited_for_pool: bool = False  # Under `digests`, where other ops are not waited for.

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def device(self, ordinal: int) -> Device:
        """A nameless one if the agent has not described it."""
        return next((each for each in self.devices if each.ordinal == ordinal), Device(ordinal, "", "", 0))


class Progress(NamedTuple):
    """Of a recording that is under way."""

    launches: int
    processes: int
    rank: int | None
    size: int
    limit: int | None  # The size at which values end, if any are kept.
    is_limited: bool
    is_closing: bool


def steered_side(a: RunInfo, b: RunInfo) -> int | None:
    """Which of two runs was recorded against the other: 0 for A, 1 for B."""
    for side, (own, other) in enumerate(((a, b), (b, a))):
        if own.steering and other.started in own.steering.started:
            return side
    return None


def runtime_version(platform: str, number: int) -> str:
    """`number` is what hipRuntimeGetVersion or cuDriverGetVersion gives."""
    if platform == "cuda":
        return f"{number // 1000}.{number % 1000 // 10}"
    return f"{number // 10**7}.{number // 10**5 % 100}.{number % 10**5}"
