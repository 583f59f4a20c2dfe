"""The sweeps of spared memory raise no false alarm, and read nothing that is gone."""

import pytest
import rig
from diffing import assert_same, diff_files

from hiptrace.compare.facts.spared import trusted_in

DIGESTS = ["--capture", "digests"]


@pytest.fixture
def traced(runtime, trace):
    env = runtime.digest_env | {"CPU_HSA_GPUS": "2"}
    return lambda *words: trace(runtime.build("sparing_edges", "-g"), *words, options=DIGESTS, env=env)


@pytest.mark.parametrize(
    "name",
    [
        "after_reset",
        "freed_from_another_device",
        "used_at_exit",
        "beside_a_pool",
        "exported",
        "other_half_written_late",
    ],
)
def test_all_that_was_trusted_is_verified(traced, name):
    views = traced(name).processes
    assert any(trusted_in(op) for view in views for op in view.launches)
    assert [(view.process.sweeps, view.process.info.unverified) for view in views] == [([], False)] * len(
        views
    )


def test_a_sweep_that_overtakes_another_stream_is_no_stray_write(traced, hiptrace):
    recording = traced("other_half_written_early")
    assert recording.process.sweeps
    assert hiptrace("check", recording.path, "--json").json["verdict"] == "passed"
    assert_same(diff_files(recording.path, recording.path))


def test_a_reader_is_not_named_although_the_memory_ends_the_same(traced):
    outcome = diff_files(traced("hidden_writer").path, traced("hidden_writer", "fault").path)
    assert (outcome["verdict"], outcome["origins"]) == ("diverged", [])
    assert "taken on trust changed" in outcome.text


def test_show_says_what_was_trusted(traced, hiptrace):
    path = traced("after_reset").path
    operands = hiptrace("show", path, 20, "--json").json["operands"]
    assert [each["spared"] for each in operands] == [None, "trusted"]
    assert "trusted    taken to be" in hiptrace("show", path, 20).stdout


def test_nothing_is_swept_once_frees_go_unseen(runtime, tmp_path):
    command = "record", *DIGESTS, "--", runtime.build("sparing_edges", "-g"), "freed_unrecorded"
    env = runtime.env | runtime.digest_env | {"HIPTRACE_STALL_SECONDS": "2"}
    with rig.started(rig.HIPTRACE, *command, env=env, cwd=tmp_path) as recorder:
        assert recorder.stdout.readline() == "ready\n"
        recorder.kill()
        stdout, stderr = recorder.communicate("\n", timeout=20)
    assert "goes on unrecorded" in stderr
    assert stdout == "ended\n", stderr


def test_memory_is_not_unmapped_under_a_sweep_that_is_late(tmp_path):
    runtime = rig.usable(rig.HIP6)  # cpu-hsa has that API only in this form.
    command, options = (runtime.build("sparing_edges", "-g"), "unmapped"), [*DIGESTS, "--wait", "0.01"]
    recording = rig.trace(runtime, tmp_path, *command, options=options, env=runtime.digest_env)
    if recording.process.digests_on_host:
        pytest.skip("the machine is too busy to load the digest kernel in so short a wait")
    assert any(map(trusted_in, recording.launches))


def test_a_free_does_not_wait_for_a_sweep_that_cannot_start(runtime, trace):
    program, env = runtime.build("sparing_edges", "-g"), runtime.digest_env | {"GPU_MAX_HW_QUEUES": "1"}
    recording = trace(program, "freed_beside_a_waiting_kernel", options=[*DIGESTS, "--wait", "0.5"], env=env)
    assert recording.process.info.unverified
