"""`hunt`, on the real runtime."""

from pathlib import Path

import pytest
from synthetic import SyntheticRun

from hiptrace.store.reader import Run

WINDOWS = "--max-size", "100k"  # A fifth of long_job's values.


@pytest.fixture
def job(runtime):
    return runtime.build(Path(__file__).with_name("long_job.hip"))


@pytest.fixture
def hunt(hiptrace, runtime):
    def run(*words, status):
        return hiptrace("hunt", "--json", *words, env=runtime.env, status=status).json

    return run


def blamed(verdict):
    first = verdict["first"]
    return first["kind"], first["name"].partition("(")[0], first["occurrence"], first["first_index"]


def test_values_are_recorded_only_around_the_fault(hunt, job, tmp_path):
    words = "-o", "kept", "--html", "kept/page.html", *WINDOWS
    verdict = hunt("--good", job, "--bad", f"{job} noise bug", *words, status=1)
    assert verdict["first_bit_difference"]["launch_b"] == 1
    assert set(verdict["hunt"]) == {"runs", "recordings", "comparisons", "disagreements", "confirmation"}
    assert blamed(verdict) == ("kernel", "smooth", 150, 7)
    assert len(list(tmp_path.glob("kept/*.hiptrace"))) == 4 < verdict["hunt"]["recordings"]
    with Run(tmp_path / verdict["hunt"]["runs"][1]) as kept:
        assert 280 < kept.info.first_launch <= 299 <= kept.info.last_launch < 340
    assert "at launch 299 of 400: smooth" in (tmp_path / "kept/page.html").read_text()
    assert "history" in (tmp_path / "kept/bad-values.log").read_text()


def test_a_fault_that_digests_cannot_tell_from_garbage_still_comes_first(hunt, job):
    verdict = hunt("--good", job, "--bad", f"X=1 {job} bug slip </dev/null", *WINDOWS, status=1)
    assert blamed(verdict) == ("kernel", "log_step", 40, 39)
    assert [origin["launch_b"] for origin in verdict["origins"]] == [80, 299]


def test_garbage_in_mapped_memory_is_not_blamed_on_the_host(hunt, runtime):
    program = runtime.build("cases/mapped_result")
    assert blamed(hunt("--good", program, "--bad", f"{program} bad", status=1)) == (
        "kernel",
        "depth_map",
        1,
        240,
    )


@pytest.mark.parametrize("size", ["1G", "600"])
def test_a_write_by_the_host_is_not_blamed_on_a_kernel(hunt, runtime, size):
    program = runtime.build(Path(__file__).with_name("host_write.hip"))
    verdict = hunt("--good", program, "--bad", f"{program} bad", "--max-size", size, status=1)
    assert blamed(verdict)[:3] == ("input", "void add<float>", 5)


@pytest.mark.parametrize(
    ("words", "size", "in_windows"), [("", "1G", False), ("", "290k", True), ("update", "900k", True)]
)
def test_the_launch_behind_a_stray_write_is_named(hiptrace, runtime, words, size, in_windows):
    program = f"{runtime.build(Path(__file__).with_name('stray_write.hip'))} {words}"
    options = "--good", program, "--bad", f"{program} bad", "--max-size", size, "--reruns", "2"
    verdict = hiptrace("hunt", "--json", *options, env=runtime.env | runtime.digest_env, status=1).json
    assert blamed(verdict)[:3] == ("kernel", "poke", 4)
    assert (verdict["first"]["reason"], verdict["first"]["certainty"]) == ("stray_write", "confirmed")
    assert (verdict["origin_count"], verdict["coverage"]["with_values"] is not None) == (1, in_windows)


def test_a_write_by_the_host_that_agrees_clears_no_kernel(hunt, runtime):
    program = runtime.build(Path(__file__).with_name("early_host_write.hip"))
    verdict = hunt("--good", program, "--bad", f"{program} bad", status=1)
    assert (verdict["first"]["kind"], verdict["coverage"]["warnings"]) == ("kernel", [])


@pytest.mark.parametrize(("fault", "name"), [("extra", "square"), ("gap", "fill_row")])
def test_a_launch_that_one_run_lacks_is_not_lost_in_a_window(hunt, job, fault, name):
    verdict = hunt(
        "--good", f"{job} finish", "--bad", f"{job} finish {fault}", *WINDOWS, "--reruns", 2, status=1
    )
    assert blamed(verdict)[:3] == ("missing", name, 2)


def test_noise_alone_is_same(hunt, job):
    verdict = hunt("--good", job, "--bad", f"{job} noise", status=0)
    assert (verdict["coverage"]["compared"], verdict["hunt"]["recordings"]) == (400, 4)


def test_it_takes_the_options_of_record_and_diff(hunt, job, tmp_path):
    commands = "--good", job, "--bad", f"{job} bug slip", "-o", "kept"
    selection = "--kernel", "smooth", "--launches", "290:310", "--fill", "zero", "--wait", 20
    verdict = hunt(*commands, *selection, "--all", "--junit", "kept/hunt.xml", status=1)
    assert [origin["launch_b"] for origin in verdict["origins"]] == [299]
    assert 299 in [op["launch_b"] for op in verdict["differing"]]
    assert 'failures="1"' in (tmp_path / "kept/hunt.xml").read_text()
    for path in tmp_path.glob("kept/*.hiptrace"):
        with Run(path) as run:
            info = run.info
        assert (info.first_launch, info.last_launch, info.fill) == (290, 310, "zero")
        assert list(info.kernel_patterns) == ["smooth"]

    (tmp_path / "kept/bad-values.hiptrace").rename(tmp_path / "as_bad.hiptrace")
    verdict = hunt(*commands, *selection, "--force", "--baseline", "as_bad", status=0)
    assert "1 baseline" in verdict["comparison"]
    assert len(list(tmp_path.glob("kept/*.hiptrace"))) == 4
    assert (tmp_path / "kept/hunt.xml").exists()


def test_force_keeps_a_baseline(hiptrace, tmp_path):
    with SyntheticRun(baseline := tmp_path / "good-values.hiptrace"):
        pass
    words = "--good", "true", "--bad", "true", "-o", ".", "--force", "--baseline", baseline
    assert "would remove the baseline" in hiptrace("hunt", *words, status=2).stderr
    assert baseline.exists()


def test_a_rerun_that_takes_another_path_is_named(hunt, job):
    verdict = hunt("--good", f"{job} wander", "--bad", f"{job} wander bug", status=1)
    assert "took another path: at launch 2 came warm_up" in verdict["coverage"]["warnings"][0]
    assert blamed(verdict) == ("kernel", "smooth", 150, 7)


def test_repeat_stops_at_a_rare_fault_that_does_not_come_back(hunt, job, tmp_path):
    verdict = hunt("--repeat", 10, "--reruns", 1, "--fill", "zero", "--", job, "rare", status=1)
    assert blamed(verdict) == ("kernel", "smooth", 150, None)
    assert verdict["coverage"]["notes"][0].startswith("1 of 2 reruns disagreed with run 1, at smooth")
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
        (["--good", "true", "--bad", "true", "--capture", "calls"], "takes no --capture"),
        (["--pid", "1"], "must start the program"),
        (["--good", "true", "--bad", "true", "--collector", "default"], "must read its own runs"),
        (["--good", "true", "--bad", "true", "--baseline", "absent"], "absent"),
        (["--repeat", "2", "--", "true"], "never used HIP or CUDA"),
    ],
)
def test_bad_input(hiptrace, tmp_path, words, complaint):
    (tmp_path / "mine").touch()
    last_line = hiptrace("hunt", *words, status=2).stderr.splitlines()[-1]
    assert last_line.startswith("hiptrace: ")
    assert complaint in last_line
