"""Rounding noise: when it is forgiven, when it grows, and what stands out from it."""

import ml_dtypes
import numpy as np
import pytest
from diffing import diff_files
from kernels import N, apply, double, nudged, samples


def test_noise_is_only_the_first_bit_difference(compare):
    def program(run, bad):
        x, y, a, b = run.upload(samples()), run.allocate(N), run.allocate(N), run.allocate(N)
        apply(run, "noisy", y, x, nudged if bad else np.copy)
        apply(run, "left", a, y, double, wrong=1 if bad == "fault" else None)
        apply(run, "right", b, y, double, wrong=2 if bad == "fault" else None)

    outcome = compare(program, b="fault")
    assert outcome.blamed == [("kernel", "left", 1), ("kernel", "right", 1)]
    assert outcome["first_bit_difference"]["launch_b"] == 1
    assert compare(program)["verdict"] == "same"
    assert compare(program, exact=True).blamed == [("kernel", "noisy", 1)]


def test_a_small_fault_beats_smaller_noise(compare):
    def program(run, bad):
        x, y = run.upload(samples()), run.allocate(N)
        apply(run, "noisy", y, x, nudged if bad else np.copy)
        apply(run, "slight", x, y, lambda v: v * np.float32(1.00002 if bad else 1))

    assert compare(program).blamed == [("kernel", "slight", 1)]


def test_a_cast_of_bf16_noise_is_no_origin(compare):
    def program(run, bad):
        x, narrow, wide = run.upload(samples()), run.allocate(N, ml_dtypes.bfloat16), run.allocate(N)
        with run.launch("narrow(hip_bfloat16*, float const*)", narrow, x):
            narrow.values[:] = nudged(x.values.astype(narrow.dtype)) if bad else x.values
        with run.launch("widen(float*, hip_bfloat16 const*)", wide, narrow):
            wide.values[:] = narrow.values
        apply(run, "later", x, wide, double, wrong=5 if bad == "fault" else None)
        run.download(x)

    assert compare(program)["verdict"] == "same"
    assert compare(program, b="fault").blamed == [("kernel", "later", 1)]


def test_smooth_growth_has_a_beginning_and_no_origin(compare):
    def program(run, bad):
        x, winners = run.upload(samples()), run.allocate(60, np.int32)
        apply(run, "seed", x, x, nudged if bad else np.copy)
        for step in range(60):
            apply(run, "evolve", x, x, lambda v: 1.4 - 1.7 * np.abs(v - 1))
            with run.launch("argmax(int*, float const*)", winners + step, x):
                winners.values[step] = x.values.argmax()
        run.download(winners)

    outcome = compare(program)
    assert (outcome["verdict"], outcome["origins"]) == ("diverged", [])
    assert outcome["first"] == outcome["growth"]["began"]
    assert outcome["first"]["launch_b"] == 1
    assert outcome["growth"]["first_integer"]["name"].startswith("argmax")
    assert "ROUNDING ONLY" in outcome.text


def test_baselines_forgive_what_good_runs_do(make_run):
    def program(run, bad):
        x, y, z = run.upload(samples()), run.allocate(N), run.allocate(N)
        apply(run, "noisy", y, x, lambda v: v * (1 + 1e-4 * run.random.random(N)), wrong=3 if bad else None)
        apply(run, "solve", z, y, np.reciprocal)
        run.download(z)

    a, good, bad, *baselines = (make_run(program, variant) for variant in (False, False, True, False, False))
    assert diff_files(a, good)["verdict"] == "diverged"
    assert diff_files(a, good, baselines=baselines)["verdict"] == "same"
    outcome = diff_files(a, bad, baselines=baselines)
    assert (outcome.blamed, outcome["first"]["first_index"], outcome["first"]["count"]) == (
        [("kernel", "noisy", 1)],
        3,
        1,
    )


@pytest.mark.parametrize("start", [0.11, 0.9])
def test_a_chaotic_value_that_passes_near_zero_is_still_smooth_growth(compare, start):
    def program(run, bad):
        x = run.upload(np.float32([start]))
        apply(run, "seed", x, x, nudged if bad else np.copy)
        for _ in range(60):
            apply(run, "logistic", x, x, lambda v: 4 * v * (1 - v))

    outcome = compare(program)
    assert (outcome["origins"], outcome["first"]["launch_b"]) == ([], 1)


@pytest.mark.parametrize("slip", ["source", "offset", "target"])
def test_noise_does_not_excuse_other_data_in_the_same_place(compare, slip):
    def program(run, bad):
        x, y, z = (run.upload(samples(seed)) for seed in range(3))
        for buffer in (x, y):
            apply(run, "noisy", buffer, buffer, nudged if bad else np.copy)
        apply(run, "scale", y if bad and slip == "target" else x, z, double, count=N * (slip == "target"))
        run.download({"source": y, "offset": x + 1}.get(slip, x) if bad else x, 100)

    assert compare(program)["verdict"] == "diverged"


def test_noise_in_more_places_than_are_remembered_apart(compare):
    def program(run, variant):
        x, sums = run.upload(samples()), run.allocate(1200)
        for step in range(600):
            with run.launch("total(float*, float const*)", sums + 2 * step, x):
                value = x.values[step % N : step % N + 1] * (2 if variant == "fault" and step == 500 else 1)
                sums.values[2 * step : 2 * step + 1] = nudged(value) if variant else value
        run.download(sums)

    assert compare(program)["verdict"] == "same"
    assert compare(program, b="fault").blamed == [("kernel", "total", 501)]


@pytest.mark.parametrize("grows", [False, True])
def test_an_integer_that_flips_on_rounding_is_no_origin(compare, grows):
    def program(run, other):
        x, index = run.upload(np.ones(N, np.float32)), run.upload(np.zeros(1, np.int32))
        with run.launch("seed(float*)", x):
            x.values[7] = nudged(x.values[7:8])[0] if other else 1
        for _ in range(12):
            with run.launch("argmax(int*, float const*)", index, x):
                index.values[0] = x.values.argmax()
            with run.launch("spread(float*)", x):
                x.values[:] = 1 + (x.values - 1) * (2 if grows else 1)

    outcome = compare(program)
    assert (outcome["verdict"], outcome.blamed) == ("diverged", [])
    assert outcome["growth"]["first_integer"]["launch_b"] == 2


def test_a_fault_on_top_of_grown_noise_has_its_own_index(compare):
    def program(run, bad):
        x = run.upload(np.ones(N, np.float32))
        with run.launch("seed(float*)", x):
            x.values[:] = nudged(x.values) if bad else 1
        for step in range(1, 8):
            with run.launch("spread(float*)", x):
                x.values[:] = 1 + (x.values - 1) * 2
                x.values[9] *= 1 + (bad and step == 7)

    first = compare(program)["first"]
    assert (first["occurrence"], first["first_index"], first["count"]) == (7, 9, 1)
