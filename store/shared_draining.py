"""Moves committed pages from the log to the file on a shared file system, taking turns with its readers.

The log's index is in the memory of the writer's one connection, so no other thread can do the copying. Each
step is synced before the next, since other machines see only that, and this one may fail at any time.
"""

import os
import sqlite3
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from hiptrace.store import schema
from hiptrace.store.filesystems import LOG, beside
from hiptrace.store.turns import Turns

_MAX_LOG_BYTES = 64 << 20
# Readers can let the log grow to this, or until copying it would stall the recording for so long.
_MAX_HELD_BYTES, _MAX_COPY_SECONDS = 2 << 30, 5
_SYNC_SECONDS, _SYNC_BYTES = 0.5, 4 << 20  # Smaller commits are synced only so often.


class SharedDrain:
    def __init__(self, path: Path, descriptor: int, driver: sqlite3.Connection, turns: Turns) -> None:
        self._descriptor, self._driver, self._turns = descriptor, driver, turns
        self._driver.execute("PRAGMA synchronous = NORMAL")
        self._driver.execute(f"PRAGMA user_version = {schema.FORMAT_VERSION}")  # A write makes the log.
        self._log = open(beside(path, LOG), "r+b", buffering=0)  # noqa: SIM115
        # Any SQLite that sees no lock would take the log for a dead writer's, and copy and delete it.
        with suppress(OSError):
            os.fchmod(self._log.fileno(), 0o400)
        self._thread, self._closing = ThreadPoolExecutor(1), threading.Event()
        self._syncs: list[Future[None]] = []
        self.log_bytes = 0  # An estimate, since asking NFS would make it write the file out.
        self.file_bytes, self._bytes_a_second = 0, 0.0

    def after_commit(self, commit_bytes: int) -> None:
        self.log_bytes += commit_bytes
        is_first = not self.file_bytes  # From then on the file is a run even without its log.
        if is_first or self.log_bytes > _MAX_LOG_BYTES:
            size = self._driver.execute("PRAGMA page_count").fetchone()[0] * schema.PAGE_BYTES
            growth = size - self.file_bytes
            if self.log_bytes > _MAX_HELD_BYTES or growth > self._bytes_a_second * _MAX_COPY_SECONDS:
                self._turns.begin()
                self._rewrite(size)
            elif self._turns.begin_unless_read():
                self._rewrite(size)
        while self._syncs and self._syncs[0].done():
            self._syncs.pop(0).result()  # A network reports a full disk or quota only now.
        if len(self._syncs) < 2:  # Otherwise one has yet to start.
            self._syncs.append(self._thread.submit(self._sync, commit_bytes))

    def close(self) -> None:
        self._closing.set()
        self._thread.shutdown()
        with suppress(OSError):  # SQLite meets the same error when it syncs the log.
            self._log.close()

    def finish(self) -> None:
        """After the last commit. Raises unless everything has reached the file."""
        for sync in self._syncs:
            sync.result()
        self._turns.begin()
        self._driver.execute("PRAGMA wal_checkpoint").fetchall()

    def _rewrite(self, size: int) -> None:
        started = time.monotonic()
        self._driver.execute("PRAGMA wal_checkpoint").fetchall()
        self._bytes_a_second = max(size - self.file_bytes, 1 << 20) / (time.monotonic() - started)
        self._turns.begin()  # For a reader that took the writer for dead, and relies on the whole log.
        self._driver.execute(f"PRAGMA user_version = {schema.FORMAT_VERSION}")  # A write starts the log over.
        os.fdatasync(self._log.fileno())
        self._turns.finish()
        os.posix_fadvise(self._descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
        self.log_bytes, self.file_bytes = 0, size

    def _sync(self, commit_bytes: int) -> None:
        os.fdatasync(self._log.fileno())
        if commit_bytes < _SYNC_BYTES:
            self._closing.wait(_SYNC_SECONDS)
