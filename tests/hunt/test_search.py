"""The search of a hunt, on synthetic runs, where a test decides what each rerun does."""

from collections import Counter

import numpy as np
import pytest
from synthetic import SyntheticRun

from hiptrace.compare.config import load_rules
from hiptrace.model.selectors import LaunchRange
from hiptrace.store.reader import Run
from hiptrace.workflows.hunt.search import Case, Program, search

ONES = np.ones(16, np.float32)
ROUNDING = np.float32(1.0000002)


@pytest.fixture
def hunt(tmp_path):
    """hunt(program) calls program(run, bad, turn) for each recording. Turn 0 is the survey."""

    def run(program, budget=1 << 30, **choices):
        turns = Counter()

        def record(name, _command=(), window=None):
            capture, (first, last) = "values" if window else "digests", window or LaunchRange()
            path = tmp_path / f"{name}{turns[name]}.hiptrace"
            with SyntheticRun(
                path, seed=turns.total(), capture=capture, first_launch=first, last_launch=last
            ) as made:
                program(made, name == "bad", turns[name])
            turns[name] += 1
            return path

        good, bad = (Program(name, [name], record(name)) for name in ("good", "bad"))
        with Run(good.digests) as a, Run(bad.digests) as b:
            return search(Case((good, bad), (a, b), load_rules(**choices), record, print), 8, budget).result

    return run


def scale(run, name, factor, start=1):
    x = run.upload(ONES * start)
    with run.launch(f"{name}(float*)", x):
        x.values[:] *= factor


def test_a_discarded_probe_leaves_no_warning_behind(hunt):
    def program(run, bad, turn):
        x, padded = run.upload(ONES), run.allocate(32)
        with run.launch("doubtful(float*, float const*)", padded, x):
            padded.values[:16] = 1 + (bad and not turn)
        for _ in range(40):
            scale(run, "steady", 2)
        scale(run, "noisy", ROUNDING if bad else 1)
        scale(run, "rare", 3 if bad and not turn else 2)

    result = hunt(program)
    assert result.first.name == "rare(float*)"
    assert sum("did not come back" in warning for warning in result.coverage.warnings) == 1


@pytest.mark.parametrize(("ignore", "verdict", "count"), [("noisy", "same", 1), ("*", "inconclusive", 2)])
def test_ignored_launches(hunt, ignore, verdict, count):
    def program(run, bad, _):
        scale(run, "steady", 2)
        scale(run, "noisy", 2 + bad)

    result = hunt(program, ignore=[ignore])
    assert (result.verdict, result.coverage.compared) == (verdict, 2 - count)
    assert [note for note in result.coverage.notes if "ignored" in note] == [f"ignored launches: {count}"]


@pytest.mark.parametrize(
    ("factor", "lasting", "verdict"),
    [(3, True, "diverged"), (3, False, "diverged"), (ROUNDING, True, "same")],
)
@pytest.mark.parametrize("named", [False, True], ids=["pool", "xargs"])
def test_processes_that_change_places_in_the_reruns(hunt, named, factor, lasting, verdict):
    def program(run, bad, turn):
        for tasks in ["13", "24"][:: -1 if turn and bad else 1]:
            run.process.command += [tasks] * named
            # In a pool, the task that goes wrong comes at another launch in the reruns.
            for task in tasks[:: -1 if turn and not named else 1]:
                scale(run, "work", factor if bad and task == "4" and (lasting or not turn) else 1, int(task))
            run.new_process()

    result = hunt(program)
    assert result.verdict == verdict
    assert bool(result.coverage.warnings) != lasting
