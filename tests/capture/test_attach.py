"""`hiptrace attach`, on processes that set everything up long before."""

import contextlib
import os
import signal
import sys

import pytest
import rig
from rig.service import attached, children_with, final_value, needs_ptrace, service, tell

from hiptrace.agent.inject.forks import ForkBarrier
from hiptrace.agent.inject.readiness import wait_for_thread_to_lend
from hiptrace.model.errors import HiptraceError
from hiptrace.model.ops import Gap
from hiptrace.model.runs import EndKind

pytestmark = needs_ptrace


@pytest.mark.every_runtime
def test_it_stops_after_the_launches_asked_for(runtime, tmp_path):
    recording = rig.Recording(tmp_path / "run.hiptrace")
    with service(runtime) as process:
        tell(process, "step 100 0")
        with attached(process, recording.path, "--launches", 5):
            tell(process, "step 8 0")
        tell(process, "step 1000 0")
        assert final_value(process) == 1108
    assert recording.first_outputs == [101, 102, 103, 104, 105]
    assert recording.launches[0].name == "void add<int>(int*, int)"
    block = recording.allocation(recording.launches[0], "arg0")
    assert (block.size, block.born) == (256, None)
    assert recording.run.info.attached
    assert recording.process.info.ending.kind is EndKind.DETACHED
    assert (recording.gaps, recording.run.problems) == ([], [])


@pytest.mark.parametrize("stop", ["ctrl-c", "duration", "exit"])
def test_other_ways_to_stop(runtime, tmp_path, stop):
    recording = rig.Recording(tmp_path / "run.hiptrace")
    options = ["--duration", 2] if stop == "duration" else []
    with service(runtime) as process:
        with attached(process, recording.path, *options, verb=("record", "--pid")) as tracer:
            tell(process, "step 3 0")
            if stop == "ctrl-c":
                tracer.send_signal(signal.SIGINT)
            if stop == "exit":
                assert final_value(process) == 3
        if stop != "exit":
            tell(process, "step 3 0")
            assert final_value(process) == 6
    assert recording.first_outputs == [1, 2, 3]
    assert recording.run.problems == []


def test_two_attached_runs_can_be_compared(runtime, tmp_path, hiptrace):
    for name, wrong in (("a", 0), ("b", 0), ("c", 4)):
        with service(runtime) as process, attached(process, tmp_path / name, "--launches", 6):
            tell(process, f"step 6 {wrong}")
    hiptrace("diff", "a", "b", status=0)
    assert hiptrace("diff", "a", "c", "--json", status=1).json["first"]["launch_b"] == 4


@pytest.mark.toolchain
@pytest.mark.parametrize("release", [*rig.RUNTIMES, rig.HIP10], ids=["hip5", "hip6", "hip7", "hip10"])
def test_a_kernel_whose_code_object_is_gone(release, tmp_path):
    runtime = rig.usable(release)
    recording = rig.Recording(tmp_path / "run.hiptrace")
    with service(runtime) as process:
        with attached(process, recording.path, "--launches", 1):
            tell(process, "forgotten")
        assert final_value(process) == 1
    (op,) = recording.launches
    assert (op.name, op.gaps, recording.after(op)) == ("forgotten", Gap.NO_CODE, [1] * 64)


@pytest.mark.timeout(600)
def test_fifty_rounds_under_load(runtime, tmp_path, hiptrace):
    with service(runtime) as process:
        tell(process, "load")
        for _ in range(50):
            hiptrace("attach", process.pid, "-o", "run", "--force", "--launches", 20, status=0)
            with rig.Recording(tmp_path / "run.hiptrace").run as run:
                assert (run.launches, run.problems, run.processes[0].gaps) == (20, [], [])
        assert final_value(process) == 0


def test_the_process_outlives_a_killed_tracer_and_can_be_attached_again(runtime, tmp_path, hiptrace):
    with service(runtime) as process:
        tell(process, "load")
        with rig.started(rig.HIPTRACE, "attach", process.pid, cwd=tmp_path) as tracer:
            while "attached" not in tracer.stderr.readline().lower():
                assert tracer.poll() is None
            assert "already" in hiptrace("attach", process.pid, "-o", "second", status=2).stderr
        tell(process, "churn 80")
        hiptrace("attach", process.pid, "-o", "again", "--launches", 5, status=0)
        assert final_value(process, warnings=1) == 0


def test_where_ptrace_is_forbidden_the_process_is_left_alone(runtime, tmp_path):
    confined = runtime.build_c("processes/no_tracing"), "seccomp"
    with service(runtime) as process:
        result = rig.run(*confined, rig.HIPTRACE, "attach", process.pid, cwd=tmp_path, status=2)
        assert "seccomp" in result.stderr
        tell(process, "step 2 0")
        assert final_value(process) == 2


def test_a_process_inside_dlopen_is_waited_for(runtime, tmp_path):
    library = runtime.build_c("calls/roctx", "-shared", "-fPIC", name="libreloaded.so")
    recording = rig.Recording(tmp_path / "run.hiptrace")
    with service(runtime) as process:
        tell(process, f"dlopen {library}", "loading")
        with attached(process, recording.path, "--launches", 2):
            assert process.stdout.readline() == "done\n"
            tell(process, "step 2 0")
        assert final_value(process) == 2
    assert recording.first_outputs == [1, 2]


def test_a_python_process_that_is_importing(runtime, tmp_path, hiptrace):
    plugin = runtime.plugin
    with rig.started(
        sys.executable, rig.PROGRAMS / "processes/importer.py", plugin, env=runtime.env
    ) as process:
        assert process.stdout.readline() == "importing\n"
        hiptrace("attach", process.pid, "-o", "run", "--launches", 3, status=0)
        assert process.communicate(timeout=60) == ("unharmed\n", "")
    first, *rest = rig.Recording(tmp_path / "run.hiptrace").first_outputs
    assert rest == [first + 10, first + 20]


@contextlib.contextmanager
def busy(runtime, *arguments):
    """A process that must come to no harm."""
    program = runtime.build_c("processes/busy", "-Wl,--no-as-needed", *runtime.link_flags)
    with rig.started(program, *arguments) as process:
        assert process.stdout.readline() == "ready\n"
        yield process
        assert process.communicate(timeout=60) == ("0 failures\n", "")


@pytest.mark.parametrize("call", ["fork", "malloc", "dlopen"])
def test_a_process_that_is_always_inside(runtime, hiptrace, call):
    with busy(runtime, call) as process:
        hiptrace("attach", process.pid, "--duration", 0, status=0)


def test_a_process_with_no_idle_thread_is_left_alone(runtime):
    with (
        busy(runtime, "malloc", "alone") as process,
        pytest.raises(HiptraceError, match="no idle thread"),
    ):
        wait_for_thread_to_lend(process.pid, interrupted=lambda: True)


def test_forks_go_on_when_frida_dies_in_an_attach(runtime, tmp_path):
    with busy(runtime, "fork") as process:
        ForkBarrier(process.pid).place()
        with rig.started(rig.HIPTRACE, "attach", process.pid, cwd=tmp_path) as tracer:
            while not (injectors := children_with(tracer, "hiptrace.agent.inject.injector")):
                assert tracer.poll() is None
            os.kill(injectors[0], signal.SIGKILL)
            assert "Frida's process died; try again" in tracer.communicate(timeout=60)[1]


def test_a_process_that_has_ended(hiptrace, tmp_path):
    with rig.started("true") as process:
        process.wait()
    (line,) = hiptrace("attach", process.pid, status=2).stderr.splitlines()
    assert str(process.pid) in line
    assert list(tmp_path.iterdir()) == []


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can start a process as another user")
def test_without_permission_the_cause_and_fix_are_named(tmp_path):
    powerless = ["setpriv", "--bounding-set=-sys_ptrace", "--inh-caps=-sys_ptrace"]
    with rig.started("cat", user="nobody") as process:
        tell(process, "done")
        result = rig.run(*powerless, rig.HIPTRACE, "attach", process.pid, cwd=tmp_path, status=2)
        tell(process, "done")
    (line,) = result.stderr.splitlines()
    assert "nobody" in line or "SYS_PTRACE" in line
    assert list(tmp_path.iterdir()) == []
