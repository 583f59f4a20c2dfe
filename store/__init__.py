"""The run on disk: one SQLite file, or a folder with one for each rank. All SQL lives here, and no analysis.

Writing: `output` claims a path without losing an old run. `writer` takes rows and commits them to SQLite's
log, while `draining` moves the log into the file on threads of its own. At the end it adds the indexes and
the `seal`. `slices` copies part of a run.

That relies on SQLite's locks and shared memory. On a disk that `filesystems` does not know to be local,
nothing does: the writer uses `shared_draining`, and takes `turns` with its readers.

Reading: `reader` gives a `Run`, its processes, and their ops a page at a time. Below it, `file` holds one
read-only transaction, so a run that is still being recorded looks as it did when it was opened. Values are
stored once, by digest, in chunks of 64 KiB; `snapshots` reads only the chunks that are asked for, and each is
checked against its digest. `queries` has every other question that the rest of hiptrace asks.

`jobs` picks the files in a folder that belong together, and `migration` shows format 1 as format 2.

A file may come from anyone. Before a verdict, `reader.verify` checks its seal, or in format 1 its
`consistency`. Otherwise rows are trusted for speed, and `validation` looks for the cause once something has
tripped over them, so that damage is reported as damage.

Statements are built with SQLAlchemy Core from `schema`. `statements` says which of them run on the driver.
"""
