"""Missing waits in PyTorch, and healthy programs that use several streams."""

import sys

import pytest
import rig
from rig.nvidia import CUDA

pytestmark = pytest.mark.skipif(bool(CUDA.missing_for_pytorch), reason=str(CUDA.missing_for_pytorch))
SCRIPT = [sys.executable, rig.PROGRAMS / "torch_races.py"]
HEALTHY = ["data_loader", "ddp_nccl", "ddp_gloo", "graph", "compiled", "compiled_graphs", "lstm", "columns"]
each_capture = pytest.mark.parametrize("capture", ["values", "digests"])


def races(findings):
    return [finding["race"] for finding in findings if finding["check"] == "race"]


def outline(race):
    return race["kind"], *(op["operator"] for op in race["ops"])


@each_capture
@pytest.mark.parametrize(
    ("scenario", "expected", "count"),
    [
        ("side_stream", ("read after write", "aten::mm", "aten::add"), 3),
        ("record_stream", ("reuse", "aten::mul", "aten::fill_"), 1),
    ],
    ids=["side_stream", "record_stream"],
)
def test_a_forgotten_call_is_found_in_one_run(record, hiptrace, scenario, expected, count, capture):
    good, bad = (record(*SCRIPT, scenario, word, options=["--capture", capture]) for word in ("good", "bad"))
    assert hiptrace("check", good, "--json", status=0).json["warnings"] == []
    # A product may be several kernels, each with a race of its own.
    found = races(hiptrace("check", bad, "--json", status=1).json["failures"])
    assert {outline(race) for race in found} == {expected}
    for race in found:
        assert (race["count"], race["memory"]["kind"]) == (count, "tensor")
        assert all("torch_races.py:" in op["source"] for op in race["ops"])
    result = hiptrace("diff", good, bad, "--json", status=1).json
    assert result["first"]["kind"] == "race"
    assert {(outline(race), race["runs"]) for race in result["races"]} == {(expected, "B")}


@each_capture
@pytest.mark.parametrize("scenario", HEALTHY)
def test_a_healthy_program_has_none(runtime, trace, hiptrace, scenario, capture):
    if scenario.startswith("compiled"):
        rig.run(*SCRIPT, scenario, env=runtime.env, status=0)  # Fills the compiler's cache.
    recording = trace(*SCRIPT, scenario, options=["--capture", capture])
    assert len(recording.processes) == (2 if scenario == "ddp_gloo" else 1)
    found = hiptrace("check", recording.path, "--json").json
    assert (found["failures"], races(found["warnings"])) == ([], [])
