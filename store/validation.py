"""Checks that what a run holds has the shape that its readers rely on. Each check raises ValueError."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

import sqlalchemy as sql

from hiptrace.model.digest import DIGEST_BYTES
from hiptrace.model.ops import OpKind, Role
from hiptrace.store import schema
from hiptrace.store.schema import allocations, operands, ops, sites
from hiptrace.store.statements import Condition

_Value = TypeVar("_Value")
_SQL_TYPES = {int: "integer", str: "text", bytes: "blob"}
_MOST_OPS = 1 << 36  # A week at 100,000 a second.
_LARGEST = 1 << 56  # More than any address, size or count, and small enough to add without overflow.
_Test = Callable[[Any], bool]


def well_typed(value: _Value) -> _Value:
    """A record that was parsed from JSON, if each of its fields is of the declared type."""
    record: type = type(value)
    for name, test in _tests_of_fields(record):
        if not test(getattr(value, name)):
            raise ValueError(f"its {name} is of the wrong type")
    return value


@cache
def _tests_of_fields(record: type) -> list[tuple[str, _Test]]:
    return [(name, _test_for(declared)) for name, declared in get_type_hints(record).items()]


def _test_for(declared: Any) -> _Test:
    """A framework's run has thousands of records, and to take a type apart costs more than to test for it."""
    kind, parts = get_origin(declared) or declared, [_test_for(x) for x in get_args(declared) if x is not ...]
    if kind is Any:
        return lambda _: True
    if kind is UnionType:
        return lambda value: any(test(value) for test in parts)
    if kind is int:
        return lambda value: type(value) is int and abs(value) < 1 << 63
    accepted = int | float if kind is float else str if issubclass(kind, str) else kind

    def test(value: Any) -> bool:
        if not isinstance(value, accepted):
            return False
        if parts and isinstance(value, Iterable):
            return all(map(parts[1], value.values()) if isinstance(value, dict) else map(parts[0], value))
        return not hasattr(value, "_fields") or well_typed(value) is value

    return test


def check_numbering(first_op: int, last_op: int, file_bytes: int) -> None:
    """Readers walk the numbers of the ops, so an absurd one would keep them for ever."""
    if not 0 <= first_op <= last_op <= min(first_op + file_bytes, _MOST_OPS):
        raise ValueError("its ops have impossible numbers")


def check_rows(connection: sql.Connection) -> None:
    """Reads the whole file, so it is only for explaining a failure."""
    if (verdict := connection.exec_driver_sql("PRAGMA quick_check(1)").scalar_one()) != "ok":
        raise ValueError(" ".join(verdict.split()))
    for table, condition in (*_wrong_types(), *_impossible_values()):
        if connection.execute(sql.select(sql.null()).select_from(table).where(condition).limit(1)).all():
            raise ValueError(f"its table {table.name} has an impossible row")


def _wrong_types() -> Iterator[tuple[sql.Table, Condition]]:
    for table in schema.TABLES.values():
        conditions = [
            sql.func.typeof(column).not_in(
                [_SQL_TYPES[column.type.python_type], *["null"] * bool(column.nullable)]
            )
            for column in table.c
        ]
        yield table, sql.or_(*conditions)


def _impossible_values() -> Iterator[tuple[sql.Table, Condition]]:
    op, site, operand = ops.c, sites.c, operands.c
    yield ops, _outside(0, op.number, op.launch, op.occurrence, op.gaps) | (op.launch > op.number)
    is_other_json = sql.func.json_type(op.detail) != "object"
    yield ops, sql.case((sql.func.json_valid(op.detail), is_other_json), else_=op.detail.is_not(None))
    yield ops, names_no_row(op.site, sites.c.id)
    yield sites, _outside(0, site.stream, site.thread) | _outside(-1, site.device)
    yield sites, (site.kind == OpKind.LAUNCH) & site.kernel.is_(None)
    yield allocations, _outside(0, allocations.c.id, allocations.c.size, allocations.c.born)
    yield (
        operands,
        _outside(0, operand.position, operand.offset, operand.size, operand.parent, operand.held_at),
    )
    yield operands, ~operand.role.between(min(Role), max(Role)) | (operand.parent >= operand.position)
    digests = operand.before, operand.after, sql.func.nullif(operand.outside, sql.func.zeroblob(0))
    yield operands, sql.or_(*(sql.func.length(digest) != DIGEST_BYTES for digest in digests))
    yield operands, names_no_row(operand.allocation, allocations.c.id)
    yield operands, names_no_row(operand.op, ops.c.number)


def _outside(lowest: int, *columns: sql.Column[int]) -> Condition:
    return sql.or_(*(~column.between(lowest, _LARGEST) for column in columns))


def names_no_row(reference: sql.Column[int], key: sql.Column[int]) -> Condition:
    found = sql.exists().where(key.table.c.process == reference.table.c.process, key == reference)
    return reference.is_not(None) & ~found
