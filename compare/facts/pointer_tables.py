"""Finds the launches that were given a table of pointers which digests could not follow.

Without waiting, the agent sees what a table holds only as the host writes it.
"""

import json
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from enum import IntEnum
from itertools import groupby
from typing import NamedTuple

import numpy as np

from hiptrace.model.declarations import table_offsets
from hiptrace.model.elements import Array
from hiptrace.model.ops import Allocation, MemoryKind, Role
from hiptrace.model.rows import Row
from hiptrace.model.runs import Capture
from hiptrace.store.reader import Process

_PAGE_OPS = 16384
_OPERANDS = """
FROM operands AS own CROSS JOIN ops ON (ops.process, number) = (own.process, own.op)
CROSS JOIN sites ON (sites.process, sites.id) = (ops.process, site)
WHERE own.process = ?1 AND own.op BETWEEN ?2 AND ?3
"""
_IS_TABLE = "(own.parent IS NULL AND own.before IS NOT NULL AND (kernel, own.held_at) IN (VALUES {}))"
_PLACES = f"SELECT DISTINCT allocation, offset {_OPERANDS} AND {_IS_TABLE}"
_USES = f"""
SELECT op, allocation, offset, size, role, before != after, {_IS_TABLE},
    EXISTS (SELECT 1 FROM operands WHERE (process, op, parent) = (?1, own.op, own.position)),
    EXISTS (
        SELECT 1 FROM operands LEFT JOIN allocations AS block ON (block.process, block.id) = (?1, allocation)
        WHERE (operands.process, op, role) = (?1, own.op, {Role.SOURCE:d})
        AND (operands.size != own.size OR block.kind NOT IN ('pinned', 'registered'))
    )
{_OPERANDS} AND allocation IN (SELECT value FROM json_each(?4)) ORDER BY op
"""


class _Use(NamedTuple):
    """An operand in an allocation that holds a table."""

    op: int
    allocation: int
    offset: int
    size: int
    role: int
    changed: bool | None  # None unless it was captured before and after.
    is_table: bool
    followed: bool  # Whether it led to other operands.
    copied_unseen: bool  # Whether its op copies from device memory, or at another pitch.


class _State(IntEnum):
    FRESH = 0
    SEEN = 1  # The host filled it, though perhaps only with nulls, or pointers that are operands anyway.
    DOUBTFUL = 2  # Unless it was followed.
    BUILT = 3  # A kernel changed it, so whatever was followed is out of date.


class _Tables:
    """Those in one allocation."""

    def __init__(self, allocation: Allocation, offsets: set[int]) -> None:
        self._offsets, self._managed = sorted(offsets), allocation.kind is MemoryKind.MANAGED
        start = _State.DOUBTFUL if allocation.born is None else _State.FRESH
        self._states = np.full(len(offsets), _State.SEEN if allocation.kind.host_visible else start)

    def hides_from(self, use: _Use, *, waited: bool) -> bool:
        state = int(self._states[bisect_left(self._offsets, use.offset)])
        if use.followed:
            return state == _State.BUILT and not waited
        building = state == _State.FRESH and use.changed
        return self._managed or not (state == _State.SEEN or building)

    def take_in(self, uses: list[_Use]) -> None:
        """They belong to one op, whose changes are put down to the highest pointer that shows them."""
        writer = max((use.offset for use in uses if use.changed and use.role == Role.REACHED), default=None)
        for use in uses:
            low, high = (bisect_left(self._offsets, at) for at in (use.offset, use.offset + use.size))
            states = self._states[low:high]
            if use.role == Role.DESTINATION:
                states[:] = _State.DOUBTFUL if use.copied_unseen else _State.SEEN
            elif use.role == Role.REACHED and use.changed != 0 and low < high:
                states.clip(_State.DOUBTFUL, out=states)
                if use.offset == writer == self._offsets[low]:
                    states[0] = _State.BUILT


def find_blind_launches(process: Process) -> Array:
    """The numbers of their ops, in order. Each may have read and written any memory unseen."""
    with process.file.checked():
        return np.fromiter(_blind_launches(process), np.int64)


def _blind_launches(process: Process) -> Iterator[int]:
    kernels = process.kernels.items() if process.file.info.capture is Capture.DIGESTS else ()
    declared = ", ".join(f"({key:d}, {at:d})" for key, kernel in kernels for at in table_offsets(kernel))
    if not declared:
        return
    offsets = defaultdict(set)
    for allocation, offset in _pages(process, _PLACES.format(declared)):
        offsets[allocation].add(offset)
    tables = {key: _Tables(process.allocation(key), places) for key, places in offsets.items()}
    waited = process.digests_on_host
    rows = _pages(process, _USES.format(declared), json.dumps(list(tables)))
    for op, group in groupby(map(_Use._make, rows), lambda use: use.op):
        uses = sorted(group, key=lambda use: use.allocation)
        if any(use.is_table and tables[use.allocation].hides_from(use, waited=waited) for use in uses):
            yield op
        for allocation, own in groupby(uses, lambda use: use.allocation):
            tables[allocation].take_in(list(own))


def _pages(process: Process, query: str, *more: str) -> Iterator[Row]:
    for first in range(process.first_op, process.last_op + 1, _PAGE_OPS):
        yield from process.file.fetch(query, (process.id, first, first + _PAGE_OPS - 1, *more))
