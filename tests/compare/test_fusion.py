"""A fault beside kernels that were fused or split is laid on no other launch."""

import numpy as np
import pytest
from diffing import assert_same
from kernels import N, apply, nudged, samples


def test_a_fused_kernel_inherits_a_wrong_scalar_from_the_host(compare):
    def program(run, variant):
        x, y, z, total = *(run.upload(samples(seed)) for seed in range(3)), run.allocate(1)
        with run.launch("dot(float*, float const*)", total, x):
            total.values[0] = x.values.mean() * np.float32(1.05 if variant == "fault" else 1)
        run.download(total)
        alpha = float(total.values[0])
        if variant:
            with run.launch("both(float, float const*, float*, float*)", alpha, x, y, z):
                y.values[:] += alpha * x.values
                z.values[:] -= alpha * x.values
        else:
            for out, factor in ((y, alpha), (z, -alpha)):
                with run.launch("axpy(float, float const*, float*)", factor, x, out):
                    out.values[:] += factor * x.values
        run.download(y)
        run.download(z)

    assert_same(compare(program))
    outcome = compare(program, b="fault")
    assert (outcome.blamed, outcome["suspects"]) == ([("kernel", "dot", 1)], [])


def test_a_tail_that_one_half_of_a_split_kernel_leaves_is_not_laid_on_the_other(compare):
    def program(run, variant):
        x, y, z = (run.upload(samples(seed)) for seed in range(3))
        halves = {"first": [y], "second": [z]} if variant else {"whole": [y, z]}
        for name, outputs in halves.items():
            count = N - 20 if (name, variant) == ("second", "fault") else N
            with run.launch(f"{name}(Fields)", (x, y, z)):
                for out in outputs:
                    out.values[:count] += x.values[:count]
        with run.launch("mix(Fields)", (x, y, z)):
            x.values[:] = y.values * z.values
        run.download(x)

    assert_same(compare(program))
    assert compare(program, b="fault").blamed == [("kernel", "second", 1)]


def test_a_fault_just_before_a_fused_kernel_is_in_the_step_that_is_named(compare):
    def program(run, variant):
        x, sums, total = run.upload(samples()), run.allocate(N), run.allocate(1)
        with run.launch(f"{'scatter' if variant else 'gather'}(float const*, float*)", x, sums):
            sums.values[:] = x.values * np.float32(4 if variant == "fault" else 3)
        if variant:
            with run.launch("damp_and_sum(float*, float*)", sums, total):
                sums.values[:] *= np.float32(0.85)
                total.values[0] = sums.values.sum()
        else:
            with run.launch("damp(float*)", sums):
                sums.values[:] *= np.float32(0.85)
            with run.launch("sum(float const*, float*)", sums, total):
                total.values[0] = sums.values.sum()
        run.download(total)

    assert_same(compare(program))
    assert [1 in origin["launches"]["b"] for origin in compare(program, b="fault")["origins"]] == [True]


def stencil(run, variant):
    """Swaps two buffers, whose ends keep garbage.

    Any `variant` but None fuses two kernels, and a number also loses that step's `diffuse`.
    """
    field, following, edge = run.allocate(N + 4), run.allocate(N + 4), run.allocate(1)
    run.upload(samples(), to=field + 2)
    for step in range(4):
        if variant is None:
            with run.launch("pack(float const*, float*)", field, edge):
                edge.values[0] = field.values[N]
            with run.launch("unpack(float*, float const*)", field, edge):
                field.values[0] = edge.values[0]
        else:
            with run.launch("wrap(float*)", field):
                field.values[0] = field.values[N]
        with run.launch("copy_one(float*, float const*)", field + 1, field + N + 1):
            field.values[1] = field.values[N + 1]
        if step != variant:
            with run.launch("diffuse(float*, float const*)", following, field), np.errstate(all="ignore"):
                following.values[2:-2] = (field.values[:N] + field.values[1 : N + 1]) / 2
        field, following = following, field
    run.download(field + 2, N)


@pytest.mark.parametrize("lost", range(4))
def test_a_launch_lost_from_a_loop_that_swaps_buffers_is_not_laid_on_a_fused_kernel(compare, lost):
    assert compare(stencil, None, lost).blamed == [("missing", "diffuse", lost + 1)]
    outcome = compare(stencil, None, lost, record={"capture": "digests"})
    assert outcome["verdict"] == "diverged"
    assert outcome.blamed in ([], [("missing", "diffuse", lost + 1)])


def test_garbage_that_a_fused_kernel_leaves_in_place_is_not_its_error_under_digests(compare):
    assert compare(stencil, None, "fused", record={"capture": "digests"})["origins"] == []


def split_layers(run, variant):
    """A `variant` other than None splits the kernel, and is the layer whose weights arrive short."""
    x, parts, y = run.upload(samples()), run.allocate(N), run.allocate(N)
    layers = [run.upload(samples(1 + n)[: N - 20 * (n == variant)], to=run.allocate(N)) for n in range(2)]
    with np.errstate(all="ignore"):
        for weights in layers:
            if variant is None:
                with run.launch("both(float*, float const*, float const*)", y, x, weights):
                    y.values[:] = x.values * weights.values / 2
            else:
                with run.launch("multiply(float*, float const*, float const*)", parts, x, weights):
                    parts.values[:] = x.values * weights.values
                with run.launch("halve(float*, float const*)", y, parts):
                    y.values[:] = parts.values / 2
            with run.launch("add(float*, float const*)", x, y):
                x.values[:] += y.values
    run.download(x)


@pytest.mark.parametrize("capture", ["values", "digests"])
@pytest.mark.parametrize("layer", [0, 1])
def test_a_short_upload_is_not_laid_on_the_split_kernels_that_read_it(compare, capture, layer):
    outcome = compare(split_layers, None, layer, record={"capture": capture})
    assert (outcome["verdict"], outcome["growth"]) == ("diverged", None)
    assert all(name == "hipMemcpy" for _, name, _ in outcome.blamed)
    assert "hipMemcpy" in outcome.text


def solver(run, variant):
    """Each turn updates a solution and a residual, in B with one kernel. Only the residual is read."""
    x, r, norm = run.upload(samples()), run.upload(samples(1)), run.allocate(N)
    for turn in range(1, 21):
        if variant:
            with run.launch("advance(float*, float*)", x, r):
                x.values[:] += np.float32(1.5 if variant in ("always", turn) else 1) * r.values
                x.values[:] = nudged(x.values)
                r.values[:] *= np.float32(0.9)
        else:
            apply(run, "add", x, r, lambda values: x.values + values)
            with run.launch("shrink(float*)", r):
                r.values[:] *= np.float32(0.9)
        apply(run, "square", norm, r, np.square)
    run.download(x)


@pytest.mark.parametrize(("variant", "turns"), [("right", []), ("always", [1]), (7, [7])])
def test_an_output_that_only_the_next_turn_reads_is_compared_in_every_turn(compare, variant, turns):
    outcome = compare(solver, b=variant)
    assert (outcome.blamed, outcome["suspects"]) == ([("kernel", "advance", turn) for turn in turns], [])


def relaxation(run, variant):
    """Any `variant` fuses two kernels. "lost" also loses the last `gather`, and so takes two more turns."""
    x, following, shares, total = run.upload(samples()), *(run.allocate(n) for n in (N, N, 1))
    for turn in range(6 if variant == "lost" else 4):
        with run.launch("share(float const*, float*)", x, shares):
            shares.values[:] = x.values / 2
        if (turn, variant) != (3, "lost"):
            with run.launch("gather(float const*, float*)", shares, following):
                following.values[:] = shares.values + np.roll(shares.values, 1)
        run.memset(total, 0)
        if variant:
            with run.launch("damp_and_measure(float*, float const*, float*)", following, x, total):
                following.values[:] *= np.float32(0.85)
                total.values[0] = abs(following.values - x.values).sum()
        else:
            with run.launch("damp(float*)", following):
                following.values[:] *= np.float32(0.85)
            with run.launch("measure(float const*, float const*, float*)", following, x, total):
                total.values[0] = abs(following.values - x.values).sum()
        run.download(total)
        x, following = following, x
    run.download(x)


def test_a_launch_lost_beside_a_fused_kernel_is_not_found_in_the_extra_turns_that_it_causes(compare):
    assert_same(compare(relaxation))
    (origin,) = compare(relaxation, b="lost")["origins"]
    assert (origin["kind"], origin["launch_a"], origin["launch_b"]) == ("missing", 14, None)


def pricing(run, variant):
    """Any `variant` fuses two kernels. The first of them works in place, and the second only reads that."""
    prices, alive = run.allocate(N), run.upload(np.ones(N, np.int32))
    with run.launch("begin(float*)", prices):
        prices.values[:] = samples() + 100
        prices.values[34] = np.nan if variant == "nan" else 100
    for date in range(4):
        steps = run.upload(1 + samples(date) / 10)
        if variant:
            with run.launch("both(float*, float const*, int*)", prices, steps, alive):
                count = N - 8 * ((variant, date) == ("tail", 1))
                prices.values[:count] = nudged(prices.values * steps.values)[:count]
                alive.values[date] = 0
        else:
            with run.launch("move(float*, float const*)", prices, steps):
                prices.values[:] *= steps.values
            with run.launch("knock_out(float const*, int*)", prices, alive):
                alive.values[date] = 0
    run.download(prices)


@pytest.mark.parametrize(("variant", "launch"), [("nan", 1), ("tail", 3)])
def test_what_a_fused_kernel_leaves_unchanged_is_compared_with_its_first_part(compare, variant, launch):
    assert_same(compare(pricing))
    (origin,) = compare(pricing, b=variant)["origins"]
    assert launch in origin["launches"]["b"]


def fields(run, variant):
    """Any `variant` splits the kernel. "lost" also loses the first of two memsets that are alike."""
    e, hx, hy = run.upload(samples()), run.allocate(N), run.allocate(N)
    for field in (hx, hy)[variant == "lost" :]:
        run.memset(field, 0)
    if variant:
        for name, field, shift in (("update_hx", hx, 0), ("update_hy", hy, 1)):
            with run.launch(f"{name}(float*, float const*)", field, e):
                field.values[:] += nudged(np.roll(e.values, shift))
    else:
        with run.launch("update_h(float*, float*, float const*)", hx, hy, e):
            hx.values[:] += e.values
            hy.values[:] += np.roll(e.values, 1)
    with run.launch("update_e(float*, float const*, float const*)", e, hx, hy):
        e.values[:] += hx.values * hy.values
    run.download(e)


@np.errstate(all="ignore")
def test_a_lost_memset_is_not_laid_on_the_split_kernels_that_needed_it(compare):
    assert_same(compare(fields))
    outcome = compare(fields, b="lost")
    assert outcome["verdict"] == "diverged"
    assert all(name == "hipMemset" for _, name, _ in outcome.blamed)
    assert "hipMemset" in outcome.text


def residual(run, variant):
    """Any `variant` sums in two stages. "short" also leaves the end of the residual unfilled."""
    r, q = run.upload(samples()[: N - 20 * (variant == "short")], to=run.allocate(N)), run.upload(samples(1))
    parts, total = run.allocate(4), run.allocate(1)
    if variant:
        with run.launch("dot_partial(float const*, float*)", r, parts):
            parts.values[:] = np.square(r.values).reshape(4, -1).sum(axis=1)
        with run.launch("dot_finish(float const*, float*)", parts, total):
            total.values[0] = parts.values.sum()
    else:
        run.memset(total, 0)
        with run.launch("dot_atomic(float const*, float*)", r, total):
            total.values[0] = np.square(r.values).sum()
    with run.launch("subtract(float const*, float*)", q, r):
        r.values[:] -= q.values
    run.download(r)


@np.errstate(all="ignore")
def test_a_short_upload_that_other_kernels_have_read_is_no_scratch_of_theirs(compare):
    assert [name for _, name, _ in compare(residual, None, "short").blamed] == ["hipMemcpy"]
