"""Copies a window of launches into a run of its own."""

import json
from dataclasses import replace
from pathlib import Path

import sqlalchemy as sql

from hiptrace.model.digest import CHUNK_BYTES
from hiptrace.model.rows import Row, process_row, run_row
from hiptrace.model.runs import Retake
from hiptrace.model.schema import Table
from hiptrace.model.selectors import LaunchRange
from hiptrace.model.sketch import sketch_row
from hiptrace.store import schema
from hiptrace.store.queries.operands import allocations_written_before
from hiptrace.store.queries.streams import non_blocking_streams
from hiptrace.store.reader import Process, Run, row_by_id, verify
from hiptrace.store.statements import FIRST, LAST, PROCESS, compiled
from hiptrace.store.writer import RunWriter

_BATCH_OPS = 4096
_SCOPE, _DETAIL = schema.sites.c.keys().index("scope"), schema.ops.c.keys().index("detail")
_OF_OPS = {
    table: compiled(sql.select(op.table).where(op.table.c.process == PROCESS, op.between(FIRST, LAST)))
    for table, op in ((Table.OPS, schema.ops.c.number), (Table.OPERANDS, schema.operands.c.op))
}


def op_numbers(process: Process, launches: LaunchRange) -> range:
    """The window's launches, with the copies that lead up to the first and follow the last."""
    first = process.op_of_launch(launches.first - 1) + 1 if launches.first > 1 else 1
    stop = process.last_op + 1 if launches.last is None else process.op_of_launch(launches.last + 1)
    return range(first, stop)


def write_slice(run: Run, processes: list[Process], launches: LaunchRange, path: Path) -> None:
    """One file, even from a folder of ranks. Ops and launches keep their numbers."""
    verify(run)  # The slice gets a seal of its own, which must not vouch for damage.
    info = replace(
        run.info,
        first_launch=launches.first,
        last_launch=launches.last,
        rank=None,
        world_size=None,
        job=None,
        retake=Retake(),
        problems=run.problems,
    )
    writer = RunWriter(path)
    try:
        writer.add(Table.RUN, [run_row(info)])
        for number, process in enumerate(processes, 1):
            writer.add(Table.PROCESSES, [process_row(number, process.info)])
            _ProcessCopy(process, number, writer).copy(op_numbers(process, launches))
    except BaseException:
        writer.abandon()
        raise
    writer.close()


class _ProcessCopy:
    def __init__(self, process: Process, new_id: int, writer: RunWriter) -> None:
        self._process, self._new_id, self._writer = process, new_id, writer
        self._sites: set[int] = set()
        self._allocations: set[int] = set()
        self._views: set[int] = set()
        self._digests: set[bytes] = set()
        self._unmarked_streams = set(non_blocking_streams(process))

    def copy(self, numbers: range) -> None:
        for first in numbers[::_BATCH_OPS]:
            self._copy_ops(first, min(first + _BATCH_OPS, numbers.stop) - 1)
        self._copy_sweeps(numbers)
        self._copy_allocations(numbers.start)
        sites = [self._process.site(site) for site in self._sites]
        kernels = {site.kernel for site in sites}
        site_rows = self._copy_by_id(Table.SITES, self._sites)
        self._copy_by_id(Table.SCOPES, {row[_SCOPE] for row in site_rows} - {None})
        self._copy_by_id(Table.VIEWS, self._views)
        self._copy_by_id(Table.KERNELS, {i for i, k in self._process.kernels.items() if k in kernels})
        for image in {kernel.image for kernel in kernels if kernel and kernel.image}:
            with self._process.file.checked():
                self._copy_content(bytes.fromhex(image.digest), image.size)
        stacks = self._copy_by_id(Table.STACKS, {site.stack for site in sites if site.stack is not None})
        with self._process.file.checked():
            self._copy_by_id(Table.FRAMES, {frame for row in stacks for frame in json.loads(row[2])})

    def _copy_ops(self, first: int, last: int) -> None:
        for row in self._copy(Table.OPS, _OF_OPS[Table.OPS], first=first, last=last):
            self._sites.add(row[2])
            if self._unmarked_streams:
                self._mark_stream(row)
        for row in self._copy(Table.OPERANDS, _OF_OPS[Table.OPERANDS], first=first, last=last):
            allocation, _, size, _, _, *digests, view = row[5:]
            if view is not None:
                self._views.add(view)
            if allocation is not None:
                self._allocations.add(allocation)
            for digest in set(filter(None, digests)) - self._digests:
                self._copy_content(digest, size)
        self._writer.commit()

    def _copy_sweeps(self, numbers: range) -> None:
        for number, sweep in enumerate(self._process.sweeps, 1):
            if sweep.since < numbers.stop and sweep.until >= numbers.start:
                self._writer.add(Table.SWEEPS, [(self._new_id, number, *sweep)])
                self._allocations.add(sweep.allocation)
                if sweep.found not in self._digests:
                    self._copy_content(sweep.found, sweep.size)

    def _mark_stream(self, op: Row) -> None:
        """Only a stream's first op says that it is non-blocking, and that may lie before the slice."""
        if (stream := self._process.site(op[2]).stream) in self._unmarked_streams:
            self._unmarked_streams.remove(stream)
            with self._process.file.checked():
                detail = json.dumps(json.loads(op[_DETAIL] or "{}") | {"non_blocking": 1})
            self._writer.add(Table.OPS, [(self._new_id, *op[1:_DETAIL], detail, *op[_DETAIL + 1 :])])

    def _copy_content(self, digest: bytes, size: int) -> None:
        chunks = self._process.file.chunks(digest, size) or []
        for chunk in chunks:
            if chunk.digest not in self._digests:
                self._writer.add(Table.CHUNKS, [(chunk.digest, self._process.file.read_chunk(chunk))])
                self._digests.add(chunk.digest)
        if chunks and size > CHUNK_BYTES:
            self._writer.add(Table.CHUNK_LISTS, [(digest, b"".join(chunk.digest for chunk in chunks))])
        self._writer.add(
            Table.SKETCHES, [sketch_row(digest, each) for each in self._process.file.sketches(digest)]
        )
        self._digests.add(digest)

    def _copy_allocations(self, first_op: int) -> None:
        """Memory that an earlier op may have written becomes older than the recording."""
        written = allocations_written_before(self._process, first_op)
        # An op with a gap may have written anything.
        unseen = bool(self._process.gaps)
        for allocation in map(self._process.allocation, self._allocations):
            born = allocation.born
            if born is not None and born < first_op - 1 and (unseen or allocation.id in written):
                allocation = allocation._replace(born=None)
            self._writer.add(Table.ALLOCATIONS, [(self._new_id, *allocation)])

    def _copy_by_id(self, table: Table, ids: set[int]) -> list[Row]:
        statement = row_by_id(schema.TABLES[table])
        return [row for row_id in sorted(ids) for row in self._copy(table, statement, id=row_id)]

    def _copy(self, table: Table, statement: str, **values: int) -> list[Row]:
        rows = self._process.file.fetch(statement, {"process": self._process.id, **values})
        self._writer.add(table, [(self._new_id, *row[1:]) for row in rows])
        return rows
