"""The program does not notice that it is recorded."""

import os
import signal

import pytest
import rig

from hiptrace.model.runs import Ending, EndKind


@pytest.mark.parametrize("level", ["values", "digests", "calls"])
@pytest.mark.every_runtime
def test_errors_are_the_same_as_alone(runtime, tmp_path, level):
    program = runtime.build("calls/last_error")
    alone = rig.run(program, env=runtime.env, status=0).stdout
    assert "launch(64): 0, then 0" in alone
    assert ("hipFree(block): 0, then 2" in alone) == (runtime.major == 7), "only HIP 7 keeps an error pending"
    recording = rig.trace(runtime, tmp_path, program, options=["--capture", level])
    assert recording.stdout.splitlines() == alone.splitlines()
    failures = {op.site.call for op in recording.ops if op.status}
    assert failures >= {"hipLaunchKernel", "hipMalloc", "hipMemcpy", "hipFree"}


@pytest.mark.parametrize("start", ["main", "constructor", "no kernels"])
def test_a_late_completion_handler_does_not_crash_the_exit(runtime, tmp_path, start):
    if start == "main":
        command = [runtime.build("processes/lifecycle"), "finish"]
    elif start == "constructor":
        command = [runtime.build_c("processes/plugin_host", "-Wl,--no-as-needed", runtime.plugin)]
    else:
        command = [runtime.build_c("processes/no_kernels", *runtime.link_flags)]
    recording = rig.trace(runtime, tmp_path, *command, env={"CPU_HSA_HANDLER_DELAY_US": "20000"})
    assert recording.run.info.ending == Ending(EndKind.EXIT, 0)


def test_a_program_under_a_debugger_runs_unrecorded(runtime, tmp_path):
    command = runtime.build_c("processes/no_tracing"), "debugger", runtime.build("calls/graphs")
    recording = rig.trace(runtime, tmp_path, *command, "captured", status=125)
    assert recording.stdout == "22\n"
    assert "is being traced" in recording.stderr


@pytest.mark.every_runtime
def test_input_output_and_status_pass_through(runtime, trace):
    recording = trace(runtime.build("processes/lifecycle"), "echo", input="one\ntwo\n", status=7)
    assert recording.stdout == "out one\nout two\n"
    assert "err one\nerr two\n" in recording.stderr
    assert recording.run.info.ending == Ending(EndKind.EXIT, 7)
    assert recording.run.complete


def test_arguments_that_look_like_options_reach_the_program(runtime, tmp_path):
    words = ["--help", "-o", "two words", "", "[bold]", "--"]
    script = '"$0" finish && printf "<%s>" "$@"'
    recording = rig.trace(runtime, tmp_path, "sh", "-c", script, runtime.build("processes/lifecycle"), *words)
    assert recording.stdout == "".join(f"<{word}>" for word in words)


def test_the_users_preload_is_kept(runtime, tmp_path):
    library = runtime.build_c("calls/roctx", "-shared", "-fPIC", name="libpreloaded.so")
    preload = f"{runtime.env['LD_PRELOAD']}:{library}"
    script = '"$0" finish && grep -c libpreloaded.so /proc/self/maps'
    program = runtime.build("processes/lifecycle")
    recording = rig.trace(runtime, tmp_path, "sh", "-c", script, program, env={"LD_PRELOAD": preload})
    assert int(recording.stdout) > 0
    assert recording.run.launches == 3


def test_signals_and_open_files_are_inherited_as_alone(runtime, tmp_path):
    program = runtime.build("processes/lifecycle")
    script = f'grep -E "^Sig(Blk|Ign)" /proc/self/status; echo kept >&3; {program} finish'
    launcher = ["sh", "-c", 'trap "" HUP; exec "$@" 3>&1', "-"]
    outputs = [
        rig.run(*launcher, *prefix, "sh", "-c", script, env=runtime.env, cwd=tmp_path, status=0).stdout
        for prefix in ([], [rig.HIPTRACE, "record", "--"])
    ]
    assert outputs[1] == outputs[0]


def test_only_gpu_variables_of_the_environment_are_stored(runtime, tmp_path):
    env = {"HIP_VISIBLE_DEVICES": "0", "MY_PASSWORD": "swordfish"}
    recording = rig.trace(runtime, tmp_path, runtime.build("processes/lifecycle"), "finish", env=env)
    assert recording.process.info.environment["HIP_VISIBLE_DEVICES"] == "0"
    assert b"swordfish" not in recording.path.read_bytes()
    assert recording.path.stat().st_mode & 0o777 == 0o600


def interrupted(runtime, folder, scenario, send):
    path = folder / "run.hiptrace"
    command = [rig.HIPTRACE, "record", "-o", path, "--", runtime.build("processes/lifecycle"), scenario]
    with rig.started(*command, env=runtime.env) as recorder:
        assert recorder.stdout.readline() == "running\n"
        send(recorder.pid)
        stdout, stderr = recorder.communicate(timeout=60)
    assert "Traceback" not in stderr
    return recorder.returncode, rig.Recording(path, stdout)


def ctrl_c(pid):
    os.killpg(pid, signal.SIGINT)


@pytest.mark.parametrize(
    ("send", "number"),
    [(ctrl_c, signal.SIGINT), (lambda pid: os.kill(pid, signal.SIGTERM), signal.SIGTERM)],
    ids=["ctrl-c", "sigterm to the recorder"],
)
def test_a_signal_ends_the_program_and_leaves_a_readable_run(runtime, tmp_path, send, number):
    status, recording = interrupted(runtime, tmp_path, "endless", send)
    assert status == -number
    assert recording.run.info.ending == Ending(EndKind.SIGNAL, number)
    assert [recording.after(op)[0] for op in recording.launches[:3]] == [1, 2, 3]
    assert [path.name for path in tmp_path.iterdir()] == ["run.hiptrace"]


def test_a_program_that_handles_ctrl_c_gets_it_once_and_stays_recorded(runtime, tmp_path):
    status, recording = interrupted(runtime, tmp_path, "graceful", ctrl_c)
    assert (status, recording.stdout) == (0, "1 interrupt, value 4\n")
    assert recording.run.launches == 4
    assert recording.run.complete


@pytest.fixture
def loadable():
    """A runtime for programs that load it by hand. HIP 6 cannot be loaded twice."""
    return rig.usable(rig.HIP5)


@pytest.mark.parametrize(
    ("probes", "flags"), [(2, []), (0, ["-fsanitize=address"])], ids=["reloaded", "asan"]
)
def test_a_program_that_loads_the_runtime_by_hand(loadable, tmp_path, probes, flags):
    command = loadable.build_c("processes/reloader", *flags), loadable.library, probes
    env = {"ASAN_OPTIONS": "detect_leaks=0"}
    alone = rig.run(*command, env=loadable.env | {"ASAN_OPTIONS": "verify_asan_link_order=0:detect_leaks=0"})
    recording = rig.trace(loadable, tmp_path, *command, env=env)
    assert recording.stdout == alone.stdout != ""
    assert recording.after(recording.ops[-1], "dst", "u1") == [1] * 64


def test_a_dlopen_on_a_helper_thread_leaves_the_main_thread_alone(loadable, tmp_path):
    recording = rig.trace(loadable, tmp_path, loadable.build_c("processes/helper_thread"), loadable.library)
    assert recording.stdout == "1 event\n"
    assert [op.name for op in recording.ops] == ["hipDeviceSynchronize"]


def test_a_process_that_cannot_reach_the_recorder_says_so(loadable, tmp_path):
    if os.geteuid():
        pytest.skip("only root can become another user")
    command = loadable.build_c("processes/helper_thread"), loadable.library, 65534
    assert "cannot reach the recorder" in rig.trace(loadable, tmp_path, *command, status=125).stderr
