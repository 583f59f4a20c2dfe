"""Under digests, a launch whose table of pointers was not followed may have written anything."""

import numpy as np
import pytest
from diffing import diff_files
from kernels import N, apply, double, samples, update

from hiptrace.store.reader import Run
from hiptrace.store.tables import find_blind_launches

DIGESTS = {"capture": "digests"}


def table_of(run, rows):
    table = run.upload(np.zeros(1, np.uint64))
    with run.launch("point(float**, float*)", table, rows):
        table.values[:] = rows.address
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
    assert "--launches 73:174 " in outcome["next"][0]


@pytest.mark.parametrize("written", [False, True])
def test_the_next_reader_is_not_blamed(compare, written):
    def program(run, bad):
        earlier = run.upload(samples(1))
        solve(run, table_of(run, earlier), earlier)
        rows = run.upload(samples()) if written else run.allocate(N)
        solve(run, table_of(run, rows), rows, wrong=bad)
        out = run.upload(samples(2))
        apply(run, "use", out, rows, double)
        run.download(out)

    outcome = compare(program, record=DIGESTS)
    assert (outcome["verdict"], outcome.blamed, outcome["first"]["launch_b"]) == ("diverged", [], 4)
    assert "the first suspect is launch 4 of 5: solve" in outcome.text
    assert "--launches 4:5 " in outcome["next"][0]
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
    ("kind", "old", "verdict"),
    [
        ("device", False, "same"),
        ("pinned", False, "same"),
        ("managed", False, "inconclusive"),
        ("device", True, "inconclusive"),
    ],
)
def test_a_table_of_nulls_is_no_gap_if_the_agent_saw_it_filled(compare, kind, old, verdict):
    def program(run, _):
        table = run.upload(np.zeros(4, np.uint64), run.allocate(4, np.uint64, kind=kind, old=old))
        with run.launch("idle(float**)", table):
            pass

    assert compare(program, record=DIGESTS)["verdict"] == verdict


def test_a_copy_of_a_built_table_is_no_better(compare):
    def program(run, _):
        rows, table = run.upload(samples()), run.allocate(1, np.uint64)
        run.copy(table, table_of(run, rows))
        solve(run, table, rows)
        run.download(rows)

    assert "launch 2 (solve) took a table" in compare(program, record=DIGESTS).text


def test_it_is_no_gap_once_followed_or_ignored(compare):
    def program(run, follow):
        rows = run.upload(samples())
        solve(run, table_of(run, rows), rows, follow=follow)
        run.download(rows)

    assert compare(program, True, True, record=DIGESTS)["verdict"] == "same"
    assert compare(program, False, False, record=DIGESTS, ignore=["solve"])["verdict"] == "same"
    assert compare(program, False, False, record=DIGESTS)["verdict"] == "inconclusive"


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
