"""Which files in a folder of ranks make up its run, after jobs have been recorded over each other."""

import itertools
import random

import pytest
from diffing import diff_files
from synthetic import SyntheticRun

from hiptrace.agent.environment import rank_of
from hiptrace.model.runs import RunInfo
from hiptrace.store.jobs import in_latest_job, retake_of


class Folder:
    """Plays out jobs without writing any file."""

    def __init__(self):
        self.files, self.clock, self.chance = {}, 0.0, random.Random(0)

    def record(self, ranks, size=4, job=None, *, one_by_one=False):
        for rank in ranks:
            self.clock += 10 * one_by_one
            started = self.clock + self.chance.random()
            info = RunInfo(["./app"], started, rank=rank, world_size=size, job=job, ended=started + 5)
            if rank in self.files:
                info.retake = retake_of(info, self.files[rank])
            self.files[rank] = info
        self.clock += 10
        belongs = in_latest_job(list(self.files.values()))
        return sorted(itertools.compress(self.files, belongs))


@pytest.mark.parametrize("one_by_one", [False, True])
@pytest.mark.parametrize("job", [None, "a name that never changes"])
@pytest.mark.parametrize("absent", range(4))
def test_a_rank_that_fails_to_start_is_not_filled_in(absent, job, one_by_one):
    folder, others = Folder(), [rank for rank in range(4) if rank != absent]
    for ranks in (range(4), range(4), others, others):
        assert folder.record(ranks, job=job, one_by_one=one_by_one) == list(ranks)


@pytest.mark.parametrize("absent", range(4))
def test_the_job_after_a_failed_one_is_whole(absent):
    folder, others = Folder(), [rank for rank in range(4) if rank != absent]
    for ranks in (range(4), others, range(4), [absent], range(4), others, range(4)):
        assert folder.record(ranks) == list(ranks)


@pytest.mark.parametrize("one_by_one", [False, True])
def test_jobs_of_other_sizes(one_by_one):
    folder = Folder()
    for ranks, size in ((range(4), 4), (range(2), 2), (range(2), 4), (range(4), 4), (range(8), 8)):
        assert folder.record(ranks, size, one_by_one=one_by_one) == list(ranks)


def test_a_launchers_name_settles_any_history():
    folder, chance = Folder(), random.Random(1)
    for job in range(300):
        folder.clock -= 7  # So that a job seems to begin before the last has ended, as between machines.
        ranks = chance.sample(range(4), chance.randint(1, 4))
        assert folder.record(ranks, job=str(job), one_by_one=chance.random() < 0.5) == sorted(ranks)


@pytest.mark.parametrize(
    ("variables", "job"),
    [
        ("SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2 SLURM_JOB_ID=77 SLURM_STEP_ID=3", "77.3"),
        ("RANK=1 WORLD_SIZE=2 TORCHELASTIC_RUN_ID=abc SLURM_PROCID=0 SLURM_JOB_ID=77", "abc"),
        ("RANK=1 WORLD_SIZE=2 SLURM_JOB_ID=77", None),  # Ranks set by hand may each have a Slurm job.
    ],
)
def test_the_name_comes_from_the_launcher_that_gave_the_rank(variables, job):
    assert rank_of(dict(word.split("=") for word in variables.split())) == (1, 2, job)


def write_job(folder, ranks, wrong=0, **info):
    folder.mkdir(exist_ok=True)
    for rank in ranks:
        (path := folder / f"rank{rank}.hiptrace").unlink(missing_ok=True)
        with SyntheticRun(path, rank=rank, **info) as run:
            x = run.upload([rank])
            with run.launch("step(long*)", x):
                x.values[:] += 1 + wrong
            run.download(x)
    return folder


@pytest.mark.parametrize(
    ("second_start", "job", "noted"), [(3, None, True), (3, "77", False), (1, None, False)]
)
def test_ranks_that_nothing_ties_together_are_noted(tmp_path, second_start, job, noted):
    for rank, started in enumerate((0.5, second_start)):
        write_job(tmp_path / "job", [rank], world_size=2, job=job, started=started, ended=started + 1)
    assert ("ran at different times" in diff_files(tmp_path / "job", tmp_path / "job").text) == noted


def test_a_leftover_is_never_compared(tmp_path, hiptrace):
    good = write_job(tmp_path / "good", range(2), world_size=2)
    again = write_job(tmp_path / "again", range(4), wrong=1, world_size=4, started=1.0)
    write_job(again, range(2), world_size=2, started=2.0)
    outcome = diff_files(good, again)
    assert (outcome["verdict"], outcome["coverage"]["launches_b"]) == ("same", 2)
    for said in (outcome.text, hiptrace("show", again).stdout, hiptrace("check", again, status=0).stdout):
        assert "rank2.hiptrace, rank3.hiptrace are left from an earlier job" in said
    write_job(again, range(3), world_size=4, started=3.0, job="new")
    outcome = diff_files(write_job(tmp_path / "four", range(4), world_size=4), again)
    assert (outcome["verdict"], "no recording of rank 3" in outcome.text) == ("inconclusive", True)


@pytest.mark.parametrize("world_size", [3, None])
def test_a_rank_that_has_written_nothing_is_absent(tmp_path, hiptrace, world_size):
    job = write_job(tmp_path / "job", range(2), world_size=world_size)
    (job / "rank2.hiptrace").touch()
    assert hiptrace("show", job, "--json", status=0).json["problems"] == ["no recording of rank 2"]
    assert diff_files(job, job)["verdict"] == "inconclusive"
    for rank in range(2):
        (job / f"rank{rank}.hiptrace").write_bytes(b"")
    assert "is empty" in hiptrace("show", job, status=2).stderr


def test_an_empty_file_of_a_larger_job_is_no_absent_rank(tmp_path):
    job = write_job(tmp_path / "job", range(2), world_size=2)
    (job / "rank2.hiptrace").touch()
    assert diff_files(job, job)["verdict"] == "same"


def test_a_rank_that_was_killed_before_it_replaced_its_file_is_absent(tmp_path):
    job = write_job(tmp_path / "job", range(3), world_size=None, job="old")
    write_job(job, range(2), world_size=None, started=3.0, job="new")
    assert diff_files(job, job)["verdict"] == "same"
    (job / "partial-rank2-12345678.hiptrace").touch()
    outcome = diff_files(job, job)
    assert (outcome["verdict"], "no recording of rank 2" in outcome.text) == ("inconclusive", True)
