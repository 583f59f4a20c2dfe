"""PyTorch scripts, unchanged and with the caching allocator on."""

import json
import re
import shlex
import sys

import pytest
import rig
from rig.nvidia import CUDA

from hiptrace.model.ops import MemoryKind

pytestmark = pytest.mark.skipif(bool(CUDA.missing_for_pytorch), reason=str(CUDA.missing_for_pytorch))
DIGESTS = ["--capture", "digests"]
GPT2 = [sys.executable, rig.PROGRAMS / "gpt2.py", "--deterministic", "--fault-at"]
OPS = [sys.executable, rig.PROGRAMS / "torch_ops.py"]


def verdict(hiptrace, a, b, status):
    return hiptrace("diff", a.path, b.path, "--json", status=status).json


def test_two_deterministic_runs_are_the_same_and_unharmed(runtime, trace, hiptrace):
    a, b = (trace(*GPT2, 0, options=DIGESTS) for _ in range(2))
    alone, traced = rig.run(*GPT2, 0, env=runtime.env, status=0).json, json.loads(a.stdout)
    assert traced["losses"] == alone["losses"]
    assert (a.gaps, a.process.info.waited) == ([], False)
    assert verdict(hiptrace, a, b, 0)["verdict"] == "same"


def test_an_altered_operator_is_named_with_its_line_and_then_its_values(runtime, trace, hiptrace, tmp_path):
    good, bad = (trace(*GPT2, step, options=DIGESTS) for step in (0, 3))
    first = verdict(hiptrace, good, bad, 1)["first"]
    assert ("leaky_relu" in first["name"], first["occurrence"]) == (True, 3)
    text = hiptrace("diff", good.path, bad.path, status=1).stdout
    source = (rig.PROGRAMS / "gpt2.py").read_text().splitlines()
    assert f"gpt2.py:{next(n for n, line in enumerate(source, 1) if 'altered operator' in line)}" in text
    commands = re.findall(r"hiptrace (record .*)", text)
    before = set(tmp_path.glob("*.hiptrace"))
    for command in commands:
        hiptrace(*shlex.split(command), env=runtime.env, status=0)
    windows = sorted(set(tmp_path.glob("*.hiptrace")) - before)
    found = hiptrace("diff", *windows, "--json", status=1).json["first"]
    assert (found["launch_b"], found["dtype"]) == (first["launch_b"], "bfloat16")
    assert found["count"] > 1000


def test_a_hunt_finds_the_altered_operator_and_its_values(runtime, hiptrace):
    good, bad = (shlex.join(map(str, [*GPT2, step])) for step in (0, 3))
    hunt = hiptrace("hunt", "--good", good, "--bad", bad, "--json", env=runtime.env, status=1, timeout=280)
    first = hunt.json["first"]
    assert ("leaky_relu" in first["name"], first["occurrence"], first["dtype"]) == (True, 3, "bfloat16")


def test_a_nondeterministic_operator_is_the_first_bit_difference(trace, hiptrace):
    a, b = (trace(*OPS, "index_add") for _ in range(2))
    result = hiptrace("diff", a.path, b.path, "--json").json
    assert "indexFunc" in result["first_bit_difference"]["name"]


@pytest.mark.parametrize("allocator", ["expandable_segments:False", "expandable_segments:True"])
def test_an_operand_is_a_tensor_and_a_launch_has_its_python_line(trace, allocator):
    recording = trace(*OPS, "eager", env={"PYTORCH_ALLOC_CONF": allocator})
    launch = next(op for op in recording.launches if "add" in op.name)
    assert {(recording.process.allocation(o.allocation).kind, o.size) for o in launch.operands} == {
        (MemoryKind.TENSOR, 2000)
    }
    frame = next(frame for frame in recording.process.stack(launch.site.stack) if frame.binary is None)
    assert (frame.file, frame.line, frame.function) == (str(OPS[1]), 12, "eager")
    assert recording.gaps == []


@pytest.mark.parametrize("options", [[], DIGESTS], ids=["values", "digests"])
@pytest.mark.parametrize(("scenario", "kernel"), [("compiled", "triton_"), ("graph", "leaky_relu")])
def test_compiled_code_and_graphs(runtime, trace, hiptrace, scenario, kernel, options):
    alone = rig.run(*OPS, scenario, env=runtime.env, status=0).stdout
    rig.run(*OPS, scenario, "bad", env=runtime.env, status=0)  # Fills the compiler's cache.
    good, again, bad = (
        trace(*OPS, scenario, variant, options=options) for variant in ("good", "good", "bad")
    )
    assert (good.stdout, good.gaps) == (alone, [])
    assert ("graphs ran node by node" in good.process.info.notes) == (scenario == "graph" and not options)
    assert verdict(hiptrace, good, again, 0)["verdict"] == "same"
    assert kernel in verdict(hiptrace, good, bad, 1)["first"]["name"]


def test_a_fault_is_followed_into_graphs_that_reuse_their_inputs(trace, hiptrace):
    good, bad = (trace(*OPS, "graphed_training", variant) for variant in ("good", "bad"))
    origins = verdict(hiptrace, good, bad, 1)["origins"]
    assert {("leaky_relu" in origin["name"], origin["occurrence"]) for origin in origins} == {(True, 1)}


def test_torchrun_gives_one_run_with_a_rank_for_each_process(trace):
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
    ]
    recording = trace(*launcher, OPS[1], "eager")
    assert [(view.process.info.rank, view.gaps) for view in recording.processes] == [(0, []), (1, [])]
    assert recording.run.complete


def test_assertions_copy_tensors_back_themselves(runtime):
    script = """
import torch
from hiptrace.testing import assert_equal
values = torch.arange(4, device="cuda")
assert_equal(values, [0, 1, 2, 3])
assert_equal(values, [0, 1, 2, 4])
"""
    failure = rig.run(sys.executable, "-c", script, env=runtime.env, status=1).stderr
    assert "line 6" in failure
    assert "[3]" in failure.partition("AssertionError")[2]
