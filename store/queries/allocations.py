"""Where allocations lay, and when the host wrote them without any op."""

import numpy as np
import sqlalchemy as sql

from hiptrace.model.elements import Array
from hiptrace.model.ops import MemoryKind, Role
from hiptrace.store.queries.terms import pages_by_key
from hiptrace.store.reader import Process
from hiptrace.store.schema import allocations, operands
from hiptrace.store.statements import LAST, PROCESS, compiled

_a, _c = allocations.c, operands.c
_EXTENTS = compiled(
    sql.select(_a.id, _a.address, _a.address + _a.size, sql.func.ifnull(_a.born, -1))
    .where(_a.process == PROCESS, _a.id > LAST)
    .order_by(_a.id)
    .limit(16384)
)
_SHARED_KINDS = [kind for kind in MemoryKind if kind.host_visible or kind is MemoryKind.IMPORTED]
_SHARED = compiled(sql.select(_a.id).where(_a.process == PROCESS, _a.kind.in_(_SHARED_KINDS)))


def extents(process: Process) -> Array:
    """A row for each allocation: id, first address, address past its end, and `born` or else -1."""
    with process.file.checked():
        pages = [np.array(rows, np.int64) for rows in pages_by_key(process, _EXTENTS)]
    return np.concatenate([np.zeros((0, 4), np.int64), *pages])


def host_visible(process: Process) -> list[int]:
    """The allocations that the host can read and write without any op."""
    return [allocation for (allocation,) in process.file.select(_host_visible(process))]


def shared(process: Process) -> list[int]:
    """The allocations that the host or another process can write without any op of this one."""
    return [allocation for (allocation,) in process.file.fetch(_SHARED, {"process": process.id})]


def first_refill(process: Process) -> int | None:
    """The first op to find that the host had rewritten memory which an earlier op could read."""
    visible = _host_visible(process)
    if not process.file.select(visible.limit(1)):  # Spares most runs a scan of their operands.
        return None
    as_left = sql.func.lag(sql.func.ifnull(_c.after, _c.before))
    seen = (
        sql.select(
            _c.op,
            _c.before,
            _c.outside,
            sql.func.min(_c.op).over(partition_by=_c.allocation).label("first_use"),
            as_left.over(partition_by=(_c.allocation, _c.offset, _c.size), order_by=_c.op).label("as_left"),
            sql.func.max(_c.role == Role.DESTINATION).over(partition_by=_c.allocation).label("copied_to"),
        )
        .where(_c.process == process.id, _c.role != Role.SUBJECT, _c.allocation.in_(visible))
        .subquery()
        .c
    )
    # Other content than the same region last had proves a host write only if no copy could have made it.
    rewritten = seen.outside.is_not(None) | ((seen.before != seen.as_left) & ~seen.copied_to)
    query = sql.select(sql.func.min(seen.op)).where(seen.op > seen.first_use, rewritten)
    number: int | None = process.file.select(query)[0][0]
    return number


def count_outside_writes(process: Process) -> int:
    query = sql.select(sql.func.count()).where(_c.process == process.id, _c.outside.is_not(None))
    return int(process.file.select(query)[0][0])


def _host_visible(process: Process) -> sql.Select[int]:
    kinds = [kind for kind in MemoryKind if kind.host_visible]
    return sql.select(_a.id).where(_a.process == process.id, _a.kind.in_(kinds))
