"""What the fold has found in one pair of processes."""

from dataclasses import dataclass, field

from hiptrace.compare.blame.rulings import Ruling
from hiptrace.compare.evidence.tally import Tally
from hiptrace.compare.reasons import Reason
from hiptrace.compare.results import Growth, OpResult, Pairing, Results, precedes
from hiptrace.compare.values.estimates import Estimate
from hiptrace.compare.values.mismatch import Mismatch
from hiptrace.model.declarations import TypeSource

LISTED = 100
_REMEMBERED_DOWNLOADS = 64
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
    last: OpResult | None = None  # The last step that was looked at.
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

    def note_output(self, ruling: Ruling, result: OpResult) -> None:
        """Keeps what the verdict has to say of it, beyond who is to blame."""
        (case, reason, lineage, _), mismatch = ruling, ruling.case.output.mismatch
        self.identical = False
        if reason is Reason.IGNORED:
            return
        if reason is Reason.UNMEASURED:
            self.unsure = self.unsure or result
        if lineage.waiting:
            is_own = result.a and result.b and any(held.result is result for held in lineage.waiting)
            self.set_aside = self.set_aside or (result if is_own else None)
            return
        if reason is not Reason.UNMEASURED and (mismatch is None or mismatch.different):
            self.first_bit = self.first_bit or result
        if self._hides_most(result.hidden):
            self.estimated = result
        typed = case.output.typed
        if typed and typed.source is TypeSource.GUESS and mismatch and mismatch.error and not lineage.blamed:
            self.guessed = self.guessed or result
        has_grown = not (lineage.tolerated or lineage.blamed or lineage.doubt)
        if has_grown:
            growth = self.growth = self.growth or Growth(lineage.began or result, result)
            if mismatch and mismatch.integers:
                growth.first_integer = growth.first_integer or result
        self.note_error(result.a and result.a.number, mismatch, has_grown=has_grown)

    def would_mention(self, mismatch: Mismatch, *, tolerated: bool) -> bool:
        """Whether `note_output` would keep the step that left this noise, and not just `note_error`."""
        if not (self.first_bit and (tolerated or self.growth)):
            return True
        return tolerated and isinstance(mismatch, Estimate) and self._hides_most(mismatch.hidden)

    def note_error(self, number: int | None, mismatch: Mismatch | None, *, has_grown: bool) -> None:
        """Of an output of A's op with that number. It runs for every noisy launch, and `max` is slow."""
        if number and mismatch:
            if number > self.last_difference:
                self.last_difference = number
            if mismatch.error > self.widest[0] or mismatch.atol > self.widest[1]:
                self.widest = max(self.widest[0], mismatch.error), max(self.widest[1], mismatch.atol)
        if has_grown and self.growth:
            self.last_growth = number or self.last_growth
            if mismatch and not mismatch.integers and mismatch.error > self.growth.largest_error:
                self.growth.largest_error = mismatch.error

    def _hides_most(self, hidden: float) -> bool:
        return hidden > 0 and not (self.estimated and self.estimated.hidden >= hidden)

    def note_delivery(self, ruling: Ruling, result: OpResult, *, in_doubt: bool) -> None:
        """`in_doubt` says that its digests may differ only by garbage or timing."""
        (case, reason, lineage, _), pair = ruling, ruling.case.output.pair
        if in_doubt:
            self.needs_values += () if self.unsure_result else filter(None, (lineage.doubt, result))
            self.unsure_result = self.unsure_result or result
            return
        unmeasured = reason is Reason.UNMEASURED
        self.results.add(result, case.output.mismatch, tolerated=lineage.tolerated and not unmeasured)
        if lineage.blamed and len(self.sent) < _REMEMBERED_DOWNLOADS:
            self.sent[pair.a.after, pair.b.after] = lineage.blamed[0]

    def add_origin(self, result: OpResult) -> None:
        # A lost launch or a short copy may show in several outputs, each as a step of its own.
        may_recur = not (result.a and result.b and result.b.site.kernel)
        if may_recur and any(each.a is result.a and each.b is result.b for each in self.origins):
            return
        self.origin_count += 1
        _insert(self.origins, result)
        self._note_first_bit(result)

    def add_suspect(self, result: OpResult) -> None:
        if result not in self.suspects:
            _insert(self.suspects, result)
            self._note_first_bit(result)

    def _note_first_bit(self, result: OpResult) -> None:
        """A step that was held is blamed only after later ones have been seen."""
        if self.first_bit is None or precedes(result, self.first_bit):
            self.first_bit = result


def _insert(results: list[OpResult], result: OpResult) -> None:
    at = len(results)
    while at and precedes(result, results[at - 1]):
        at -= 1
    results.insert(at, result)
    del results[LISTED:]
