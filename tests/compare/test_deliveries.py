"""What reaches the host without a paired copy."""

import numpy as np
import pytest
from kernels import N, apply, double, samples, update

CAPTURES = pytest.mark.parametrize("capture", ["values", "digests"])


def batches(run, change):
    x, out = run.allocate(N), run.allocate(N)
    for batch in range(4):
        odd = change if batch == 1 else None
        if odd == "skipped":
            continue
        apply(run, "infer", out, run.upload(samples(batch), x), double)
        if odd in ("early", "debug"):
            run.download(out)
        update(run, "bias", out)
        if odd != "early":
            run.download(out)


@CAPTURES
@pytest.mark.parametrize(("a", "b"), [(None, "early"), (None, "skipped"), ("skipped", None), ("debug", None)])
def test_data_that_only_one_host_gets_is_a_divergence(compare, capture, a, b):
    outcome = compare(batches, a, b, record={"capture": capture})
    assert (outcome["verdict"], outcome["first"]["kind"]) == ("diverged", "missing")
    assert "gave the host data only in" in outcome.text


@CAPTURES
def test_one_more_look_at_the_data_of_the_run_under_test_is_not(compare, capture):
    outcome = compare(batches, None, "debug", record={"capture": capture})
    assert outcome["verdict"] == "same"
    assert "data only in B" in outcome["coverage"]["notes"][0]


@CAPTURES
def test_a_missing_launch_that_alone_wrote_a_row_of_managed_memory(compare, capture):
    def program(run, skip):
        x, rows = run.upload(samples()), run.allocate(4 * N, kind="managed")
        rows.values[:] = 0
        for row in [0, 2, 3] if skip else range(4):
            apply(run, "fill", rows + row * N, x, lambda values, row=row: values + row, row)

    assert compare(program, record={"capture": capture}).blamed == [("missing", "fill", 2)]


@pytest.mark.parametrize("launches_before", [0, 100])
@pytest.mark.parametrize(("kind", "misplaced"), [("pinned", True), ("device", False)])
def test_equal_data_at_another_offset(compare, kind, misplaced, launches_before):
    def program(run, shifted):
        x, results = run.upload(samples()), run.allocate(2 * N, kind=kind)
        if not launches_before:  # A difference in digests keeps the ops from being paired in bulk.
            apply(run, "pad", run.allocate(N + 8), x, np.copy)
        for _ in range(launches_before):
            update(run, "step", x)
        run.copy(results + shifted * N, x)

    outcome = compare(program)
    assert outcome.blamed == [("copy", "hipMemcpy", 0)] * misplaced
    assert ("at offset 0 in A and 1,024 in B" in outcome.text) == misplaced


def test_many_trials_in_mapped_memory_hide_no_earlier_missing_launch(compare):
    def program(run, skip):
        x = run.upload(samples())
        result, scratch = run.allocate(N, kind="pinned"), run.allocate(100 * N, kind="pinned")
        if not skip:
            apply(run, "publish", result, x, double)
            for trial in range(100):
                apply(run, "try", scratch + trial * N, x, double)
        run.memset(scratch)
        update(run, "step", x)

    assert compare(program).blamed == [("missing", "publish", 1)]
