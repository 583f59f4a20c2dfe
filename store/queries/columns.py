"""Reads many ops at once, as arrays. SQLite joins each column into one value, without holding the GIL."""

from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sql

from hiptrace.model.digest import DIGEST_BYTES
from hiptrace.model.elements import Array
from hiptrace.model.ops import Role
from hiptrace.store.reader import Process
from hiptrace.store.schema import operands, ops
from hiptrace.store.statements import FIRST, LAST, PROCESS, bytes_of, compiled, joined_bytes

NONE = -1  # Stands for NULL in a column of numbers. A missing digest is all zeros.


def _as_text(*columns: sql.ColumnElement[Any]) -> list[sql.ColumnElement[Any]]:
    """Each column of numbers as one text, with commas between them."""
    return [sql.func.group_concat(column) for column in columns]


_op, _operand = ops.c, operands.c
# The gaps, with a low bit for an op that is unfinished. Sharing a column saves parsing one.
_FLAGS = _op.gaps * 2 + sql.type_coerce(_op.status.is_not(sql.literal(0)), sql.Integer)
_OPS = compiled(
    sql.select(
        *_as_text(_op.number, _op.site, _FLAGS, sql.func.ifnull(sql.func.length(_op.args), 0)),
        joined_bytes(_op.args),
    ).where(_op.process == PROCESS, _op.number.between(FIRST, LAST))
)
_IN_ARGS = sql.case((_operand.parent.is_(None), sql.func.ifnull(_operand.held_at, NONE)), else_=NONE)
_OPERANDS = compiled(
    sql.select(
        *_as_text(
            _operand.op, sql.func.ifnull(_operand.allocation, NONE), _operand.offset, _operand.size, _IN_ARGS
        ),
        *(
            joined_bytes(sql.func.ifnull(digest, sql.func.zeroblob(DIGEST_BYTES)))
            for digest in (_operand.before, _operand.after)
        ),
    ).where(_operand.process == PROCESS, _operand.op.between(FIRST, LAST), _operand.role != Role.SUBJECT)
)
_INVOCATIONS = compiled(
    sql.select(*_as_text(_op.number, _op.invocation)).where(
        _op.process == PROCESS, _op.number.between(FIRST, LAST), _op.invocation.is_not(None)
    )
)
_TRAITS = compiled(
    sql.select(
        *_as_text(
            _operand.op,
            sql.case(
                ((sql.func.length(_operand.outside) > 0) | _operand.parent.is_not(None), NONE),
                else_=sql.func.ifnull(_operand.view, 0),
            ),
        )
    ).where(_operand.process == PROCESS, _operand.op.between(FIRST, LAST), _operand.role != Role.SUBJECT)
)


class OpColumns(NamedTuple):
    number: Array
    site: Array
    gaps: Array
    unfinished: Array  # It failed, or had not returned.
    args_size: Array
    args: Array  # All the bytes, end to end.


class OperandColumns(NamedTuple):
    op: Array
    allocation: Array
    offset: Array
    size: Array
    in_args: Array  # Where in the op's arguments the pointer lies, if it does.
    before: Array  # Two words for each digest.
    after: Array


def read_columns(process: Process, first: int, last: int) -> tuple[OpColumns, OperandColumns]:
    """The ops numbered `first` to `last`, and their operands but those of allocations and frees."""
    file, span = process.file, {"process": process.id, "first": first, "last": last}
    *op_texts, args = file.fetch(_OPS, span)[0]
    *operand_texts, before, after = file.fetch(_OPERANDS, span)[0]
    with file.checked():
        number, site, flags, args_size = _numbers(op_texts)
        op, allocation, offset, size, in_args = _numbers(operand_texts)
        digests = [np.frombuffer(bytes_of(each), np.uint64).reshape(len(op), 2) for each in (before, after)]
        joined = np.frombuffer(bytes_of(args), np.uint8).reshape(int(args_size.sum()))
    ops = OpColumns(number, site, flags >> 1, flags & 1, args_size, joined)
    return ops, OperandColumns(op, allocation, offset, size, in_args, *digests)


def read_invocations(process: Process, first: int, last: int) -> Array:
    """For each number from `first` to `last`, that of the first op of its operator's call, or 0."""
    found = np.zeros(last - first + 1, np.int64)
    texts = process.file.fetch(_INVOCATIONS, {"process": process.id, "first": first, "last": last})[0]
    with process.file.checked():
        number, invocation = _numbers(list(texts))
        found[number - first] = invocation
    return found


def read_views(process: Process, first: int, last: int) -> list[Array]:
    """Each operand's op, and its view's id or 0. NONE if a table led to it, or an outsider wrote it."""
    texts = process.file.fetch(_TRAITS, {"process": process.id, "first": first, "last": last})[0]
    with process.file.checked():
        return _numbers(list(texts))


def _numbers(texts: list[str | None]) -> list[Array]:
    columns = [np.fromstring(text or "", np.int64, sep=",") for text in texts]
    if len({len(column) for column in columns}) > 1:
        raise ValueError("a column of numbers holds something else")
    return columns
