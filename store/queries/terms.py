"""The conditions and the paging that several queries share."""

from collections.abc import Iterator

import sqlalchemy as sql

from hiptrace.model.ops import Role
from hiptrace.model.rows import Row
from hiptrace.store.reader import Process
from hiptrace.store.schema import operands, ops, sites
from hiptrace.store.statements import Condition

WRITABLE = operands.c.role.in_([Role.REACHED, Role.DESTINATION])
SITE_OF_OP = sql.and_(sites.c.process == ops.c.process, sites.c.id == ops.c.site)
PAGE_ROWS = 65536
_PAGE_OPS = 16384


def op_of(operand: sql.FromClause) -> Condition:
    """Joins `operands`, or an alias of it, to `ops`."""
    return sql.and_(ops.c.process == operand.c.process, ops.c.number == operand.c.op)


def pages_by_key(process: Process, statement: str) -> Iterator[list[Row]]:
    """For a statement that is ordered by its first column, has a limit, and starts after the given `last`."""
    last = 0
    while rows := process.file.fetch(statement, {"process": process.id, "last": last}):
        yield rows
        last = rows[-1][0]


def pages_by_op(process: Process, statement: str, **more: object) -> Iterator[list[Row]]:
    """For a statement about the ops from the given `first` to `last`. Together the pages cover every op."""
    for first in range(process.first_op, process.last_op + 1, _PAGE_OPS):
        span = {"process": process.id, "first": first, "last": first + _PAGE_OPS - 1}
        yield process.file.fetch(statement, span | more)
