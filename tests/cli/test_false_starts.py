"""A run in which no kernel ran says so, and why, though its program exits with 0."""

import pytest
import rig
from synthetic import SyntheticRun

from hiptrace.model.ops import Gap

SCENARIOS = {
    "no GPU": ([], {"HIP_VISIBLE_DEVICES": "-1"}, ["hipErrorNoDevice", "check HIP_VISIBLE_DEVICES=-1"]),
    "another GPU": ([], {"CPU_HSA_ISA": "gfx908"}, ["no code for this GPU", "--offload-arch=gfx908"]),
    "too wide": (["wide"], {}, ["with hipErrorInvalid", "refuses grid 1, block 4096"]),
}


@pytest.fixture
def traced(runtime, tmp_path):
    if runtime.major < 6:
        pytest.skip("HIP 5 ends the program itself")
    program = runtime.build("calls/nothing_works")
    return lambda *words, **options: rig.trace(runtime, tmp_path, program, *words, **options)


@pytest.mark.every_runtime
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_every_verb_gives_the_cause_and_the_fix(traced, hiptrace, scenario):
    words, env, facts = SCENARIOS[scenario]
    bad = traced(*words, env=env, status=None)  # With no code for the GPU, HIP 7.2 crashes.
    alone, checked = hiptrace("diff", bad.path, bad.path, status=3), hiptrace("check", bad.path, status=1)
    assert alone.stdout.startswith("INCONCLUSIVE: no kernel ran in either run\n")
    assert checked.stdout.startswith("FAILED: no kernel ran\n")
    for said in (bad.stderr, hiptrace("show", bad.path).stdout, alone.stdout, checked.stdout):
        assert [fact for fact in ("no kernel ran", *facts) if fact not in said] == []


def test_against_a_run_that_worked(traced, hiptrace):
    good, bad, partly = traced(), traced("wide"), traced("once")
    assert hiptrace("diff", good.path, bad.path, status=1).stdout.startswith("DIVERGED: no kernel ran in B\n")
    assert "no kernel ran" not in partly.stderr + hiptrace("diff", good.path, partly.path, status=1).stdout


def test_a_run_that_is_dropped_still_says_why(runtime, traced, hiptrace):
    good, env = traced(), runtime.env | {"HIP_VISIBLE_DEVICES": "-1"}
    said = hiptrace("record", "--force", "-o", good.path, "--", *good.run.info.command, env=env).stderr
    assert "was not replaced" in said
    assert "hipErrorNoDevice" in said


def write_job(folder, failing):
    folder.mkdir()
    for rank in range(3):
        failure = (
            {"status": 209, "detail": {"error": "CUDA_ERROR_NO_BINARY_FOR_GPU"}} if rank in failing else {}
        )
        with SyntheticRun(folder / f"rank{rank}.hiptrace", rank=rank, world_size=3) as run:
            run.process.host = f"node{rank}"
            with run.launch("idle()", **failure):
                pass


def test_one_rank_that_failed_in_both_runs_prevents_same(hiptrace, tmp_path):
    write_job(tmp_path / "job", failing={1})
    text = hiptrace("diff", "job", "job", status=3).stdout
    assert text.startswith("INCONCLUSIVE: no kernel ran in process 1 of either run\n")
    assert "no code for this GPU" in hiptrace("diff", "job", "job", "--json").json["coverage"]["gaps"][0]
    assert "on node1" in hiptrace("show", "job").stdout
    assert hiptrace("show", "job", "--process", 2, "--json").json["no_kernel_ran"] == []


def test_a_launch_that_never_returned_is_no_false_start(hiptrace, tmp_path):
    with (
        SyntheticRun(tmp_path / "run.hiptrace") as run,
        run.launch("spin()", gaps=Gap.IN_FLIGHT, status=None),
    ):
        pass
    assert hiptrace("show", "run", "--json").json["no_kernel_ran"] == []
