"""The search of a hunt, on synthetic runs, where a test decides what each rerun does."""

import numpy as np
import pytest
from hunting import SyntheticHunt

from hiptrace.compare.results import Topic
from hiptrace.model.kernels import Code

ONES = np.ones(16, np.float32)
SAMPLES = np.random.default_rng(0).uniform(1, 2, 1024).astype(np.float32)
ROUNDING = np.float32(1.0000002)
SMALL = 20 * SAMPLES.nbytes
BUDGETS = [1 << 30, SMALL]


@pytest.fixture
def hunt(tmp_path):
    return lambda program, budget=1 << 30, **choices: SyntheticHunt(tmp_path, program, **choices).search(
        budget
    )


def scale(run, name, factor, start=1):
    x = run.upload(ONES * start)
    with run.launch(f"{name}(float*)", x):
        x.values[:] *= factor


def chain(factor_at, launches=60):
    """Each launch multiplies one array, in B by factor_at(launch, turn) too. The host gets the end."""

    def program(run, bad, turn):
        x = run.upload(SAMPLES)
        for launch in range(1, launches + 1):
            with run.launch("step(float*)", x, code=Code(hash=f"{bad}")):
                x.values[:] *= np.float32(1.01) * np.asarray(
                    factor_at(launch, turn) if bad else 1, np.float32
                )
        run.download(x)

    return program


def test_one_sure_origin_in_a_long_run_takes_one_narrow_window(tmp_path):
    hunt = SyntheticHunt(tmp_path, chain(lambda launch, _: 1 + (launch == 200), launches=300))
    result = hunt.search()
    (origin,) = result.origins
    assert (result.coverage.compared, result.coverage.with_values) == (300, 32)
    assert (origin.op.launch, origin.victims, origin.culprit.values.count) == (200, 101, len(SAMPLES))
    assert hunt.windows == [(200, 231)]


def test_a_stray_write_that_no_launch_is_seen_to_make_names_none(tmp_path):
    def program(run, bad, _):
        table, x = run.upload(SAMPLES), run.upload(SAMPLES)
        for launch in range(1, 201):
            table.values[5] += bad and launch == 110
            with run.launch("step(float*, float const*)", x, table if launch % 50 == 0 else x):
                x.values[:] += table.values if launch % 50 == 0 else 1

    hunt = SyntheticHunt(tmp_path, program)
    result = hunt.search(80 * SAMPLES.nbytes)
    assert [(op.cause, op.op.launch, op.predates) for op in result.origins] == [("input", 150, False)]
    assert hunt.windows[0].first <= 100
    assert "no launch of 100:149 was seen to write" in result.coverage.notes[0]


def test_an_old_pointer_in_padding_needs_no_window(tmp_path):
    def program(run, bad, turn):
        x, y = run.upload(ONES), run.upload(2 * ONES)
        with run.launch("copy(Params)", (x if bad else np.uint64(0), y, x)):
            y.values[:] = 3 * x.values
        chain(lambda launch, _: 1 + (launch == 199), launches=300)(run, bad, turn)

    hunt = SyntheticHunt(tmp_path, program)
    assert [origin.op.launch for origin in hunt.search(40 * SAMPLES.nbytes).origins] == [200]
    assert [window.first for window in hunt.windows] == [200]


@pytest.mark.parametrize("budget", BUDGETS)
def test_noise_does_not_clear_a_fault_that_stays_away(hunt, budget):
    result = hunt(chain(lambda launch, turn: (2 if not turn else ROUNDING) if launch == 40 else 1), budget)
    assert [origin.op.launch for origin in result.origins] == [40]
    assert sum("did not come back" in warning for warning in result.coverage.warnings) == 1


def test_running_out_of_reruns_is_not_same(tmp_path):
    result = SyntheticHunt(tmp_path, chain(lambda launch, _: ROUNDING if launch == 1 else 1)).search(SMALL, 1)
    assert (result.verdict, result.coverage.gaps[0].topic) == ("inconclusive", Topic.UNSETTLED)


def test_running_out_of_reruns_keeps_what_sketches_found(tmp_path):
    result = SyntheticHunt(tmp_path, chain(lambda launch, _: {1: ROUNDING, 50: 2}.get(launch, 1))).search(
        SMALL, 1
    )
    assert [origin.op.launch for origin in result.origins] == [50]
    assert "an earlier origin is not ruled out" in result.coverage.warnings[0]


@pytest.mark.parametrize("sketches", [True, False])
def test_rounding_that_has_grown_before_a_window_is_no_origin(tmp_path, sketches):
    hunt = SyntheticHunt(tmp_path, chain(lambda *_: 1 + 4e-7, launches=400), sketches=sketches)
    for result in hunt.search(8 * SMALL), hunt.full_diff():
        assert (result.verdict, result.origins, result.growth.began.op.launch) == ("diverged", [], 1)


def test_one_element_that_sketches_forgive_is_found_in_a_later_window(hunt):
    one = np.where(np.arange(len(SAMPLES)) == 7, 1.005, 1)
    result = hunt(chain(lambda launch, _: {1: ROUNDING, 50: one}.get(launch, 1)), SMALL, rtol=1e-3)
    assert [(op.op.launch, op.culprit.values.first.index) for op in result.origins] == [(50, 7)]


@pytest.mark.parametrize("sketches", [True, False])
def test_garbage_from_before_a_window_hides_no_fault(tmp_path, sketches):
    def program(run, bad, _):
        x, y = (run.allocate(len(SAMPLES) + 64) for _ in "xy")  # Nothing writes their halos.
        run.upload(SAMPLES, to=x)
        for launch in range(1, 81):
            with run.launch("step(float*, float const*)", y, x):
                y.values[:-64] = x.values[:-64] * np.float32(1.05 if bad and launch == 60 else 1.01)
            x, y = y, x
        run.download(x, len(SAMPLES))

    result = SyntheticHunt(tmp_path, program, sketches=sketches).search(SMALL)
    assert [(op.cause, op.op.launch) for op in result.origins] == [("kernel", 60)]


@pytest.mark.parametrize("budget", BUDGETS)
def test_a_run_that_only_goes_on(hunt, budget):
    def program(run, bad, _):
        for start in range(30 + bad):
            x = run.upload(SAMPLES + start)
            with run.launch("step(float*)", x):
                x.values[:] *= 2
            run.download(x)

    origin = hunt(program, budget).first
    assert (origin.cause, origin.op.window_launch) == ("missing", 31)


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
