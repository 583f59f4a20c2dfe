"""Shows a file of format 1 as one of format 2, through temporary tables and views. The file never changes."""

from dataclasses import replace
from typing import Any

import sqlalchemy as sql
from sqlalchemy.schema import CreateTable

from hiptrace.model.ops import Edge, OpKind
from hiptrace.model.rows import parse_process, parse_run, process_row, run_row
from hiptrace.store import schema
from hiptrace.store.statements import compiled
from hiptrace.store.validation import well_typed

# What format 2 added.
NEW_TABLES = (schema.seals, schema.scopes, schema.views, schema.sketches, schema.sweeps)
_NEW_COLUMNS = {
    schema.kernels: ["variables", "code", "file", "line"],
    schema.frames: ["callee"],
    schema.sites: ["scope", "edge"],
    schema.allocations: ["scratch"],
    schema.ops: ["invocation"],
    schema.operands: ["view"],
}
# Its sites have no edge, but their kind and call tell it. The first pattern that matches counts.
_EDGES = {
    "sync *DeviceSynchronize*": Edge.DEVICE_WAIT,
    "sync *CtxSynchronize*": Edge.DEVICE_WAIT,
    "sync *StreamSynchronize*": Edge.STREAM_WAIT,
    "sync *EventSynchronize*": Edge.EVENT_WAIT,
    "sync *EventRecord*": Edge.EVENT_RECORD,
    "sync *WaitEvent*": Edge.AFTER_EVENT,
    "sync *Wait*": Edge.AFTER_VALUE,
    "sync *Signal*": None,
    "sync *": Edge.HOST_FUNCTION,
    "call *": Edge.UNKNOWN,
    "* *WriteValue*": Edge.VALUE_WRITE,
    "* *Async*": None,
    "* *GraphLaunch*": None,
    **{f"{kind} *": Edge.BLOCKING for kind in (OpKind.COPY, OpKind.MEMSET, OpKind.FREE)},
}


def migrate_format_1(connection: sql.Connection) -> None:
    """Its descriptions also lack the newer keys, and hold credentials as they were typed."""
    runs = [run_row(well_typed(parse_run(info))) for _, info in connection.execute(sql.select(schema.run))]
    processes = [
        process_row(number, replace(well_typed(parse_process(info)), from_format_1=True))
        for number, info in connection.execute(sql.select(schema.processes))
    ]
    replaced = {schema.run: runs, schema.processes: processes}
    for table in (*replaced, *NEW_TABLES):
        shadow = schema.shadow_of(table)
        connection.execute(CreateTable(shadow))
        for row in replaced.get(table, ()):
            connection.execute(shadow.insert().values(row))
    for table, added in _NEW_COLUMNS.items():
        stored = table.to_metadata(sql.MetaData(), schema="main")
        columns = (_filled(stored, each.name) if each.name in added else each for each in stored.c)
        connection.exec_driver_sql(f"CREATE TEMP VIEW {table.name} AS {compiled(sql.select(*columns))}")


def _filled(table: sql.Table, name: str) -> sql.ColumnElement[Any]:
    if name != schema.sites.c.edge.name:
        return sql.null().label(name)
    matches = (table.c.kind + " " + table.c.call).bool_op("GLOB")
    return sql.case(*((matches(glob), edge and edge.value) for glob, edge in _EDGES.items())).label(name)
