"""What the fold has found in one pair of processes."""

from dataclasses import dataclass, field

from hiptrace.compare.evidence.tally import Tally
from hiptrace.compare.results import Growth, OpResult, Pairing, Results, precedes

LISTED = 100
Digests = tuple[bytes | None, bytes | None]


@dataclass
class Findings:
    pairing: Pairing
    tally: Tally
    environment: list[str]
    origins: list[OpResult] = field(default_factory=list)
    origin_count: int = 0
    suspects: list[OpResult] = field(default_factory=list)
    differing: list[OpResult] = field(default_factory=list)
    explained: OpResult | None = None
    identical: bool = True
    first_bit: OpResult | None = None
    shapes: OpResult | None = None
    growth: Growth | None = None
    last_growth: int = 0  # The number of A's last op that rounding took beyond its tolerance.
    last_difference: int = 0  # The same, within tolerance too.
    widest: tuple[float, float] = (0, 0)  # The largest relative and absolute error of any output.
    results: Results = field(default_factory=Results)
    sent: dict[Digests, OpResult] = field(default_factory=dict)  # The origin behind each bad download.
    # The first step of each kind that a verdict has to mention.
    set_aside: OpResult | None = None  # It differs, but nothing came of that.
    guessed: OpResult | None = None  # Only a guessed type forgives it.
    unsure: OpResult | None = None  # Digests cannot tell its difference from garbage or timing.
    unsure_result: OpResult | None = None  # The same, for data that the host got.
    unsettled: OpResult | None = None  # The same, in memory that no later op is given.
    blind: list[OpResult] = field(default_factory=list)  # The first and last with a table not followed.
    blind_count: int = 0
    estimated: OpResult | None = None  # See DiffResult.
    needs_values: list[OpResult] = field(default_factory=list)  # See DiffResult.
    uncaptured_start: str | None = None  # An operand of the first origin, before which bytes went unseen.

    def add_origin(self, result: OpResult) -> None:
        self.origin_count += 1
        _insert(self.origins, result)
        if self.first_bit is None or precedes(result, self.first_bit):
            self.first_bit = result

    def add_suspect(self, result: OpResult) -> None:
        if result not in self.suspects:
            _insert(self.suspects, result)


def _insert(results: list[OpResult], result: OpResult) -> None:
    at = len(results)
    while at and precedes(result, results[at - 1]):
        at -= 1
    results.insert(at, result)
    del results[LISTED:]
