"""The operators, modules and tensors of a real model, and what `check` makes of them."""

import sys

import pytest
import rig
from rig.nvidia import CUDA
from rig.service import attached, needs_ptrace, tell

from hiptrace.model.ops import MemoryKind

pytestmark = pytest.mark.skipif(bool(CUDA.missing_for_pytorch), reason=str(CUDA.missing_for_pytorch))
MODELS = [sys.executable, rig.PROGRAMS / "torch_models.py"]
each_capture = pytest.mark.parametrize("capture", ["values", "digests"])


def untyped_writes(recording):
    """Leaves out workspaces, which have no type."""
    return [
        (op.number, operand.path, op.site.scope.operator)
        for op in recording.launches
        for operand in op.operands
        if operand.before != operand.after
        and not (operand.view and (operand.view.type or operand.view.use == "scratch"))
        and not recording.allocation(op, operand.path).scratch
    ]


def modules(recording, phase="forward"):
    return {op.site.scope.module for op in recording.launches if op.site.scope.phase == phase}


@pytest.mark.parametrize("scenario", ["overflow", "triton_norm", "generate", "train", "compiled"])
def test_a_healthy_model_is_unharmed_typed_and_passes(runtime, trace, hiptrace, scenario):
    alone = rig.run(*MODELS, scenario, env=runtime.env, status=0).stdout
    for capture in ("values", "digests"):
        recording = trace(*MODELS, scenario, options=["--capture", capture])
        assert (recording.stdout, recording.gaps, untyped_writes(recording)) == (alone, [], [])
        assert "model.layers.0.mlp.down_proj" in modules(recording)
        assert hiptrace("check", recording.path, "--json", status=0).json["warnings"] == []
    if scenario == "train":
        assert "model.layers.0.mlp.down_proj" in modules(recording, "backward")
        assert modules(recording, "optimizer") == {None}


@each_capture
def test_an_overflow_is_named_by_its_operator_and_module(trace, hiptrace, capture):
    recording = trace(*MODELS, "overflow", "bad", options=["--capture", capture])
    first = hiptrace("check", recording.path, "--json", status=1).json["first"]
    assert (first["operator"], first["module"], first["dtype"]) == (
        "aten::mul",
        "model.layers.2.mlp",
        "float16",
    )


def test_digests_give_the_size_of_an_error_in_a_triton_kernel(trace, hiptrace):
    good, bad = (
        trace(*MODELS, "triton_norm", word, options=["--capture", "digests"]) for word in ("good", "bad")
    )
    first = hiptrace("diff", good.path, bad.path, "--json", status=1).json["first"]
    assert (first["name"], first["module"]) == ("rms_norm", "model.layers.1.input_layernorm")
    assert 0.03 < first["error"] < 0.15


def test_a_graph_keeps_its_modules_and_types(trace):
    recording = trace(sys.executable, rig.PROGRAMS / "torch_ops.py", "graph")
    nodes = [op for op in recording.launches if '"replay":3' in (op.detail or "")]
    assert {("aten::addmm", "0"), ("aten::gelu", "1"), ("aten::leaky_relu", None)} <= {
        (op.site.scope.operator, op.site.scope.module) for op in nodes
    }
    assert untyped_writes(recording) == []


@needs_ptrace
def test_after_an_attach(runtime, hiptrace, tmp_path):
    with rig.started(*MODELS, "serve", env=runtime.env) as process:
        assert process.stdout.readline() == "ready\n"
        with attached(process, tmp_path / "run", "--launches", ":60", env=runtime.env):
            for _ in range(3):
                tell(process, "go")
        process.communicate(timeout=60)
    recording = rig.Recording(tmp_path / "run")
    assert (process.returncode, untyped_writes(recording)) == (0, [])
    product = next(op for op in recording.launches if op.site.scope.module == "model.layers.0.mlp.up_proj")
    weight = next(operand for operand in product.operands if operand.view and operand.view.name == "mat2")
    assert (weight.view.type, weight.view.shape, weight.size) == ("bfloat16", (32, 48), 32 * 48 * 2)
    assert recording.allocation(product, weight.path).kind is MemoryKind.TENSOR
    hiptrace("check", recording.path, status=0)
