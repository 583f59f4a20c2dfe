"""Verdicts on runs that have digests and sketches, and no values."""

import numpy as np
import pytest
from diffing import diff_files
from kernels import N, apply, double, nudged, samples, update

from hiptrace.model.elements import dtype_named
from hiptrace.model.scopes import Scope
from hiptrace.model.tensors import Use

DIGESTS = {"capture": "digests"}
BF16 = dtype_named("bf16")


def zeros(run, count=N):
    return run.upload(np.zeros(count, np.float32))


def noise_then(fault):
    """B rounds otherwise from the first launch on. Its fourth launch applies `fault`."""

    def program(run, other):
        x, y = zeros(run), zeros(run)
        apply(run, "first", x, run.upload(samples()), nudged if other else np.copy)
        update(run, "relax", x)
        update(run, "relax", x)
        apply(run, "norm", y, x, fault if other else np.copy)
        update(run, "relax", y)
        run.download(y)

    return program


def test_rounding_is_no_divergence_and_the_verdict_says_what_that_rests_on(compare):
    outcome = compare(noise_then(np.copy), record=DIGESTS)
    assert outcome.text.startswith("SAME: 5 launches agree within tolerance, as far as sketches show")
    assert "could be off by" in outcome["coverage"]["notes"][0]
    assert outcome["first_bit_difference"]["error"] == pytest.approx(1e-7, rel=0.4)
    assert outcome["next"][0].startswith("hiptrace record --launches 1:")
    assert compare(noise_then(np.copy), record=DIGESTS, exact=True).blamed == [("kernel", "first", 1)]


def test_a_fault_after_rounding_is_named_with_its_size(compare):
    outcome = compare(noise_then(lambda x: x * 1.07), record=DIGESTS)
    first = outcome["first"]
    assert (outcome.blamed, first["victims"]) == ([("kernel", "norm", 1)], 2)
    assert first["error"] == pytest.approx(0.07 / 1.07, rel=0.3)
    assert first["input_error"] < 1e-6
    assert (first["count"], first["first_index"], first["operands"][0]["values"]) == (None, None, None)
    assert first["operands"][0]["estimate"]["error"] == first["error"]
    assert "% off, estimated from sketches" in outcome.text
    assert compare(noise_then(lambda x: x * 1.07), record=DIGESTS, rtol=0.1)["verdict"] == "same"


def test_a_nan_is_a_fault(compare):
    outcome = compare(noise_then(lambda x: np.where(np.arange(N) == 9, np.nan, x)), record=DIGESTS)
    assert (outcome.blamed, outcome["first"]["error"]) == ([("kernel", "norm", 1)], "Inf")
    assert "NaN: 0 in A, 1 in B" in outcome.text


def test_a_run_with_values_compares_with_one_without(make_run):
    program = noise_then(lambda x: x * 1.07)
    outcome = diff_files(make_run(program, False), make_run(program, True, **DIGESTS))
    assert outcome.blamed == [("kernel", "norm", 1)]
    assert outcome["first"]["error"] == pytest.approx(0.07 / 1.07, rel=0.3)


def test_a_run_without_sketches_is_compared_bit_for_bit(compare):
    outcome = compare(noise_then(np.copy), record=DIGESTS | {"sketches": False})
    assert (outcome.blamed, outcome["first"]["error"]) == ([("kernel", "first", 1)], None)


def test_rounding_that_grows_has_no_origin(compare):
    def program(run, other):
        x = zeros(run)
        apply(run, "first", x, run.upload(samples() / 2), nudged if other else np.copy)
        for _ in range(12):
            with run.launch("chaos(float*)", x):
                x.values[:] = 3.9 * x.values * (1 - x.values)

    outcome = compare(program, record=DIGESTS)
    assert (outcome["verdict"], outcome.blamed, outcome["growth"]["began"]["launch_b"]) == ("diverged", [], 1)
    assert "--rtol" in outcome["next"][0]


def test_rounding_stays_forgiven_in_a_wider_type(compare):
    def program(run, other):
        narrow, wide = run.upload(np.zeros(N, BF16)), zeros(run)
        with run.launch("round(hip_bfloat16*)", narrow):
            narrow.values[:] = (nudged if other else np.copy)(samples(dtype=BF16))
        with run.launch("widen(float*, hip_bfloat16 const*)", wide, narrow):
            wide.values[:] = narrow.values
        run.download(wide)

    assert compare(program, record=DIGESTS)["verdict"] == "same"


@pytest.mark.parametrize("padding", [1, 8, 5000])
def test_garbage_in_the_unwritten_part_is_no_error(compare, padding):
    def program(run, other):
        out = run.allocate(N + padding)
        apply(run, "fill", out, run.upload(samples()), nudged if other else np.copy)
        run.download(out, N)

    outcome = compare(program, record=DIGESTS)
    assert (outcome["verdict"], outcome["origins"], outcome["suspects"]) == ("same", [], [])


def test_a_fault_that_replaced_all_the_garbage_is_measured(compare):
    def program(run, other):
        apply(run, "fill", run.allocate(N), run.upload(samples()), double if other else np.copy)

    outcome = compare(program, record=DIGESTS)
    assert outcome.blamed == [("kernel", "fill", 1)]
    assert outcome["first"]["error"] == pytest.approx(0.5, rel=0.3)


@pytest.mark.parametrize(
    ("spelling", "dtype", "mask"), [("__half", np.float16, -65504), ("hip_bfloat16", BF16, -1e4)]
)
def test_a_narrow_mask_does_not_excuse_the_values_beside_it(compare, spelling, dtype, mask):
    def program(run, other):
        out = run.upload(np.zeros(N, dtype))
        with run.launch(f"scores({spelling}*)", out):
            out.values[:] = np.where(np.arange(N) % 2, mask, samples() * (1 + other))

    assert compare(program, record=DIGESTS).blamed == [("kernel", "scores", 1)]


def test_an_input_of_unknown_error_keeps_a_jump_from_being_an_origin(compare):
    def program(run, other):
        noisy, padded, out = zeros(run), run.allocate(N + 8), zeros(run)
        apply(run, "first", noisy, run.upload(samples()), nudged if other else np.copy)
        apply(run, "faulty", padded, run.upload(samples(1)), double if other else np.copy)
        with run.launch("add(float*, float const*, float const*)", out, noisy, padded):
            out.values[:] = noisy.values + padded.values[:N]

    outcome = compare(program, record=DIGESTS)
    assert (outcome["verdict"], outcome.blamed, outcome["first"]["launch_b"]) == ("diverged", [], 2)


@pytest.mark.parametrize("bad", [False, True])
def test_an_operator_fills_its_output_by_its_last_launch(compare, bad):
    def program(run, other):
        out = run.allocate(N, kind="tensor").tensor(use=Use.OUTPUT)
        with run.within(Scope(("aten::cat",))):
            for half in np.split(np.arange(N), 2):
                with run.launch("part(char*)", out):
                    out.values[half] = (nudged if other else np.copy)(samples()[half])
        result = run.allocate(N, kind="tensor").tensor(use=Use.OUTPUT)
        with (
            run.within(Scope(("aten::mul",))),
            run.launch("mul(char*, char*)", result, out.tensor(use=Use.INPUT)),
        ):
            result.values[:] = out.values * (1.07 if other and bad else 1)
        run.download(result)

    outcome = compare(program, record=DIGESTS)
    assert (outcome["verdict"], outcome.blamed) == (
        ("diverged", [("kernel", "mul", 1)]) if bad else ("same", [])
    )


def test_untouched_data_does_not_hide_a_fault_in_a_small_part(compare):
    def program(run, bad):
        pool = run.upload(samples(count=400 * N, dtype=BF16))
        with run.launch("fill(hip_bfloat16*)", pool):
            pool.values[:N] = samples(1) * (0.93 if bad else 1)
        run.download(pool, N)

    outcome = compare(program, record=DIGESTS)
    assert outcome["verdict"] == "inconclusive"
    assert "launch 1 (fill) differs" in outcome.text


def test_values_that_are_stored_again_with_other_rounding_are_no_fault(compare):
    def program(run, is_b):
        x = run.upload(samples())
        apply(run, "normalise", x, x, nudged if is_b else np.copy)
        run.download(x)

    assert compare(program, record=DIGESTS)["verdict"] == "same"


def test_baselines_give_their_noise(make_run):
    def program(run, seed, scale=1):
        jitter = 1 + 1e-4 * np.random.default_rng(seed).normal(size=N)
        apply(run, "atomics", zeros(run), run.upload(samples()), lambda x: x * jitter * scale)

    a, baseline, good, bad = (make_run(program, *each, **DIGESTS) for each in ([1], [2], [3], [4, 1.05]))
    assert [diff_files(a, b, baselines=[baseline])["verdict"] for b in (good, bad)] == ["same", "diverged"]
