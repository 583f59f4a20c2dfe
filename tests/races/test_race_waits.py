"""Which calls and flags put two ops in order, or may."""

import pytest
from small_ops import ASYNCHRONOUSLY, NONE, PROVEN, N, read, sync, write, zeros

from hiptrace.compare.races.records import Doubt
from hiptrace.model.kernels import Code
from hiptrace.model.ops import OpKind


@pytest.mark.parametrize(("size", "expected"), [(1, [Doubt.POLLING]), (N, PROVEN)])
def test_the_host_may_poll_a_small_download(doubts, size, expected):
    def program(run):
        x, flag, landing = zeros(run), zeros(run, size), run.allocate(size, kind="pinned")
        write(run, x)
        run.copy(landing, flag, **ASYNCHRONOUSLY)
        read(run, x)

    assert doubts(program) == expected


@pytest.mark.parametrize(("polls", "expected"), [(True, {Doubt.POLLING}), (False, {None})])
def test_a_kernel_may_wait_for_a_flag_on_behalf_of_its_stream(doubts, polls, expected):
    def program(run):
        x, flag = zeros(run), zeros(run, 1)
        write(run, x)
        write(run, flag, name="post")
        read(run, flag, threads=1, code=Code(atomics=False, polls=polls))
        read(run, x)

    assert set(doubts(program)) == expected


@pytest.mark.parametrize(
    ("between", "expected"),
    [
        (lambda run: sync(run, "hipLaunchHostFunc", 1), [Doubt.SIGNALLED]),
        (lambda run: sync(run, "hipLaunchHostFunc", 3), PROVEN),
        (lambda run: run.op(OpKind.CALL, "hipMemcpyToArray", edge="unknown"), [Doubt.UNKNOWN_WAIT]),
        (lambda run: run.op(OpKind.SYNC, "hipStreamSynchronize", stream=1, status=400), PROVEN),
        (lambda run: sync(run, "hipStreamWaitValue32", 2, address=8, value=1), [Doubt.UNKNOWN_WAIT]),
    ],
)
def test_calls_that_may_be_waits(doubts, between, expected):
    def program(run):
        write(run, x := zeros(run))
        between(run)
        read(run, x)

    assert doubts(program) == expected


@pytest.mark.parametrize(("written_first", "expected"), [(True, NONE), (False, PROVEN)])
@pytest.mark.parametrize("gates", [1, 3])
def test_a_value_that_is_written_later_orders_what_came_before_it(doubts, gates, written_first, expected):
    def program(run):
        x, flag = zeros(run), zeros(run, 1)
        for value in range(1, gates + 1):
            sync(run, "hipStreamWaitValue32", 3, address=flag.address, value=value)
        sync(run, "hipEventRecord", 3, event=1)
        sync(run, "hipStreamWaitEvent", 2, event=1)
        read(run, x)
        write(run, x, stream=1 if written_first else 4)
        for value in range(1, gates + 1):
            run.memset(flag, value, stream=1 if value == 1 else 5, edge="value write")

    assert doubts(program) == expected


def test_a_write_behind_a_wait_for_a_value_does_not_stand_for_one_before_it(doubts):
    def program(run):
        x, flag = zeros(run), zeros(run, 1)
        run.memset(x, 1, stream=1, edge=None)
        sync(run, "hipStreamWaitValue32", 1, address=flag.address, value=1)
        run.memset(x, 2, stream=1, edge=None)
        run.memset(x, 3, stream=2, edge=None)
        run.memset(flag, 1, stream=2, edge="value write")

    assert doubts(program) == PROVEN


def test_a_stream_of_another_device_ends_with_that_device(doubts):
    def program(run):
        x = zeros(run)
        run.memset(x, 1, stream=1, device=1, edge=None)
        sync(run, "cuCtxSynchronize")
        read(run, x)

    assert doubts(program) == NONE


@pytest.mark.parametrize(("waits", "expected"), [(0, PROVEN), (1, PROVEN), (2, NONE)])
def test_a_long_stretch_in_one_stream_is_skipped_only_up_to_its_last_wait(doubts, waits, expected):
    def program(run):
        x, y = zeros(run, 64), zeros(run, 64)
        for wait in range(2):
            for _ in range(150):
                run.memset(y, stream=1, edge=None)
            run.memset(x, stream=1, edge=None)
            if wait < waits:
                sync(run, "hipStreamSynchronize", 1)
        read(run, x)

    assert doubts(program) == expected


def test_a_race_before_a_long_stretch_lasts_into_it(doubts):
    def program(run):
        x, y = zeros(run, 64), zeros(run, 64)
        write(run, x)
        for _ in range(300):
            run.memset(y, stream=2, edge=None)
        read(run, x)
        run.sync()

    assert doubts(program) == PROVEN


def test_a_slice_knows_which_streams_are_non_blocking(make, hiptrace):
    def program(run):
        x = zeros(run)
        sync(run, "hipStreamSynchronize", 1, non_blocking=1)
        write(run, x, stream=0)
        run.sync()
        write(run, x, stream=0)
        read(run, x, stream=1)

    hiptrace("export", make(program), "--launches", "2:", "-o", "part", status=0)
    assert hiptrace("check", "part", "--json", status=1).json["first"]["check"] == "race"


@pytest.mark.parametrize(("reused", "expected"), [(True, NONE), (False, PROVEN)])
def test_what_the_watchdog_sees_only_lets_a_block_be_reused(doubts, reused, expected):
    def program(run):
        x = run.allocate(N, kind="tensor")
        run.memset(x, stream=1, edge=None)
        sync(run, "hipEventRecord", 1, event=1)
        run.op(OpKind.SYNC, "hipEventQuery", edge="watchdog query", detail={"event": 1}, thread=1)
        run.memset(run.allocate(N, kind="tensor", reuse=x) if reused else x, stream=2, edge=None)

    assert doubts(program) == expected


def test_an_event_is_not_lost_among_very_many(doubts, monkeypatch):
    monkeypatch.setattr("hiptrace.compare.facts.clocks._REMEMBERED_EVENTS", 4)

    def program(run):
        write(run, x := zeros(run))
        for event in range(1, 10):
            sync(run, "hipEventRecord", 1 if event == 1 else 3, event=event)
        sync(run, "hipStreamWaitEvent", 2, event=1)
        read(run, x)

    assert doubts(program) == NONE
