"""Which ops reached which memory. Operands have no index but their op, so a query reads a range of ops."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import sqlalchemy as sql
from sqlalchemy.schema import CreateTable

from hiptrace.model.ops import LEAST_POOL_BYTES, MemoryKind, Op, Operand, Role
from hiptrace.model.spans import Span
from hiptrace.store.queries.terms import WRITABLE, op_of, pages_by_op
from hiptrace.store.reader import Process
from hiptrace.store.schema import ALLOCATION_USES, allocations, operands, ops
from hiptrace.store.statements import FIRST, LAST, PROCESS, Condition, compiled, given

ANY_OFFSET = range(1 << 62)

_c = operands.c
_IN_ALLOCATION = sql.and_(_c.process == PROCESS, _c.allocation == given("allocation"))
_IN_RANGE = _c.op.between(FIRST, LAST)
_UNCAPTURED_WRITE = sql.and_(_c.after.is_(None), WRITABLE)


def _any(*conditions: Condition) -> str:
    return compiled(sql.select(_c.op).where(*conditions).limit(1))


_first_op = sql.func.min(_c.op).label("first_op")
# In SQLite, a column beside a lone min() comes from the row that has the minimum.
_FIRST_VIEWS = (
    sql.select(
        _first_op, _c.role, _c.offset, _c.size, sql.case((_c.role == Role.SUBJECT, _c.after), else_=_c.before)
    )
    .where(_IN_ALLOCATION)
    .group_by(_c.role, _c.offset, _c.size)
    .order_by(_first_op)
)
_use = ALLOCATION_USES.c
_USERS = sql.select(_use.op).where(
    _use.process == PROCESS, _use.allocation == given("allocation"), _use.op.between(FIRST, LAST)
)
_SCANNED_VIEWS, _INDEXED_VIEWS = (
    compiled(_FIRST_VIEWS.where(each)) for each in (_IN_RANGE, _c.op.in_(_USERS))
)
_SCANS_PER_INDEX = 16  # Making the index costs about as much as so many passes over the operands.
_REACHED_BELOW = _any(_IN_ALLOCATION, _c.op <= LAST, _c.offset < given("offset"), _c.role == Role.REACHED)
_HAS_UNCAPTURED_WRITE = _any(_IN_ALLOCATION, _IN_RANGE, _UNCAPTURED_WRITE)
_LAST_TO_COVER = compiled(
    sql.select(_c.op)
    .where(_IN_ALLOCATION, WRITABLE, given("offset").between(_c.offset, _c.offset + _c.size - 1))
    .order_by(_c.op.desc())
    .limit(1)
)
_USES = (
    sql.select(_c.op, _c.position)
    .where(_IN_ALLOCATION, _IN_RANGE, _c.offset.between(given("lowest"), given("highest")))
    .where(_c.role < Role.SUBJECT)
    .limit(given("most"))
)
_EARLIEST_USES, _LATEST_USES = compiled(_USES.order_by(_c.op)), compiled(_USES.order_by(_c.op.desc()))
_WRITTEN_DIGESTS = compiled(
    sql.select(_c.after)
    .distinct()
    .where(_c.process == PROCESS, _IN_RANGE, _c.after.is_distinct_from(_c.before))
)
_EXAMPLES = compiled(
    sql.select(ops.c.site, _c.path, _c.view, sql.func.min(_c.op))
    .group_by(ops.c.site, _c.path, _c.view)
    .join_from(operands, ops, op_of(operands))
    .where(_c.process == PROCESS, _IN_RANGE)
)


class FirstView(NamedTuple):
    """A region of an allocation, as the first op to have it in this role found it."""

    op: int
    role: int
    offset: int
    size: int
    digest: bytes | None  # For the allocating call, what it left.


class Write(NamedTuple):
    op: int
    allocation: int
    offset: int
    size: int
    before: bytes | None
    after: bytes | None


class FirstViews:
    """Scans the ops until that has cost as much as an index, so many allocations take no quadratic time."""

    def __init__(self, process: Process) -> None:
        self._process, self._statement = process, _SCANNED_VIEWS
        self._scans_left = _SCANS_PER_INDEX * (process.last_op - process.first_op + 1)  # In ops.

    def of(self, allocation: int, first: int, last: int) -> list[FirstView]:
        """Among the ops numbered `first` to `last`, earliest first."""
        process = self._process
        self._scans_left -= max(last - first + 1, 0)
        if self._scans_left < 0 and self._statement is _SCANNED_VIEWS:
            rows = sql.select(_c.process, _c.allocation, _c.op)
            rows = rows.where(_c.process == process.id, _c.allocation.is_not(None)).order_by(
                _c.allocation, _c.op
            )
            process.file.execute(CreateTable(ALLOCATION_USES, if_not_exists=True))
            process.file.execute(
                ALLOCATION_USES.insert().prefix_with("OR IGNORE").from_select(list(_use), rows)
            )
            self._statement = _INDEXED_VIEWS
        values = {"process": process.id, "allocation": allocation, "first": first, "last": last}
        return list(map(FirstView._make, process.file.fetch(self._statement, values)))


def is_reached_below(process: Process, allocation: int | None, offset: int, last: int) -> bool:
    """Whether a launch up to op number `last` had a pointer into the allocation below `offset`."""
    values = {"process": process.id, "allocation": allocation, "offset": offset, "last": last}
    return bool(process.file.fetch(_REACHED_BELOW, values))


def has_operand_that_ends_early(process: Process) -> bool:
    """Whether any launch has one in a large pool."""
    whole = allocations.c
    query = sql.select(_c.op).where(
        _c.process == process.id,
        _c.role == Role.REACHED,
        whole.process == process.id,
        whole.id == _c.allocation,
        whole.size >= LEAST_POOL_BYTES,
        whole.kind != MemoryKind.TENSOR,
        _c.offset + _c.size < whole.size,
    )
    return any(process.file.select(query.limit(1)))


def last_to_cover(process: Process, allocation: int, offset: int) -> int | None:
    """The number of the last op that could write that byte."""
    values = {"process": process.id, "allocation": allocation, "offset": offset}
    return next((number for (number,) in process.file.fetch(_LAST_TO_COVER, values)), None)


def latest_writes(process: Process, allocations: Sequence[int], before: int, most: int) -> list[Write]:
    """The operands in these allocations that an op below number `before` may have changed, latest first."""
    values = {f"in{index}": allocation for index, allocation in enumerate(allocations)}
    values |= {"process": process.id, "before": before, "most": most}
    return list(map(Write._make, process.file.fetch(_latest_writes(len(allocations)), values)))


@cache
def _latest_writes(allocations: int) -> str:
    return compiled(
        sql.select(*(_c[name] for name in Write._fields))
        .where(_c.process == PROCESS, _c.op < given("before"))
        .where(_c.allocation.in_([given(f"in{index}") for index in range(allocations)]))
        .where(WRITABLE, _c.after.is_distinct_from(_c.before))
        .order_by(_c.op.desc())
        .limit(given("most"))
    )


def users(
    process: Process, allocation: int | None, offsets: range, numbers: range, most: int, *, latest: bool
) -> Iterator[tuple[Op, Operand]]:
    """The earliest or latest operands of launches, copies and memsets that start at one of these offsets."""
    values = {"process": process.id, "allocation": allocation, "most": most}
    values |= {"lowest": offsets.start, "highest": offsets.stop - 1}
    values |= {"first": numbers.start, "last": numbers.stop - 1}
    for number, position in process.file.fetch(_LATEST_USES if latest else _EARLIEST_USES, values):
        if op := process.op(number):
            yield from ((op, each) for each in op.operands if each.position == position)


def written_digests(process: Process, first: int, last: int) -> set[bytes | None]:
    """What the ops numbered `first` to `last` left in the operands that they changed."""
    values = {"process": process.id, "first": first, "last": last}
    return {digest for (digest,) in process.file.fetch(_WRITTEN_DIGESTS, values)}


def has_uncaptured_write(process: Process, allocation: int, first: int, last: int) -> bool:
    """Whether an op numbered `first` to `last` could write the allocation and has no digest of the result."""
    values = {"process": process.id, "allocation": allocation, "first": first, "last": last}
    return bool(process.file.fetch(_HAS_UNCAPTURED_WRITE, values))


def uncaptured_writes(process: Process) -> dict[int, Span]:
    """For each allocation, the first and the last op that could write it and has no digest of the result."""
    query = (
        sql.select(_c.allocation, sql.func.min(_c.op), sql.func.max(_c.op))
        .where(_c.process == process.id, _c.allocation.is_not(None), _UNCAPTURED_WRITE)
        .group_by(_c.allocation)
    )
    return {allocation: (first, last) for allocation, first, last in process.file.select(query)}


def allocations_written_before(process: Process, number: int) -> set[int]:
    """Those that an op below this number changed, or could write and has no digest of the result."""
    query = sql.select(_c.allocation).distinct().where(_c.process == process.id, _c.op < number, WRITABLE)
    query = query.where(_c.after.is_(None) | _c.before.is_distinct_from(_c.after))
    return {allocation for (allocation,) in process.file.select(query)}


def copied_sizes(process: Process) -> set[tuple[int, int]]:
    """Each allocation that a copy or memset touched, with each number of bytes that one did."""
    query = sql.select(_c.allocation, _c.size).distinct().where(_c.process == process.id)
    query = query.where(_c.allocation.is_not(None), _c.role.in_([Role.SOURCE, Role.DESTINATION]))
    return set(process.file.select(query))


def example_operands(process: Process) -> Iterator[tuple[Op, Operand]]:
    """One for each combination of a site, a path and a tensor's view."""
    seen = set()
    for rows in pages_by_op(process, _EXAMPLES):
        for site, path, view, number in rows:
            if (site, path, view) not in seen and (op := process.op(number)):
                seen.add((site, path, view))
                yield from ((op, operand) for operand in op.operands if operand.path == path)
