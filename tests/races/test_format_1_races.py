"""The host's writes in runs of format 1, which have no `rewritten`, and in slices of them."""

import pytest
import rig
from diffing import diff_files
from small_ops import ASYNCHRONOUSLY, NONE, N, read, sync, write, zeros

from hiptrace.compare.races.finder import find_races
from hiptrace.compare.races.records import Doubt
from hiptrace.compare.rules import Rules
from hiptrace.store.reader import Run

WARNING = [Doubt.OLD_FORMAT]


@pytest.fixture
def old(make):
    def old(program, *arguments, **options):
        path = make(program, *arguments, **options)
        rig.execute(path, "PRAGMA user_version = 1")
        return path

    return old


def doubts_in(path):
    with Run(path) as run:
        return [race.doubt for race in find_races(run, Rules()).races]


def staging(run, between=lambda run: None, *, waited=True):
    run.process.waited = waited
    pinned, x = run.allocate(N, kind="pinned"), zeros(run)
    for batch in range(2):
        pinned.values[:] = batch
        run.copy(x, pinned, **ASYNCHRONOUSLY)
        write(run, x)
        between(run)
    run.sync()


def wait(run):
    sync(run, "hipStreamSynchronize", 1)


@pytest.mark.parametrize("sliced", [False, True])
def test_a_refill_without_a_wait_is_a_warning(old, hiptrace, tmp_path, sliced):
    good, bad = old(staging, wait), old(staging)
    if sliced:
        hiptrace("export", bad, "--launches", "1:", "-o", bad := tmp_path / "part.hiptrace", status=0)
    outcome = diff_files(good, bad)
    assert (outcome["verdict"], outcome["races"]) == ("same", [])
    assert [(race["kind"], race["runs"]) for race in outcome["possible_races"]] == [("host write", "B")]
    assert "perhaps a race: the host changes memory that hipMemcpyAsync" in outcome.text


@pytest.mark.parametrize(
    ("between", "expected"),
    [
        (wait, NONE),
        (
            lambda run: (sync(run, "hipEventRecord", 1, event=1), sync(run, "hipEventSynchronize", event=1)),
            NONE,
        ),
        (lambda run: sync(run, "hipLaunchHostFunc", 1), NONE),
        (lambda run: sync(run, "hipStreamSynchronize", 2), WARNING),
    ],
)
def test_only_a_wait_for_the_op_clears_a_refill(old, between, expected):
    assert doubts_in(old(staging, between)) == expected


def test_format_2_is_judged_by_its_own_record(make):
    assert doubts_in(make(staging)) == NONE


@pytest.mark.parametrize(("waited", "expected"), [(True, WARNING), (False, NONE)])
def test_digests_count_only_if_the_recording_waited(old, waited, expected):
    assert doubts_in(old(lambda run: staging(run, waited=waited), capture="digests")) == expected


@pytest.mark.parametrize(("by_host", "expected"), [(True, WARNING), (False, NONE)])
def test_only_outside_tells_the_host_from_an_op_that_wrote_the_same_allocation(old, by_host, expected):
    def program(run):
        pinned, x = run.allocate(2 * N, kind="pinned"), zeros(run)
        run.copy(x, pinned, 4 * N, **ASYNCHRONOUSLY)
        run.copy(pinned + (N if by_host else 1), x, **ASYNCHRONOUSLY)
        if by_host:
            pinned.values[:N] = 1
        run.copy(x, pinned, 4 * N, **ASYNCHRONOUSLY)

    path = old(program)
    if by_host:
        first = "SELECT before FROM operands WHERE path = 'src' AND allocation ORDER BY op LIMIT 1"
        last = "SELECT max(op) FROM operands"
        rig.execute(path, f"UPDATE operands SET outside = ({first}) WHERE path = 'src' AND op = ({last})")
    assert doubts_in(path) == expected


@pytest.mark.parametrize(("part", "expected"), [(slice(None), WARNING), (slice(N // 2, None), NONE)])
def test_the_host_may_fill_the_half_that_a_kernel_need_not_use(old, part, expected):
    def program(run):
        pinned = run.allocate(N, kind="pinned")
        for batch in range(2):
            pinned.values[:] = 0
            pinned.values[part] = batch
            read(run, pinned, threads=N // 2)

    assert doubts_in(old(program)) == expected


def test_a_wait_for_one_of_two_readers_is_not_enough(old):
    def program(run):
        pinned, x, y = run.allocate(N, kind="pinned"), zeros(run), zeros(run)
        run.copy(y, pinned, call="hipMemcpyAsync", stream=2)
        run.copy(x, pinned, **ASYNCHRONOUSLY)
        wait(run)
        pinned.values[:] = 1
        run.copy(x, pinned, **ASYNCHRONOUSLY)

    assert doubts_in(old(program)) == WARNING


def test_a_slice_proves_no_more_than_its_run(old, hiptrace, tmp_path):
    def program(run):
        write(run, x := zeros(run))
        read(run, x)

    hiptrace("export", old(program), "--launches", "1:", "-o", "part", status=0)
    assert doubts_in(tmp_path / "part") == WARNING
