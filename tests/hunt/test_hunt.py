"""`hunt`, on the real runtime."""

from pathlib import Path

import numpy as np
import pytest
from synthetic import SyntheticRun

from hiptrace.store.reader import Run
from hiptrace.workflows.hunt.plan import Plan


@pytest.fixture
def job(any_runtime):
    return any_runtime.build(Path(__file__).with_name("long_job.hip"))


@pytest.fixture
def hunt(hiptrace, any_runtime):
    def run(*words, status):
        return hiptrace("hunt", "--json", *words, env=any_runtime.env, status=status).json

    return run


def blamed(verdict):
    first = verdict["first"]
    return first["kind"], first["name"].partition("(")[0], first["occurrence"], first["first_index"]


def test_values_are_recorded_only_around_the_fault(hunt, job, tmp_path):
    verdict = hunt("--good", job, "--bad", f"{job} bug", "-o", "kept", "--html", "kept/page.html", status=1)
    assert set(verdict["hunt"]) == {"runs", "recordings", "comparisons", "disagreements"}
    assert blamed(verdict) == ("kernel", "smooth", 150, 7)
    assert len(list(tmp_path.glob("kept/*.hiptrace"))) == 4
    with Run(tmp_path / verdict["hunt"]["runs"][1]) as kept:
        assert kept.info.first_launch == 299
        assert kept.info.last_launch < 340
    assert "at launch 299 of 400: smooth" in (tmp_path / "kept/page.html").read_text()
    assert "history" in (tmp_path / "kept/bad-values.log").read_text()


def test_a_fault_that_digests_cannot_tell_from_garbage_still_comes_first(hunt, job):
    verdict = hunt("--good", job, "--bad", f"{job} bug slip", status=1)
    assert blamed(verdict) == ("kernel", "log_step", 40, 39)


def test_garbage_in_mapped_memory_is_not_blamed_on_the_host(hunt, any_runtime):
    program = any_runtime.build("cases/mapped_result")
    assert blamed(hunt("--good", program, "--bad", f"{program} bad", status=1)) == (
        "kernel",
        "depth_map",
        1,
        240,
    )


def test_a_write_by_the_host_is_not_blamed_on_the_kernel_that_opens_the_window(hunt, any_runtime):
    program = any_runtime.build(Path(__file__).with_name("host_write.hip"))
    verdict = hunt("--good", program, "--bad", f"{program} bad", status=1)
    assert blamed(verdict) == ("input", "void add<float>", 5, 3)
    hurried = hunt("--good", program, "--bad", f"{program} bad", "--reruns", 1, status=1)
    assert "the host wrote its memory too" in hurried["coverage"]["warnings"][0]


def test_a_window_that_already_holds_the_hosts_write_draws_no_warning(hunt, any_runtime):
    program = any_runtime.build(Path(__file__).with_name("early_host_write.hip"))
    verdict = hunt("--good", program, "--bad", f"{program} bad", status=1)
    assert (verdict["first"]["kind"], verdict["coverage"]["warnings"]) == ("kernel", [])


def test_it_moves_on_past_noise(hunt, job, tmp_path):
    verdict = hunt("--good", job, "--bad", f"X=1 {job} noise bug </dev/null", "-o", "kept", status=1)
    assert blamed(verdict) == ("kernel", "smooth", 150, 7)
    assert verdict["first_bit_difference"]["launch_b"] == 1
    assert len(list(tmp_path.glob("kept/*.hiptrace"))) == 4 < verdict["hunt"]["recordings"]


@pytest.mark.parametrize(("fault", "name"), [("extra", "square"), ("gap", "fill_row")])
def test_a_launch_that_one_run_lacks_is_not_lost_in_a_window(hunt, job, fault, name):
    verdict = hunt("--good", f"{job} finish", "--bad", f"{job} finish {fault}", status=1)
    assert blamed(verdict)[:3] == ("missing", name, 2)


def test_a_warning_from_outside_the_last_window_is_kept(hunt, job):
    verdict = hunt("--good", f"{job} batch", "--bad", f"{job} noise", "--reruns", 3, status=0)
    assert "launches that the other run lacks" in " ".join(verdict["coverage"]["warnings"])


def test_noise_alone_is_same(hunt, job):
    verdict = hunt("--good", job, "--bad", f"{job} noise", "--reruns", 2, status=0)
    assert verdict["coverage"]["compared"] == 400


def test_running_out_of_reruns_is_not_same(hunt, job):
    verdict = hunt("--good", job, "--bad", f"{job} noise bug", "--reruns", 1, "--max-size", "20k", status=3)
    assert "raise --reruns" in verdict["coverage"]["gaps"][0]


def test_windows_stay_aligned_when_only_one_run_goes_on(tmp_path):
    for name, launches in (("a", 5), ("b", 6)):
        with SyntheticRun(tmp_path / name) as run:
            for _ in range(launches):
                with run.launch("step()"):
                    pass
    with Run(tmp_path / "a") as a, Run(tmp_path / "b") as b:
        plan = Plan(a, b, budget=1 << 20)
        plan.unsettled = np.array([[6, 6]])
        assert plan.next_windows(last_chance=False) == ((5, 6), (5, 6))


def test_a_rerun_that_takes_another_path_is_named(hunt, job):
    verdict = hunt("--good", f"{job} wander", "--bad", f"{job} wander bug", status=1)
    assert "took another path: at launch 2 came warm_up" in verdict["coverage"]["warnings"][0]
    assert blamed(verdict) == ("kernel", "smooth", 150, 7)


def test_repeat_stops_at_a_rare_fault_that_does_not_come_back(hunt, job, tmp_path):
    verdict = hunt("--repeat", 10, "--reruns", 1, "--", job, "rare", status=1)
    assert blamed(verdict) == ("kernel", "smooth", 150, None)
    assert verdict["coverage"]["notes"][0].startswith("1 of 2 reruns disagreed with run 1: 1 at smooth")
    assert "did not come back" in verdict["coverage"]["warnings"][0]
    kept = sorted(path.name for path in tmp_path.glob("hunt1/*.hiptrace"))
    assert kept == ["run1-digests.hiptrace", "run3-digests.hiptrace"]


def test_repeat_of_a_steady_program(hunt, job):
    assert hunt("--repeat", 3, "--", job, status=0)["hunt"]["comparisons"] == 2


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--good", "true"], "needs two commands"),
        (["--good", "true", "--bad", "./absent"], "absent"),
        (["--good", "true", "--bad", "'true"], "check its quotes"),
        (["--good", "true", "--bad", "true", "-o", "."], "is not empty"),
        (["--repeat", "2", "--", "true"], "never used HIP or CUDA"),
    ],
)
def test_bad_input(hiptrace, tmp_path, words, complaint):
    (tmp_path / "mine").touch()
    last_line = hiptrace("hunt", *words, status=2).stderr.splitlines()[-1]
    assert last_line.startswith("hiptrace: ")
    assert complaint in last_line
