"""Memory that changes between two ops that are given it."""

import numpy as np
import pytest
import rig
from diffing import diff_files
from kernels import N, apply, nudged, samples, update

FILL, READER = 13, 15  # In the fourth of five turns.


def turns(run, bad, *, at=100, filled_last=True, waits=False, noisy=False):
    """Each turn has four launches. `below` lies just below `table`, which the third of each reads."""
    below, table, other, out = (run.upload(samples(seed)) for seed in range(4))
    for turn in range(5):
        with run.launch("fill(float*)", below):
            below.values[:] = samples(turn if filled_last else min(turn, 2))
        with run.launch("poke(float*)", other):
            table.values[at : at + 4] += bad and turn == 3
        apply(run, "look_up", out, table, np.copy)
        with run.launch("finish(float*)", out):
            out.values[:] = nudged(out.values) if bad and noisy else out.values
        if waits or (noisy and turn == 0):
            run.download(out)
    run.download(out)


@pytest.fixture
def strayed(make_run):
    def compare(record=None, **variant):
        a, b = (make_run(lambda run, bad: turns(run, bad, **variant), bad, **record or {}) for bad in (0, 1))
        reader = f"SELECT min(number) FROM ops WHERE launch = {READER}"
        if not record:  # As the agent marks it.
            rig.edit(b, f"UPDATE operands SET outside = before WHERE path = 'arg1' AND op = ({reader})")
        return diff_files(a, b)

    return compare


@pytest.mark.parametrize(
    "record", [None, {"first_launch": 6}, {"first_launch": 6, "capture": "digests"}, {"capture": "digests"}]
)
def test_the_launches_since_it_was_intact_may_have_written_it(strayed, record):
    outcome = strayed(record)
    first = outcome["first"]
    assert (first["kind"], first["launch_b"]) == ("input", READER)
    assert (
        "in B it was intact after launch 11 (look_up), so one of launches 12 to 14 wrote it" in outcome.text
    )
    assert "before recording began" not in outcome.text
    assert outcome["next"][0].startswith("hiptrace hunt --good")
    assert not any("replay" in command for command in outcome["next"])


def test_the_window_that_digests_suggest_sees_it_intact(strayed):
    assert "--launches 11:15" in strayed({"capture": "digests"}).text


@pytest.mark.parametrize(("waits", "status"), [(False, "origin"), (True, "suspect")])
def test_the_host_can_have_written_it_only_after_a_wait(strayed, waits, status):
    outcome = strayed(waits=waits, noisy=True)
    assert (outcome["first"]["launch_b"], outcome["first"]["status"]) == (READER, status)
    assert ("the host" in outcome.text, "rank" in outcome.text) == (waits, False)


@pytest.mark.parametrize(
    ("at", "filled_last", "hint"), [(0, True, True), (100, True, False), (0, False, False)]
)
def test_an_overrun_begins_at_the_edge_and_comes_after_the_last_use(strayed, at, filled_last, hint):
    text = strayed(at=at, filled_last=filled_last).text
    assert ("filled the block just below" in text, f"in B, launch {FILL} (fill)" in text) == (hint, hint)


def test_a_difference_that_is_older_than_the_window_leads_to_an_earlier_one(compare):
    def program(run, bad):
        x, y = run.upload(samples()), run.upload(samples(1))
        for launch in range(1, 301):
            own = x if launch in (100, 290) else y
            update(run, "step", own, wrong=N // 2 if bad and launch == 100 else None)

    outcome = compare(program, record={"first_launch": 280, "last_launch": 295})
    assert "before recording began" in outcome.text
    assert "--launches 36:290" in outcome["next"][0]
    assert compare(program, record={"first_launch": 36, "last_launch": 290}).blamed == [
        ("kernel", "step", 100)
    ]


@pytest.mark.parametrize(("last", "whole"), [(20, False), (21, True)])
def test_a_window_that_outlasts_the_program_leaves_nothing_out(compare, last, whole):
    outcome = compare(turns, b=False, record={"last_launch": last})
    assert (outcome["coverage"]["whole"], "only launches" in outcome.text) == (whole, not whole)


def test_two_old_numbers_under_an_output_may_be_close_by_chance(compare):
    def program(run, bad):
        x, total = run.upload(samples()), run.allocate(1, np.float32)
        with run.launch("leave_garbage(float*)", total):
            total.values[:] = 3e-38 if bad else 4e-38
        with run.launch("sum(float const*, float*)", x, total):
            total.values[:] = x.values.sum() * (2 if bad else 1)
        run.download(total)

    outcome = compare(program, record={"first_launch": 2, "capture": "digests"})
    assert (outcome["origins"], [each["name"][:3] for each in outcome["suspects"]]) == ([], ["sum"])
