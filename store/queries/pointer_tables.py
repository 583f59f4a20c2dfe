"""The memory that holds pointers, and the ops that used it."""

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import sqlalchemy as sql

from hiptrace.model.ops import MemoryKind, Role
from hiptrace.store.queries.terms import SITE_OF_OP, op_of, pages_by_op
from hiptrace.store.reader import Process
from hiptrace.store.schema import allocations, operands, ops, sites
from hiptrace.store.statements import FIRST, LAST, PROCESS, Condition, OrderedJoin, compiled, given

_own = operands.alias("own")
_WITH_SITES = OrderedJoin(OrderedJoin(_own, ops, op_of(_own)), sites, SITE_OF_OP)
_IN_RANGE = sql.and_(_own.c.process == PROCESS, _own.c.op.between(FIRST, LAST))


class TableParameter(NamedTuple):
    """A parameter that a kernel declares as a pointer to pointers."""

    kernel: int  # A key of `Process.kernels`.
    held_at: int  # Its offset in the arguments.


class TableUse(NamedTuple):
    """An operand in an allocation that holds a pointer table."""

    op: int
    allocation: int
    offset: int
    size: int
    role: int
    changed: bool | None  # None unless it was captured before and after.
    is_table: bool
    followed: bool  # Whether it led to other operands.
    copied_unseen: bool  # Whether its op copies from device memory, or at another pitch.


def pointer_holders(process: Process) -> set[int]:
    """The allocations in which the agent found pointers."""
    held, holder = operands.alias("held").c, operands.alias("holder").c
    query = (
        sql.select(holder.allocation).distinct().where(held.process == process.id, held.parent.is_not(None))
    )
    query = query.where(holder.process == held.process, holder.op == held.op, holder.position == held.parent)
    return {allocation for (allocation,) in process.file.select(query)}


def table_places(process: Process, parameters: Sequence[TableParameter]) -> Iterator[tuple[int, int]]:
    """Each allocation and offset that a launch got for one of these parameters. Some come more than once."""
    query = sql.select(_own.c.allocation, _own.c.offset).distinct().select_from(_WITH_SITES)
    return chain.from_iterable(pages_by_op(process, compiled(query.where(_IN_RANGE, _is_table(parameters)))))


def table_uses(
    process: Process, parameters: Sequence[TableParameter], holders: Iterable[int]
) -> Iterator[TableUse]:
    """Every operand in the allocations `holders`, in the order of the ops."""
    other, block = operands.c, allocations.c
    same_op = sql.and_(other.process == PROCESS, other.op == _own.c.op)
    followed = sql.exists().where(same_op, other.parent == _own.c.position)
    # Pageable memory has no allocation. Its kind is NULL, for which this is not true either.
    on_device = block.kind.not_in([MemoryKind.PINNED, MemoryKind.REGISTERED])
    copied_unseen = (
        sql.exists()
        .select_from(
            operands.outerjoin(allocations, (block.process == PROCESS) & (block.id == other.allocation))
        )
        .where(same_op, other.role == Role.SOURCE, (other.size != _own.c.size) | on_device)
    )
    listed = sql.func.json_each(given("holders")).table_valued("value")
    query = (
        sql.select(_own.c.op, _own.c.allocation, _own.c.offset, _own.c.size, _own.c.role)
        .add_columns(_own.c.before != _own.c.after, _is_table(parameters), followed, copied_unseen)
        .select_from(_WITH_SITES)
        .where(_IN_RANGE, _own.c.allocation.in_(sql.select(listed.c.value)))
        .order_by(_own.c.op)
    )
    pages = pages_by_op(process, compiled(query), holders=json.dumps(list(holders)))
    return map(TableUse._make, chain.from_iterable(pages))


def _is_table(parameters: Sequence[TableParameter]) -> Condition:
    declared = sql.tuple_(sites.c.kernel, _own.c.held_at).in_(parameters)
    return sql.and_(_own.c.parent.is_(None), _own.c.before.is_not(None), declared)
