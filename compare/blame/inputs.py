"""Finds out why an operand already differed before an op."""

from collections import OrderedDict, defaultdict
from dataclasses import replace
from enum import Enum
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from hiptrace.compare.align.operands import Pair
from hiptrace.compare.align.places import place_of
from hiptrace.compare.blame.marks import Mark, Marked, Taint, link_of
from hiptrace.compare.blame.scanning import Both, Scanner, mask_of, read
from hiptrace.compare.results import Cause
from hiptrace.compare.values.comparer import BLOCK_BYTES
from hiptrace.compare.values.mismatch import Mismatch
from hiptrace.model.elements import Array
from hiptrace.model.ops import MemoryKind
from hiptrace.model.spans import Span, common, merged, without

_EXAMINED = 64


class Input(NamedTuple):
    """Bytes of an operand that differ for one reason."""

    pair: Pair | None  # None for what the host passed on, in scalars or uploads.
    mark: Mark
    spans: list[Span]
    taint: Taint
    error: float
    mismatch: Mismatch | None = None  # Of a pending mark, which is measured only when it is met.

    @property
    def allowance(self) -> float:
        return self.mismatch.rtol if self.mismatch and self.mismatch.matches else self.mark.allowance

    @property
    def beside(self) -> bool:
        """Whether the bytes were written through a higher pointer, so may be a neighbour in a pool."""
        written, pair = self.mark.written, self.pair
        both = ((written.a, pair.a), (written.b, pair.b)) if written and pair else ()
        return any(
            then and then.allocation == now.allocation and then.offset > now.offset for then, now in both
        )

    @property
    def apart(self) -> bool:
        """Whether their writer took this very pointer as another, const argument, so as another buffer."""
        return self.pair is not None and self.pair.a.offset in self.mark.read_below and self.beside

    @property
    def rewritten(self) -> bool:
        """Whether the operand has changed since the mark was laid, and so in the same way in both runs."""
        then, pair = self.mark.written and self.mark.written.a, self.pair
        if not (then and pair and (place_of(then), then.size) == (place_of(pair.a), pair.a.size)):
            return False
        return then.after != pair.a.before


class Intruder(Enum):
    """What may have written an operand, besides the ops that were compared."""

    HOST = "the host wrote other data to this memory"
    OUTSIDE = "something that was not traced wrote other data to this memory"
    OLD = "it differed before recording began"
    UNSEEN = "it differs because of ops that were not captured"
    INITIAL = "the symbol starts with another value"
    ELSEWHERE = "its source holds other data: it copies from another place, or an op wrote to another"

    @property
    def predates(self) -> bool:
        """Whether the runs cannot show when the bytes were written, or whether they ever were."""
        return self in (Intruder.OLD, Intruder.UNSEEN, Intruder.INITIAL)


class Inputs:
    def __init__(self, scanner: Scanner) -> None:
        self._scanner, self._sides = scanner, scanner.sides
        self._examined: OrderedDict[object, Both] = OrderedDict()
        self._born_seen = [lru_cache(4096)(side.history.has_birth_snapshot) for side in self._sides]

    def marked(self, pair: Pair) -> list[Marked]:
        ours = self._sides[0].marks.over(pair.a, pair.size)
        theirs = self._sides[1].marks.over(pair.b, pair.size)
        link = link_of(pair.a, pair.b)
        # That two places differ only slightly says nothing of how either compares with a third.
        return [
            (start, stop, mark)
            for start, stop, mark in (ours if ours == theirs else ours + theirs)
            if mark.link in (link, None) or mark.taint >= Taint.PENDING or mark.taint is Taint.UNSURE
        ]

    def find(self, pair: Pair) -> list[Input]:
        """The marks under which the operand still differs."""
        groups: defaultdict[Mark, list[Span]] = defaultdict(list)
        for start, stop, mark in self.marked(pair):
            groups[mark].append((start, stop))
        found = [self._check(pair, mark, merged(spans)) for mark, spans in groups.items()]
        inputs = [item for item in found if item]
        if live := [item for item in inputs if item.taint > Taint.STALE]:
            pair.result.input_differs = True
            pair.result.input_error = max(item.error for item in live)
        return inputs

    def _check(self, pair: Pair, mark: Mark, spans: list[Span]) -> Input | None:
        digests, taint = (pair.a.before, pair.b.before), mark.taint
        unmeasured = mark.laid_as is Taint.PENDING
        if not (mark.checked and mark.checked[0] == digests):
            mismatch = None
            if (both := self._scanner.before(pair)) and unmeasured:
                # What a kernel wrote is marked roughly, and may take in the garbage between rows.
                rough = mark.sources[0].cause in (Cause.KERNEL, Cause.MISSING)
                select = partial(self._ever_written, pair) if rough else None
                measured = self._scanner.measure(pair, both, spans, select)
                if not (measured and measured[0].different):
                    return None
                mismatch = measured[0]
            elif both and not self._scanner.differs(pair, both, spans):
                return None
            mark.checked = digests, mismatch
        mismatch = mark.checked[1]
        if not unmeasured:
            return Input(pair, mark, spans, taint, mark.error)
        if mismatch and mismatch.matches and taint is Taint.PENDING:
            taint = Taint.NOISE
        return Input(pair, mark, spans, taint, mismatch.error if mismatch else np.inf, mismatch)

    def widened(self, item: Input, spans: list[Span]) -> Input:
        return (item.pair and self._check(item.pair, replace(item.mark, checked=None), spans)) or item

    def holds_garbage(self, pair: Pair, spans: list[Span]) -> bool:
        """Whether the first of these bytes differed before the op for being stale, and not as other data."""
        both = self._scanner.before(pair)
        if both is None or any(mark.taint is Taint.STALE for _, _, mark in self.marked(pair)):
            return True
        start, stop = spans[0][0], min(spans[-1][1], spans[0][0] + BLOCK_BYTES)
        a, b = (read(side, start, stop, pair.size) for side in both)
        return bool(((a != b) > self._ever_written(pair, start, a, b)).any())

    def overwritten(self, item: Input) -> bool:
        """Whether the op wrote over most of the difference, and so is unlikely to have read it."""
        pair = item.pair
        if pair is None or not any(pair.changed):
            return False
        before, after = self._scanner.before(pair), self._scanner.after(pair)
        if not (before and after):
            return False
        old, new = (self._scanner.measure(pair, both, item.spans, detailed=False) for both in (before, after))
        return old is not None and 4 * (new[0].count if new else 0) <= old[0].count

    def intruder(self, pair: Pair) -> Intruder | None:
        found = None
        for side, op, operand in zip(self._sides, pair.ops, (pair.a, pair.b), strict=True):
            if operand.allocation is None:
                continue
            allocation = side.process.allocation(operand.allocation)
            unseen = side.history.unseen_writes.get(allocation.id)
            if unseen and unseen[0] < op.number:
                return Intruder.OLD if unseen[0] < side.first_op else Intruder.UNSEEN
            if allocation.kind is MemoryKind.SYMBOL:
                return Intruder.OLD if side.starts_anywhere or side.window.first > 1 else Intruder.INITIAL
            if allocation.born is None:
                return Intruder.OLD
            if allocation.kind.host_visible:
                found = Intruder.HOST
            elif operand.outside:
                found = found or Intruder.OUTSIDE
        return found

    def is_reproducible(self, pair: Pair) -> bool:
        """Whether each run's bytes were written by an op that left them just so in the other run."""
        for side, op, operand in zip(self._sides, pair.ops, (pair.a, pair.b), strict=True):
            start, stop = operand.offset, operand.offset + operand.size
            if operand.allocation is None or side.marks.over(operand, operand.size):
                return False
            writer, recycled = side.history.last_writer(operand.allocation, start, stop, op.number) or (
                op,
                True,
            )
            reached = [
                (o.offset, o.offset + o.size) for o in writer.operands if o.allocation == operand.allocation
            ]
            if recycled or without([(start, stop)], merged(reached)):
                return False
        return True

    def unexplained(self, pair: Pair, both: Both, intruder: Intruder) -> tuple[Mismatch, list[Span]] | None:
        """The bytes that differ, though no compared op left them so and they are not stale."""
        marked = self.marked(pair)
        unmarked = without([(0, pair.size)], merged((start, stop) for start, stop, _ in marked))
        blind = intruder.predates
        operands = (pair.a, pair.b)
        if intruder is Intruder.HOST:
            blind = not all(seen(o.allocation) for seen, o in zip(self._born_seen, operands, strict=True))
        digests = (pair.a.before, pair.b.before)
        suspect = [
            (start, stop, mark)
            for start, stop, mark in marked
            if intruder is not Intruder.ELSEWHERE or mark.taint < Taint.PENDING
            if mark.written and mark.written.a and mark.written.b
            if (mark.written.a.after, mark.written.b.after) != digests
        ]

        def select(start: int, *contents: Array) -> Array:
            chosen = mask_of(unmarked, start, len(contents[0]))
            if not blind and (chosen & (contents[0] != contents[1])).any():
                chosen &= self._ever_written(pair, start, *contents)
            for low, high, mark in suspect:
                for first, last in common([(low, high)], [(start, start + len(chosen))]):
                    part = slice(first - start, last - start)
                    chosen[part] |= self._changed_since(pair, mark, first, [c[part] for c in contents])
            return chosen

        spans = merged([*unmarked, *((start, stop) for start, stop, _ in suspect)])
        spans = common(spans, self._unexamined(pair, both))
        found = self._scanner.measure(pair, both, spans, select) if spans else None
        return found if found and found[0].different else None

    def _ever_written(self, pair: Pair, start: int, *contents: Array) -> Array:
        """Which of these bytes of an operand either run has written since it first saw them."""
        in_a, in_b = (
            side.history.written(operand.allocation or 0, operand.offset + start, content, op.number)
            for side, op, operand, content in zip(
                self._sides, pair.ops, (pair.a, pair.b), contents, strict=True
            )
        )
        return in_a | in_b

    def _unexamined(self, pair: Pair, both: Both) -> list[Span]:
        """What has changed since this operand was last examined, so that garbage is read only once."""
        key = (place_of(pair.a), place_of(pair.b), pair.a.size, pair.b.size, pair.size)
        earlier = self._examined.pop(key, None)
        self._examined[key] = both
        if len(self._examined) > _EXAMINED:
            self._examined.popitem(last=False)
        if earlier is None:
            return [(0, pair.size)]
        return merged([*earlier[0].unlike(both[0], 0, pair.size), *earlier[1].unlike(both[1], 0, pair.size)])

    def _changed_since(self, pair: Pair, mark: Mark, start: int, contents: list[Array]) -> Array:
        """Every compared op that leaves a difference marks it, so any other change came from outside."""
        changed = np.zeros(len(contents[0]), bool)
        thens = (mark.written.a, mark.written.b) if mark.written else (None, None)
        for side, now, then, content in zip(self._sides, (pair.a, pair.b), thens, contents, strict=True):
            snapshot = side.after(then) if then and then.allocation == now.allocation else None
            if then and snapshot and 0 <= (low := start + now.offset - then.offset) <= then.size:
                known = min(len(content), then.size - low)
                changed[:known] |= read(snapshot, low, low + known, then.size) != content[:known]
        return changed
