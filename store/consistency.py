"""Looks for lost rows in a run of format 1, which has no seal, by what its other rows say must be there.

Each check must hold for every whole recording that a release has made, or that run would be refused. So they
cannot find a digest that was changed, nor every deleted row.
"""

from collections.abc import Iterator
from typing import Any

import sqlalchemy as sql

from hiptrace.model.digest import CHUNK_BYTES
from hiptrace.model.kernels import ParameterKind
from hiptrace.model.ops import Gap, OpKind, Role
from hiptrace.model.runs import Capture, RunInfo
from hiptrace.model.tensors import Use
from hiptrace.store import schema
from hiptrace.store.schema import allocations, kernels, operands, ops, sites
from hiptrace.store.statements import Condition, OrderedJoin
from hiptrace.store.validation import names_no_row

_Evidence = sql.Select[Any]  # Gives a row if something is missing.
_op, _operand, _site = ops.c, operands.c, sites.c
_OF_OP = (_operand.process == _op.process) & (_operand.op == _op.number)
_OF_SITE = (_site.process == _op.process) & (_site.id == _op.site)
_WHOLE_OP = (_op.gaps == 0) & (_op.status == 0)


def check_consistency(connection: sql.Connection, info: RunInfo) -> list[str]:
    """For a recording that came to its end. Raises ValueError for damage, and returns lesser doubts."""
    for lost, evidence in _losses(info):
        if connection.execute(evidence.limit(1)).all():
            raise ValueError(f"some of its {lost} are missing")
    # As a process exits, each of its threads may have an op that has a number and a site, but no row yet.
    threads = sql.select(sql.func.count(_site.thread.distinct()))
    counts = (_holes_in_numbers(is_slice=info.first_launch > 1), _sites_without_ops())
    lost_ops = [(process, count) for query in counts for process, count in connection.execute(query) if count]
    for process, count in lost_ops:
        if count > connection.execute(threads.where(_site.process == process)).scalar_one():
            raise ValueError("some of its ops are missing")
    return ["an op is missing from it"] if lost_ops else []


def _losses(info: RunInfo) -> Iterator[tuple[str, _Evidence]]:
    yield "processes", _any(sites, _site.process.not_in(sql.select(schema.processes.c.id)))
    yield "allocations", _any(operands, names_no_row(_operand.allocation, allocations.c.id))
    yield "ops", _any(operands, names_no_row(_operand.op, _op.number))
    yield "operands", _holes_in_positions()
    yield "operands", _transfers_without_operands()
    if info.capture is not Capture.CALLS:
        yield "operands", _pointers_without_operands()
        yield "digests", _of_whole_ops(_blank_digest(info.capture))
    if info.capture is Capture.VALUES:
        # An op can inherit a digest from an earlier one, whose values a gap kept from being stored.
        no_gaps = ~sql.exists(_any(ops, schema.HAS_GAPS, _op.gaps != Gap.UNSELECTED).correlate(None))
        yield "values", _any(operands, no_gaps, _not_stored(_operand.before) | _not_stored(_operand.after))


def _any(rows: sql.FromClause, *conditions: Condition) -> _Evidence:
    return sql.select(sql.null()).select_from(rows).where(*conditions)


def _holes_in_numbers(*, is_slice: bool) -> sql.Executable:
    """How many each process has."""
    first = sql.func.min(_op.number) if is_slice else sql.literal(1)
    holes = sql.func.max(_op.number) - first + 1 - sql.func.count()
    return sql.select(_op.process, holes).group_by(_op.process)


def _sites_without_ops() -> sql.Executable:
    """How many each process has."""
    unused = (
        sql.select(_site.process, _site.id).except_(sql.select(_op.process, _op.site).distinct()).subquery()
    )
    return sql.select(unused.c.process, sql.func.count()).group_by(unused.c.process)


def _holes_in_positions() -> _Evidence:
    each_op = _any(operands).group_by(_operand.process, _operand.op)
    return each_op.having(sql.func.count() != sql.func.max(_operand.position) + 1)


def _transfers_without_operands() -> _Evidence:
    last_position = sql.case((_site.kind == OpKind.COPY, 1), else_=0)
    return _any(
        OrderedJoin(ops, sites, _OF_SITE),
        _site.kind.in_([OpKind.COPY, OpKind.MEMSET]),
        _WHOLE_OP,
        sql.func.json_extract(_op.detail, "$.size") > 0,
        ~sql.exists().where(_OF_OP, _operand.position == last_position),
    )


def _pointers_without_operands() -> _Evidence:
    """A declared pointer gives its launch an operand or a gap, unless it is null or ends another operand."""
    parameter = sql.func.json_each(kernels.c.parameters).table_valued("value")
    kind, offset = (sql.func.json_extract(parameter.c.value, path) for path in ("$.kind", "$.offset"))
    of_kernel = (kernels.c.process == _site.process) & (kernels.c.id == _site.kernel)
    pointers = (
        sql.select(_site.process, _site.id, offset.label("place"))
        .select_from(sites.join(kernels, of_kernel).join(parameter, sql.true()))
        .where(kind == ParameterKind.POINTER)
        .distinct()
        .subquery()
    )
    address = sql.func.hex(sql.func.substr(_op.args, pointers.c.place + 1, 8))
    end = allocations.c.address + _operand.offset + _operand.size
    end_bytes = sql.func.printf("%02X" * 8, *(end.op(">>")(8 * n).op("&")(255) for n in range(8)))
    of_operand = (allocations.c.process == _operand.process) & (allocations.c.id == _operand.allocation)
    return _any(
        OrderedJoin(ops, pointers, (pointers.c.process == _op.process) & (pointers.c.id == _op.site)),
        _WHOLE_OP,
        ~sql.exists().where(_OF_OP, _operand.held_at == pointers.c.place).correlate(ops, pointers),
        address != "00" * 8,
        ~sql.exists().where(_OF_OP, of_operand, end_bytes == address).correlate(ops, pointers),
    )


def _of_whole_ops(condition: Condition) -> _Evidence:
    return _any(OrderedJoin(operands, ops, _OF_OP), _operand.size > 0, condition, _WHOLE_OP)


def _blank_digest(capture: Capture) -> Condition:
    read = _operand.role.in_([Role.REACHED, Role.SOURCE])
    written: Condition = _operand.role.in_([Role.REACHED, Role.DESTINATION])
    if capture is Capture.DIGESTS:
        # The agent does not wait then, so it cannot read what an asynchronous copy writes to pageable memory.
        written &= _operand.allocation.is_not(None)
    blank = (read & _operand.before.is_(None)) | (written & _operand.after.is_(None))
    workspaces = sql.select(schema.views.c.id).where(schema.views.c.use == Use.SCRATCH.value)
    return blank & (_operand.view.is_(None) | _operand.view.not_in(workspaces))


def _not_stored(digest: sql.Column[bytes]) -> Condition:
    small, large = (digest.not_in(sql.select(table.c.digest)) for table in schema.CONTENT_TABLES)
    return (
        digest.is_not(None)
        & (_operand.size > 0)
        & sql.case((_operand.size <= CHUNK_BYTES, small), else_=large)
    )
