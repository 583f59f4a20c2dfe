"""Trials that need no program: their runs are built by NumPy."""

import numpy as np
import pytest
from diffing import diff_files
from synthetic import SyntheticRun

DATA = np.linspace(1, 2, 256, dtype=np.float32)


def test_a_nan_in_a_baseline_does_not_allow_every_error(tmp_path):
    def built(name, seed, result):
        with SyntheticRun(tmp_path / name, seed=seed) as run:
            x, y = run.upload(DATA), run.allocate(len(DATA))
            with run.launch("fill(float*, float const*)", y, x):
                y.values[:] = result
            run.download(y)
        return run.path

    baseline = built("baseline", 3, np.where(np.arange(len(DATA)) == 5, np.nan, 2))
    outcome = diff_files(built("a", 1, 2), built("b", 2, -1000), baselines=[baseline])
    assert outcome.blamed == [("kernel", "fill", 1)]


@pytest.mark.parametrize("equal_launches", [1, 2, 5, 40])
def test_unrelated_equal_launches_do_not_change_a_verdict_from_digests(tmp_path, equal_launches):
    def built(seed, launches):
        with SyntheticRun(tmp_path / f"{seed}-{launches}", seed=seed, capture="digests") as run:
            x, other = run.upload(DATA), run.upload(DATA)
            y, pinned = run.allocate(2 * len(DATA)), run.allocate(len(DATA), kind="pinned")
            with run.launch("twice(float*, float const*)", y, x):
                y.values[: len(DATA)] = 2 * x.values  # The other half stays garbage.
            for _ in range(launches):
                with run.launch("count(float*)", other):
                    other.values[:] += 1
            run.copy(pinned, y, DATA.nbytes)
        return run.path

    without, among = (diff_files(built(1, n), built(2, n)) for n in (0, equal_launches))
    assert (among["verdict"], among["origins"]) == (without["verdict"], [])


@pytest.mark.parametrize(("factor", "status"), [(1, 0), (1.01, 1)])
def test_expected_values_in_float16_get_its_tolerance(hiptrace, tmp_path, factor, status):
    with SyntheticRun(tmp_path / "run") as run:
        x, y = run.upload(DATA), run.allocate(len(DATA))
        with run.launch("root(float*, float const*)", y, x):
            y.values[:] = factor * np.sqrt(x.values)
    np.save(tmp_path / "expected.npy", np.sqrt(DATA).astype(np.float16))
    hiptrace("check", run.path, "--reference", "root=expected.npy", status=status)


@pytest.mark.parametrize("in_place", [True, False])
def test_a_loop_that_skips_its_first_launch_has_a_missing_launch(tmp_path, in_place):
    def built(seed, first):
        with SyntheticRun(tmp_path / str(seed), seed=seed) as run:
            x = run.upload(DATA)
            y = x if in_place else run.upload(DATA)
            for k in range(first, 6):
                with run.launch("step(float*, float const*, int)", y, x, k, names=["y", "x", "k"]):
                    y.values[:] = x.values * 1.5 + k
                x, y = y, x
            run.download(x)
        return run.path

    assert diff_files(built(1, first=0), built(2, first=1)).blamed == [("missing", "step", 1)]
