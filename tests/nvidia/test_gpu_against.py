"""`record --against` on a real GPU, with PyTorch too."""

import sys

import pytest
import rig
from experiments import Experiment, named
from rig.nvidia import CUDA

needs_pytorch = pytest.mark.skipif(bool(CUDA.missing_for_pytorch), reason=str(CUDA.missing_for_pytorch))
pytestmark = pytest.mark.timeout(600)
NORM = "model.layers.9.input_layernorm"


@pytest.mark.parametrize("scenario", ["chaos", "pinned", "large", "graph"])
def test_a_fault_is_confirmed_and_the_program_gets_the_other_runs_results(runtime, tmp_path, scenario):
    lab = Experiment(runtime, tmp_path)
    good = lab.good(scenario)
    steered = lab.against(good, scenario, "fault")
    assert {(name, certainty) for name, _, certainty in named(lab.diff(good, steered))} == {
        ("mix", "confirmed")
    }
    assert steered.stdout == good.stdout


@pytest.fixture
def trial(runtime, tmp_path):
    """Records variant `a` of a trial, and the other against it. Gives the diff and both recordings."""

    def run(name, *options, a=0, first=()):
        command = [sys.executable, rig.PROGRAMS / "gpu_trials.py", name]
        good = rig.trace(runtime, tmp_path, *command, a, options=first)
        steered = rig.trace(runtime, tmp_path, *command, 1 - a, options=["--against", good.path, *options])
        print(steered.stderr, rig.run_hiptrace("diff", good.path, steered.path, timeout=280).stdout)
        return rig.run_hiptrace("diff", good.path, steered.path, "--json", timeout=280).json, good, steered

    return run


def blamed(found):
    return [(op["module"], op["certainty"]) for op in (*found["origins"], *found["suspects"])]


@needs_pytorch
@pytest.mark.parametrize("a", [0, 1], ids=["eager against sdpa", "sdpa against eager"])
def test_two_percent_in_one_norm_is_confirmed_alone_under_other_attention(trial, a):
    found, good, steered = trial("slight_fault", a=a)
    assert (blamed(found), found["coverage"]["gaps"]) == ([(NORM, "confirmed")], [])
    assert steered.stdout == good.stdout


@needs_pytorch
@pytest.mark.parametrize("name", ["attention_backend", "compiled", "upgrade"])
def test_other_kernels_alone_name_nothing(trial, name):
    found, good, steered = trial(name)
    assert (blamed(found), found["coverage"]["gaps"]) == ([], [])
    assert steered.stdout == good.stdout


@needs_pytorch
def test_a_module_can_be_repaired(trial):
    found, _, _ = trial("upgrade_and_fault", "--repair", NORM)
    assert blamed(found) == [(NORM, "confirmed")]
    assert found["against"]["outcome"] in ("explains", "leaves_rounding")


@needs_pytorch
def test_a_recording_of_some_modules_steers_those(trial):
    found, _, _ = trial("slight_fault", first=["--module", "model.layers.9"])
    assert blamed(found) == [(NORM, "confirmed")]
