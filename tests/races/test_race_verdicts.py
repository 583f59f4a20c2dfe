"""What the verdict of a diff makes of a race."""

import numpy as np
import pytest
import rig
from diffing import diff_files
from hunting import SyntheticHunt
from small_ops import ASYNCHRONOUSLY, N, read, sync, write, zeros


def racing(run, waits, fires=False, fault=False, const="const"):
    """Where the race fires, the reader's output is wrong though its digests agree.

    An unrelated kernel may be at fault.
    """
    x, other = zeros(run), zeros(run)
    write(run, other, name="unrelated", by=1 + fault)
    write(run, x)
    if waits:
        sync(run, "hipStreamSynchronize", 1)
    out = read(run, x, const=const, error=fires)
    run.sync()
    run.download(out)
    run.download(other)


@pytest.mark.parametrize(("waits", "runs"), [(True, "B"), (False, "AB")])
def test_a_race_that_fired_takes_the_blame_from_its_reader(make, waits, runs):
    outcome = diff_files(make(racing, waits, capture="digests"), make(racing, False, True, capture="digests"))
    assert (outcome["verdict"], outcome.blamed, outcome["suspects"]) == ("diverged", [], [])
    assert (outcome["first"]["kind"], outcome["first"]["name"]) == ("race", "write(float*)")
    assert [race["runs"] for race in outcome["races"]] == [runs]


def test_an_unproven_race_leaves_its_reader_a_suspect(make):
    a, b = (make(racing, not bad, bad, False, "", capture="digests") for bad in (False, True))
    outcome = diff_files(a, b)
    assert (outcome.blamed, outcome["first"]["reason"], outcome["races"]) == ([], "maybe_race", [])
    assert "perhaps a race" in outcome.text
    assert "--launches 2:3 " in outcome["next"][0]


@pytest.mark.parametrize("budget", [1 << 30, 40 * N])
@pytest.mark.parametrize("a_waits", [False, True])
def test_a_hunt_keeps_the_harm_of_a_race_that_only_its_values_prove(tmp_path, a_waits, budget):
    def program(run, bad, turn):
        write(run, x := zeros(run))
        if a_waits and not bad:
            sync(run, "hipStreamSynchronize", 1)
        out = read(run, x, threads=64, error=bad and not turn)  # Too few threads for digests to be sure.
        run.sync()
        run.download(out)

    result = SyntheticHunt(tmp_path, program).search(budget)
    assert (result.first.cause, result.first.name) == ("race", "write(float*)")
    assert not result.results.within_tolerance
    assert any("did not come back" in warning for warning in result.coverage.warnings)


@pytest.mark.parametrize("capture", ["values", "digests"])
def test_an_origin_that_the_race_does_not_explain_comes_first(make, capture):
    outcome = diff_files(
        make(racing, True, capture=capture), make(racing, False, False, True, capture=capture)
    )
    assert outcome.blamed == [("kernel", "unrelated", 1)]
    assert "read(float*, float const*) (launch 3) does not wait for write(float*) (launch 2)" in outcome.text


def test_digests_are_not_sure_of_a_reader_that_may_have_the_wrong_slot(make):
    def program(run, fires):
        ring, out = zeros(run, 4 * N), zeros(run)
        run.upload(np.ones(N, np.float32), ring + N, **ASYNCHRONOUSLY)
        with run.launch("take(float*, float const*, int)", out, ring, 1, stream=2):
            out.values[:] = 1 + fires
        run.download(out)

    outcome = diff_files(*(make(program, fires, capture="digests") for fires in (False, True)))
    assert (outcome.blamed, outcome["first"]["reason"], outcome["possible_races"]) == ([], "maybe_race", [])


@pytest.mark.parametrize("waits", [False, True])
def test_memory_that_changes_under_a_race_has_no_untraced_writer(make, waits):
    def program(run, bad):
        x, out = zeros(run), zeros(run)
        write(run, x)
        if waits or not bad:
            sync(run, "hipStreamSynchronize", 1)
        x.values[N // 2 :] -= bad  # As if the reader's digest was taken halfway through the write.
        with run.launch("total(float*, float*)", out, x, stream=2):
            out.values[:] = x.values.sum()
        run.sync()
        run.download(out)

    a, b = (make(program, bad, capture="digests") for bad in (False, True))
    rig.edit(b, "UPDATE operands SET outside = before WHERE path = 'arg1'")
    outcome = diff_files(a, b)
    assert ("not traced" in outcome.text, "no wait is seen" in outcome.text) == (waits, not waits)
    assert waits or [each["launch_b"] for each in outcome["suspects"]] == [2]


def test_a_race_in_both_runs_prevents_same(make):
    outcome = diff_files(make(racing, False), make(racing, False))
    assert (outcome["verdict"], outcome["first"]) == ("inconclusive", None)
    assert outcome.text.startswith("INCONCLUSIVE: a race, in both runs: read")
    assert "cudaStreamWaitEvent" in outcome.text
