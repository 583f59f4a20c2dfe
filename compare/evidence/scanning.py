"""Reads and compares the values of paired operands, skipping every chunk that digests prove equal."""

from bisect import bisect
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hiptrace.compare.align.operands import Pair
from hiptrace.compare.align.pages import in_both_runs
from hiptrace.compare.align.places import Places
from hiptrace.compare.align.sides import Side, Sides
from hiptrace.compare.align.tensors import REARRANGED_BYTES, Fit, rearranged
from hiptrace.compare.evidence.kept import KeptBlocks, is_soon_rewritten
from hiptrace.compare.rules import Rules, Treatment
from hiptrace.compare.values.comparer import BLOCK_BYTES, ValueComparer, any_in, unequal
from hiptrace.compare.values.mismatch import Mismatch
from hiptrace.compare.values.tolerance import Tolerance
from hiptrace.compare.values.words import HALF_WORD, USER_ADDRESSES
from hiptrace.model.declarations import Declaration, Typed, TypeSource
from hiptrace.model.distance import Changes, changes
from hiptrace.model.elements import Array, ElementType
from hiptrace.model.guessing import SAMPLE_BYTES, guess_type
from hiptrace.model.layouts import layout_of
from hiptrace.model.ops import Operand
from hiptrace.model.spans import Span, blocks, common, merged
from hiptrace.store.sketches import Sketches
from hiptrace.store.snapshots import Snapshot

Both = tuple[Snapshot, Snapshot]
# Given a block's start and both runs' bytes, says which bytes count.
Selector = Callable[[int, Array, Array], Array]

_UNSURE = (TypeSource.GUESS, TypeSource.TEMPLATE)
_SPANS_PER_BLOCK = 64
_SEAM_BYTES = 256
_REMEMBERED_GUESSES = 4096


class Block(NamedTuple):
    start: int
    a: Array
    b: Array  # With A's pointers in place of corresponding ones.
    raw_b: Array


class Measured(NamedTuple):
    mismatch: Mismatch
    spans: list[Span]  # They hold all that differs, and may hold more.
    only: tuple[int, int] = (0, 0)  # How many differing elements only A changed, and only B.


class Scanner:
    def __init__(self, sides: Sides, places: Places, rules: Rules) -> None:
        self.sides, self.places, self._rules = sides, places, rules
        self._guesses: dict[tuple[int, int, int | None], Typed] = {}
        self._rearranged: dict[object, Snapshot] = {}
        self._kept = KeptBlocks()
        self.on_block: Callable[[], None] = lambda: None

    @cached_property
    def sketches(self) -> tuple[Sketches, Sketches]:
        """A's and B's. Runs that agree never ask for them."""
        a, b = self.sides
        if a.process.file is not b.process.file:
            in_both_runs(lambda run: self.sides[run].process.file.index_sketches(), a.last_op)
        return a.sketches, b.sketches

    def before(self, pair: Pair) -> Both | None:
        """None unless both runs kept the values."""
        x = self.sides[0].before(pair.a)
        y = x and self.sides[1].before(pair.b)
        return self._in_one_layout(pair, x, y) if x and y else None

    def after(self, pair: Pair) -> Both | None:
        x = self.sides[0].after(pair.a)
        y = x and self.sides[1].after(pair.b)
        return self._in_one_layout(pair, x, y) if x and y else None

    def _in_one_layout(self, pair: Pair, a: Snapshot, b: Snapshot) -> Both | None:
        """Lays B's tensor out as A's is."""
        if (fit := pair.fit) is Fit.BYTES:
            return a, b
        ours, theirs = layout_of(pair.a), layout_of(pair.b)
        typed = self.declaration(pair).typed
        if fit is Fit.NONE or not (ours and theirs and typed) or max(a.size, b.size) > REARRANGED_BYTES:
            return None
        key = (a.digest, b.digest, ours, theirs)
        if key not in self._rearranged:
            if len(self._rearranged) > 3:
                self._rearranged.clear()
            content = rearranged(a, ours, b, theirs, typed.element.size)
            self._rearranged[key] = self.sides[1].snapshots.in_memory(content)
        return a, self._rearranged[key]

    def treatment(self, pair: Pair) -> Treatment:
        """A rule may name the kernel of either run."""
        ours = self._rules.treatment(pair.ops[0], pair.a)
        if ours.tolerance is self._rules.tolerance and not (ours.dtype or ours.ignore):
            return self._rules.treatment(pair.ops[1], pair.b)
        return ours

    def declaration(self, pair: Pair) -> Declaration:
        ours = self.sides[0].types.declaration(pair.ops[0], pair.a)
        if ours.typed and ours.typed.source is not TypeSource.OTHER_OP:
            return ours
        theirs = self.sides[1].types.declaration(pair.ops[1], pair.b)
        better = theirs.typed and not (ours.typed and theirs.typed.source is TypeSource.OTHER_OP)
        return theirs if better else ours

    def type_of(self, pair: Pair, both: Both, spans: list[Span], earlier: Both | None = None) -> Typed:
        """A guess rests on the start of `spans`; if `earlier` is given, on what changed there since."""
        if pair.typed:
            return pair.typed
        declaration = self.declaration(pair)
        key = (pair.ops[0].site.id, pair.a.position, None if declaration.hints else pair.a.allocation)
        typed = declaration.typed or self._guesses.get(key)
        if typed is None:
            typed = guess_type(_sample(both, spans[0], earlier), declaration.hints)
            if len(self._guesses) > _REMEMBERED_GUESSES:
                self._guesses.clear()
            if earlier and (typed.source is TypeSource.TEMPLATE or not declaration.hints):
                self._guesses[key] = typed
        pair.typed = typed
        return typed

    def blocks(self, pair: Pair, both: Both, spans: list[Span], typed: Typed | None) -> Iterator[Block]:
        """Whole elements; a last one that is cut short is filled up with zeros."""
        unit = typed.element.size if typed else 8
        pointers = typed is None or typed.source in _UNSURE or _has_words(typed.element)
        for start, stop in blocks(spans, unit, BLOCK_BYTES, pair.size + unit - 1):
            a, b = self._read(both[0], start, stop, pair.size), self._read(both[1], start, stop, pair.size)
            yield Block(start, a, self._without_pointers(pair, both, start, a, b) if pointers else b, b)
            if stop - start > BLOCK_BYTES // 2:
                self.on_block()

    def _read(self, snapshot: Snapshot, start: int, stop: int, limit: int) -> Array:
        kept = self._kept.get(snapshot, start, stop) if stop <= limit else None
        return read(snapshot, start, stop, limit) if kept is None else kept

    def _without_pointers(self, pair: Pair, both: Both, start: int, a: Array, b: Array) -> Array:
        same = self.places.without_pointers(a, b, pair.a.offset + start, pair.ops)
        # The block's edges may split a pointer. That is looked for in a table, or if an upper half is first.
        low, high = max(start - HALF_WORD, 0), min(start + len(a) + HALF_WORD, pair.size)
        if (low < start or high > start + len(a)) and (same is not b or _starts_with_upper_half(a, b)):
            x, y = (read(each, low, max(high, start + len(a)), pair.size) for each in both)
            wider = self.places.without_pointers(x, y, pair.a.offset + low, pair.ops)
            return wider[start - low :][: len(a)]
        return same

    def differs(self, pair: Pair, both: Both, spans: list[Span]) -> bool:
        spans = common(spans, both[0].unlike(both[1], 0, pair.size))
        return any(
            ((block.a != block.b) & mask_of(spans, block.start, len(block.a))).any()
            for block in self.blocks(pair, both, spans, None)
        )

    def measure(
        self,
        pair: Pair,
        both: Both,
        spans: list[Span],
        select: Selector | None = None,
        *,
        detailed: bool = True,
        tolerance: Tolerance | None = None,
    ) -> Measured | None:
        """Compares the spans, or the bytes in them that are selected. None if all of those agree."""
        wanted = spans
        spans = common(spans, both[0].unlike(both[1], 0, pair.size))
        if not spans:
            return None
        typed = self.type_of(pair, both, spans)
        size, found = typed.element.size, []
        comparer = _comparer(typed, tolerance or self.treatment(pair).tolerance, detailed)
        for block in self.blocks(pair, both, spans, typed):
            counted = mask_of(spans, block.start, len(block.a))
            differing = counted & (block.a != block.b)
            if select and differing.any():
                counted &= select(block.start, block.a, block.raw_b)
                differing &= counted
            hit, different = any_in(differing, size), unequal(block.a, block.b, size)
            if hit.any():
                comparer.add(
                    block.a, block.b, block.start // size, hit | (any_in(counted, size) & ~different)
                )
                found += _spans_of(hit, different, block.start, size)
        comparer.extend(0, (wanted[-1][1] - 1) // size)
        return Measured(comparer.finish(), merged(found)) if found else None

    def output(
        self, pair: Pair, tolerance: Tolerance, also: list[Span], *, detailed: bool
    ) -> Measured | None:
        """Compares what either run wrote. None if that is equal.

        `also` counts as written too, such as where order already differed, for an order-free comparison.
        """
        after, before = self.after(pair), self.before(pair)
        assert after is not None
        changed = [(0, pair.size)]
        if before:
            changed = merged(
                [*before[0].unlike(after[0], 0, pair.size), *before[1].unlike(after[1], 0, pair.size), *also]
            )
        spans = common(after[0].unlike(after[1], 0, pair.size), changed)
        if not spans:
            return None
        typed = self.type_of(pair, after, spans, before)
        element, size, comparer = typed.element, typed.element.size, _comparer(typed, tolerance, detailed)
        found: list[Span] = []
        only_a, only_b, open_end = 0, 0, None  # The end of the last block, if it was written throughout.
        is_kept = pair.size > BLOCK_BYTES and is_soon_rewritten(self.sides[0].process, pair.ops[0], pair.a)
        for block in self.blocks(pair, after, spans, typed):
            b, (written, hit, in_a, in_b) = self._changes(pair, before, block, typed, also)
            start, stop, is_plain = block.start, block.start + len(b), written is None and b is block.b
            if is_kept and stop <= pair.size:
                self._kept.keep(after[0], start, block.a)
                self._kept.keep(after[1], start, block.raw_b)
            only_a, only_b = only_a + in_a, only_b + in_b
            comparer.add(block.a, b, start // size, written)
            own = _spans_of(hit, hit if is_plain else unequal(block.a, block.b, size), start, size)
            # Older marks would stay on the few equal elements at each seam, and each would need a look.
            if own and is_plain and open_end == start and own[0][0] - found[-1][1] <= _SEAM_BYTES:
                own[0] = found.pop()[0], own[0][1]
            found += own
            open_end = stop if own and is_plain else None
        if not found:
            return None
        if changed[0][0] < spans[0][0] or changed[-1][1] > spans[-1][1]:
            comparer.extend(changed[0][0] // element.size, (changed[-1][1] - 1) // element.size)
        return Measured(comparer.finish(), merged(found), (only_a, only_b))

    def _changes(
        self, pair: Pair, before: Both | None, block: Block, typed: Typed, also: list[Span]
    ) -> tuple[Array, Changes]:
        """B's bytes as they are compared, and what the op did there. Without `before`, it wrote all."""
        (start, a, b, raw_b), size = block, typed.element.size
        if not before:
            return b, Changes(None, unequal(a, b, size), 0, 0)
        old = [self._read(each, start, start + len(a), pair.size) for each in before]
        for each in before:
            self._kept.release(each, start)
        if not also and before[0].digest != before[1].digest and _partly_writable(typed):
            b = _as_written(typed, a, b, (old[0] != a) | (old[1] != raw_b))
        more = any_in(mask_of(also, start, len(a)), size) if also else None
        return b, changes(old, (a, raw_b), b, size, more)


def changed_spans(side: Side, operand: Operand, start: int, stop: int) -> list[Span]:
    """Roughly where one run's op wrote an operand."""
    if operand.after is None or operand.after == operand.before or start >= stop:
        return []
    before, after = side.before(operand), side.after(operand)
    return spans_between(before, after, start, stop) if before and after else [(start, stop)]


def spans_between(before: Snapshot, after: Snapshot, start: int, stop: int) -> list[Span]:
    """In each block, from the first byte that differs to the last."""
    found = []
    for low, high in blocks(before.unlike(after, start, stop), 1, BLOCK_BYTES, stop):
        changed = before.read(low, high) != after.read(low, high)
        found += _spans_of(changed, changed, low, 1)
    return merged(found)


def read(snapshot: Snapshot, start: int, stop: int, limit: int) -> Array:
    if stop <= limit:
        return snapshot.read(start, stop)
    return np.concatenate([snapshot.read(start, limit), np.zeros(stop - max(start, limit), np.uint8)])


def mask_of(spans: list[Span], start: int, length: int) -> Array:
    mask = np.zeros(length, bool)
    near = spans[max(bisect(spans, (start,)) - 1, 0) : bisect(spans, (start + length,))]
    for low, high in common(near, [(start, start + length)]):
        mask[low - start : high - start] = True
    return mask


def _comparer(typed: Typed, tolerance: Tolerance, detailed: bool) -> ValueComparer:
    return ValueComparer(typed.element, tolerance, detailed=detailed, unsure=typed.source in _UNSURE)


def _starts_with_upper_half(a: Array, b: Array) -> bool:
    """Whether the first bytes differ, and may be those of an address."""
    ours, theirs = (int.from_bytes(each[:HALF_WORD].tobytes(), "little") << 32 for each in (a, b))
    return ours != theirs and ours in USER_ADDRESSES and theirs in USER_ADDRESSES


def _has_words(element: ElementType) -> bool:
    return any(field.scalar.kind in "iu" and field.scalar.itemsize in (1, 8) for field in element.fields)


def _partly_writable(typed: Typed) -> bool:
    return typed.source in _UNSURE or typed.element.fields[0].scalar.itemsize < typed.element.size


def _as_written(typed: Typed, a: Array, b: Array, changed: Array) -> Array:
    """B's bytes, with A's in the parts of elements that neither run wrote."""
    element = typed.element
    if typed.source in _UNSURE:  # An element may really be several, so go by bytes.
        return np.where(any_in(changed & (a != b), element.size).repeat(element.size), b, a)
    rows = changed.reshape(-1, element.size)
    for field in element.fields:
        width = field.scalar.itemsize
        columns = rows[:, field.offset : field.offset + field.size]
        columns[:] = any_in(np.ascontiguousarray(columns).ravel(), width).repeat(width).reshape(len(rows), -1)
    return np.where(changed, b, a)


def _spans_of(hit: Array, different: Array, start: int, size: int) -> list[Span]:
    """Spans that hold the `hit` elements, and if they can, no other that is `different`."""
    flags = hit.tobytes()
    first, last = flags.find(1), flags.rfind(1)
    if first < 0:
        return []
    whole = [(start + first * size, start + (last + 1) * size)]
    if hit is different:
        return whole
    spans: list[Span] = []
    others, low = (different > hit).tobytes(), first
    while (other := others.find(1, low, last)) >= 0:
        if len(spans) + 1 == _SPANS_PER_BLOCK:
            return whole
        spans.append((start + low * size, start + (flags.rfind(1, low, other) + 1) * size))
        low = flags.find(1, other)
    return [*spans, (start + low * size, start + (last + 1) * size)]


def _sample(both: Both, span: Span, earlier: Both | None) -> Array:
    start = span[0] - span[0] % 8
    stop = min(start + BLOCK_BYTES, span[1] + -span[1] % 8, both[0].size, both[1].size)
    content = both[0].read(start, stop)
    if earlier:
        run = 0 if (earlier[0].read(start, stop) != content).any() else 1
        content = both[run].read(start, stop)
        changed = (earlier[run].read(start, stop) != content).tobytes()
        first, last = max(changed.find(1), 0), changed.rfind(1) + 1 or len(changed)
        content = content[first - first % 8 : last + -last % 4]
    return content[:SAMPLE_BYTES]
