"""How well two sketches tell the error between their arrays, and whether it is within a tolerance."""

import numpy as np
import pytest
from diffing import compare_arrays
from sketched import stored_sketch

from hiptrace.compare.values.estimates import estimate_mismatch
from hiptrace.compare.values.tolerance import Tolerance
from hiptrace.model.elements import dtype_named, float_info
from hiptrace.model.sketch import FORMATS

BF16 = dtype_named("bf16")


def estimate(a, b, **choices):
    return estimate_mismatch(stored_sketch(a), stored_sketch(b), Tolerance().changed(**choices))


def true_error(a, b):
    a, b = a.astype(np.longdouble), b.astype(np.longdouble)
    return float(np.sqrt(((a - b) ** 2).sum() / max((a**2).sum(), (b**2).sum())))


def stepped(values, chosen):
    """The chosen elements are one unit in the last place away."""
    return (values.view(f"u{values.itemsize}") ^ chosen.astype(f"u{values.itemsize}")).view(values.dtype)


CHANGES = {
    "noise": lambda a, random: a * (1 + 0.2 * random.normal(size=a.shape)),
    "scale": lambda a, _: a * 1.3,
    "offset": lambda a, _: a + 0.5,
    "shift": lambda a, _: np.roll(a, 1),
    "transpose": lambda a, _: a.T,
    "column": lambda a, random: a + (np.arange(a.shape[1]) == random.integers(a.shape[1])),
    "row": lambda a, random: a + (np.arange(len(a)) == random.integers(len(a)))[:, None],
    "tail": lambda a, _: a + (np.arange(a.size) >= a.size - 8).reshape(a.shape),
}


@pytest.mark.parametrize("change", CHANGES)
def test_the_estimate_is_near_the_true_error(change):
    random, ratios = np.random.default_rng(5), []
    for trial in range(40):
        dtype = dtype_named(FORMATS[trial % len(FORMATS)])
        exact = random.normal(size=(random.integers(100, 300), random.choice([64, 96, 256, 512, 768])))
        a, b = (each.astype(dtype).ravel() for each in (exact, CHANGES[change](exact, random)))
        ratios.append(estimate(a, b).error / true_error(a, b))
    assert 0.7 < min(ratios) <= max(ratios) < 1.4


@pytest.mark.parametrize(
    ("name", "scale"),
    [("f64", 1), ("f64", 1e-300), ("f64", 1e300), ("f32", 1e-30), ("f32", 1e37), ("bf16", 1e37)],
)
def test_one_ulp_is_measured_at_any_scale(name, scale):
    a = (np.random.default_rng(6).normal(size=100_000) * scale).astype(dtype_named(name))
    b = stepped(a, np.ones(len(a)))
    assert estimate(a, b).error == pytest.approx(true_error(a, b), rel=0.4)


@pytest.mark.parametrize("name", ["f64", "f32", "f16", "bf16"])
def test_rounding_that_values_forgive_is_never_called_an_error(name):
    random, judged = np.random.default_rng(7), 0
    for _ in range(150):
        count = int(2 ** random.uniform(1, 15))
        a = random.choice([random.normal, random.lognormal, random.uniform])(size=count).astype(
            dtype_named(name)
        )
        b = stepped(a, random.random(count) < 2 ** random.uniform(-10, 0))
        if compare_arrays(a, b).matches:
            assert estimate(a, b).matches
            judged += 1
    assert judged > 50


@pytest.mark.parametrize("noisy", [0, 0.001])
def test_one_wrong_element_shows_though_the_whole_is_within_tolerance(noisy):
    random = np.random.default_rng(8)
    a = random.normal(size=1 << 18).astype(BF16)
    b = stepped(a, random.random(len(a)) < noisy)
    b[777] += 1
    found = estimate(a, b)
    assert (found.error < found.rtol, found.matches, found.concentrated) == (True, False, True)


def test_the_bound_on_what_noise_can_hide_holds():
    random = np.random.default_rng(9)
    for _ in range(30):
        a = random.normal(size=1 << 16).astype(BF16)
        b = stepped(a, random.random(len(a)) < 0.5)
        b[random.integers(len(b))] += (wrong := random.uniform(0.1, 0.5))
        found = estimate(a, b)
        assert not found.matches or found.hidden > wrong


def test_each_kind_of_tolerance_applies():
    a = np.random.default_rng(10).uniform(1, 2, 5000).astype(np.float32)
    b = a * np.float32(1.001)
    loose = [{"rtol": 1.1e-3}, {"atol": 2.1e-3}, {"ulp": 17_000}, {"rtol": 1.1e-3, "unordered": True}]
    tight = [{}, {"rtol": 0.9e-3}, {"atol": 1.9e-3}, {"ulp": 4000}, {"exact": True}]
    assert [estimate(a, b, **each).matches for each in loose + tight] == [True] * 4 + [False] * 5
    assert [estimate(a, b, **each) for each in ({"unordered": True}, {"first": 10})] == [None, None]


def test_a_short_array_is_judged_element_by_element():
    a = np.linspace(1, 2, 64, dtype=np.float32)
    b = a + np.float32(1e-3) * (np.arange(64) == 3)
    assert [estimate(a, b, atol=atol).matches for atol in (0.9e-3, 1.1e-3)] == [False, True]
    assert estimate(a, b).hidden == 0


@pytest.mark.parametrize(("ours", "theirs"), [(1, np.nan), (1, np.inf), (np.inf, -np.inf), (np.inf, np.nan)])
def test_a_nan_or_an_inf_that_the_other_lacks_is_an_infinite_error(ours, theirs):
    a, b = (np.append(np.ones(500), last).astype(np.float16) for last in (ours, theirs))
    assert (estimate(a, b).error, estimate(a, b).matches) == (np.inf, False)


@pytest.mark.parametrize("name", ["f64", "f32", "bf16"])
def test_an_error_beside_a_huge_mask_gets_no_estimate(name):
    dtype, scores = dtype_named(name), np.random.default_rng(11).normal(size=4096)
    a, b = (
        np.where(np.arange(4096) % 3, each, float_info(dtype).min).astype(dtype)
        for each in (scores, 2 * scores)
    )
    assert estimate(a, b) is None


def test_a_difference_too_faint_to_measure_is_within_any_tolerance_but_a_strict_one():
    a = np.random.default_rng(13).normal(size=1 << 20).astype(BF16)
    b = stepped(a, np.arange(len(a)) == np.abs(a.astype(float) - 0.001).argmin())
    assert (estimate(a, b).matches, estimate(a, b).hidden > 0) == (True, True)
    assert [estimate(a, b, **each) for each in ({"exact": True}, {"rtol": 0})] == [None, None]


def test_an_inf_that_moved_among_zeros_gets_no_estimate():
    mask = np.where(np.arange(500) % 7, 0, -np.inf).astype(np.float32)
    assert estimate(mask, np.roll(mask, 1)) is None


def test_arrays_of_two_types_compare_under_the_coarser():
    a = np.random.default_rng(12).normal(size=5000).astype(np.float32)
    found = estimate(a, a.astype(BF16))
    assert (found.matches, found.error) == (True, pytest.approx(true_error(a, a.astype(BF16)), rel=0.3))
