"""What the writer is given comes back, in a file that is hardly larger."""

import os
import shutil

import pytest
import rig

from hiptrace.model.digest import CHUNK_BYTES, digest_of
from hiptrace.model.errors import DamagedRunError
from hiptrace.model.rows import run_row
from hiptrace.model.runs import RunInfo
from hiptrace.model.schema import Table
from hiptrace.store import schema, writer
from hiptrace.store.file import RunFile
from hiptrace.store.filesystems import LOG, beside


@pytest.fixture
def run(tmp_path):
    run = writer.RunWriter(tmp_path / "run.hiptrace")
    run.add(Table.RUN, [run_row(RunInfo(["./app"]))])
    run.commit()
    return run


def add(run, contents):
    run.add(Table.CHUNKS, [(digest_of(data), data) for data in contents])
    return contents


def noise(count):
    return [os.urandom(CHUNK_BYTES) for _ in range(count)]


def read(path, contents):
    file = RunFile(path)
    file.check_chunks()
    return [file.read(digest_of(data), len(data)) for data in contents]


def test_chunks_of_every_size_come_back_and_plain_sql_can_join_them(run):
    sizes = [1, 16384, 16385, schema.BODY_BYTES, schema.BODY_BYTES + 1, CHUNK_BYTES]
    half_zeros = os.urandom(CHUNK_BYTES // 2) + bytes(CHUNK_BYTES // 2)
    contents = add(run, [half_zeros, bytes(CHUNK_BYTES), *map(os.urandom, sizes)])
    run.close()
    assert read(run.path, contents) == contents
    documented = (rig.ROOT / "docs/format.md").read_text().split("```sql")[2].partition("```")[0]
    raw = {data for _, is_zstd, data in rig.execute(run.path, documented) if not is_zstd}
    assert raw == set(contents[2:])


def test_noise_takes_no_more_room_than_itself(run):
    empty = run.size
    add(run, noise(200))
    run.close()
    assert run.path.stat().st_size - empty <= (200 + 5) * CHUNK_BYTES


def test_bodies_that_were_logged_and_never_committed_do_no_harm(run, tmp_path):
    kept = add(run, noise(40))
    run.commit()
    lost = add(run, noise(100))
    assert run.log_bytes > 90 * CHUNK_BYTES
    killed = tmp_path / "killed.hiptrace"
    shutil.copy(run.path, killed)
    shutil.copy(beside(run.path, LOG), beside(killed, LOG))
    run.roll_back()
    run.close()
    for path in (killed, run.path):
        assert read(path, kept + lost) == kept + [None] * len(lost)


def test_a_repeat_that_was_not_noticed_goes_with_its_body(run, monkeypatch):
    monkeypatch.setattr(writer, "_REMEMBERED_DIGESTS", 0)
    contents = add(run, add(run, noise(3)))
    run.close()
    assert read(run.path, contents) == contents
    assert rig.execute(run.path, "SELECT count(*) FROM bodies") == [(3,)]


@pytest.mark.parametrize(
    "damage",
    [
        ["DELETE FROM bodies"],
        ["UPDATE bodies SET data = 7"],
        ["ALTER TABLE bodies RENAME TO other", "CREATE VIEW bodies AS SELECT * FROM other"],
    ],
    ids=["lost", "changed", "a view"],
)
def test_a_chunk_without_its_body_is_damage(run, damage):
    contents = add(run, noise(1))
    run.close()
    for statement in damage:
        rig.execute(run.path, statement)
    with pytest.raises(DamagedRunError, match="does not match its digest"):
        read(run.path, contents)


def test_a_row_replaces_an_earlier_one_in_a_batch_too(run):
    def ops(numbers, site):
        blank = dict.fromkeys(schema.ops.c.keys(), 0)
        return [tuple((blank | {"number": number, "site": site}).values()) for number in numbers]

    run.add(Table.OPS, ops(range(200, 400), 1))
    run.add(Table.OPS, ops(range(300), 2))
    run.close()
    stored = rig.execute(run.path, "SELECT number, site FROM ops")
    assert stored == [(number, 2 if number < 300 else 1) for number in range(400)]
