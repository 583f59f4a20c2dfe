"""Remembers which bytes of a run may differ from the other's, and why."""

from collections import OrderedDict
from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from hiptrace.model.ops import Operand
from hiptrace.model.spans import Span, without

_MAX_ALLOCATIONS = 20_000  # Tensors have no free op, so the least recently written are forgotten.
_MAX_MARKS = 256


class Why(Enum):
    ALONE = auto()  # An op with no partner wrote them.
    APART = auto()  # Partners left them different, and A's were not safe to put in.
    UNSEEN = auto()  # An op that was not captured may have written them.


class Mark(NamedTuple):
    start: int
    stop: int
    why: Why
    pointer: int  # Through which they were written.
    chosen: bool = False  # Whether they come from an op that --repair names.
    blocks: int = 0  # Of an op that was not captured, unless A's is known to have had the same grid.


class Marks:
    """Offsets count from the operand's pointer."""

    def __init__(self) -> None:
        self._marks: OrderedDict[int, list[Mark]] = OrderedDict()

    def over(self, operand: Operand, size: int) -> list[Mark]:
        low, high = operand.offset, operand.offset + size
        return [
            Mark(max(start, low) - low, min(stop, high) - low, why, pointer - low, chosen, blocks)
            for start, stop, why, pointer, chosen, blocks in self._marks.get(operand.allocation or 0, ())
            if start < high and stop > low
        ]

    def put(
        self,
        operand: Operand,
        spans: Sequence[Span],
        why: Why | None,
        *,
        chosen: bool = False,
        blocks: int = 0,
    ) -> None:
        """With no `why`, it clears the spans."""
        allocation, pointer = operand.allocation, operand.offset
        if allocation is None or not spans or not (why or allocation in self._marks):
            return
        new = [(start + pointer, stop + pointer) for start, stop in spans]
        marks = [
            old._replace(start=start, stop=stop)
            for old in self._marks.pop(allocation, ())
            for start, stop in without([(old.start, old.stop)], new)
        ]
        marks += [Mark(*span, why, pointer, chosen, blocks) for span in new] if why else []
        if marks:
            self._marks[allocation] = marks[-_MAX_MARKS:]
        if len(self._marks) > _MAX_ALLOCATIONS:
            self._marks.popitem(last=False)
