"""What a diff finds. All of it is plain data that outlives the runs' files."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto
from typing import NamedTuple

from hiptrace.compare.facts.false_starts import FalseStart
from hiptrace.compare.facts.footprints import Footprint
from hiptrace.compare.facts.lapses import Lapse
from hiptrace.compare.facts.waiting import Waiting
from hiptrace.compare.races.records import Race
from hiptrace.compare.reasons import Reason, Status
from hiptrace.compare.values.allowance import Allowance
from hiptrace.compare.values.estimates import Estimate
from hiptrace.compare.values.mismatch import Mismatch
from hiptrace.model.declarations import Typed
from hiptrace.model.ops import Frame, Gap, MemoryKind, Op, Operand
from hiptrace.model.runs import Steering
from hiptrace.model.steering import Obstacle


class Verdict(StrEnum):
    SAME = "same"
    DIVERGED = "diverged"
    INCONCLUSIVE = "inconclusive"

    @property
    def exit_code(self) -> int:
        return {"same": 0, "diverged": 1, "inconclusive": 3}[self]


class Certainty(StrEnum):
    CONFIRMED = "confirmed"  # Its inputs were equal bit for bit, or an experiment showed it.
    LIKELY = "likely"
    SUSPECT = "suspect"


class Cause(StrEnum):
    KERNEL = "kernel"
    COPY = "copy"  # A copy or memset went wrong.
    INPUT = "input"  # The host supplied other data.
    MISSING = "missing"  # One run lacks the op.
    RACE = "race"  # The op stands for a missing wait.


class Pairing(NamedTuple):
    """Two processes that are compared. `a` and `b` index each run's `processes`."""

    a: int
    b: int
    rank: int | None
    numbers: tuple[int, int] = (0, 0)  # How other verbs name the two.
    interchangeable: bool = False  # Whether they are workers, which may get other tasks in another run.
    ends: tuple[int, int] | None = None  # The last op of each that is compared, if their tasks part after it.
    hosts: tuple[str, str] = ("", "")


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
    noise: float = 0  # If not 0, the output's count leaves out the elements whose error is no larger.
    unwritten: bool = False  # Whether the run that did not change those is seen not to have written them.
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


@dataclass(slots=True, eq=False, weakref_slot=True)
class OpResult:
    """A launch, copy or memset, with its partner if it has one. It stands for the step that it completes."""

    pairing: Pairing
    a: Op | None
    b: Op | None
    status: Status = Status.SAME
    cause: Cause = Cause.KERNEL
    reason: Reason = Reason.EQUAL
    ops: tuple[Sequence[Op], Sequence[Op]] = ((), ())  # All of its step, in A and in B.
    operands: list[OperandResult] = field(default_factory=list)  # Those that differ, before or after.
    error: float = 0  # Of its output, as Mismatch.error. NaN where it is unknown.
    input_error: float = 0
    rtol: float = 0  # The relative limit that `error` was held against.
    allowance: Allowance | None = None
    inputs_equal: bool = True  # Bit for bit, but for bytes that nothing had written.
    on_trust: bool = False  # See Evidence.
    other_scalars: bool = False  # Whether a number among its arguments differs.
    repaired: bool = False  # Whether the results agreed once its output was replaced.
    predates: bool = False  # Whether it only found a difference that is older than what was captured.
    last_given: int | None = None  # If so, and a result names it: the launch that had that memory before.
    lapses: Sequence[Lapse | None] = (None, None)  # In each run, if it found memory changed by a stray write.
    other_gains: Sequence[float] = ()  # Of its kernel's other launches, for the ops that a result names.
    context: list[str] = field(default_factory=list)  # What else differs: grid, scalars, code object...
    notes: list[str] = field(default_factory=list)
    blind: bool = False  # Whether it was given a table of pointers that was not followed.
    victims: int = 0  # Later ops that inherit its difference.
    sources: Sequence["OpResult"] = ()  # The origins and suspects whose difference it inherits.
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
    def rule(self) -> str:
        if self.on_trust and self.reason is Reason.MAYBE_INPUT:
            return "an input whose digests were spared may explain its error"
        if self.on_trust and self.reason is Reason.EQUAL_INPUTS:
            return "the inputs that were measured are equal, and its error is more than rounding explains"
        return self.reason.text

    @property
    def certainty(self) -> Certainty | None:
        if self.status is Status.ORIGIN:
            by_experiment = self.repaired or self.reason in (Reason.REPLAYED, Reason.STRAY_WRITE)
            by_inputs = self.inputs_equal and not self.on_trust and self.reason is not Reason.FROM_GARBAGE
            proven = by_experiment or by_inputs
            return Certainty.CONFIRMED if proven else Certainty.LIKELY
        return Certainty.SUSPECT if self.status is Status.SUSPECT else None

    @property
    def is_past_size_limit(self) -> bool:
        return any(op.gaps & Gap.SIZE_LIMIT for op in (self.a, self.b) if op)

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


def precedes(x: OpResult, y: OpResult) -> bool:
    for ours, theirs in ((x.a, y.a), (x.b, y.b)):
        if ours and theirs:
            return ours.number < theirs.number
    return x.op.launch < y.op.launch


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
class Results:
    """How far apart the data is that reached the host: by copies, or in memory that the host can read."""

    count: int = 0  # Of the ops that both runs have and that gave it any.
    differing: int = 0
    within_tolerance: bool = True
    worst: OpResult | None = None  # The delivery with the largest `error`.
    error: float = (
        0  # As `Mismatch.whole`. It is 1 for integers, infinite for NaN or Inf, and NaN if unknown.
    )
    # The least `--rtol` and `--atol` that pass all of it. They are infinite if none does.
    rtol: float = 0
    atol: float = 0
    unsure: bool = False  # Whether more differ in their digests, perhaps only by stale bytes or timing.

    def add(self, result: OpResult, mismatch: Mismatch | None, *, tolerated: bool) -> None:
        one = Results(differing=1, within_tolerance=tolerated, worst=result)
        if mismatch and not mismatch.integers and mismatch.error < math.inf:
            one.error, one.rtol, one.atol = mismatch.whole, mismatch.error, mismatch.atol
        elif not tolerated:
            one.error, one.rtol, one.atol = mismatch.error if mismatch else math.nan, math.inf, math.inf
        self._take(one)

    def _take(self, other: "Results") -> None:
        if other.worst and (self.worst is None or math.isnan(self.error) or other.error > self.error):
            self.worst, self.error = other.worst, other.error
        self.differing += other.differing
        self.within_tolerance &= other.within_tolerance
        self.rtol, self.atol = max(self.rtol, other.rtol), max(self.atol, other.atol)

    @staticmethod
    def of(parts: Sequence["Results"], count: int) -> "Results":
        whole = Results(count)
        for part in parts:
            whole._take(part)
        return whole


class Topic(Enum):
    """What a gap, a note or a warning is about."""

    RECORDING = auto()  # What a run lacks, or says of itself.
    WINDOW = auto()  # Only some of the launches were captured.
    IGNORED = auto()  # How many launches the rules leave out.
    NOTHING_COMPARED = auto()
    FALSE_START = auto()
    GUESSED_TYPE = auto()
    NEEDS_VALUES = auto()  # What digests and sketches leave open.
    RACE = auto()
    DIFFERENCE = auto()  # One that does not count.
    IDLE_RULE = auto()
    HUNT = auto()  # How a hunt's reruns went.
    UNSETTLED = auto()  # A hunt saw digests differ, and has no values to show why.


class Remark(str):
    """A gap, a note or a warning. The text is for people; code goes by `topic` and `runs`."""

    topic: Topic
    runs: str  # "A", "B" or "AB", if it holds for each of those by itself.

    def __new__(cls, text: str, topic: Topic = Topic.RECORDING, runs: str = "") -> "Remark":
        remark = super().__new__(cls, text)
        remark.topic, remark.runs = topic, runs
        return remark


@dataclass
class Coverage:
    launches_a: int = 0
    launches_b: int = 0
    compared: int = 0  # Pairs of launches whose outputs were compared.
    capture: str = "values"  # The lower level of the two runs.
    waiting: tuple[Waiting, Waiting] = (Waiting.NEVER, Waiting.NEVER)
    whole: bool = True  # False for a window of launches.
    extra_a: int = 0  # Ops in one run only, set aside because nothing came of them.
    extra_b: int = 0
    gaps: list[Remark] = field(default_factory=list)  # Missing evidence. Any of it prevents `same`.
    notes: list[Remark] = field(default_factory=list)
    warnings: list[Remark] = field(default_factory=list)  # To be shown prominently.
    limited: bool = False  # Whether either run reached --max-size.
    with_values: int | None = None  # How many launches had values, where a hunt recorded windows of them.

    @property
    def waited(self) -> bool:
        return any(self.waiting)


class Repair(StrEnum):
    """What came of `record --repair`."""

    EXPLAINS = "explains"  # The results agree, and every origin was repaired.
    LEAVES_ROUNDING = "leaves_rounding"  # The same, but that rounding still moves the results.
    CARRIES = "carries"  # The results agree, but the repaired ops are not seen to be the cause.
    NOT_ENOUGH = "not_enough"
    NOTHING_REPLACED = "nothing_replaced"
    UNKNOWN = "unknown"


class Experiment(NamedTuple):
    """One of the two runs was recorded against the other."""

    side: int
    steering: Steering
    replaced: int  # Operands.
    repair: Repair | None
    kept: Sequence[tuple[OpResult, Obstacle]] = ()  # The origins and suspects whose output stayed.


class Confirmation(NamedTuple):
    """What came of `hunt --confirm`."""

    summary: str  # What the run against A showed, or why none was made.
    runs: Sequence[str] = ()  # A's values, the run against them, and the repaired run, as far as it got.
    repair: Experiment | None = None


@dataclass
class DiffResult:
    run_a: str
    run_b: str
    command: list[str]  # B's.
    comparison: str  # The tolerance and rules, in words.
    origins: list[OpResult] = field(default_factory=list)  # At most the first 100 of each process.
    origin_count: int = 0
    suspects: list[OpResult] = field(default_factory=list)
    races: list[Race] = field(default_factory=list)  # The proven ones.
    possible_races: list[Race] = field(default_factory=list)
    raced: OpResult | None = None  # The first race's writer, if only one run has that or it did harm.
    first_bit_difference: OpResult | None = None
    growth: Growth | None = None
    differing: list[OpResult] = field(default_factory=list)  # Every differing op, if that was asked for.
    environment: list[str] = field(default_factory=list)  # What differs between the two set-ups.
    coverage: Coverage = field(default_factory=Coverage)
    command_a: list[str] = field(default_factory=list)
    guessed: OpResult | None = None  # The first difference that only a guessed type forgives.
    results: Results = field(default_factory=Results)
    shapes: OpResult | None = None  # The first op whose arrays have other shapes in the two runs.
    # Where digests leave the verdict open: values from the first of these ops to the last would settle it.
    needs_values: list[OpResult] = field(default_factory=list)
    unswept_launches: list[int] = field(default_factory=list)  # The same, where digests were spared.
    has_stray_write: bool = False  # Whether a sweep found one that the other run lacks.
    presumed: bool = False  # Whether some digests differ, in what may be only stale bytes.
    # Of the ops that only sketches put within tolerance, the one that could hide the largest wrong element.
    estimated: OpResult | None = None
    explained: list[OpResult] = field(default_factory=list)  # The launch asked about, in each process.
    options: list[str] = field(default_factory=list)  # The user's, as `--name=value`, for the next commands.
    lists_all: bool = False  # Whether `differing` was asked for.
    identical: bool = False  # Whether every paired op wrote the same bits.
    experiment: Experiment | None = None
    confirmation: Confirmation | None = None
    ran_freely: bool = False  # Whether hiptrace started both programs, and steered neither.
    hunted: bool = False  # Whether a hunt has looked as closely as it can.
    a_has_values: bool = False  # Of all that it captured.
    processes: int = 1  # In the run that has more.
    is_job: bool = False  # Whether a launcher started a recorder for each of B's ranks.
    is_port: bool = False  # Whether one ran on HIP and the other on CUDA.
    false_starts: dict[FalseStart, str] = field(default_factory=dict)  # Each with "A", "B" or "AB".

    @property
    def verdict(self) -> Verdict:
        if self.first:
            return Verdict.DIVERGED
        return Verdict.INCONCLUSIVE if self.coverage.gaps else Verdict.SAME

    @property
    def leading_false_start(self) -> tuple[FalseStart, str] | None:
        """The first, with its runs, unless the verdict is about a process in which kernels did run."""
        for each, runs in self.false_starts.items():
            if not self.first or any(each.includes(self.first.pairing.numbers[run == "B"]) for run in runs):
                return each, runs
        return None

    @property
    def leading_race(self) -> Race | None:
        """The first race, unless the verdict is about an origin, a suspect or rounding instead."""
        return self.races[0] if self.races and self.first is self.raced else None

    @property
    def lapse(self) -> tuple[int, Lapse] | None:
        """With its run, if the verdict is about memory that changed in only one run of a lone process."""
        found = [(run, each) for run, each in enumerate(self.first.lapses if self.first else ()) if each]
        alone = self.processes == 1 and self.first and self.first.pairing.rank is None
        return found[0] if alone and len(found) == 1 else None

    @property
    def first(self) -> OpResult | None:
        """The first origin; failing that a race, the first suspect, or where the rounding began that grew."""
        began = self.growth.began if self.growth else None
        return next(filter(None, (*self.origins[:1], self.raced, *self.suspects[:1], began)), None)
