"""The tables of model/schema.py in SQLite, with the indexes, the view and the marks of a run's file."""

from typing import Any

import sqlalchemy as sql

from hiptrace.model.schema import COLUMNS, Table

FORMAT_VERSION = 2
PAGE_BYTES = 65536
RAW, ZSTD = ENCODINGS = range(2)  # Of a chunk. Its `encoding` is one of these, plus twice the id of its body.

metadata = sql.MetaData()
_TYPES: dict[type, type[sql.types.TypeEngine[object]]] = {
    int: sql.Integer,
    str: sql.Text,
    bytes: sql.LargeBinary,
}


def _table(table: Table) -> sql.Table:
    columns = [
        sql.Column(column.name, _TYPES[column.type], primary_key=column.in_key, nullable=column.nullable)
        for column in COLUMNS[table]
    ]
    # Without a rowid, SQLite keeps rows in the order of their key, so a range of ops is one sequential read.
    clustered = sum(column.in_key for column in COLUMNS[table]) > 1
    return sql.Table(table.name.lower(), metadata, *columns, sqlite_with_rowid=not clustered)


TABLES = {table: _table(table) for table in Table}
run, processes, kernels = TABLES[Table.RUN], TABLES[Table.PROCESSES], TABLES[Table.KERNELS]
frames, stacks, sites = TABLES[Table.FRAMES], TABLES[Table.STACKS], TABLES[Table.SITES]
allocations, ops, operands = TABLES[Table.ALLOCATIONS], TABLES[Table.OPS], TABLES[Table.OPERANDS]
scopes, views = TABLES[Table.SCOPES], TABLES[Table.VIEWS]
chunks, chunk_lists = CONTENT_TABLES = TABLES[Table.CHUNKS], TABLES[Table.CHUNK_LISTS]
sketches, sweeps = TABLES[Table.SKETCHES], TABLES[Table.SWEEPS]

# A chunk is slightly more than a page can hold, and as one value it would take a page and a seventh. So a
# large one's first bytes are a row here, which fills one page, and its row in `chunks` has only the rest.
bodies = sql.Table(
    "bodies",
    metadata,
    sql.Column("id", sql.Integer, primary_key=True),
    sql.Column("data", sql.LargeBinary, nullable=False),
)
BODY_BYTES = PAGE_BYTES - 64  # SQLite lets a row overflow unless it is 35 bytes less than a page.

# The store makes this one itself; see seal.py. `numbers` and `others` name the columns that `digest` covers.
seals = sql.Table(
    "seals",
    metadata,
    sql.Column("name", sql.Text, primary_key=True),
    sql.Column("numbers", sql.Text, nullable=False),
    sql.Column("others", sql.Text, nullable=False),
    sql.Column("digest", sql.LargeBinary, nullable=False),
    sqlite_with_rowid=False,
)

# The 0 is spelt out, since SQLite picks a partial index by the text of its condition.
HAS_GAPS = ops.c.gaps != sql.literal_column("0")

# Each commit would dirty pages all over these indexes. So they stay out of `metadata` until the end.
_op = ops.to_metadata(sql.MetaData()).c
GAPS_INDEX = sql.Index(
    "ops_with_gaps", _op.process, _op.site, _op.gaps, sqlite_where=_op.gaps != sql.literal_column("0")
)
# Sketches get none: it would add an eighth to their size, and a reader makes its own in a fraction of a
# diff's time.
DIGEST_INDEXES = {
    table: sql.Index(f"{table.name}_by_digest", table.to_metadata(sql.MetaData()).c.digest, unique=True)
    for table in CONTENT_TABLES
}

# Text, because the file keeps it as written for those who use plain SQL.
OP_LIST_VIEW = """
CREATE VIEW op_list AS
SELECT ops.process, ops.number, sites.kind, coalesce(kernels.name, sites.call) AS name,
       CASE sites.kind WHEN 'launch' THEN ops.launch END AS launch,
       ops.occurrence, sites.stream, sites.device, sites.thread, ops.status, ops.gaps
FROM ops JOIN sites ON sites.process = ops.process AND sites.id = ops.site
LEFT JOIN kernels ON kernels.process = sites.process AND kernels.id = sites.kernel
"""

catalogue = sql.table("sqlite_master", sql.column("type"), sql.column("name"), sql.column("rootpage"))
ROWID = sql.literal_column("rowid", sql.Integer)


def _temporary(name: str, *columns: sql.Column[Any], rowid: bool) -> sql.Table:
    key = sql.Column("digest", sql.LargeBinary, primary_key=True)
    return sql.Table(name, sql.MetaData(), key, *columns, schema="temp", sqlite_with_rowid=rowid)


# A reader makes these outside the file: a stand-in for a missing index, and the content that an overlay adds.
DIGEST_PLACES = {
    table: _temporary(f"{table.name}_places", sql.Column("place", sql.Integer, primary_key=True), rowid=False)
    for table in (*CONTENT_TABLES, sketches)
}
ADDED_CONTENT = {
    table: _temporary(
        f"added_{table.name}", *(sql.Column(c.name, c.type) for c in list(table.c)[1:]), rowid=True
    )
    for table in CONTENT_TABLES
}
# And a stand-in for an index of operands by their allocation, which few diffs need.
ALLOCATION_USES = sql.Table(
    "allocation_uses",
    sql.MetaData(),
    *(sql.Column(name, sql.Integer, primary_key=True) for name in ("process", "allocation", "op")),
    schema="temp",
    sqlite_with_rowid=False,
)


def shadow_of(table: sql.Table) -> sql.Table:
    """A temporary table that hides `table` from every query, since SQLite looks among those first."""
    return table.to_metadata(sql.MetaData(), schema="temp")
