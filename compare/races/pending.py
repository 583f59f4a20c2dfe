"""The accesses that may still be running, for looking up by address."""

from bisect import bisect_left, insort
from collections import OrderedDict
from collections.abc import Iterator
from itertools import islice, takewhile

from hiptrace.compare.facts.clocks import Clock, Placement
from hiptrace.compare.races.accesses import Access, Extent

# These keep the cost linear in a program that queues without ever waiting. docs/races.md states them.
_MAX_RANGES, _MAX_LANES = 1 << 15, 1024
_SEARCHED, _COMPARED = 512, 32  # For one access and one lane.
_NEWEST = 8  # So many of a lane's accesses are looked at in turn, which mostly spares a search.

_Key = tuple[int, int, int, int]  # A start and a stop, and what tells accesses to that range apart.


class _Lane:
    """An access takes the place of an earlier one that used the same bytes, so a loop adds nothing."""

    def __init__(self, access: Access) -> None:
        self.accesses: OrderedDict[_Key, Access] = OrderedDict()  # The oldest first.
        self.start, self.stop, self.last = access.start, access.stop, 0
        # Sorted keys, by the bits in their range's size. That bounds how far below a range a search begins.
        self._by_size: dict[int, list[_Key]] = {}

    def add(self, access: Access) -> None:
        start, stop = access.start, access.stop
        has_holes = access.extent is Extent.MEASURED or bool(access.axes)
        key = (start, stop, access.extent, has_holes and hash((access.op.site.id, access.axes)))
        if self.accesses.pop(key, None) is None:
            insort(self._by_size.setdefault((stop - start).bit_length(), []), key)
            self.start, self.stop = min(self.start, start), max(self.stop, stop)
        self.accesses[key], self.last = access, access.op.number

    @property
    def first(self) -> int:
        return next(iter(self.accesses.values())).op.number

    def drop_oldest(self) -> None:
        key, _ = self.accesses.popitem(last=False)
        keys = self._by_size[(key[1] - key[0]).bit_length()]
        del keys[bisect_left(keys, key)]

    def after(self, number: int, start: int, stop: int) -> list[Access]:
        """Those of later ops that overlap the range, the newest first."""
        later = takewhile(lambda access: access.op.number > number, reversed(self.accesses.values()))
        found = list(islice(later, _NEWEST))
        if len(found) == _NEWEST:
            older = (each for each in self._near(start, stop) if each.op.number > number)
            found = sorted({*found, *older}, key=lambda each: (-each.op.number, each.operand.position))
        return [access for access in found if access.start < stop and start < access.stop][:_COMPARED]

    def _near(self, start: int, stop: int) -> Iterator[Access]:
        for bits, keys in self._by_size.items():
            low, high = bisect_left(keys, (start - (1 << bits) + 2,)), bisect_left(keys, (stop,))
            yield from (self.accesses[key] for key in keys[max(low, high - _SEARCHED) : high])


class Pending:
    """`ended` is the host's clock."""

    def __init__(self, ended: Clock) -> None:
        self._ended, self._count = ended, 0
        self._lanes: dict[int, _Lane] = {}

    def add(self, access: Access) -> None:
        number = access.place.lane
        lane = self._lanes.get(number) or self._lanes.setdefault(number, _Lane(access))
        self._count -= len(lane.accesses)
        lane.add(access)
        while len(lane.accesses) > 1 and (
            lane.first <= self._ended[number] or self._count + len(lane.accesses) > _MAX_RANGES
        ):
            lane.drop_oldest()
        self._count += len(lane.accesses)
        if len(self._lanes) > _MAX_LANES or self._count > _MAX_RANGES:
            self._drop(min(self._lanes, key=lambda each: self._lanes[each].last))

    def unordered(self, start: int, stop: int, place: Placement) -> Iterator[list[Access]]:
        """What each other lane has in the range that an op at `place` does not follow, newest first."""
        near = [each for each in self._lanes.items() if each[1].start < stop and start < each[1].stop]
        for number, lane in near:
            known = max(self._ended[number], place.after.get(number, 0))
            if number != place.lane and lane.last > known:
                yield lane.after(known, start, stop)

    def drop_ended(self) -> None:
        for number in [number for number, lane in self._lanes.items() if lane.last <= self._ended[number]]:
            self._drop(number)

    def _drop(self, number: int) -> None:
        self._count -= len(self._lanes.pop(number).accesses)
