"""The comparison of values, above all where comparators in the wild go wrong."""

import ml_dtypes
import numpy as np
import pytest
from diffing import compare_arrays
from kernels import nudged, samples

from hiptrace.compare.values import comparer
from hiptrace.compare.values.comparer import mismatched_indices
from hiptrace.compare.values.tolerance import Tolerance
from hiptrace.model.elements import FLOAT_NAMES, parse_type
from hiptrace.model.errors import HiptraceError

LOOSE = [{}, {"rtol": 0.5}, {"atol": 1e30}, {"ulp": 1 << 40}, {"tolerance": "torch"}, {"epsilon": 1e30}]


def differ(a, b, dtype=np.float32, **choices):
    return compare_arrays(np.array(a, dtype), np.array(b, dtype), Tolerance().changed(**choices))


@pytest.mark.parametrize("choices", LOOSE)
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
def test_nan_and_infinity_never_pass_for_a_number(choices, dtype):
    largest = ml_dtypes.finfo(dtype).max
    a = [np.nan, 1, np.inf, np.inf, np.inf, np.nan, np.inf, -np.inf]
    b = [1, np.nan, -np.inf, largest, np.nan, -np.nan, np.inf, -np.inf]
    mismatch = differ(a, b, dtype, **choices)
    assert (mismatch.count, mismatch.last_index) == (5, 4)
    assert (mismatch.nan_a, mismatch.nan_b, mismatch.inf_a, mismatch.inf_b) == (2, 3, 5, 3)


def test_ulp_distance_crosses_zero():
    tiny = np.finfo(np.float32).smallest_subnormal
    assert differ([tiny], [-tiny], ulp=2).matches
    assert differ([tiny], [-tiny], ulp=1).max_ulp == 2
    assert differ([1], [-1], ulp=1000).max_ulp == 2 * 0x3F800000
    huge = np.finfo(np.float64).max
    assert differ([huge], [-huge], np.float64, ulp=5).max_ulp == 2 * 0x7FEFFFFFFFFFFFFF
    assert differ([huge], [-huge], np.float64).count == 1


def test_relative_error_against_zero():
    for a, b in (([0], [1e-30]), ([1e-30], [0])):
        assert differ(a, b, rtol=0.5).max_rel == 1
        assert not differ(a, b, rtol=0.5).matches
        assert not differ(a, b).matches
        assert differ(a, b, atol=1e-20).matches


def test_signed_zeros_and_nan_payloads_differ_only_in_bits():
    assert differ([0.0, np.nan], [-0.0, -np.nan], ulp=0).matches
    assert differ([0.0], [-0.0]).different == 1
    assert differ([0.0, np.nan], [-0.0, -np.nan], exact=True).count == 2


@pytest.mark.parametrize("choices", LOOSE)
def test_integers_are_exact(choices):
    mismatch = differ([2**62 + 1, 5], [2**62, 5], np.int64, **choices)
    assert (mismatch.count, mismatch.max_abs, mismatch.first.a) == (1, 1, 2**62 + 1)
    assert differ([-(2**63)], [2**63 - 1], np.int64, **choices).max_abs == 2**64 - 1
    assert differ([True, False], [True, True], bool, **choices).first.index == 1


def test_every_field_of_a_record_counts_and_its_padding_does_not():
    dtype = parse_type("{id:i8,mass:f64,position:float3}").dtype
    a = np.zeros(4, dtype)
    b = a.copy()
    b.view(np.uint8)[1:8] = 0xFF
    assert compare_arrays(a, b, Tolerance(exact=True)).different == 0
    b["position"][2, 1] = 7
    b["mass"][3] = 1
    mismatch = compare_arrays(a, b)
    assert (mismatch.count, mismatch.first) == (2, (2, "position.y", 0, 7))


def test_the_parts_of_a_complex_number_share_a_scale():
    assert differ([1 + 1e-9j, 2], [1 + 2e-9j, 2], np.complex64).matches
    assert differ([1 + 1j], [1 + 2j], np.complex128).first == (0, "imag", 1, 2)


@pytest.mark.parametrize("name", FLOAT_NAMES)
def test_one_step_is_noise_in_every_float_type(name):
    a = samples(dtype=parse_type(name).dtype)
    assert compare_arrays(a, nudged(a)).matches
    assert compare_arrays(a, nudged(a)).max_ulp == 1
    assert compare_arrays(a, -a).count == len(a)


@pytest.mark.parametrize(
    ("dtype", "limit"),
    [(np.float64, 1e-7), (np.float32, 1.3e-6), (np.float16, 1e-3), (ml_dtypes.bfloat16, 1.6e-2)],
)
def test_default_limits(dtype, limit):
    assert differ([1], [1 + 0.8 * limit], dtype).matches
    assert not differ([1], [1 + 2 * limit], dtype).matches


def test_the_scale_forgives_cancellation_but_not_small_buffers():
    a = samples()
    a[0] = 1e-9
    assert differ(a, [1e-7, *a[1:]]).matches
    assert differ(a * 1e-9, a * 1.4e-9).count > 250
    masked = np.where(np.arange(256) % 4, -1e30, samples())
    assert differ(masked, [2, *masked[1:]]).count == 1


def test_presets():
    assert differ([1e-9], [5e-6], tolerance="torch").matches
    assert not differ([1], [1.00002], tolerance="torch").matches
    assert differ([0.1], [0.1005], np.float16, tolerance="iree").matches
    assert not differ([0.1], [0.1005], tolerance="IREE").matches
    assert differ([0.1], [0.1005], epsilon=1e-3).matches


@pytest.mark.parametrize(
    "choices",
    [{"atol": -1}, {"rtol": np.nan}, {"first": 0}, {"exact": True, "ulp": 1}, {"tolerance": "numpy"}],
)
def test_bad_choices(choices):
    with pytest.raises(HiptraceError):
        Tolerance().changed(**choices)


def test_the_first_n_elements():
    assert differ([1, 2, 3], [1, 2, 4], first=2).matches
    assert not differ([1, 2, 3], [1, 2, 4], first=3).matches


def test_multisets():
    assert differ([1, 2, 2, 3], [2, 3, 1, 2], np.int32, unordered=True).matches
    assert differ([1, 2, 3], [3, nudged(np.float32([1]))[0], 2], unordered=True).matches
    assert not differ([1, 1, 2], [1, 2, 2], np.int32, unordered=True).matches
    mismatch = differ([5, 6, 7, 8], [8, 7, 5, 0], np.int32, unordered=True)
    assert (mismatch.count, mismatch.first.index) == (1, 1)
    assert mismatch.pattern == "1 value of A missing from B (6), which has 0 instead"


def test_multisets_too_large_to_sort(monkeypatch):
    monkeypatch.setattr(comparer, "_SORTED_ELEMENTS", 70_000)
    a = np.arange(200_000)
    assert differ(a, a[::-1], np.int32, unordered=True).matches
    assert not differ(a, [*a[:1:-1], 2, -1], np.int32, unordered=True).matches


@pytest.mark.parametrize(
    ("spoil", "pattern"),
    [
        (lambda i, a: np.where(i >= 200, a + 1, a), "only the tail, from [200]"),
        (lambda i, a: np.where((i >= 64) & (i < 128), 0, a), "only [64] to [127]; zero in B"),
        (lambda i, a: np.where(i % 32 == 5, a + 1, a), "every 32nd element"),
        (lambda i, a: np.where(i % 64 == 0, a + 1, a), "every 64th element"),
        (lambda i, a: np.where(i % 64 >= 32, a + 1, a), "only lanes 32 to 63 of every 64"),
        (lambda i, a: a / 2, "evenly: B is A times 0.5"),
        (lambda i, a: a * 1.00002, "evenly: B is A times 1.00002"),
        (lambda i, a: -a, "evenly: B is A times -1"),
        (lambda i, a: np.where(i >= 200, a * 3, a), "only the tail, from [200]; B is A times 3"),
        (lambda i, a: np.where(i >= 2, a + 1, a), "all from [2] on"),
        (lambda i, a: a + 1, "every element"),
        (lambda i, a: a * 0, "every element; zero in B"),
        (lambda i, a: a[::-1], "the same values in another order"),
        (lambda i, a: np.where(np.isin(i, (3, 4, 90)), a + 1, a), None),
    ],
)
def test_patterns(spoil, pattern):
    assert differ(samples(), spoil(np.arange(256), samples())).pattern == pattern


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("count", [512, 300_000])
def test_a_factor_is_found_under_noise_and_never_in_noise_alone(dtype, count):
    a, noise = np.random.default_rng(0).normal(size=(2, count))
    assert differ(a, 1.07 * a + 0.02 * noise, dtype).factor == pytest.approx(1.07, abs=0.003)
    assert differ(a, a + 0.02 * noise, dtype).pattern in (None, "every element")


def test_a_factor_must_tell_something():
    a = samples()
    assert "times" not in differ(a, nudged(a), exact=True).pattern
    assert "times" not in differ([420] * 256, [421] * 256).pattern
    assert differ(a, np.where(np.arange(256) % 9, 0, a)).factor is None
    assert differ([1e6, *a], [2e6, *a]).pattern is None


@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
def test_only_a_real_permutation_is_another_order(dtype):
    random = np.random.default_rng(0)
    a = samples(count=50_000, dtype=dtype)
    assert differ(a, random.permutation(a), dtype).reordered
    assert differ(a, np.roll(a, 1), dtype).reordered
    # Sorted, each of these is within tolerance of A.
    noisy, unrelated = a * random.normal(1, 0.02, len(a)), samples(1, len(a))
    for b in (noisy, unrelated):
        found = differ(a, b, dtype, rtol=0.07 if b is unrelated else 0.03)
        assert (found.matches, found.reordered, found.pattern) == (False, False, None)
    half = a[:100]
    assert not differ([*half, *nudged(half)], [*nudged(half), *half], dtype, exact=True).reordered


def test_a_permutation_may_come_with_rounding():
    assert differ(samples(), nudged(samples())[::-1]).reordered


def test_blocks_agree_with_a_plain_comparison():
    a = samples(count=300_000)
    b = a + np.random.default_rng(1).normal(0, 1e-3, len(a)).astype(np.float32)
    tolerance = Tolerance().changed(atol=2e-3)
    expected = np.flatnonzero(np.abs(a - b) > 2e-3)
    mismatch = compare_arrays(a, b, tolerance)
    assert (mismatch.count, mismatch.first.index, mismatch.last_index) == (len(expected), *expected[[0, -1]])
    assert mismatch.max_abs == np.abs(a - b).max()
    assert np.array_equal(mismatched_indices(a, b, tolerance), expected)
