"""What a diff is asked for, and what it has found in one pair of processes."""

from dataclasses import dataclass, field

from hiptrace.compare.results import Cause, Growth, OpResult, Pairing, Status, Unproven
from hiptrace.compare.rules import Rules

LISTED = 100
Digests = tuple[bytes | None, bytes | None]


@dataclass(frozen=True)
class Request:
    rules: Rules
    keep_all: bool = False  # Keep every differing op.
    thorough: bool = False  # Measure every victim, however many there are.
    detailed: bool = False  # Find indices and patterns for every op, and not just for those that are named.
    earlier_ops_agree: bool = False  # The caller has shown that all before the window is within tolerance.


@dataclass
class Findings:
    pairing: Pairing
    origins: list[OpResult] = field(default_factory=list)
    origin_count: int = 0
    suspects: list[OpResult] = field(default_factory=list)
    differing: list[OpResult] = field(default_factory=list)
    first_bit: OpResult | None = None
    growth: Growth | None = None
    growth_ops: int = 0
    # Ops whose integers differ after inputs within tolerance, with where that noise began.
    flips: list[tuple[OpResult, OpResult]] = field(default_factory=list)
    flip_count: int = 0
    stepped: bool = False  # Whether the error passed its tolerance in a step, too small to be a jump.
    other_context: OpResult | None = None  # The first pair that certainly differs in context.
    other_context_texts: list[str] = field(default_factory=list)  # Without what may be padding.
    first_extra: OpResult | None = None
    set_aside: OpResult | None = None  # The first other difference that waits to see whether it matters.
    extra: list[int] = field(default_factory=lambda: [0, 0])
    launches: list[int] = field(default_factory=lambda: [0, 0])
    compared: int = 0
    ignored: int = 0  # Pairs of launches that the rules kept from being compared.
    identical: bool = True
    unmeasured: int = 0  # Victims judged by their digests alone.
    guessed: OpResult | None = None  # The first difference that only a guessed type forgives.
    estimated: OpResult | None = None  # See DiffResult.
    unsure: OpResult | None = None  # The first that may be stale, where only digests show it.
    unsure_cleared: bool = False  # Whether a copy to the host agreed after the last kernel that was unsure.
    unsure_copied: OpResult | None = None  # The first that did not.
    unsure_mapped: OpResult | None = None  # The first unsure write to memory that the host reads with no op.
    outlasted: OpResult | None = None  # The first to find streams done, and their memory still differing.
    # The first op that digests show to have gone wrong, though not why, and where its inputs began to differ.
    unproven: Unproven | None = None
    first_blind: OpResult | None = None  # Of the launches with a table of pointers that was not followed.
    last_blind: OpResult | None = None
    blind_count: int = 0
    stale_copied: OpResult | None = None
    sent: dict[Digests, OpResult] = field(default_factory=dict)  # The first bad copies to the host.
    uncaptured_start: str | None = None  # An operand of the first origin, before which bytes went unseen.
    environment: list[str] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)  # These three go into the coverage as they are.
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def unresolved(self) -> OpResult | None:
        return self.unsure if self.unsure_delivery or not self.unsure_cleared else None

    @property
    def unsure_delivery(self) -> OpResult | None:
        """Where a difference that may be stale reached the host, or one that may be timing stayed."""
        return self.unsure_copied or self.unsure_mapped or self.outlasted

    def add_origin(self, result: OpResult) -> None:
        if result.status is Status.ORIGIN:
            return
        if result.cause is Cause.MISSING:
            self.extra[result.a is None] -= 1
        result.status = Status.ORIGIN
        self.origin_count += 1
        at = len(self.origins)
        while at and precedes(result, self.origins[at - 1]):
            at -= 1
        self.origins.insert(at, result)
        del self.origins[LISTED:]
        if self.first_bit is None or precedes(result, self.first_bit):
            self.first_bit = result

    def note_estimate(self, result: OpResult) -> None:
        if result.hidden > (self.estimated.hidden if self.estimated else 0):
            self.estimated = result

    def add_suspect(self, result: OpResult) -> None:
        if len(self.suspects) < LISTED and result not in self.suspects:
            self.suspects.append(result)

    def add_unproven(self, result: OpResult, began: OpResult) -> None:
        """An op's output differs, but so may its inputs, ever since `began` wrote over stale bytes."""
        result.status = Status.SUSPECT
        self.add_suspect(result)
        self.unproven = self.unproven or Unproven(began, result)

    def add_flip(self, result: OpResult, began: OpResult) -> None:
        result.status = Status.ORIGIN
        self.flip_count += 1
        if len(self.flips) < LISTED:
            self.flips.append((result, began))

    def settle_flips(self) -> None:
        """They are origins, unless the same noise went on to outgrow the tolerance."""
        growth, blamed = self.growth, False
        for result, began in self.flips:
            result.status = Status.GROWTH
            if blamed := not (growth and growth.began is began):
                self.add_origin(result)
            elif growth and (growth.first_integer is None or precedes(result, growth.first_integer)):
                growth.first_integer = result
        self.origin_count += blamed * (self.flip_count - len(self.flips))

    def settle_growth(self) -> None:
        """With nothing else to blame, a lesser step that took the error past its tolerance is the origin."""
        growth = self.growth
        if growth and self.stepped:
            if self.origins:
                self.add_suspect(growth.exceeded)
            else:
                growth.exceeded.victims = self.growth_ops - 1
                self.add_origin(growth.exceeded)
                self.growth = None


def precedes(x: OpResult, y: OpResult) -> bool:
    for ours, theirs in ((x.a, y.a), (x.b, y.b)):
        if ours and theirs:
            return ours.number < theirs.number
    return x.op.launch < y.op.launch
