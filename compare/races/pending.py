"""The accesses that may still be running, for looking up by address."""

from bisect import bisect_left, insort
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice

from hiptrace.compare.facts.clocks import Clock, Placement, Presumed
from hiptrace.compare.races.accesses import Access, Accesses, Extent
from hiptrace.compare.races.forgotten import Forgotten
from hiptrace.compare.races.turns import Turns

# These keep the cost linear in a program that queues without ever waiting. docs/races.md states them.
_MAX_RANGES = 1 << 15
_SEARCHED = 256  # Of the ranges of one size that lie near an access, on average.
_HEAD_START = 1 << 22  # So that only a program that goes on needing more ever runs out.

_Key = tuple[int, int, int, int, int]  # A start, a stop, a lane, and what tells accesses there apart.


class Pending:
    """An access takes the place of an earlier one with the same range, so a loop adds no ranges."""

    def __init__(self, ended: Clock, accesses: Accesses) -> None:
        self._tighten, self.turns = accesses.tighten, Turns(accesses, ended)
        self._ended = ended  # The host's clock.
        self._accesses: OrderedDict[_Key, Access] = OrderedDict()  # The oldest first.
        # Sorted keys, by the bits in their range's size. That bounds how far below a range a search begins.
        self._by_size: dict[int, list[_Key]] = {}
        # The oldest first, each with the lane's latest op when it was added.
        self._by_lane: defaultdict[int, OrderedDict[_Key, int]] = defaultdict(OrderedDict)
        self._forgotten, self._credit = Forgotten(ended), _HEAD_START
        self.is_cut_short = False  # Whether a bound kept `unordered` from an access that may matter.

    def add(self, access: Access, gate: int = 0) -> None:
        """One behind a wait for a value, `gate`, may turn out to follow more than the earlier one does."""
        start, stop = access.start, access.stop
        has_holes = access.extent is Extent.MEASURED or bool(access.axes)
        key = (
            start,
            stop,
            access.place.lane,
            access.extent,
            hash((access.op.site.id, access.axes, access.is_loose, gate)) if has_holes else gate,
        )
        if (replaced := self._accesses.pop(key, None)) is None:
            insort(self._by_size.setdefault((stop - start).bit_length(), []), key)
        elif access.extent is Extent.MEASURED and not access.is_loose:
            access = self._keep_turn(replaced, access)
        self._accesses[key] = access
        of_lane = self._by_lane[access.place.lane]
        of_lane[key] = max(access.op.number, next(reversed(of_lane.values()), 0))
        of_lane.move_to_end(key)
        # A loose range is its whole operand's, so it does not show that the two wrote the same bytes.
        if replaced and access.is_loose and replaced.op.number > self._ended[access.place.lane]:
            self._tighten(replaced)
            if replaced.start < replaced.stop:
                self.add(replaced)
        if len(self._accesses) > _MAX_RANGES:
            first, oldest = next(iter(self._accesses.items()))
            if oldest.op.number > self._ended[oldest.place.lane]:
                self._forgotten.add(oldest)
            self._drop(first)

    def _keep_turn(self, held: Access, added: Access) -> Access:
        """Gives the later of the two. A loose write comes here only once another has taken its place."""
        earlier, latest = (held, added) if held.op.number <= added.op.number else (added, held)
        if earlier.op.number > self._ended[earlier.place.lane]:
            self.turns.add(earlier, latest, held)
        elif earlier is held:
            self.turns.drop(held)
        return latest

    def forget(self, presumed: Presumed) -> None:
        gone = {key: each for key, each in self._accesses.items() if presumed.covers(key[2], each.op.number)}
        self._forgotten.add_presumed([*gone.values(), *self.turns.presumed_ended(presumed)], presumed)
        for key in gone:
            self._drop(key)

    def unordered(self, start: int, stop: int, place: Placement, least: int = 0) -> Iterable[list[Access]]:
        """What each other lane has in the range that an op at `place` does not follow, newest first.

        Those of fewer than `least` bytes could prove no race, so it is no loss if a crowd hides them.
        """
        self._credit += _SEARCHED
        near = self._near(start, stop, place, least)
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

    def _near(self, start: int, stop: int, place: Placement, least: int) -> Iterable[_Key]:
        """By address. In a crowd, the few that are not in order with `place` are quicker to go through."""
        found = [
            (bits, keys, bisect_left(keys, (start - (1 << bits) + 2,)), bisect_left(keys, (stop,)))
            for bits, keys in self._by_size.items()
        ]
        if all(high - low <= _SEARCHED for _, _, low, high in found):
            return [key for _, keys, low, high in found for key in keys[low:high]]
        near = set(islice(self._not_followed(place), _SEARCHED + 1))
        for bits, keys, low, high in found if len(near) > _SEARCHED else ():
            is_whole = high - low <= _SEARCHED or (1 << bits > least and self._afford(high - low))
            near.update(keys[low if is_whole else high - _SEARCHED : high])
        return near

    def _not_followed(self, place: Placement) -> Iterator[_Key]:
        for lane, keys in self._by_lane.items():
            followed = max(self._ended[lane], place.after.get(lane, 0))
            for key, latest in reversed(keys.items()) if lane != place.lane else ():
                if latest <= followed:
                    break
                yield key

    def _afford(self, looks: int) -> bool:
        if looks > self._credit:
            self.is_cut_short = True
            return False
        self._credit -= looks
        return True

    def _drop(self, key: _Key) -> None:
        bits = (key[1] - key[0]).bit_length()
        keys = self._by_size[bits]
        self.turns.drop(self._accesses.pop(key))
        del keys[bisect_left(keys, key)]
        del self._by_lane[key[2]][key]
        if not self._by_lane[key[2]]:
            del self._by_lane[key[2]]
        if not keys:
            del self._by_size[bits]


def _age(access: Access) -> tuple[int, int]:
    return -access.op.number, access.operand.position
