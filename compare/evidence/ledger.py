"""Remembers which trace lies on which bytes of each run.

Only bytes that differ are ever looked up, so ops that agree need next to no bookkeeping. Bytes that differ
and have no mark were left by no step: they are garbage, or came from outside.
"""

from bisect import bisect
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from operator import itemgetter

import numpy as np

from hiptrace.compare.align.operands import Pair
from hiptrace.compare.align.tensors import Fit
from hiptrace.compare.evidence.records import MEANINGLESS, Nature, Trace
from hiptrace.model.ops import Operand
from hiptrace.model.spans import Span, common

_MAX_ALLOCATIONS = 20_000  # Tensors have no free op, so the least recently written are forgotten.
_MAX_SPANS = 256


@dataclass(frozen=True, slots=True, eq=False)
class Mark:
    trace: Trace
    written: tuple[Operand | None, Operand | None]  # The operands through which each run wrote it.
    pair: Pair | None = None  # If both did.
    # For what was compared only as a later op was given it, the operands of the ops that really wrote it.
    writers: tuple[Operand | None, Operand | None] | None = None

    def joins(self, pair: Pair) -> bool:
        """Whether its two places lie to each other as the pair's do.

        That two places differ only slightly says nothing of how either compares with a third.
        """
        a, b = self.written
        if not (a and b) or (a.allocation, b.allocation) != (pair.a.allocation, pair.b.allocation):
            return False
        return b.offset - a.offset == pair.b.offset - pair.a.offset or bool(a.view and b.view)

    def is_all_of(self, pair: Pair) -> bool:
        """Whether the pair's operands are just as its writers left them."""
        a, b = self.written
        return bool(a and b and (a.after, b.after) == (pair.a.before, pair.b.before))

    def is_beside(self, run: int, operand: Operand) -> bool:
        """Whether it was written through a higher pointer, and so may be a neighbour in a pool."""
        own = (self.writers or self.written)[run]
        return own is not None and own.offset > operand.offset and not operand.view


Marked = tuple[int, int, Mark]


class MarkMap:
    """The marks on one run's memory. Spans count from the operand's pointer."""

    def __init__(self) -> None:
        self._marked: OrderedDict[int, list[Marked]] = OrderedDict()

    @property
    def allocations(self) -> Iterable[int]:
        return self._marked.keys()

    def over(self, operand: Operand, size: int) -> list[Marked]:
        low, high = operand.offset, operand.offset + size
        return [
            (start - low if start > low else 0, stop - low if stop < high else size, mark)
            for start, stop, mark in self._marked.get(operand.allocation or 0, ())
            if start < high and stop > low
        ]

    def put(self, allocation: int | None, offset: int, spans: Sequence[Span], mark: Mark | None) -> None:
        """With no mark, it clears the spans."""
        if allocation is None or not spans or not (mark or allocation in self._marked):
            return
        new = [(start + offset, stop + offset) for start, stop in spans]
        marked = [(start, stop, mark) for start, stop in new] if mark else []
        low, high = new[0][0], new[-1][1]
        for start, stop, old in self._marked.pop(allocation, ()):
            if stop <= low or start >= high:
                marked.append((start, stop, old))
            elif len(new) > 1 or start < low or stop > high:
                for first, last in new[max(bisect(new, (start,)) - 1, 0) : bisect(new, (stop,))]:
                    if start < first < last:
                        marked.append((start, first, old))
                    if start < last > first:
                        start = last
                if start < stop:
                    marked.append((start, stop, old))
        if marked:
            marked.sort(key=itemgetter(0))
            self._marked[allocation] = _coarser(marked) if len(marked) > _MAX_SPANS else marked
        if len(self._marked) > _MAX_ALLOCATIONS:
            self._marked.popitem(last=False)


class Ledger:
    def __init__(self) -> None:
        self.runs = MarkMap(), MarkMap()

    def over(self, pair: Pair) -> tuple[list[Marked], list[Marked]]:
        size = pair.size
        ours = self.runs[0].over(pair.a, size)
        if pair.fit is Fit.BYTES:
            return ours, self.runs[1].over(pair.b, size)
        return ours, [(0, size, mark) for *_, mark in self.runs[1].over(pair.b, pair.b.size)]

    def shared(self, pair: Pair, marked: tuple[list[Marked], list[Marked]] | None = None) -> list[Marked]:
        """The marks that compare the pair's bytes with each other, where both runs still have them.

        `marked` spares a caller who has just asked `over` a second search.
        """
        ours, theirs = marked or self.over(pair)
        if ours == theirs or pair.fit is not Fit.BYTES:
            return [each for each in ours if each[2].joins(pair)]
        return [
            (*span, mark)
            for start, stop, mark in ours
            if mark.joins(pair)
            for span in common(
                [(start, stop)], [(low, high) for low, high, other in theirs if other.trace is mark.trace]
            )
        ]

    def explaining(self, pair: Pair) -> list[Marked]:
        """Those, and the marks of what is no result or has yet to be compared."""
        others = (each for own in self.over(pair) for each in own)
        return [
            *self.shared(pair),
            *(
                each
                for each in others
                if not each[2].pair or each[2].trace.work or each[2].trace is MEANINGLESS
            ),
        ]

    def lay(
        self,
        pair: Pair,
        spans: Sequence[Span],
        trace: Trace | None,
        writers: tuple[Operand | None, Operand | None] | None = None,
    ) -> None:
        mark = Mark(trace, (pair.a, pair.b), pair, writers) if trace else None
        for marks, operand in zip(self.runs, (pair.a, pair.b), strict=True):
            whole = spans and pair.fit is not Fit.BYTES  # Spans count in A's layout.
            marks.put(operand.allocation, operand.offset, [(0, operand.size)] if whole else spans, mark)

    def lay_alone(self, run: int, operand: Operand, spans: Sequence[Span], trace: Trace) -> None:
        mark = Mark(trace, (None, operand) if run else (operand, None))
        self.runs[run].put(operand.allocation, operand.offset, spans, mark)


def _coarser(marked: list[Marked]) -> list[Marked]:
    """Joins the closest neighbours, alike ones first, under the mark that explains more."""

    def weight(mark: Mark) -> tuple[bool, float]:
        return mark.trace.nature is not Nature.MEANINGLESS, mark.trace.error.worst

    distances = [  # Unlike neighbours count as further apart than any memory is long.
        start - stop + (mark.trace.nature is not other.trace.nature) * (1 << 62)
        for (_, stop, other), (start, _, mark) in pairwise(marked)
    ]
    breaks = np.sort(np.argsort(distances, kind="stable")[-_MAX_SPANS // 4 :]) + 1
    result = []
    for first, end in pairwise([0, *breaks.tolist(), len(marked)]):
        marks = dict.fromkeys(map(itemgetter(2), reversed(marked[first:end])))  # The last wins a tie.
        stronger = max(marks, key=weight)
        # No one pair of operands wrote all of it.
        joined = stronger if len(marks) == 1 else Mark(stronger.trace, stronger.written)
        result.append((marked[first][0], marked[end - 1][1], joined))
    return result
