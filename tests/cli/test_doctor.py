"""`doctor`, on the real runtime. What hipRTC builds cannot run on cpu-hsa, so a stand-in compiles."""

import os
import re
import shutil
import sys
from pathlib import Path

import pytest
import rig
from rig.runtimes import PLUGIN

from hiptrace.agent.code.objects import CodeObject
from hiptrace.agent.code.regions import Region
from hiptrace.model.runs import Capture
from hiptrace.workflows.doctor import children, proof, runtimes, selftest

STEPS = ["self-test", "kernels", "values", "digests", "graph", "replay"]
COMPILER = (
    f"clang-15 -x hip -std=c++17 -nogpuinc -nogpulib -fpass-plugin={PLUGIN}"
    " --cuda-device-only --no-gpu-bundle-output -c -o - -"
)


@pytest.fixture(scope="module")
def rocm(runtime, tmp_path_factory):
    """The environment of a ROCm whose hipRTC is the stand-in."""
    root, real = tmp_path_factory.mktemp("rocm"), runtime.library
    (root / "lib").mkdir()
    for file in real.parent.iterdir():
        if not file.name.startswith(("libamdhip64", "libhiprtc")):
            (root / "lib" / file.name).symlink_to(file)
    shutil.copy(real, root / "lib")
    shutil.copy(runtime.build_c("hiprtc", "-shared", "-fPIC"), root / f"lib/libhiprtc.so.{runtime.major}")
    return runtime.env | {"ROCM_PATH": str(root), "LD_LIBRARY_PATH": "", "HIPRTC_TEST_COMPILER": COMPILER}


@pytest.fixture
def trial(rocm, monkeypatch, tmp_path):
    """trial(NAME=VALUE) gives a proof in that environment, whose steps can be tried one by one."""

    def make(**variables):
        for name, value in (rocm | variables).items():
            monkeypatch.setenv(name, value)
        (library,) = Path(rocm["ROCM_PATH"]).glob("lib/libamdhip64*")
        return proof._Proof(runtimes.Runtime(str(library), "7.2.0", [("", "gfx906")]), tmp_path)

    return make


def failure(step):
    with pytest.raises(proof._StepError) as caught:
        step()
    return caught.value


def test_it_finds_the_planted_fault_and_tells_what_a_report_needs(hiptrace, runtime, rocm, tmp_path):
    (tmp_path / "hiptrace.toml").write_text("this is no concern of the doctor's")
    (tmp_path / "temporary").mkdir()
    env = rocm | {"TMPDIR": str(tmp_path / "temporary"), "RANK": "1", "WORLD_SIZE": "2"}
    env |= {"HSA_XNACK": "0", "HIP_TOKEN": "hidden", "NCCL_OPTIONS": "password=hidden"}
    done = hiptrace("doctor", "--json", env=env, status=0, timeout=280)
    found = {check["check"]: check for check in reversed(done.json["checks"])}
    states = [found[name]["state"] for name in STEPS]
    assert states == ["ok"] * 4 + ["ok" if runtime.major > 5 else "skipped", "ok"]
    assert found["runtime"]["detail"].startswith(f"HIP {runtime.major}.")
    assert rocm["ROCM_PATH"] in found["runtime"]["detail"]
    for fact in ("hiptrace 0.", "Python 3.", "Frida 17.", "SQLite 3.", "glibc 2.", "(gfx906", "HSA_XNACK=0"):
        assert fact in done.stdout
    assert "hidden" not in done.stdout
    assert not list(tmp_path.glob("temporary/hiptrace-doctor-*"))


@pytest.mark.every_runtime
def test_the_real_hiprtc_compiles_the_kernels(runtime, tmp_path):
    command = sys.executable, "-m", "hiptrace.workflows.doctor.building", runtime.library, "gfx90a", tmp_path
    rig.run(*command, env=runtime.env, status=0)
    healthy, faulty = ((tmp_path / f"{build}.co").read_bytes() for build in ("healthy", "faulty"))
    assert healthy != faulty
    for image in (healthy, faulty):
        assert [each.size for each in CodeObject(Region.spooled([image])).layout("_Z5blendPfPKfPKii")] == [
            8,
            8,
            8,
            4,
        ]


def test_a_crash_is_a_failed_line_and_its_evidence_is_kept(hiptrace, runtime, tmp_path):
    """Here the real hipRTC compiles, and cpu-hsa aborts at the first launch."""
    env = runtime.env | {"LD_LIBRARY_PATH": str(runtime.library.parent), "TMPDIR": str(tmp_path)}
    printed = hiptrace("doctor", env=env, status=1).stdout.splitlines()
    lines = [line.split(maxsplit=2) for line in printed]
    passed, crashed, fix, *skipped, evidence, _ = lines[-9:]
    assert (passed[:2], crashed[:2], fix[0]) == (["ok", "self-test"], ["failed", "kernels"], "fix")
    assert crashed[2].startswith("untraced, the program crashed (aborted): ")
    assert [line[:2] for line in skipped] == [["skipped", step] for step in STEPS[2:]]
    kept = Path(evidence[2].split()[-1])
    assert "(crashed (aborted))" in (kept / "commands.log").read_text()
    assert list(kept.glob("*.hiptrace"))
    assert (kept / "report.txt").read_text().splitlines() == printed[:-2]


def test_a_compiler_that_hangs_or_refuses_is_a_failure(trial, monkeypatch):
    assert "no such GPU" in str(
        failure(trial(HIPRTC_TEST_COMPILER="echo error: no such GPU >&2; false")._kernels)
    )
    monkeypatch.setattr(children, "SECONDS", 1)
    assert "no answer in 1 s" in str(failure(trial(HIPRTC_TEST_COMPILER="sleep 600; true")._kernels))


def test_wrong_results_and_wrong_verdicts_are_failures(trial, monkeypatch):
    tried = trial(HIPRTC_TEST_COMPILER=f"{COMPILER} -DFAULTY")
    assert "untraced, the program gave a wrong result" in str(failure(tried._kernels))

    tried = trial(HIPTRACE_DIGEST_KERNEL=__file__)  # Which fails its proof.
    tried._kernels()
    assert "made on the host" in str(failure(tried._digests))
    healthy, faulty = (tried._record("stream", build, Capture.VALUES) for build in ("healthy", "faulty"))
    assert "it said diverged; blend at launch 5" in str(failure(lambda: tried._require_same(healthy, faulty)))
    monkeypatch.setattr(proof, "_FAULTY_LAUNCH", 2)  # The same kernel, in a round in which it is right.
    assert "did not name blend at launch 2" in str(failure(lambda: tried._origin("stream", Capture.VALUES)))
    assert "the fault did not show" in str(failure(tried._replay))
    monkeypatch.setattr(selftest, "UPLOADED", b"not what the program uploads")
    assert "not the bytes" in str(failure(tried._copies))


def test_a_program_that_fails_only_when_recorded_is_our_fault(trial, monkeypatch):
    command = selftest.command
    script = '[ $PPID = $0 ] || kill -KILL $$; exec "$@"'
    monkeypatch.setattr(
        selftest, "command", lambda *task: ["sh", "-c", script, str(os.getpid()), *command(*task)]
    )
    found = failure(trial()._copies)
    assert re.match("only when recorded, .* crashed", str(found))
    assert "report" in found.fix


def wrap_the_program(monkeypatch, script):
    command = selftest.command
    monkeypatch.setattr(selftest, "command", lambda *task: ["sh", "-c", script, "sh", *command(*task)])


def test_what_a_runtime_prints_at_its_exit_is_no_wrong_result(trial, monkeypatch):
    wrap_the_program(monkeypatch, '"$@"; echo leaked signals:; echo 3')
    assert "the stored bytes are right" in trial()._copies()


def test_a_run_that_is_cut_off_is_a_failure(trial, monkeypatch):
    """The result and the stored bytes are right, and the command succeeds."""
    die = "import os, runpy, sys; del sys.argv[:3]; runpy.run_path(sys.argv[0], None, '__main__'); os.abort()"
    wrap_the_program(monkeypatch, f'"$1" -c "{die}" "$@"; true')
    assert "is incomplete: process" in str(failure(trial()._copies))


@pytest.mark.parametrize("folder", ["torch/lib", "_rocm_sdk_core/lib"])
def test_it_finds_the_runtime_of_the_python_on_the_path(tmp_path, monkeypatch, folder):
    rig.run(sys.executable, "-m", "venv", "--without-pip", tmp_path, status=0)
    (packages,) = tmp_path.glob("lib/python*/site-packages")
    library = packages / folder / "libamdhip64.so.10"
    library.parent.mkdir(parents=True)
    library.write_text("damaged")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    (line,) = (each for each in runtimes.findings(runtimes.find()) if str(library) in each.detail)
    assert (line.check, "cannot be used" in line.detail, bool(line.fix)) == ("runtime", True, True)


@pytest.mark.parametrize("folder", ["lib", "lib64", "lib/x86_64-linux-gnu", "share"])
def test_it_finds_the_runtime_in_rocm_path_or_says_that_there_is_none(tmp_path, monkeypatch, folder):
    library = tmp_path / folder / "libamdhip64.so.7"
    library.parent.mkdir(parents=True)
    library.write_text("damaged")
    monkeypatch.setenv("ROCM_PATH", str(tmp_path))
    monkeypatch.setenv("LD_LIBRARY_PATH", "")
    (line,) = (each for each in runtimes.findings(runtimes.find()) if str(tmp_path) in each.detail)
    assert ("holds no HIP runtime" if folder == "share" else f"{library} cannot be used") in line.detail


@pytest.mark.skipif(any(map(os.path.exists, ("/dev/kfd", "/dev/nvidiactl"))), reason="there is a GPU here")
def test_without_a_gpu_it_fails_with_a_fix(hiptrace):
    lines = hiptrace("doctor", status=1).stdout.splitlines()
    failed = next(number for number, line in enumerate(lines) if line.startswith("failed"))
    assert lines[failed + 1].split()[0] == "fix"
    assert [line.split()[:2] for line in lines[-6:]] == [["skipped", step] for step in STEPS]
