"""`show` and `ls`."""

import json

import numpy as np
import pytest
from synthetic import SyntheticRun
from typer.testing import CliRunner

from hiptrace.cli.main import app
from hiptrace.model.ops import Gap
from hiptrace.model.runs import Ending, EndKind
from hiptrace.report.json.run import list_runs

SCALE = "scale(float*, float const*, float, long)"


def write_run(path, steps=3, **options):
    with SyntheticRun(path, **options) as run:
        x = run.upload(np.array([0, 1, 2, 5], np.float32))
        y = run.allocate(4, kind="managed")
        for step in range(steps):
            with run.launch(SCALE, y, x, 0.1, np.int64(2**62 + 1), marker=f"solve/step {step}"):
                y.values[:] = [np.nan, np.inf, step, 4]
            with run.launch("idle(float const*)", y, stream=1, detail={"graph": 1, "replay": step + 1}):
                pass
        run.download(y)


@pytest.fixture
def show(tmp_path, monkeypatch):
    """The JSON, without the cost of a new process."""
    monkeypatch.chdir(tmp_path)
    return lambda *words: json.loads(CliRunner().invoke(app, ["show", *map(str, words), "--json"]).stdout)


def test_summary(show, hiptrace, tmp_path):
    write_run(tmp_path / "run.hiptrace")
    summary = show("run")
    assert (summary["launches"], summary["complete"]) == (6, True)
    assert summary["op_counts"] == {"launch": 6, "copy": 2, "allocate": 2}
    assert {"name": SCALE, "launches": 3} in summary["kernels"]
    text = hiptrace("show", "run", status=0).stdout
    assert "exited with status 0" in text
    assert "full values, complete" in text


def test_summary_of_a_cut_off_run_names_what_it_lacks(show, hiptrace, tmp_path):
    with SyntheticRun(tmp_path / "run.hiptrace", ending=Ending(EndKind.SIGNAL, 6)) as run:
        run.process.notes.append("graphs ran node by node")
        with run.launch("crash(float*)", run.allocate(4), gaps=Gap.IN_FLIGHT, status=None):
            pass
    assert show("run")["complete"] is False
    text = hiptrace("show", "run", status=0).stdout
    for fact in ("killed by SIGABRT", "1 op: in flight", "graphs ran node by node", "incomplete"):
        assert fact in text
    assert "never returned" in hiptrace("show", "run", 1, status=0).stdout


def test_one_launch(show, hiptrace, tmp_path):
    write_run(tmp_path / "run.hiptrace")
    launch = show("run", 5)
    assert [(s["dtype"], s["value"]) for s in launch["scalars"]] == [("float32", 0.1), ("int64", 2**62 + 1)]
    output, source = launch["operands"]
    assert (output["memory"], output["elements_changed"], source["elements_changed"]) == ("managed", 1, 0)
    after = output["after"]["statistics"][0]
    assert [after[key] for key in ("min", "max", "mean", "nan", "inf")] == [2, 4, 3, 1, 1]
    assert after["first"] == ["NaN", "Inf", 2, 4]
    text = hiptrace("show", "run", 5, status=0).stdout
    assert "float32[4] (from signature); 16 B of managed memory" in text
    assert "solve/step 2" in text
    assert "graph 1, replay 3" in hiptrace("show", "run", 6, status=0).stdout


def test_dtype_reaches_scalars_and_warns_when_it_misses(hiptrace, tmp_path):
    write_run(tmp_path / "run.hiptrace")
    done = hiptrace("show", "run", 1, "--dtype", "scale:arg3=i32x2", "--dtype", "scale:out=u8", status=0)
    assert "int32x2 = [1, 1073741824]" in done.stdout
    assert done.stderr.startswith("hiptrace: warning: --dtype scale:out=u8 matches nothing")
    assert done.stderr.count("\n") == 1


def test_a_name_that_looks_like_an_option_is_suggested_as_a_path(show, tmp_path):
    write_run(tmp_path / "-O3.hiptrace")
    assert "hiptrace show ./-O3 --ops" in CliRunner().invoke(app, ["show", "./-O3"]).stdout


def test_statistics_of_records_that_straddle_blocks(show, tmp_path):
    records = np.zeros(400_000, [("x", "f4"), ("y", "f4"), ("id", "i4")])
    records["id"] = np.arange(len(records))
    with SyntheticRun(tmp_path / "run.hiptrace") as run, run.launch("move(Body*)", run.upload(records)):
        pass
    operand = show("run", 1, "--dtype", "move:arg0={x:f32,y:f32,id:i32}")["operands"][0]
    x, _, ids = operand["after"]["statistics"]
    assert (x["zeros"], ids["max"], ids["mean"]) == (400_000, 399_999, pytest.approx(199_999.5))


@pytest.mark.parametrize(
    ("options", "numbers"),
    [
        (["--kernel", "sc*"], [4, 6, 8]),
        (["--launches", "2:3"], [5, 6]),
        (["--launches", "1"], [1, 2, 3, 4]),
        (["--kind", "copy"], [2, 10]),
        (["--stream", "1", "--launches", "3:"], [7, 9]),
        (["--launches", "50:"], []),
    ],
)
def test_op_filters(show, tmp_path, options, numbers):
    write_run(tmp_path / "run.hiptrace")
    assert [op["op"] for op in show("run", *options)["ops"]] == numbers


def test_folder_of_ranks(show, hiptrace, tmp_path):
    (tmp_path / "job").mkdir()
    for rank in (0, 2):
        write_run(tmp_path / f"job/rank{rank}.hiptrace", 1 + rank, rank=rank, world_size=3)
    summary = show("job")
    assert (summary["launches"], summary["problems"]) == (8, ["no recording of rank 1"])
    assert "--process with one of 0, 2" in hiptrace("show", "job", 1, status=2).stderr
    assert show("job", 1, "--process", 2)["process"] == show("job", 5)["process"] == 2
    assert "the last is 6" in hiptrace("show", "job", 7, status=2).stderr


def test_ls(hiptrace, tmp_path):
    assert "no runs in" in hiptrace("ls", status=0).stdout
    write_run(tmp_path / "a new one.hiptrace", started=2e9)
    (tmp_path / "job").mkdir()
    write_run(tmp_path / "job/rank0.hiptrace", 1, started=1e9, ending=Ending(EndKind.EXIT, 4))
    (tmp_path / "broken.hiptrace").write_text("junk")
    (tmp_path / "notes.txt").write_text("not a run")
    _, broken, job, new = hiptrace("ls", status=0).stdout.splitlines()
    assert "not a hiptrace run" in broken
    assert job.startswith("job ")
    assert "exited with status 4" in job
    assert "2033-05" in new
    runs = hiptrace("ls", "--json", status=0).json["runs"]
    assert [run.get("launches") for run in runs] == [None, 2, 6]
    assert "cannot list" in hiptrace("ls", "nowhere", status=2).stderr


def test_ls_inside_a_folder_of_ranks_lists_one_run(tmp_path):
    for rank in (0, 1):
        write_run(tmp_path / f"rank{rank}.hiptrace", rank=rank, world_size=2)
    assert [(run["launches"], run["complete"]) for run in list_runs(tmp_path)] == [(12, True)]
