"""Opens SQLite files."""

import _sqlite3
import ctypes
import os
import sqlite3
from contextlib import closing, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from urllib.parse import quote

import sqlalchemy as sql
from sqlalchemy.pool import NullPool

from hiptrace.model.errors import HiptraceError
from hiptrace.store.filesystems import LOG, beside

DATABASE_ERRORS = (sqlite3.Error, sql.exc.DBAPIError)
_MAX_VALUE_BYTES = 64 << 20
_OLDEST_SQLITE = (3, 26)  # RHEL 8's.
_next_driver: ContextVar[sqlite3.Connection] = ContextVar("next_driver")


def connect(path: Path, options: str) -> sql.Connection:
    """A connection that begins no transaction of its own. `options` are those of a SQLite URI."""
    return _wrapped(_open(path, options))


def write_without_locks(path: Path) -> sql.Connection:
    return _wrapped(_open_without_locks(path, "rw"))


def read_without_locks(path: Path) -> sql.Connection:
    """Sees the file and what its log holds now. It changes neither, and makes no file."""
    with suppress(FileNotFoundError):
        if beside(path, LOG).stat().st_size:
            driver = _open_without_locks(path, "ro")
            # On closing, SQLite copies the log into the file, and if that succeeds, deletes it: even a live
            # writer's. Only a log with no commit can be copied into a read-only file. That is rare, and the
            # connection then stays open for good. Before 3.12, Python offers no other way to prevent it.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(driver))
            if _cannot_copy_log(driver):
                ctypes.pythonapi.Py_DecRef(ctypes.py_object(driver))
                return _wrapped(driver)
    return connect(path, "immutable=1")


def forgo_mutexes() -> None:
    """SQLite takes several for each value that it is given. Call this before the process opens any database.

    From then on, no two threads may use a connection at once. It does nothing if Python has SQLite built in.
    """
    multithread, memstatus = 2, 9  # SQLITE_CONFIG_MULTITHREAD and SQLITE_CONFIG_MEMSTATUS.
    with suppress(AttributeError):
        library = ctypes.CDLL(_sqlite3.__file__)
        configure, initialize = library.sqlite3_config, library.sqlite3_initialize
        library.sqlite3_shutdown()
        configure(multithread)
        configure(memstatus, 0)
        initialize()


def driver_of(connection: sql.Connection) -> sqlite3.Connection:
    """For compiled statements, and for SQLite's own commands, such as PRAGMA, which Core cannot express."""
    driver = connection.connection.driver_connection
    assert isinstance(driver, sqlite3.Connection)
    return driver


def cause_of(error: Exception) -> BaseException:
    """The driver's own error, without the statement and the link that SQLAlchemy adds to it."""
    return getattr(error, "orig", None) or error


@cache
def _require_capable_sqlite() -> None:
    """Otherwise a query that it cannot run would make a run seem damaged."""
    with suppress(sqlite3.OperationalError), closing(sqlite3.connect(":memory:")) as probe:
        probe.execute("SELECT json_valid(1)")
        if sqlite3.sqlite_version_info >= _OLDEST_SQLITE:
            return
    raise HiptraceError(
        f"this Python has SQLite {sqlite3.sqlite_version}, and hiptrace needs 3.26 or later, with JSON",
        "install hiptrace with a Python from uv or conda",
    )


def _open(path: Path, options: str) -> sqlite3.Connection:
    _require_capable_sqlite()
    uri = f"file:{quote(os.fsencode(path.absolute()))}?{options}"
    driver = sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)
    driver.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _MAX_VALUE_BYTES)
    driver.execute("PRAGMA trusted_schema = OFF")
    return driver


def _open_without_locks(path: Path, mode: str) -> sqlite3.Connection:
    driver = _open(path, f"mode={mode}&vfs=unix-none")
    driver.execute("PRAGMA locking_mode = EXCLUSIVE")  # Keeps the log's index in private memory, not in -shm.
    return driver


def _cannot_copy_log(driver: sqlite3.Connection) -> bool:
    driver.execute("PRAGMA synchronous = OFF")
    try:
        driver.execute("PRAGMA wal_checkpoint").fetchall()
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode in (sqlite3.SQLITE_IOERR_WRITE, sqlite3.SQLITE_READONLY):
            return True
        raise
    return False


def _wrapped(driver: sqlite3.Connection) -> sql.Connection:
    token = _next_driver.set(driver)
    try:
        return _engine().connect()
    finally:
        _next_driver.reset(token)


@cache
def _engine() -> sql.Engine:
    """One for all files, since an engine keeps the statements that it has compiled."""
    engine = sql.create_engine("sqlite://", creator=lambda: _next_driver.get(), poolclass=NullPool)
    sql.event.listen(engine, "handle_error", _stay_open)
    return engine


def _stay_open(context: sql.ExceptionContext) -> None:
    """SQLAlchemy would close the file after a Ctrl-C in a query, and the run would then seem damaged."""
    context.is_disconnect = False
