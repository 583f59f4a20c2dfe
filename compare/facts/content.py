"""Walks an operand's bytes a block at a time, so that its size does not matter."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hiptrace.compare.values.comparer import BLOCK_BYTES, unequal
from hiptrace.model import spans
from hiptrace.model.ops import Op, Operand
from hiptrace.model.spans import Span
from hiptrace.store.snapshots import Snapshot


class ChangedElements(NamedTuple):
    total: int
    first: int | None  # Its index.


class Change(NamedTuple):
    """One operand's values before and after an op."""

    before: Snapshot
    after: Snapshot

    def spans(self, stop: int, unit: int = 1) -> Iterator[Span]:
        """Blocks of whole elements that cover every changed chunk. No others are read."""
        return spans.blocks(self.before.unlike(self.after, 0, stop), unit, BLOCK_BYTES, stop)

    def elements(self, start: int, stop: int, unit: int) -> ChangedElements:
        """Among those of `unit` bytes between these offsets."""
        count, first = 0, None
        for low, high in self.spans(stop, unit):
            if high > (low := max(low, start)):
                changed = unequal(self.before.read(low, high), self.after.read(low, high), unit)
                if first is None and changed.any():
                    first = low // unit + int(changed.argmax())
                count += int(np.count_nonzero(changed))
        return ChangedElements(count, first)


def blocks(size: int, unit: int = 1) -> Iterator[Span]:
    return spans.blocks([(0, size)], unit, BLOCK_BYTES, size)


def own_size(operand: Operand, others: list[Operand]) -> int:
    """Its size up to the nearest of `others` above it. In a pool, an operand runs on over its neighbours."""
    pool = (other for other in others if other.allocation == operand.allocation is not None)
    return min(
        [operand.size, *(other.offset - operand.offset for other in pool if other.offset > operand.offset)]
    )


def changed_operands(op: Op) -> list[Operand]:
    return [each for each in op.operands if each.before and each.after and each.before != each.after]
