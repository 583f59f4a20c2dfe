"""Moves committed pages from the log to the file and a local disk, while the writer takes the next rows."""

import os
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from hiptrace.store.engine import connect, driver_of
from hiptrace.store.filesystems import LOG, beside

_MAX_LOG_BYTES = 128 << 20
_FLUSH_BYTES = 32 << 20


class Drain:
    def __init__(self, path: Path, descriptor: int) -> None:
        self._connection, self._descriptor = connect(path, "mode=rw"), descriptor
        self._driver = driver_of(self._connection)
        self._driver.execute("PRAGMA synchronous = OFF")
        self._threads = ThreadPoolExecutor(2)
        self._checkpoint: Future[None] | None = None
        self._flush: Future[None] | None = None
        self._flushed_size = self._logged = 0
        self._log = beside(path, LOG)

    @property
    def file_bytes(self) -> int:
        return os.fstat(self._descriptor).st_size

    @property
    def log_bytes(self) -> int:
        return self._log.stat().st_size

    def after_commit(self, commit_bytes: int) -> None:
        self._logged += commit_bytes
        if self._logged > _MAX_LOG_BYTES:
            # The log starts over only if it is empty as a transaction begins, so this one is waited for.
            self._settle()
            self._copy_log()
            self._logged = 0
        elif self._checkpoint is None or self._checkpoint.done():
            self._settle()
            self._checkpoint = self._threads.submit(self._copy_log)
        size = self.file_bytes
        if size - self._flushed_size > _FLUSH_BYTES and (self._flush is None or self._flush.done()):
            # Starts the disk on what is new, so that closing has little to wait for. Dropping the older
            # pages from the cache too would slow the writer.
            new = self._flushed_size, size - self._flushed_size
            self._flush = self._threads.submit(
                os.posix_fadvise, self._descriptor, *new, os.POSIX_FADV_DONTNEED
            )
            self._flushed_size = size

    def close(self) -> None:
        self._threads.shutdown()
        self._connection.close()

    def _settle(self) -> None:
        """Raises what the last checkpoint met, such as a full disk."""
        checkpoint, self._checkpoint = self._checkpoint, None
        if checkpoint:
            checkpoint.result()

    def _copy_log(self) -> None:
        self._driver.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
