"""Forks, execs, scripts and crashes."""

import signal
import sys

import pytest
import rig

from hiptrace.model.ops import Gap
from hiptrace.model.runs import Ending, EndKind
from hiptrace.model.selectors import bare_name


@pytest.mark.parametrize(
    ("scenario", "status"),
    [("abort", -signal.SIGABRT), ("segfault", -signal.SIGSEGV), ("kill", -signal.SIGKILL), ("_exit", 5)],
)
@pytest.mark.every_runtime
def test_a_sudden_end_loses_no_op(runtime, trace, scenario, status):
    recording = trace(runtime.build("processes/lifecycle"), scenario, status=status)
    assert recording.first_outputs == [1, 2, 3]
    ending = Ending(EndKind.SIGNAL, -status) if status < 0 else Ending(EndKind.EXIT, status)
    assert recording.run.info.ending == recording.process.info.ending == ending
    assert recording.run.complete == (status > 0)


@pytest.mark.every_runtime
def test_the_launch_that_kills_the_process_is_kept_with_its_inputs(runtime, trace):
    recording = trace(runtime.build("processes/lifecycle"), "kernel_fault", status=-signal.SIGSEGV)
    last = recording.launches[-1]
    assert (last.launch, bare_name(last.name), last.gaps) == (4, "crash", Gap.IN_FLIGHT)
    assert (recording.before(last), recording.after(last)) == ([3] * 64, None)


@pytest.mark.parametrize(
    ("scenario", "expected"),
    [("fork_first", [[1, 2, 3]] * 3), ("fork_later", [[1, 2, 3] * 2]), ("exec", [[1, 2, 3]] * 2)],
)
@pytest.mark.every_runtime
def test_forks_and_execs_go_into_one_run(runtime, trace, scenario, expected):
    recording = trace(runtime.build("processes/lifecycle"), scenario)
    assert [view.first_outputs for view in recording.processes] == expected
    assert recording.run.problems == []


def test_a_shell_script_with_ranks_and_many_small_commands(runtime, tmp_path):
    script = """
        for i in $(seq 200); do /bin/true; done
        RANK=1 "$0" finish &
        (cd / && RANK=0 "$0" finish)
        wait
    """
    recording = rig.trace(runtime, tmp_path, "bash", "-c", script, runtime.build("processes/lifecycle"))
    assert [(view.process.info.rank, view.first_outputs) for view in recording.processes] == [
        (0, [1, 2, 3]),
        (1, [1, 2, 3]),
    ]
    assert len(recording.run.processes) == 2
    assert recording.run.complete


def test_a_child_that_crashes_makes_the_run_incomplete(runtime, tmp_path):
    recording = rig.trace(
        runtime, tmp_path, "sh", "-c", '"$0" abort; true', runtime.build("processes/lifecycle")
    )
    assert recording.first_outputs == [1, 2, 3]
    assert not recording.run.complete


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_python_workers_that_load_the_runtime_late(runtime, tmp_path, start_method):
    plugin = runtime.plugin
    recording = rig.trace(
        runtime, tmp_path, sys.executable, rig.PROGRAMS / "processes/workers.py", start_method, plugin
    )
    assert recording.stdout.split() == ["11", "11"]
    assert [(view.process.info.rank, view.first_outputs) for view in recording.processes] == [
        (0, [1, 11]),
        (1, [1, 11]),
    ]
    assert recording.run.complete
