"""Opens SQLite files."""

import os
import sqlite3
from pathlib import Path
from urllib.parse import quote

import sqlalchemy as sql
from sqlalchemy.pool import NullPool


def connect(path: Path, options: str) -> sql.Connection:
    """A connection that begins no transaction of its own. `options` are those of a SQLite URI."""
    uri = f"file:{quote(os.fsencode(path.absolute()))}?{options}"

    def create() -> sqlite3.Connection:
        return sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)

    return sql.create_engine("sqlite://", creator=create, poolclass=NullPool).connect()


def driver_of(connection: sql.Connection) -> sqlite3.Connection:
    """For bulk rows, where SQLAlchemy's result objects would double the cost."""
    driver = connection.connection.driver_connection
    assert isinstance(driver, sqlite3.Connection)
    return driver
