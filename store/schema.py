"""The SQLite schema. docs/format.md describes each column."""

import sqlalchemy as sql
from sqlalchemy.types import TypeEngine

from hiptrace.model.rows import Table

APPLICATION_ID = 0x48495054  # "HIPT"
FORMAT_VERSION = 1
RAW, ZSTD = 0, 1  # Encodings of a chunk.

metadata = sql.MetaData()
_TYPES: dict[str, type[TypeEngine[object]]] = {
    "int": sql.Integer,
    "text": sql.Text,
    "blob": sql.LargeBinary,
}


def _table(name: str, key: str, others: str, *, rowid: bool = False) -> sql.Table:
    """Columns are written `name`, `name:text` or `name:blob`, with `?` where NULL is allowed."""

    def column(word: str, in_key: bool) -> sql.Column[object]:
        column_name, _, kind = word.rstrip("?").partition(":")
        return sql.Column(column_name, _TYPES[kind or "int"], primary_key=in_key, nullable=word.endswith("?"))

    columns = [column(word, True) for word in key.split()] + [column(word, False) for word in others.split()]
    return sql.Table(name, metadata, *columns, sqlite_with_rowid=rowid)


run = _table("run", "id", "info:text", rowid=True)
processes = _table("processes", "id", "info:text", rowid=True)
kernels = _table("kernels", "process id", "symbol:text name:text code_hash:text? parameters:text?")
frames = _table("frames", "process id", "binary:text? offset function:text? file:text? line?")
stacks = _table("stacks", "process id", "frames:text")
sites = _table(
    "sites",
    "process id",
    "kind:text call:text kernel? stream device thread grid_x grid_y grid_z block_x block_y block_z"
    " shared stack?",
)
allocations = _table("allocations", "process id", "address size kind:text device name:text? born?")
ops = _table(
    "ops",
    "process number",
    "site launch occurrence status? gaps start duration args:blob? detail:text? marker:text?",
)
operands = _table(
    "operands",
    "process op position",
    "path:text role allocation? offset size parent? held_at? before:blob? after:blob? outside:blob?",
)
# Digests are random, so an index on them would dirty a page for every chunk. It is mostly built on closing.
chunks = _table("chunks", "", "digest:blob encoding data:blob", rowid=True)
chunk_lists = _table("chunk_lists", "", "digest:blob chunks:blob", rowid=True)
CONTENT_TABLES = (chunks, chunk_lists)

sql.Index("ops_with_gaps", ops.c.process, ops.c.site, ops.c.gaps, sqlite_where=sql.text("gaps != 0"))

TABLES = {table: metadata.tables[table.name.lower()] for table in Table}

OP_LIST_VIEW = """
CREATE VIEW op_list AS
SELECT ops.process, ops.number, sites.kind, coalesce(kernels.name, sites.call) AS name,
       CASE sites.kind WHEN 'launch' THEN ops.launch END AS launch,
       ops.occurrence, sites.stream, sites.device, sites.thread, ops.status, ops.gaps
FROM ops JOIN sites ON sites.process = ops.process AND sites.id = ops.site
LEFT JOIN kernels ON kernels.process = sites.process AND kernels.id = sites.kernel
"""


def seal_of(started: float) -> int:
    """The modification time that a file is given as it is closed. Any later write or plain copy breaks it."""
    return int(started) - 1


def digest_index(table: sql.Table) -> str:
    return f"{table.name}_by_digest"
