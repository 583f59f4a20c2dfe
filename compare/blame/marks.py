"""Remembers why bytes differ between the runs.

Only bytes that differ are ever looked up, so a mark need not be removed when its bytes agree again, and
ops that agree need no bookkeeping at all. Bytes that differ and have no mark are stale.
"""

from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property

from hiptrace.compare.align.sides import Side
from hiptrace.compare.results import OperandResult, OpResult, Status
from hiptrace.compare.values.mismatch import Mismatch
from hiptrace.model.ops import Operand
from hiptrace.model.spans import Span, without

_MAX_ALLOCATIONS = 20_000  # Tensors have no free op, so the least recently written are forgotten.
_MAX_SPANS = 256
_MAX_SOURCES = 8


Link = tuple[int | None, int | None, int]


def link_of(a: Operand, b: Operand) -> Link:
    return a.allocation, b.allocation, b.offset - a.offset


class Taint(IntEnum):
    """In order of how much it explains."""

    STALE = 0
    IGNORED = 1
    UNSURE = 2  # Only digests show it, and it may be stale.
    NOISE = 3
    PENDING = 4  # It is harmless unless it changes what a paired op writes.
    GROWTH = 5
    FAULT = 6


@dataclass(slots=True, eq=False)
class Mark:
    laid_as: Taint
    sources: tuple[OpResult, ...] = ()  # Where the difference began.
    error: float = 0
    max_abs: float = 0
    allowance: float = 0  # The relative error that was forgiven upstream.
    integers: bool = False
    raced: bool = False  # It is unsure because another stream was at work there.
    written: OperandResult | None = None  # The operand through which it was written.
    read_below: frozenset[int] = frozenset()  # The offsets of its writer's const pointers into the same pool.
    alone: OpResult | None = None  # The op that wrote it, if the other run lacks that op.
    link: Link | None = None  # For a write in both runs, how the two places lie to each other.
    # What was last found out about it, with the digests of the operand where that was.
    checked: tuple[tuple[bytes | None, bytes | None], Mismatch | None] | None = None

    @property
    def taint(self) -> Taint:
        promoted = self.laid_as is Taint.PENDING and self.sources[0].status is Status.ORIGIN
        return Taint.FAULT if promoted else self.laid_as


def sources_of(marks: Iterable[Mark]) -> tuple[OpResult, ...]:
    """The sources of the marks that explain most."""
    listed = list(marks)
    if len(listed) == 1:
        return listed[0].sources
    top = max((mark.taint for mark in listed), default=None)
    found = {source: None for mark in listed if mark.taint is top for source in mark.sources}
    return tuple(sorted(found, key=lambda source: source.op.number)[:_MAX_SOURCES])


Marked = tuple[int, int, Mark]


class MarkMap:
    """The marks on one run's memory. Spans count from the operand's pointer."""

    def __init__(self) -> None:
        self._marked: OrderedDict[int, list[Marked]] = OrderedDict()

    def over(self, operand: Operand, size: int) -> list[Marked]:
        low, high = operand.offset, operand.offset + size
        return [
            (max(start, low) - low, min(stop, high) - low, mark)
            for start, stop, mark in self._marked.get(operand.allocation or 0, ())
            if start < high and stop > low
        ]

    def put(self, operand: Operand, spans: list[Span], mark: Mark) -> None:
        if operand.allocation is None or not spans:
            return
        new = [(start + operand.offset, stop + operand.offset) for start, stop in spans]
        marked = [(start, stop, mark) for start, stop in new]
        low, high = new[0][0], new[-1][1]
        for start, stop, old in self._marked.pop(operand.allocation, ()):
            if stop <= low or start >= high:
                marked.append((start, stop, old))
            elif len(new) > 1 or start < low or stop > high:
                marked += [(*span, old) for span in without([(start, stop)], new)]
        marked.sort(key=lambda entry: entry[0])
        self._marked[operand.allocation] = _coarser(marked) if len(marked) > _MAX_SPANS else marked
        if len(self._marked) > _MAX_ALLOCATIONS:
            self._marked.popitem(last=False)


def _coarser(marked: list[Marked]) -> list[Marked]:
    """Joins the closest neighbours, alike ones first, under the mark that explains more."""

    def distance(at: int) -> tuple[bool, int]:
        return marked[at - 1][2].taint is not marked[at][2].taint, marked[at][0] - marked[at - 1][1]

    breaks = set(sorted(range(1, len(marked)), key=distance)[-_MAX_SPANS // 4 :])
    result = marked[:1]
    for at, (start, stop, mark) in enumerate(marked[1:], 1):
        if at in breaks:
            result.append((start, stop, mark))
        else:
            first, _, other = result[-1]
            stronger = max(mark, other, key=lambda mark: (mark.taint, mark.error))
            if mark is not other and stronger.written and stronger.laid_as is not Taint.PENDING:
                stronger = replace(stronger, written=None)  # Its op did not write all of this.
            result[-1] = (first, stop, stronger)
    return result


class MarkedSide(Side):
    """A side, with the marks that blame has put on its memory."""

    @cached_property
    def marks(self) -> MarkMap:
        return MarkMap()


MarkedSides = tuple[MarkedSide, MarkedSide]
