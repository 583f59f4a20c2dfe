"""Missing waits on CUDA and in PyTorch, and healthy programs that use several streams."""

import sys
from collections import Counter

import pytest
import rig
from racing import INNOCENT, RACES, occurrences, races
from rig.nvidia import CUDA

needs_pytorch = pytest.mark.skipif(bool(CUDA.missing_for_pytorch), reason=str(CUDA.missing_for_pytorch))
SCRIPT = [sys.executable, rig.PROGRAMS / "torch_races.py"]
HEALTHY = ["data_loader", "ddp_nccl", "ddp_gloo", "graph", "compiled", "compiled_graphs", "lstm", "columns"]
NEED_TWO_GPUS = ("device_sync", "two_devices")
HIP_NAMES = {
    "cuMemcpyDtoHAsync_v2": "hipMemcpyAsync",
    "cuMemcpyHtoDAsync_v2": "hipMemcpyAsync",
    "cuMemsetD8_v2": "hipMemset",
    "cuMemFreeAsync": "hipFreeAsync",
}
each_capture = pytest.mark.parametrize("capture", ["values", "digests"])


def operators(race):
    return race["kind"], *(op["operator"] for op in race["ops"])


@pytest.mark.parametrize("program", RACES)
def test_each_edge_orders_and_each_missing_one_is_a_race(runtime, record, hiptrace, program):
    expected = {name: race for name, race in RACES[program].items() if name not in NEED_TWO_GPUS}
    command = runtime.build(f"races/{program}"), *expected
    for capture in ("values", "digests"):
        found = hiptrace("check", record(*command, options=["--capture", capture]), "--json").json
        assert found["failures"] + races(found["warnings"]) == []
    found = hiptrace("check", record(*command, "bad"), "--json", status=1).json
    in_hips_words = {
        tuple(map(HIP_NAMES.get, race, race)): count for race, count in occurrences(found["failures"]).items()
    }
    assert (in_hips_words, races(found["warnings"])) == (Counter(expected.values()), [])


def test_streams_may_share_an_allocation(runtime, record, hiptrace):
    run = record(runtime.build("races/innocent"), *INNOCENT)
    assert hiptrace("check", run, "--json", status=0).json["warnings"] == []


@needs_pytorch
@each_capture
@pytest.mark.parametrize(
    ("scenario", "expected", "count"),
    [
        ("side_stream", ("read after write", "aten::mm", "aten::add"), 3),
        ("record_stream", ("reuse", "aten::mul", "aten::fill_"), 1),
        ("collective", ("read after write", "c10d::_allgather_base_", "aten::add"), 1),
    ],
    ids=["side_stream", "record_stream", "collective"],
)
def test_a_forgotten_call_is_found_in_one_run(record, hiptrace, scenario, expected, count, capture):
    good, bad = (record(*SCRIPT, scenario, word, options=["--capture", capture]) for word in ("good", "bad"))
    assert hiptrace("check", good, "--json", status=0).json["warnings"] == []
    # A product may be several kernels, each with a race of its own.
    found = races(hiptrace("check", bad, "--json", status=1).json["failures"])
    assert {operators(race) for race in found} == {expected}
    for race in found:
        assert (race["count"], race["memory"]["kind"]) == (count, "tensor")
        assert all("torch_races.py:" in op["source"] for op in race["ops"])
    result = hiptrace("diff", good, bad, "--json", status=1).json
    assert result["first"]["kind"] == "race"
    assert {(operators(race), race["runs"]) for race in result["races"]} == {(expected, "B")}


@needs_pytorch
@each_capture
@pytest.mark.parametrize("scenario", HEALTHY)
def test_a_healthy_program_has_none(runtime, trace, hiptrace, scenario, capture):
    if scenario.startswith("compiled"):
        rig.run(*SCRIPT, scenario, env=runtime.env, status=0)  # Fills the compiler's cache.
    recording = trace(*SCRIPT, scenario, options=["--capture", capture])
    assert len(recording.processes) == (2 if scenario == "ddp_gloo" else 1)
    found = hiptrace("check", recording.path, "--json").json
    assert (found["failures"], races(found["warnings"])) == ([], [])
