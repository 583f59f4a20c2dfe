"""Finds the launches that were given a table of pointers which digests could not follow."""

from collections.abc import Iterator

import numpy as np

from hiptrace.model.declarations import table_offsets
from hiptrace.model.elements import Array
from hiptrace.model.ops import Role
from hiptrace.model.runs import Capture
from hiptrace.store.reader import Process

_PAGE_OPS = 65536
# Without the plus, SQLite would scan the whole range of operands for each op.
_UNFOLLOWED = """
SELECT number, own.allocation FROM ops
CROSS JOIN sites ON (sites.process, sites.id) = (ops.process, site)
CROSS JOIN operands AS own ON own.process = ops.process AND own.op = +number
WHERE ops.process = ? AND number BETWEEN ? AND ? AND kernel IN ({kernels})
AND (kernel, own.held_at) IN (VALUES {tables}) AND own.parent IS NULL AND own.before = own.after
AND NOT EXISTS (SELECT 1 FROM operands WHERE (process, op, parent) = (own.process, own.op, own.position))
"""
_PINNED = "SELECT id FROM allocations WHERE process = ?1 AND kind IN ('pinned', 'registered')"
_ONLY_UPLOADED = f"""
SELECT allocation FROM operands AS own WHERE process = ?1 AND allocation IN (
    SELECT id FROM allocations WHERE process = ?1 AND born IS NOT NULL AND kind != 'managed'
) GROUP BY allocation HAVING max(role = {Role.DESTINATION:d}) AND NOT max(CASE role
    WHEN {Role.REACHED:d} THEN after IS NULL OR after IS NOT before
    WHEN {Role.DESTINATION:d} THEN EXISTS (
        SELECT 1 FROM operands WHERE (process, op, role) = (own.process, own.op, {Role.SOURCE:d})
        AND allocation IS NOT NULL AND allocation NOT IN ({_PINNED})
    ) ELSE 0
END)
"""


def find_blind_launches(process: Process) -> Array:
    """The numbers of their ops, in order. Each may have read and written any memory unseen.

    Without waiting, the agent sees what a table holds only as the host writes it.
    """
    if process.file.info.capture is not Capture.DIGESTS:
        return np.zeros(0, np.int64)
    ops, allocations = np.concatenate([np.zeros((0, 2), np.int64), *_tables_without_targets(process)]).T
    # One that the host filled may hold only nulls, or pointers that are operands anyway.
    seen = process.file.fetch(f"{_PINNED} UNION {_ONLY_UPLOADED}", (process.id,)) if len(ops) else []
    return np.unique(ops[~np.isin(allocations, seen)])


def _tables_without_targets(process: Process) -> Iterator[Array]:
    """Rows of op and allocation. A launch that changes a table is taken to be building it."""
    with process.file.checked():
        tables = [(number, at) for number, kernel in process.kernels.items() for at in table_offsets(kernel)]
        query = _UNFOLLOWED.format(
            kernels=", ".join(f"{number:d}" for number in dict(tables)),
            tables=", ".join(f"({number:d}, {at:d})" for number, at in tables),
        )
        for first in range(process.first_op, process.last_op + 1, _PAGE_OPS) if tables else ():
            rows = process.file.fetch(query, (process.id, first, first + _PAGE_OPS - 1))
            yield np.array(rows, np.int64).reshape(-1, 2)
