"""`doctor`, on the real runtime."""

import os

import pytest

from hiptrace.workflows import doctor, selftest


def checks(done):
    return {check["check"]: check for check in reversed(done.json["checks"])}


def test_a_working_machine_passes_a_real_recording(hiptrace, runtime):
    env = runtime.env | {"LD_LIBRARY_PATH": str(runtime.library.parent)}
    found = checks(hiptrace("doctor", "--json", env=env, status=0))
    assert found["runtime"]["detail"].startswith(f"HIP {runtime.major}.")
    assert [found[name]["state"] for name in ("GPUs", "injection", "self-test")] == ["ok"] * 3


@pytest.mark.skipif(any(map(os.path.exists, ("/dev/kfd", "/dev/nvidiactl"))), reason="there is a GPU here")
def test_without_a_gpu_it_fails_with_a_fix(hiptrace):
    lines = hiptrace("doctor", status=1).stdout.splitlines()
    failure = next(number for number, line in enumerate(lines) if line.startswith("failed"))
    assert lines[failure + 1].split()[0] == "fix"
    assert lines[-1].split()[:2] == ["skipped", "self-test"]


def test_the_self_test_looks_at_the_stored_bytes(any_runtime, monkeypatch):
    for name, value in any_runtime.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(selftest, "UPLOADED", b"not what the program uploads")
    finding = doctor._self_test(str(any_runtime.library))
    assert (finding.state, "not the bytes" in finding.detail) == ("failed", True)
