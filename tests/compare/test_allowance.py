"""The two errors of an array, and how much of them a step's inputs, types and kernel explain."""

import math
from functools import partial

import ml_dtypes
import numpy as np
import pytest
from diffing import compare_arrays, diff_files
from kernels import N, apply, nudged, samples

from hiptrace.compare.diff import diff_runs
from hiptrace.compare.evidence.echo import _follows
from hiptrace.compare.evidence.records import error_of
from hiptrace.compare.reasons import Reason
from hiptrace.compare.values.allowance import NO_ERROR, Arithmetic, allowance_for, is_even, is_sparse
from hiptrace.model.kernels import Code
from hiptrace.store.reader import Run

BF16 = ml_dtypes.bfloat16
COUNT = 16384
each_capture = pytest.mark.parametrize("capture", ["values", "digests"])


def normal(seed, count=COUNT):
    return np.random.default_rng(seed).standard_normal(count)


def noisy(values, level, seed=1):
    return values * (1 + level * normal(seed, len(values)))


def named(outcome):
    return [
        (op["name"].partition("(")[0], op["occurrence"], op["certainty"], op["reason"])
        for op in (*outcome["origins"], *outcome["suspects"])
    ]


def under_bf16_noise(fault, launches=1):
    """The mismatch of a step's output, and its allowance, where its input has half a percent of noise."""
    a, b = normal(0), noisy(normal(0), 0.005)
    inherited = error_of(compare_arrays(a.astype(BF16), b.astype(BF16)))
    output = compare_arrays((1.3 * a).astype(BF16), fault(1.3 * b).astype(BF16))
    return output, allowance_for(output, inherited, Arithmetic(launches, input_elements=COUNT))


def one_element_off(values):
    values[100] += 0.4
    return values


def test_noise_that_is_passed_on_is_within_both_limits():
    output, allowance = under_bf16_noise(np.copy)
    assert not output.matches
    assert allowance.excess < 1
    assert not is_even(output)
    assert not is_sparse(output)


@pytest.mark.parametrize("seed", range(4))
def test_noise_that_flips_a_few_inputs_of_a_tf32_product_is_allowed(seed):
    def as_tf32(values):
        return ((values.view(np.uint32) + 0x1000) & 0xFFFFE000).view(np.float32)

    x, weights = (normal(seed + n).astype(np.float32).reshape(-1, 64) for n in (10, 20))
    noisy_x = noisy(x.ravel(), 2e-7).astype(np.float32).reshape(x.shape)
    a, b = ((as_tf32(each) @ as_tf32(weights).T).ravel() for each in (x, noisy_x))
    inputs = error_of(compare_arrays(x.ravel(), noisy_x.ravel()))
    library = Arithmetic(input_elements=COUNT, other_kernels=True, library=True)
    assert allowance_for(compare_arrays(a, b), inputs, library).excess < 1
    assert allowance_for(compare_arrays(a, b), inputs, library._replace(library=False)).excess > 1
    b[5] += 0.05 * np.abs(a).mean()
    assert allowance_for(compare_arrays(a, b), inputs, library).excess > 3


def test_more_launches_excuse_more_noise_but_no_larger_scale():
    assert under_bf16_noise(lambda values: noisy(values, 0.06, seed=2), launches=7)[1].excess < 1
    assert under_bf16_noise(lambda values: 1.04 * values, launches=7)[1].excess > 1


def test_a_scale_of_seven_percent_shows_in_the_whole():
    output, allowance = under_bf16_noise(lambda values: 1.07 * values)
    assert output.whole == pytest.approx(0.07 / 1.07, rel=0.02)
    assert output.whole > 2 * allowance.whole
    assert output.peak < allowance.worst
    assert (is_even(output), is_sparse(output)) == (True, False)


def test_one_wrong_element_shows_in_the_worst():
    output, allowance = under_bf16_noise(one_element_off)
    assert output.whole < allowance.whole
    assert output.peak > allowance.worst
    assert (output.worst.index, is_even(output), is_sparse(output)) == (100, False, True)


@pytest.mark.parametrize(("dtype", "explained"), [(BF16, True), (np.float32, False), (np.float64, False)])
def test_rounding_goes_by_the_type(dtype, explained):
    output = compare_arrays(normal(0).astype(dtype), noisy(normal(0), 0.003).astype(dtype))
    assert (allowance_for(output, NO_ERROR, Arithmetic(input_elements=COUNT)).excess <= 1) == explained


def test_a_longer_sum_may_round_more():
    output = compare_arrays(
        *(each.astype(np.float32) for each in (normal(0, 64), noisy(normal(0, 64), 5e-5)))
    )
    short, long = (allowance_for(output, NO_ERROR, Arithmetic(input_elements=n)) for n in (64, 64 << 20))
    assert long.excess < 1 < short.excess


@pytest.mark.parametrize(("dtype", "wrong"), [(np.int32, 1001), (np.float32, np.nan), (np.float32, np.inf)])
def test_no_noise_allows_another_integer_or_a_nan(dtype, wrong):
    a = np.full(N, 1000, dtype)
    b = a.copy()
    b[3] = wrong
    inherited = error_of(compare_arrays(normal(0), noisy(normal(0), 0.01)))
    assert allowance_for(compare_arrays(a, b), inherited, Arithmetic()).excess == math.inf


def layers(run, variant):
    """Every kernel of B is rebuilt, and rounds in another way. `variant` may spoil the 9th norm."""
    x, y = run.upload(normal(0).astype(BF16)), run.allocate(COUNT, BF16)
    code = Code("new" if variant else "old")
    for layer in range(1, 13):
        with run.launch("mix(hip_bfloat16*, hip_bfloat16 const*)", y, x, code=code):
            values = x.values.astype(float)
            y.values[:] = noisy(0.8 * values + 0.6 * np.roll(values, layer**2), 0.002 * bool(variant), layer)
        with run.launch("norm(hip_bfloat16*, hip_bfloat16 const*)", x, y, code=code):
            values = y.values.astype(float) / y.values.astype(float).std()
            x.values[:] = variant(values) if callable(variant) and layer == 9 else values
    run.download(x)


@each_capture
def test_bf16_noise_that_adds_up_is_rounding_only(compare, capture):
    outcome = compare(layers, record={"capture": capture})
    assert named(outcome) == []
    assert 0.005 < outcome["results"]["error"] < 0.03


@each_capture
def test_a_scale_of_seven_percent_is_found_under_it(compare, capture):
    outcome = compare(layers, b=lambda values: 1.07 * values, record={"capture": capture})
    assert named(outcome) == [("norm", 9, "likely", "far_beyond")]


def test_one_wrong_element_is_found_under_it(compare):
    def spoil(values):
        values[100] += 1
        return values

    outcome = compare(layers, b=spoil)
    assert named(outcome) == [("norm", 9, "likely", "far_beyond")]
    assert outcome["first"]["operands"][0]["values"]["worst"]["index"] == 100


def residual(run, variant):
    """The difference of two arrays that nearly agree, one of which B rounds in another way."""
    x, y = run.upload(samples()), run.upload(samples() + np.float32(1e-6) * samples(1))
    difference = run.allocate(N)
    apply(run, "round", x, x, lambda v: np.where(samples(2) > 1, nudged(v), v) if variant else v + 0)
    with run.launch("subtract(float*, float const*, float const*)", difference, x, y):
        difference.values[:] = x.values - y.values
        difference.values[5] += 1e-3 * (variant == "fault")
    run.download(difference)


def test_cancellation_is_rounding_though_its_relative_error_is_huge(compare):
    outcome = compare(residual)
    assert (outcome["verdict"], named(outcome)) == ("diverged", [])
    exceeded = outcome["growth"]["exceeded"]
    assert (exceeded["launch_b"], exceeded["reason"]) == (2, "cancellation")
    assert exceeded["error"] > 1e5 * exceeded["input_error"] > 0


def test_cancellation_excuses_no_more_than_the_inputs_absolute_error(compare):
    assert named(compare(residual, b="fault")) == [("subtract", 1, "likely", "far_beyond")]


def steep(run, variant, *, reuse=False):
    """Each launch of `power` has 40 times its input's error. With a fault, the 7th has 2,000 times."""
    code, y = Code("new" if variant else "old"), run.allocate(N)
    for turn in range(1, 11):
        x, y = run.upload(1 + samples(turn) / 100), y if reuse else run.allocate(N)
        apply(run, "round", x, x, lambda v, turn=turn: noisy(v, 3e-6 * bool(variant), turn), code=code)
        level = 6e-3 if variant == "fault" and turn == 7 else 0
        apply(run, "power", y, x, lambda v, level=level: noisy(v.astype(float) ** 40, level), code=code)
    run.download(y)


def test_a_kernel_may_amplify_noise_as_much_as_it_usually_does(make_run):
    with Run(make_run(steep, False)) as a, Run(make_run(steep, True)) as b:
        result = diff_runs(a, b, keep_all=True)
    assert (result.origins, result.suspects) == ([], [])
    powers = [op for op in result.differing if op.name.startswith("power")]
    assert [op.reason for op in powers] == [Reason.USUAL_GAIN] * 10


@pytest.mark.parametrize("reuse", [False, True], ids=["fresh outputs", "one output"])
def test_a_launch_that_stands_out_from_its_kernels_others_is_named(compare, reuse):
    program = partial(steep, reuse=reuse)
    assert named(compare(program)) == []
    assert named(compare(program, b="fault")) == [("power", 7, "likely", "far_beyond")]


def test_a_rebuilt_kernel_that_is_far_off_every_time_does_not_excuse_itself(compare):
    def program(run, is_b):
        code = Code("new" if is_b else "old")
        for turn in range(1, 9):
            x, y = run.upload(samples(turn, dtype=np.float16)), run.allocate(N, np.float16)
            with run.launch("round(__half*)", x, code=code):
                x.values[:] = noisy(x.values.astype(float) / 3, 5e-4 * is_b, turn)
            with run.launch("activate(__half*, __half const*)", y, x, code=code):
                y.values[:] = noisy(np.tanh(x.values.astype(float)), 0.04 * is_b, turn + 10)
            run.download(y)

    assert named(compare(program))[0][:2] == ("activate", 1)


@pytest.mark.parametrize(("code", "verdict"), [("old", []), ("new", [("count", 1, "suspect", "beyond")])])
def test_a_lone_integer_passes_for_a_tie_only_in_unchanged_code(compare, code, verdict):
    def program(run, is_b):
        x, found = run.upload(samples()), run.allocate(1, np.int32)
        apply(run, "round", x, x, lambda v: nudged(v + 1) if is_b else v + 1)
        with run.launch("count(int*, float const*)", found, x, code=Code(code if is_b else "old")):
            found.values[0] = 2012 if is_b else 1012
        run.download(found)

    assert named(compare(program)) == verdict


def amplifier(run, variant):
    """`grow` has 5,000 times the error of a rate that B rounds in another way."""
    code, scalar, is_b = variant
    x, rate, y = run.upload(samples()), run.upload(np.ones(N, np.float32)), run.allocate(N)
    apply(run, "round", rate, rate, lambda v: v * np.float32(1.5 + 6e-7 * is_b))
    with run.launch("grow(float*, float const*, float const*, float)", y, x, rate, scalar, code=Code(code)):
        y.values[:] = x.values * (rate.values.astype(float) / 1.5) ** 5000
    run.download(y)


def test_the_same_function_only_amplifies_what_it_is_given(compare):
    outcome = compare(amplifier, ("old", 1.0, False), ("old", 1.0, True))
    assert (outcome["verdict"], named(outcome)) == ("diverged", [])
    assert outcome["growth"]["exceeded"]["reason"] == "same_function"


@pytest.mark.parametrize(("code", "scalar"), [("new", 1.0), ("old", 2.0)], ids=["rebuilt", "other scalar"])
def test_the_same_error_is_held_against_another_function(compare, code, scalar):
    outcome = compare(amplifier, ("old", 1.0, False), (code, scalar, True))
    assert named(outcome) == [("grow", 1, "likely", "far_beyond")]


@pytest.mark.parametrize(("slope", "certainty"), [(0.5, "likely"), (1.0, "suspect")])
def test_a_number_that_changed_in_a_struct_speaks_against_its_kernel(compare, slope, certainty):
    def program(run, is_b):
        x, y = run.upload(normal(0).astype(np.float16)), run.allocate(COUNT, np.float16)
        with run.launch("round(__half*)", x):
            x.values[:] = noisy(x.values.astype(float) / 3, 0.002 * is_b)
        with run.launch("mix(__half*)", x):
            x.values[:] = noisy(x.values.astype(float), 0.005 * is_b, 2)
        functor = np.array([slope if is_b else 1, 0, 0, 0], np.float32).tobytes()
        with run.launch("leaky(__half*, __half const*, Functor)", y, x, functor):
            y.values[:] = np.where(x.values > 0, x.values, x.values * (0.85 if is_b else 1))
        run.download(y)

    assert [each[::2] for each in named(compare(program))] == [("leaky", certainty)]


def test_the_same_function_of_equal_inputs_has_no_excuse(compare):
    def race(run, bad):
        x, y = run.upload(samples()), run.allocate(N)
        apply(run, "racy", y, x, np.sqrt, wrong=9 if bad else None, code=Code("old"))
        run.download(y)

    assert named(compare(race)) == [("racy", 1, "confirmed", "equal_inputs")]


@each_capture
@pytest.mark.parametrize("special", [np.nan, np.inf])
def test_a_nan_in_one_baseline_leaves_the_allowance_as_it_is(make_run, capture, special):
    def program(run, variant):
        x, y = run.upload(samples()), run.allocate(N)
        with run.launch("atomics(float*, float const*)", y, x):
            y.values[:] = x.values * (1 + 1e-3 * run.random.standard_normal(N)) * (1 + (variant == "fault"))
            y.values[5] = special if variant == "special" else y.values[5]
        run.download(y)

    variants = ("good", "good", "fault", "special", "good", "special")
    a, good, wrong, with_nan, *baselines = (make_run(program, each, capture=capture) for each in variants)
    assert diff_files(a, good)["verdict"] == "diverged"
    assert diff_files(a, good, baselines=baselines)["verdict"] == "same"
    assert diff_files(a, wrong, baselines=baselines).blamed == [("kernel", "atomics", 1)]
    # A sketch cannot tell one such element from garbage.
    verdict = "diverged" if capture == "values" else "inconclusive"
    assert diff_files(a, with_nan, baselines=baselines)["verdict"] == verdict


@pytest.mark.parametrize(("flipped", "explained"), [(0.05, False), (0.4, True)])
def test_a_worst_element_tells_nothing_once_an_input_has_one_nearly_as_bad(flipped, explained):
    a = normal(0).astype(np.float32)
    a[7] = 1
    source, result = noisy(a, 0.01).astype(np.float32), noisy(a, 0.01).astype(np.float32)
    source[7], result[7] = 1 - flipped, -1
    found = allowance_for(compare_arrays(a, result), error_of(compare_arrays(a, source)), Arithmetic())
    assert (found.excess <= 1) == explained


def test_a_few_wrong_elements_in_periodic_data_echo_no_noise_by_chance():
    for seed in range(200):
        random = np.random.default_rng(seed)
        fault, noise = np.zeros((2, 64))
        fault[random.choice(64, 3)], noise[random.choice(64, 5)] = (
            random.normal(size=3),
            random.normal(size=5),
        )
        assert not _follows(np.diff(np.tile(fault, 4)), np.diff(np.tile(noise, 4))), seed
    noise = np.diff(np.tile(random.normal(size=1024), 4))
    assert _follows(1e4 * np.roll(noise, 1), noise)


def softened(then):
    """B's epsilon is 0, which changes a density by less than its tolerance. A later count changes."""

    def program(run, bad):
        counts, density, out = (run.upload(values) for values in np.ones((3, N), np.float32))
        epsilon = 0.0 if bad else 5e-7
        for turn in range(2):
            with run.launch("count(float*)", counts):
                counts.values[7] = 1 - turn
            with run.launch("soften(float*, float const*, float)", density, counts, epsilon):
                density.values[:] = counts.values + np.float32(epsilon)
        with np.errstate(all="ignore"):
            apply(run, "then", out, density, then, code=Code("same"))
        run.download(out)

    return program


def test_growth_that_began_with_another_scalar_is_no_rounding(compare):
    outcome = compare(softened(lambda values: values**40))
    assert (named(outcome), outcome["growth"]) == ([("soften", 1, "suspect", "other_scalar")], None)


def test_such_a_scalar_is_a_suspect_beside_the_kernel_that_made_a_nan_of_it(compare):
    outcome = compare(softened(lambda values: values / values))
    assert named(outcome) == [("then", 1, "likely", "far_beyond"), ("soften", 1, "suspect", "other_scalar")]
    assert "last written by launch 4, soften" in outcome.text
