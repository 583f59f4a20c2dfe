"""Writes one run's file."""

import contextlib
import os
import sqlite3
import weakref
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from types import NoneType
from typing import Any

import sqlalchemy as sql
from sqlalchemy.schema import CreateIndex

from hiptrace.model.paths import APPLICATION_ID
from hiptrace.model.rows import Row
from hiptrace.model.schema import Table
from hiptrace.store import schema
from hiptrace.store.claims import pose_as_reader
from hiptrace.store.compression import ChunkEncoder
from hiptrace.store.draining import Drain
from hiptrace.store.engine import DATABASE_ERRORS, connect, driver_of, write_without_locks
from hiptrace.store.filesystems import is_local
from hiptrace.store.schema import PAGE_BYTES
from hiptrace.store.seal import write_seal, write_shortcut
from hiptrace.store.shared_draining import SharedDrain
from hiptrace.store.statements import compiled_insert
from hiptrace.store.turns import Turns

# SQLite's cache mostly holds a whole commit: if a page that has spilled from it is changed again, the log is
# read back and checksummed anew. But bodies are written only once. So until a commit has anything else, the
# cache is tiny, and each goes to the log while the processor still has it at hand.
_CACHE_KIB, _BODIES_CACHE_KIB = 12 << 10, 512
_REMEMBERED_DIGESTS = 100_000
_SMALL_CHUNK_BYTES = 16 << 10  # These get no body. Indexing `chunks` reads them all back.
_BYTES_AS_SLOW_AS_A_ROW = 2048  # To read from a disk, as against hashing a row.
_WIDTHS = {table: len(stored.c) for table, stored in schema.TABLES.items()}
_INSERTS = {table: compiled_insert(stored, "REPLACE") for table, stored in schema.TABLES.items()}
_INSERT_BODY = compiled_insert(schema.bodies, "FAIL")
# These rows are most of a run, and cost a third less in batches. An old SQLite takes 999 values at once.
_BATCH_ROWS = {
    table: 999 // _WIDTHS[table] for table in (Table.OPS, Table.OPERANDS, Table.ALLOCATIONS, Table.SKETCHES)
}
# To be able to undo one that replaces, SQLite would first copy each page to a temporary file.
_BATCH_INSERTS = {
    table: compiled_insert(schema.TABLES[table], "IGNORE", n) for table, n in _BATCH_ROWS.items()
}

# These change nothing, but sqlite3's fruitless search for them would take much of an insert's time.
sqlite3.register_adapter(bytes, bytes.__bytes__)
sqlite3.register_adapter(memoryview, memoryview)
sqlite3.register_adapter(NoneType, dict[None, None]().get)


class RunWriter:
    """Rows become visible at each `commit`. The file must be empty or absent."""

    def __init__(self, path: Path) -> None:
        self.path = path
        # Held to the end, since closing any descriptor of the file would drop SQLite's locks on it.
        self._file = open(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "wb", buffering=0)  # noqa: SIM115
        self._committed_size = self._committed_changes = self._last_body = self._cache_kib = 0
        self._tails: list[Row] = []  # The rows of `chunks` for the bodies since the last commit.
        self._turns = None if is_local(path) else Turns(path)
        if self._turns:
            weakref.finalize(self, self._turns.stop)
            pose_as_reader(self._file.fileno())
        self._connection = write_without_locks(path) if self._turns else connect(path, "mode=rw")
        self._driver = driver_of(self._connection)
        self._encoder = ChunkEncoder()
        self._recent: set[bytes] = set()
        # Without fsync the file survives the death of any process. `close` makes it survive the machine's.
        for pragma in (
            f"page_size = {PAGE_BYTES}",
            "synchronous = OFF",
            "secure_delete = OFF",  # Debian's default clears each new page once more.
            f"application_id = {APPLICATION_ID}",  # Before there is a log, so that the file itself has it.
            "journal_mode = WAL",
        ):
            self._driver.execute(f"PRAGMA {pragma}")
        self._driver.execute("PRAGMA wal_autocheckpoint = 0")
        descriptor = self._file.fileno()
        self._drain = (
            SharedDrain(path, descriptor, self._driver, self._turns)
            if self._turns
            else Drain(path, descriptor)
        )
        self._begin(_CACHE_KIB)
        self._driver.execute(f"PRAGMA user_version = {schema.FORMAT_VERSION}")
        schema.metadata.create_all(self._connection, checkfirst=False)
        self._connection.execute(sql.text(schema.OP_LIST_VIEW))

    def add(self, table: Table, rows: Sequence[Row]) -> None:
        """Rows have the columns of `SENT_COLUMNS`."""
        self.add_values(table, _end_to_end(rows))

    def add_values(self, table: Table, values: Sequence[Any]) -> None:
        """The rows end to end. SQLite stores NaN as NULL, and sqlite3 passes it on much faster than None."""
        if table is Table.CHUNKS:
            chunks = [self._encoder.row(digest, data) for digest, data in self._unseen(values)]
            values = _end_to_end(self._add_bodies(chunks))
        elif table is Table.CHUNK_LISTS:
            values = _end_to_end(self._unseen(values))
        self._insert(table, values)

    @property
    def size(self) -> int:
        return int(self._driver.execute("PRAGMA page_count").fetchone()[0]) * PAGE_BYTES

    @property
    def file_bytes(self) -> int:
        """Without what is only in the log."""
        return self._drain.file_bytes

    @property
    def log_bytes(self) -> int:
        return self._drain.log_bytes

    def commit(self) -> None:
        self._commit()
        # SQLite can lose pages if a checkpoint of an empty log meets a write that restarts it.
        if self._driver.total_changes == self._committed_changes:
            return
        self._committed_changes = self._driver.total_changes
        growth, self._committed_size = self.size - self._committed_size, self.size
        # The last page of each table is written again.
        self._drain.after_commit(growth + len(Table) * PAGE_BYTES)

    def roll_back(self) -> None:
        self._tails = []
        self._driver.rollback()

    def close(self) -> None:
        try:
            self._commit()
            self._drain.close()
            self._set_cache(_CACHE_KIB)
            self._connection.execute(CreateIndex(schema.GAPS_INDEX))
            for table in schema.CONTENT_TABLES:
                self._index(table)
            write_seal(self._connection)
            if isinstance(self._drain, SharedDrain):
                self._drain.finish()
            # A reader that holds a lock on the file keeps it in WAL mode, which does no harm.
            self._driver.execute("PRAGMA busy_timeout = 200")
            with contextlib.suppress(sqlite3.OperationalError):
                self._driver.execute("PRAGMA journal_mode = DELETE")
            if self.size <= _BYTES_AS_SLOW_AS_A_ROW * self._driver.total_changes:
                with contextlib.suppress(*DATABASE_ERRORS):  # The run is whole without it.
                    write_shortcut(self._connection, self.path)
            os.fsync(self._file.fileno())
        finally:
            self.abandon()

    def abandon(self) -> None:
        """Closes the file with what was last committed."""
        turns, self._turns = self._turns, None
        self._drain.close()
        if turns:
            with contextlib.suppress(OSError):
                turns.begin()  # Closing the connection copies the log.
        self._connection.close()
        if turns:
            turns.remove()
        self._file.close()

    def _begin(self, cache_kib: int) -> None:
        """Makes sure of a transaction. Within one, the cache only grows."""
        if not self._driver.in_transaction:
            self._set_cache(cache_kib)
            self._driver.execute("BEGIN")
        elif cache_kib > self._cache_kib:
            self._set_cache(cache_kib)

    def _set_cache(self, kib: int) -> None:
        if kib != self._cache_kib:
            self._cache_kib = kib
            self._driver.execute(f"PRAGMA cache_size = -{kib}")

    def _commit(self) -> None:
        tails, self._tails = self._tails, []
        self._insert(Table.CHUNKS, _end_to_end(tails))
        self._driver.commit()

    def _insert(self, table: Table, values: Sequence[Any]) -> None:
        if not values:
            return
        self._begin(_CACHE_KIB)
        count, width = _BATCH_ROWS.get(table), _WIDTHS[table]
        for batch in _pieces(values, count * width) if count else [values]:
            is_full = count and len(batch) == count * width
            # If a row is there already, all go one by one.
            if not is_full or self._driver.execute(_BATCH_INSERTS[table], batch).rowcount != count:
                self._driver.executemany(_INSERTS[table], _pieces(batch, width))

    def _add_bodies(self, chunks: list[Row]) -> list[Row]:
        """Returns the chunks that are too small to have one."""
        bodies = []
        for digest, encoding, data in chunks:
            if len(data) > _SMALL_CHUNK_BYTES:
                self._last_body += 1
                bodies.append((self._last_body, memoryview(data)[: schema.BODY_BYTES]))
                encoding_and_body = encoding + len(schema.ENCODINGS) * self._last_body
                self._tails.append((digest, encoding_and_body, bytes(data[schema.BODY_BYTES :])))
        if bodies:
            self._begin(_BODIES_CACHE_KIB)
            self._driver.executemany(_INSERT_BODY, bodies)
        return [chunk for chunk in chunks if len(chunk[-1]) <= _SMALL_CHUNK_BYTES]

    def _unseen(self, values: Sequence[Any]) -> list[Row]:
        """Of digests that alternate with their content, the pairs that are not stored yet."""
        if len(self._recent) > _REMEMBERED_DIGESTS:
            self._recent.clear()  # `_index` removes any repeats that this lets through.
        rows = zip(values[::2], values[1::2], strict=True)
        fresh = {row[0]: row for row in rows if row[0] not in self._recent}
        self._recent.update(fresh)
        return list(fresh.values())

    def _index(self, table: sql.Table) -> None:
        create = CreateIndex(schema.DIGEST_INDEXES[table])
        try:
            self._connection.execute(create)
        except sql.exc.IntegrityError:
            firsts = sql.select(sql.func.min(schema.ROWID)).select_from(table).group_by(table.c.digest)
            is_repeat = schema.ROWID.not_in(firsts.correlate(None))
            if table is schema.chunks:
                repeats = sql.select(table.c.encoding // len(schema.ENCODINGS)).where(is_repeat)
                self._connection.execute(schema.bodies.delete().where(schema.bodies.c.id.in_(repeats)))
            self._connection.execute(table.delete().where(is_repeat))
            self._connection.execute(create)


def _end_to_end(rows: Iterable[Row]) -> tuple[Any, ...]:
    return tuple(chain.from_iterable(rows))


def _pieces(values: Sequence[Any], length: int) -> Iterator[Sequence[Any]]:
    return (values[start : start + length] for start in range(0, len(values), length))
