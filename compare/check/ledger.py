"""Remembers which bytes of each allocation have been written since it was made."""

from bisect import bisect_left, bisect_right
from collections import OrderedDict
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hiptrace.compare.facts.typed_process import TypedProcess
from hiptrace.model.elements import Array
from hiptrace.model.ops import MPI_RECEIVE, Gap, MemoryKind, Op, Operand, OpKind, Role
from hiptrace.model.spans import Span
from hiptrace.model.tensors import Use

# Limits on memory. Past any of them, more bytes count as written.
_ALLOCATIONS = 65536
_SPANS = 256  # For each allocation, as is the next.
_SIGHTS = 8


class _Sight(NamedTuple):
    """Part of an allocation as an op first saw it. Bytes that still look the same count as unwritten."""

    offset: int
    size: int
    digest: bytes


@dataclass(slots=True)
class _History:
    born: int  # How many ops came before the allocation.
    set_spans: list[Span] = field(default_factory=list)  # Written by copies and memsets. Sorted and disjoint.
    changed_from: int | None = None  # The lowest pointer through which a kernel changed anything.
    # An operand starts at its pointer, so each lower pointer shows new bytes and adds a sight.
    sights: list[_Sight] = field(default_factory=list)


class Ledger:
    """Tells garbage from data. In doubt, as after an op that was not captured, bytes count as written."""

    def __init__(self, source: TypedProcess) -> None:
        self._process, self._snapshots = source.process, source.snapshots
        self._histories: OrderedDict[int, _History | None] = OrderedDict()
        self._forgotten = 0  # Allocations up to this id may have been dropped from the histories.
        self._last_gap = 0  # The last op that was not fully captured, and so may have written anything.

    def arrive(self, op: Op) -> None:
        """Notes what `op` found in memory. Call it before asking about the op's operands."""
        for operand in op.operands:
            history = self._history(operand, create=True)
            if history is None:
                continue
            if operand.outside:
                history.changed_from = 0
            seen = operand.after if operand.role == Role.SUBJECT else operand.outside or operand.before
            sights = history.sights
            lower = not sights or (operand.offset < sights[-1].offset and len(sights) < _SIGHTS)
            if seen and lower and operand.role in (Role.REACHED, Role.SUBJECT):
                sights.append(_Sight(operand.offset, operand.size, seen))

    def leave(self, op: Op) -> None:
        """Notes what `op` wrote. Call it after the questions, which are about memory before the op."""
        if is_unseen(op):
            self._last_gap = op.number
        for operand in op.operands:
            history = self._history(operand)
            if op.site.kind is OpKind.FREE:
                self._histories.pop(operand.allocation or 0, None)
            elif (
                history
                and (operand.role == Role.DESTINATION or operand.path == MPI_RECEIVE)
                and not op.status
            ):
                _insert(history.set_spans, operand.offset, operand.offset + operand.size)
            elif history and operand.role == Role.REACHED and _is_written(operand):
                lowest = history.changed_from
                history.changed_from = operand.offset if lowest is None else min(lowest, operand.offset)

    def never_written(self, operand: Operand) -> bool:
        history, stop = self._history(operand), operand.offset + operand.size
        if history is None or (history.changed_from is not None and history.changed_from < stop):
            return False
        return not any(low < stop and operand.offset < high for low, high in history.set_spans)

    def stale(self, operand: Operand, start: int, data: Array, unit: int) -> Array:
        """A mask of the elements of `data`, read at `start`, that are as they were when allocated."""
        history, stale = self._history(operand), np.zeros(len(data), bool)
        if history:
            low, high = operand.offset + start, operand.offset + start + len(data)
            for offset, size, digest in reversed(history.sights):  # Where they overlap, the earliest wins.
                first, stop = max(low, offset), min(high, offset + size)
                if first < stop and (sight := self._snapshots.get(digest, size)):
                    part = slice(first - low, stop - low)
                    stale[part] = sight.read(first - offset, stop - offset) == data[part]
            for first, stop in history.set_spans:
                stale[max(first - low, 0) : max(stop - low, 0)] = False
        return np.asarray(stale.reshape(-1, unit).all(axis=1))

    def _history(self, operand: Operand, *, create: bool = False) -> _History | None:
        """None where every byte counts as written, as in an allocation older than the last gap."""
        key = operand.allocation
        if key is None:
            return None
        if create and key not in self._histories:
            allocation = self._process.allocation(key)
            # These kinds begin with real data. And the host can write host-visible memory without an op,
            # which shows only if its contents were captured when it was allocated.
            filled = allocation.kind in (MemoryKind.REGISTERED, MemoryKind.SYMBOL, MemoryKind.IMPORTED) or (
                allocation.kind.host_visible and not (operand.role == Role.SUBJECT and operand.after)
            )
            if filled or allocation.born is None or key <= self._forgotten:
                self._histories[key] = None
            else:
                self._histories[key] = _History(
                    allocation.born, changed_from=0 if allocation.kind.host_visible else None
                )
            if len(self._histories) > _ALLOCATIONS:  # Tensors have no op that frees them.
                self._forgotten = max(self._forgotten, self._histories.popitem(last=False)[0])
        history = self._histories.get(key)
        return history if history and history.born >= self._last_gap else None


def is_unseen(op: Op) -> bool:
    """Whether it may have written what its digests do not show."""
    if not op.gaps or op.site.kind in (OpKind.ALLOCATE, OpKind.FREE, OpKind.SYNC):
        return False
    return bool(op.gaps & ~(Gap.SIZE_LIMIT | Gap.DEFERRED))


def _is_written(operand: Operand) -> bool:
    """An operator's output is, even if garbage happened to equal the result and no byte changed."""
    declared = operand.view is not None and operand.view.use in (Use.OUTPUT, Use.IN_PLACE)
    return declared or operand.before != operand.after


def _insert(spans: list[Span], start: int, stop: int) -> None:
    """Adds a span, merging those that it touches. A full list collapses into one span over them all."""
    first = bisect_left(spans, start, key=lambda span: span[1])
    last = bisect_right(spans, stop, key=lambda span: span[0])
    if len(spans) >= _SPANS:
        first, last = 0, len(spans)
    merged = [*spans[first:last], (start, stop)]
    spans[first:last] = [(min(span[0] for span in merged), max(span[1] for span in merged))]
