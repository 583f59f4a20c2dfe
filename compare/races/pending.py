"""The accesses that may still be running, for looking up by address."""

from bisect import bisect_left, insort
from collections import OrderedDict, defaultdict
from collections.abc import Iterable
from itertools import islice

from hiptrace.compare.facts.clocks import Clock, Placement, Presumed
from hiptrace.compare.races.accesses import Access, Extent
from hiptrace.compare.races.forgotten import Forgotten

# These keep the cost linear in a program that queues without ever waiting. docs/races.md states them.
_MAX_RANGES = 1 << 15
_SEARCHED = 256  # Of the ranges of one size that lie near an access, on average.
_HEAD_START = 1 << 22  # So that only a program that goes on needing more ever runs out.

_Key = tuple[int, int, int, int, int]  # A start, a stop, a lane, and what tells accesses there apart.


class Pending:
    """An access takes the place of an earlier one that used the same bytes, so a loop adds nothing."""

    def __init__(self, ended: Clock) -> None:
        self._ended = ended  # The host's clock.
        self._accesses: OrderedDict[_Key, Access] = OrderedDict()  # The oldest first.
        # Sorted keys, by the bits in their range's size. That bounds how far below a range a search begins.
        self._by_size: dict[int, list[_Key]] = {}
        self._latest: Clock = {}  # Each lane's last access.
        self._forgotten, self._credit = Forgotten(ended), _HEAD_START
        self.is_cut_short = False  # Whether a bound kept `unordered` from an access that may matter.

    def add(self, access: Access) -> None:
        start, stop = access.start, access.stop
        has_holes = access.extent is Extent.MEASURED or bool(access.axes)
        key = (
            start,
            stop,
            access.place.lane,
            access.extent,
            has_holes and hash((access.op.site.id, access.axes)),
        )
        if self._accesses.pop(key, None) is None:
            insort(self._by_size.setdefault((stop - start).bit_length(), []), key)
        self._accesses[key] = access
        self._latest[access.place.lane] = access.op.number
        if len(self._accesses) > _MAX_RANGES:
            first, oldest = next(iter(self._accesses.items()))
            if oldest.op.number > self._ended[oldest.place.lane]:
                self._forgotten.add(oldest)
            self._drop(first)

    def forget(self, presumed: Presumed) -> None:
        gone = {key: each for key, each in self._accesses.items() if presumed.covers(key[2], each.op.number)}
        self._forgotten.add_presumed(list(gone.values()), presumed)
        for key in gone:
            self._drop(key)

    def unordered(self, start: int, stop: int, place: Placement, least: int = 0) -> Iterable[list[Access]]:
        """What each other lane has in the range that an op at `place` does not follow, newest first.

        Those of fewer than `least` bytes could prove no race, so it is no loss if a crowd hides them.
        """
        near, is_crowded = list[_Key](), False
        self._credit += _SEARCHED
        for bits, keys in self._by_size.items():
            low, high = bisect_left(keys, (start - (1 << bits) + 2,)), bisect_left(keys, (stop,))
            if high - low > _SEARCHED:
                matters = 1 << bits > least and self._has_unordered(place)
                if not (matters and self._afford(high - low)):
                    low, is_crowded = high - _SEARCHED, True
            near += keys[low:high]
        if is_crowded:  # The latest are the likeliest to race.
            near = list({*near, *islice(reversed(self._accesses), _SEARCHED)})
        if not self.is_cut_short and (stretches := self._forgotten.near(start, stop, place, least)):
            is_met = (self._forgotten.is_unordered(each, place) for each in stretches)
            self.is_cut_short = not self._afford(len(stretches)) or any(is_met)
        by_lane: defaultdict[int, list[Access]] = defaultdict(list)
        own, after = place
        for key in near:
            if (lane := key[2]) != own and start < key[1] and key[0] < stop:
                access = self._accesses[key]
                if access.op.number <= self._ended[lane]:
                    self._drop(key)
                elif access.op.number > after.get(lane, 0):
                    by_lane[lane].append(access)
        return [sorted(found, key=_age) for found in by_lane.values()]

    def drop_ended(self) -> None:
        """As far as they are the oldest. `unordered` drops others as it meets them."""
        while self._accesses:
            key, oldest = next(iter(self._accesses.items()))
            if oldest.op.number > self._ended[key[2]]:
                break
            self._drop(key)

    def _has_unordered(self, place: Placement) -> bool:
        self._latest = {lane: last for lane, last in self._latest.items() if last > self._ended[lane]}
        return any(
            lane != place.lane and last > place.after.get(lane, 0) for lane, last in self._latest.items()
        )

    def _afford(self, looks: int) -> bool:
        if looks > self._credit:
            self.is_cut_short = True
            return False
        self._credit -= looks
        return True

    def _drop(self, key: _Key) -> None:
        bits = (key[1] - key[0]).bit_length()
        keys = self._by_size[bits]
        del self._accesses[key], keys[bisect_left(keys, key)]
        if not keys:
            del self._by_size[bits]


def _age(access: Access) -> tuple[int, int]:
    return -access.op.number, access.operand.position
