"""Origins and victims."""

import numpy as np
import pytest
import rig
from diffing import diff_files
from kernels import N, apply, double, samples, update


def solver(run, bad, steps=40):
    u, f = run.upload(samples()), run.allocate(N)
    for step in range(1, steps + 1):
        apply(
            run, "flux", f, u, lambda v: 0.25 * (np.roll(v, -1) - v), wrong=81 if bad and step == 12 else None
        )
        apply(run, "update", u, f, lambda v: u.values + v - np.roll(v, 1))
    run.download(u)


def test_a_fault_in_a_loop_has_one_origin(compare):
    outcome = compare(solver)
    assert outcome.blamed == [("kernel", "flux", 12)]
    expected = {
        "launch_a": 23,
        "launch_b": 23,
        "operand": "arg0",
        "dtype": "float32",
        "first_index": 81,
        "count": 1,
    }
    assert expected.items() <= outcome["first"].items()
    assert outcome["first"]["victims"] == 58
    assert outcome["suspects"] == []
    assert outcome.text.startswith("DIVERGED at launch 23 of 80: flux(float*, float const*), its 12th launch")
    assert "hiptrace export" in outcome.text.splitlines()[-1]


@pytest.mark.parametrize("exact", [False, True])
def test_other_garbage_and_addresses_are_the_same(compare, exact):
    outcome = compare(solver, b=False, exact=exact)
    assert (outcome["verdict"], outcome["first_bit_difference"]) == ("same", None)
    assert outcome["coverage"]["compared"] == 80


def test_a_long_tail_of_victims_hides_no_other_origin(compare):
    def program(run, bad):
        x, y = run.upload(samples()), run.upload(samples(1))
        for step in range(2600):
            update(run, "first", x, wrong=3 if bad and step == 1 else None)
            update(run, "second", y, wrong=4 if bad and step == 1400 else None)

    outcome = compare(program)
    assert outcome.blamed == [("kernel", "first", 2), ("kernel", "second", 1401)]
    assert [origin["victims"] for origin in outcome["origins"]] == [2598, 1199]
    assert "judged by their digests" in outcome.text


def test_a_fault_that_died_away_hides_no_later_one(compare):
    def program(run, bad):
        x = run.upload(samples())
        for step in range(1, 40):
            apply(run, "relax", x, x, lambda v: v / 2 + 1, wrong=3 if bad and step in (2, 23) else None)

    assert compare(program).blamed == [("kernel", "relax", 2), ("kernel", "relax", 23)]


def test_an_op_whose_error_jumps_over_a_fault_is_a_suspect(compare):
    def program(run, bad):
        x, y = run.upload(samples()), run.allocate(N)
        apply(run, "slight", x, x, lambda v: v * np.float32(1.001 if bad else 1))
        apply(run, "gross", y, x, double, wrong=9 if bad else None)

    outcome = compare(program)
    assert outcome.blamed == [("kernel", "slight", 1)]
    assert [suspect["name"][:5] for suspect in outcome["suspects"]] == ["gross"]


def test_a_fault_that_passes_through_the_host_has_one_origin(compare):
    def program(run, bad):
        x, y = run.upload(samples()), run.upload(samples(1))
        update(run, "faulty", x, wrong=0 if bad else None)
        factor = float(run.download(x)[0])
        with run.launch("scale(float*, float)", y, factor):
            y.values[:] *= factor
        update(run, "step", run.upload(samples(2) + factor))

    assert compare(program).blamed == [("kernel", "faulty", 1)]


@pytest.mark.parametrize("kind", ["pinned", "managed", "registered"])
def test_the_host_can_supply_other_data_without_a_copy(compare, kind):
    def program(run, bad):
        shared, out = run.allocate(N + 16, kind=kind), run.allocate(N)
        for batch in range(3):
            shared.values[:N] = samples(batch)
            shared.values[17] += bad and batch == 1
            apply(run, "consume", out, shared, double, count=N)

    outcome = compare(program)
    assert (outcome.blamed, outcome["first"]["first_index"]) == ([("input", "consume", 2)], 17)
    assert compare(program, b=False)["verdict"] == "same"


def test_a_wrong_copy_and_a_wrong_memset(compare):
    def program(run, fault):
        x, y, z = run.upload(samples()), run.allocate(N), run.allocate(N)
        run.copy(y, x, spoil=(lambda data: data[40:44].fill(0)) if fault == "copy" else None)
        run.memset(z, int(fault == "value"), 4 * N - 8 * (fault == "short"))
        apply(run, "add", x, y, lambda v: v + z.values.view(np.int32) % 7, symbols={"z": z})

    outcome = compare(program, None, "copy")
    assert (outcome.blamed, outcome["first"]["first_index"]) == ([("copy", "hipMemcpy", 0)], 10)
    assert compare(program, None, "value").blamed == [("copy", "hipMemset", 0)]
    assert compare(program, None, "short").blamed == [("copy", "hipMemset", 0)]


def test_a_copy_from_the_wrong_place_is_not_taken_for_garbage(compare):
    def program(run, bad):
        x = run.upload(samples())
        update(run, "step", x)
        run.download(x + int(bad), 100)

    assert compare(program).blamed == [("copy", "hipMemcpy", 0)]


def test_a_launch_on_the_wrong_buffer(compare):
    def program(run, bad):
        x, y, out = run.upload(samples()), run.upload(samples(1)), run.allocate(N)
        apply(run, "scale", out, y if bad else x, double)

    outcome = compare(program)
    assert outcome.blamed == [("kernel", "scale", 1)]
    assert "arg1 points to other data" in outcome.text


def test_a_write_into_a_pool_belongs_to_the_nearest_pointer(compare):
    def program(run, bad, shift=0):
        pool = run.allocate(4 * N + shift) + shift
        run.upload(samples(), pool)
        with run.launch("split(float*, float*, float*)", pool, pool + N, pool + 2 * N):
            pool.values[N : 3 * N] = np.tile(pool.values[:N], 2)
            pool.values[2 * N + 5] += bad

    outcome = compare(lambda run, bad: program(run, bad, 64 * bad))
    assert (outcome["first"]["operand"], outcome["first"]["first_index"]) == ("arg2", 5)
    assert [o["operand"] for o in outcome["first"]["operands"] if o["differs_after"]] == ["arg2"]
    assert compare(lambda run, shifted: program(run, False, 64 * shifted))["verdict"] == "same"


def test_context_alone_fails_only_exact(compare):
    def program(run, bad):
        x = run.upload(samples())
        for step in range(100):
            update(run, "step", x, 7 + (bad and step == 70))

    outcome = compare(program)
    assert outcome["verdict"] == "same"
    assert "launch 71 (step) is the first to differ in context: arg1 7 in A, 8 in B" in outcome.text
    assert compare(program, exact=True).blamed == [("kernel", "step", 71)]


def test_a_symbol_that_starts_with_another_value_is_input(compare):
    def program(run, bad):
        factor, x = run.allocate(1, kind="symbol", name="factor"), run.upload(samples())
        factor.values[0] = 2.1 + bad
        apply(run, "scale", x, x, lambda v: v * factor.values[0], symbols={"factor": factor})

    outcome = compare(program)
    assert (outcome.blamed, outcome["first"]["operand"]) == ([("input", "scale", 1)], "symbol factor")


@pytest.mark.parametrize("capture", ["values", "digests"])
def test_an_upload_through_a_pinned_buffer(compare, capture):
    def program(run, bad):
        staging, x = run.allocate(N, kind="pinned"), run.allocate(N)
        for batch in range(3):
            staging.values[:] = samples(batch) + (bad and batch == 1)
            run.copy(x, staging)
            update(run, "step", x)
            run.copy(staging, x)

    outcome = compare(program, record={"capture": capture})
    assert (outcome.blamed, outcome["first"]["launch_b"]) == ([("input", "hipMemcpy", 0)], 1)


def test_a_symbol_that_changes_with_no_op_did_not_start_with_another_value(make_run):
    def program(run, bad):
        factor, x = run.allocate(1, kind="symbol", name="factor"), run.upload(samples())
        for value in (2, 2 + bad):
            factor.values[0] = value
            apply(run, "scale", x, x, lambda v: v * factor.values[0], symbols={"factor": factor})

    a, b = make_run(program, False), make_run(program, True)
    last = "op = (SELECT max(op) FROM operands) AND path = 'symbol factor'"
    rig.edit(b, f"UPDATE operands SET outside = before WHERE {last}")
    outcome = diff_files(a, b)
    assert outcome.blamed == [("input", "scale", 2)]
    assert "something that was not traced wrote" in outcome.text


def test_an_extra_op_in_a_pool_names_its_reader_and_counts_from_its_own_pointer(compare):
    def program(run, bad):
        pool = run.upload(np.ones(2 * N, np.float32))
        if bad:
            with run.launch("poison(float*)", pool + N):
                pool.values[N + 5] = 9
        with run.launch("add_up(float*)", pool):
            pool.values[0] = pool.values[N:].sum()

    outcome = compare(program)
    assert (outcome.blamed, outcome["first"]["first_index"]) == ([("missing", "poison", 1)], 5)
    assert "first mattered to launch 2 (add_up)" in outcome.text
