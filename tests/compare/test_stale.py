"""Stale bytes, padding and addresses, which differ between any two runs."""

import numpy as np
import pytest
from kernels import N, apply, double, samples, update


def test_garbage_in_the_output_buffer_hides_no_origin(compare):
    def program(run, bad):
        x, y = run.upload(samples()), run.allocate(2 * N)
        apply(run, "scale", y, x, double, wrong=7 if bad else None)
        run.download(y)

    outcome = compare(program)
    assert (outcome.blamed, outcome["first"]["count"]) == ([("kernel", "scale", 1)], 1)
    control = compare(program, b=False)
    assert control["verdict"] == "same"
    assert "bytes that nothing had written" in control.text


def test_garbage_may_be_copied_about_and_come_back(compare):
    def program(run, _):
        x, y, z = run.allocate(2 * N), run.allocate(2 * N), run.allocate(2 * N)
        run.upload(samples(), x)
        run.copy(y, x)
        run.upload(run.download(y), z)
        update(run, "step", z, count=N)
        run.download(z, N)

    assert compare(program)["verdict"] == "same"


@pytest.mark.parametrize(("downloaded", "verdict"), [(N, "same"), (N + 32, "diverged")])
def test_a_kernel_may_run_over_padding_that_nobody_looks_at(compare, downloaded, verdict):
    def program(run, _):
        x, y = run.allocate(N + 32), run.allocate(N + 32)
        run.upload(samples(), x)
        with np.errstate(all="ignore"):
            apply(run, "scale", y, x, double)
            apply(run, "again", y, y, double)
        run.download(y, downloaded)

    assert compare(program)["verdict"] == verdict


def test_stale_bytes_under_an_origin_name_their_last_writer(compare):
    def program(run, poison):
        old = run.allocate(N)
        run.memset(old)
        if poison:
            with run.launch("poison(float*)", old + 250):
                old.values[250:] = poison
        run.free(old)
        row, out = run.allocate(N, reuse=old), run.allocate(1)
        run.upload(samples(count=250), row)
        apply(run, "dot", out, row, lambda v: [v @ (np.arange(N) < 250)])
        run.download(out)

    outcome = compare(program, 0, np.nan)
    assert outcome.blamed == [("kernel", "dot", 1)]
    assert "arg1 has 24 stale bytes that differ" in outcome.text
    assert "in B by launch 1, poison(float*) (for an earlier block)" in outcome.text
    assert compare(program, 0, 7)["verdict"] == "same"


def test_elements_left_unwritten_name_their_last_writer(compare):
    def program(run, bad):
        x, y = run.upload(samples()), run.allocate(N)
        apply(run, "scratch", y, x, np.negative)
        apply(run, "split_k" if bad else "gemm", y, x, double, count=192 if bad else None)

    outcome = compare(program)
    assert outcome.blamed == [("kernel", "split_k", 1)]
    assert "A wrote 64 elements that B left unwritten; last written in B by launch 1, scratch" in outcome.text
    assert "only the tail, from [192]" in outcome.text


def test_pointers_in_memory_are_equal_when_they_lead_to_the_same_place(compare):
    def program(run, fault):
        buffers = [run.upload(samples(seed)) for seed in range(3)]
        words = np.array([[buffer.address, N] for buffer in buffers], np.uint64)
        words[:, 1] += run.random.integers(1 << 31, size=3, dtype=np.uint64) << np.uint64(32)  # Padding.
        table, found = run.upload(words), run.allocate(1, np.uint64)
        with run.launch("clear(Task*, float**)", table, found, follow=True):
            found.values[0] = (buffers[1] + (4 if fault == "pointer" else 3)).address
        with run.launch("work(Task*)", table, follow=True, block=(32 if fault == "kernel" else 64, 1, 1)):
            buffers[2].values[:] *= 3 if fault == "kernel" else 2
        run.download(found)

    assert compare(program, None, None)["verdict"] == "same"
    outcome = compare(program, None, "kernel")
    assert (outcome.blamed, outcome["first"]["operand"]) == ([("kernel", "work", 1)], "arg0[4]")
    assert outcome["first"]["context"] == ["block 64 in A, 32 in B"]


def test_a_kernel_that_stores_a_wrong_pointer(compare):
    def program(run, bad):
        x, found = run.upload(samples()), run.allocate(1, np.uint64)
        with run.launch("find(float**, float const*)", found, x):
            found.values[0] = (x + (4 if bad else 3)).address

    assert compare(program).blamed == [("kernel", "find", 1)]
    assert compare(program, b=False)["verdict"] == "same"


def test_a_stray_pointer_in_padding_is_harmless(compare):
    def program(run, stray):
        x, other = run.upload(samples()), run.allocate(N)
        words = (x + 8, other) if stray else (np.uint64(0), np.uint64(1))
        with run.launch("step(Params)", (x, *words)):
            x.values[:] += 1

    assert compare(program, exact=True)["verdict"] == "same"


def test_a_stray_pointer_into_an_output_leaves_no_doubt_in_digests(compare):
    def program(run, other_run):
        x, y = run.upload(samples()), run.upload(samples() + 1)
        with run.launch("step(Params)", (x, y + 3 if other_run else x + 8)):
            x.values[:] += 1

    outcome = compare(program, record={"capture": "digests"})
    assert (outcome["verdict"], outcome["first_bit_difference"]) == ("same", None)


def test_a_struct_from_the_host_is_blamed_for_its_data_and_not_for_its_padding(compare):
    def program(run, fault):
        out, table = run.allocate(N), run.allocate(2, np.uint64)
        padding = int(run.random.integers(1 << 31)) << 32
        run.upload(np.array([padding + (3 if fault == "data" else 2), out.address], np.uint64), table)
        with run.launch("fill(Task*)", table, follow=True, code_hash=str(fault)):
            out.values[:] = table.values[0] % 256 + (fault == "kernel")

    assert compare(program, None, "none")["verdict"] == "same"
    assert compare(program, None, "data").blamed == [("input", "hipMemcpy", 0)]
    assert compare(program, None, "kernel").blamed == [("kernel", "fill", 1)]


def add_onto(run, sums):
    with run.launch("sum(float*, float const*)", sums, run.upload(samples())):
        sums.values[:] += samples()
    run.download(sums)


def with_absorbed_garbage(run):
    """Most of it vanishes in a sum, and one element swallows what is added."""
    sums = run.allocate(N)
    sums.values[:] = run.random.uniform(0, 1e-20, N)
    sums.values[run.random.integers(N)] = 1e20
    return sums


def test_a_missing_memset_is_blamed_though_a_sum_absorbs_most_garbage(compare):
    def program(run, bad):
        sums = with_absorbed_garbage(run)
        if not bad:
            run.memset(sums)
        add_onto(run, sums)

    assert compare(program).blamed == [("missing", "hipMemset", 0)]


def test_a_sum_onto_garbage_says_so(compare):
    outcome = compare(lambda run, _: add_onto(run, with_absorbed_garbage(run)))
    assert outcome.blamed == [("kernel", "sum", 1)]
    assert "computed with memory that nothing had written" in outcome.text


def test_garbage_between_faulty_rows_is_not_taken_for_their_cause(compare):
    def program(run, bad):
        image = run.allocate(64 * 64)
        with run.launch("edge(float*)", image):
            rows = image.values.reshape(64, 64)
            rows[:, :16] = 1
            rows[:, 15] += bad
        run.download(image)

    outcome = compare(program)
    assert (outcome.blamed, outcome["first"]["notes"]) == ([("kernel", "edge", 1)], [])


def test_work_on_the_wrong_buffer_is_not_put_down_to_garbage(compare):
    def program(run, wrong):
        buffers = run.upload(samples()), run.upload(samples(1))
        with run.launch("heat(float*)", buffers[wrong]):
            buffers[wrong].values[:] += 0.01
        run.download(buffers[wrong])

    outcome = compare(program)
    assert outcome.blamed == [("kernel", "heat", 1)]
    assert "nothing had written" not in outcome.text


def test_probabilities_of_all_sizes_are_not_taken_for_garbage(compare):
    def program(run, bad):
        weights, energies = run.allocate(N), run.upload(75 * (samples() - 0.5))
        apply(run, "weigh", weights, energies, lambda values: np.exp(-values * (1.1 if bad else 1)))
        update(run, "other", run.upload(samples(1)))

    assert compare(program).blamed == [("kernel", "weigh", 1)]


def test_a_lost_memset_is_blamed_though_its_reader_overwrites_the_buffer(compare):
    def program(run, bad):
        labels, moved = run.allocate(N, np.int32), run.upload(np.zeros(1, np.int32))
        if not bad:
            run.memset(labels, 0)
        with run.launch("assign(int*, int*)", labels, moved, code_hash="one"):
            new = np.arange(N, dtype=np.int32) % 3
            moved.values[0] = np.count_nonzero(labels.values != new)
            labels.values[:] = new
        run.download(moved)

    assert [kind for kind, *_ in compare(program).blamed] == ["missing"]
