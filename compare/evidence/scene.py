"""What is known of two processes at one point of their walk."""

from dataclasses import dataclass, field
from functools import cached_property

from hiptrace.compare.align.places import Places
from hiptrace.compare.align.sides import Sides
from hiptrace.compare.evidence.baseline import Baseline
from hiptrace.compare.evidence.doubts import Doubts
from hiptrace.compare.evidence.ledger import Ledger
from hiptrace.compare.evidence.records import Evidence, Trace, Unjudged
from hiptrace.compare.evidence.scanning import Scanner
from hiptrace.compare.rules import Rules
from hiptrace.compare.values.allowance import Error
from hiptrace.model.ops import Op


@dataclass(frozen=True)
class Request:
    rules: Rules
    keep_all: bool = False  # Keep every differing op.
    thorough: bool = False  # Measure every victim, however many there are.
    detailed: bool = False  # Find indices and patterns for every op, and not just for those that are named.
    explained: tuple[int, int] | None = None  # A run, and a launch of it that is described in full.
    brief: bool = False  # Only the findings are wanted, and not a result for each op.


@dataclass
class Scene:
    sides: Sides
    places: Places
    scanner: Scanner
    request: Request
    baseline: Baseline | None
    doubts: Doubts
    ledger: Ledger = field(default_factory=Ledger)
    host: Error | None = None  # The largest error in what the host has received.
    unsure_host: Trace | None = None  # The first that it received of what digests could not measure.
    shapes: Trace | None = None  # Stands for all that follows from arrays of other shapes.
    unjudged: dict[Unjudged, Op] = field(default_factory=dict)  # The first op of each kind.
    ragged: bool = False  # Whether they differ in more than the number of rows.
    # For each run, the numbers of the ops that have no partner, and are in no step that was compared.
    extra: tuple[set[int], set[int]] = field(default_factory=lambda: (set(), set()))
    last_lone_download: list[int] = field(default_factory=lambda: [0, 0])
    out_of_turn: list[Evidence] = field(default_factory=list)  # Found while the current step is measured.
    # What `arithmetic` found of recent ops, by run and number. One op may be part of hundreds of steps.
    extents: dict[tuple[int, int], tuple[int, float]] = field(default_factory=dict)

    @cached_property
    def is_recompiled(self) -> bool:
        """Whether several kernels have other code, as after a change of compiler rather than of a source."""
        ours, theirs = (
            {(kernel.name, kernel.code.hash) for kernel in side.process.kernels.values() if kernel.code.hash}
            for side in self.sides
        )
        return len({name for name, _ in ours - theirs} & {name for name, _ in theirs - ours}) > 1
