"""Pairs long stretches of ops by their digests alone, with no Python work for each op."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hiptrace.compare.align.context import ALIGNMENT
from hiptrace.compare.align.pages import (
    LAUNCH,
    MEMSET,
    Page,
    digests_differ,
    gives_host_data,
    in_both_runs,
    operand_positions,
    read_page,
    scrambled,
    sums_by_op,
)
from hiptrace.compare.align.places import Place, Places
from hiptrace.compare.align.sides import Side, Sides
from hiptrace.compare.rules import Rules
from hiptrace.model.elements import Array
from hiptrace.model.ops import COMPARABLE
from hiptrace.model.selectors import LaunchRange
from hiptrace.store.queries.columns import NONE, OperandColumns
from hiptrace.store.queries.ops import invocation_at

_FIRST_PAGE, _LARGEST_PAGE = 64, 16384
_PAGE_OPERANDS = 65536
_STEADY_PLACES = 4096
MEASURED_END = 64  # A run's last ops are never skipped as victims, since they deliver its results.


class Skipped(NamedTuple):
    """What a stretch held. The pairs are op numbers in A and B."""

    first: tuple[int, int]
    last: tuple[int, int]
    ops: int
    launches: int
    compared: int  # Launches that have digests in both runs, and are not ignored.
    victims: Counter[Place]  # By the first place in A where each found a difference.
    tainted: set[Place]  # Where those victims wrote.
    downloads: int = 0
    last_download: int = 0  # The number of A's op, or 0.
    ignored: int = 0  # The launches that have digests, but are not compared.
    other_context: Sequence[tuple[int, int]] = ()  # For each site, the first pair whose context may differ.
    shifted: tuple[int, int] | None = None  # The first pair to write host-visible memory at two offsets.
    victim_places: Sequence[int] = ()  # Among its ops, from 0.
    equal: Sequence[Array] = ()  # What it left equal, in A and in B: rows of allocation, offset and size.
    surplus: Counter[str] | None = None  # How many more ops of each family it holds of A than of B.
    wrong_downloads: int = 0  # Those that are victims.


class BulkPairer:
    def __init__(self, sides: Sides, places: Places, rules: Rules, *, whole_calls: bool = False) -> None:
        """With `whole_calls`, a stretch never ends inside the call of an operator."""
        self._sides, self._places, self._rules, self._whole_calls = sides, places, rules, whole_calls
        self._page_ops = _FIRST_PAGE
        self._steady: dict[Place, int] = {}
        self.stop_at = (0, 0)  # A run, and one of its ops that is never skipped.

    def pass_over(self, place: Place, gap: int) -> None:
        """Lets launches pass whose digests at a place in A lie just this far apart, before and after."""
        if len(self._steady) > _STEADY_PLACES:
            self._steady.clear()
        self._steady[place] = gap

    def forget_gaps(self) -> None:
        self._steady.clear()

    def skip(self, first: tuple[int, int], tainted: set[Place]) -> tuple[Skipped | None, bool]:
        """Pairs ops from these numbers on while they agree, and says whether more may follow.

        An op also passes, as a victim, if it finds a difference at one of A's `tainted` places and leaves
        none elsewhere.
        """
        a, b = in_both_runs(lambda run: self._page(self._sides[run], first[run]), self._page_ops)
        count = min(len(a.number), len(b.number))
        alike = (a.family[:count] == b.family[:count]) & (a.operand_count[:count] == b.operand_count[:count])
        alike &= (a.unfinished[:count] | b.unfinished[:count] == 0) & (a.gaps[:count] == b.gaps[:count])
        for side, page in zip(self._sides, (a, b), strict=True):
            alike &= ~side.are_blind(page.number[:count])
            if side.trial_sites:
                alike &= ~np.isin(page.site[:count], list(side.trial_sites))
        alike &= (a, b)[self.stop_at[0]].number[:count] != self.stop_at[1]
        good = leading(alike)
        rows = int(a.operand_count[:good].sum())
        x, y = (OperandColumns(*(column[:rows] for column in page.operands)) for page in (a, b))
        before, after = digests_differ(x.before, y.before), digests_differ(x.after, y.after)
        if self._steady and before.any():
            unsettled = ~self._is_steady(x, y) | (a.kind[x.op] != LAUNCH)
            before, after = before & unsettled, after & unsettled
        wrong = (x.size != y.size) | ((x.allocation == NONE) != (y.allocation == NONE))
        victims = np.zeros(good, bool)
        if tainted and (before | after).any():
            wrong |= (before | after) & (a.number[x.op] > self._sides[0].last_op - MEASURED_END)
            known = np.isin(
                place_key(x.allocation, x.offset), place_key(*np.array(list(tainted), np.int64).T)
            )
            victims[x.op[before & known]] = True
            wrong |= (before | after) & ~(victims[x.op] & (known | (x.allocation == NONE)))
        else:
            wrong |= before | after
        if wrong.any():
            good = int(x.op[wrong.argmax()])
        more = good == count > 0
        dense = max(len(a.operands.op), len(b.operands.op), len(a.args) // 256) > _PAGE_OPERANDS
        self._page_ops = min(self._page_ops * (1 if dense else 4), _LARGEST_PAGE) if more else _FIRST_PAGE
        if self._whole_calls:
            good = self._at_end_of_call((a, b), good)
        if good == 0:
            return None, False
        rows = int(a.operand_count[:good].sum())
        x, y = (OperandColumns(*(column[:rows] for column in side)) for side in (x, y))
        self._learn(x, y, a.kind[x.op] != MEMSET)
        launches = a.kind[:good] == LAUNCH
        captured = (a.gaps[:good] & ~int(COMPARABLE)) == 0
        on_host = (x.allocation == NONE) | np.isin(x.allocation, self._sides[0].history.host_visible)
        to_host = gives_host_data(x, on_host) & captured[x.op]
        equal = ~after[:rows] & (x.after == y.after).all(axis=1) & x.after.any(axis=1)
        spoiled = after[:rows] & (x.allocation != NONE)
        changed = np.zeros(good, bool)
        changed[
            x.op[after[:rows] & (digests_differ(x.before, x.after) | digests_differ(y.before, y.after))]
        ] = True
        found = (before[:rows] & (changed | ~launches)[x.op]).nonzero()[0]
        found = found[np.unique(x.op[found], return_index=True)[1]]
        ignored = self._count_ignored(a, (launches & captured).nonzero()[0])
        skipped = Skipped(
            (int(a.number[0]), int(b.number[0])),
            (int(a.number[good - 1]), int(b.number[good - 1])),
            good,
            int(launches.sum()),
            int((launches & captured).sum()) - ignored,
            Counter(zip(x.allocation[found].tolist(), x.offset[found].tolist(), strict=True)),
            set(zip(x.allocation[spoiled].tolist(), x.offset[spoiled].tolist(), strict=True)),
            int(to_host.sum()),
            int(a.number[x.op[to_host]].max(initial=0)),
            ignored,
            _other_context(a, b, x, y, good),
            self._first_shifted(a, b, x, y),
            x.op[found].tolist(),
            [np.column_stack([own.allocation, own.offset, own.size])[equal] for own in (x, y)],
            wrong_downloads=int(np.isin(x.op[to_host], x.op[found]).sum()),
        )
        return skipped, more

    def _at_end_of_call(self, pages: tuple[Page, Page], count: int) -> int:
        """How many of the first `count` ops there are before a call that goes on after them."""
        for side, page in zip(self._sides, pages, strict=True):
            call = count and invocation_at(side.process, int(page.number[count - 1]) + 1)
            if call and call <= page.number[count - 1]:
                return self._at_end_of_call(pages, int(page.number.searchsorted(call)))
        return count

    def _count_ignored(self, page: Page, launches: Array) -> int:
        """Launches of one site that change the same operands fare alike, so only one of each is read."""
        if not self._rules.ignore_anything:
            return 0
        rows = page.operands
        position = operand_positions(page)
        traits = (rows.in_args << 32) + 2 * position + digests_differ(rows.before, rows.after)
        patterns = sums_by_op(page, scrambled(traits + 1)) + page.site.astype(np.uint64)
        _, firsts, counts = np.unique(patterns[launches], return_index=True, return_counts=True)
        examples = map(self._sides[0].process.op, page.number[launches[firsts]].tolist())
        return int(counts[[op is not None and self._rules.ignores(op) for op in examples]].sum())

    def _first_shifted(
        self, a: Page, b: Page, x: OperandColumns, y: OperandColumns
    ) -> tuple[int, int] | None:
        rows = (x.offset != y.offset).nonzero()[0]
        rows = rows[x.after[rows].any(axis=1) & (x.before[rows] != x.after[rows]).any(axis=1)]
        if len(rows):
            rows = rows[np.isin(x.allocation[rows], self._sides[0].history.host_visible)]
        return (int(a.number[x.op[rows[0]]]), int(b.number[x.op[rows[0]]])) if len(rows) else None

    def _is_steady(self, x: OperandColumns, y: OperandColumns) -> Array:
        gaps = (x.before - y.before).view(np.int64)
        known = place_key(*np.array(list(self._steady), np.int64).T)
        known += np.array(list(self._steady.values()), np.uint64).view(np.int64)
        unchanged = (gaps == (x.after - y.after).view(np.int64)).all(axis=1)
        return np.asarray(unchanged & np.isin(place_key(x.allocation, x.offset) + gaps[:, 0], known))

    def _page(self, side: Side, first: int) -> Page:
        return read_page(side.process, first, min(first + self._page_ops - 1, side.last_op))

    def _learn(self, x: OperandColumns, y: OperandColumns, telling: Array) -> None:
        rows = (telling & (x.allocation != NONE)).nonzero()[0][::-1]
        _, latest = np.unique(place_key(x.allocation[rows], x.offset[rows]), return_index=True)
        rows = np.sort(rows[latest])
        columns = (column[rows].tolist() for column in (x.allocation, x.offset, y.allocation, y.offset))
        for here, at, there, other_at in zip(*columns, strict=True):
            self._places.learn((here, at), (there, other_at))


def pair_off_before_window(sides: Sides, rules: Rules) -> bool:
    """Whether all the ops before a window pair off in order."""
    if any(side.window.first == 1 for side in sides):
        return all(side.window.first == 1 for side in sides)
    a, b = (Side(s.label, s.process, rules, LaunchRange(1, s.window.first - 1)) for s in sides)
    pairer, last = BulkPairer((a, b), Places(sides), rules), (0, 0)
    while skipped := pairer.skip((last[0] + 1, last[1] + 1), set())[0]:
        last = skipped.last
    return last == (a.last_op, b.last_op)


def leading(mask: Array) -> int:
    return len(mask) if mask.all() else int(mask.argmin())


def place_key(allocation: Array, offset: Array) -> Array:
    return np.asarray(allocation * 0x428A2F98D728AE23 + offset)


def _other_context(
    a: Page, b: Page, x: OperandColumns, y: OperandColumns, count: int
) -> list[tuple[int, int]]:
    differs = (a.context[:count] != b.context[:count]) | (a.args_size[:count] != b.args_size[:count])
    differs[x.op[(x.offset ^ y.offset) % ALIGNMENT != 0]] = True
    ends = a.args_size[: leading(a.args_size[:count] == b.args_size[:count])].cumsum()
    if len(ends):
        unlike = (a.args[: ends[-1]] != b.args[: ends[-1]]).nonzero()[0]
        differs[np.searchsorted(ends, unlike, side="right")] = True
    found = differs.nonzero()[0]
    found = np.sort(found[np.unique(a.site[found], return_index=True)[1]])
    return list(zip(a.number[found].tolist(), b.number[found].tolist(), strict=True))
