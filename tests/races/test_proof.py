"""What proves a race, what only suggests one, and what a verdict makes of each."""

from itertools import count

import numpy as np
import pytest
from diffing import diff_files
from synthetic import SyntheticRun

from hiptrace.compare.config import load_rules
from hiptrace.compare.races.finder import find_races
from hiptrace.compare.races.records import Doubt
from hiptrace.model.kernels import Code
from hiptrace.model.ops import Frame, OpKind
from hiptrace.model.scopes import Scope
from hiptrace.model.tensors import Use
from hiptrace.store.reader import Run

N = 1024
PLAIN = Code(atomics=False, polls=False)
PROVEN, NONE = [None], []
ASYNCHRONOUSLY = {"call": "hipMemcpyAsync", "stream": 1}


@pytest.fixture
def make(tmp_path):
    numbers = count(1)

    def make(program, *arguments, **options):
        with SyntheticRun(tmp_path / f"{next(numbers)}.hiptrace", **options) as run:
            run.process.platform = "cuda"  # Whose asynchronous uploads are no waits.
            program(run, *arguments)
        return run.path

    return make


@pytest.fixture
def doubts(make):
    """For each race of a program, why it is not proven."""

    def doubts(program, *, ignore=(), **options):
        with Run(make(program, **options)) as run:
            return [race.doubt for race in find_races(run, load_rules(ignore=ignore))]

    return doubts


def zeros(run, size=N):
    return run.upload(np.zeros(size, np.float32))


def shape(threads):
    return {"grid": (max(threads // 64, 1), 1, 1), "block": (64, 1, 1)}


def write(run, x, part=slice(None), *, stream=1, name="write", code=PLAIN, by=1):
    with run.launch(f"{name}(float*)", x, stream=stream, code=code, **shape(N)):
        x.values[part] += by


def read(run, x, *, threads=N, const="const", stream=2, code=PLAIN, error=0):
    out = run.allocate(N, kind="tensor")
    with run.launch(f"read(float*, float {const}*)", out, x, stream=stream, code=code, **shape(threads)):
        out.values[:] = x.values.sum() * (1 + error)
    return out


def sync(run, call, stream=0, **detail):
    run.op(OpKind.SYNC, call, stream=stream, detail=detail or None)


@pytest.mark.parametrize(
    ("part", "threads", "expected"),
    [
        (slice(None), 64, PROVEN),
        (slice(1, None), 64, PROVEN),  # As when the first element is 0 again.
        (slice(1, -1), 2 * N, PROVEN),
        (slice(32, -32), 64, [Doubt.EXTENT]),  # The reader may pack the two halos.
        (slice(N // 2, None), N // 2, NONE),  # It may be told to read the other half.
        (slice(N // 2, None), N, PROVEN),
        (slice(0, 32), N, NONE),  # A halo, which a stencil on the interior leaves out.
        (slice(None, None, 2), N // 2, [Doubt.EXTENT]),  # Red and black.
        (slice(None, None, 8), N, PROVEN),  # As when a clamp changes few.
        (slice(0, N // 4), 64, [Doubt.EXTENT]),  # The buffer may be longer than its data.
    ],
)
def test_how_much_of_a_const_array_must_be_written(doubts, part, threads, expected):
    def program(run):
        x = zeros(run)
        write(run, x, part)
        read(run, x, threads=threads)

    assert doubts(program) == expected


@pytest.mark.parametrize(("start", "expected"), [(0, PROVEN), (780, NONE)])
def test_a_count_that_fits_the_grid_is_the_length(doubts, start, expected):
    def program(run):
        x, out = zeros(run), zeros(run)
        run.upload(np.ones(780 if start == 0 else N - start, np.float32), x + start, **ASYNCHRONOUSLY)
        with run.launch(
            "read(float*, float const*, int)", out, x, 780, stream=2, block=(256, 1, 1), grid=(4, 1, 1)
        ):
            out.values[:780] = 1

    assert doubts(program) == expected


@pytest.mark.parametrize(("rows", "expected"), [(slice(256, 768), [Doubt.EXTENT]), (slice(None), PROVEN)])
def test_threads_that_wrote_nothing_may_have_read_nothing(doubts, rows, expected):
    def program(run):
        x, out = zeros(run), zeros(run)
        run.upload(np.ones(256, np.float32), x, **ASYNCHRONOUSLY)
        with run.launch("stencil(float*, float const*)", out, x, stream=2, **shape(N)):
            out.values[rows] = 1

    assert doubts(program) == expected


@pytest.mark.parametrize(("turns", "expected"), [((1, 0), {Doubt.EXTENT}), ((0, 1, 2), {None})])
def test_a_switch_may_choose_between_two_inputs(doubts, turns, expected):
    def program(run):
        x, y, out = zeros(run), zeros(run), zeros(run)
        write(run, x)
        for turn in turns:
            with run.launch("pick(float*, float const*, float const*, int)", out, x, y, turn, stream=2):
                pass

    assert set(doubts(program)) == expected


@pytest.mark.parametrize(("size", "expected"), [(1, [Doubt.POLLING]), (N, PROVEN)])
def test_the_host_may_poll_a_small_download(doubts, size, expected):
    def program(run):
        x, flag, landing = zeros(run), zeros(run, size), run.allocate(size, kind="pinned")
        write(run, x)
        run.copy(landing, flag, **ASYNCHRONOUSLY)
        read(run, x)

    assert doubts(program) == expected


def test_an_array_in_a_pool_ends_where_the_next_begins(doubts):
    def program(run, written):
        pool = zeros(run, 3 * N)
        read(run, pool + 2 * N, stream=1)
        write(run, pool + written, slice(N))
        read(run, pool)
        read(run, pool + N, stream=1)

    assert doubts(lambda run: program(run, 0)) == PROVEN
    assert doubts(lambda run: program(run, N)) == NONE


@pytest.mark.parametrize(
    ("const", "capture", "expected"),
    [("const", "digests", PROVEN), ("", "digests", [Doubt.EXTENT]), ("", "values", [Doubt.EXTENT])],
)
def test_only_const_declares_a_read(doubts, const, capture, expected):
    def program(run):
        write(run, x := zeros(run))
        read(run, x, const=const)

    assert doubts(program, capture=capture) == expected


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [(True, True, NONE), (True, False, PROVEN), (True, None, [Doubt.ATOMICS]), (None, False, PROVEN)],
)
def test_both_writers_must_have_atomics(doubts, first, second, expected):
    def program(run):
        x = zeros(run)
        write(run, x, code=Code(atomics=first))
        write(run, x, stream=2, name="other", code=Code(atomics=second))

    assert doubts(program) == expected


def test_interleaved_writes_do_not_meet(doubts):
    def program(run):
        x = zeros(run)
        write(run, x, slice(0, None, 2))
        write(run, x, slice(1, None, 2), stream=2)

    assert doubts(program) == NONE


@pytest.mark.parametrize(("polls", "expected"), [(True, {Doubt.POLLING}), (False, {None})])
def test_a_kernel_may_wait_for_a_flag_on_behalf_of_its_stream(doubts, polls, expected):
    def program(run):
        x, flag = zeros(run), zeros(run, 1)
        write(run, x)
        write(run, flag, name="post")
        read(run, flag, threads=1, code=Code(atomics=False, polls=polls))
        read(run, x)

    assert set(doubts(program)) == expected


@pytest.mark.parametrize(("column", "expected"), [(15, PROVEN), (16, NONE)])
@pytest.mark.parametrize("capture", ["values", "digests"])
def test_columns_of_a_tensor(doubts, column, expected, capture):
    def program(run):
        grid = run.allocate(N, kind="tensor")
        for stream, start in ((1, 0), (2, column)):
            half = (grid + start).tensor((32, 16), strides=(32, 1), use=Use.IN_PLACE)
            with (
                run.within(Scope(("aten::fill_",))),
                run.launch("fill", (half, 1), stream=stream, code=PLAIN),
            ):
                grid.values.reshape(32, 32)[:, start : start + 16] = 1

    assert doubts(program, capture=capture) == expected


@pytest.mark.parametrize(("function", "expected"), [("replay", PROVEN), ("capture_begin", NONE)])
def test_pytorch_resets_its_generator_before_a_capture(doubts, function, expected):
    def program(run):
        seed = run.allocate(2, kind="tensor").tensor(use=Use.IN_PLACE)
        for stream, caller in ((1, function), (2, "replay")):
            stack = [Frame(None, 0, caller, "torch/cuda/graphs.py", 1)]
            with run.within(Scope(("aten::fill_",))), run.launch("fill", seed, stream=stream, stack=stack):
                seed.values[:] = stream

    assert len(doubts(program)) == len(expected)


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


def test_one_of_two_buffers_is_not_taken_for_both(doubts):
    """Its reader has two threads for each element."""

    def program(run):
        both = zeros(run, 2 * N)
        read(run, both + N, threads=2 * N)
        read(run, both, threads=2 * N)
        sync(run, "hipEventRecord", 2, event=1)
        sync(run, "hipStreamWaitEvent", 1, event=1)
        read(run, both, threads=2 * N)
        write(run, both + N)

    assert doubts(program) == NONE


def test_a_sparse_write_does_not_hide_the_one_before_it(doubts):
    def program(run):
        write(run, x := zeros(run))
        write(run, x, slice(None, None, N - 1), name="edges")
        run.download(x + 100, 100, call="hipMemcpyAsync", stream=2)

    assert doubts(program) == PROVEN


def test_a_small_overlap_in_a_large_array(doubts):
    def program(run):
        x = zeros(run, 1 << 21)
        for stream, ends in ((1, [0, -1]), (2, [1, -2])):
            write(run, x, np.r_[ends, 50_000:50_010], stream=stream)

    assert doubts(program) == PROVEN


def test_large_arrays_that_change_apart_do_not_meet(doubts):
    def program(run):
        x = zeros(run, 1 << 21)
        write(run, x, slice(N))
        write(run, x, slice(N, 2 * N), stream=2)

    assert doubts(program) == NONE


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


def test_a_struct_among_the_arguments_may_hold_a_bound(doubts):
    def program(run):
        x, out = zeros(run), zeros(run, 1)
        bounds = {"name": "Range", "size": 8, "fields": [{"name": "low", "offset": 0, "type": INT}]}
        write(run, x, slice(N // 2, None))
        for stream in (1, 2):
            with run.launch("part", out, x, (0, 1), stream=stream, debug={1: FLOATS, 2: bounds}, **shape(N)):
                pass

    assert doubts(program) == NONE


INT = {"name": "int", "size": 4, "encoding": "signed"}
FLOATS = {"pointer": {"name": "float", "size": 4, "encoding": "float"}, "const": True}


def test_a_rule_leaves_out_a_race_that_is_meant(doubts):
    def program(run):
        write(run, x := zeros(run))
        read(run, x)

    assert doubts(program, ignore=["write:arg0"]) == NONE
    assert doubts(program, ignore=["read:arg0"]) == PROVEN


def racing(run, waits, fires=False, fault=False, const="const"):
    """Where the race fires, the reader's output is wrong though its digests agree.

    An unrelated kernel may be at fault.
    """
    x, other = zeros(run), zeros(run)
    write(run, other, name="unrelated", by=1 + fault)
    write(run, x)
    if waits:
        sync(run, "hipStreamSynchronize", 1)
    out = read(run, x, const=const, error=fires)
    run.sync()
    run.download(out)
    run.download(other)


@pytest.mark.parametrize(("waits", "runs"), [(True, "B"), (False, "AB")])
def test_a_race_that_fired_takes_the_blame_from_its_reader(make, waits, runs):
    outcome = diff_files(make(racing, waits, capture="digests"), make(racing, False, True, capture="digests"))
    assert (outcome["verdict"], outcome.blamed, outcome["suspects"]) == ("diverged", [], [])
    assert (outcome["first"]["kind"], outcome["first"]["name"]) == ("race", "write(float*)")
    assert [race["runs"] for race in outcome["races"]] == [runs]


def test_an_unproven_race_leaves_its_reader_a_suspect(make):
    a, b = (make(racing, not bad, bad, False, "", capture="digests") for bad in (False, True))
    outcome = diff_files(a, b)
    assert (outcome.blamed, outcome["first"]["reason"], outcome["races"]) == ([], "maybe_race", [])
    assert "perhaps a race" in outcome.text
    assert "--launches 2:3 " in outcome["next"][0]


@pytest.mark.parametrize("capture", ["values", "digests"])
def test_an_origin_that_the_race_does_not_explain_comes_first(make, capture):
    outcome = diff_files(
        make(racing, True, capture=capture), make(racing, False, False, True, capture=capture)
    )
    assert outcome.blamed == [("kernel", "unrelated", 1)]
    assert "read(float*, float const*) (launch 3) does not wait for write(float*) (launch 2)" in outcome.text


def test_digests_are_not_sure_of_a_reader_that_may_have_the_wrong_slot(make):
    def program(run, fires):
        ring, out = zeros(run, 4 * N), zeros(run)
        run.upload(np.ones(N, np.float32), ring + N, **ASYNCHRONOUSLY)
        with run.launch("take(float*, float const*, int)", out, ring, 1, stream=2):
            out.values[:] = 1 + fires
        run.download(out)

    outcome = diff_files(*(make(program, fires, capture="digests") for fires in (False, True)))
    assert (outcome.blamed, outcome["first"]["reason"], outcome["possible_races"]) == ([], "maybe_race", [])


def test_a_race_in_both_runs_prevents_same(make):
    outcome = diff_files(make(racing, False), make(racing, False))
    assert (outcome["verdict"], outcome["first"]) == ("inconclusive", None)
    assert outcome.text.startswith("INCONCLUSIVE: a race, in both runs: read")
    assert "cudaStreamWaitEvent" in outcome.text
