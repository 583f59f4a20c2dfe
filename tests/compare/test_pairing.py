"""Extra, missing, renamed and reordered ops."""

from itertools import permutations

import numpy as np
import pytest
from kernels import N, apply, double, nudged, samples, update

from hiptrace.compare.align import aligner, search
from hiptrace.model.ops import OpKind


def test_a_missing_launch_is_named(compare):
    def program(run, bad):
        x, y = run.upload(samples()), run.allocate(N)
        for layer in range(1, 6):
            apply(run, "multiply", y, x, double)
            if not (bad and layer == 3):
                update(run, "add_bias", y)
            apply(run, "activate", x, y, np.sqrt)
        run.download(x)

    outcome = compare(program)
    assert outcome.blamed == [("missing", "add_bias", 3)]
    assert (outcome["first"]["launch_a"], outcome["first"]["launch_b"]) == (8, None)
    assert "is missing from B" in outcome.text
    assert compare(program, True, False)["first"]["launch_b"] == 8


def test_a_step_counter_shows_which_launch_of_a_loop_is_missing(compare):
    def program(run, bad):
        x = run.upload(samples())
        for step in range(1, 20):
            if not (bad and step == 7):
                with run.launch("step(float*, int)", x, step):
                    x.values[:] += step
        run.download(x)

    assert compare(program).blamed == [("missing", "step", 7)]


def test_a_missing_memset_and_a_missing_upload(compare):
    def program(run, skipped):
        total, x = run.allocate(N), run.upload(samples())
        for batch in range(3):
            if (batch, skipped) != (1, "memset"):
                run.memset(total)
            if (batch, skipped) != (1, "upload"):
                run.upload(samples(batch + 1), x)
            apply(run, "accumulate", total, x, lambda v: total.values + v)
            run.download(total)

    assert compare(program, None, "memset").blamed == [("missing", "hipMemset", 0)]
    assert compare(program, None, "upload").blamed == [("missing", "hipMemcpy", 0)]


@pytest.mark.parametrize("download", [False, True])
def test_a_prefix_is_not_equal(compare, download):
    def program(run, steps):
        x = run.upload(samples())
        for _ in range(steps):
            update(run, "step", x)
        if download:
            run.download(x)

    assert compare(program, 10, 7).blamed == [("missing", "step", 8)]
    assert compare(program, 7, 10).blamed == [("missing", "step", 8)]


def test_a_failed_launch_is_missing_and_says_why(compare):
    def program(run, bad):
        x = run.upload(samples())
        update(run, "prepare", x)
        with run.launch("step(float*)", x, status=9 * bad, detail={"error": "hipErrorInvalidConfiguration"}):
            x.values[:] += not bad
        run.download(x)

    outcome = compare(program)
    assert outcome.blamed == [("missing", "step", 1)]
    assert "failed in B: hipErrorInvalidConfiguration" in outcome.text


@pytest.mark.parametrize("trials", [(3, 8), (5, 0), (0, 2), (300, 1)])
@pytest.mark.parametrize("target", ["workspace", "output"])
def test_trial_launches_are_set_aside(compare, trials, target):
    def program(run, variant):
        count, bad = variant
        x, y, workspace = run.upload(samples()), run.allocate(N), run.allocate(N)
        for trial in range(count):
            out = workspace if target == "workspace" else y
            apply(run, "gemm", out, x, lambda v, trial=trial: v * (trial + 3), trial + 100)
            run.sync()
        for step in range(1, 9):
            apply(run, "gemm", y, x, double, 0, wrong=4 if step == bad else None)
            apply(run, "relax", x, y, np.sqrt)
        run.download(x)

    control = compare(program, (trials[0], 0), (trials[1], 0))
    assert control["verdict"] == "same"
    assert control["coverage"]["extra_a"] - control["coverage"]["extra_b"] == trials[0] - trials[1]
    for step in (1, 5):
        outcome = compare(program, (trials[0], 0), (trials[1], step))
        assert outcome.blamed == [("kernel", "gemm", trials[1] + step)]
        assert outcome["first"]["launch_a"] == trials[0] + 2 * step - 1


def test_exact_counts_an_extra_launch(compare):
    def program(run, warm_up):
        x, scratch = run.upload(samples()), run.allocate(N)
        if warm_up:
            apply(run, "warm_up", scratch, x, double)
        update(run, "step", x)

    assert compare(program)["verdict"] == "same"
    assert compare(program, exact=True).blamed == [("missing", "warm_up", 1)]


def test_a_loop_whose_data_repeats_does_not_slip(compare):
    def program(run, bad):
        x, y, z = run.upload(samples()), run.allocate(N), run.allocate(N)
        for step in range(1, 10):
            apply(run, "first", y, x, double, int(bad and step == 4), wrong=0 if bad and step == 4 else None)
            apply(run, "second", z, y, double)

    outcome = compare(program)
    assert (outcome.blamed, outcome["first"]["launch_a"]) == ([("kernel", "first", 4)], 7)


def threads(run, variant, steps=30):
    order, bad = variant
    turns = run.random.permutation([0, 1] * (steps + 1)) if order is None else np.repeat(order, steps + 1)
    data, done, lanes = {}, [0, 0], {}
    for thread in turns.tolist():
        lane = {"thread": lanes.setdefault(thread, len(lanes)), "stream": 1 + lanes[thread]}
        if thread not in data:
            data[thread] = run.upload(samples(thread), **lane)
            continue
        done[thread] += 1
        update(
            run, "step", data[thread], wrong=9 if bad and (thread, done[thread]) == (1, 20) else None, **lane
        )
    run.download(data[0])
    run.download(data[1])


@pytest.mark.parametrize("orders", [(None, None), ([0, 1], [1, 0]), ([1, 0], None)])
def test_threads_may_interleave_in_any_way(compare, orders):
    control = compare(threads, (orders[0], False), (orders[1], False))
    assert (control["verdict"], control["coverage"]["compared"]) == ("same", 60)
    outcome = compare(threads, (orders[0], False), (orders[1], True))
    assert ([o["first_index"] for o in outcome["origins"]], outcome["first"]["victims"]) == ([9], 11)


def test_threads_that_run_one_kernel_on_one_input_pair_by_their_arguments(compare):
    def program(run, order):
        x, out = run.upload(samples()), run.upload(np.zeros(4 * N, np.float32))
        for turn, part in enumerate(order, 1):
            own = out + part * N
            with run.launch(
                "shift(float const*, float*, float)", x, own, float(part), stream=turn, thread=turn
            ):
                own.values[:N] = x.values + part
        run.download(out)

    for order in permutations(range(4)):
        assert compare(program, [2, 3, 1, 0], order)["verdict"] == "same", order


def test_threads_may_drift_further_apart_than_is_held_in_memory(compare, monkeypatch):
    for module in (aligner, search):
        monkeypatch.setattr(module, "FAR", 64)
    outcome = compare(lambda run, order: threads(run, (order, False), 900), [0, 1], [1, 0])
    assert (outcome["verdict"], outcome["coverage"]["compared"]) == ("same", 1800)


def test_independent_ops_may_be_reordered_and_dependent_ones_may_not(compare):
    def program(run, order):
        x, y = run.upload(samples()), run.upload(samples(1))
        steps = {
            "a": lambda: apply(run, "square", x, x, np.square),
            "b": lambda: apply(run, "square", y, y, np.square),
            "c": lambda: apply(run, "add", x, y, lambda v: x.values + v),
        }
        for step in order:
            steps[step]()
        run.download(x)

    assert compare(program, "abc", "bac")["coverage"]["compared"] == 3
    assert compare(program, "abc", "bac")["verdict"] == "same"
    assert compare(program, "abc", "bca")["verdict"] == "diverged"


def vendor(run, variant):
    """The other vendor has other names, argument orders, calls, streams, memsets and rounding."""
    other, bad = variant
    options = {"call": "cuLaunchKernel", "stream": 2, "code_hash": "ptx"} if other else {}
    x, y, z = run.upload(samples()), run.allocate(N), run.allocate(N)
    for half in range(1 + other):
        run.memset(z + half * N // 2, size=4 * N // (1 + other))
    for step in range(1, 4):
        if other:
            run.sync()
        name, arguments = ("sm90_gemm_f32f32", [(x, y, 3)]) if other else ("Cijk_Ailk_Bljk_SB_MT64", [y, x])
        with run.launch(name, *arguments, **options):
            y.values[:] = nudged(2 * x.values) if other else 2 * x.values
            y.values[6] += bad and step == 2
        apply(run, "add", z, y, lambda v: z.values + v, **options)
    run.download(z)


def test_another_vendor_does_the_same_job(compare):
    control = compare(vendor, (False, False), (True, False))
    assert (control["verdict"], control["coverage"]["compared"]) == ("same", 6)
    outcome = compare(vendor, (False, False), (True, True))
    assert (outcome.blamed, outcome["first"]["first_index"]) == ([("kernel", "sm90_gemm_f32f32", 2)], 6)
    assert "A runs Cijk" in outcome.text


@pytest.mark.parametrize("through", ["workspace", "output"])
def test_one_kernel_may_do_the_job_of_two(compare, through):
    def program(run, variant):
        x, y, workspace = run.upload(samples()), run.allocate(N), run.allocate(2 * N)
        for _ in range(3):
            if variant == "fused":
                apply(run, "fused", y, x, lambda v: 2 * v + 1)
            else:
                middle = workspace if through == "workspace" else y
                apply(run, "product", middle, x, double)
                apply(
                    run,
                    "bias",
                    y,
                    middle,
                    lambda v: nudged(v + 1),
                    wrong=3 if variant == "bad" else None,
                    count=N,
                )
            apply(run, "activate", x, y, np.sqrt)
        run.download(x)

    assert compare(program, "fused", "split")["verdict"] == "same"
    assert compare(program, "fused", "bad").blamed == [("kernel", "bias", 1)]


def test_a_graph_pairs_with_direct_launches(compare):
    def program(run, graph):
        x = run.upload(samples())
        for replay in range(1, 5):
            options = (
                {"call": "hipGraphLaunch", "detail": {"graph": 1, "replay": replay, "node": 1}}
                if graph
                else {}
            )
            update(run, "step", x, wrong=1 if graph and replay == 3 else None, **options)
            run.op(OpKind.SYNC, "hipStreamSynchronize") if graph else None

    outcome = compare(program)
    assert outcome["first"]["graph"] == {"graph": 1, "replay": 3, "node": 1}
    assert "node 1 of graph 1, replay 3" in outcome.text


def test_an_extra_launch_into_mapped_memory_counts(compare):
    def program(run, skip):
        x, result = run.upload(samples()), run.allocate(N, kind="pinned")
        if not skip:
            apply(run, "publish", result, x, double)
        update(run, "step", x)

    assert compare(program).blamed == [("missing", "publish", 1)]


def test_tensors_in_structs_with_stale_tails(compare):
    """As PyTorch runs: fresh, rounded-up tensors, and types only in template arguments."""

    def program(run, bad):
        x = run.allocate(N + 28, kind="tensor")
        run.upload(samples(), x)
        for step in range(1, 8):
            y = run.allocate(N + 28, kind="tensor")
            name = "void at::elementwise<4, Mul<float>, std::array<char*, 2ul> >(int, std::array<char*, 2ul>)"
            with run.launch(name, N, (y, x)):
                y.values[:N] = nudged(x.values[:N]) if bad and step == 2 else x.values[:N]
                y.values[11] += bad == "fault" and step == 5
            x = y
        run.download(x, N)

    assert compare(program)["verdict"] == "same"
    first = compare(program, b="fault")["first"]
    assert (first["occurrence"], first["operand"], first["dtype"], first["first_index"]) == (
        5,
        "arg1+0",
        "float32",
        11,
    )


@pytest.mark.parametrize("capture", ["values", "digests"])
def test_a_skipped_upload_of_one_slice_is_not_paired_with_the_next_round(compare, capture):
    def program(run, skip):
        slices, sums = run.allocate(4 * N), run.allocate(N)
        for epoch in range(3):
            for part in [0, 1, 3] if skip and epoch == 1 else range(4):
                run.upload(samples(4 * epoch + part), slices + part * N)
            apply(run, "sum", sums, slices, lambda values: values.reshape(4, N).sum(0))
            run.download(sums)

    assert [origin[:2] for origin in compare(program, record={"capture": capture}).blamed] == [
        ("missing", "hipMemcpy")
    ]


def test_a_loop_that_ends_early_is_blamed_on_a_launch_and_counts_all_that_differs(compare):
    def program(run, short):
        state, scratch = run.upload(samples()), run.allocate(N)
        for _ in range(5 - short):
            run.memset(scratch)
            with run.launch("step(float*, float*)", state, scratch):
                state.values[:] *= 1.5
                scratch.values[:] = 1
            update(run, "most", state, count=N - 8)
        run.download(state)

    outcome = compare(program)
    assert outcome.blamed == [("missing", "step", 5)]
    assert (outcome["first"]["operand"], outcome["first"]["count"]) == ("arg0", N)


def test_a_launch_that_only_comes_later_is_said_to(compare):
    def program(run, swapped):
        x = run.upload(samples())
        for name in ("square", "shift")[:: -1 if swapped else 1]:
            with run.launch(f"{name}(float*)", x):
                x.values[:] = x.values**2 if name == "square" else x.values + 1
        run.download(x)

    assert "as often, but in another order" in compare(program).text


def test_noisy_launches_in_another_order_pair_by_their_places_in_a_shuffled_pool(compare):
    def program(run, other):
        pool = run.upload(np.zeros(4 * N, np.float32))
        blocks = [pool + N * place for place in ([1, 0, 2, 3] if other else [0, 1, 2, 3])]
        for number, block in enumerate(blocks):
            with run.launch(f"start{number}(float*)", block):
                block.values[:N] = nudged(samples(number)) if other else samples(number)
        for number in (3, 2) if other else (2, 3):
            update(run, "step", blocks[number], count=N)
        for block in blocks:
            run.download(block, N)

    assert compare(program)["verdict"] == "same"


def test_a_wrong_upload_is_not_paired_with_a_later_one_of_the_same_data(compare):
    """As in conjugate gradients, which start with r = p = b, and then take another number of turns."""

    def program(run, bad):
        r, p = run.upload(samples(bad)), run.upload(samples())
        for _ in range(3 - bad):
            with run.launch("turn(float*, float const*)", r, p):
                r.values[:] -= 0.5 * p.values
            run.download(r)

    first = compare(program)["first"]
    assert (first["kind"], first["op_a"]) == ("input", first["op_b"])


@pytest.mark.parametrize("faulty", [None, 77])
def test_independent_launches_pair_however_far_they_have_moved_in_one_stream(compare, faulty):
    def program(run, bad):
        buffers = [run.upload(samples(seed)) for seed in range(300)]
        for at in np.random.default_rng(int(bad)).permutation(len(buffers)).tolist():
            update(
                run,
                "odd_one" if at == faulty else "scale",
                buffers[at],
                wrong=3 if bad and at == faulty else None,
            )
        run.download(buffers[77])

    outcome = compare(program)
    assert outcome.blamed == [("kernel", "odd_one", 1)] * bool(faulty)
    assert outcome["verdict"] == ("diverged" if faulty else "same")
