"""Shows a file of format 1 as one of format 2, through temporary tables. The file is never changed."""

import sqlalchemy as sql
from sqlalchemy.schema import CreateTable

from hiptrace.model.rows import parse_process, parse_run, process_row, run_row
from hiptrace.store import schema
from hiptrace.store.validation import well_typed


def migrate_format_1(connection: sql.Connection) -> None:
    """It has no seal, and its descriptions lack the newer keys and hold credentials as they were typed."""
    runs = [run_row(well_typed(parse_run(info))) for _, info in connection.execute(sql.select(schema.run))]
    processes = [
        process_row(number, well_typed(parse_process(info)))
        for number, info in connection.execute(sql.select(schema.processes))
    ]
    for table, rows in ((schema.run, runs), (schema.processes, processes), (schema.seals, [])):
        shadow = schema.shadow_of(table)
        connection.execute(CreateTable(shadow))
        for row in rows:
            connection.execute(shadow.insert().values(row))
