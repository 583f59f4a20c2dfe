"""Processes without ranks pair by their work, and no op is blamed for the way that tasks were dealt."""

from itertools import product

import numpy as np
import pytest
from diffing import diff_files
from kernels import N, apply, double, nudged, samples, update

from hiptrace.model.runs import Ending, EndKind

CAPTURES = pytest.mark.parametrize("capture", ["values", "digests"])
CARRIERS = pytest.mark.parametrize("carrier", ["upload", "scalar", "mapped"])
DISMISSED = Ending(EndKind.DISMISSED)


def job(run, deal, carrier="upload", quirks=(), wrong=()):
    """`deal` has a word for each worker, with a digit for each task. `carrier` takes the task to the GPU."""
    for place, tasks in enumerate(deal.split()):
        if place:
            run.new_process(run.process.rank)
        if "spawned" in quirks:
            run.process.command = ["python", "-c", f"main(pipe={place})", "--multiprocessing-fork"]
        x, out = run.allocate(N, kind="pinned" if carrier == "mapped" else "device"), run.allocate(N)
        if "initializer" in quirks:
            update(run, "warm_up", run.upload(samples(99)))
        for task in map(int, tasks.strip("-")):
            data = nudged(samples(task)) if "rounding" in quirks else samples(task)
            if task in wrong and "bad upload" in quirks:
                data[7] = 0
            if carrier == "upload":
                run.upload(data, x)
            elif carrier == "mapped":
                x.values[:] = data
            else:
                with run.launch("make(float*, int)", x, task):
                    x.values[:] = data
            padding = np.uint32(run.random.integers(1 << 31) if "padding" in quirks else 0)
            with run.launch(
                "scale(float*, float const*, Shape, int)", out, x, (N, padding, N), "flag" in quirks
            ):
                out.values[:] = double(x.values)
                out.values[5] *= 2 if task in wrong and not {"bad upload", "skips"} & {*quirks} else 1
            if not (task in wrong and "skips" in quirks):
                update(run, "bias", out)
            run.download(out)


@pytest.fixture
def pools(make_run):
    def compare(a, b, carrier="upload", both=(), in_b=(), wrong=(), **record):
        ours = make_run(job, a, carrier, both, **record)
        return diff_files(ours, make_run(job, b, carrier, (*both, *in_b), wrong, **record))

    return compare


def assert_unpaired(outcome):
    assert (outcome["verdict"], outcome["suspects"]) == ("inconclusive", [])
    assert "workers cannot be paired" in outcome["coverage"]["gaps"][0]


@CARRIERS
@pytest.mark.parametrize(
    ("capture", "quirks"), [("values", []), ("digests", ["spawned", "initializer", "padding"])]
)
def test_the_same_work_pairs_in_any_order(pools, capture, carrier, quirks):
    outcome = pools("12 13 - 4", "4 - 13 12", carrier, quirks, capture=capture)
    assert outcome["verdict"] == "same"
    assert outcome["coverage"]["compared"] == outcome["coverage"]["launches_a"]


@CARRIERS
@pytest.mark.parametrize("quirks", [(), ("initializer", "padding")])
def test_rounding_everywhere_hides_no_partner_and_no_fault(pools, carrier, quirks):
    assert pools("12 13 45", "45 13 12", carrier, quirks, ["rounding"])["verdict"] == "same"
    outcome = pools("12 34", "34 12", carrier, quirks, ["rounding"], wrong=[4])
    assert outcome.blamed == [("kernel", "scale", 2)]


@pytest.mark.parametrize(
    ("a", "b"),
    [("13 24", "14 23"), ("123 4", "12 34"), ("12 -", "1 2"), ("1 2 3", "13 2"), ("111 1", "11 11")],
)
@pytest.mark.parametrize(
    ("capture", "carrier", "both", "in_b"),
    [
        ("digests", "mapped", ["spawned", "initializer"], []),
        ("values", "upload", ["spawned"], ["rounding"]),
        ("values", "scalar", ["initializer", "padding"], ["rounding", "flag"]),
    ],
)
def test_tasks_dealt_differently_blame_nothing(pools, carrier, a, b, capture, both, in_b):
    assert_unpaired(pools(a, b, carrier, both, in_b, capture=capture))


@CARRIERS
def test_one_worker_that_took_its_tasks_in_another_order(pools, carrier):
    assert_unpaired(pools("12 3", "21 3", carrier, ["initializer", "padding"]))


def test_no_two_deals_of_three_tasks_diverge(make_run):
    deals = {
        " ".join(
            "".join(t for t, w in zip("112", takers, strict=True) if w == worker) or "-" for worker in "xy"
        )
        for takers in product("xy", repeat=3)
    }
    runs = {deal: make_run(job, deal, "scalar", ["padding"]) for deal in sorted(deals)}
    for a, b in product(runs, repeat=2):
        alike = sorted(a.split()) == sorted(b.split())
        assert diff_files(runs[a], runs[b])["verdict"] == ("same" if alike else "inconclusive"), (a, b)


def test_the_workers_of_one_rank(pools):
    assert pools("12 34", "34 12", rank=0)["verdict"] == "same"
    outcome = pools("13 24", "14 23", rank=0)
    assert_unpaired(outcome)
    assert "4/8 launches" in outcome.text


@CAPTURES
@pytest.mark.parametrize(
    ("quirks", "blamed"),
    [
        ([], ("kernel", "scale", 2)),
        (["padding", "flag"], ("kernel", "scale", 2)),
        (["skips"], ("missing", "bias", 2)),
    ],
)
@pytest.mark.parametrize("wrong", [[4], [2, 4]])
def test_a_fault_in_workers_that_pair_is_named(pools, capture, quirks, blamed, wrong):
    outcome = pools("12 34", "34 12", in_b=quirks, wrong=wrong, capture=capture)
    assert outcome.blamed == [blamed] * len(wrong)


def test_other_data_counts_if_no_other_worker_could_have_had_it(pools):
    assert pools("12 34", "34 12", in_b=["bad upload"], wrong=[4]).blamed == [("input", "hipMemcpy", 0)]
    assert_unpaired(pools("12 34", "34 12", in_b=["bad upload"], wrong=[2, 4]))


def test_a_change_to_every_replica_is_no_task(pools):
    assert pools("1 1", "1 1", in_b=["flag"], wrong=[1]).blamed == [("kernel", "scale", 1)] * 2
    assert pools("1 1", "1 1", in_b=["bad upload"], wrong=[1]).blamed == [("input", "hipMemcpy", 0)] * 2


def test_a_fault_before_the_tasks_part_is_named(pools):
    assert pools("13 24", "23 14", wrong=[2]).blamed == [("kernel", "scale", 1)]
    assert_unpaired(pools("13 24", "23 14", wrong=[3]))


def test_a_window_does_not_hide_the_deal(pools):
    window = {"first_launch": 3, "last_launch": 4}
    assert pools("13 24", "24 13", **window)["verdict"] == "same"
    assert_unpaired(pools("135 246", "134 256", **window))


def test_processes_with_commands_of_their_own_pair_by_those(compare):
    def shards(run, seeds):
        for name, seed in seeds.items():
            run.process.command = ["./app", name]
            update(run, "step", run.upload(samples(seed)))
            run.new_process()

    assert compare(shards, {"x": 1, "y": 2}, {"y": 2, "x": 1})["verdict"] == "same"
    assert compare(shards, {"x": 1, "y": 2}, {"y": 4, "x": 3}).blamed == [("input", "hipMemcpy", 0)] * 2
    assert_unpaired(compare(shards, {"x": 1, "y": 2}, {"x": 2, "y": 1}))


def dismissed_after(run, steps, skipped=None):
    x, mapped = run.upload(samples()), run.allocate(N, kind="pinned")
    for step in range(steps):
        update(run, "step", x)
        if step == 0 and not skipped:
            apply(run, "publish", mapped, x, double)
    run.process.ending = DISMISSED


@CAPTURES
def test_a_worker_that_was_dismissed_in_mid_task(compare, capture):
    assert compare(dismissed_after, 3, 3, record={"capture": capture})["verdict"] == "same"
    for steps, label in (((3, 2), "B"), ((2, 3), "A")):
        outcome = compare(dismissed_after, *steps, record={"capture": capture})
        assert outcome["verdict"] == "inconclusive"
        assert outcome["coverage"]["gaps"][0].startswith(f"{label}: process 1001 was ended by its parent")


def test_a_launch_is_still_missing_from_a_dismissed_worker(compare):
    outcome = compare(lambda run, bad: dismissed_after(run, 3, bad))
    assert outcome.blamed == [("missing", "publish", 1)]
