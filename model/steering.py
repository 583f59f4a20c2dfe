"""`record --against`: what the recorder and its guide say to each other, and what a run keeps of that."""

from collections.abc import Callable, Generator, Sequence
from enum import StrEnum, auto
from typing import NamedTuple, Protocol

from hiptrace.model.ops import Op, detail_of
from hiptrace.model.runs import ProcessInfo, Steering
from hiptrace.model.selectors import LaunchRange

# The keys of an op's `detail`, for what was replaced before the op ran, and afterwards.
REPLACED_KEYS = ("replaced_before", "replaced_after")
PARTNER_KEY = "partner"
KEPT_KEY = "kept"
MAX_ORDER_BYTES = 15 << 16  # Whole chunks, and what goes with them still fits the agent's mailbox.


class Replacement(NamedTuple):
    """An operand that was given the other run's values."""

    position: int
    partner: int  # The number of the other run's op that they came from.
    source: int  # The position of that op's operand.
    far: bool  # Whether its own were further off than rounding.
    own: str | None = None  # Before an op, the digest of its own in hex. Afterwards the operand has that.
    unseen: bool = False  # Whether its own came from ops that were not captured.


def replacements_of(op: Op, *, after: bool) -> list[Replacement]:
    key = REPLACED_KEYS[after]
    listed = detail_of(op).get(key, ()) if op.detail and key in op.detail else ()
    return [Replacement(*entry[: len(Replacement._fields)]) for entry in listed]


def partner_of(op: Op) -> int | None:
    """The number of the other run's op whose step it was seen to complete."""
    return detail_of(op).get(PARTNER_KEY) if op.detail and PARTNER_KEY in op.detail else None


class Obstacle(StrEnum):
    """Why an output that differs was not replaced."""

    INTEGERS = auto()
    TYPE = auto()
    VALUES = auto()
    INPUTS = auto()
    ARGUMENTS = auto()
    GRID = auto()
    LAYOUT = auto()
    PARTNER = auto()

    @property
    def text(self) -> str:
        return _OBSTACLES[self]


_OBSTACLES = {
    Obstacle.INTEGERS: "integers that it wrote differ, and those are never replaced",
    Obstacle.TYPE: "its type is unknown, is not the same in both runs, or is ignored by a rule",
    Obstacle.VALUES: "not all that it wrote could be compared",
    Obstacle.INPUTS: "its inputs are not known to be the other run's",
    Obstacle.ARGUMENTS: "an integer argument differs, so it may have done another job",
    Obstacle.GRID: "its grid or wave size differs, so it may rightly hold other parts of a total",
    Obstacle.LAYOUT: "it is so unlike the other run's that it may have another layout",
    Obstacle.PARTNER: "no op of the other run was known to have done the same job",
}


def obstacles_of(op: Op) -> dict[int, Obstacle]:
    """By the position of the output that it kept."""
    listed = detail_of(op).get(KEPT_KEY, ()) if op.detail and KEPT_KEY in op.detail else ()
    return {position: Obstacle(why) for position, why in listed if why in _OBSTACLES}


class Outcome(NamedTuple):
    """What was done at one moment of an op."""

    replaced: Sequence[Replacement] = ()
    partner: int | None = None
    kept: Sequence[tuple[int, Obstacle]] = ()  # The positions of outputs that differ and stay.


class Read(NamedTuple):
    position: int  # Of the operand.
    offset: int
    size: int


class Write(NamedTuple):
    position: int
    offset: int
    content: bytes


# It yields orders for the agent. Each is answered with the bytes that were read, or with None if it failed.
Orders = Generator[Read | Write, bytes | None, Outcome]
# For each operand of more than one chunk that has just been captured, its chunks' digests end to end.
ChunkLists = Sequence[bytes | None]


class Guide(Protocol):
    """Steers one process. Only the thread that first calls it may do so again."""

    @property
    def window(self) -> LaunchRange | None:
        """The launches to capture, if that is for the guide to say."""

    def consult(self, op: Op, chunk_lists: ChunkLists, *, after: bool) -> Orders: ...
    def close(self) -> None: ...


class Against(Protocol):
    """The run that steers a recording."""

    @property
    def steering(self) -> Steering: ...
    def guide_for(self, process: ProcessInfo, warn: Callable[[str], None]) -> Guide: ...
