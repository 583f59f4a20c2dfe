"""Where the accesses lay that a bound made the search forget. Only there can it have missed a race."""

import sys
from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

from hiptrace.compare.facts.clocks import Clock, Placement, Presumed
from hiptrace.compare.races.accesses import Access

_MAX_STRETCHES = 1 << 18  # More collapse into one.
_MAX_JOINS = 1024


@dataclass(slots=True)
class _Witness:
    """An op that ends no earlier than a forgotten access."""

    lane: int
    op: int


class _Stretch(NamedTuple):
    start: int
    stop: int
    witnesses: dict[int, _Witness]  # By the lane of the access.


class Forgotten:
    def __init__(self, ended: Clock) -> None:
        self._ended = ended  # The host's clock.
        self._stretches: list[_Stretch] = []  # Sorted and disjoint.
        self._latest: dict[int, _Witness] = {}  # Of all the stretches.
        self._largest = 0  # The bytes of an access.
        self._joins: list[_Witness] = []

    def add(self, access: Access) -> None:
        self._add(access, _Witness(access.place.lane, access.op.number))

    def add_presumed(self, accesses: list[Access], presumed: Presumed) -> None:
        """The host's clock now has these as ended, so the op that followed them all stands for them."""
        for each in self._joins:
            if presumed.covers(each.lane, each.op):
                each.lane, each.op = presumed.lane, presumed.op
        joins = (each for each in self._joins[-_MAX_JOINS:] if each.op > self._ended[each.lane])
        self._joins = [*joins, _Witness(presumed.lane, presumed.op)]
        for access in accesses:
            self._add(access, self._joins[-1])

    def _add(self, access: Access, witness: _Witness) -> None:
        start, stop, lane = access.start, access.stop, access.place.lane
        is_full = len(self._stretches) >= _MAX_STRETCHES
        places = slice(None) if is_full else self._places(start, stop)
        merged = [*self._stretches[places], _Stretch(start, stop, {lane: witness})]
        by_age = sorted((pair for each in merged for pair in each.witnesses.items()), key=lambda p: p[1].op)
        low, high = min(each.start for each in merged), max(each.stop for each in merged)
        self._stretches[places] = [_Stretch(low, high, dict(by_age))]
        self._latest[lane] = max(witness, self._latest.get(lane, witness), key=attrgetter("op"))
        self._largest = max(self._largest, stop - start)

    def near(self, start: int, stop: int, place: Placement, least: int) -> range:
        """The stretches to ask `is_unordered` about, for a race with an access of `least` bytes or more."""
        if self._largest < least or not self._stretches:
            return range(0)
        found = range(len(self._stretches))[self._places(start, stop)]
        return found if found and self._any_unordered(self._latest, place) else range(0)

    def is_unordered(self, stretch: int, place: Placement) -> bool:
        return self._any_unordered(self._stretches[stretch].witnesses, place)

    def _any_unordered(self, witnesses: dict[int, _Witness], place: Placement) -> bool:
        return any(
            lane != place.lane
            and each.op > self._ended[each.lane]
            and not place.follows(each.lane, each.op, at=sys.maxsize)
            for lane, each in witnesses.items()
        )

    def _places(self, start: int, stop: int) -> slice:
        first = bisect_right(self._stretches, start, key=attrgetter("stop"))
        return slice(first, bisect_left(self._stretches, stop, key=attrgetter("start")))
