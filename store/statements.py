"""Turns Core statements into text once, for the sqlite3 driver to run many times.

SQLAlchemy's own `execute` adds more to a lookup than SQLite takes for it; docs/performance.md has the
figures. So a statement that runs once for each op or chunk, or gives a row for each, is `compiled` and goes
to `RunFile.fetch`. Every other goes to `RunFile.select` as it is.
"""

import sqlite3
from binascii import unhexlify
from typing import Any, Literal

import sqlalchemy as sql
from sqlalchemy.dialects import sqlite
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler

Condition = sql.ColumnElement[bool]
_DIALECT = sqlite.dialect()
# An old SQLite, such as RHEL 9's, cuts joined blobs at their first zero byte. Hex takes twice as long.
_JOINS_IN_HEX = sqlite3.sqlite_version_info < (3, 38)


def given(name: str) -> sql.ColumnElement[Any]:
    """A value that comes with each run of a compiled statement, under this name."""
    return sql.literal_column(f":{name}")


PROCESS, FIRST, LAST = given("process"), given("first"), given("last")


def compiled(statement: sql.ClauseElement) -> str:
    """Python values in it become constants, so it must hold no text from a run: pass that as `given`."""
    return str(statement.compile(dialect=_DIALECT, compile_kwargs={"literal_binds": True}))


def compiled_insert(table: sql.Table, conflict: Literal["REPLACE", "IGNORE", "FAIL"], rows: int = 1) -> str:
    """It takes that many rows end to end in one tuple, each in the order of the table's columns."""
    statement = str(table.insert().prefix_with(f"OR {conflict}").compile(dialect=_DIALECT))
    return statement + f", {statement.rpartition(' VALUES ')[2]}" * (rows - 1)


def joined_bytes(column: sql.ColumnElement[Any], separator: str = "") -> sql.ColumnElement[bytes]:
    """The values of many rows end to end, which `bytes_of` reads. SQLite makes it without holding the GIL."""
    parts = (sql.func.hex(column), separator.encode().hex()) if _JOINS_IN_HEX else (column, separator)
    return sql.cast(sql.func.group_concat(*parts), sql.LargeBinary)


def bytes_of(joined: bytes | None) -> bytes:
    return unhexlify(joined or b"") if _JOINS_IN_HEX else joined or b""


class OrderedJoin(sql.Join):
    """A join whose left table drives the loop. A run has no statistics, so SQLite may choose badly."""

    inherit_cache = True


@compiles(OrderedJoin)
def _cross_join(join: OrderedJoin, compiler: SQLCompiler, **options: Any) -> str:
    assert join.onclause is not None
    options.pop("from_linter", None)
    left, right = (compiler.process(table, **options) for table in (join.left, join.right))
    # SQLite never reorders the tables of a CROSS JOIN.
    return f"{left} CROSS JOIN {right} ON {compiler.process(join.onclause, **options | {'asfrom': False})}"
