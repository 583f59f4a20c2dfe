"""Partial sums and lists, whose number and order depend on the blocks that made them."""

import numpy as np
import pytest
from diffing import assert_same, named
from kernels import N, samples


def block_sums(run, variant, values=None, lost=0):
    count, block = 4096, 128 if variant else 256
    blocks, lost = count // block, lost or variant == "lost lane"
    x = run.upload(samples(count=count) if values is None else values)
    parts, total = run.allocate(64), run.allocate(1)
    with run.launch("partial(float*, float const*)", parts, x, grid=(blocks, 1, 1), block=(block, 1, 1)):
        parts.values[:blocks] = x.values.reshape(blocks, block)[:, lost:].sum(1)
    with run.launch("total(float*, float const*, int)", total, parts, blocks):
        total.values[0] = parts.values[: blocks - (variant == "lost part")].sum()
    run.download(total)


def test_partial_sums_of_another_block_size_are_compared_by_their_total(compare):
    assert_same(compare(block_sums))


@pytest.mark.parametrize(("fault", "kernel"), [("lost lane", "partial"), ("lost part", "total")])
def test_a_fault_in_either_stage_of_such_a_sum_is_named(compare, fault, kernel):
    outcome = compare(block_sums, b=fault)
    assert (outcome.blamed, outcome["suspects"]) == ([("kernel", kernel, 1)], [])


def test_a_block_of_zeros_does_not_make_those_sums_pass_for_minima(compare):
    def program(run, variant):
        values = samples(count=4096)
        values[:256] = 0
        block_sums(run, variant, values, lost=16 * (variant == "fault"))

    assert_same(compare(program))
    assert compare(program, b="fault").blamed == [("kernel", "partial", 1)]


def test_a_fault_in_the_second_pass_of_a_scan_is_not_laid_on_the_first(compare):
    def program(run, variant):
        block = 32 if variant else 128
        geometry = {"grid": (N // block, 1, 1), "block": (block, 1, 1)}
        x, sums = run.upload(samples()), run.allocate(N)
        with run.launch("scan(float*, float const*)", sums, x, **geometry):
            sums.values[:] = x.values.reshape(-1, block).cumsum(1).ravel()
        with run.launch("add_totals(float*)", sums, **geometry):
            rows = sums.values.reshape(-1, block)
            rows[1:] += rows[:-1, -1].cumsum()[:, None]
            rows *= np.float32(1.04 if variant == "fault" else 1)
        run.download(sums)

    assert_same(compare(program))
    (origin,) = compare(program, b="fault")["origins"]
    assert (origin["launch_b"], origin["launches"]["b"]) == (2, [1, 2])


def downloaded_parts(run, variant):
    """Each block reduces every `blocks`th run of its size. The host is left to combine the parts."""
    blocks, block, reduce = variant
    x, parts = run.upload(samples(count=8192)), run.allocate(blocks)
    with run.launch("partial(float*, float const*)", parts, x, grid=(blocks, 1, 1), block=(block, 1, 1)):
        parts.values[:] = reduce(x.values.reshape(-1, blocks, block), axis=(0, 2))
    run.download(parts)


@pytest.mark.parametrize("reduce", [np.sum, np.max, np.min])
def test_the_host_may_get_another_number_of_parts(compare, reduce):
    outcome = compare(downloaded_parts, (32, 256, reduce), (64, 128, reduce))
    assert_same(outcome)
    assert "compared by their total" in outcome.text


def test_as_many_other_numbers_with_the_same_total_may_be_results(compare):
    outcome = compare(downloaded_parts, (32, 256, np.sum), (32, 128, np.sum))
    assert (outcome["verdict"], named(outcome)) == ("inconclusive", [])
    assert "only if the host merely combines them" in outcome.text
    assert "identical" not in outcome.text


@pytest.mark.parametrize("surplus", [0, 1])
def test_more_parts_than_the_other_run_downloads_must_be_zeros(compare, surplus):
    """B has twice the blocks, and those that A lacks have nothing to do."""

    def program(run, blocks):
        x, parts = run.upload(samples(count=8192)), run.allocate(blocks)
        with run.launch("partial(float*, float const*)", parts, x, grid=(blocks, 1, 1)):
            parts.values[:32], parts.values[32:] = x.values.reshape(32, -1).sum(1), 0
            parts.values[-1] += surplus * (blocks > 32)
        run.download(parts)

    assert (compare(program, 32, 64)["verdict"] == "same") == (not surplus)


def appended(run, variant):
    """Threads append to a list in the order in which they arrive."""
    x, items, total = run.upload(samples()), run.allocate(N), run.allocate(1)
    with run.launch("append(float*, float const*)", items, x):
        items.values[:] = run.random.permutation(x.values)
        items.values[7] *= 3 if variant == "wrong item" else 1
    with run.launch("total(float*, float const*)", total, items):
        total.values[0] = items.values[: N // 2 if variant == "half is summed" else N].sum()
    run.download(items if variant == "downloaded" else total)


def test_the_order_of_a_list_that_is_only_summed_does_not_matter(compare):
    assert_same(compare(appended))


@pytest.mark.parametrize(
    ("a", "b"), [(False, "wrong item"), ("half is summed", "half is summed"), ("downloaded", "downloaded")]
)
def test_its_items_do_matter_and_so_does_an_order_that_shows_in_a_result(compare, a, b):
    assert named(compare(appended, a, b)) == [([1], [1], "confirmed", "equal_inputs")]
