"""The seal: a hash of each table's rows, made as a run is closed and checked before every verdict.

A diff skips whatever has equal digests, and cannot miss a row that is not there. So without the seal, lost or
blanked rows would read as agreement. It covers the rows and not the file's bytes, so that VACUUM or a user's
own index does not break it, and so that a run of many gigabytes need not be read: of the content it covers
only the digests, against which each chunk is checked when it is read. docs/format.md defines the hash.

Hashing rows takes longer than a diff of equal runs. So a file that is mostly rows also gets a digest of its
bytes, as a shortcut: while that matches, nothing has changed, and no row need be read.
"""

import hashlib
import sqlite3
from collections.abc import Iterator, Sequence
from functools import lru_cache, reduce
from operator import add
from pathlib import Path
from typing import Any

import sqlalchemy as sql

from hiptrace.model.digest import digest_of
from hiptrace.store import schema
from hiptrace.store.engine import cause_of
from hiptrace.store.statements import Condition, bytes_of, joined_bytes

_BATCH_ROWS = 16384
_FILE = "(file)"  # The name of the shortcut among the seals.
_HEADER_BYTES, _BLOCK_BYTES = 100, 1 << 20
_NULL = -(1 << 40)  # Stands for NULL among numbers. No column holds it.


def write_seal(connection: sql.Connection) -> None:
    rows = []
    for table in schema.TABLES.values():
        columns = [table.c.digest] if table in schema.CONTENT_TABLES else list(table.c)
        numbers = [column.name for column in columns if column.type.python_type is int]
        others = [column.name for column in columns if column.name not in numbers]
        digest = _digest(connection, table, numbers, others)
        rows.append((table.name, " ".join(numbers), " ".join(others), digest))
    connection.execute(schema.seals.insert().values(rows))


def check_seal(connection: sql.Connection) -> None:
    """Raises ValueError if it is broken. It names its columns, since a later release may seal more."""
    seals = {name: rest for name, *rest in connection.execute(sql.select(schema.seals))}
    for table in schema.TABLES.values():
        numbers, others, digest = seals.get(table.name, ("", "", None))
        if not digest or _digest(connection, table, str(numbers).split(), str(others).split()) != digest:
            raise ValueError(f"its table {table.name} has been changed since it was recorded")


def write_shortcut(connection: sql.Connection, path: Path) -> None:
    """Call it last, since any other write makes it useless."""
    if digest := _file_digest(connection, path):
        connection.execute(schema.seals.insert().values((_FILE, "", "", digest)))


def is_untouched(connection: sql.Connection, path: Path) -> bool:
    sealed = connection.scalar(sql.select(schema.seals.c.digest).where(schema.seals.c.name == _FILE))
    try:
        return sealed is not None and sealed == _file_digest(connection, path)
    except OSError:  # It has been moved since it was opened.
        return False


def _file_digest(connection: sql.Connection, path: Path) -> bytes | None:
    """Leaves out what storing it changes: SQLite's header and the page of `seals`. None if there is a log."""
    if connection.exec_driver_sql("PRAGMA journal_mode").scalar_one() == "wal":
        return None
    page_bytes = connection.exec_driver_sql("PRAGMA page_size").scalar_one()
    entry = schema.catalogue.c
    page = connection.execute(sql.select(entry.rootpage).where(entry.name == schema.seals.name)).scalar_one()
    hashed = hashlib.sha256()
    with open(path, "rb") as file:
        hashed.update(digest_of(file.read((page - 1) * page_bytes)[_HEADER_BYTES:]))
        file.seek(page * page_bytes)
        while block := file.read(_BLOCK_BYTES):
            hashed.update(digest_of(block))
    return hashed.digest()


def _digest(connection: sql.Connection, known: sql.Table, numbers: list[str], others: list[str]) -> bytes:
    """SQLite joins the values, in a fraction of the time that Python would need to fetch the rows."""
    values, key = _sealed(known, tuple(numbers), tuple(others))
    hashes = [hashlib.sha256() for _ in values]
    for batch in _joined(connection, values, key):
        for stream, joined in zip(hashes, batch, strict=True):
            stream.update(joined + b",")
    return hashlib.sha256(b"".join(stream.digest() for stream in hashes)).digest()


@lru_cache(maxsize=64)
def _sealed(
    known: sql.Table, numbers: tuple[str, ...], others: tuple[str, ...]
) -> tuple[Sequence[sql.ColumnElement[Any]], Sequence[sql.ColumnClause[Any]]]:
    """What is hashed, and in which order. For a file of few rows, to build these takes most of the time."""
    key_names = [column.name for column in known.primary_key] or ["digest"]
    if known is schema.sketches:  # They have no key, and no index.
        key_names = ["rowid"]
    table = sql.table(known.name, *map(sql.column, {*key_names, *numbers, *others}), schema="main")
    # Printing a number costs most of the time, so each row's numbers are printed as one weighted sum.
    # `| 0` keeps a sum that overflows from becoming a float, which SQLite's versions print differently.
    terms = [sql.func.ifnull(table.c[name], _NULL) * (2 * place + 1) for place, name in enumerate(numbers)]
    values = [
        reduce(add, terms, sql.literal(0)).self_group().op("|")(0),
        *(sql.func.ifnull(table.c[name], "-") for name in others),
    ]
    return values, [table.c[name] for name in key_names]


def _joined(
    connection: sql.Connection, values: Sequence[sql.ColumnElement[Any]], key: Sequence[sql.ColumnClause[Any]]
) -> Iterator[list[bytes]]:
    """For each batch of rows in the order of `key`, each of `values` joined by commas."""
    count = _BATCH_ROWS
    start: Condition = sql.true()
    while True:
        labelled = (value.label(f"value{place}") for place, value in enumerate(values))
        rows = sql.select(*labelled).where(start).order_by(*key).limit(count).subquery()
        query = sql.select(sql.func.count(), *(joined_bytes(column, ",") for column in rows.c))
        try:
            found, *joined = connection.execute(query).one()
        except sql.exc.DataError as error:
            if count == 1 or getattr(cause_of(error), "sqlite_errorcode", None) != sqlite3.SQLITE_TOOBIG:
                raise
            count //= 2  # These rows are too long to join so many.
            continue
        yield [bytes_of(each) for each in joined]
        if found < count:
            return
        following = sql.select(*key).where(start).order_by(*key).limit(1).offset(count)
        if (first := connection.execute(following).first()) is None:
            return
        start = sql.tuple_(*key) >= sql.tuple_(*first)
