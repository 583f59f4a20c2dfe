"""Pairs long stretches of ops by their digests alone, with no Python work for each op."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from hiptrace.compare.align.backlog import family_of
from hiptrace.compare.align.places import Place, Places
from hiptrace.compare.align.sides import Side, Sides
from hiptrace.compare.rules import Rules
from hiptrace.model.elements import Array
from hiptrace.model.ops import Gap, OpKind
from hiptrace.model.selectors import LaunchRange
from hiptrace.store.queries.columns import NONE, OperandColumns, read_columns

_FIRST_PAGE, _LARGEST_PAGE = 64, 16384
_PAGE_OPERANDS = 65536
_THREADED_PAGE = 1024
_STEADY_PLACES = 4096
_ALIGNMENT = 256
_LAUNCH, _COPY, _MEMSET, _OTHER = range(4)
_KINDS = {OpKind.LAUNCH: _LAUNCH, OpKind.COPY: _COPY, OpKind.MEMSET: _MEMSET}


class Skipped(NamedTuple):
    """What a stretch held. The pairs are op numbers in A and B."""

    first: tuple[int, int]
    last: tuple[int, int]
    ops: int
    launches: int
    compared: int  # Launches that have digests in both runs.
    downloads: int  # That agree.
    victims: Counter[Place]  # By the first place in A where each found a difference.
    tainted: set[Place]  # Where those victims wrote.
    other_context: list[tuple[int, int]]  # For each site, the first pair whose context may differ.
    shifted: tuple[int, int] | None  # The first pair to write host-visible memory at two offsets.
    victim_places: list[int]  # Among its ops, from 0.


class _Page(NamedTuple):
    """The launches, copies and memsets among some ops."""

    number: Array
    site: Array
    kind: Array
    family: Array
    context: Array
    gaps: Array
    unfinished: Array
    operand_count: Array
    args_size: Array
    args: Array  # With pointers cleared.
    operands: OperandColumns  # Here `op` is an index into the arrays above.


class BulkPairer:
    def __init__(self, sides: Sides, places: Places) -> None:
        self._sides, self._places = sides, places
        self._page_ops = _FIRST_PAGE
        self._steady: dict[Place, int] = {}

    def pass_over(self, place: Place, gap: int) -> None:
        """Lets launches pass whose digests at a place in A lie just this far apart, before and after."""
        if len(self._steady) > _STEADY_PLACES:
            self._steady.clear()
        self._steady[place] = gap

    def skip(self, first: tuple[int, int], tainted: set[Place]) -> tuple[Skipped | None, bool]:
        """Pairs ops from these numbers on while they agree, and says whether more may follow.

        An op also passes, as a victim, if it finds a difference at one of A's `tainted` places and leaves
        none elsewhere.
        """
        a, b = self._read(first)
        count = min(len(a.number), len(b.number))
        alike = (a.family[:count] == b.family[:count]) & (a.operand_count[:count] == b.operand_count[:count])
        alike &= (a.unfinished[:count] | b.unfinished[:count] == 0) & (a.gaps[:count] == b.gaps[:count])
        for side, page in zip(self._sides, (a, b), strict=True):
            alike &= ~side.are_blind(page.number[:count])
        good = _leading(alike)
        rows = int(a.operand_count[:good].sum())
        x, y = (OperandColumns(*(column[:rows] for column in page.operands)) for page in (a, b))
        before, after = _differ(x.before, y.before), _differ(x.after, y.after)
        if self._steady and before.any():
            unsettled = ~self._is_steady(x, y) | (a.kind[x.op] != _LAUNCH)
            before, after = before & unsettled, after & unsettled
        wrong = (x.size != y.size) | ((x.allocation == NONE) != (y.allocation == NONE))
        victims = np.zeros(good, bool)
        if tainted and (before | after).any():
            known = np.isin(_key(x.allocation, x.offset), _key(*np.array(list(tainted), np.int64).T))
            victims[x.op[before & known]] = True
            wrong |= (before | after) & ~(victims[x.op] & (known | (x.allocation == NONE)))
        else:
            wrong |= before | after
        if wrong.any():
            good = int(x.op[wrong.argmax()])
        more = good == count > 0
        dense = max(len(a.operands.op), len(b.operands.op), len(a.args) // 256) > _PAGE_OPERANDS
        self._page_ops = min(self._page_ops * (1 if dense else 4), _LARGEST_PAGE) if more else _FIRST_PAGE
        if good == 0:
            return None, False
        rows = int(a.operand_count[:good].sum())
        x, y = (OperandColumns(*(column[:rows] for column in side)) for side in (x, y))
        self._learn(x, y, a.kind[x.op] != _MEMSET)
        launches = a.kind[:good] == _LAUNCH
        captured = (a.gaps[:good] & ~int(Gap.SIZE_LIMIT | Gap.POINTER_LIMIT)) == 0
        to_host = (x.allocation == NONE) & ~x.before.any(axis=1) & captured[x.op] & ~victims[x.op]
        spoiled = after[:rows] & (x.allocation != NONE)
        changed = np.zeros(good, bool)
        changed[x.op[after[:rows] & (_differ(x.before, x.after) | _differ(y.before, y.after))]] = True
        found = (before[:rows] & (changed | ~launches)[x.op]).nonzero()[0]
        found = found[np.unique(x.op[found], return_index=True)[1]]
        skipped = Skipped(
            (int(a.number[0]), int(b.number[0])),
            (int(a.number[good - 1]), int(b.number[good - 1])),
            good,
            int(launches.sum()),
            int((launches & captured).sum()),
            int(to_host.sum()),
            Counter(zip(x.allocation[found].tolist(), x.offset[found].tolist(), strict=True)),
            set(zip(x.allocation[spoiled].tolist(), x.offset[spoiled].tolist(), strict=True)),
            _other_context(a, b, x, y, good),
            self._first_shifted(a, b, x, y),
            x.op[found].tolist(),
        )
        return skipped, more

    def _first_shifted(
        self, a: _Page, b: _Page, x: OperandColumns, y: OperandColumns
    ) -> tuple[int, int] | None:
        rows = (x.offset != y.offset).nonzero()[0]
        rows = rows[x.after[rows].any(axis=1) & (x.before[rows] != x.after[rows]).any(axis=1)]
        if len(rows):
            rows = rows[np.isin(x.allocation[rows], self._sides[0].history.host_visible)]
        return (int(a.number[x.op[rows[0]]]), int(b.number[x.op[rows[0]]])) if len(rows) else None

    def _is_steady(self, x: OperandColumns, y: OperandColumns) -> Array:
        gaps = (x.before - y.before).view(np.int64)
        known = _key(*np.array(list(self._steady), np.int64).T)
        known += np.array(list(self._steady.values()), np.uint64).view(np.int64)
        unchanged = (gaps == (x.after - y.after).view(np.int64)).all(axis=1)
        return np.asarray(unchanged & np.isin(_key(x.allocation, x.offset) + gaps[:, 0], known))

    def _read(self, first: tuple[int, int]) -> tuple[_Page, _Page]:
        a, b = self._sides
        if self._page_ops < _THREADED_PAGE:
            return self._page(a, first[0]), self._page(b, first[1])
        with ThreadPoolExecutor(1) as pool:
            other = pool.submit(self._page, b, first[1])
            return self._page(a, first[0]), other.result()

    def _page(self, side: Side, first: int) -> _Page:
        ops, operands = read_columns(side.process, first, min(first + self._page_ops - 1, side.last_op))
        sites, inverse = np.unique(ops.site, return_inverse=True)
        described = np.array([self._describe(side, site) for site in sites.tolist()], np.int64).reshape(-1, 3)
        kind, family, context = described[inverse].T
        kept = kind != _OTHER
        number, args_size = ops.number[kept], ops.args_size[kept]
        args = ops.args.copy() if args_size.sum() == len(ops.args) else ops.args[kept.repeat(ops.args_size)]
        owner = np.searchsorted(number, operands.op)
        owned = np.append(number, NONE)[owner] == operands.op
        operands = operands._replace(op=owner)
        if not owned.all():
            operands = OperandColumns(*(column[owned] for column in operands))
        held = (operands.in_args >= 0) & (operands.in_args + 8 <= args_size[operands.op])
        pointers = (args_size.cumsum() - args_size)[operands.op[held]] + operands.in_args[held]
        for byte in range(8):
            args[pointers + byte] = 0
        columns = (column[kept] for column in (ops.site, kind, family, context, ops.gaps, ops.unfinished))
        counts = np.bincount(operands.op, minlength=len(number))
        return _Page(number, *columns, counts, args_size, args, operands)  # type: ignore[call-arg]

    def _describe(self, side: Side, site_id: int) -> tuple[int, int, int]:
        site = side.process.site(site_id)
        kind = _KINDS.get(site.kind, _OTHER)
        context = (site.grid, site.block, site.shared, site.kernel and site.kernel.code_hash)
        return kind, hash(family_of(site)), hash(context) if site.kind is OpKind.LAUNCH else 0

    def _learn(self, x: OperandColumns, y: OperandColumns, telling: Array) -> None:
        rows = (telling & (x.allocation != NONE)).nonzero()[0][::-1]
        _, latest = np.unique(_key(x.allocation[rows], x.offset[rows]), return_index=True)
        rows = np.sort(rows[latest])
        columns = (column[rows].tolist() for column in (x.allocation, x.offset, y.allocation, y.offset))
        for here, at, there, other_at in zip(*columns, strict=True):
            self._places.learn((here, at), (there, other_at))


def places_before_window(sides: Sides, rules: Rules) -> Places | None:
    """What the ops before a window show, or None unless all of those pair off in order."""
    places = Places(sides)
    if all(side.window.first == 1 for side in sides):
        return places
    if any(side.window.first == 1 for side in sides):
        return None
    a, b = (Side(s.label, s.process, rules, LaunchRange(1, s.window.first - 1)) for s in sides)
    pairer, last = BulkPairer((a, b), places), (0, 0)
    while skipped := pairer.skip((last[0] + 1, last[1] + 1), set())[0]:
        last = skipped.last
    return places if last == (a.last_op, b.last_op) else None


def _leading(mask: Array) -> int:
    return len(mask) if mask.all() else int(mask.argmin())


def _differ(x: Array, y: Array) -> Array:
    """A digest that one run lacks shows no difference."""
    present = (x[:, 0] | x[:, 1] != 0) & (y[:, 0] | y[:, 1] != 0)
    return ((x[:, 0] != y[:, 0]) | (x[:, 1] != y[:, 1])) & present  # type: ignore[no-any-return]


def _key(allocation: Array, offset: Array) -> Array:
    return np.asarray(allocation * 0x428A2F98D728AE23 + offset)


def _other_context(
    a: _Page, b: _Page, x: OperandColumns, y: OperandColumns, count: int
) -> list[tuple[int, int]]:
    differs = (a.context[:count] != b.context[:count]) | (a.args_size[:count] != b.args_size[:count])
    differs[x.op[(x.offset ^ y.offset) % _ALIGNMENT != 0]] = True
    ends = a.args_size[: _leading(a.args_size[:count] == b.args_size[:count])].cumsum()
    if len(ends):
        unlike = (a.args[: ends[-1]] != b.args[: ends[-1]]).nonzero()[0]
        differs[np.searchsorted(ends, unlike, side="right")] = True
    found = differs.nonzero()[0]
    found = np.sort(found[np.unique(a.site[found], return_index=True)[1]])
    return list(zip(a.number[found].tolist(), b.number[found].tolist(), strict=True))
