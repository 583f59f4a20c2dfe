"""Compares values under a tolerance, a block at a time."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, reduce
from operator import or_
from typing import NamedTuple, SupportsInt

import numpy as np

from hiptrace.compare.values import patterns
from hiptrace.compare.values.mismatch import Mismatch, Sample
from hiptrace.compare.values.scalars import (
    Distance,
    Norms,
    float_distance,
    integer_distance,
    scales_of,
    unit_of,
)
from hiptrace.compare.values.tolerance import Tolerance
from hiptrace.model.distance import pick
from hiptrace.model.elements import Array, ElementType, Field, element_type, is_float, total_order
from hiptrace.model.errors import HiptraceError

BLOCK_BYTES = 1 << 18  # Small enough that the temporaries stay in cache.
# Caps on what is kept of the differing elements: to name a pattern, and to sort them for --unordered.
_PATTERN_ELEMENTS = 4096
_PATTERN_BYTES = 1 << 20
_SPREAD_ELEMENTS = 512  # From each block, to find a factor in.
_SORTED_ELEMENTS = 1 << 21
_SORTED_BYTES = 1 << 25
# Sorting brings any two arrays of like values closer, by about the root of their length. It must do far more.
_CLOSER_SORTED = 1e4
# In a symmetric array, or one with few distinct values, rounding alone trades values that are this close.
_ROUNDINGS = 16
_WORDS = {width: np.dtype(f"u{width}") for width in (1, 2, 4, 8)}


class _Block:
    """Which elements of one block are compared."""

    def __init__(self, start: int, chosen: Array | None) -> None:
        self.start, self._chosen = start, chosen  # The index of its first element, and a mask unless all are.

    @cached_property
    def _places(self) -> Array | None:
        return None if self._chosen is None else self._chosen.nonzero()[0]

    def index(self, row: int) -> int:
        """In the whole array, of one of the compared elements."""
        return self.start + (row if self._places is None else int(self._places[row]))

    def indices(self, mask: Array) -> Array:
        rows = mask.nonzero()[0]  # Several times faster than to index by the mask.
        return self.start + (rows if self._places is None else self._places[rows])


class _Exceeding(NamedTuple):
    """The elements of one block that lie beyond tolerance."""

    block: _Block
    mask: Array  # Over the elements that were compared.


class _Values(NamedTuple):
    """One field of a block's compared elements, with a value for each lane."""

    field: Field
    a: Array
    b: Array

    def different(self) -> Array:
        """In any bit."""
        bits = _WORDS[self.a.itemsize]
        return np.asarray(self.a.view(bits) != self.b.view(bits))


class _Kept(NamedTuple):
    """Elements that differ, each a row of bytes."""

    a: Array
    b: Array
    indices: Array


def mismatched_indices(a: Array, b: Array, tolerance: Tolerance | None = None) -> Array:
    """The flat indices beyond tolerance, position by position, in two arrays of one dtype and size."""
    if a.dtype != b.dtype or a.size != b.size:
        raise HiptraceError(f"cannot compare {a.dtype}[{a.size}] with {b.dtype}[{b.size}]")
    in_place = replace(tolerance or Tolerance(), unordered=False)
    comparer = ValueComparer(element_type(a.dtype), in_place, detailed=False)
    return np.concatenate([np.empty(0, np.intp), *(comparer.locate(*block) for block in blocks_of(a, b))])


def blocks_of(a: Array, b: Array) -> Iterator[tuple[Array, Array, int]]:
    """Two arrays as the arguments of successive calls to `ValueComparer.add`."""
    x, y = (np.ascontiguousarray(each).reshape(-1).view(np.uint8) for each in (a, b))
    step = max(BLOCK_BYTES // a.itemsize, 1) * a.itemsize
    return ((x[at : at + step], y[at : at + step], at // a.itemsize) for at in range(0, len(x), step))


class ValueComparer:
    """Compares two arrays of any size in bounded memory. Give it blocks in order, then call `finish`.

    Without `detailed`, it finds counts and `error` alone. `unsure` says that the type is only a guess.
    """

    def __init__(
        self, element: ElementType, tolerance: Tolerance, *, detailed: bool = True, unsure: bool = False
    ) -> None:
        self._element, self._tolerance, self._detailed, self._unsure = element, tolerance, detailed, unsure
        self._mismatch = Mismatch(element.name)
        self._extent: tuple[int, int] | None = None  # The first and the last index compared.
        self._beyond: list[Array] = []  # The first indices beyond tolerance, to find a pattern in.
        self._examples: tuple[Array, Array] | None = None  # A's and B's first values beyond tolerance.
        self._spread: list[tuple[Array, Array]] = []  # Values from all over both arrays, differing or not.
        self._first_bit: Sample | None = None
        self._last: _Exceeding | None = None  # The last block with an element beyond tolerance.
        # The elements that differ, kept to see whether they were only moved.
        self._kept: list[_Kept] | None = [] if detailed or tolerance.unordered else None
        self._checksum = 0
        self._norms: dict[Field, Norms] = {}

    def add(self, a: Array, b: Array, first_index: int, chosen: Array | None = None) -> None:
        """`a` and `b` are the bytes of whole elements. `chosen` is a mask of those that count."""
        self._add(a, b, first_index, chosen)

    def locate(self, a: Array, b: Array, first_index: int, chosen: Array | None = None) -> Array:
        """As `add`, and returns the indices beyond tolerance."""
        found = self._add(a, b, first_index, chosen)
        return np.empty(0, np.intp) if found is None else found.block.indices(found.mask)

    def extend(self, first: int, last: int) -> None:
        """Widens the extent to elements that were skipped as equal, so no pattern takes it for the whole."""
        if self._extent:
            self._extent = (min(self._extent[0], first), max(self._extent[1], last))

    def finish(self) -> Mismatch:
        mismatch = self._mismatch
        mismatch.first = mismatch.first or self._first_bit
        if self._last:
            mismatch.last_index = self._last.block.index(self._last.mask.tobytes().rfind(1))
        for field, (apart, size, along) in self._norms.items():
            whole = apart / size if 0 < size < math.inf else 0
            if whole >= mismatch.whole:
                mismatch.whole, mismatch.distance, mismatch.evenness = whole, apart, min(abs(along), 1)
                mismatch.unit = unit_of(field.scalar)
        if mismatch.count and (self._detailed or self._tolerance.unordered):
            with np.errstate(all="ignore"):
                self._describe(mismatch)
        return mismatch

    def _add(self, a: Array, b: Array, start: int, chosen: Array | None) -> _Exceeding | None:
        size, mismatch = self._element.size, self._mismatch
        count = len(a) // size
        if self._tolerance.first is not None:
            count = max(min(count, self._tolerance.first - start), 0)
        x, y = a[: count * size].reshape(count, size), b[: count * size].reshape(count, size)
        flags = b"" if chosen is None else chosen[:count].tobytes()
        block, low, high = _Block(start, None), 0, count - 1
        if chosen is not None and 0 in flags:
            block, low, high = _Block(start, chosen[:count]), flags.find(1), flags.rfind(1)
            x, y = pick(x, chosen[:count]), pick(y, chosen[:count])
            count = len(x)
        if count == 0:
            return None
        mismatch.compared += count
        self._extent = (self._extent[0] if self._extent else start + low, start + high)
        fields = [_Values(f, f.values_in(x).ravel(), f.values_in(y).ravel()) for f in self._element.fields]
        # Most fields of a record are equal, which is quicker to see than to measure.
        unlike = [each for each in fields if len(fields) == 1 or each.different().any()]
        found = [(each, distance) for each in unlike if (distance := self._add_field(each, block))]
        if self._detailed and len(fields) == 1 and len(self._spread) * _SPREAD_ELEMENTS < _PATTERN_BYTES:
            (_, ours, theirs), step = fields[0], count // _SPREAD_ELEMENTS | 1
            self._spread.append(
                (ours.reshape(count, -1)[::step].flatten(), theirs.reshape(count, -1)[::step].flatten())
            )
        if not found:
            return None
        values, distance = found[0]
        keeps = self._kept is not None or self._tolerance.unordered
        if len(found) == 1 == values.field.lanes and not keeps:  # The counts of values are those of elements.
            beyond, unequal_count, count = distance.beyond, distance.different, distance.exceeding
        else:
            different = reduce(or_, (any_in(each.different(), each.field.lanes) for each, _ in found))
            beyond = reduce(or_, (any_in(own.beyond, each.field.lanes) for each, own in found))
            unequal_count, count = int(np.count_nonzero(different)), int(np.count_nonzero(beyond))
        mismatch.different += unequal_count
        exceeding = _Exceeding(block, beyond)
        if count and self._detailed:
            if mismatch.count < _PATTERN_ELEMENTS:
                self._beyond.append(block.indices(beyond)[:_PATTERN_ELEMENTS])
            self._last = exceeding
        mismatch.count += count
        if keeps:
            self._keep(x, y, different, block)
        return exceeding

    def _add_field(self, values: _Values, block: _Block) -> Distance | None:
        """None if the field is equal throughout."""
        (field, a, b), mismatch = values, self._mismatch
        distance, rtol = self._measure(a, b, field.lanes)
        if not distance.different:
            return None
        if is_float(field.scalar):
            known = self._norms.get(field)
            self._norms[field] = known.joined(distance.norms) if known else distance.norms
        else:
            mismatch.integers = True
        if self._tolerance.exact:
            distance = distance._replace(beyond=values.different(), exceeding=distance.different)
        if (distance.error, distance.max_abs) > (mismatch.error, mismatch.max_abs):
            mismatch.error, mismatch.rtol = distance.error, rtol
            mismatch.worst = self._sample(values, block, distance.worst) if self._detailed else None
        mismatch.max_abs = max(mismatch.max_abs, distance.max_abs)
        if self._detailed and not _precedes(self._first_bit, block):
            self._first_bit = _earlier(
                self._first_bit, self._sample(values, block, values.different().argmax())
            )
        if self._detailed and distance.exceeding:
            if not _precedes(mismatch.first, block):
                mismatch.first = _earlier(
                    mismatch.first, self._sample(values, block, distance.beyond.argmax())
                )
            if self._examples is None:
                chosen = distance.beyond.nonzero()[0][:_PATTERN_ELEMENTS]
                self._examples = a[chosen], b[chosen]
        return distance

    def _sample(self, values: _Values, block: _Block, at: SupportsInt) -> Sample:
        (field, a, b), at = values, int(at)
        row, lane = divmod(at, field.lanes)
        number = float if is_float(field.scalar) else int
        with np.errstate(all="ignore"):
            return Sample(
                block.index(row), self._element.lane_name(field, lane), number(a[at]), number(b[at])
            )

    def _measure(self, a: Array, b: Array, lanes: int) -> tuple[Distance, float]:
        """The distance, and the relative tolerance that applied."""
        details = self._mismatch if self._detailed else None
        if not is_float(a.dtype):
            return integer_distance(a, b, details), 0
        limit = self._tolerance.limits[a.dtype.type.__name__]
        distance = float_distance(a, b, limit, scales_of(a, b, lanes), self._unsure, details)
        if details and distance.error == np.inf:
            with np.errstate(all="ignore"):
                details.nan_a += int(np.count_nonzero(np.isnan(a)))
                details.nan_b += int(np.count_nonzero(np.isnan(b)))
                details.inf_a += int(np.count_nonzero(np.isinf(a)))
                details.inf_b += int(np.count_nonzero(np.isinf(b)))
        return distance, 0 if self._tolerance.exact else limit.rtol

    def _keep(self, x: Array, y: Array, different: Array, block: _Block) -> None:
        count, unordered = self._mismatch.different, self._tolerance.unordered
        room = _SORTED_BYTES if unordered else _PATTERN_BYTES
        if count > _SORTED_ELEMENTS or count * x.shape[1] > room:
            # Too many to sort: sums that ignore order can still show the values equal bit for bit.
            for a, b, _ in [*(self._kept or []), (x, y, different)] if unordered else []:
                self._checksum += int(row_hashes(a).sum()) - int(row_hashes(b).sum())
            self._kept = None
        elif self._kept is not None:
            rows = different.nonzero()[0]
            self._kept.append(_Kept(x.take(rows, axis=0), y.take(rows, axis=0), block.indices(different)))

    def _describe(self, mismatch: Mismatch) -> None:
        unordered, missing = self._tolerance.unordered, None
        if self._kept:
            a, b, indices = (np.concatenate(parts) for parts in zip(*self._kept, strict=True))
            in_order = ValueComparer(self._element, replace(self._tolerance, unordered=False, first=None))
            in_order._detailed, in_order._kept = False, None
            in_order.add(self._sorted(a), self._sorted(b), 0)
            result = in_order.finish()
            moved = len(a) > 1 and (mismatch.integers or mismatch.error > _ROUNDINGS * mismatch.unit)
            closer = result.distance * _CLOSER_SORTED <= mismatch.distance or unordered
            mismatch.reordered = result.matches and moved and closer
            mismatch.flags = mismatch.reordered and len(np.unique(row_hashes(a))) == 2 < len(a) // 2
            if unordered:
                mismatch.count, mismatch.error = result.count, result.error
                mismatch.integers, mismatch.max_abs = result.integers, result.max_abs
                mismatch.whole, mismatch.distance = result.whole, result.distance
            if not result.matches and (unordered or (moved and patterns.are_mostly_shared(a, b))):
                only_a, only_b = patterns.unmatched_rows(a, b)
                missing = patterns.describe_missing(self._element, a[only_a], b[only_b])
                if unordered and len(only_a) <= result.count and len(only_a):
                    mismatch.count = len(only_a)
                    row = only_a[0]
                    one = ValueComparer(self._element, Tolerance(exact=True))
                    one.add(a[row], b[row], int(indices[row]))
                    mismatch.first = one.finish().first
        elif unordered and self._checksum % (1 << 64) == 0:
            mismatch.reordered, mismatch.count, mismatch.error, mismatch.integers = True, 0, 0, False
            mismatch.whole = mismatch.distance = 0
        if mismatch.reordered or missing:
            mismatch.pattern = missing or patterns.REORDERED
        elif self._beyond and self._extent and self._examples:
            where = patterns.describe_places(mismatch, np.concatenate(self._beyond), *self._extent)
            if self._spread and where in (None, patterns.EVERYWHERE):
                x, y = (np.concatenate(parts).astype(np.float64) for parts in zip(*self._spread, strict=True))
                mismatch.factor = patterns.common_factor(x, y, mismatch.unit) or None
            if mismatch.factor:
                mismatch.pattern = patterns.describe_evenness(mismatch.factor)
            else:
                what = patterns.describe_values(*self._examples, mismatch.unit)
                mismatch.pattern = "; ".join(filter(None, (where, what))) or None

    def _sorted(self, rows: Array) -> Array:
        first = self._element.fields[0]
        if (
            first.scalar.itemsize == self._element.size
        ):  # Values sort several times faster than their indices.
            ordered = np.sort(total_order(first.values_in(rows).ravel()))
            return total_order(ordered.view(first.scalar)).view(np.uint8)  # Done twice, that undoes itself.
        keys: list[Array] = []
        for field in sorted(self._element.fields, key=lambda field: is_float(field.scalar)):
            keys.extend(total_order(field.values_in(rows)).T)
        order = np.argsort(keys[0]) if len(keys) == 1 else np.lexsort(keys[::-1])
        return rows.take(order, axis=0).ravel()


def _precedes(known: Sample | None, block: _Block) -> bool:
    return known is not None and known.index <= block.start


def _earlier(known: Sample | None, found: Sample) -> Sample:
    return known if known and known.index <= found.index else found


def unequal(a: Array, b: Array, size: int) -> Array:
    """Which elements of `size` bytes differ in any bit."""
    width = min(size & -size, 8)
    different: Array = a.view(_WORDS[width]) != b.view(_WORDS[width])
    return different if size == width else any_in(different, size // width)


def any_in(mask: Array, size: int) -> Array:
    """For each group of `size` flags, whether any is set."""
    if size in _WORDS:
        return np.asarray(mask.view(_WORDS[size]) != 0)
    return np.asarray(mask.reshape(-1, size).any(axis=1))


def row_hashes(rows: Array) -> Array:
    """A hash of each row of bytes. Equal sums of these almost certainly mean the same rows, in any order."""
    width = min(8, rows.shape[1] & -rows.shape[1])
    mixed = np.zeros(len(rows), np.uint64)
    for column in np.ascontiguousarray(rows).view(f"u{width}").T:
        mixed += column
        for factor in (0x7137449123EF65CD, 0xB5C0FBCFEC4D3B2F):
            mixed ^= mixed >> np.uint64(29)
            mixed *= np.uint64(factor)
    return mixed ^ mixed >> np.uint64(32)
