"""Replay and reproducers on a real GPU."""

import sys

import pytest
import rig
from replaying import PROGRAM, assert_repeats_itself, replay, reproduce, uses
from rig.nvidia import CUDA


@pytest.mark.parametrize("scenario", ["pointers", "variables", "attributes"])
def test_kernels_built_by_nvcc(runtime, trace, tmp_path, scenario):
    assert_repeats_itself(runtime, trace(runtime.build(PROGRAM), scenario), tmp_path)


def test_clusters_large_tiles_and_cooperative_launches_in_and_out_of_a_graph(runtime, trace, tmp_path):
    recording = trace(runtime.build("cuda/launch_attributes"))
    assert len(recording.launches) == 6
    assert_repeats_itself(runtime, recording, tmp_path)


@pytest.mark.parametrize(
    "flags", [["-code=compute_90", "-arch=compute_90"], ["--compress-mode=speed", "-Xfatbin=-compress-all"]]
)
def test_code_that_only_the_driver_can_read(runtime, trace, tmp_path, flags):
    assert_repeats_itself(runtime, trace(runtime.build(PROGRAM, *flags), "pointers"), tmp_path, [1])


def test_poison_shows_what_is_read_and_written(runtime, record):
    run = record(runtime.build(PROGRAM), "memory", options=["--fill", "zero"])
    found = uses(replay(runtime, run, 1))
    assert [found[f"arg{number}"] for number in range(3)] == [(False, 250), (True, 0), (False, 0)]
    assert [replay(runtime, run, launch)["operands"][0]["stale"] for launch in (3, 4)] == [0, 256]
    assert [(each["side"], each["bytes"]) for each in replay(runtime, run, 5)["overruns"]] == [("end", 12)]


def test_a_faulty_kernel_fails_and_each_form_of_the_fixed_one_passes(runtime, record, tmp_path):
    good, bad = runtime.build(PROGRAM), runtime.build(PROGRAM, "-DFAULTY=1")
    a, b = record(good, "pointers"), record(bad, "pointers")
    assert replay(runtime, b, 3, "--inputs", a, status=1)["outputs"][0]["values"]["count"] == 256
    rig.run_hiptrace("export", b, 3, "--inputs", a, "--reproducer", tmp_path / "bug", status=0)
    assert "256 values differ" in reproduce(runtime, tmp_path / "bug", succeeds=False)
    for fixed in (good, *(runtime.build(PROGRAM, form) for form in ("-cubin", "-fatbin", "-ptx"))):
        assert replay(runtime, b, 3, "--inputs", a, "--code", fixed)["identical"]
        assert "bit for bit" in reproduce(runtime, tmp_path / "bug", f"CODE={fixed}", succeeds=True)


def test_a_fault_on_the_gpu_is_a_result(runtime, record):
    run = record(runtime.build(PROGRAM), "failures")
    found = replay(runtime, run, 3, "--code", runtime.build(PROGRAM, "-DFAULTY=1"), status=1)
    assert "CUDA_ERROR_ILLEGAL_ADDRESS" in found["failure"]


def test_repeats_expose_a_race(runtime, record):
    run = record(runtime.build(PROGRAM), "race")
    assert replay(runtime, run, 1, "--repeat", 20, status=1)["distinct"] > 1
    assert replay(runtime, run, 1, "--repeat", 20, "--unordered")["matching"] == 20


@pytest.mark.skipif(bool(CUDA.missing_for_pytorch), reason=str(CUDA.missing_for_pytorch))
@pytest.mark.parametrize("origin", ["triton", "aten", "cublas", "cudnn"])
def test_kernels_under_pytorch(runtime, trace, tmp_path, origin):
    first, second = (trace(sys.executable, rig.PROGRAMS / "torch_replays.py", origin) for _ in range(2))
    assert_repeats_itself(runtime, second, tmp_path)
    for op in second.launches:
        assert replay(runtime, second.path, op.launch, "--inputs", first.path)["identical"]
