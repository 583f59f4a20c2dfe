"""Harmless changes that look like a fault, and faults that look harmless. Each stands beside its twin."""

import numpy as np
import pytest
from kernels import N, apply, double, nudged, samples, update
from ml_dtypes import bfloat16

from hiptrace.model.kernels import Code

DIGESTS = {"capture": "digests"}


def code_in(variant):
    return Code("new" if variant else "old")


def named(outcome):
    return [op["name"].partition("(")[0] for op in (*outcome["origins"], *outcome["suspects"])]


def second_difference(run, variant):
    x, out = run.upload(np.linspace(1, 2, 1024, dtype=np.float32)), run.allocate(1024)
    flips = np.random.default_rng(0).random(1024) < 0.2 * bool(variant)
    apply(run, "sample", x, x, lambda v: np.where(flips, nudged(v**3), v**3), code=code_in(variant))
    with run.launch("curvature(float*, float const*)", out, x, code=code_in(variant)):
        out.values[:] = np.pad(np.diff(x.values, 2), 1) * 2**20
        out.values[:] += (variant == "fault") * np.random.default_rng(1).standard_normal(1024) * 3
    run.download(out)


def test_an_error_with_the_pattern_of_the_noise_is_amplified_noise(compare):
    harmless = compare(second_difference)
    assert (named(harmless), harmless["growth"]["exceeded"]["reason"]) == ([], "amplified")
    assert compare(second_difference, b="fault").blamed == [("kernel", "curvature", 1)]


def test_a_sketch_cannot_show_that_pattern_and_names_no_origin(compare):
    assert compare(second_difference, record=DIGESTS)["origins"] == []


def test_the_noise_in_one_field_outlasts_a_write_to_another(compare):
    def program(run, variant):
        pairs, energy = run.upload(samples(count=2 * N)), run.allocate(N)
        positions, speeds = pairs.values[0::2], pairs.values[1::2]
        with run.launch("kick(float*)", pairs, code=code_in(variant)):
            speeds *= 1.5 + 1e-5 * bool(variant) * np.random.default_rng(0).standard_normal(N)
        with run.launch("drift(float*)", pairs, code=code_in(variant)):
            positions[:] = positions + 1
            positions[[0, -1]] = nudged(positions[[0, -1]].copy()) if variant else positions[[0, -1]]
        apply(run, "energy", energy, pairs, lambda v: v[1::2] ** 4, code=code_in(variant))
        run.download(energy)

    assert named(compare(program)) == []


def chunks(run, variant):
    """A filters in four launches, and B in one, which may stop short the second time."""
    x, y = run.upload(samples()), run.allocate(N)
    for turn in range(3):
        for start in [0] if variant else range(0, N, N // 4):
            count = N - 16 * (variant == "fault" and turn == 1) if variant else N // 4
            apply(run, "filter", y + start, x + start, np.sqrt, count=count, grid=(count // 16, 1, 1))
        apply(run, "mix", x, y, lambda v: v + np.roll(v, 1))
    run.download(x)


def test_one_launch_against_its_chunks(compare):
    assert compare(chunks)["verdict"] == "same"
    assert compare(chunks, b="fault").blamed == [("kernel", "filter", 2)]


def test_of_several_trials_the_last_one_is_named(compare):
    def program(run, is_b):
        x, y = run.upload(samples()), run.allocate(N)
        apply(run, "plain", y, x, double)
        if is_b:
            apply(run, "unrolled", y, x, lambda v: nudged(double(v)))
            apply(run, "tiled", y, x, double, wrong=9)
        update(run, "use", y)
        run.download(y)

    assert named(compare(program)) == ["tiled"]


def test_a_sum_that_moves_to_the_device_cannot_be_judged(compare):
    def program(run, is_b):
        x, squares = run.upload(samples()), run.allocate(N)
        apply(run, "square", squares, x, np.square)
        total = run.allocate(1) if is_b else squares
        if is_b:
            apply(run, "total", total, squares, lambda v: v.sum(keepdims=True))
        run.download(total)

    outcome = compare(program)
    assert (outcome["verdict"], named(outcome)) == ("inconclusive", [])


def test_every_other_part_is_no_list_of_maxima(compare):
    def program(run, is_b):
        sums = np.sort(samples(count=32))[::-1]
        x, parts = run.upload(samples(count=4096)), run.allocate(32 >> is_b)
        sums[[2, 3]] = sums[[3, 2]]
        with run.launch("partial(float*, float const*)", parts, x, grid=(32 >> is_b, 1, 1)):
            parts.values[:] = sums[:: 1 + is_b]
        run.download(parts)

    assert named(compare(program))[0] == "partial"


def test_of_two_like_memsets_the_one_that_is_lost_is_named(compare):
    def program(run, lost):
        first, second = run.allocate(N), run.allocate(N)
        for buffer in (first, second)[lost:]:
            run.memset(buffer)
        with run.launch("step(float*, float*)", first, second), np.errstate(all="ignore"):
            first.values[:] = first.values * 0.5 + 1
            second.values[:] += 1
        run.download(first)

    outcome = compare(program)
    assert (outcome.blamed, outcome["first"]["op_a"]) == ([("missing", "hipMemset", 0)], 3)


@pytest.mark.parametrize(("rebuilt", "blamed"), [(["move"], ["move"]), (["move", "other"], [])])
def test_digests_of_unknown_floats_may_be_rounding_after_a_new_compiler(compare, rebuilt, blamed):
    def program(run, is_b):
        for name in ("other", "move"):
            bodies = run.upload(samples())
            with run.launch(f"{name}(Body*)", bodies, code=code_in(is_b and name in rebuilt)):
                bodies.values[:] = nudged(bodies.values + 1) if is_b and name == "move" else bodies.values + 1
        run.download(bodies)

    outcome = compare(program, record=DIGESTS)
    assert outcome["verdict"] != "same"
    assert [name for _, name, _ in outcome.blamed] == blamed


@pytest.mark.parametrize(("fault", "suspects"), [(None, []), ("scale", ["widen"]), ("truncate", ["narrow"])])
def test_a_flipped_integer_excuses_neither_a_scale_nor_many_more_flips(compare, fault, suspects):
    def program(run, is_b):
        x, bins, y = run.upload(samples(count=8192)), run.allocate(8192, np.int32), run.allocate(8192)
        noise = 1 + 2e-6 * is_b * np.random.default_rng(0).standard_normal(8192)
        apply(run, "round", x, x, lambda v: v * 1000 * noise)
        with run.launch("narrow(int*, float const*)", bins, x, code=code_in(is_b)):
            bins.values[:] = x.values if is_b and fault == "truncate" else np.rint(x.values)
        with run.launch("widen(float*, int const*)", y, bins, code=code_in(is_b)):
            y.values[:] = bins.values * (1.08 if is_b and fault == "scale" else 1)
        run.download(y)

    assert named(compare(program)) == suspects


def test_a_fault_in_a_kernel_with_other_blocks_is_not_lost_in_the_steps_after_it(compare):
    def program(run, is_b):
        x, block = run.upload(samples(count=4096)), {"block": (64 << is_b, 1, 1)}
        for turn in range(6):
            factor = 1.05 if is_b and turn == 1 else 1
            apply(run, "damp", x, x, lambda v, factor=factor: np.sqrt(v) * factor, **block)
        run.download(x)

    assert compare(program).blamed == [("kernel", "damp", 2)]


def flagged(run, variant):
    """Marks the large values. With `compacted`, it lists each with its flag, in B from the other end."""
    x, flags = run.upload(samples()), run.upload(np.ones(N, np.uint8))
    items, total = run.allocate(N), run.allocate(1)
    order = slice(None, None, -1 if variant == "compacted" else 1)
    launch = {"code": code_in(variant), "block": (32 if variant == "tail" else 64, 1, 1), "grid": (4, 1, 1)}
    with run.launch("mark(float*, unsigned char*, float const*)", items, flags, x, **launch):
        items.values[:], large = x.values[order], x.values[order] > 0.55
        count = N // 2 if variant == "tail" else N
        flags.values[:count] = np.roll(large, variant == "shifted")[:count]
    with run.launch("add(float*, float const*, unsigned char const*)", total, items, flags, **launch):
        total.values[:] = items.values[flags.values > 0].sum(dtype=float)
    run.download(total)


def test_flags_may_move_with_their_items_but_not_alone(compare):
    assert named(compare(flagged, b="compacted")) == []
    assert compare(flagged, b="shifted").blamed == [("kernel", "mark", 1)]


def test_cleared_flags_are_no_parts_of_a_total(compare):
    assert compare(flagged, b="tail").blamed == [("kernel", "mark", 1)]


def test_a_few_wrong_elements_of_a_short_array_are_no_rounding(compare):
    def program(run, variant):
        x, out = run.upload(samples(count=64).astype(bfloat16)), run.allocate(64, bfloat16)
        with run.launch("copy(__hip_bfloat16*, __hip_bfloat16 const*)", out, x, code=code_in(variant)):
            out.values[:] = nudged(x.values) if variant == "rounding" else x.values
            out.values[-2:] *= bfloat16(1.07 if variant == "fault" else 1)
        run.download(out)

    assert named(compare(program, b="rounding")) == []
    assert compare(program, b="fault").blamed == [("kernel", "copy", 1)]


def test_a_launch_that_wrote_nothing_does_not_show_that_its_kernel_ignores_an_input(compare):
    def program(run, fault):
        matrix, options = run.upload(samples()), {"code": code_in(fault)}
        with run.launch("update(float*)", matrix + 128, block=(32 if fault else 64, 1, 1), **options):
            matrix.values[128:] *= np.float32(3 if fault else 2)
        for row in (0, 128):
            with run.launch("swap(float*)", matrix, **options):
                matrix.values[:16] = matrix.values[row : row + 16].copy()
        run.download(matrix, 16)

    assert compare(program)["origins"] == []
