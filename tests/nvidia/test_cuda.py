"""CUDA programs, with cudart linked in statically."""

import itertools
import signal

import numpy as np
import pytest
import rig

from hiptrace.model.digest import digest_of
from hiptrace.model.ops import Gap, OpKind

ELEVENS = digest_of(np.full(64, 11, "i4").tobytes())
DIGESTS = ["--capture", "digests"]
SPLIT = "graphs ran node by node"
FEATURES = """virtual pooled managed registered pitched symbol managed_variable cooperative per_thread
    after_reset graph graph_by_hand graph_updated graph_with_clusters graph_with_branches"""
SYMBOLS = {"symbol": ["symbol stored"], "managed_variable": ["symbol shared_with_host"]}
GUILTY = {
    "one_bad_cell": "flux",
    "pointer_table": "integrate",
    "graph_replay": "accumulate",
    "mapped_result": "depth_map",
    "pool_overrun": "prepare",
    "missing_launch": "add_bias",
    "half_denormals": "convolve",
    "two_streams": "step",
    "bad_upload": "cuMemcpy",
}


@pytest.mark.parametrize("level", ["values", "digests"])
@pytest.mark.parametrize("scenario", FEATURES.split())
def test_everything_is_captured(runtime, trace, scenario, level):
    recording = trace(runtime.build("cuda/features"), scenario, options=["--capture", level])
    assert (recording.gaps, recording.run.problems) == ([], [])
    assert recording.process.info.waited == (level == "values")
    assert recording.operand(recording.of_kind(OpKind.COPY)[-1], "src").before == ELEVENS
    launch = recording.launches[-1]
    assert recording.changed(launch) == ["arg0", *SYMBOLS.get(scenario, [])]
    if level == "values":
        assert recording.after(launch)[:64] == [11] * 64


def graph_rows(recording):
    return [
        (op.name, op.gaps, op.detail, [(o.path, o.size, o.after) for o in op.operands])
        for op in recording.ops
        if op.site.call.startswith("cuGraphLaunch")
    ]


@pytest.mark.parametrize("scenario", [name for name in FEATURES.split() if "graph" in name])
def test_under_digests_a_graph_stays_a_graph_and_gives_the_same_rows(runtime, trace, scenario):
    whole, alone = (trace(runtime.build("cuda/features"), scenario, options=each) for each in (DIGESTS, []))
    assert [SPLIT in each.process.info.notes for each in (whole, alone)] == [False, True]
    assert graph_rows(whole) == graph_rows(alone) != []


def test_no_kernel_overtakes_the_digests_before_it(runtime, trace):
    recording = trace(runtime.build("cuda/features"), "graph_over_large_arrays", options=DIGESTS)
    assert (recording.gaps, SPLIT in recording.process.info.notes) == ([], False)
    filled = [digest_of(np.full(24 << 20, count, "i4").tobytes()) for count in range(21)]
    for step, op in enumerate(recording.launches[:20]):
        found = [(operand.before, operand.after) for operand in op.operands]
        assert found == [(filled[max(step - 1, 0)], filled[step + 1]), (filled[step], filled[step])]


def test_each_of_many_queued_launches_of_a_graph_has_its_own_digests(runtime, trace):
    recording = trace(runtime.build("cuda/features"), "graph_launched_often", options=DIGESTS)
    assert (recording.gaps, SPLIT in recording.process.info.notes) == ([], False)
    found = [(op.operands[0].before, op.operands[0].after) for op in recording.launches[:-1]]
    expected = [digest_of(np.full(64, count, "i4").tobytes()) for count in range(20001)]
    assert found == list(itertools.pairwise(expected))


@pytest.mark.parametrize("scenario", ["graph_that_allocates", "graph_past_a_lowered_limit"])
def test_a_graph_that_cannot_be_split_says_so(runtime, trace, scenario):
    recording = trace(runtime.build("cuda/features"), scenario)
    assert [op.gaps for op in recording.launches] == [Gap.WHOLE_GRAPH] * 2


def test_memory_that_a_graph_allocated_is_captured_afterwards(runtime, trace):
    recording = trace(runtime.build("cuda/features"), "graph_memory")
    assert recording.after(recording.launches[-1])[:64] == [11] * 64


def test_memory_lent_to_another_process(runtime, trace):
    (borrower,) = trace(runtime.build("cuda/features"), "lend").processes
    assert (borrower.gaps, borrower.after(borrower.launches[-1])[:64]) == ([], [11] * 64)


def test_the_doctor_finds_its_planted_fault(runtime, hiptrace):
    checks = hiptrace("doctor", "--json", env=runtime.env, status=0).json["checks"]
    steps = ["self-test", "kernels", "values", "digests", "graph", "replay"]
    assert [(check["check"], check["state"]) for check in checks[-6:]] == [(step, "ok") for step in steps]
    assert any(check["check"] == "GPUs" and "(sm_" in check["detail"] for check in checks)


@pytest.mark.parametrize("level", ["values", "digests"])
def test_attach(runtime, tmp_path, level):
    with rig.started(runtime.build("cuda/features"), "serve", env=runtime.env) as process:
        assert process.stdout.readline() == "0\n"
        for visit in (1, 2):
            recording = rig.Recording(tmp_path / f"run{visit}.hiptrace")
            command = [rig.HIPTRACE, "attach", process.pid, "-o", recording.path, "--capture", level]
            with rig.started(*command, env=runtime.env) as tracer:
                assert "attached" in tracer.stderr.readline()
                print(file=process.stdin, flush=True)
                assert process.stdout.readline() == f"{5 * visit}\n"
                tracer.send_signal(signal.SIGINT)
                assert tracer.wait(60) == 0
            expected = np.zeros(1 << 20, "i4")
            expected[:64] = 5 * visit
            assert (len(recording.launches), recording.gaps) == (5, [])
            assert recording.launches[-1].operands[0].after == digest_of(expected.tobytes())
        process.communicate(timeout=60)
        assert process.returncode == 0


@pytest.mark.parametrize("case", GUILTY)
@pytest.mark.parametrize("options", [[], DIGESTS], ids=["values", "digests"])
def test_a_planted_fault_is_found(runtime, record, hiptrace, case, options):
    good, again, bad = (
        record(*rig.case(runtime, case, variant), options=options) for variant in ("good", "good", "bad")
    )
    assert GUILTY[case] in hiptrace("diff", good, bad, "--json", status=1).json["first"]["name"]
    assert hiptrace("diff", good, again).returncode in ((0, 3) if options else (0,))


def test_streams_that_share_a_buffer_do_not_diverge_by_their_timing(runtime, record, hiptrace):
    a, b = (record(runtime.build("calls/overlap"), options=DIGESTS) for _ in "ab")
    hiptrace("diff", a, b, status=0)


def test_digests_show_a_race_that_waiting_hides(runtime, trace, hiptrace):
    good, bad = (
        trace(*rig.case(runtime, "pinned_race", variant), options=DIGESTS) for variant in ("good", "bad")
    )
    assert good.stdout != bad.stdout
    first = hiptrace("diff", good.path, bad.path, "--json", status=1).json["first"]
    assert (first["kind"], first["launch_b"], first["operand"]) == ("race", 2, "arg1")


@pytest.mark.parametrize("level", ["values", "digests"])
def test_kernels_that_wait_for_each_other_do_not_deadlock(runtime, trace, level):
    recording = trace(*rig.case(runtime, "mutual_wait"), options=["--capture", level, "--wait", 1])
    assert any(op.gaps & Gap.NOT_WAITED for op in recording.launches) == (level == "values")


def test_only_unseen_chunks_of_a_large_operand_are_stored(runtime, trace):
    recording = trace(runtime.build("workloads"), "huge_operand", 3)
    assert [operand.size for op in recording.launches for operand in op.operands] == [4 << 30] * 3
    assert (recording.gaps, recording.path.stat().st_size < 16 << 20) == ([], True)
