"""Writes one recording to its file as the messages arrive."""

import shutil
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hiptrace.agent import wire
from hiptrace.collector.rows import BadMessageError, Values, column_of, unpack_rows
from hiptrace.model.rows import run_row
from hiptrace.model.runs import RunInfo
from hiptrace.model.schema import Table
from hiptrace.store.writer import RunWriter

COMMIT_SECONDS = 0.1
_COMMIT_BYTES = 8 << 20
_DISK_RESERVE = 8 << 20  # Left for the program, and for closing the file.
_MAX_IN_FLIGHT_BYTES = 256 << 20


class DiskFullError(Exception):
    pass


class Intake:
    def __init__(self, path: Path, info: RunInfo) -> None:
        self._info = info
        self._writer = RunWriter(path)
        self._writer.add(Table.RUN, [run_row(self._info)])
        self._writer.commit()
        # The packed rows of ops that have begun and not ended, by process and op number. The row of the
        # finished op supersedes them; what is left at `close` is written, to show what ran at a crash.
        self._in_flight: dict[int, dict[int, bytes]] = defaultdict(dict)
        self._sequences: dict[int, int] = defaultdict(int)  # Messages so far, by process.
        self._uncommitted = 0  # Bytes.
        self._measure_disk()
        self._torn = False  # Set around each write, so that it stays set if one fails half way.
        self._committed_at = self.heard_at = time.monotonic()

    def take(self, process: int, sequence: int, frames: Sequence[memoryview]) -> tuple[int, int]:
        """Checks and writes the rows of one message. Returns the run's size so far, and `capacity`."""
        self._sequences[process] += 1
        if sequence != self._sequences[process]:
            raise BadMessageError("an earlier message was lost")
        size = sum(map(len, frames))
        if not self._uncommitted:  # Only once for each commit, since a file server may have to be asked.
            self._measure_disk()
        # Twice the size, since each byte goes to SQLite's log and then to the file.
        if self._room < 2 * (size + self._uncommitted):
            raise DiskFullError
        tables = unpack_rows(frames, process)
        self._torn = True
        self._track_in_flight(process, tables)
        self._write(tables)
        self._torn = False
        self._uncommitted += size
        self.commit_if_due()
        return self._writer.size, self.capacity

    def commit_if_due(self) -> None:
        overdue = time.monotonic() - self._committed_at >= COMMIT_SECONDS
        if self._uncommitted >= _COMMIT_BYTES or (self._uncommitted and overdue):
            self._torn = True
            self._writer.commit()
            self._torn, self._uncommitted, self._committed_at = False, 0, time.monotonic()

    def close(self, info: RunInfo | None = None, problem: str | None = None) -> None:
        """`info` is the recorder's last word on the run. Without it, the run says that it was cut off."""
        try:
            if info is not None:
                self._info = replace(info, retake=self._info.retake)  # A daemon's recorder does not know it.
            if problem:
                self._info.problems.append(problem)
            if self._torn:  # The ops in flight go too, since they may refer to rows that are rolled back.
                self._writer.roll_back()
                self._in_flight.clear()
            for process, ops in self._in_flight.items():
                for rows in ops.values():
                    tables = unpack_rows([rows], process)
                    self._write({table: tables.get(table, ()) for table in (Table.OPS, Table.OPERANDS)})
            self._writer.add(Table.RUN, [run_row(self._info)])
            self._writer.close()
        finally:
            self.abandon()

    def abandon(self) -> None:
        self._writer.abandon()

    def _measure_disk(self) -> None:
        free, log = shutil.disk_usage(self._writer.path).free, self._writer.log_bytes
        self._room = free - _DISK_RESERVE - log
        self.capacity = free + log + self._writer.file_bytes  # What would be free without this run.

    def _track_in_flight(self, process: int, tables: dict[int, Values]) -> None:
        ops = self._in_flight[process]
        begun = tables.pop(wire.IN_FLIGHT, ())
        ops.update(zip(begun[::2], begun[1::2], strict=True))
        for number in column_of(Table.OPS, tables.get(Table.OPS, ()), 1):
            ops.pop(number, None)
        if sum(map(len, ops.values())) + 64 * len(ops) > _MAX_IN_FLIGHT_BYTES:
            raise BadMessageError("too many ops are in flight")

    def _write(self, tables: dict[int, Values]) -> None:
        for table, values in tables.items():
            self._writer.add_values(Table(table), values)
