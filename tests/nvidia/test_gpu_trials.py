"""After an upgrade every op differs a little, but only a fault is blamed. The verdicts are model-labelled."""

import importlib.util
import json
import sys

import pytest
import rig
from rig.nvidia import CUDA

pytestmark = [
    pytest.mark.skipif(bool(CUDA.missing_for_pytorch), reason=str(CUDA.missing_for_pytorch)),
    pytest.mark.timeout(600),
]
needs_torchvision = pytest.mark.skipif(
    not importlib.util.find_spec("torchvision"), reason="torchvision is not installed"
)
TRIALS = [sys.executable, rig.PROGRAMS / "gpu_trials.py"]


@pytest.fixture
def verdict(runtime, hiptrace):
    """The JSON of variant 0 against variant `b`, recorded with the default settings."""

    def diff(trial, b=1):
        for path, variant in (("a.hiptrace", 0), ("b.hiptrace", b)):
            hiptrace(
                "record", "-o", path, "--", *TRIALS, trial, variant, env=runtime.env, status=0, timeout=280
            )
        found = hiptrace("diff", "a.hiptrace", "b.hiptrace", "--json", timeout=280).json
        print(json.dumps({key: found[key] for key in ("origins", "suspects", "results")})[:4000])
        assert found["verdict"] != "inconclusive", found["coverage"]["gaps"]
        return found

    return diff


def named(found):
    return [
        (op["status"], op["operator"] or op["name"], op["module"], op["occurrence"])
        for op in (*found["origins"], *found["suspects"])
    ]


@pytest.mark.parametrize("trial", ["attention_backend", "compiled", "upgrade"])
def test_other_kernels_for_the_same_model_only_round(verdict, hiptrace, trial):
    found = verdict(trial)
    assert named(found) == []
    results = found["results"]
    assert 0 < results["error"] < 0.05
    tolerance = ["--rtol", 1.01 * results["rtol"], "--atol", 1.01 * results["atol"]]
    hiptrace("diff", "a.hiptrace", "b.hiptrace", *tolerance, status=0, timeout=280)


def test_a_fault_is_found_under_the_noise_of_an_upgrade(verdict):
    found = verdict("upgrade_and_fault")
    assert named(found) == [("origin", "rms_norm", "model.layers.9.input_layernorm", 19)]
    assert found["first"]["certainty"] == "likely"
    assert found["first_bit_difference"]["launch_b"] < found["first"]["launch_b"]


def test_tf32_shows_first_in_the_first_product(verdict):
    """It may be named, or be where rounding began."""
    found = verdict("tf32")
    first = found["first"]
    assert (first["operator"], first["module"]) == ("aten::mm", "model.layers.0.self_attn.q_proj")
    assert 1e-4 < first["error"] < 1e-2
    assert {operator for _, operator, _, _ in named(found)} <= {"aten::mm"}
    assert found["results"]["error"] < 1e-2


def test_a_larger_batch_has_other_shapes_and_the_same_first_row(verdict):
    found = verdict("batch_size")
    assert named(found) == []
    assert found["shapes"]["module"] == "model.embed_tokens"
    assert found["results"]["count"] > 0
    assert found["results"]["error"] < 0.05


@needs_torchvision
def test_a_fault_is_found_among_autotuned_convolutions(verdict):
    assert named(verdict("resnet")) == [("origin", "aten::leaky_relu", "layer3.0.conv1", 3)]


@needs_torchvision
def test_autotuning_alone_only_rounds(verdict):
    found = verdict("resnet", b=0)
    assert named(found) == []
    assert found["results"]["error"] < 0.05
