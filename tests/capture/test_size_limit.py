"""A run that reaches --max-size goes on as one of digests, and every verb knows where."""

import functools
import shlex

import pytest
import rig
from diffing import diff_files

from hiptrace.agent.session.size_limit import SizeLimit
from hiptrace.compare.facts.concurrency import find_contested
from hiptrace.model.ops import Gap

EARLY, LATE = "4M", "8M"  # In about the second and the sixth round.
GIB = 1 << 30


@pytest.fixture(scope="module")
def outgrown(runtime, tmp_path_factory):
    folder, program = tmp_path_factory.mktemp("outgrown"), runtime.build("calls/outgrowing", "-g")

    @functools.cache
    def record(size, *words, options=(), status=0):
        options = [*options, *(["--max-size", size] if size else [])]
        env = runtime.digest_env
        return rig.trace(runtime, folder, program, *words, options=options, env=env, status=status)

    return record


def blamed(outcome):
    return [(op["name"].partition("(")[0], op["occurrence"]) for op in outcome["origins"]]


def test_it_goes_on_without_waiting_and_says_so(outgrown):
    """A tracer that waited for the gated kernel would give up on it, and leave a gap."""
    run = outgrown(EARLY, "gated")
    limit = run.process.queued_from
    first = run.process.launches_by(limit)
    assert 1 < first < 12
    assert {op.gaps for op in run.launches if op.number < limit} == {0}
    assert {op.gaps for op in run.launches if op.number >= limit} == {Gap.SIZE_LIMIT}
    assert all(operand.before and operand.after for op in run.launches for operand in op.operands)
    assert run.path.stat().st_size < 5 << 20
    assert run.stderr.count("warning") == 1
    assert f"at launch {first} the run reached 4 MiB (--max-size)" in run.stderr


@pytest.mark.parametrize("size", [LATE, None])
def test_runs_that_reach_it_at_different_launches_are_the_same(outgrown, size):
    outcome = diff_files(outgrown(EARLY).path, outgrown(size).path)
    assert outcome["verdict"] == "same"
    assert "past --max-size, which it reached at launch" in outcome["coverage"]["notes"][0]


@pytest.mark.parametrize("round", [1, 4, 10], ids=["before both", "between", "past both"])
def test_a_fault_is_named_wherever_it_lies(outgrown, round):
    good, bad = outgrown(EARLY).path, outgrown(LATE, f"bad{round}").path
    assert blamed(diff_files(good, bad)) == blamed(diff_files(bad, good)) == [("advance", round)]


def test_a_table_that_was_built_before_it_is_still_followed(outgrown):
    assert blamed(diff_files(outgrown(LATE).path, outgrown(EARLY, "behind10").path)) == [("scale_row", 10)]


def test_a_table_that_is_built_past_it_prevents_same(outgrown, hiptrace):
    good, bad = outgrown(EARLY, "table9").path, outgrown(EARLY, "table9", "behind10").path
    outcome = diff_files(good, bad)
    assert outcome["verdict"] == "inconclusive"
    assert "(scale_row)" in outcome["coverage"]["gaps"][0]
    assert "table of pointers" in hiptrace("check", good, status=3).stdout


def test_check_goes_on_by_sketches(outgrown, hiptrace):
    passed = hiptrace("check", outgrown(EARLY).path, status=0).stdout
    assert "37/37 launches" in passed
    assert "past --max-size" in passed
    first = hiptrace("check", outgrown(EARLY, "nan10").path, "--json", status=1).json["first"]
    assert (first["check"], first["name"].partition("(")[0], first["occurrence"]) == ("nan", "divide", 10)


def test_pinned_memory_that_is_on_loan_meanwhile_does_not_seem_rewritten(outgrown):
    assert not any("rewritten" in (op.detail or "") for op in outgrown(EARLY, "lent").ops)


def test_only_past_it_can_streams_contest_memory(outgrown):
    run = outgrown(LATE, "race1", "race10")
    fills = [op.number for op in run.launches if op.name.startswith("fill")]
    assert set().union(*find_contested(run.process, set()).by_allocation.values()) == set(fills[2:])


def test_a_crash_past_it_is_not_pinned_on_a_launch_until_the_next_commands_wait(runtime, outgrown, hiptrace):
    outcome = diff_files(outgrown(EARLY).path, outgrown(EARLY, "crash10", status=None).path)
    assert outcome["verdict"] == "diverged"
    assert "confirmed" not in [op["certainty"] for op in outcome["origins"]]
    *_, good, bad, diff = (shlex.split(command)[1:] for command in outcome["next"])
    for record in (good, bad):
        hiptrace(*record, env=runtime.env)
    assert blamed(hiptrace(*diff, "--json", status=1).json) == [("divide", 10)]


def test_replay_works_before_it_and_says_why_not_past_it(runtime, outgrown, hiptrace):
    hiptrace("replay", outgrown(LATE).path, 2, env=runtime.env, status=0)
    refused = hiptrace("replay", outgrown(LATE).path, 29, env=runtime.env)
    assert refused.returncode in (2, 3)
    assert "--max-size" in refused.stdout + refused.stderr


@pytest.mark.parametrize(("size_a", "size_b"), [(LATE, None), (None, LATE)], ids=["A", "B"])
def test_steering_ends_where_either_run_reaches_it(outgrown, size_a, size_b):
    good = outgrown(size_a)
    steered = outgrown(size_b, "bad1", "bad10", options=("--against", good.path))
    assert "--max-size" in steered.stderr
    outcome = diff_files(good.path, steered.path)
    assert blamed(outcome) == [("advance", 1), ("advance", 10)]
    assert any("--against replaced nothing from there on" in gap for gap in outcome["coverage"]["gaps"])


def test_short_processes_share_the_limit(runtime, trace):
    program = runtime.build("calls/outgrowing", "-g")
    run = trace(
        "sh", "-c", f"{program}; {program} bad1", options=["--max-size", EARLY], env=runtime.digest_env
    )
    assert run.path.stat().st_size < 5 << 20
    assert run.stderr.count("warning") == 1


@pytest.mark.parametrize(
    ("given", "ranks", "free", "limit"),
    [(None, 1, 900, 16), (None, 1, 20, 10), (None, 8, 900, 2), (40, 8, 20, 40)],
)
def test_the_limit(given, ranks, free, limit):
    size_limit = SizeLimit(given and given * GIB, ranks)
    size_limit.note(GIB, free * GIB)
    assert (size_limit.limit, size_limit.room) == (limit * GIB, (limit - 1) * GIB)


def test_only_busy_processes_divide_the_room(monkeypatch):
    limit = SizeLimit(12 * GIB, 1)
    for process in (1, 2, 3):
        limit.note_busy(process)
    assert (limit.share_of(1), limit.share_of(4)) == (4 * GIB, 3 * GIB)
    monkeypatch.setattr("hiptrace.agent.session.size_limit._BUSY_SECONDS", 0)
    assert limit.share_of(1) == 12 * GIB


@pytest.mark.parametrize(
    ("size", "launch", "words"),
    [
        (1024, 0, "before its first launch the run reached 1 KiB"),
        (5_238_784, 1200, "at launch 1,200 the run reached 5 MiB"),
        (3 * GIB // 2, 1, "at launch 1 the run reached 1.5 GiB"),
    ],
)
def test_the_warning(size, launch, words):
    assert SizeLimit(size, 1).warning(launch).startswith(words)


@pytest.mark.parametrize(("ranks", "most"), [(8, 0.51), (1, 0.9)], ids=["ranks", "unrelated recordings"])
def test_eight_files_on_one_disk_leave_room(ranks, most):
    disk, limits = 20 * GIB, [SizeLimit(None, ranks) for _ in range(8)]
    for _ in range(1000):
        for each in limits:
            each.note(0, disk - sum(other.size for other in limits if other is not each))
            each.size += min(each.room, 8 << 20)
    assert 0.49 < sum(each.size for each in limits) / disk < most
