"""Digests that were made while another stream could write the same allocation."""

import numpy as np
import pytest
from kernels import N, apply, double, samples, update

from hiptrace.model.ops import OpKind
from hiptrace.model.runs import HOST_DIGESTS

DIGESTS = {"capture": "digests"}
HALF = N // 2
NON_BLOCKING = 3  # A stream.


def sync(run, call, stream=0, **detail):
    run.op(OpKind.SYNC, call, stream=stream, detail=detail or None)


def halves(between, streams=(1, 2), kind="device"):
    """Each stream doubles its half. In B, the first one's digests already show the work of the second."""

    def program(run, early):
        values = run.upload(samples(), run.allocate(N, kind=kind))
        sync(run, "hipStreamSynchronize", NON_BLOCKING, non_blocking=1)
        with run.launch("lower(float*)", values, stream=streams[0]):
            values.values[: N if early else HALF] *= 2
        between(run)
        with run.launch("upper(float*)", values + HALF, stream=streams[1]):
            values.values[HALF:] *= 1 if early else 2
        run.sync()
        run.download(values)

    return program


def through_event(run):
    sync(run, "hipEventRecord", 1, event=1)
    sync(run, "hipStreamWaitEvent", 2, event=1)


def through_host(run):
    sync(run, "cuEventRecord", 1, event=1)
    sync(run, "cuEventSynchronize", event=1)


def on_host(run):
    run.process.notes.append(f"{HOST_DIGESTS}: no kernel")


@pytest.mark.parametrize(
    ("between", "streams"),
    [
        (lambda run: None, (1, 2)),
        (lambda run: sync(run, "hipStreamSynchronize", 2), (1, 2)),
        (lambda run: sync(run, "hipStreamWaitEvent", 2, event=1), (1, 2)),
        (lambda run: None, (0, NON_BLOCKING)),
        (lambda run: None, (NON_BLOCKING, 0)),
        (lambda run: run.memset(run.allocate(1), stream=1), (1, 2)),
        (lambda run: run.copy(run.allocate(1), run.allocate(1), stream=1), (1, 2)),
        (lambda run: [sync(run, "hipStreamSynchronize", 10 + n) for n in range(300)], (1, 2)),
        (lambda run: [sync(run, "hipEventRecord", 10 + n, event=1) for n in range(300)], (1, 2)),
    ],
)
def test_what_another_stream_may_have_done_makes_no_origin(compare, between, streams):
    outcome = compare(halves(between, streams), record=DIGESTS)
    assert (outcome["verdict"], outcome.blamed) == ("same", [])


@pytest.mark.parametrize(
    ("between", "streams"),
    [
        (lambda run: None, (1, 1)),
        (lambda run: None, (0, 1)),
        (lambda run: None, (1, 0)),
        (lambda run: run.sync(), (1, 2)),
        (lambda run: sync(run, "hipStreamSynchronize_spt", 1), (1, 2)),
        (lambda run: run.upload(samples(), stream=1, call="hipMemcpyWithStream"), (1, 2)),
        (through_event, (1, 2)),
        (through_host, (1, 2)),
        (on_host, (1, 2)),
        (lambda run: [sync(run, "hipStreamSynchronize", n) for n in range(300, 0, -1)], (1, 2)),
    ],
)
def test_ops_that_ran_in_order_are_still_blamed(compare, between, streams):
    assert compare(halves(between, streams), record=DIGESTS).blamed[0] == ("kernel", "lower", 1)


def test_in_managed_memory_it_is_neither_blamed_on_the_host_nor_called_same(compare):
    outcome = compare(halves(lambda run: None, kind="managed"), record=DIGESTS)
    assert outcome["verdict"] == "inconclusive"
    assert "other streams' work" in outcome["coverage"]["gaps"][0]


def test_streams_that_only_read_the_same_memory_are_blamed_as_usual(compare):
    def program(run, bad):
        weights, outputs = run.upload(samples()), [run.upload(np.zeros(N, np.float32)) for _ in "ab"]
        apply(run, "first", outputs[0], weights, double, stream=1)
        apply(run, "second", outputs[1], weights, double, stream=2, wrong=3 if bad else None)

    assert compare(program, record=DIGESTS).blamed == [("kernel", "second", 1)]


def test_a_difference_that_outlasts_the_streams_is_not_cleared_by_another_copy(compare):
    def program(run, bad):
        values, other = run.upload(samples()), run.upload(samples(1))
        update(run, "lower", values, count=HALF, wrong=0 if bad else None, stream=1)
        update(run, "upper", values + HALF, stream=2)
        run.sync()
        update(run, "both", values)
        run.download(other)

    outcome = compare(program, record=DIGESTS)
    assert outcome["verdict"] == "inconclusive"
    assert "launch 1 (lower) differs" in outcome.text


@pytest.mark.parametrize(("stream", "verdict"), [(1, "diverged"), (2, "inconclusive")])
def test_a_host_function_may_write_mapped_memory(compare, stream, verdict):
    def program(run, early):
        values = run.upload(samples(), run.allocate(N, kind="pinned"))
        sync(run, "hipLaunchHostFunc", stream)
        update(run, "lower", values, count=N if early else HALF, stream=1)

    assert compare(program, record=DIGESTS)["verdict"] == verdict
