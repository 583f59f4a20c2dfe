"""A launch that crashes in one run only is the divergence."""

import signal

import numpy as np
import pytest
from diffing import diff_files, named
from kernels import N, apply, samples

from hiptrace.compare.config import load_rules
from hiptrace.model.ops import Gap
from hiptrace.model.runs import Ending, EndKind
from hiptrace.store.reader import Run
from hiptrace.workflows.hunt.confirm import Confirmer
from hiptrace.workflows.hunt.reruns import Comparer, Outcome, Program


def crashing(run, under_way):
    """The program dies while the launches with these numbers are under way."""
    x = run.upload(samples())
    for number, name in enumerate(["first", "second", "third", "fourth"][: max(under_way, default=4)], 1):
        apply(run, name, x, x, np.sqrt, gaps=Gap.IN_FLIGHT if number in under_way else 0)
    if not under_way:
        run.download(x)


def killed_by(number):
    return Ending(EndKind.SIGNAL, number)


@pytest.mark.parametrize("crashes_in", ["A", "B"])
def test_a_launch_that_crashes_in_one_run_is_the_divergence(make_run, crashes_in):
    runs = make_run(crashing, []), make_run(crashing, [3], ending=killed_by(signal.SIGSEGV))
    outcome = diff_files(*runs[:: 1 if crashes_in == "B" else -1])
    assert (outcome["verdict"], named(outcome)) == ("diverged", [([3], [3], "confirmed", "crashed")])
    assert f"crashed in {crashes_in} only" in outcome.text


def test_digests_only_suspect_the_launches_that_were_under_way(make_run):
    whole = make_run(crashing, [], capture="digests")
    crashed = make_run(crashing, [2, 3], capture="digests", ending=killed_by(signal.SIGABRT))
    outcome = diff_files(whole, crashed)
    assert named(outcome) == [([n], [n], "suspect", "in_flight") for n in (2, 3)]
    assert outcome["next"][0].startswith("hiptrace record --capture values")


def test_a_hunt_makes_no_experiment_on_a_crash(make_run):
    runs = make_run(crashing, []), make_run(crashing, [3], ending=killed_by(signal.SIGSEGV))
    comparer, programs = Comparer(load_rules()), [Program("app", ["./app"], run) for run in runs]
    with Run(runs[0]) as a, Run(runs[1]) as b:
        found = Outcome(comparer.diff(a, b, lambda _: None), runs)
    result = Confirmer(*programs, comparer, 1 << 30, pytest.fail, pytest.fail).confirm(found).result
    assert (result.first.op.launch, result.confirmation.runs) == (3, ())
    assert "crashes" in result.confirmation.summary


@pytest.mark.parametrize("how", ["both crash", "stopped from outside"])
def test_other_deaths_blame_no_launch(make_run, how):
    if how == "both crash":
        runs = [make_run(crashing, [3], ending=killed_by(signal.SIGSEGV)) for _ in "AB"]
    else:
        runs = [make_run(crashing, []), make_run(crashing, [3], ending=killed_by(signal.SIGKILL))]
    outcome = diff_files(*runs)
    assert (outcome["verdict"], named(outcome)) == ("inconclusive", [])


def another_way(run, variant):
    """B gathers with a kernel of its own, and dies in it."""
    indices, x = run.allocate(N, np.int32), run.upload(samples())
    run.upload(np.arange(N - 16 * (variant == "short upload"), dtype=np.int32), indices)
    apply(run, "first", x, x, np.sqrt)
    if variant:
        with run.launch("gather(float*, int const*)", x, indices, gaps=Gap.IN_FLIGHT):
            return
    y = run.allocate(N)
    apply(run, "second", y, y, np.ones_like)
    run.download(y)


@pytest.mark.parametrize(("variant", "blamed"), [("crash", "gather"), ("short upload", "hipMemcpy")])
def test_a_crash_in_a_kernel_of_its_own_is_traced_and_what_never_ran_is_not_missed(make_run, variant, blamed):
    runs = make_run(another_way, None), make_run(another_way, variant, ending=killed_by(signal.SIGSEGV))
    for order in (runs, runs[::-1]):
        assert [name for _, name, _ in diff_files(*order).blamed] == [blamed]


def renamed(run, crash):
    x, y = run.upload(samples()), run.allocate(N)
    apply(run, "first", x, x, np.sqrt)
    if crash:
        with run.launch("second_unrolled(float const*, float*)", x, y, gaps=Gap.IN_FLIGHT):
            return
    with run.launch("second(float const*, float*)", x, y):
        y.values[:] = 2 * x.values
    run.download(y)


def test_the_kernel_that_crashed_is_named_and_not_its_partner(make_run):
    runs = make_run(renamed, False), make_run(renamed, True, ending=killed_by(signal.SIGSEGV))
    for order in (runs, runs[::-1]):
        assert [name for _, name, _ in diff_files(*order).blamed] == ["second_unrolled"]
