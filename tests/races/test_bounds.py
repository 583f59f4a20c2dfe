"""Past the bounds of the search, a race is still found, or the verdict says that one may have gone unseen."""

import numpy as np
import pytest
from diffing import diff_files
from small_ops import ASYNCHRONOUSLY, NONE, PROVEN, N, read, sync, write, zeros

from hiptrace.compare.check.checker import check_run
from hiptrace.compare.rules import Rules
from hiptrace.store.reader import Run

ONE = np.ones(1, np.float32)


@pytest.fixture
def verdict(make):
    def verdict(program, *arguments):
        with Run(make(program, *arguments)) as run:
            result = check_run(run, Rules())
        assert all("a race may have gone unseen" in gap for gap in result.gaps)
        return result.verdict

    return verdict


@pytest.fixture
def lower(monkeypatch):
    def lower(module, **bounds):
        for name, value in bounds.items():
            monkeypatch.setattr(f"hiptrace.compare.{module}._{name}", value)

    return lower


def late_collision(run, collides=True):
    """Two streams share the elements out at random, until one slips in the 20th turn."""
    x, (ours, theirs) = zeros(run), np.random.default_rng(0).permutation(N).reshape(2, -1)
    for turn in range(24):
        write(run, x, ours, name="ours")
        write(run, x, [*theirs, *ours[: int(collides and turn == 19)]], stream=2, name="theirs")
        run.sync()


def test_every_turn_of_a_loop_is_measured(verdict, lower):
    assert (verdict(late_collision), verdict(late_collision, False)) == ("failed", "passed")
    lower("races.finder", FIRST_BYTES=0, MEASURED_TIMES=0)
    assert verdict(late_collision) == "inconclusive"


@pytest.mark.parametrize(("last", "expected"), [(48, "passed"), (47, "failed")])
def test_writes_to_different_columns_need_no_measuring_in_pairs(verdict, lower, last, expected):
    lower("races.finder", FIRST_BYTES=0, MEASURED_TIMES=0)

    def program(run):
        """Some rows have a column that straddles two of the blocks in which memory is read."""
        places = np.arange(700 * 51).reshape(700, 51)
        x = zeros(run, places.size)
        for turn, column in enumerate([*range(0, 48, 3), last]):
            write(run, x, places[:, column : column + 3], stream=1 + turn % 2)

    assert verdict(program) == expected


def test_all_of_a_large_write_is_measured(verdict):
    def program(run):
        x = zeros(run, 1 << 20)
        write(run, x, slice(0, None, 2))
        write(run, x, np.r_[1 : 1 << 20 : 2, 20_000], stream=2)

    assert verdict(program) == "failed"


def scatter(run, other, *, turns=2, waits_after=None, size=N):
    """One line writes the same first and last element in each turn, and element 6 only in the first."""
    x = zeros(run, size)
    for turn in range(turns):
        write(run, x, [0, 6 + 2 * turn, size - 1])
        if turn == waits_after:
            sync(run, "hipEventRecord", 1, event=1)
            sync(run, "hipStreamWaitEvent", 2, event=1)
    write(run, x, [other], stream=2)


@pytest.mark.parametrize("size", [N, 1 << 21])
def test_an_earlier_turn_of_a_loop_is_not_hidden_by_the_latest(doubts, size):
    assert doubts(lambda run: scatter(run, 6, turns=4, size=size)) == PROVEN
    assert doubts(lambda run: scatter(run, 7, turns=4, size=size)) == NONE


@pytest.mark.parametrize(("other", "expected"), [(6, "passed"), (8, "failed")])
def test_only_the_turns_that_were_not_waited_for_race(verdict, other, expected):
    assert verdict(lambda run: scatter(run, other, turns=4, waits_after=0)) == expected


def test_a_reader_races_with_an_earlier_turn_that_wrote_everything(verdict):
    def program(run):
        x = zeros(run)
        for part in (slice(None), [0, N - 1]):
            write(run, x, part)
        read(run, x)

    assert verdict(program) == "failed"


@pytest.mark.parametrize(("waits_after", "expected"), [(None, "inconclusive"), (7, "passed")])
def test_a_forgotten_turn_matters_only_to_an_unordered_op(verdict, lower, waits_after, expected):
    lower("races.turns", MAX_TURNS=4)
    assert verdict(lambda run: scatter(run, 6, turns=10, waits_after=waits_after)) == expected


def side_by_side(run, slip):
    """Two streams scatter into their own elements. The host never waits. The last write may slip."""
    x, random = zeros(run), np.random.default_rng(0)
    shares = random.permutation(np.arange(4, N - 2)).reshape(2, -1)
    for turn in range(60):
        for stream, share in enumerate(shares):
            once = [2] * (turn == 59 and slip if stream else turn == 0)
            write(run, x, [stream, *random.choice(share, 9), *once, N - 1 - stream], stream=1 + stream)


def test_each_turn_is_measured_once_and_not_for_each_pair(verdict, lower):
    lower("races.finder", FIRST_BYTES=0, MEASURED_TIMES=2)
    assert (verdict(side_by_side, False), verdict(side_by_side, True)) == ("passed", "failed")
    lower("races.turns", MAX_TURNS=4)
    assert (verdict(side_by_side, False), verdict(side_by_side, True)) == ("passed", "inconclusive")


def test_turns_are_measured_one_by_one_if_their_union_has_no_room(verdict, lower):
    lower("races.turns", MAX_UNION_BYTES=-1)
    assert (verdict(scatter, 6), verdict(scatter, 7)) == ("failed", "passed")


def behind_a_crowd(run, count, collides=True):
    """Only the first of many strided writes meets the other stream's."""
    x = zeros(run, 4 * N)
    for turn in range(count):
        write(run, x, [2 * turn, 4 * N - 2])
    write(run, x, [1 - collides, 4 * N - 1], stream=2)


@pytest.mark.parametrize(
    ("count", "module", "bounds"),
    [(40, "finder", {"FIRST_COMPARISONS": -(1 << 20)}), (300, "pending", {"HEAD_START": -(1 << 20)})],
)
def test_a_crowd_of_ranges_hides_no_race(verdict, lower, count, module, bounds):
    assert (verdict(behind_a_crowd, count), verdict(behind_a_crowd, count, False)) == ("failed", "passed")
    lower(f"races.{module}", **bounds)
    assert verdict(behind_a_crowd, count) == "inconclusive"


def test_a_crowd_that_is_in_order_costs_nothing(verdict, lower):
    lower("races.pending", HEAD_START=-(1 << 20))

    def program(run):
        """A front spreads, so that no two writes have the same range."""
        x, y = zeros(run, 2 * N), zeros(run)
        for turn in range(300):
            write(run, x, slice(N + turn))
            sync(run, "hipEventRecord", 1, event=1)
            sync(run, "hipStreamWaitEvent", 2, event=1)
            write(run, y)
            read(run, x)
            sync(run, "hipEventRecord", 2, event=2)
            sync(run, "hipStreamWaitEvent", 1, event=2)
        run.sync()
        read(run, y)

    assert verdict(program) == "passed"


def test_a_write_to_a_large_array_does_not_hide_the_one_before_it(verdict):
    def program(run):
        x = zeros(run, 1 << 21)
        for start in (0, N, 2 * N):
            write(run, x, slice(start, start + N))
        run.download(x, N, call="hipMemcpyAsync", stream=2)

    assert verdict(program) == "failed"


def slices(run, last):
    """Two streams fill alternate elements. A third may then read the first, with or without a wait."""
    x = zeros(run)
    for index in range(40):
        run.upload(ONE, x + index, call="hipMemcpyAsync", stream=1 + index % 2)
    if last == "waits":
        sync(run, "hipEventRecord", 1, event=1)
        sync(run, "hipStreamWaitEvent", 3, event=1)
    run.download(x + (100 if last == "elsewhere" else 0), 1, call="hipMemcpyAsync", stream=3)
    write(run, zeros(run))


@pytest.mark.parametrize(
    ("last", "expected"), [("races", "inconclusive"), ("waits", "passed"), ("elsewhere", "passed")]
)
def test_a_forgotten_range_matters_only_to_an_unordered_op_there(verdict, lower, last, expected):
    lower("races.pending", MAX_RANGES=8)
    assert verdict(slices, last) == expected


def test_a_diff_says_so_too(make, lower):
    lower("races.pending", MAX_RANGES=8)
    outcome = diff_files(make(slices, "races"), make(slices, "races"))
    assert outcome["verdict"] == "inconclusive"
    assert "a race may have gone unseen" in outcome.text


def test_slices_are_no_loss_beside_a_kernel_that_is_given_the_whole(verdict, lower):
    lower("races.pending", HEAD_START=-(1 << 20), MAX_RANGES=280)
    lower("races.finder", FIRST_COMPARISONS=-(1 << 20))

    def program(run):
        x = zeros(run)
        for index in range(300):
            run.upload(ONE, x + index, **ASYNCHRONOUSLY)
        read(run, x, threads=64)

    assert verdict(program) == "passed"


@pytest.mark.parametrize(("reader", "expected"), [(1000, "passed"), (1, "passed"), (999, "inconclusive")])
def test_more_streams_than_a_clock_holds(verdict, reader, expected):
    def program(run):
        x = zeros(run)
        for stream in range(1, 300):
            run.upload(ONE, x + stream, call="hipMemcpyAsync", stream=stream)
            sync(run, "hipEventRecord", stream, event=stream)
            sync(run, "hipStreamWaitEvent", 1000, event=stream)
        run.download(x + 1, 1, call="hipMemcpyAsync", stream=reader)
        write(run, zeros(run))

    assert verdict(program) == expected


def test_a_wait_for_a_forgotten_event(verdict, lower):
    lower("facts.clocks", REMEMBERED_EVENTS=4)

    def program(run):
        write(run, x := zeros(run))
        for event in range(1, 10):
            sync(run, "hipEventRecord", 1 if event == 2 else 3, event=event)
        sync(run, "hipStreamWaitEvent", 2, event=1)
        read(run, x)

    assert verdict(program) == "inconclusive"


def test_too_many_pairs_behind_a_wait_for_a_value(verdict, lower):
    lower("races.finder", MAX_SURE_UNDECIDED=0)

    def program(run):
        x, flag = zeros(run), zeros(run, 1)
        write(run, x)
        sync(run, "hipStreamWaitValue32", 2, address=flag.address, value=1)
        read(run, x)

    assert verdict(program) == "inconclusive"
