"""Which overlaps prove a race, and which only suggest one."""

import numpy as np
import pytest
from small_ops import ASYNCHRONOUSLY, NONE, PLAIN, PROVEN, N, read, shape, sync, write, zeros

from hiptrace.compare.races.records import Doubt
from hiptrace.model.kernels import Code
from hiptrace.model.ops import Frame
from hiptrace.model.scopes import Scope
from hiptrace.model.tensors import Use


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
