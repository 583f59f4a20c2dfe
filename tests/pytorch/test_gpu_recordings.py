"""What a user gets from real recordings of a tiny Llama."""

import pytest
import rig
from gpu_recordings import NAMES, unpacked

import hiptrace as api
from hiptrace.compare.facts.footprints import footprints
from hiptrace.model.declarations import TypeSource, declaration_of
from hiptrace.model.tensors import Use


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    return unpacked(tmp_path_factory.mktemp("gpu"))


@pytest.mark.parametrize("name", NAMES)
def test_every_result_has_its_tensors_type(runs, name):
    recording = rig.Recording(runs / name)
    written = [
        (op, operand)
        for op in recording.launches
        for operand, footprint in zip(op.operands, footprints(recording.process, op), strict=True)
        if operand.before != operand.after and footprint.use is not Use.SCRATCH
    ]
    assert len(written) > 80
    assert {declaration_of(*pair).typed.source for pair in written} == {TypeSource.TENSOR}


@pytest.mark.parametrize("capture", ["values", "digests"])
def test_an_overflow_is_named(hiptrace, runs, capture):
    run = runs / f"overflow-bad-{capture}"
    first = hiptrace("check", run, "--json", status=1).json["first"]
    assert (first["check"], first["operator"], first["module"]) == ("inf", "aten::mul", "model.layers.2.mlp")
    text = hiptrace("check", run, status=1).stdout
    assert text.startswith("FAILED at model.layers.2.mlp: aten::mul")
    assert "float16[2, 8, 48]" in text
    assert "modeling_llama.py" in text


@pytest.mark.parametrize("scenario", ["overflow", "triton_norm", "generate", "train"])
def test_a_healthy_run_passes_with_no_warning(hiptrace, runs, scenario):
    assert hiptrace("check", runs / f"{scenario}-good-digests", "--json", status=0).json["warnings"] == []


def test_digests_give_the_size_of_an_error(hiptrace, runs):
    pair = [runs / f"triton_norm-{variant}-digests" for variant in ("good", "bad")]
    (origin,) = hiptrace("diff", *pair, "--json", status=1).json["origins"]
    assert (origin["name"], origin["module"]) == ("rms_norm", "model.layers.1.input_layernorm")
    assert 0.03 < origin["error"] < 0.15  # Leaving out 4 lanes of 32 scales by about the root of 32/28.


def test_rules_pick_by_module_and_by_operator(hiptrace, runs, tmp_path):
    pair = [runs / f"triton_norm-{variant}-digests" for variant in ("good", "bad")]
    for module, blamed in (("model.layers.0", True), ("model.layers.1", False)):
        (tmp_path / "hiptrace.toml").write_text(f'[[rule]]\nmodule = "{module}"\nrtol = 0.5\n')
        origins = hiptrace("diff", *pair, "--json").json["origins"]
        assert ("rms_norm" in [origin["name"] for origin in origins]) == blamed
    result = hiptrace("check", runs / "overflow-bad-digests", "--ignore", "aten::mul", "--json").json
    assert "aten::mul" not in [failure["operator"] for failure in result["failures"]]


def test_values_and_digests_of_one_program_are_the_same(hiptrace, runs):
    hiptrace("diff", runs / "overflow-bad-values", runs / "overflow-bad-digests", status=0)


def test_a_training_step_has_its_phases(runs):
    with api.open(runs / "train-good-digests") as run:
        launches = run.launches.in_module("model.layers.0.mlp.down_proj")
        products = {(each.phase, each.library_call) for each in launches if each.operator == "aten::mm"}
        assert {phase for phase, _ in products} == {"forward", "backward"}
        assert all(call.startswith("cublas") for _, call in products)
        assert "aten::_foreach_addcdiv_" in {
            each.operator for each in run.launches if each.phase == "optimizer"
        }
