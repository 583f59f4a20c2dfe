"""Passes over long stretches whose ops come in another order in each run, with no search for partners."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from hiptrace.compare.align.bulk import MEASURED_END, Skipped, leading, place_key
from hiptrace.compare.align.pages import (
    LAUNCH,
    Page,
    gives_host_data,
    operand_positions,
    read_page,
    scalar_hashes,
    scrambled,
)
from hiptrace.compare.align.places import Place, Places
from hiptrace.compare.align.regions import family_of
from hiptrace.compare.align.sides import Side, Sides
from hiptrace.model.elements import Array
from hiptrace.model.ops import Gap
from hiptrace.store.queries.columns import NONE

_FIRST_PAGE, _LARGEST_PAGE = 256, 8192
_MOST_OPERANDS = 1 << 21  # In a stretch, all of which is held in memory.


class _Ops(NamedTuple):
    number: Array
    is_launch: Array
    is_download: Array
    request: Array  # A hash of its family, grid, code and arguments.


class _Operands(NamedTuple):
    op: Array  # Its number.
    region: Array  # A row of allocation, offset and size.
    shared: Array  # The allocation in B.
    changed: Array
    content: Array  # A hash of its place in the op and in B's memory, and of its digests.


class _Stretch:
    """The next ops of one run, up to the first that could not be told from its digests alone."""

    def __init__(self, side: Side, first: int, in_b: dict[Place, Place] | None) -> None:
        self._side, self._in_b = side, in_b
        self.next, self.is_open = first, True
        self._parts: list[tuple[_Ops, _Operands]] = []

    def read(self, count: int) -> tuple[_Ops, _Operands]:
        """Reads that many more, and gives all so far."""
        stop = self.next + count
        while self.is_open and self.next < stop:
            last = min(self.next + _LARGEST_PAGE, stop, self._side.last_op + 1) - 1
            self.next, page = last + 1, read_page(self._side.process, self.next, last)
            self._parts.append(self._plain_start(page))
            self.is_open = len(self._parts[-1][0].number) == len(page.number) and last < self._side.last_op
            self.is_open &= sum(len(rows.op) for _, rows in self._parts) < _MOST_OPERANDS
        ops, rows = (
            [np.concatenate(column) for column in zip(*own, strict=True)]
            for own in zip(*self._parts, strict=True)
        )
        self._parts = [(_Ops(*ops), _Operands(*rows))]
        return self._parts[0]

    def _plain_start(self, page: Page) -> tuple[_Ops, _Operands]:
        rows, shared = page.operands, self._allocations_in_b(page)
        had, has, on_host = rows.before.any(axis=1), rows.after.any(axis=1), rows.allocation == NONE
        known = np.where(page.kind[rows.op] == LAUNCH, had & has, had | has) & (shared != NONE)
        plain = _are_captured(self._side, page)
        plain[rows.op[~(known | on_host) | np.isin(rows.allocation, self._side.history.host_visible)]] = False
        count, changed = leading(plain), has & (rows.before != rows.after).any(axis=1)
        content = operand_positions(page)
        for fact in (shared, rows.offset, rows.size, *rows.before.T, *rows.after.T):
            content = scrambled(content.astype(np.uint64) + fact.astype(np.uint64) + np.uint64(1))
        request = scrambled(scrambled(page.family) + scrambled(page.context + scalar_hashes(page)))
        is_download = np.bincount(rows.op[gives_host_data(rows, on_host)], minlength=len(plain)) > 0
        region = np.column_stack([rows.allocation, rows.offset, rows.size])
        ops = page.number, page.kind == LAUNCH, is_download, request
        operands = page.number[rows.op], region, shared, changed & ~on_host, content
        return _Ops(*(x[:count] for x in ops)), _Operands(*(x[rows.op < count] for x in operands))

    def _allocations_in_b(self, page: Page) -> Array:
        """NONE for a place that is not known to lie at the same offset there."""
        rows = page.operands
        if self._in_b is None:
            return rows.allocation
        keys = place_key(rows.allocation, rows.offset)
        _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
        places = list(zip(rows.allocation[firsts].tolist(), rows.offset[firsts].tolist(), strict=True))
        there = np.array([self._in_b.get(place, (NONE, 0)) for place in places], np.int64).reshape(-1, 2)[
            inverse
        ]
        return np.where(there[:, 1] == rows.offset, there[:, 0], NONE)


class UnorderedPairer:
    def __init__(self, sides: Sides, places: Places) -> None:
        self._sides, self._places = sides, places
        self._tried_to = 0  # A's ops up to here were read in vain, and are not read again.

    def skip_equal(self, first: tuple[int, int]) -> Skipped | None:
        """A stretch in which each op has a partner with the same arguments, memory and digests.

        Each allocation must also have been changed equally often before both. So any two ops of which one
        writes what the other uses come in the same order.
        """
        if first[0] < self._tried_to or any(
            at > side.last_op for at, side in zip(first, self._sides, strict=True)
        ):
            return None
        a, b = _Stretch(self._sides[0], first[0], self._places.in_b), _Stretch(self._sides[1], first[1], None)
        more = _FIRST_PAGE
        while True:
            ours, theirs = a.read(more), b.read(more)
            x, y = _hashes(*ours), _hashes(*theirs)
            count = min(len(x), len(y))
            closed = (x[:count].cumsum() == y[:count].cumsum()).nonzero()[0]
            if len(closed):
                return _skipped(ours, theirs, int(closed[-1]) + 1)
            if not (a.is_open or b.is_open) or 2 * np.isin(x, y).sum() <= max(len(x), len(y)):
                self._tried_to = int(ours[0].number.max(initial=first[0])) + 1
                return None
            more *= 2

    def skip_victims(self, first: tuple[int, int], tainted: set[Place]) -> Skipped | None:
        """Launches that are given only A's `tainted` places, or B's, and no data that both runs had."""
        in_b, ends = self._places.in_b, [side.last_op - MEASURED_END for side in self._sides]
        places = [list(tainted & in_b.keys()), [in_b[place] for place in tainted if place in in_b]]
        for size in (_FIRST_PAGE, _LARGEST_PAGE):
            spans = zip(self._sides, first, ends, strict=True)
            a, b = pages = [read_page(side.process, at, min(at + size - 1, end)) for side, at, end in spans]
            count = min(
                _victims_at_start(side, page, other, own)
                for side, page, other, own in zip(self._sides, pages, (b, a), places, strict=True)
            )
            if count < _FIRST_PAGE // 2:
                return None
            if count < min(len(a.number), len(b.number)):
                break
        rows = a.operands
        used = list(zip(rows.allocation.tolist(), rows.offset.tolist(), strict=True))[
            : rows.op.searchsorted(count)
        ]
        read = Counter(used[row] for row in rows.op.searchsorted(np.arange(count)).tolist())
        surplus = _families(self._sides[0], a.site[:count])
        surplus.subtract(_families(self._sides[1], b.site[:count]))
        start, end = ((int(a.number[at]), int(b.number[at])) for at in (0, count - 1))
        return Skipped(start, end, count, count, count, victims=read, tainted=set(used), surplus=surplus)


def _are_captured(side: Side, page: Page) -> Array:
    whole = (page.unfinished == 0) & (page.gaps & ~int(Gap.SIZE_LIMIT) == 0)
    return np.asarray(whole & ~side.are_blind(page.number) & ~np.isin(page.site, list(side.trial_sites)))


def _victims_at_start(side: Side, page: Page, other: Page, tainted: list[Place]) -> int:
    rows, keys = page.operands, place_key(*np.array(tainted, np.int64).reshape(-1, 2).T)
    plain = _are_captured(side, page) & (page.kind == LAUNCH) & (page.operand_count > 0)
    theirs = np.append(other.operands.before[:, 0], other.operands.after[:, 0])
    agrees = np.isin(rows.before[:, 0], theirs) | np.isin(rows.after[:, 0], theirs)
    plain[rows.op[agrees | ~np.isin(place_key(rows.allocation, rows.offset), keys)]] = False
    return leading(plain)


def _families(side: Side, sites: Array) -> Counter[str]:
    found: Counter[str] = Counter()
    for site, count in Counter(sites.tolist()).items():
        found[family_of(side.process.site(site))] += count
    return found


def _hashes(ops: _Ops, rows: _Operands) -> Array:
    order = rows.shared.argsort(kind="stable")
    shared, changed = rows.shared[order], rows.changed[order]
    earlier = changed.cumsum() - changed
    versions = (earlier - earlier[shared.searchsorted(shared)]).astype(np.uint64)
    hashes = ops.request.copy()
    np.add.at(hashes, ops.number.searchsorted(rows.op)[order], scrambled(rows.content[order] + versions))
    return scrambled(hashes)


def _skipped(ours: tuple[_Ops, _Operands], theirs: tuple[_Ops, _Operands], count: int) -> Skipped:
    a, b = (_Ops(*(column[:count] for column in ops)) for ops, _ in (ours, theirs))
    launches, downloads = int(a.is_launch.sum()), a.number[a.is_download]
    x, y = (rows.region[rows.op <= ops.number[-1]] for ops, rows in ((a, ours[1]), (b, theirs[1])))
    first, last = ((int(a.number[at]), int(b.number[at])) for at in (0, -1))
    delivered = len(downloads), int(downloads.max(initial=0))
    return Skipped(first, last, count, launches, launches, Counter(), set(), *delivered, equal=(x, y))
