"""One run file, opened for reading: its checks, and the bytes that it holds."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sql
import zstandard

from hiptrace.model.digest import CHUNK_BYTES, DIGEST_BYTES, chunk_bounds, digest_of, join_digests
from hiptrace.model.errors import DamagedRunError, HiptraceError
from hiptrace.model.rows import Row, parse_run
from hiptrace.store import schema
from hiptrace.store.engine import connect, driver_of
from hiptrace.store.validation import well_typed

_MAX_VALUE_BYTES = 64 << 20
_DAMAGE = (sqlite3.Error, sql.exc.SQLAlchemyError, json.JSONDecodeError, KeyError, TypeError, ValueError)


class Chunk(NamedTuple):
    start: int
    stop: int
    digest: bytes


class RunFile:
    """Sees the file as it was when opened, and never changes it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        _check_header(path)
        self._decompressor = zstandard.ZstdDecompressor()
        self._lookups: dict[str, str] = {}
        self.overlaid = self._closed = False
        with self.checked():
            self._open()
            self._check_format()
            self.info = well_typed(parse_run(self.select(sql.select(schema.run.c.info))[0][0]))

    def close(self) -> None:
        self._connection.close()
        self._closed = True

    @contextmanager
    def checked(self) -> Iterator[None]:
        """Reports as damage whatever goes wrong while stored rows are decoded."""
        try:
            yield
        except (*_DAMAGE, IndexError, RecursionError) as error:
            raise self._explained(error) from error

    def select(self, query: sql.Executable) -> list[Row]:
        with self.checked():
            return [tuple(row) for row in self._connection.execute(query)]

    def fetch(self, statement: str, parameters: Sequence[object] = ()) -> list[Row]:
        """Plain SQL, for the queries that run once for each op or chunk."""
        try:
            return self._driver.execute(statement, parameters).fetchall()
        except sqlite3.Error as error:
            raise self._explained(error) from error

    def chunks(self, digest: bytes, size: int) -> list[Chunk] | None:
        """How a region divides, without reading it. None if only its digest was kept."""
        if size <= CHUNK_BYTES:
            stored = size == 0 or self._find(schema.chunks, "1", digest)
            return [Chunk(0, size, digest)][:size] if stored else None
        row = self._find(schema.chunk_lists, "chunks", digest)
        if row is None:
            return None
        listed = row[0]
        count = -(-size // CHUNK_BYTES)
        if type(listed) is not bytes or len(listed) != count * DIGEST_BYTES or join_digests(listed) != digest:
            raise DamagedRunError(self.path, f"the chunk list {digest.hex()} does not match its digest")
        bounds = chunk_bounds(size)
        return [
            Chunk(bounds[i], bounds[i + 1], listed[i * DIGEST_BYTES : (i + 1) * DIGEST_BYTES])
            for i in range(count)
        ]

    def read_chunk(self, chunk: Chunk) -> bytes:
        data = self._chunk_bytes(chunk)
        if data is None:
            raise DamagedRunError(self.path, f"chunk {chunk.digest.hex()} is missing")
        return data

    def read(self, digest: bytes, size: int, start: int = 0, stop: int | None = None) -> bytes | None:
        """Bytes `start` to `stop` of a region. None if only its digest was kept."""
        stop = size if stop is None else min(stop, size)
        if 0 < size <= CHUNK_BYTES:
            data = self._chunk_bytes(Chunk(0, size, digest))
            return None if data is None else data[start:stop]
        chunks = self.chunks(digest, size)
        if chunks is None:
            return None
        return b"".join(
            self.read_chunk(chunk)[max(start - chunk.start, 0) : stop - chunk.start]
            for chunk in chunks
            if chunk.stop > start and chunk.start < stop
        )

    def verify_if_touched(self) -> None:
        """Equal digests prove nothing about a file that was damaged after they were made."""
        with self.checked():
            touched = self.path.stat().st_mtime != schema.seal_of(self.info.started)
        if touched:
            self.verify()

    def verify(self) -> None:
        """Reads every chunk, and raises at the first that does not match its digest."""
        with self.checked():
            for row in self._driver.execute("SELECT digest, encoding, data FROM chunks"):
                self._decode(*row)

    def _explained(self, error: Exception) -> HiptraceError:
        if self._closed:
            return HiptraceError(f"{self.path} has been closed", "read what you need before closing it")
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
            return HiptraceError("the temporary folder is full", "set TMPDIR to a folder with more room")
        return DamagedRunError(self.path, str(getattr(error, "orig", error))[:200])

    def _chunk_bytes(self, chunk: Chunk) -> bytes | None:
        row = self._find(schema.chunks, "encoding, data", chunk.digest)
        if row is None:
            return None
        data = self._decode(chunk.digest, *row)
        if len(data) != chunk.stop - chunk.start:
            raise DamagedRunError(self.path, f"chunk {chunk.digest.hex()} has the wrong length")
        return data

    def _decode(self, digest: bytes, encoding: int, data: bytes) -> bytes:
        try:
            if encoding == schema.ZSTD and 0 <= zstandard.frame_content_size(data) <= CHUNK_BYTES:
                data = self._decompressor.decompress(data)
            if type(data) is bytes and digest_of(data) == digest:
                return data
        except (zstandard.ZstdError, TypeError):
            pass
        raise DamagedRunError(self.path, f"chunk {digest.hex()} does not match its digest")

    def _find(self, table: sql.Table, columns: str, digest: bytes) -> Row | None:
        if table.name not in self._lookups:
            self._lookups[table.name] = self._plan_lookup(table)
        rows = self.fetch(f"SELECT {columns} FROM {table.name} WHERE {self._lookups[table.name]}", (digest,))
        if self.overlaid and not rows:
            rows = self.fetch(f"SELECT {columns} FROM temp.added_{table.name} WHERE digest = ?", (digest,))
        return rows[0] if rows else None

    def _plan_lookup(self, table: sql.Table) -> str:
        if self.fetch("SELECT 1 FROM sqlite_master WHERE name = ?", (schema.digest_index(table),)):
            return "digest = ?"
        # A run that was never closed has no index, so make one outside the file.
        places = f"temp.{table.name}_places"
        self.fetch(f"CREATE TABLE {places} (digest BLOB PRIMARY KEY, place INTEGER) WITHOUT ROWID")
        self.fetch(f"INSERT OR IGNORE INTO {places} SELECT digest, rowid FROM {table.name} ORDER BY digest")
        return f"rowid = (SELECT place FROM {places} WHERE digest = ?)"

    def _open(self) -> None:
        try:
            self._begin("mode=ro")
        except sqlite3.OperationalError:
            if Path(f"{self.path}-wal").exists():
                raise
            self._begin("immutable=1")  # Left in WAL mode, in a folder that cannot be written.

    def _begin(self, options: str) -> None:
        self._connection = connect(self.path, options)
        self._driver = driver_of(self._connection)
        self._driver.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _MAX_VALUE_BYTES)
        self._driver.execute("PRAGMA trusted_schema = OFF")
        self._driver.execute("PRAGMA cache_size = -16384")
        self._driver.execute("BEGIN")
        self._driver.execute("SELECT count(*) FROM sqlite_master").fetchall()

    def _check_format(self) -> None:
        if self.fetch("PRAGMA application_id")[0][0] != schema.APPLICATION_ID:
            raise HiptraceError(
                f"{self.path} is a SQLite database but not a hiptrace run", "make one with `hiptrace record`"
            )
        version = self.fetch("PRAGMA user_version")[0][0]
        if version > schema.FORMAT_VERSION:
            raise HiptraceError(
                f"{self.path} has format version {version}, newer than this hiptrace reads"
                f" ({schema.FORMAT_VERSION})",
                "upgrade hiptrace",
            )
        # A view in a table's place would run a stranger's query.
        real = "SELECT name FROM sqlite_master WHERE type = 'table' AND rootpage > 0"
        if missing := set(schema.metadata.tables) - {name for (name,) in self.fetch(real)}:
            raise DamagedRunError(self.path, f"it has no table {min(missing)}")


def _check_header(path: Path) -> None:
    try:
        if path.is_fifo() or path.is_char_device():
            raise HiptraceError(f"{path} is a pipe or a device", "save the run to a file first")
        with open(path, "rb") as file:
            header = file.read(100)
            size = file.seek(0, 2)
    except OSError as error:
        raise HiptraceError(
            f"cannot read {path}: {error.strerror}", "check the path and its permissions"
        ) from None
    if not header.startswith(b"SQLite format 3\0"):
        what = "is empty" if size == 0 else "is not a hiptrace run"
        raise HiptraceError(f"{path} {what}", "make a run with `hiptrace record`")
    page_size, pages = int.from_bytes(header[16:18]), int.from_bytes(header[28:32])
    expected = pages * (65536 if page_size == 1 else page_size)
    if size < max(expected, 100) and not Path(f"{path}-wal").exists():
        raise DamagedRunError(path, f"it is truncated to {size:,} of {expected:,} bytes")
