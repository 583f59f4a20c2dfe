"""The accesses that may still be running, for looking up by address."""

from bisect import bisect_left, insort
from collections.abc import Iterator

from hiptrace.compare.facts.clocks import Clock
from hiptrace.compare.races.accesses import Access

# Past this many, the older half is forgotten. A program would have to queue them without a single wait.
MAX_PENDING = 1 << 16
_FIRST_SWEEP = 256

_Key = tuple[int, int, int, int]  # An access's start, stop, lane and extent.


class Pending:
    """A lane's access takes the place of its last one of the same range, so a loop adds nothing."""

    def __init__(self, ended: Clock) -> None:
        self._ended = ended
        self._accesses: dict[_Key, Access] = {}
        # Sorted keys, by the bits in their range's size. That bounds how far below a range a search begins.
        self._by_size: dict[int, list[_Key]] = {}
        self._sweep_at = _FIRST_SWEEP

    def add(self, access: Access) -> None:
        key = _key_of(access)
        if key not in self._accesses:
            if len(self._accesses) >= self._sweep_at:
                self._sweep()
            insort(self._by_size.setdefault((access.stop - access.start).bit_length(), []), key)
        self._accesses[key] = access

    def remove(self, access: Access) -> None:
        key, bits = _key_of(access), (access.stop - access.start).bit_length()
        keys = self._by_size[bits]
        del self._accesses[key], keys[bisect_left(keys, key)]
        if not keys:
            del self._by_size[bits]

    def within(self, start: int, stop: int) -> Iterator[Access]:
        """Those that overlap the range, and that the host has not waited for. Each may be removed."""
        for bits, keys in list(self._by_size.items()):
            for key in keys[bisect_left(keys, (start - (1 << bits) + 2,)) : bisect_left(keys, (stop,))]:
                access = self._accesses[key]
                if access.op.number <= self._ended[key[2]]:
                    self.remove(access)
                elif key[1] > start:
                    yield access

    def _sweep(self) -> None:
        ended = self._ended
        live = [(key, each) for key, each in self._accesses.items() if each.op.number > ended[key[2]]]
        if len(live) > MAX_PENDING // 2:
            live = sorted(live, key=lambda entry: entry[1].op.number)[-MAX_PENDING // 2 :]
        self._accesses, self._by_size = dict(live), {}
        for key in sorted(self._accesses):
            self._by_size.setdefault((key[1] - key[0]).bit_length(), []).append(key)
        self._sweep_at = max(2 * len(live), _FIRST_SWEEP)


def _key_of(access: Access) -> _Key:
    return access.start, access.stop, access.place.lane, access.extent
