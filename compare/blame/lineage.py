"""Where a difference came from."""

from collections.abc import Sequence
from typing import NamedTuple

from hiptrace.compare.reasons import Reason
from hiptrace.compare.results import OpResult
from hiptrace.compare.values.mismatch import Mismatch

_SOURCES = 8


class Held(NamedTuple):
    """A step that would be blamed, were it known that its output is a result."""

    result: OpResult
    reason: Reason
    may_be_trial: bool = False  # Whether its two ops could as well be unrelated.

    @property
    def is_blamed(self) -> bool:
        return self.result.status.blames


class Lineage(NamedTuple):
    began: OpResult | None = None  # The step whose rounding it grew from.
    sources: tuple[OpResult, ...] = ()  # The origins and suspects that it inherits from.
    held: tuple[Held, ...] = ()
    doubt: OpResult | None = None  # The first step of those, up to here, that digests could not measure.
    forgiven: float = 0  # The relative error that a tolerance forgave upstream.
    tolerated: bool = True  # Whether it was within tolerance where it was written.
    first_doubt: OpResult | None = None  # As `doubt`, but also through bytes that may not have been read.
    # From `doubt` on, the first step that computes another function. Earlier garbage may hide its fault.
    changed: OpResult | None = None

    @property
    def doubts(self) -> tuple[OpResult, ...]:
        return tuple(dict.fromkeys(filter(None, (self.doubt, self.changed))))

    @property
    def blamed(self) -> tuple[OpResult, ...]:
        return (
            (*self.sources, *(each.result for each in self.held if each.is_blamed))
            if self.held
            else self.sources
        )

    @property
    def waiting(self) -> tuple[Held, ...]:
        return self.held and tuple(each for each in self.held if not each.is_blamed)

    def forgives(self, mismatch: Mismatch) -> bool:
        """Whether an error is no larger than what a tolerance forgave upstream."""
        return self.tolerated and mismatch.error <= self.forgiven

    def through(self, mismatch: Mismatch | None, *, tolerated: bool) -> "Lineage":
        """As an innocent step passes it on to an output."""
        forgiven = (
            mismatch.rtol if tolerated and mismatch and mismatch.rtol > self.forgiven else self.forgiven
        )
        is_same = tolerated == self.tolerated and forgiven == self.forgiven
        return self if is_same else self._replace(forgiven=forgiven, tolerated=tolerated)


NO_LINEAGE = Lineage()


def merged(lineages: Sequence[Lineage]) -> Lineage:
    if len(lineages) < 2:
        return lineages[0] if lineages else NO_LINEAGE
    first = lineages[0]
    if not (first.held or first.sources) and lineages.count(first) == len(lineages):
        return first  # As when all have grown from one rounding.
    sources = sorted({source: None for each in lineages for source in each.blamed}, key=_position)
    return Lineage(
        min((each.began for each in lineages if each.began), key=_position, default=None),
        tuple(sources[:_SOURCES]),
        tuple({held: None for each in lineages for held in each.waiting})[:_SOURCES],
        min((each.doubt for each in lineages if each.doubt), key=_position, default=None),
        max(each.forgiven for each in lineages),
        all(each.tolerated for each in lineages),
        min((each.first_doubt for each in lineages if each.first_doubt), key=_position, default=None),
        min((each.changed for each in lineages if each.changed), key=_position, default=None),
    )


def _position(result: OpResult) -> int:
    return result.op.number
