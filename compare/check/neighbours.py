"""Tells whether a NaN behind a launch's pointer may lie past its own array, further on in a pool."""

import math
from bisect import bisect_right
from collections import OrderedDict, defaultdict
from functools import cached_property
from itertools import combinations

from hiptrace.compare.check.census import Census
from hiptrace.compare.check.lengths import counts_of
from hiptrace.compare.facts.typed_process import TypedProcess
from hiptrace.model.ops import Op, Operand
from hiptrace.store.queries.streams import inner_pointers

_ALLOCATIONS, _UPLOADS = 4096, 1024  # Limits on memory. The second is for each allocation.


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

    def may_hold(self, op: Op, given: Census, index: int | None) -> bool:
        """The element `index` of what the launch was given. A sketch tells no index.

        It is never sure, since a thread may take a whole column, of a length that is compiled in.
        """
        region, operand = given.region, given.region.operand
        if region.is_tensor or not given.typed:
            return False
        pointers = self._pointers.get(operand.allocation, [])
        below = bisect_right(pointers, operand.offset)
        starts = {*pointers[max(below - 1, 0) : below + 1], *self._uploads.get(operand.allocation, ())}
        if not starts:
            return False
        unit = given.typed.element.size
        above = (start - operand.offset for start in starts if start > operand.offset)
        length, room = min([region.size, *above]) // unit, region.size // unit
        if index is None:
            return length < room
        counts = {count for count in counts_of(self._source, op) if count <= room}
        threads = math.prod(op.site.grid) * math.prod(op.site.block)
        products = (x * y for x, y in combinations([threads, *counts], 2) if x * y <= room)
        stated = max(counts, default=0)
        return index >= (stated if index >= length else max([stated, threads, *products]))

    @cached_property
    def _pointers(self) -> dict[int | None, list[int]]:
        offsets: dict[int | None, set[int]] = defaultdict(set)
        for allocation, offset, _ in inner_pointers(self._source.process).tolist():
            offsets[allocation].add(offset)
        return {allocation: sorted(each) for allocation, each in offsets.items()}
