"""Runs of format 1 open whole and unchanged, and format 2 can grow."""

import json
import shutil

import pytest
import rig
from diffing import diff_files
from synthetic import SyntheticRun

from hiptrace.model.errors import DamagedRunError
from hiptrace.store import schema
from hiptrace.store.migration import NEW_TABLES
from hiptrace.store.reader import Run, verify

FIXTURES = rig.ROOT / "tests/fixtures"
GOOD = FIXTURES / "format1_good.hiptrace"
LAUNCH = "(SELECT number FROM op_list WHERE launch = 2)"
COPY = "(SELECT max(number) FROM op_list WHERE kind = 'copy')"
LOSSES = {
    "a launch": ("ops", [f"DELETE FROM ops WHERE number = {LAUNCH}"]),
    "several launches with their operands": (
        "ops",
        ["DELETE FROM operands WHERE op IN (6, 8)", "DELETE FROM ops WHERE number IN (6, 8)"],
    ),
    "a launch's operands": ("operands", [f"DELETE FROM operands WHERE op = {LAUNCH}"]),
    "a first operand": ("operands", [f"DELETE FROM operands WHERE op = {LAUNCH} AND position = 0"]),
    "a last operand": ("operands", [f"DELETE FROM operands WHERE op = {LAUNCH} AND position = 1"]),
    "a copy's source": ("operands", [f"DELETE FROM operands WHERE op = {COPY} AND position = 1"]),
    "a digest": ("digests", [f"UPDATE operands SET after = NULL WHERE op = {LAUNCH} AND position = 0"]),
    "a chunk": ("values", ["DELETE FROM chunks WHERE rowid = 2"]),
    "an allocation": ("allocations", ["DELETE FROM allocations WHERE id = 1"]),
    "the process": ("processes", ["DELETE FROM processes"]),
}


@pytest.fixture
def old(tmp_path):
    return shutil.copy(GOOD, tmp_path / "old.hiptrace")


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.hiptrace")), ids=lambda path: path.stem)
def test_format_1_shows_every_row_that_its_file_holds(path):
    before = path.read_bytes()
    with Run(path) as run:
        verify(run)
        assert (run.files[0].format, run.problems) == (1, [])
        for table in set(schema.TABLES.values()) - set(NEW_TABLES):
            stored = rig.execute(path, f"SELECT * FROM {table.name}")
            shown = run.files[0].select(table.select())
            if "info" in table.c:
                for (_, earlier), (_, migrated) in zip(stored, shown, strict=True):
                    assert json.loads(earlier).items() <= json.loads(migrated).items()
            else:
                if table is schema.sites:
                    assert {row[-1] for row in shown if row[3].endswith(("Memcpy", "DtoH_v2"))} == {
                        "blocking"
                    }
                    shown = [(*row[:-1], None) for row in shown]
                assert shown == [(*row, *[None] * (len(table.c) - len(row))) for row in stored]
    assert path.read_bytes() == before


def test_format_1_from_a_folder_that_cannot_be_written(old, tmp_path, own_mounts):
    script = 'mount --bind -o ro "$0" "$0" && cd "$0" && TMPDIR="$0" exec "$@"'
    rig.run(*own_mounts, "sh", "-c", script, tmp_path, rig.HIPTRACE, "diff", "old", "old", status=0)
    assert (list(tmp_path.iterdir()), old.read_bytes()) == ([old], GOOD.read_bytes())


def test_a_slice_of_format_1_is_sealed_and_agrees_with_it(hiptrace, tmp_path):
    hiptrace("export", GOOD, "--launches", "1:", "-o", "new", status=0)
    with Run(tmp_path / "new") as run:
        assert (run.files[0].format, run.files[0].sealed) == (2, True)
    assert diff_files(GOOD, tmp_path / "new")["verdict"] == "same"


@pytest.mark.parametrize("loss", LOSSES)
def test_format_1_with_lost_rows_gets_no_verdict(old, loss):
    what, statements = LOSSES[loss]
    for statement in statements:
        assert rig.execute(old, f"{statement} RETURNING 1")
    with pytest.raises(DamagedRunError, match=f"some of its {what} are missing"):
        diff_files(old, old)


@pytest.mark.parametrize("numbers", ["= 6", "> 7"])
def test_format_1_that_may_have_lost_an_op_at_its_exit_is_not_the_same(old, numbers):
    rig.execute(old, f"DELETE FROM operands WHERE op {numbers}")
    rig.execute(old, f"DELETE FROM ops WHERE number {numbers}")
    outcome = diff_files(old, old)
    assert (outcome["verdict"], "an op is missing" in outcome.text) == ("inconclusive", True)


def test_what_a_later_release_adds_is_passed_over(tmp_path):
    for name in ("now", "later"):
        with SyntheticRun(tmp_path / f"{name}.hiptrace") as run, run.launch("step(int*)", run.upload([1, 2])):
            pass
    later = tmp_path / "later.hiptrace"
    rig.edit(later, "UPDATE run SET info = json_set(info, '$.new', json('{\"a\": 1}'), '$.ending[#]', 5)")
    rig.edit(later, "UPDATE processes SET info = json_set(info, '$.new', 1, '$.devices[0][#]', 'new')")
    rig.edit(later, "UPDATE kernels SET parameters = json_set(parameters, '$[0].new', 1)")
    rig.edit(later, "UPDATE run SET info = json_remove(info, '$.retake', '$.job')")
    rig.execute(later, "ALTER TABLE operands ADD COLUMN sketch BLOB DEFAULT x'00'")
    rig.execute(later, "CREATE TABLE tensors (id INTEGER PRIMARY KEY)")
    rig.execute(later, "INSERT INTO seals VALUES ('tensors', 'id', '', x'00')")
    assert diff_files(tmp_path / "now", later)["verdict"] == "same"
