"""A run that has lost or changed rows gets no verdict. One that was only rearranged is as good as before."""

import hashlib
import os
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
import rig
from diffing import diff_files
from synthetic import SyntheticRun

from hiptrace.model.errors import DamagedRunError
from hiptrace.model.schema import Table
from hiptrace.store import file, schema, seal, statements
from hiptrace.store.engine import connect
from hiptrace.store.reader import Run, verify


def write_run(path, wrong=0):
    with SyntheticRun(path) as run:
        x = run.upload(np.arange(20_000, dtype=np.float32))
        for step in range(5):
            with run.launch("step(float*, int)", x, step, marker="a,b"):
                x.values[:9] += 1 + wrong * (step == 3)
        run.download(x)
    rig.edit(path, "INSERT INTO frames VALUES (1, 1, 'app', 64, 'main', 'app.cpp', 7, 'cufftExecR2C')")
    rig.edit(path, "INSERT INTO stacks VALUES (1, 1, '[1]')")
    rig.edit(path, "INSERT INTO scopes VALUES (1, 1, '[]', 'mlp', 'forward')")
    rig.edit(path, "INSERT INTO views VALUES (1, 1, 'self', 'input', 'float32', '[2]', '[1]')")
    rig.edit(path, "INSERT INTO sketches VALUES (zeroblob(16), 'float32', 4, 0, 0, 0, zeroblob(528))")
    rig.edit(path, "INSERT INTO sweeps VALUES (1, 1, 1, 0, 64, 2, 3, zeroblob(16), zeroblob(16))")
    return path


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    return write_run(tmp_path_factory.mktemp("seal") / "good.hiptrace")


@pytest.fixture
def copy(good, tmp_path):
    return shutil.copy2(good, tmp_path / "copy.hiptrace")


def assert_damaged(path, cause):
    with Run(path) as run, pytest.raises(DamagedRunError, match=cause):
        verify(run)


@pytest.mark.parametrize("table", [table for table in Table if table is not Table.RUN], ids=lambda t: t.name)
def test_a_row_deleted_from_any_table(copy, table):
    stored = schema.TABLES[table]
    key = ", ".join(column.name for column in stored.primary_key) or "digest"
    rig.execute(copy, f"DELETE FROM {stored.name} WHERE ({key}) = (SELECT {key} FROM {stored.name} LIMIT 1)")
    assert_damaged(copy, f"table {stored.name} has been changed")


def test_one_value_changed_or_blanked_in_any_column(good, tmp_path):
    changes = {int: "ifnull(`{0}`, 0) + 1000", str: "ifnull(`{0}`, '') || ' '", bytes: "randomblob(16)"}
    for table in set(schema.TABLES.values()) - set(schema.CONTENT_TABLES):
        key = ", ".join(column.name for column in table.primary_key) or "rowid"
        for column in table.c:
            for value in [changes[column.type.python_type].format(column.name), *["NULL"] * column.nullable]:
                path = shutil.copy(good, tmp_path / "changed.hiptrace")
                row = f"SELECT {key} FROM {table.name} WHERE `{column.name}` IS NOT {value} LIMIT 1"
                change = f"UPDATE {table.name} SET `{column.name}` = {value} WHERE ({key}) = ({row})"
                if rig.execute(path, f"{change} RETURNING 1"):
                    with pytest.raises(DamagedRunError), Run(path) as run:
                        verify(run)


@pytest.mark.parametrize("verb", ["same", "diverged", "baseline", "check", "slice", "show"])
def test_every_verdict_checks_it(good, copy, hiptrace, tmp_path, verb):
    rig.execute(copy, "UPDATE operands SET before = NULL, after = NULL WHERE op = 5")
    commands = {
        "same": ["diff", copy, copy],
        "diverged": ["diff", copy, write_run(tmp_path / "bad.hiptrace", wrong=1)],
        "baseline": ["diff", good, good, "--baseline", copy],
        "check": ["check", copy],
        "show": ["show", copy],
        "slice": ["export", copy, "--launches", "1:2", "-o", "slice"],
    }
    assert "copy.hiptrace is damaged" in hiptrace(*commands[verb], status=2).stderr
    assert not (tmp_path / "slice.hiptrace").exists()


def test_no_zeroed_page_passes_whatever_the_modification_time(good, copy):
    original = good.read_bytes()
    for start in range(0, len(original), 65536):
        copy.write_bytes(original[: start or 100].ljust(start + 65536, b"\0") + original[start + 65536 :])
        shutil.copystat(good, copy)
        with pytest.raises(DamagedRunError):
            diff_files(good, copy)


def test_a_large_run_has_only_the_chunks_checked_that_are_read(good, copy, tmp_path, monkeypatch):
    monkeypatch.setattr(file, "_SMALL_FILE_BYTES", 0)
    rig.execute(copy, "UPDATE chunks SET data = zeroblob(length(data))")
    assert diff_files(good, copy)["verdict"] == "same"
    with pytest.raises(DamagedRunError, match="does not match its digest"):
        diff_files(write_run(tmp_path / "bad.hiptrace", wrong=1), copy)


def test_a_run_without_its_seal_is_never_same(good, copy):
    rig.execute(copy, "DELETE FROM seals WHERE name = 'ops'")
    assert_damaged(copy, "table ops")
    rig.execute(copy, "DELETE FROM seals")
    outcome = diff_files(good, copy)
    assert (outcome["verdict"], "never sealed" in outcome.text) == ("inconclusive", True)


def test_it_survives_what_users_do_with_plain_sql(good, copy):
    for statement in (
        "CREATE INDEX mine ON ops (site, duration DESC)",
        "CREATE TABLE my_notes AS SELECT * FROM op_list",
        "DROP INDEX chunks_by_digest",
        "ANALYZE",
        "PRAGMA page_size = 4096",
        "VACUUM",
    ):
        rig.execute(copy, statement)
    os.utime(copy, (0, 0))
    assert diff_files(good, copy)["verdict"] == "same"


def test_an_untouched_file_of_many_rows_needs_no_row_hashed(tmp_path, monkeypatch):
    with SyntheticRun(path := tmp_path / "long.hiptrace", capture="digests") as run:
        x = run.upload([0])
        for _ in range(1000):
            with run.launch("step(long*)", x):
                x.values[:] += 1
    with monkeypatch.context() as patch, Run(path) as run:
        patch.delattr(file, "check_seal")
        verify(run)
    rig.execute(path, "VACUUM")
    assert diff_files(path, path)["verdict"] == "same"
    rig.execute(path, "UPDATE operands SET after = NULL WHERE op = 500")
    assert_damaged(path, "table operands")


def test_a_change_that_is_still_in_the_log(copy):
    with closing(sqlite3.connect(copy, isolation_level=None)) as editor:
        with connect(copy, "mode=rw") as connection:
            seal.write_shortcut(connection, copy)
        editor.execute("PRAGMA journal_mode = WAL")
        editor.execute("DELETE FROM operands WHERE op = 5")
        assert_damaged(copy, "table operands")


def documented_digest(path, name, numbers, others):
    """As docs/format.md defines it."""
    key = ", ".join(column.name for column in schema.metadata.tables[name].primary_key) or "digest"
    rows = rig.execute(path, f"SELECT `{'`, `'.join(numbers + others)}` FROM {name} ORDER BY {key}")
    streams = [[] for _ in range(1 + len(others))]
    for row in rows:
        values = [-(2**40) if value is None else value for value in row[: len(numbers)]]
        streams[0].append(b"%d" % sum(value * (2 * place + 1) for place, value in enumerate(values)))
        for stream, value in zip(streams[1:], row[len(numbers) :], strict=True):
            stream.append(b"-" if value is None else value.encode() if isinstance(value, str) else value)
    hashes = (hashlib.sha256(b",".join(stream) + b",").digest() for stream in streams)
    return hashlib.sha256(b"".join(hashes)).digest()


@pytest.mark.parametrize("old_sqlite", [False, True])
@pytest.mark.parametrize("batch", [1, 3, 1000])
def test_it_is_the_documented_hash_however_it_is_made(copy, monkeypatch, batch, old_sqlite):
    monkeypatch.setattr(statements, "_JOINS_IN_HEX", old_sqlite or statements._JOINS_IN_HEX)
    monkeypatch.setattr(seal, "_BATCH_ROWS", batch)
    rig.edit(copy, "UPDATE ops SET args = x'', marker = 'é' || char(0) WHERE number IN (1, 4)")
    seals = rig.execute(copy, "SELECT * FROM seals")
    assert len(seals) == len(Table)
    for name, numbers, others, digest in seals:
        assert digest == documented_digest(copy, name, numbers.split(), others.split()), name


def test_rows_too_long_to_join_at_once(copy):
    rig.edit(copy, "UPDATE ops SET args = zeroblob(9000000)")
    with Run(copy) as run:
        verify(run)
    rig.execute(copy, "UPDATE ops SET args = zeroblob(8999999) WHERE number = 8")
    assert_damaged(copy, "table ops")
