"""Tells whether a NaN behind a launch's pointer lies in its own array, or further on in a pool."""

import math
from bisect import bisect_right
from collections import OrderedDict, defaultdict
from enum import IntEnum, auto
from functools import cached_property
from itertools import combinations

from hiptrace.compare.check.census import Census
from hiptrace.compare.check.lengths import counts_of, is_product
from hiptrace.compare.facts.content import own_size
from hiptrace.compare.facts.typed_process import TypedProcess
from hiptrace.model.ops import Op, Operand
from hiptrace.store.queries.streams import inner_pointers

_ALLOCATIONS, _UPLOADS = 4096, 1024  # Limits on memory. The second is for each allocation.


class Owner(IntEnum):
    NEIGHBOUR = auto()
    UNKNOWN = auto()
    LAUNCH = auto()


class Neighbours:
    """An array may begin wherever some launch's pointer or an upload does. But so may a slice of one."""

    def __init__(self, source: TypedProcess) -> None:
        self._source = source
        self._uploads: OrderedDict[int | None, set[int]] = OrderedDict()  # Offsets past the start.

    def add_upload(self, dst: Operand) -> None:
        if dst.offset and len(offsets := self._uploads.setdefault(dst.allocation, set())) < _UPLOADS:
            offsets.add(dst.offset)
        if len(self._uploads) > _ALLOCATIONS:
            self._uploads.popitem(last=False)

    def owner(self, op: Op, given: Census, index: int | None) -> Owner:
        """Of the element `index` of what the launch was given. A sketch tells no index."""
        region, operand = given.region, given.region.operand
        if region.is_tensor or not given.typed:
            return Owner.LAUNCH
        pointers = self._pointers.get(operand.allocation, [])
        below = bisect_right(pointers, operand.offset)
        starts = {*pointers[max(below - 1, 0) : below + 1], *self._uploads.get(operand.allocation, ())}
        if not starts:
            return Owner.LAUNCH
        unit = given.typed.element.size
        above = (start - operand.offset for start in starts if start > operand.offset)
        length, room = min([region.size, *above]) // unit, region.size // unit
        if index is None:
            return Owner.UNKNOWN if length < room else Owner.LAUNCH
        counts = {count for count in counts_of(self._source, op) if count <= room}
        threads = math.prod(op.site.grid) * math.prod(op.site.block)
        products = (x * y for x, y in combinations([threads, *counts], 2) if x * y <= room)
        stated = max(counts, default=0)
        farthest = max([stated, threads, *products])
        if index < (stated if index >= length else farthest):
            return Owner.LAUNCH
        # A thread may take a whole column: through all the memory, or of a length that is compiled in.
        if not stated or is_product(room, counts - {0}):
            return Owner.UNKNOWN
        # Two things must agree: the launch's own size, and where its array ends or its writes do.
        ends_before = (
            2 * farthest > length if index >= length else self._writes_below(op, operand, index * unit)
        )
        return Owner.NEIGHBOUR if index >= farthest and ends_before else Owner.UNKNOWN

    def _writes_below(self, op: Op, operand: Operand, offset: int) -> bool:
        change, size = self._source.change(operand), own_size(operand, op.operands)
        return bool(
            change and change.elements(0, offset, 1).total and not change.elements(offset, size, 1).total
        )

    @cached_property
    def _pointers(self) -> dict[int | None, list[int]]:
        offsets: dict[int | None, set[int]] = defaultdict(set)
        for allocation, offset, _ in inner_pointers(self._source.process).tolist():
            offsets[allocation].add(offset)
        return {allocation: sorted(each) for allocation, each in offsets.items()}
