"""Each node of a graph is recorded, on every replay."""

import json
import signal
import struct

import pytest
import rig

from hiptrace.model.ops import Gap, OpKind

pytestmark = pytest.mark.every_runtime


@pytest.fixture
def scenario(runtime, trace):
    return lambda name, **options: trace(runtime.build("calls/graphs"), name, **options)


def amount(op):
    return struct.unpack_from("i", op.args, 8)[0]


@pytest.mark.parametrize(
    ("name", "amounts"),
    [
        ("captured", [1, 10, 1, 10]),
        ("updated", [1, 10]),
        ("node_changed", [1, 10, 10]),
        ("node_disabled", [1, 10, 10]),
        ("child", [1, 10, 100, 1000]),
        ("host_node", [1, 10, 1, 10]),
        ("forked", [1, 10, 100]),
    ],
)
def test_each_node_has_its_values(runtime, scenario, name, amounts):
    if name == "node_disabled" and runtime.major < 6:
        pytest.skip("HIP 5.2.3 cannot disable a node")
    recording = scenario(name)
    assert int(recording.stdout) == sum(amounts)
    assert [amount(op) for op in recording.launches] == amounts
    assert recording.gaps == []
    for done, op in enumerate(recording.launches):
        assert recording.before(op) == [sum(amounts[:done])] * 64
        assert recording.after(op) == [sum(amounts[: done + 1])] * 64


def test_a_graph_built_by_hand_runs_in_the_order_of_its_edges(scenario):
    recording = scenario("by_hand")
    nodes = [op for op in recording.ops if op.site.call == "hipGraphLaunch" and op.operands]
    assert [op.site.kind for op in nodes] == [OpKind.MEMSET, OpKind.LAUNCH, OpKind.LAUNCH, OpKind.COPY] * 2
    results = [recording.after(op, "arg0" if op.site.kernel else "dst")[0] for op in nodes]
    assert results == [0, 1, 11, 11] * 2
    assert recording.stdout == "11\n"


@pytest.fixture
def queued(runtime, scenario):
    kernel = runtime.digest_env
    return lambda name, **env: scenario(name, options=["--capture", "digests"], env=kernel | env)


def test_branches_that_wait_for_each_other_do_not_deadlock(scenario, queued):
    waited, not_waited = scenario("branches_that_meet", options=["--wait", 1]), queued("branches_that_meet")
    assert waited.stdout == not_waited.stdout == "2\n"
    assert [op.gaps for op in waited.launches] == [Gap.NOT_WAITED] * 2
    assert not_waited.gaps == []


def rows(recording):
    return [
        (op.site.kind, op.gaps, op.detail, [(o.path, o.size, o.before, o.after) for o in op.operands])
        for op in recording.ops
        if op.site.call == "hipGraphLaunch"
    ]


CHAINS = "by_hand node_disabled child host_node many_operands short_lived updated_before_launch"


@pytest.mark.parametrize("name", CHAINS.split())
def test_under_digests_a_graph_stays_a_graph_and_gives_the_same_rows(runtime, scenario, queued, name):
    if runtime.major < 6:
        pytest.skip("HIP 5.2.3 cannot add edges to a clone")
    whole, alone = queued(name, AMD_LOG_LEVEL="3"), scenario(name, env={"CPU_HSA_GARBAGE": "0"})
    assert (whole.stdout, whole.gaps, whole.process.info.notes) == (alone.stdout, [], [])
    assert rows(whole) == rows(alone)
    # The runtime's own log shows that no node ran as a plain launch.
    untraced = rig.run(runtime.build("calls/graphs"), name, env=runtime.env | {"AMD_LOG_LEVEL": "3"})
    for call in ("hipGraphLaunch: Returned", "hipLaunchKernel: Returned"):
        assert whole.stderr.count(call) == untraced.stderr.count(call)
    assert "hipGraphLaunch: Returned" in untraced.stderr


@pytest.mark.parametrize(("name", "launches"), [("narrow_tangle", 3 * 18), ("forked", 3)])
def test_graphs_with_branches_stay_graphs_where_the_runtime_allows(runtime, queued, name, launches):
    recording = queued(name)  # The program checks its own results.
    assert (len(recording.launches), recording.gaps) == (launches, [])
    assert all(o.before and o.after for op in recording.launches for o in op.operands)
    least_release = 6 if name == "forked" else 7  # That one's fork is a chain in the end.
    assert bool(recording.process.info.notes) == (runtime.major < least_release)


def test_a_node_that_crashes_is_left_in_flight(runtime, scenario):
    recording = scenario("crash", options=["--capture", "digests"], env=runtime.digest_env, status=-11)
    assert [amount(op) for op in recording.launches][:2] == [1, 10]
    assert recording.launches[1].gaps & Gap.IN_FLIGHT


def test_a_graph_lets_go_of_its_user_objects_after_the_recording_has_ended(runtime, tmp_path):
    if runtime.major < 6:
        pytest.skip("HIP 5.2.3 has no user objects")
    env, recording = runtime.env | runtime.digest_env, rig.Recording(tmp_path / "run.hiptrace")
    with rig.started(runtime.build("calls/graphs"), "user_object", env=env) as process:
        assert process.stdout.readline() == "paused\n"
        command = [rig.HIPTRACE, "attach", process.pid, "-o", recording.path, "--capture", "digests"]
        with rig.started(*command, env=env) as tracer:
            assert "attached" in tracer.stderr.readline()
            print(file=process.stdin, flush=True)
            assert process.stdout.readline() == "paused\n"
            tracer.send_signal(signal.SIGINT)
            assert tracer.wait(60) == 0
        assert (process.communicate("\n", timeout=60)[0], process.returncode) == ("1\n", 0)
    assert (len(recording.launches), recording.gaps) == (1, [])
    assert "graphs ran node by node" not in recording.process.info.notes


def test_the_tracers_streams_stay_out_of_the_programs_hardware_queues(runtime, queued):
    if runtime.major >= 7:
        pytest.skip("the graph runs in the runtime's own streams, and would hang there untraced too")
    assert queued("branches_that_meet", GPU_MAX_HW_QUEUES="1").stdout == "2\n"


def test_every_edge_of_a_wide_graph_is_kept(scenario, queued):
    for recording in (scenario("tangle"), queued("tangle")):  # The program checks its own results.
        assert (len(recording.launches), recording.gaps) == (3 * 55, [])
        assert {json.loads(op.detail)["branch"] for op in recording.launches} == set(range(16))
        assert len({op.site.stream for op in recording.launches}) == 1
        assert "graphs ran node by node" in recording.process.info.notes


@pytest.mark.parametrize(("name", "result"), [("by_hand", "11\n"), ("tangle", "0\n")])
def test_in_the_per_thread_stream(queued, name, result):
    recording = queued(name, PER_THREAD="1")
    assert (recording.stdout, recording.gaps) == (result, [])


def test_digests_blame_a_branch_but_not_the_timing_of_others(queued, hiptrace):
    good, again, bad = (queued("side_by_side", AMOUNT=amount) for amount in ("10", "10", "11"))
    assert good.stdout == "333\n"
    hiptrace("diff", good.path, again.path, status=0)
    verdict = hiptrace("diff", good.path, bad.path, "--json", status=1).json
    assert [amount(bad.launches[origin["launch_b"] - 1]) for origin in verdict["origins"]] == [11]


def test_the_run_says_when_it_changed_how_a_graph_ran(scenario):
    assert any("graph" in note for note in scenario("captured").process.info.notes)


@pytest.mark.parametrize("level", ["values", "digests", "calls"])
def test_real_launches_leave_an_open_capture_valid(scenario, level):
    recording = scenario("launch_during_capture", options=["--capture", level])
    assert recording.stdout == "11\n"
    assert [amount(op) for op in recording.launches] == [7, 7, 1, 10]
    if level == "values":
        for op, expected in zip(recording.launches, [7, 14, 1, 11], strict=True):
            assert (op.gaps == Gap.CAPTURE_OPEN and amount(op) == 7) or recording.after(op)[0] == expected
