"""What a diff finds. All of it is plain data that outlives the runs' files."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from hiptrace.compare.facts.footprints import Footprint
from hiptrace.compare.values.estimates import Estimate
from hiptrace.compare.values.mismatch import Mismatch
from hiptrace.model.declarations import Typed
from hiptrace.model.ops import Frame, MemoryKind, Op, Operand


class Verdict(StrEnum):
    SAME = "same"
    DIVERGED = "diverged"
    INCONCLUSIVE = "inconclusive"

    @property
    def exit_code(self) -> int:
        return {"same": 0, "diverged": 1, "inconclusive": 3}[self]


class Status(StrEnum):
    SAME = "same"  # It wrote the same bits.
    NOISE = "noise"  # Within tolerance, or ignored.
    GROWTH = "growth"  # Beyond tolerance, but only by growing the noise in its inputs.
    ORIGIN = "origin"
    SUSPECT = "suspect"  # Its inputs differed, yet they may not explain its output.
    VICTIM = "victim"
    EXTRA = "extra"  # In one run only. It becomes an origin if what it wrote turns out to matter.
    UNKNOWN = "unknown"  # The runs do not hold enough to judge it.


class Cause(StrEnum):
    KERNEL = "kernel"
    COPY = "copy"  # A copy or memset went wrong.
    INPUT = "input"  # The host supplied other data.
    MISSING = "missing"  # One run lacks the op.


class Pairing(NamedTuple):
    """Two processes that are compared. `a` and `b` index each run's `processes`."""

    a: int
    b: int
    rank: int | None
    numbers: tuple[int, int] = (0, 0)  # How other verbs name the two.
    interchangeable: bool = False  # Whether they are workers, which may get other tasks in another run.
    ends: tuple[int, int] | None = None  # The last op of each that is compared, if their tasks part after it.


class Unproven(NamedTuple):
    """A divergence whose origin digests cannot show. It is one of these ops, or lies between them."""

    began: "OpResult"  # The first whose output differs, though perhaps only in stale bytes.
    seen: "OpResult"  # The first whose output certainly does.


class Writer(NamedTuple):
    """The op that last wrote some bytes."""

    run: str  # "A" or "B"
    op: Op
    recycled: bool  # Whether it wrote them for an earlier tenant of the address.


@dataclass(slots=True)
class OperandResult:
    a: Operand | None
    b: Operand | None
    size: int  # Bytes compared, from the pointer.
    typed: Typed | None = None
    input_differs: bool = False  # In bytes that are not stale.
    input_error: float = 0
    output_differs: bool = False  # In any bit that the op wrote.
    output: Mismatch | None = None  # None if it agrees, or if neither values nor sketches tell how.
    forgiven: str | None = None  # Why a difference beyond the tolerance does not count.
    # Elements that one run changed and the other left alone, and that differ now.
    only_a: int = 0
    only_b: int = 0
    # The rest is filled in for the ops that a result names.
    memory: MemoryKind | None = None
    footprint: Footprint | None = None
    stale_bytes: int = 0  # Stale bytes that differed, and that the op did not overwrite.
    displaced: bool = False  # Whether the two pointers led to different data.
    writers: list[Writer] = field(default_factory=list)  # Of the bad input, stale or unwritten bytes.

    @property
    def path(self) -> str:
        operand = self.a or self.b
        return operand.path if operand else ""

    @property
    def values(self) -> Mismatch | None:
        """`output`, if its values were compared."""
        return None if self.estimate else self.output

    @property
    def estimate(self) -> Estimate | None:
        """`output`, if it comes from sketches."""
        return self.output if isinstance(self.output, Estimate) else None

    @property
    def exceeds(self) -> bool:
        return self.output_differs and not self.forgiven and not (self.output and self.output.matches)


@dataclass(slots=True, eq=False)
class OpResult:
    """A launch, copy or memset, with its partner if it has one."""

    pairing: Pairing
    a: Op | None
    b: Op | None
    status: Status = Status.SAME
    cause: Cause = Cause.KERNEL
    operands: list[OperandResult] = field(default_factory=list)  # Those that differ, before or after.
    error: float = 0  # Of its output, as Mismatch.error. NaN where it is unknown.
    input_error: float = 0
    rtol: float = 0  # The relative limit that `error` was held against.
    context: list[str] = field(default_factory=list)  # What else differs: grid, scalars, code object...
    notes: list[str] = field(default_factory=list)
    garbled_since: "OpResult | None" = None  # If its output looks made from garbage, the op that began it.
    blind: bool = False  # Whether it was given a table of pointers that was not followed.
    victims: int = 0  # Later ops that inherit its difference.
    stack: list[Frame] = field(default_factory=list)  # Filled in for the ops that a result names.

    @property
    def op(self) -> Op:
        """B's op, or A's where B has none."""
        op = self.b or self.a
        assert op is not None
        return op

    @property
    def process(self) -> int:
        """How other verbs name the process of `op`."""
        return self.pairing.numbers[self.b is not None]

    @property
    def name(self) -> str:
        return self.op.name

    @property
    def matches(self) -> bool:
        return self.status in (Status.SAME, Status.NOISE)

    @property
    def hidden(self) -> float:
        """How far off one element could be, in outputs that sketches forgave. See `Estimate.hidden`."""
        return max(
            (each.estimate.hidden for each in self.operands if each.estimate and not each.exceeds), default=0
        )

    @property
    def culprit(self) -> OperandResult | None:
        """The operand that shows the difference best."""
        ranked = sorted(self.operands, key=lambda operand: (not operand.exceeds, not operand.output_differs))
        return ranked[0] if ranked else None


class Stretch(NamedTuple):
    """Launches, copies and memsets that pair off in order and agree bit for bit."""

    pairing: Pairing
    first_a: int  # Op numbers.
    first_b: int
    ops: int
    launches: int
    last_a: int
    last_b: int
    victims: Sequence[int] = ()  # The exceptions, by place from 0. Only a diff in a hurry has any.


@dataclass
class Growth:
    """Rounding noise that grew past the tolerance without a jump."""

    began: OpResult
    exceeded: OpResult
    first_integer: OpResult | None = None
    largest_error: float = 0


@dataclass
class Coverage:
    launches_a: int = 0
    launches_b: int = 0
    compared: int = 0  # Pairs of launches whose outputs were compared.
    capture: str = "values"  # The lower level of the two runs.
    waited: bool = False
    whole: bool = True  # False for a window of launches.
    extra_a: int = 0  # Ops in one run only, set aside because nothing came of them.
    extra_b: int = 0
    gaps: list[str] = field(default_factory=list)  # Missing evidence. Any of it prevents `same`.
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # To be shown prominently.


@dataclass
class DiffResult:
    run_a: str
    run_b: str
    command: list[str]  # B's.
    comparison: str  # The tolerance and rules, in words.
    verdict: Verdict = Verdict.SAME
    origins: list[OpResult] = field(default_factory=list)  # At most the first 100 of each process.
    origin_count: int = 0
    suspects: list[OpResult] = field(default_factory=list)
    first_bit_difference: OpResult | None = None
    growth: Growth | None = None
    differing: list[OpResult] = field(default_factory=list)  # Every differing op, if that was asked for.
    environment: list[str] = field(default_factory=list)  # What differs between the two set-ups.
    coverage: Coverage = field(default_factory=Coverage)
    command_a: list[str] = field(default_factory=list)
    guessed: OpResult | None = None  # The first difference that only a guessed type forgives.
    unsure: OpResult | None = None  # The first that digests cannot tell from stale bytes, if that is a gap.
    unsure_delivery: OpResult | None = None  # Where such a difference first reached the host.
    # For each process with blind launches: the first doubt that they may have read, their first and last.
    blind: list[OpResult] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)  # Those of the coverage's gaps that values would close.
    presumed: bool = False  # Whether some digests differ, in what may be only stale bytes.
    # Of the ops that only sketches put within tolerance, the one that could hide the largest wrong element.
    estimated: OpResult | None = None
    unproven: Unproven | None = None
    lists_all: bool = False  # Whether `differing` was asked for.
    identical: bool = False  # Whether every paired op wrote the same bits.
    processes: int = 1  # In the run that has more.

    @property
    def first(self) -> OpResult | None:
        """The first origin; failing that, where growing noise began, or the first output that differs."""
        trail = self.growth or self.unproven
        return self.origins[0] if self.origins else trail.began if trail else None
