"""Compares some of B's floats with A's, and makes the patches that would give B A's values."""

from typing import NamedTuple

import numpy as np

from hiptrace.compare.align.operands import Pair
from hiptrace.compare.align.sides import Side
from hiptrace.compare.align.tensors import Fit
from hiptrace.compare.evidence.scanning import Selector, mask_of, spans_between
from hiptrace.compare.steering.memory import Memory, UnfetchedError
from hiptrace.compare.values.allowance import NO_ERROR, RELATED, Arithmetic, allowance_for
from hiptrace.compare.values.comparer import BLOCK_BYTES, ValueComparer, any_in, unequal
from hiptrace.compare.values.mismatch import Mismatch
from hiptrace.compare.values.scalars import scale_of, unit_of
from hiptrace.compare.values.tolerance import Tolerance
from hiptrace.compare.values.words import HALF_WORD, halves_in, words_in
from hiptrace.model.elements import Array, ElementType, float_info, is_float
from hiptrace.model.layouts import layout_of
from hiptrace.model.ops import Op
from hiptrace.model.spans import Span, blocks, common, merged
from hiptrace.store.snapshots import Snapshot

_WORD = 8
_NEARLY_ALL = 0.8  # If more of a block's elements changed, the op is taken to have written them all.
_SAMPLED = 256  # Of each block's elements that differ.
_FEWEST_SCRAMBLED = 8
_Both = tuple[Snapshot, Snapshot]  # A's bytes, laid out as B's, and B's.


class Difference(NamedTuple):
    floats: Mismatch
    others: bool  # Whether anything but floats differs.
    patches: list[tuple[int, bytes]]  # Each with its offset from B's pointer.
    spans: list[Span]  # What was compared.
    element: ElementType
    samples: list[Array]  # For each patch, some elements that differ: the bytes of A's, and of B's.
    beyond: Span | None  # From the first element that is beyond the tolerance to the last.

    @property
    def is_empty(self) -> bool:
        return not (self.others or self.patches)

    @property
    def is_related(self) -> bool:
        """Whether the two are still the same array: near as a whole, or equal in most elements."""
        floats = self.floats
        near = floats.whole < RELATED and floats.error < np.inf
        return not self.others and (near or not floats.is_widespread) and not self.is_scrambled

    @property
    def is_scrambled(self) -> bool:
        """Whether B seems to have A's values in another order: they vary as much, but not in the same places.

        The size of the error cannot tell, since values around a large mean are near each other in any order.
        """
        if sum(each.shape[1] for each in self.samples) < _FEWEST_SCRAMBLED:
            return False
        field = next(field for field in self.element.fields if is_float(field.scalar))
        with np.errstate(all="ignore"):
            x, y = (field.values_in(rows).astype(float) for rows in np.concatenate(self.samples, axis=1))
            least, most = sorted(each.var(axis=0).sum() for each in (x, y))
            return bool(most < 4 * least and (x - y).var(axis=0).sum() > least)

    def is_rounding(self, op: Op, *, other_kernels: bool) -> bool:
        """By the allowance that a diff gives a step of one launch, like `op`, on equal inputs."""
        if self.others or self.floats.matches:
            return not self.others
        scalar = next(field.scalar for field in self.element.fields if is_float(field.scalar))
        elements = max(each.size for each in op.operands) // scalar.itemsize
        library = other_kernels and bool(op.site.scope.operators)
        step = Arithmetic(1, elements, 0, other_kernels, narrowest=unit_of(scalar), library=library)
        return allowance_for(self.floats, NO_ERROR, step).excess <= 1


class Differences:
    """Its methods give None where values are missing, or the elements do not correspond."""

    def __init__(self, side: Side, memory: Memory) -> None:
        self._side, self._memory = side, memory

    def written(self, pair: Pair, element: ElementType) -> Difference | None:
        """In what the two ops have changed."""
        a, b = pair.a, pair.b
        if not (after := self._both(pair, element, a.after, b.after)):
            return None
        before = self._both(pair, element, a.before, b.before)
        if before is None:  # As for a copy, which writes all of its destination.
            return self._compare(pair, element, after, [(0, _size_of(pair, element))])
        changes = list(zip(before, after, strict=True))

        def is_changed(start: int, *contents: Array) -> Array:
            changed = np.zeros(len(contents[0]), bool)
            for (old, _), new in zip(changes, contents, strict=True):
                changed |= old.read(start, start + len(new)) != new
            # A tensor's block may have held some of its new values already, other ones in each run.
            return changed | (b.view is not None and any_in(changed, element.size).mean() > _NEARLY_ALL)

        spans = merged(span for old, new in changes for span in old.unlike(new, 0, _size_of(pair, element)))
        return self._compare(pair, element, after, spans, is_changed)

    def given(
        self, pair: Pair, element: ElementType, spans: list[Span], *, written: bool = False
    ) -> Difference | None:
        """In these bytes of what the two ops are given. With `written`, only where A has ever written."""

        def is_counted(start: int, a: Array, _: Array) -> Array:
            counted, own = mask_of(spans, start, len(a)), pair.a
            if written and own.allocation:
                counted &= self._side.history.written(
                    own.allocation, own.offset + start, a, pair.ops[0].number
                )
            return counted

        both = self._both(pair, element, pair.a.before, pair.b.before)
        spans = common(spans, [(0, _size_of(pair, element))])
        return both and self._compare(pair, element, both, spans, is_counted)

    def drifted(self, pair: Pair, element: ElementType, spans: list[Span]) -> Difference | None:
        """For bytes of unknown history: in those elements that are ordinary numbers, and alike in both runs.

        The rest may be a neighbour in a pool, or garbage. An integer that is read as a float is subnormal.
        """

        def is_related(start: int, a: Array, b: Array) -> Array:
            rows = mask_of(spans, start, len(a)).reshape(-1, element.size)
            for field in element.fields:
                related = np.zeros((len(rows), field.lanes), bool)
                if is_float(field.scalar):
                    x, y = (field.values_in(each.reshape(rows.shape)).astype(float) for each in (a, b))
                    size = np.maximum(abs(x), abs(y))
                    related = abs(x - y) <= RELATED * np.maximum(size, scale_of(x.ravel(), y.ravel()))
                    related &= (size < np.inf) & (size >= min(float(float_info(field.scalar).tiny), 1e-30))
                rows[:, field.offset : field.offset + field.size] &= related.repeat(field.scalar.itemsize, 1)
            return rows.ravel()

        both = self._both(pair, element, pair.a.before, pair.b.before)
        spans = common(spans, [(0, _size_of(pair, element))])
        return both and self._compare(pair, element, both, spans, is_related)

    def changed_in_b(self, before: bytes | None, after: bytes | None, size: int, stop: int) -> list[Span]:
        """Roughly where B's op wrote the first `stop` bytes of an operand."""
        old, new = self._memory.get(before, size), self._memory.get(after, size)
        try:
            return spans_between(old, new, 0, stop) if old and new else [(0, stop)]
        except UnfetchedError:
            return [(0, stop)]

    def _both(
        self, pair: Pair, element: ElementType, ours: bytes | None, theirs: bytes | None
    ) -> _Both | None:
        a, b = self._side.snapshots.get(ours, pair.a.size), self._memory.get(theirs, pair.b.size)
        if not (a and b) or pair.fit not in (Fit.BYTES, Fit.STRIDES):
            return None
        x, y = layout_of(pair.a, element), layout_of(pair.b, element)
        if not (x and y) or (pair.fit is Fit.BYTES and not y.has_gaps):
            return (a, b) if pair.fit is Fit.BYTES else None
        try:
            content = b.read(0, y.span * element.size).copy()
        except UnfetchedError:
            return None
        source = a.read(0, x.span * element.size)
        y.view(content.view(f"V{element.size}"))[...] = x.view(source.view(f"V{element.size}"))
        return self._side.snapshots.in_memory(content.tobytes()), b

    def _compare(
        self,
        pair: Pair,
        element: ElementType,
        both: _Both,
        spans: list[Span],
        select: Selector | None = None,
    ) -> Difference | None:
        comparer, size = ValueComparer(element, Tolerance(), detailed=False), element.size
        others, patches, samples, stop = False, [], [], _size_of(pair, element)
        beyond: Span | None = None
        try:
            for low, high in blocks(common(spans, both[0].unlike(both[1], 0, stop)), size, BLOCK_BYTES, stop):
                a, b = both[0].read(low, high), both[1].read(low, high)
                with np.errstate(all="ignore"):
                    counted = select(low, a, b) if select else np.ones(len(a), bool)
                addresses = self._addresses(both[0], low, high, pair.a.offset)
                floats, rest = _by_kind(element, counted & ~addresses)
                if addresses.any():  # A float is replaced whole, and may hold part of one.
                    floats &= ~_by_kind(element, addresses)[0]
                others |= bool((rest & (a != b)).any())
                wanted = np.where(floats, a, b)
                if len(off := comparer.locate(wanted, b, low // size, any_in(floats, size))):
                    beyond = beyond[0] if beyond else int(off[0]), int(off[-1]) + 1
                if len(at := unequal(wanted, b, size).nonzero()[0]):
                    first, last = int(at[0]) * size, (int(at[-1]) + 1) * size
                    patches.append((low + first, wanted[first:last].tobytes()))
                    picked = at[:: len(at) // _SAMPLED | 1]
                    samples.append(np.stack([each.reshape(-1, size)[picked] for each in (wanted, b)]))
        except UnfetchedError:
            return None
        return Difference(comparer.finish(), others, patches, spans, element, samples, beyond)

    def _addresses(self, ours: Snapshot, low: int, high: int, phase: int) -> Array:
        """A program may keep pointers in memory that it declares as floats. A's would be wild in B."""
        start = max(low - HALF_WORD, 0)  # A block's edges may split one.
        content = ours.read(start, high + HALF_WORD)
        skip, words = words_in(content, phase + start, HALF_WORD)
        history = self._side.history
        at = history.are_upper_halves(halves_in(content, phase + start)[1:]).nonzero()[0]
        places = skip + HALF_WORD * at[history.are_addresses(words[at])]
        mask = np.zeros(len(content), bool)
        mask[places[:, None] + np.arange(_WORD)] = True
        return mask[low - start : high - start]


def _size_of(pair: Pair, element: ElementType) -> int:
    """The bytes from B's pointer that are the operand's own."""
    layout = layout_of(pair.a, element) and layout_of(pair.b, element)
    return layout.span * element.size if layout else pair.size


def _by_kind(element: ElementType, counted: Array) -> tuple[Array, Array]:
    """Of the scalars that have a counted byte: the bytes of the floats, and of the others."""
    rows = counted.reshape(-1, element.size)
    floats, others = np.zeros_like(rows), np.zeros_like(rows)
    for field in element.fields:
        width, columns = field.scalar.itemsize, slice(field.offset, field.offset + field.size)
        touched = any_in(np.ascontiguousarray(rows[:, columns]).ravel(), width)
        (floats if is_float(field.scalar) else others)[:, columns] = touched.repeat(width).reshape(
            len(rows), -1
        )
    return floats.ravel(), others.ravel()
