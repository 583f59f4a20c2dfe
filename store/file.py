"""One run file, opened for reading: its checks, and the bytes that it holds."""

import json
import sqlite3
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sql
import zstandard
from sqlalchemy.schema import CreateTable

from hiptrace.model.digest import CHUNK_BYTES, DIGEST_BYTES, chunk_bounds, digest_of, join_digests
from hiptrace.model.errors import DamagedRunError, HiptraceError
from hiptrace.model.paths import APPLICATION_ID
from hiptrace.model.rows import Row, parse_run
from hiptrace.model.sketch import Floats, Sketch, parse_sketch
from hiptrace.store import schema
from hiptrace.store.consistency import check_consistency
from hiptrace.store.engine import cause_of, connect, driver_of, read_without_locks
from hiptrace.store.filesystems import LOG, WRITER, beside, is_local
from hiptrace.store.migration import NEW_TABLES, migrate_format_1
from hiptrace.store.seal import check_seal, is_untouched
from hiptrace.store.statements import Condition, compiled, given
from hiptrace.store.turns import Lease
from hiptrace.store.validation import check_rows, well_typed

# Checking every chunk of a file within both limits takes about a tenth of a second.
_SMALL_FILE_BYTES, _SMALL_FILE_CHUNKS = 64 << 20, 10_000
SQLITE_VERSION = sqlite3.sqlite_version
_DAMAGE = (sqlite3.Error, sql.exc.SQLAlchemyError, json.JSONDecodeError, KeyError, TypeError, ValueError)
_DIGEST, _MARK = given("digest"), sql.literal_column("?", sql.LargeBinary)
_BATCH = 512  # Digests that one statement looks up.
# A transaction fixes what it sees at its first read, not at BEGIN.
_FIRST_READ = compiled(sql.select(sql.func.count()).select_from(schema.catalogue))
_BODY = compiled(sql.select(schema.bodies.c.data).where(schema.bodies.c.id == given("id")))


class EmptyRunError(HiptraceError):
    """A file is so until its writer's first commit, and stays so if the writer is killed before that."""


class Chunk(NamedTuple):
    start: int
    stop: int
    digest: bytes


class _Lookup(NamedTuple):
    """The compiled statements that find a digest in one table."""

    # Every column but the digest. A damaged index can return the wrong row, so callers check the content
    # against the digest that they asked for.
    content: str
    presence: str  # Only whether the row exists, which SQLite reads from the index.


def _lookup(table: sql.Table, match: Condition) -> _Lookup:
    content = sql.select(*(column for column in table.c if column.name != "digest")).where(match)
    return _Lookup(compiled(content), compiled(sql.select(sql.literal(1)).select_from(table).where(match)))


def _is_in_batch(digest: sql.Column[bytes]) -> Condition:
    return digest.in_([_MARK] * _BATCH)


class RunFile:
    """Sees the file as it was when opened, and never changes it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        in_wal_mode = _check_header(path)
        self._lease: Lease | None = None
        self._decompressor = zstandard.ZstdDecompressor()
        self._lookups: dict[sql.Table, tuple[_Lookup, _Lookup]] = {}  # In the file, and in an overlay.
        self._placed: set[sql.Table] = set()  # Those whose digests have an index outside the file.
        self.doubts: list[str] = []  # What `verify` found that may be missing.
        self.overlaid = self._closed = self._verified = False
        with self.checked():
            self._open(in_wal_mode)
            self.format = self._checked_format()
            if self.format == 1:
                migrate_format_1(self._connection)
            self.sealed = bool(self.select(sql.select(schema.seals.c.name).limit(1)))
            self.info = well_typed(parse_run(self.select(sql.select(schema.run.c.info))[0][0]))

    def close(self) -> None:
        self._connection.close()
        self._closed = True
        if self._lease:
            self._lease.release()
            self._lease = None

    @property
    def size(self) -> int:
        """In bytes, with what is still in the log."""
        return int(self.fetch("PRAGMA page_count")[0][0] * self.fetch("PRAGMA page_size")[0][0])

    @contextmanager
    def checked(self) -> Iterator[None]:
        """Reports as damage whatever goes wrong while stored rows are decoded."""
        try:
            yield
        except (*_DAMAGE, IndexError, RecursionError) as error:
            raise self._explained(error) from error
        finally:
            if self._lease:
                self._lease.check()

    def select(self, query: sql.Executable) -> list[Row]:
        with self.checked():
            return [tuple(row) for row in self._connection.execute(query)]

    def execute(self, statement: sql.Executable) -> None:
        """For temporary tables. The file itself is read-only."""
        with self.checked():
            self._connection.execute(statement)

    def fetch(self, statement: str, parameters: Mapping[str, object] | Sequence[object] = ()) -> list[Row]:
        """Runs a PRAGMA or a compiled statement on the driver. statements.py says when that is worth it."""
        try:
            return self._driver.execute(statement, parameters).fetchall()
        except sqlite3.Error as error:
            raise self._explained(error) from error
        finally:
            if self._lease:
                self._lease.check()

    def chunks(self, digest: bytes, size: int) -> list[Chunk] | None:
        """How a region divides, without reading it. None if only its digest was kept."""
        if size <= CHUNK_BYTES:
            stored = size == 0 or self._find(schema.chunks, digest, with_content=False)
            return [Chunk(0, size, digest)][:size] if stored else None
        row = self._find(schema.chunk_lists, digest)
        if row is None:
            return None
        listed = row[0]
        count = -(-size // CHUNK_BYTES)
        self._check_list(digest, listed, count)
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

    def sketches(self, digest: bytes) -> list[Sketch]:
        """Those that were stored for a region: one for each way in which it was read as floats."""
        rows = self.fetch(self._sketch_lookup.content, {"digest": digest})
        with self.checked():
            return [parse_sketch(*row) for row in dict.fromkeys(rows)]

    def index_sketches(self) -> None:
        """The first lookup would do it, but a caller with two files may want both done at once."""
        self._has_digest(schema.sketches)

    def small_regions(self, digests: Sequence[bytes]) -> dict[bytes, bytes]:
        """The bytes of those that are stored as one chunk."""
        return {row[0]: self._decode(*row) for row in self._find_all(self._chunks_lookup, digests)}

    def finite_sketches(self, digests: Sequence[bytes], floats: Floats) -> dict[bytes, bytes]:
        """The measures of their sketches that cover just these floats, and count no NaN or Inf."""
        return dict(self._find_all(self._finite_sketches_lookup, digests, *floats))

    def verify(self, *, complete: bool) -> None:
        """Raises if rows were lost or changed. Only a `complete` run can be expected to be consistent."""
        with self.checked():
            self._verified = self._verified or is_untouched(self._connection, self.path)
            if self._verified:
                return
            if self.sealed:
                check_seal(self._connection)
            elif complete:
                self.doubts = check_consistency(self._connection, self.info)
        # A chunk that is never read cannot change a verdict. But where it is cheap, tell of damage early.
        chunk_count = sql.select(sql.func.count()).select_from(schema.chunks)
        if self.size <= _SMALL_FILE_BYTES and self.select(chunk_count)[0][0] <= _SMALL_FILE_CHUNKS:
            self.check_chunks()
        self._verified = True

    def check_chunks(self) -> None:
        """Reads every chunk, and raises at the first that does not match its digest."""
        with self.checked():
            for row in self._driver.execute(compiled(sql.select(schema.chunks))):
                self._decode(*row)
            for digest, listed in self._driver.execute(compiled(sql.select(schema.chunk_lists))):
                self._check_list(digest, listed, len(listed) // DIGEST_BYTES)

    def check_rows(self) -> None:
        """Reads every row, and raises at the first that no recorder could have written."""
        with self.checked():
            check_rows(self._connection)

    def _explained(self, error: Exception) -> HiptraceError:
        if self._closed:
            return HiptraceError(f"{self.path} has been closed", "read what you need before closing it")
        code = getattr(cause_of(error), "sqlite_errorcode", None)
        if code in (sqlite3.SQLITE_IOERR_READ, sqlite3.SQLITE_IOERR_FSTAT):
            return HiptraceError(
                f"{self.path} can no longer be read", "if another machine has replaced it, try again"
            )
        if code == sqlite3.SQLITE_FULL:
            return HiptraceError("the temporary folder is full", "set TMPDIR to a folder with more room")
        return DamagedRunError(self.path, str(cause_of(error))[:200])

    def _check_list(self, digest: bytes, listed: bytes, count: int) -> None:
        if type(listed) is not bytes or len(listed) != count * DIGEST_BYTES or join_digests(listed) != digest:
            raise DamagedRunError(self.path, f"the chunk list {digest.hex()} does not match its digest")

    def _chunk_bytes(self, chunk: Chunk) -> bytes | None:
        row = self._find(schema.chunks, chunk.digest)
        if row is None:
            return None
        data = self._decode(chunk.digest, *row)
        if len(data) != chunk.stop - chunk.start:
            raise DamagedRunError(self.path, f"chunk {chunk.digest.hex()} has the wrong length")
        return data

    def _decode(self, digest: bytes, encoding: int, data: bytes) -> bytes:
        try:
            body, encoding = divmod(encoding, len(schema.ENCODINGS))
            if body and self._has_bodies:
                data = self.fetch(_BODY, {"id": body})[0][0] + data
            if encoding == schema.ZSTD and 0 <= zstandard.frame_content_size(data) <= CHUNK_BYTES:
                data = self._decompressor.decompress(data)
            if type(data) is bytes and digest_of(data) == digest:
                return data
        except (zstandard.ZstdError, TypeError, IndexError):
            pass
        raise DamagedRunError(self.path, f"chunk {digest.hex()} does not match its digest")

    def _find(self, table: sql.Table, digest: bytes, *, with_content: bool = True) -> Row | None:
        if table not in self._lookups:
            added = schema.ADDED_CONTENT[table]
            self._lookups[table] = (
                _lookup(table, self._has_digest(table)),
                _lookup(added, added.c.digest == _DIGEST),
            )
        in_file, in_overlay = self._lookups[table]
        rows = self.fetch(in_file.content if with_content else in_file.presence, {"digest": digest})
        if self.overlaid and not rows:
            rows = self.fetch(in_overlay.content if with_content else in_overlay.presence, {"digest": digest})
        return rows[0] if rows else None

    def _find_all(self, statement: str, digests: Sequence[bytes], *more: object) -> list[Row]:
        """In any order. It does not look into an overlay. `more` fills the marks after the digests'."""
        rows = []
        for at in range(0, len(digests), _BATCH):
            batch = digests[at : at + _BATCH]
            rows += self.fetch(statement, [*batch, *[None] * (_BATCH - len(batch)), *more])
        return rows

    @cached_property
    def _chunks_lookup(self) -> str:
        return compiled(sql.select(schema.chunks).where(self._has_digest(schema.chunks, _is_in_batch)))

    @cached_property
    def _finite_sketches_lookup(self) -> str:
        own = schema.sketches.c
        counts = own.nans, own.positive_infinities, own.negative_infinities
        query = sql.select(own.digest, own.measures).where(self._has_digest(schema.sketches, _is_in_batch))
        query = query.where(own.type == _MARK, own.size == _MARK, *(count == 0 for count in counts))
        return compiled(query.where(sql.func.typeof(own.measures) == "blob"))

    @cached_property
    def _sketch_lookup(self) -> _Lookup:
        return _lookup(schema.sketches, self._has_digest(schema.sketches))

    def _has_digest(
        self, table: sql.Table, match: Callable[[sql.Column[bytes]], Condition] = lambda own: own == _DIGEST
    ) -> Condition:
        name, index = schema.catalogue.c.name, schema.DIGEST_INDEXES.get(table)
        if index is not None and self.select(sql.select(name).where(name == index.name)):
            return match(table.c.digest)
        # Sketches have no index, nor has a run that was never closed. So make one outside the file.
        places = schema.DIGEST_PLACES[table]
        if table not in self._placed:
            # A row may have been stored several times. The first serves.
            key = [table.c[name] for name in ("digest", "type", "size") if name in table.c]
            rows = sql.select(table.c.digest, sql.func.min(schema.ROWID)).group_by(*key)
            self.execute(CreateTable(places))
            self.fetch("PRAGMA temp.cache_size = -8192")  # Lookups land all over it.
            self.execute(places.insert().prefix_with("OR IGNORE").from_select(list(places.c), rows))
            self._placed.add(table)
        return schema.ROWID.in_(sql.select(places.c.place).where(match(places.c.digest)))

    def _open(self, in_wal_mode: bool) -> None:
        # The machine that serves a shared folder sees a local disk, but its writer takes no locks.
        takes_turns = beside(self.path, WRITER).exists()
        if is_local(self.path) and not takes_turns:
            # That fails if it was left in WAL mode with no -shm, in a folder that cannot be written.
            with suppress(sqlite3.OperationalError):
                self._begin(connect(self.path, "mode=ro"))
                return
        if takes_turns or in_wal_mode:
            self._lease = Lease(self.path)
            weakref.finalize(self, self._lease.release)
        self._begin(read_without_locks(self.path))

    def _begin(self, connection: sql.Connection) -> None:
        self._connection, self._driver = connection, driver_of(connection)
        self._driver.execute("PRAGMA cache_size = -16384")
        self._driver.execute("BEGIN")
        self._driver.execute(_FIRST_READ).fetchall()

    def _checked_format(self) -> int:
        if self.fetch("PRAGMA application_id")[0][0] != APPLICATION_ID:
            raise HiptraceError(
                f"{self.path} is a SQLite database but not a hiptrace run", "make one with `hiptrace record`"
            )
        version: int = self.fetch("PRAGMA user_version")[0][0]
        if version > schema.FORMAT_VERSION:
            raise HiptraceError(
                f"{self.path} has format version {version}, newer than this hiptrace reads"
                f" ({schema.FORMAT_VERSION})",
                "upgrade hiptrace",
            )
        # A view in a table's place would run a stranger's query.
        entry = schema.catalogue.c
        real = sql.select(entry.name).where(entry.type == "table", entry.rootpage > 0)
        needed = set(schema.metadata.tables) - {table.name for table in NEW_TABLES if version == 1}
        present = {name for (name,) in self.select(real)}
        if not present and self.size <= schema.PAGE_BYTES:
            self.close()
            raise EmptyRunError(
                f"{self.path} is empty",
                f"its recording has not begun or was killed at once, or it was copied without its {LOG} file",
            )
        self._has_bodies = schema.bodies.name in present  # Format 1 has none.
        if missing := needed - present - {schema.bodies.name}:
            raise DamagedRunError(self.path, f"it has no table {min(missing)}")
        return version


def _check_header(path: Path) -> bool:
    """Returns whether the file is in WAL mode, as it is until it has been closed."""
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
    fix = "make a run with `hiptrace record`"
    if size == 0:
        raise EmptyRunError(f"{path} is empty", fix)
    if not header.startswith(b"SQLite format 3\0"):
        raise HiptraceError(f"{path} is not a hiptrace run", fix)
    page_size, pages = int.from_bytes(header[16:18]), int.from_bytes(header[28:32])
    expected = pages * (65536 if page_size == 1 else page_size)
    if size < max(expected, 100) and not beside(path, LOG).exists():
        raise DamagedRunError(path, f"it is truncated to {size:,} of {expected:,} bytes")
    return header[18:19] == b"\2"
