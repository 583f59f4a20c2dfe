"""Nothing that hiptrace writes replaces a file of the user's, a run in the making, or a better run."""

import shutil
import sqlite3
import sys
from pathlib import Path

import pytest
import rig
from synthetic import SyntheticRun

from hiptrace.model.errors import HiptraceError
from hiptrace.model.runs import Ending, EndKind
from hiptrace.store.output import Output
from hiptrace.store.reader import Run

OLD = rig.ROOT / "tests/fixtures/format1_good.hiptrace"


def claim(folder, name, force=True, rank=None):
    return Output(name, "app", force=force, rank=rank, folder=folder)


def write(output, launches=1, **info):
    with SyntheticRun(output.working, **info) as run:
        x = run.upload([1])
        for _ in range(launches):
            with run.launch("step(long*)", x):
                x.values[:] += 1
    return output


def launches(path):
    with Run(path) as run:
        return run.launches


@pytest.mark.parametrize("rank", [None, 0])
@pytest.mark.parametrize("kind", ["program", "database"])
def test_a_name_that_another_file_has_gets_the_suffix(tmp_path, kind, rank):
    if kind == "program":
        shutil.copy("/bin/true", tmp_path / "app")
    else:
        rig.execute(tmp_path / "app", "CREATE TABLE mine (x)")
    before = (tmp_path / "app").read_bytes()
    for count in (1, 2):
        write(claim(tmp_path, "app", force=count > 1, rank=rank), count).keep()
        assert launches(tmp_path / "app") == count
    assert sorted(path.name for path in tmp_path.iterdir()) == ["app", "app.hiptrace"]
    assert (tmp_path / "app").read_bytes() == before


def test_a_run_without_the_suffix_is_replaced_and_not_hidden(tmp_path):
    shutil.copy(OLD, tmp_path / "good.db")
    with pytest.raises(HiptraceError, match=r"good\.db exists already.*--force"):
        claim(tmp_path, "good.db", force=False)
    write(claim(tmp_path, "good.db")).keep()
    assert [launches(path) for path in tmp_path.iterdir()] == [1]


def test_a_folder_of_ranks_and_a_file_do_not_hide_each_other(tmp_path):
    write(claim(tmp_path, "single")).keep()
    write(claim(tmp_path, "job", rank=0)).keep()
    with pytest.raises(HiptraceError, match="is not a folder of ranks"):
        claim(tmp_path, "single", rank=0)
    with pytest.raises(HiptraceError, match="is a run of several ranks"):
        claim(tmp_path, "job")


@pytest.mark.parametrize("export", [[1, "-o"], ["--perfetto"]])
def test_an_export_replaces_only_its_own_kind(tmp_path, hiptrace, export):
    for original in (OLD, Path("/bin/true")):
        copy = Path(shutil.copy(original, tmp_path))
        hiptrace("export", OLD, *export, copy, "--force", status=2)
        assert copy.read_bytes() == original.read_bytes()
    for _ in range(2):
        hiptrace("export", OLD, *export, "earlier", "--force", status=0)


@pytest.mark.parametrize("force", [False, True])
def test_only_a_run_is_replaced(tmp_path, hiptrace, force):
    (tmp_path / "notes.hiptrace").write_text("precious")
    for command in (["record", "-o", "notes", "echo"], ["export", OLD, "--launches", "1:2", "-o", "notes"]):
        said = hiptrace(command[0], *["--force"] * force, *command[1:], status=2).stderr
        assert ("is not a hiptrace run" in said, "--force" in said) == (True, False)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]


@pytest.mark.parametrize(
    ("count", "ending", "outcome"),
    [
        (1, Ending(EndKind.EXIT, 1), "replaced"),
        (1, Ending(EndKind.SIGNAL, 11), "replaced"),
        (0, Ending(EndKind.EXIT, 0), "dropped"),
        (0, Ending(EndKind.SIGNAL, 11), "dropped"),
        (1, Ending(EndKind.OPEN), "set aside"),
        (1, Ending(EndKind.LOST), "set aside"),
    ],
)
def test_the_old_run_stays_until_a_whole_one_with_launches_is_written(tmp_path, count, ending, outcome):
    old = shutil.copy(OLD, tmp_path / "run.hiptrace")
    output = write(claim(tmp_path, "run"), count, ending=ending)
    assert old.read_bytes() == OLD.read_bytes()
    remark = output.keep()
    assert (remark is None, old.read_bytes() != OLD.read_bytes()) == (outcome == "replaced",) * 2
    others = set(tmp_path.iterdir()) - {old}
    assert [(launches(path), str(path) in remark) for path in others] == [(1, True)] * (
        outcome == "set aside"
    )


def test_a_run_without_launches_is_not_worth_keeping(tmp_path):
    """Or a rank that never launches would be a leftover from its second job on."""
    for started in (1.0, 2.0):
        assert write(claim(tmp_path, "run"), 0, started=started).keep() is None
    with Run(tmp_path / "run") as run:
        assert run.info.started == 2.0


@pytest.mark.parametrize("replacing", [False, True])
def test_a_name_is_refused_until_its_recording_ends(tmp_path, hiptrace, replacing):
    if replacing:
        shutil.copy(OLD, tmp_path / "run.hiptrace")
    first = claim(tmp_path, "run")
    with pytest.raises(HiptraceError, match="is being recorded"):
        claim(tmp_path, "run")
    for command in (["record", "-o", "run", "echo"], ["export", OLD, "--launches", "1:2", "-o", "run"]):
        assert "is being recorded" in hiptrace(command[0], "--force", *command[1:], status=2).stderr
    write(first).keep()
    hiptrace("export", OLD, "--launches", "1:2", "-o", "run", "--force", status=0)
    assert [launches(path) for path in tmp_path.iterdir()] == [2]


def test_a_refusal_leaves_sqlite_its_locks(tmp_path):
    output = claim(tmp_path, "run")
    writer = sqlite3.connect(output.working, isolation_level=None)
    writer.execute("BEGIN EXCLUSIVE")
    with pytest.raises(HiptraceError, match="is being recorded"):
        claim(tmp_path, "run")
    intruder = "import sqlite3, sys; sqlite3.connect(sys.argv[1], timeout=0).execute('BEGIN EXCLUSIVE')"
    assert "locked" in rig.run(sys.executable, "-c", intruder, output.working, status=1).stderr
    writer.close()
    output.discard()


@pytest.mark.parametrize(
    ("option", "text"),
    [
        ("--junit", '<?xml version="1.0"?>\n<project><name>hiptrace diff: a</name></project>'),
        ("--junit", '<?xml version="1.0"?>\n<testsuites name="x"><testsuite name="pytest"/></testsuites>'),
        ("--html", '<!doctype html>\n<html lang="en">\n<head><title>My site</title></head>'),
    ],
)
def test_a_report_replaces_only_its_own_kind(tmp_path, hiptrace, option, text):
    (tmp_path / "theirs").write_text(text)
    assert "from hiptrace" in hiptrace("diff", OLD, OLD, option, "theirs", status=2).stderr
    assert (tmp_path / "theirs").read_text() == text


def test_a_report_replaces_an_earlier_one_but_not_the_other_kind(tmp_path, hiptrace):
    for other, status in ((OLD, 0), (OLD.with_stem("format1_bad"), 1)):
        hiptrace("diff", OLD, other, "--html", "page", "--junit", "xml", status=status)
    assert ("DIVERGED" in (tmp_path / "page").read_text(), "<failure" in (tmp_path / "xml").read_text()) == (
        True,
        True,
    )
    hiptrace("diff", OLD, OLD, "--html", "xml", status=2)
    hiptrace("diff", OLD, OLD, "--junit", "page", status=2)
    assert "both name" in hiptrace("diff", OLD, OLD, "--html", "one", "--junit", "./one", status=2).stderr
    assert not (tmp_path / "one").exists()
