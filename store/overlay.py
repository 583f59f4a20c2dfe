"""Makes an open run show other ops and content, through temporary tables that hide those of its file."""

from collections.abc import Callable
from itertools import pairwise

import sqlalchemy as sql
from sqlalchemy.schema import CreateTable

from hiptrace.model.digest import chunk_bounds, digest_of, join_digests
from hiptrace.model.ops import Allocation, Op
from hiptrace.model.rows import Row
from hiptrace.store import schema
from hiptrace.store.reader import Process
from hiptrace.store.statements import compiled_insert

_SHADOWS = {table: schema.shadow_of(table) for table in (schema.ops, schema.operands, schema.allocations)}
_INSERTS = {table: compiled_insert(shadow, "REPLACE") for table, shadow in _SHADOWS.items()} | {
    table: compiled_insert(added, "IGNORE") for table, added in schema.ADDED_CONTENT.items()
}


class Overlay:
    def __init__(self, process: Process) -> None:
        self._process, self._file = process, process.file
        if self._file.overlaid:
            return
        for table, shadow in _SHADOWS.items():
            stored = table.to_metadata(sql.MetaData(), schema="main")
            self._file.execute(CreateTable(shadow))
            self._file.execute(shadow.insert().from_select(list(shadow.c), sql.select(stored)))
        for added in schema.ADDED_CONTENT.values():
            self._file.execute(CreateTable(added))
        self._file.overlaid = True

    def replace_op(self, op: Op) -> None:
        self._put(schema.ops, (self._process.id, op.number, op.site.id, *op[2:-1]))
        for operand in op.operands:
            self._put(schema.operands, (self._process.id, op.number, *operand))

    def replace_allocation(self, allocation: Allocation) -> None:
        self._put(schema.allocations, (self._process.id, *allocation))

    def add_content(self, size: int, read: Callable[[int, int], bytes]) -> bytes:
        """Adds a region, whose bytes `read(start, stop)` gives, and returns its digest."""
        digests = []
        for start, stop in pairwise(chunk_bounds(size)):
            data = read(start, stop)
            digests.append(digest_of(data))
            self._put(schema.chunks, (digests[-1], schema.RAW, data))
        listed = b"".join(digests)
        self._put(schema.chunk_lists, (join_digests(listed), listed))
        return join_digests(listed)

    def process(self) -> Process:
        """The process anew, since the old one remembers what it has read."""
        return Process(self._file, self._process.id, self._process.info)

    def _put(self, table: sql.Table, row: Row) -> None:
        self._file.fetch(_INSERTS[table], row)
