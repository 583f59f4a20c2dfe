"""Whether work came from more than one queue: another stream, thread or device, or a branch of a graph."""

import sqlalchemy as sql

from hiptrace.model.ops import OpKind
from hiptrace.store.queries.terms import SITE_OF_OP, op_of
from hiptrace.store.reader import Process
from hiptrace.store.schema import operands, ops, sites

_IN_A_STREAM = sites.c.kind.in_([OpKind.LAUNCH, OpKind.COPY, OpKind.MEMSET, OpKind.SYNC])
_SEVERAL_QUEUES = sql.or_(
    *(
        sql.func.min(column) != sql.func.max(column)
        for column in (sites.c.stream, sites.c.thread, sites.c.device)
    )
)


def may_overlap(process: Process) -> bool:
    """False if every op was in one queue. It reads only the sites, so it is quick."""
    graphs = sql.func.max(sites.c.call.like("%GraphLaunch%"))
    query = sql.select(_SEVERAL_QUEUES | graphs).where(sites.c.process == process.id, _IN_A_STREAM)
    return bool(process.file.select(query)[0][0])


def shared_allocations(process: Process) -> list[int]:
    """Those that ops of several queues reached."""
    query = (
        sql.select(operands.c.allocation)
        .select_from(operands.join(ops, op_of(operands)).join(sites, SITE_OF_OP))
        .where(sites.c.process == process.id, _IN_A_STREAM, operands.c.allocation.is_not(None))
        .group_by(operands.c.allocation)
        .having(_SEVERAL_QUEUES | sql.func.max(ops.c.detail.like('%"branch"%')))
    )
    return [allocation for (allocation,) in process.file.select(query)]
