"""Where allocations lay, and when the host wrote them without any op."""

import numpy as np
import sqlalchemy as sql

from hiptrace.model.elements import Array
from hiptrace.model.ops import LEAST_POOL_BYTES, MemoryKind, Role
from hiptrace.store.queries.terms import pages_by_key
from hiptrace.store.reader import Process
from hiptrace.store.schema import allocations, operands
from hiptrace.store.statements import LAST, PROCESS, Condition, compiled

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


def changing_on_host(process: Process) -> list[int]:
    """Of those, the ones with a region that an op found other than some op left it."""
    left, least, most = sql.func.ifnull(_c.after, _c.before), sql.func.min, sql.func.max
    query = (
        sql.select(_c.allocation)
        .where(_c.process == process.id, _c.role != Role.SUBJECT, _c.allocation.in_(_host_visible(process)))
        .group_by(_c.allocation, _c.offset, _c.size)
        .having((least(left) != most(_c.before)) | (most(left) != least(_c.before)))
    )
    return [allocation for (allocation,) in process.file.select(query.distinct())]


def _host_visible(process: Process) -> sql.Select[int]:
    kinds = [kind for kind in MemoryKind if kind.host_visible]
    return sql.select(_a.id).where(_a.process == process.id, _a.kind.in_(kinds))


def shared(process: Process) -> list[int]:
    """The allocations that the host or another process can write without any op of this one."""
    return [allocation for (allocation,) in process.file.fetch(_SHARED, {"process": process.id})]


def count_outside_writes(process: Process) -> int:
    query = sql.select(sql.func.count()).where(_c.process == process.id, sql.func.length(_c.outside) > 0)
    return int(process.file.select(query)[0][0])


def exposed(process: Process) -> list[int]:
    """The shared allocations, the symbols, the pools, and those that are older than the recording."""
    open_kinds = [*_SHARED_KINDS, MemoryKind.SYMBOL]
    is_pool = (_a.size >= LEAST_POOL_BYTES) & (_a.kind != MemoryKind.TENSOR)
    return _ids(process, _a.kind.in_(open_kinds) | is_pool | _a.born.is_(None))


def scratch(process: Process) -> list[int]:
    return _ids(process, _a.scratch != 0)


def _ids(process: Process, condition: Condition) -> list[int]:
    return [
        each for (each,) in process.file.select(sql.select(_a.id).where(_a.process == process.id, condition))
    ]
