"""A race, as plain data that outlives the run's files."""

from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from hiptrace.model.ops import Allocation, Frame, Op, Operand
from hiptrace.model.selectors import brief_name


class RaceKind(StrEnum):
    READ_AFTER_WRITE = "read after write"
    WRITE_AFTER_READ = "write after read"
    WRITE_AFTER_WRITE = "write after write"
    REUSE = "reuse"  # An allocator handed the block out again.
    FREE = "free"
    HOST_WRITE = "host write"
    MPI = "mpi"


class Doubt(StrEnum):
    """Why a race is not proven."""

    PART = "each may use a part of the array that the other does not"
    EXTENT = "it is not known whether the kernel uses those very bytes"
    ATOMICS = "it is not known whether both kernels use atomics"
    POLLING = "the program may wait by polling a flag in memory"
    UNKNOWN_WAIT = "a wait lies between them, and what it was for is not known"
    SIGNALLED = "a host function or a flag lies between them, by which the host may have waited"
    OLD_FORMAT = "a run of format 1 lacks the queries by which the program may have waited"


class Bound(StrEnum):
    """What the search had too many of. docs/races.md gives the numbers."""

    RANGES = "ranges in use that the host had not waited for"
    WRITES = "interleaved writes to measure"
    TURNS = "turns of a loop that the host had not waited for"
    EVENTS = "events"
    VALUE_WAITS = "ops behind a wait for a value"


class Party(NamedTuple):
    """One of the two ops. For a write by the host, it is the op at whose call the write was noticed."""

    op: Op
    operand: Operand
    writes: bool
    stack: list[Frame]


@dataclass(eq=False)
class Race:
    kind: RaceKind
    earlier: Party  # In the order of their calls.
    later: Party
    memory: Allocation  # The earlier op's.
    offset: int
    size: int
    doubt: Doubt | None
    platform: str
    was_serialised: bool  # Whether the recording ran the two in the order of their calls, so it did no harm.
    count: int = 1  # How many ops ran into it.
    process: int = 0  # Its rank if it has one, or else its place in the run.
    runs: str = ""  # In a diff, those that have it: "A", "B" or "AB".

    @property
    def is_worth_showing(self) -> bool:
        """The others are what correct programs look like. They only keep a diff from being sure of an op."""
        return self.doubt not in (Doubt.PART, Doubt.SIGNALLED)

    @property
    def unordered_note(self) -> str:
        other = "a write by the host" if self.kind is RaceKind.HOST_WRITE else _named(self.later.op)
        return f"no wait is seen between {_named(self.earlier.op)} and {other}"

    @property
    def side(self) -> int:
        """In a diff, the run whose ops these are: 0 for A, 1 for B."""
        return int("B" in self.runs)

    @property
    def parties(self) -> list[Party]:
        """Those that are ops."""
        return [self.earlier] if self.kind is RaceKind.HOST_WRITE else [self.earlier, self.later]

    @property
    def writer(self) -> Party:
        """The op that stands for the race. Never one that only reads, unless the other is the host's."""
        is_hosts = self.kind in (RaceKind.HOST_WRITE, RaceKind.MPI, RaceKind.FREE)
        return self.earlier if self.earlier.writes or is_hosts else self.later

    @property
    def jobs(self) -> tuple[object, ...]:
        """What names its ops in another run too."""
        return tuple(_job_of(party.op) for party in self.parties)


class Search(NamedTuple):
    races: list[Race]
    bounds: set[Bound]  # Those past which a race may have gone unseen.

    @property
    def gaps(self) -> list[str]:
        return [
            f"a race may have gone unseen, as the search met too many {bound}; record a shorter run"
            for bound in sorted(self.bounds)
        ]


def signalled_note(races: list[Race]) -> list[str]:
    """Such signals exist to be waited for, so these draw no warning. But the wait itself cannot be seen."""
    return [
        f"the host is taken to have waited for a host function or a flag before {_named(race.later.op)},"
        f" which would otherwise race with {_named(race.earlier.op)}"
        for race in races
        if race.doubt is Doubt.SIGNALLED
    ][:1]


def _named(op: Op) -> str:
    return f"{brief_name(op.name)} ({f'launch {op.launch:,}' if op.site.kernel else f'op {op.number:,}'})"


def _job_of(op: Op) -> object:
    """Another release may run an operator with other kernels, and another vendor has other calls."""
    site = op.site
    return site.scope.module, site.scope.operator or (op.name if site.kernel else site.kind)
