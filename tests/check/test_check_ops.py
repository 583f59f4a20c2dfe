"""Copies, memsets, const operands, failed calls, crashes and missing evidence."""

import signal

import numpy as np
import pytest
import rig
from checking import Checker, pick, summary

from hiptrace.model.ops import Gap, OpKind, Role
from hiptrace.model.runs import Ending, EndKind


@pytest.fixture
def check(tmp_path):
    return Checker(tmp_path)


def work(run, name="work(int*)", **options):
    out = run.allocate(16, np.int32)
    with run.launch(name, out, **options):
        out.values[:] = 1
    return out


def region(run, path, pointer, size):
    digest = run._keep(pointer.bytes[:size])
    if path == "src":
        return run._operand(path, Role.SOURCE, pointer, size, before=digest)
    return run._operand(path, Role.DESTINATION, pointer, size, after=digest)


@pytest.mark.parametrize("capture", ["values", "digests"])
def test_a_copy_that_goes_wrong(check, capture):
    with check.recording(capture=capture) as run:
        work(run)
        source = run.upload(np.zeros(600_000, np.uint8))
        run.copy(run.allocate(600_000, np.uint8), source, spoil=lambda data: data[400_000:400_003].fill(9))
    place = (400_000, 3) if capture == "values" else (None, None)
    assert pick(check()["first"], "kind check operand first_index count") == ("copy", "copy", "dst", *place)


@pytest.mark.parametrize("size", [24, 200_004])
@pytest.mark.parametrize("element", [1, 2, 4])
def test_a_memset_that_stops_short(check, size, element):
    for short, expected in [(0, None), (4, (size - 4, 4))]:
        with check.recording() as run:
            work(run)
            target = run.upload(np.zeros(size // element, f"i{element}"))
            target.values[: (size - short) // element] = -2
            detail = {"size": size, "value": -2, "element": element}
            run.op(OpKind.MEMSET, "hipMemsetD32", [region(run, "dst", target, size)], detail=detail)
        first = check()["first"]
        assert (first and pick(first, "first_index count")) == expected


@pytest.mark.parametrize("kind", [OpKind.COPY, OpKind.MEMSET])
def test_rows_are_checked_without_their_padding(check, kind):
    detail = {"width": 10, "height": 3, "depth": 2, "value": 7, "element": 1}
    detail |= {"dst_pitch": 16, "dst_slice": 64, "src_pitch": 32, "src_slice": 96}
    for wrong, expected in [(0, None), (1, 64 + 16 + 9)]:
        with check.recording() as run:
            work(run)
            source, target = run.upload(np.zeros(192, np.uint8)), run.allocate(128, np.uint8)
            rows = np.arange(60).reshape(2, 3, 10) if kind is OpKind.COPY else 7
            source.values.reshape(2, 3, 32)[:, :, :10] = target.values.reshape(2, 4, 16)[:, :3, :10] = rows
            target.values[89] += wrong
            operands = [region(run, "dst", target, 106), region(run, "src", source, 170)]
            run.op(kind, "hip3D", operands[: 1 + (kind is OpKind.COPY)], detail=detail)
        first = check()["first"]
        assert (first and first["first_index"]) == expected


def test_copying_back_what_nothing_wrote_is_a_warning(check):
    with check.recording() as run:
        run.download(work(run))
        run.download(run.allocate(8, old=True))
        run.download(run.allocate(8, kind="managed"))
        half = run.allocate(8)
        run.memset(half, size=16)
        run.download(half)
        run.download(half + 4)
    found = check()
    assert (summary(found), found["exit"]) == ([("warning", "unwritten", 1)], 0)
    assert pick(found["warnings"][0], "op repeats") == (run.ops, 0)


def test_a_write_through_const(check):
    with check.recording() as run:
        pool, name = run.upload(np.zeros(30, np.int32)), "add(int*, int const*)"
        for out, source in [(pool, pool), (pool + 10, pool), (pool, pool + 10)]:  # None of these is one.
            with run.launch(name, out, source):
                out.values[:10] += 1
        with run.launch(name, pool + 10, pool):
            pool.values[4:12] = 9
    assert summary(check()) == [("failure", "const", 4)]
    assert pick(check()["first"], "operand first_index count") == ("arg1", 4, 6)


@pytest.mark.parametrize(
    ("call", "error", "severity"),
    [
        ("hipMalloc", "hipErrorOutOfMemory", "failure"),
        ("hipModuleLoad", "hipErrorFileNotFound", "failure"),
        ("cuMemFree_v2", "CUDA_ERROR_INVALID_VALUE", "failure"),
        ("hipModuleGetFunction", "hipErrorNotFound", "warning"),
        ("hipStreamQuery", "hipErrorNotReady", "warning"),
        ("cuEventQuery", "CUDA_ERROR_NOT_READY", "warning"),
    ],
)
def test_failed_calls(check, call, error, severity):
    with check.recording() as run:
        work(run)
        run.op(OpKind.CALL, call, status=2, detail={"error": error})
    assert summary(check()) == [(severity, "call", 1)]
    assert f"{call} failed with {error}" in check()["text"]


@pytest.mark.parametrize(
    ("number", "expected"), [(signal.SIGSEGV, ("failure", 1)), (signal.SIGKILL, ("warning", 3))]
)
def test_the_launch_in_flight(check, number, expected):
    with check.recording(ending=Ending(EndKind.SIGNAL, number)) as run:
        work(run)
        work(run, gaps=Gap.IN_FLIGHT, status=None)
    assert (summary(check()), check()["exit"]) == ([(expected[0], "crash", 2)], expected[1])
    assert f"in flight when the process was killed by {number.name}" in check()["text"]


def test_a_crash_leads_with_the_ops_that_waited_for_no_other(check):
    flying = {"gaps": Gap.IN_FLIGHT, "status": None}
    with check.recording(capture="digests", ending=Ending(EndKind.SIGNAL, signal.SIGSEGV)) as run:
        out = work(run, stream=1)
        for _ in range(100):
            for stream in (1, 2):
                with run.launch(f"in{stream}(int*)", out, stream=stream, **flying):
                    pass
            run.op(OpKind.SYNC, "hipEventRecord", stream=2, detail={"event": 1}, **flying)
            run.op(OpKind.SYNC, "hipStreamWaitEvent", stream=3, detail={"event": 1}, **flying)
            with run.launch("behind(int*)", out, stream=3, **flying):
                pass
    found = check()
    crash = next(each for each in found["failures"] if each["check"] == "crash")
    assert ([each["launch"] for each in crash["suspects"]], crash["suspect_count"]) == ([2, 3], 300)
    assert found["text"].startswith("FAILED by a crash: any of 300 ops may be at fault")
    assert found["text"].endswith("hiptrace record --capture values -- ./app")


def test_a_crash_is_not_laid_to_the_last_of_the_launches_that_nothing_waited_for(check):
    with check.recording(capture="calls", ending=Ending(EndKind.SIGNAL, signal.SIGSEGV)) as run:
        work(run)
        run.sync()
        for _ in range(3):
            work(run)
    assert pick(check()["first"], "launch_a suspect_count") == (2, 3)


@pytest.mark.parametrize(
    ("kind", "streams", "severity"),
    [("device", [1], "failure"), ("device", [1, 2], "warning"), ("managed", [1], "warning")],
)
def test_a_write_through_const_under_digests(check, kind, streams, severity):
    with check.recording(capture="digests") as run:
        source = run.allocate(8, np.int32, kind=kind)
        for stream in streams:
            work(run, stream=stream)
        with run.launch("meddle(int const*)", source, stream=1):
            source.values[0] += 1
    assert summary(check()) == [(severity, "const", len(streams) + 1)]


def test_a_fault_that_the_program_survives(check):
    with check.recording() as run:
        work(run)
        for name in ("stray(int*)", "later(int*)"):
            work(run, name, gaps=Gap.UNREADABLE, detail={"fault": "hipErrorIllegalAddress"})
    assert (summary(check()), check()["first"]["error"]) == (
        [("failure", "crash", 2)],
        "hipErrorIllegalAddress",
    )


@pytest.mark.parametrize("finished", [False, True])
def test_a_crash_when_tracing_did_not_wait(check, finished):
    with check.recording(capture="digests", ending=Ending(EndKind.SIGNAL, signal.SIGABRT)) as run:
        work(run)
        run.sync(gaps=0 if finished else Gap.IN_FLIGHT)
    assert summary(check()) == [("warning" if finished else "failure", "crash", 1)]


@pytest.mark.parametrize(
    ("options", "gaps", "reason"),
    [
        ({"capture": "calls"}, 0, "has calls, not values"),
        ({"ending": Ending()}, 0, "cut off"),
        ({"first_launch": 9}, 0, "no launch in the selection"),
        ({}, Gap.UNDECODED, "1 op: arguments not decoded"),
        ({}, Gap.NOT_WAITED, "1 op: not finished"),
        ({}, None, "no launches"),
    ],
)
def test_missing_evidence_is_never_a_pass(check, options, gaps, reason):
    with check.recording(**options) as run:
        for each in [] if gaps is None else [0, gaps]:
            work(run, gaps=each)
    found = check()
    assert (found["verdict"], found["exit"], found["first"]) == ("inconclusive", 3, None)
    assert reason in found["text"]


def test_a_window_that_was_asked_for_is_complete(check):
    with check.recording(first_launch=2) as run:
        early = work(run)
        work(run)
        run.download(early)
    assert (summary(check()), check()["exit"], check()["coverage"]["checked"]) == ([], 0, 1)


def test_what_the_recording_may_have_missed_is_noted(check):
    with check.recording() as run:
        work(run)
        run.process.notes.append("the program made surfaces")
    assert "the program made surfaces" in check()["text"]


def test_the_command_line(check, hiptrace):
    with check.recording(rank=0) as run:
        work(run)
        run.new_process(rank=1)
        out = run.upload(np.ones(8, np.float32))
        with run.launch("evil\x1b[2J(float*)", out):
            out.values[2] = np.nan
    text = hiptrace("check", "run", status=1).stdout
    assert text.startswith("FAILED at launch 1 in process 1: evil\\x1b[2J(float*), its 1st launch\n")
    assert text.endswith("hiptrace show run 1 --process 1\n")
    document = hiptrace("check", "run", "--json", status=1).json
    assert pick(document["first"], "process occurrence launch_a launch_b first_index") == (1, 1, 1, 1, 2)


def test_damage_in_a_chunk_that_no_check_needs(check, hiptrace):
    with check.recording() as run:
        work(run)
        run.upload(np.arange(77, dtype=np.uint8))
    rig.execute(check.path, "UPDATE chunks SET data = zeroblob(77) WHERE length(data) = 77")
    assert "run.hiptrace is damaged" in hiptrace("check", "run", status=2).stderr


def test_processes_that_share_a_rank_are_numbered_as_show_numbers_them(check):
    with check.recording(rank=3) as run:
        work(run)
        run.new_process(rank=3)
        run.sync(status=1)
    assert check()["first"]["process"] == 1


def test_a_program_that_failed_is_mentioned(check):
    with check.recording(ending=Ending(EndKind.EXIT, 3)) as run:
        work(run)
    assert check()["coverage"]["notes"] == ["the program exited with status 3"]
