"""What digests can and cannot pin on an op."""

import numpy as np
import pytest
from diffing import assert_same, named
from kernels import N, apply, double, samples, update

from hiptrace.model.kernels import Code

DIGESTS = {"capture": "digests"}


def test_the_reader_of_a_partly_written_buffer_is_no_origin(compare):
    def program(run, bad):
        update(run, "first", run.upload(samples(1)), wrong=3 if bad else None)
        padded, out = run.allocate(N + 8), run.upload(np.zeros(N + 8, np.float32))
        apply(run, "fill", padded, run.upload(samples()), double)
        apply(run, "scan", out, padded, np.copy)
        update(run, "second", run.upload(samples(2)), wrong=5 if bad else None)

    outcome = compare(program, record=DIGESTS)
    assert outcome.blamed == [("kernel", "first", 1), ("kernel", "second", 1)]
    assert [(op["launch_b"], op["status"]) for op in outcome["suspects"]] == [(2, "suspect"), (3, "suspect")]


def test_a_doubt_that_is_only_overwritten_stays_open(compare):
    def program(run, bad):
        padded = run.allocate(N + 8)
        apply(run, "fill", padded, run.upload(samples()), double, wrong=3 if bad else None)
        run.memset(padded, 0, 4 * (N + 8))
        run.download(padded)

    assert compare(program, record=DIGESTS)["verdict"] == "inconclusive"


@pytest.mark.parametrize("stale", [False, True])
def test_a_count_that_came_through_the_host_makes_no_origin(compare, stale):
    def program(run, bad):
        x = run.allocate(N + 8) if stale else run.upload(samples())
        apply(run, "count", x, run.upload(samples(1)), double, wrong=0 if bad else None)
        count = int(10 * run.download(x)[0])
        update(run, "use", run.upload(samples(2)), count, count=count)
        update(run, "other", run.upload(samples(3)), 7, wrong=5 if bad else None)

    blamed = [name for _, name, _ in compare(program, record=DIGESTS).blamed]
    assert blamed == (["other"] if stale else ["count", "other"])


def test_the_next_commands_record_under_free_names_and_compare(compare, tmp_path, monkeypatch):
    def program(run, bad):
        update(run, "step", run.upload(samples()), wrong=3 if bad else None)

    monkeypatch.chdir(tmp_path)
    (tmp_path / "b-1.hiptrace").touch()
    assert compare(program, record=DIGESTS)["next"] == [
        "hiptrace record --launches 1:1 -o a-1-2 -- ./app",
        "hiptrace record --launches 1:1 -o b-1-2 -- ./app",
        "hiptrace diff a-1-2 b-1-2",
    ]


def test_an_overrun_in_a_pool_is_not_blamed_on_the_reader(compare):
    def program(run, bad):
        state, pool = run.upload(samples()), run.allocate(4 * N)
        update(run, "relax", state)
        with run.launch("make_table(float*)", pool + N):
            pool.values[N : 2 * N] = samples(1)
        with run.launch("prepare(float*)", pool):
            pool.values[: 2 * N if bad else N] = -1
        for _ in range(70):
            update(run, "relax", state)
        apply(run, "look_up", state, pool + N, lambda table: state.values * table, count=N)
        run.download(state)

    outcome = compare(program, record=DIGESTS)
    assert (outcome["verdict"], outcome.blamed, outcome["first"]["launch_b"]) == ("diverged", [], 3)
    assert "digests cannot show the origin" in outcome.text
    assert "--launches 2:74 " in outcome["next"][1]
    assert compare(program, record={"first_launch": 2, "last_launch": 74}).blamed == [
        ("kernel", "prepare", 1)
    ]
    assert compare(program, b=False, record=DIGESTS)["verdict"] == "same"


def padded_loop(run, bad):
    """Two buffers take turns, and the last eight elements of each are never written."""
    old, new = (run.upload(samples(), run.allocate(N + 8)) for _ in range(2))
    total = run.upload(samples())
    for step in range(1, 301):
        apply(
            run,
            "relax",
            new,
            old,
            lambda x: x * 0.99 + 0.02,
            count=N,
            wrong=3 if bad and step == 200 else None,
        )
        old, new = new, old
    apply(run, "finish", total, old, np.copy, count=N)
    run.download(total)


def test_equal_changes_beside_garbage_leave_no_doubt(compare):
    control = compare(padded_loop, b=False, record=DIGESTS)
    assert (control["verdict"], control["coverage"]["notes"]) == ("same", [])
    outcome = compare(padded_loop, record=DIGESTS)
    assert (outcome["verdict"], outcome["first"]["launch_b"]) == ("diverged", 200)
    assert compare(padded_loop).blamed == [("kernel", "relax", 200)]


def test_a_forgotten_swap_is_not_blamed_on_a_later_step(compare):
    def program(run, bad):
        old, new, total = (run.upload(samples(seed)) for seed in range(3))
        for step in range(1, 7):
            apply(run, "relax", new, old, lambda x: x * 0.9 + 0.2, count=N - 1)
            if not (bad and step in (3, 4)):
                old, new = new, old
        apply(run, "finish", total, old, np.copy)

    assert compare(program, record=DIGESTS)["first"]["launch_b"] == 4


def test_a_pool_at_other_offsets_is_no_divergence(compare):
    def program(run, other):
        pool = run.allocate(8 * N) + 64 * other
        x = run.upload(samples(), pool)
        for step in (1, 2, 3):
            apply(run, "scale", pool + step * N, x, double, count=N)
            x = pool + step * N
        run.download(x, N)

    assert compare(program, record=DIGESTS)["verdict"] == "same"


def test_a_copy_from_the_wrong_buffer_is_named(compare):
    def program(run, bad):
        old, new = run.upload(samples()), run.allocate(N)
        apply(run, "scale", new, old, double)
        run.download(old if bad else new)

    assert compare(program, record=DIGESTS).blamed == [("copy", "hipMemcpy", 0)]


def test_results_that_differ_are_mentioned_though_nothing_is_proved(compare):
    def program(run, bad):
        out = run.allocate(N + 8)
        apply(run, "scale", out, run.upload(samples()), double, wrong=3 if bad else None)
        run.download(out, N)

    outcome = compare(program, record=DIGESTS)
    assert outcome["verdict"] == "inconclusive"
    assert "gave the host other data" in outcome.text


def test_a_single_number_leaves_no_room_for_garbage(compare):
    def program(run, bad):
        total = run.allocate(1)
        apply(run, "add_up", total, run.upload(samples()), lambda x: [x.sum() + bad])
        run.download(total)

    assert compare(program, record=DIGESTS).blamed == [("kernel", "add_up", 1)]


def test_an_input_from_another_buffer_is_not_said_to_agree(compare):
    def program(run, bad):
        out, table, other = (run.upload(samples(seed)) for seed in range(3))
        apply(run, "look_up", out, other if bad else table, double)

    assert "arg1 points to other data" in compare(program, record=DIGESTS).text


@pytest.mark.parametrize(("kind", "verdict"), [("device", "same"), ("managed", "inconclusive")])
def test_a_copy_that_agrees_says_nothing_of_memory_that_no_op_reads(compare, kind, verdict):
    def program(run, bad):
        x = run.upload(samples())
        out = run.allocate(N + 8, kind=kind)
        apply(run, "pick", out, x, double, wrong=3 if bad else None, code_hash=str(bad))
        run.download(x)

    assert compare(program, record=DIGESTS)["verdict"] == "inconclusive"
    assert compare(program, b=False, record=DIGESTS)["verdict"] == verdict


def test_the_next_window_reaches_the_copy_that_differs(compare):
    def program(run, bad):
        padded = run.allocate(N + 8)
        apply(run, "fill", padded, run.upload(samples()), double)
        for turn in range(2, 9):
            update(run, "step", padded, count=N, wrong=3 if bad and turn == 6 else None)
        run.download(padded)

    outcome = compare(program, record=DIGESTS)
    assert outcome["verdict"] == "inconclusive"
    assert "--launches 1:9 " in outcome["next"][1]


def test_a_shorter_view_of_a_region_is_no_sign_that_it_was_rewritten(compare):
    def program(run, bad):
        padded = run.allocate(N + 8)
        apply(run, "fill", padded, run.upload(samples()), double, wrong=3 if bad else None)
        run.copy(run.upload(np.zeros(N, np.float32)), padded, 4 * N, spoil=lambda data: data.sort())

    assert compare(program, record=DIGESTS)["first"]["name"].startswith("fill")


def test_addresses_that_a_kernel_computes_as_integers_are_no_divergence(compare):
    def program(run, bad):
        matrices, table = run.upload(samples()), run.upload(np.zeros(4, np.int64))
        with run.launch("arange<long>(Range, Out)", (matrices,), (table,)):
            table.values[:] = matrices.address + N * np.arange(4)
        with run.launch("factorise(float* const*)", table):
            pass
        update(run, "scale", matrices, wrong=3 if bad else None)
        run.download(matrices)

    control = compare(program, b=False, record=DIGESTS)
    assert (control["verdict"], control["coverage"]["gaps"]) == (
        "inconclusive",
        ["launch 2 (factorise) took a table of pointers that only values can follow"],
    )
    assert compare(program, record=DIGESTS).blamed == [("kernel", "scale", 1)]


def linked(signature, *, rebuilt=()):
    """A kernel stores addresses where no type declares them, and the next follows those."""

    def program(run, bad):
        data, table, out = run.upload(samples()), run.upload(np.zeros(8, np.uint64)), run.upload(samples(1))
        code = {name: Code("new" if bad and name in rebuilt else "old") for name in ("link", "follow")}
        with run.launch(f"link({signature}*, float*)", table, data, code=code["link"]):
            table.values[:] = data.address + 4 * np.arange(8)
        with run.launch(f"follow(float*, {signature} const*)", out, table, code=code["follow"]):
            out.values[:8] = data.values[:8] * (2 if bad == "faulty" else 1)
        run.download(out)

    return program


@pytest.mark.parametrize("rebuilt", [(), ("link",), ("link", "follow")])
@pytest.mark.parametrize("signature", ["Node", "void", "unsigned long"])
def test_a_kernel_that_stores_undeclared_addresses_is_no_origin(compare, signature, rebuilt):
    assert_same(compare(linked(signature, rebuilt=rebuilt), record=DIGESTS))


@pytest.mark.parametrize("rebuilt", [("follow",), ("link", "follow")])
def test_it_does_not_take_the_blame_for_the_kernel_that_follows_them(compare, rebuilt):
    outcome = compare(linked("Node", rebuilt=rebuilt), b="faulty", record=DIGESTS)
    assert (outcome["verdict"], outcome.blamed) == ("diverged", [])
    assert [launches for _, launches, *_ in named(outcome)] == [[1], [2]]


@pytest.mark.parametrize(("code", "certainty"), [("old", "suspect"), ("new", "confirmed")])
def test_what_may_be_addresses_counts_once_it_reaches_the_host(compare, code, certainty):
    def program(run, bad):
        counts = run.upload(np.zeros(8, np.uint64))
        with run.launch("count(unsigned long*)", counts, code=Code(code if bad else "old")):
            counts.values[:] = 1 + bad
        run.download(counts)

    outcome = compare(program, record=DIGESTS)
    assert (outcome["verdict"], outcome["first"]["launch_b"]) == ("diverged", 1)
    assert outcome["first"]["certainty"] == certainty


@pytest.mark.parametrize("seed", range(8))
def test_a_pool_that_each_run_reuses_in_its_own_order_keeps_ops_in_step(compare, seed):
    def program(run, other):
        pool, zero = run.allocate(8 * N), run.upload(np.zeros(1, np.float32))
        order = np.random.default_rng([seed, other])
        for step in range(4):
            counter, copied, x, y = (pool + int(block) * N for block in order.permutation(8)[:4])
            run.copy(counter, zero)
            run.copy(copied, counter, 4)
            run.upload(samples(step), x)
            for _ in range(3):
                apply(run, "layer", y, x, double, count=N)
                update(run, "count", copied, count=1)
            update(run, "finish", counter, count=1)
            run.download(y, N)

    outcome = compare(program, record=DIGESTS)
    assert (outcome["verdict"], outcome["coverage"]["compared"]) == ("same", 28)


def test_a_workspace_that_once_held_pointers_is_judged_as_any_other(compare):
    def program(run, bad):
        workspace = run.upload(np.zeros(N, np.float32))
        with run.launch("batched(float**)", workspace):
            pass
        with run.launch("elementwise<float>(Args)", (workspace,)):
            workspace.values[:] = 1 + bad
        run.download(workspace)

    assert compare(program, record=DIGESTS).blamed == [("kernel", "elementwise<float>", 1)]
