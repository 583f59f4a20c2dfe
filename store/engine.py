"""Opens SQLite files."""

import os
import sqlite3
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from urllib.parse import quote

import sqlalchemy as sql
from sqlalchemy.pool import NullPool

DATABASE_ERRORS = (sqlite3.Error, sql.exc.DBAPIError)
_MAX_VALUE_BYTES = 64 << 20
_next_uri: ContextVar[str] = ContextVar("next_uri")


def connect(path: Path, options: str) -> sql.Connection:
    """A connection that begins no transaction of its own. `options` are those of a SQLite URI."""
    _next_uri.set(f"file:{quote(os.fsencode(path.absolute()))}?{options}")
    return _engine().connect()


def driver_of(connection: sql.Connection) -> sqlite3.Connection:
    """For compiled statements, and for SQLite's own commands, such as PRAGMA, which Core cannot express."""
    driver = connection.connection.driver_connection
    assert isinstance(driver, sqlite3.Connection)
    return driver


def cause_of(error: Exception) -> BaseException:
    """The driver's own error, without the statement and the link that SQLAlchemy adds to it."""
    return getattr(error, "orig", None) or error


@cache
def _engine() -> sql.Engine:
    """One for all files, since an engine keeps the statements that it has compiled."""

    def create() -> sqlite3.Connection:
        driver = sqlite3.connect(_next_uri.get(), uri=True, isolation_level=None, check_same_thread=False)
        driver.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _MAX_VALUE_BYTES)
        return driver

    engine = sql.create_engine("sqlite://", creator=create, poolclass=NullPool)
    sql.event.listen(engine, "handle_error", _stay_open)
    return engine


def _stay_open(context: sql.ExceptionContext) -> None:
    """SQLAlchemy would close the file after a Ctrl-C in a query, and the run would then seem damaged."""
    context.is_disconnect = False
