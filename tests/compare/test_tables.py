"""Under digests, a launch whose table of pointers was not followed may have written anything."""

import numpy as np
import pytest
from diffing import diff_files
from kernels import N, apply, double, samples, update

from hiptrace.compare.facts.pointer_tables import find_blind_launches
from hiptrace.model.runs import HOST_DIGESTS
from hiptrace.store.reader import Run

DIGESTS = {"capture": "digests"}


def table_of(run, rows, place=None):
    table = place or run.upload(np.zeros(1, np.uint64))
    with run.launch("point(float**, float*)", table, rows):
        table.values[0] = rows.address
    return table


def solve(run, table, rows, *, wrong=False, **options):
    with run.launch("solve(float**)", table, **options):
        rows.values[:] = samples(7) + wrong


def test_equal_addresses_in_a_long_run_do_not_hide_it(make_run):
    def program(run, bad):
        rows, state = run.upload(samples()), run.upload(samples(1))
        table = table_of(run, rows)
        for step in range(200):
            update(run, "step", state)
            if step % 100 == 70:
                solve(run, table, rows, wrong=bad)
        run.download(state)

    outcome = diff_files(*(make_run(program, bad, seed=1, **DIGESTS) for bad in (False, True)))
    assert (outcome["verdict"], outcome["coverage"]["gaps"]) == (
        "inconclusive",
        ["launch 73 (solve) and 1 more took a table of pointers that only values can follow"],
    )
    assert "--launches 73:174 " in outcome["next"][1]


@pytest.mark.parametrize("written", [False, True])
def test_the_next_reader_is_not_blamed(compare, written):
    def program(run, bad):
        update(run, "warm_up", run.upload(samples(1)))
        rows = run.upload(samples()) if written else run.allocate(N)
        solve(run, table_of(run, rows), rows, wrong=bad)
        out = run.upload(samples(2))
        apply(run, "use", out, rows, double)
        run.download(out)

    outcome = compare(program, record=DIGESTS)
    assert (outcome["verdict"], outcome.blamed, outcome["first"]["launch_b"]) == ("diverged", [], 3)
    assert "the first suspect is launch 3 of 4: solve" in outcome.text
    assert "--launches 2:4 " in outcome["next"][1]
    assert compare(program, b=False, record=DIGESTS)["verdict"] == "inconclusive"


def test_one_such_launch_may_pass_a_fault_to_another(make_run):
    def program(run, bad):
        rows, total = run.upload(samples()), run.upload(np.zeros(1, np.float32))
        table = table_of(run, rows)
        solve(run, table, rows, wrong=bad)
        with run.launch("add_up(float*, float**)", total, table):
            total.values[:] = rows.values.sum()

    outcome = diff_files(*(make_run(program, bad, seed=1, **DIGESTS) for bad in (False, True)))
    assert (outcome["verdict"], outcome.blamed, outcome["first"]["launch_b"]) == ("diverged", [], 2)


def test_a_later_fault_beside_fresh_memory_keeps_its_own_blame(compare):
    def program(run, bad):
        rows, scratch, out = run.upload(samples()), run.allocate(N), run.upload(samples(1))
        solve(run, table_of(run, rows), rows)
        with run.launch("split(float*, float*)", scratch, out):
            scratch.values[:], out.values[:] = 0, 1 + bad

    assert compare(program, record=DIGESTS).blamed == [("kernel", "split", 1)]


@pytest.mark.parametrize(
    ("kind", "verdict"), [("device", "same"), ("pinned", "same"), ("managed", "inconclusive")]
)
def test_a_table_of_nulls_is_no_gap_if_the_agent_saw_it_filled(compare, kind, verdict):
    def program(run, _):
        table = run.upload(np.zeros(4, np.uint64), run.allocate(4, np.uint64, kind=kind))
        with run.launch("idle(float**)", table):
            pass

    assert compare(program, record=DIGESTS)["verdict"] == verdict


def uploaded_table(run, rows, place=None):
    return run.upload(np.array([rows.address], np.uint64), place)


def older_than_the_run(run, rows):
    solve(run, run.allocate(1, np.uint64, old=True), rows)


def copied(run, rows):
    table = run.allocate(1, np.uint64)
    run.copy(table, table_of(run, rows))
    solve(run, table, rows)


def pinned(run, rows):
    solve(run, table_of(run, rows, run.allocate(1, np.uint64, kind="pinned")), rows, follow=True)


def rebuilt(run, rows):
    table = uploaded_table(run, run.upload(samples(1)))
    solve(run, table_of(run, rows, table), rows, follow=True)


def advanced(run, rows):
    table = table_of(run, rows)
    with run.launch("solve(float**)", table):
        table.values[:] += 8


def beside_an_output(run, rows):
    workspace = table_of(run, rows, run.upload(np.zeros(4, np.uint64)))
    with run.launch("solve(float* const*, long*)", workspace, workspace + 2):
        workspace.values[2] = 1


@pytest.mark.parametrize("use", [older_than_the_run, copied, pinned, rebuilt, advanced, beside_an_output])
def test_other_tables_that_the_agent_cannot_know(compare, use):
    def program(run, _):
        rows = run.upload(samples())
        use(run, rows)
        run.download(rows)

    outcome = compare(program, record=DIGESTS)
    assert outcome["verdict"] == "inconclusive"
    assert "(solve) took a table" in outcome["coverage"]["gaps"][0]


def test_an_uploaded_table_in_a_pool_with_its_targets_is_no_gap(make_run):
    def program(run):
        pool = run.upload(np.zeros(2 * N, np.float32))
        table = uploaded_table(run, pool + N, pool.cast(np.uint64))
        for _ in range(3):
            with run.launch("solve(float**)", table, follow=True):
                pool.values[N:] += 1

    assert diff_files(*(make_run(program, seed=1, **DIGESTS) for _ in "ab"))["verdict"] == "same"


def test_a_built_table_is_followed_where_the_host_makes_the_digests(compare):
    def program(run, _):
        run.process.notes.append(HOST_DIGESTS)
        rows = run.upload(samples())
        solve(run, table_of(run, rows), rows, follow=True)
        run.download(rows)

    assert compare(program, record=DIGESTS)["verdict"] == "same"


def test_an_ignored_launch_is_no_gap_and_its_writes_prove_nothing(compare):
    def program(run, bad):
        rows = run.upload(samples())
        solve(run, table_of(run, rows), rows, wrong=bad)
        run.download(rows)
        update(run, "other", run.upload(samples(1)))

    assert compare(program, b=False, record=DIGESTS, ignore=["solve"])["verdict"] == "same"
    assert compare(program, record=DIGESTS, ignore=["solve"])["verdict"] == "inconclusive"


def test_a_launch_in_another_stream_may_see_its_work_or_not(compare):
    def program(run, late):
        halves = run.upload(samples(count=2 * N))
        with run.launch("solve(float**)", table_of(run, halves + N), stream=1):
            halves.values[N:] *= 1 if late else 2
        update(run, "step", halves, count=N, stream=2)
        halves.values[N:] *= 2 if late else 1
        run.sync()
        run.download(halves)

    assert compare(program, record=DIGESTS)["verdict"] == "inconclusive"


def test_what_only_the_run_with_values_saw_is_no_divergence(make_run):
    def program(run, follow):
        padded = run.allocate(N + 8)
        with run.launch("fill(float**)", table_of(run, padded), follow=follow):
            padded.values[:N] = 1
        run.download(padded)

    assert (
        diff_files(make_run(program, True), make_run(program, False, **DIGESTS))["verdict"] == "inconclusive"
    )


def test_the_search_takes_as_many_steps_for_each_launch_of_a_longer_run(make_run):
    def program(run, launches):
        rows = run.upload(samples())
        table = table_of(run, rows)
        for _ in range(launches):
            solve(run, table, rows)

    def sqlite_steps(launches):
        steps = []
        with Run(make_run(program, launches, **DIGESTS)) as run:
            run.files[0]._driver.set_progress_handler(lambda: steps.append(None), 100)
            assert len(find_blind_launches(run.processes[0])) == launches
        return len(steps)

    assert sqlite_steps(800) < 5 * sqlite_steps(200)
