"""Finds the launches that were given a table of pointers which digests could not follow.

Under `--capture digests`, and past `--max-size`, the agent never reads device memory. It learns what a table
holds only as the host uploads it, so one that a kernel builds or changes hides its targets.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from enum import IntEnum
from itertools import groupby

import numpy as np

from hiptrace.model.declarations import table_offsets
from hiptrace.model.elements import Array
from hiptrace.model.ops import Allocation, MemoryKind, Role
from hiptrace.store.queries.pointer_tables import TableParameter, TableUse, table_places, table_uses
from hiptrace.store.reader import Process


class _State(IntEnum):
    FRESH = 0  # Nothing has written it.
    SEEN = 1  # The host filled it, though perhaps only with nulls, or pointers that are operands anyway.
    DOUBTFUL = 2  # Something unseen may have filled it. That is a gap unless the agent found pointers in it.
    BUILT = 3  # A kernel changed it, so whatever was followed is out of date.


class _PointerTables:
    """What the agent can know of the pointer tables at these offsets of one allocation, op by op."""

    def __init__(self, allocation: Allocation, offsets: set[int]) -> None:
        self._offsets, self._managed = sorted(offsets), allocation.kind is MemoryKind.MANAGED
        start = _State.DOUBTFUL if allocation.born is None else _State.FRESH
        self._states = np.full(len(offsets), _State.SEEN if allocation.kind.host_visible else start)

    def hides_from(self, use: TableUse, *, waited: bool) -> bool:
        """Whether a launch that takes this table may reach memory that is not among its operands."""
        state = int(self._states[bisect_left(self._offsets, use.offset)])
        if use.followed:
            return state == _State.BUILT and not waited
        building = state == _State.FRESH and use.changed
        return self._managed or not (state == _State.SEEN or building)

    def take_in(self, uses: list[TableUse], *, has_values: bool) -> None:
        """Takes in the uses of one op.

        An operand runs to the end of its allocation, so a change is put down to the highest pointer that
        shows it.
        """
        writer = max((use.offset for use in uses if use.changed and use.role == Role.REACHED), default=None)
        for use in uses:
            low, high = (bisect_left(self._offsets, at) for at in (use.offset, use.offset + use.size))
            states = self._states[low:high]
            if has_values and use.changed:  # The agent has read what the op left.
                states[:] = _State.SEEN
            elif use.role == Role.DESTINATION:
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
    first = process.digests_from or 0
    kernels = process.kernels.items() if first else ()
    declared = [TableParameter(key, at) for key, kernel in kernels for at in table_offsets(kernel)]
    if not declared:
        return
    offsets = defaultdict(set)
    for allocation, offset in table_places(process, declared):
        offsets[allocation].add(offset)
    tables = {key: _PointerTables(process.allocation(key), places) for key, places in offsets.items()}
    waited = process.digests_on_host
    for op, group in groupby(table_uses(process, declared, tables), lambda use: use.op):
        uses = sorted(group, key=lambda use: use.allocation)
        has_values = op < first
        if not has_values and any(
            use.is_table and tables[use.allocation].hides_from(use, waited=waited) for use in uses
        ):
            yield op
        for allocation, own in groupby(uses, lambda use: use.allocation):
            tables[allocation].take_in(list(own), has_values=has_values)
