"""Measures the outputs of a page of launches at once, for those that pair off in order and have a form."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hiptrace.compare.align.context import ALIGNMENT
from hiptrace.compare.align.pages import LAUNCH, Page, digests_differ, in_both_runs, read_page, scrambled
from hiptrace.compare.align.regions import Operators
from hiptrace.compare.align.sides import Side
from hiptrace.compare.evidence.forms import Form, form_of
from hiptrace.compare.evidence.scene import Scene
from hiptrace.compare.values.estimates import estimate_rows
from hiptrace.compare.values.mismatch import Mismatch
from hiptrace.compare.values.scalars import row_mismatches
from hiptrace.compare.values.tolerance import Limit
from hiptrace.model.declarations import scalars_of
from hiptrace.model.digest import DIGEST_BYTES
from hiptrace.model.elements import Array, parse_type
from hiptrace.model.ops import Gap
from hiptrace.model.sketch import Floats, parse_sketches
from hiptrace.store.queries import allocations
from hiptrace.store.queries.columns import NONE, OperandColumns, read_invocations, read_views
from hiptrace.store.reader import Process

_REMEMBERED_FORMS = 16384
_VALUE_BYTES = 1 << 19  # Of each run's outputs that are compared at once, so that they stay in cache.

Where = tuple[int, int, int, int, int]  # A's allocation and offset, B's, and the size.


class Batch(NamedTuple):
    """The first lists have an entry for each launch, copy and memset, and the others for each operand."""

    a: list[int]  # Op numbers.
    b: list[int]
    forms: list[Form | None]
    ends: list[bool]  # False if its operator's call goes on after it.
    starts: list[int]  # Of its operands, if it has a form.
    where: list[Where]
    before: list[bytes]  # A's digest, then B's.
    after: list[bytes]
    mismatches: dict[int, Mismatch | None]


class _Rows(NamedTuple):
    """Of one run."""

    page: Page
    calls: Array  # For each op of the page, the first of its operator's call, or 0.
    owners: Array  # For each operand, its op's number and its view.
    views: Array


class Batches:
    def __init__(self, scene: Scene, operators: Operators) -> None:
        self._scene, self._sides, self._operators = scene, scene.sides, operators
        self._forms: dict[int, Form | None] = {}
        self._in_fields: dict[int, set[int]] = {}  # By A's site, the bytes of arguments that have a type.

    def read(self, first: tuple[int, int], ops: int) -> Batch:
        spans = [(at, min(at + ops - 1, side.last_op)) for at, side in zip(first, self._sides, strict=True)]
        both = in_both_runs(lambda run: _read(self._sides[run].process, *spans[run]), ops)
        a, b = pages = [each.page for each in both]
        count = min(len(a.number), len(b.number))
        chosen = _are_alike(a, b, count)
        traits, goes_on = self._unlike_arguments(a, b, chosen), []
        for side, (page, calls, *_) in zip(self._sides, both, strict=True):
            number = page.number
            goes_on.append(((calls != 0) & (np.append(calls[1:], calls[-1:]) == calls))[:count])
            chosen &= ~(side.are_blind(number) | np.isin(page.site, list(side.trial_sites)))[:count]
            for fact in (page.site, calls != 0, calls == number, number >= (side.process.digests_from or 0)):
                traits = scrambled(traits + fact[:count].astype(np.uint64))
        ends = ~(goes_on[0] | goes_on[1])
        chosen &= goes_on[0] == goes_on[1]
        x, y = (_operands_of(page, chosen) for page in pages)
        views = [each.views[np.isin(each.owners, each.page.number[:count][chosen])] for each in both]
        sizes = a.operand_count[:count] * chosen
        starts = sizes.cumsum() - sizes
        odd = self._are_odd(x, y, a.kind[x.op] != LAUNCH)
        chosen[x.op[odd | (views[0] == NONE) | (views[1] == NONE)]] = False
        np.add.at(traits, x.op, self._traits(x, y, views, starts, ends.cumsum() - ends))
        # The next page begins with the call that this one may have cut short.
        count = int(ends.nonzero()[0].max(initial=-1)) + 1
        numbers = [page.number[:count].tolist() for page in pages]
        forms = [
            self._form(key, ours, theirs) if is_chosen else None
            for is_chosen, key, ours, theirs in zip(chosen.tolist(), traits.tolist(), *numbers, strict=False)
        ]
        columns = (each.tolist() for each in (x.allocation, x.offset, y.allocation, y.offset, x.size))
        return Batch(
            numbers[0],
            numbers[1],
            forms,
            ends.tolist(),
            starts.tolist(),
            list(zip(*columns, strict=True)),
            _as_bytes(np.hstack([x.before, y.before])),
            _as_bytes(np.hstack([x.after, y.after])),
            self._measured(forms, starts[:count].tolist(), x, y),
        )

    def _unlike_arguments(self, a: Page, b: Page, chosen: Array) -> Array:
        """For each op, a hash of which of its arguments differ, and of where in those of a known type."""
        x, y = (page.args[_padded(chosen, page).repeat(page.args_size)] for page in (a, b))
        sizes, unlike = a.args_size[: len(chosen)] * chosen, (x != y).nonzero()[0]
        owners = sizes.cumsum().searchsorted(unlike, "right")
        offsets = unlike - (sizes.cumsum() - sizes)[owners]
        spots = a.site[owners] << 32 | offsets
        _, firsts, inverse = np.unique(spots, return_index=True, return_inverse=True)
        columns = a.site[owners[firsts]], a.number[owners[firsts]], offsets[firsts]
        numbers = [
            self._part_at(*each) for each in zip(*(column.tolist() for column in columns), strict=True)
        ]
        found = np.unique(owners << 32 | np.array(numbers, np.int64)[inverse])
        hashes = np.zeros(len(chosen), np.uint64)
        np.add.at(hashes, found >> 32, scrambled(found % (1 << 32) + 1))
        return hashes

    def _part_at(self, site: int, op: int, offset: int) -> int:
        """Numbers the parts of the arguments. What differs in one launch of a form must be all that can."""
        process = self._sides[0].process
        if site not in self._in_fields:
            example = process.op(op)
            self._in_fields[site] = {
                scalar.offset + field.offset + byte
                for scalar in (scalars_of(example) if example else ())
                for field in (scalar.typed.element.fields if scalar.typed else ())
                for byte in range(field.size)
            }
        if offset in self._in_fields[site]:
            return 2 * offset + 1
        kernel = process.site(site).kernel
        number = kernel.parameter_at(offset) if kernel else None
        return 0 if number is None else 2 * number + 2

    def _are_odd(self, x: OperandColumns, y: OperandColumns, copied: Array) -> Array:
        """The operands that take more than a measure of their floats to judge."""
        changed = digests_differ(x.before, x.after) | digests_differ(y.before, y.after)
        before, after = digests_differ(x.before, y.before), digests_differ(x.after, y.after)
        steady = changed & after & (x.before - y.before == x.after - y.after).all(axis=1)
        odd = (
            steady
            | (x.size != y.size)
            | (copied & ((x.before != y.before) | (x.after != y.after)).any(axis=1))
        )
        for own, exposed in zip((x, y), self._exposed, strict=True):
            had, has = own.before.any(axis=1), own.after.any(axis=1)
            odd |= ~np.where(copied, had | has, had & has) | (own.allocation == NONE)
            odd |= (copied | changed | before | after) & np.isin(own.allocation, exposed)
        return np.asarray(odd)

    @cached_property
    def _exposed(self) -> list[Array]:
        """The allocations that something else than a compared op may have written."""
        return [
            np.array([*allocations.exposed(side.process), *side.history.unseen_writes, *side.contested], int)
            for side in self._sides
        ]

    @cached_property
    def _scratch(self) -> list[Array]:
        return [np.array(allocations.scratch(side.process), int) for side in self._sides]

    def _traits(
        self, x: OperandColumns, y: OperandColumns, views: list[Array], starts: Array, calls: Array
    ) -> Array:
        """A hash of all that an operand adds to its op's form. `calls` numbers the call of each op."""
        place = np.arange(len(x.op)) - starts[x.op]
        facts = [place, x.size, *views, (x.offset ^ y.offset) % ALIGNMENT]
        facts += [digests_differ(x.before, y.before), digests_differ(x.after, y.after)]
        for own, scratch in zip((x, y), self._scratch, strict=True):
            first = _firsts(own.op, own.allocation)  # The op's first operand in the same allocation.
            changed, last_change = (own.before != own.after).any(axis=1), np.zeros(len(place), int)
            in_call = _firsts(calls[own.op], own.allocation)
            np.maximum.at(last_change, in_call[changed], own.op[changed])
            facts += [place[first], own.offset - own.offset[first], own.in_args, changed]
            facts += [last_change[in_call] > own.op, np.isin(own.allocation, scratch)]
        hashes = np.ones(len(place), np.uint64)
        for fact in facts:
            hashes = scrambled(hashes + fact.astype(np.uint64))
        return hashes

    def _form(self, key: int, a: int, b: int) -> Form | None:
        if key not in self._forms:
            if len(self._forms) > _REMEMBERED_FORMS:
                self._forms.clear()
            ours, theirs = self._sides[0].process.op(a), self._sides[1].process.op(b)
            self._forms[key] = ours and theirs and form_of(self._scene, self._operators, ours, theirs)
        return self._forms[key]

    def _measured(
        self, forms: list[Form | None], starts: list[int], x: OperandColumns, y: OperandColumns
    ) -> dict[int, Mismatch | None]:
        by_form: defaultdict[Form | None, list[int]] = defaultdict(list)
        for form, start in zip(forms, starts, strict=True):
            by_form[form].append(start)
        groups: defaultdict[tuple[Floats, bool], list[int]] = defaultdict(list)
        for form, own in by_form.items():
            for slot in form.slots if form else ():
                if form and slot.output:
                    groups[slot.output, form.sketched] += [start + slot.place for start in own]
        found: dict[int, Mismatch | None] = {}
        for (floats, sketched), rows in groups.items():
            rows.sort()
            limit = self._scene.request.rules.tolerance.limits[floats.format]
            measure = self._estimates if sketched else self._mismatches
            with np.errstate(all="ignore"):
                found.update(zip(rows, measure(floats, limit, rows, (x, y)), strict=True))
        return found

    def _estimates(
        self, floats: Floats, limit: Limit, rows: list[int], both: Sequence[OperandColumns]
    ) -> Iterator[Mismatch | None]:
        sketches = []
        for side, own in zip(self._sides, both, strict=True):
            digests = _as_bytes(own.after[rows])
            stored = side.process.file.finite_sketches(digests, floats)
            sketches.append(parse_sketches(floats.format, [stored.get(each, b"") for each in digests]))
        return iter(estimate_rows(sketches[0], sketches[1], floats, limit))

    def _mismatches(
        self, floats: Floats, limit: Limit, rows: list[int], both: Sequence[OperandColumns]
    ) -> Iterator[Mismatch | None]:
        """Of the elements that either run changed. None if any other differs, as that has another writer."""
        step, dtype = max(_VALUE_BYTES // floats.size, 1), parse_type(floats.format).dtype
        for part in (rows[at : at + step] for at in range(0, len(rows), step)):
            (old_a, a, in_a), (old_b, b, in_b) = (
                _contents(side, own, part, floats.size, f"u{dtype.itemsize}")
                for side, own in zip(self._sides, both, strict=True)
            )
            written = (old_a != a) | (old_b != b)
            counts, plain = written.sum(axis=1, dtype=np.int32), in_a & in_b
            short = (counts < floats.elements).nonzero()[0]
            plain[short] &= ~((a[short] != b[short]) > written[short]).any(axis=1)
            for own in (a, b):
                packed = np.zeros((len(short), floats.elements), own.dtype)
                packed[np.arange(floats.elements) < counts[short, None]] = own[short][written[short]]
                own[short] = packed
            found = row_mismatches(a.view(dtype), b.view(dtype), counts, floats.format, limit)
            yield from (
                each if is_plain else None for each, is_plain in zip(found, plain.tolist(), strict=True)
            )


def _are_alike(a: Page, b: Page, count: int) -> Array:
    """Which were captured, and are of one family."""
    alike = a.unfinished[:count] | b.unfinished[:count] == 0
    alike &= (a.gaps[:count] | b.gaps[:count]) & ~int(Gap.SIZE_LIMIT) == 0
    for ours, theirs in (
        (a.family, b.family),
        (a.operand_count, b.operand_count),
        (a.args_size, b.args_size),
    ):
        alike &= ours[:count] == theirs[:count]
    return np.asarray(alike)


def _firsts(groups: Array, allocations: Array) -> Array:
    """For each row, the first with the same two numbers."""
    keys = scrambled(groups + 1) + allocations.astype(np.uint64)
    _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return np.asarray(firsts[inverse])


def _padded(chosen: Array, page: Page) -> Array:
    return np.append(chosen, np.zeros(len(page.number) - len(chosen), bool))


def _operands_of(page: Page, chosen: Array) -> OperandColumns:
    rows = _padded(chosen, page)[page.operands.op]
    return OperandColumns(*(column[rows] for column in page.operands))


def _read(process: Process, first: int, last: int) -> _Rows:
    page = read_page(process, first, last)
    return _Rows(
        page, read_invocations(process, first, last)[page.number - first], *read_views(process, first, last)
    )


def _as_bytes(words: Array) -> list[bytes]:
    """Each row of digests."""
    return list(words.view(f"V{words.shape[1] * DIGEST_BYTES // 2}").ravel().tolist())


def _contents(side: Side, own: OperandColumns, rows: list[int], size: int, word: str) -> tuple[Array, ...]:
    """A row of words for each operand before its op, one after it, and whether both are stored."""
    digests = _as_bytes(np.vstack([own.before[rows], own.after[rows]]))
    stored, lacking = side.process.file.small_regions(list(set(digests))), bytes(size)
    contents = [data if len(data := stored.get(each, b"")) == size else lacking for each in digests]
    before, after = np.frombuffer(bytearray().join(contents), word).reshape(2, len(rows), -1)
    found = np.array([each is not lacking for each in contents])
    return before, after, found[: len(rows)] & found[len(rows) :]
