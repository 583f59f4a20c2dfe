"""Makes an open run show other ops and content, through temporary tables that hide those of its file."""

from collections.abc import Callable
from itertools import pairwise

import sqlalchemy as sql
from sqlalchemy.dialects import sqlite
from sqlalchemy.schema import CreateTable

from hiptrace.model.digest import chunk_bounds, digest_of, join_digests
from hiptrace.model.ops import Allocation, Op
from hiptrace.model.rows import Row
from hiptrace.store import schema
from hiptrace.store.reader import Process


class Overlay:
    def __init__(self, process: Process) -> None:
        self._process, self._file = process, process.file
        if self._file.overlaid:
            return
        for table in (schema.ops, schema.operands, schema.allocations):
            copy = table.to_metadata(sql.MetaData(), schema="temp")
            self._file.fetch(str(CreateTable(copy).compile(dialect=sqlite.dialect())))
            self._file.fetch(f"INSERT INTO temp.{table.name} SELECT * FROM main.{table.name}")
        self._file.fetch("CREATE TABLE temp.added_chunks (digest PRIMARY KEY, encoding, data)")
        self._file.fetch("CREATE TABLE temp.added_chunk_lists (digest PRIMARY KEY, chunks)")
        self._file.overlaid = True

    def replace_op(self, op: Op) -> None:
        self._put("ops", (self._process.id, op.number, op.site.id, *op[2:-1]))
        for operand in op.operands:
            self._put("operands", (self._process.id, op.number, *operand))

    def replace_allocation(self, allocation: Allocation) -> None:
        self._put("allocations", (self._process.id, *allocation))

    def add_content(self, size: int, read: Callable[[int, int], bytes]) -> bytes:
        """Adds a region, whose bytes `read(start, stop)` gives, and returns its digest."""
        digests = []
        for start, stop in pairwise(chunk_bounds(size)):
            data = read(start, stop)
            digests.append(digest_of(data))
            self._put("added_chunks", (digests[-1], schema.RAW, data), conflict="IGNORE")
        listed = b"".join(digests)
        self._put("added_chunk_lists", (join_digests(listed), listed), conflict="IGNORE")
        return join_digests(listed)

    def process(self) -> Process:
        """The process anew, since the old one remembers what it has read."""
        return Process(self._file, self._process.id, self._process.info)

    def _put(self, table: str, row: Row, conflict: str = "REPLACE") -> None:
        self._file.fetch(f"INSERT OR {conflict} INTO temp.{table} VALUES ({', '.join('?' * len(row))})", row)
