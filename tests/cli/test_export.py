"""`export`: arrays, timelines and slices."""

import json

import ml_dtypes
import numpy as np
from synthetic import SyntheticRun

from hiptrace.store.reader import Run

COUNT = 40_000  # More than one chunk.


def write_run(path, wrong_step=None, **options):
    with SyntheticRun(path, **options) as run:
        x = run.upload(np.random.default_rng(0).random(COUNT, np.float32))
        late = run.allocate(COUNT)
        for step in range(1, 21):
            with run.launch("step(float*, float*, int)", x, late if step >= 10 else x, step, stream=step % 2):
                x.values[:] += 1
                if step >= 10:
                    late.values[:] = x.values + (step == wrong_step)
        run.download(late)


def test_arrays(hiptrace, tmp_path):
    with SyntheticRun(tmp_path / "run.hiptrace") as run:
        halves = run.upload(np.array([1.5, -3e30], ml_dtypes.bfloat16))
        points = run.upload(np.arange(COUNT, dtype=np.float32))
        with run.launch(
            "mix(hip_bfloat16*, float4*, double)", halves, points, np.float64(0.1), grid=(3, 2, 1)
        ):
            points.values[-1] = -1
    assert "widened to float32" in hiptrace("export", "run", 1, "-o", "x.npz", status=0).stderr
    arrays = np.load(tmp_path / "x.npz")
    assert arrays["arg0_before"].tolist() == halves.values.astype(np.float32).tolist()
    assert np.array_equal(arrays["arg1_before"], np.arange(COUNT).reshape(-1, 4))
    assert np.array_equal(arrays["arg1_after"].ravel(), points.values)
    assert (arrays["arg2"].item(), arrays["grid"].tolist()) == (0.1, [3, 2, 1])


def test_nothing_is_overwritten_without_force(hiptrace, tmp_path):
    write_run(tmp_path / "run.hiptrace")
    (tmp_path / "x.npz").write_text("mine")
    assert "--force" in hiptrace("export", "run", 1, "-o", "x.npz", status=2).stderr
    assert (tmp_path / "x.npz").read_text() == "mine"
    hiptrace("export", "run", 1, "-o", "x.npz", "--force", status=0)
    assert np.load(tmp_path / "x.npz")["arg2"] == 1
    refused = hiptrace("export", "run", "--launches", "2", "-o", "run", "--force", status=2)
    assert "is the run being read" in refused.stderr
    assert "does not exist" in hiptrace("export", "run", 1, "-o", "no/x.npz", status=2).stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["run.hiptrace", "x.npz"]


def test_a_run_of_digests_says_how_to_get_values(hiptrace, tmp_path):
    write_run(tmp_path / "run.hiptrace", capture="digests")
    assert "record --launches 7:7 -- ./app" in hiptrace("export", "run", 7, status=2).stderr


def test_timeline(hiptrace, tmp_path):
    (tmp_path / "job").mkdir()
    for rank in range(2):
        write_run(tmp_path / f"job/rank{rank}.hiptrace", rank=rank, capture="calls")
    hiptrace("export", "job", "--perfetto", "t.json", status=0)
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    tracks = {(e["pid"], e["tid"]): e["args"]["name"] for e in events if e["name"] == "thread_name"}
    launches = [event for event in events if event.get("cat") == "launch"]
    assert (len(tracks), len(launches)) == (4, 40)
    for event in launches:
        assert tracks[event["pid"], event["tid"]].startswith(f"stream {event['args']['launch'] % 2}")


def test_a_slice_is_smaller_and_holds_the_same_values(hiptrace, tmp_path):
    (tmp_path / "job").mkdir()
    for rank in range(2):
        write_run(tmp_path / f"job/rank{rank}.hiptrace", rank=rank, world_size=2)
    hiptrace("export", "job", "--launches", "11:12", "-o", "small.hiptrace", status=0)
    with Run(tmp_path / "job") as whole, Run(tmp_path / "small") as small:
        assert small.complete
        assert small.path.stat().st_size < whole.files[0].path.stat().st_size / 2
        for original, copy in zip(whole.processes, small.processes, strict=True):
            assert [op.launch for op in copy.ops()] == [11, 12]
            for operand in copy.launch(12).operands:
                place = (operand.after, operand.size)
                assert copy.file.read(*place) == bytes(original.file.read(*place))
    assert hiptrace("show", "small", "--json", status=0).json["launches"] == 4
    assert (
        "nothing of launches" in hiptrace("export", "job", "--launches", "30:", "-o", "no", status=2).stderr
    )


def test_two_slices_give_the_verdict_of_their_runs(hiptrace, tmp_path):
    """The window opens on memory that nothing has written, which differs between the runs."""
    for name, options in {"a": {}, "b": {"seed": 1}, "bad": {"seed": 2, "wrong_step": 11}}.items():
        write_run(tmp_path / f"{name}.hiptrace", **options)
        hiptrace("export", name, "--launches", "10:12", "-o", f"{name}-slice", status=0)
    hiptrace("diff", "a-slice", "b-slice", status=0)
    first = hiptrace("diff", "a-slice", "bad-slice", "--json", status=1).json["first"]
    assert (first["kind"], first["launch_b"], first["operand"]) == ("kernel", 11, "arg1")
