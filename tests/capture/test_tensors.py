"""Tensor bounds, from a stand-in for the library of PyTorch's allocator."""

import pytest
from diffing import diff_files


@pytest.fixture
def traced(runtime, trace):
    c10 = runtime.build_c("calls/c10", "-shared", "-fPIC", name="libc10.so")
    return lambda scenario, **options: trace(runtime.build("calls/tensors", link=[c10]), scenario, **options)


@pytest.mark.parametrize(
    ("scenario", "sizes", "results"),
    [
        ("eager", [512, 1024], [1, 1]),
        ("graph", [512, 1024] * 2, [1, 2, 3, 4]),
        ("stray_in_graph", [512, 2048], [1, 1]),
    ],
)
def test_an_operand_ends_with_its_tensor(traced, scenario, sizes, results):
    recording = traced(scenario)
    assert [recording.operand(op, "arg0+0").size for op in recording.launches] == sizes
    assert [recording.after(op, "arg0+0")[0] for op in recording.launches] == results
    assert recording.gaps == []
    if scenario == "eager":
        assert [operand.path for operand in recording.launches[1].operands] == ["arg0+0"]


@pytest.mark.parametrize(
    ("scenario", "tensors", "sizes"),
    [
        ("within_input", [0] * 7, [1024] * 7),
        ("across_input", [0] * 7, [1024, *[1536, 1536, 1024] * 2]),
        ("two_graphs", [0, 0, 1], [512, 512, 1024]),
    ],
)
def test_what_a_graph_reads_is_the_tensor_that_was_written_for_it(traced, scenario, tensors, sizes):
    recording = traced(scenario)
    operands = [recording.operand(op, "arg0+0") for op in recording.launches]
    assert [operand.allocation - operands[0].allocation for operand in operands] == tensors
    assert [operand.size for operand in operands] == sizes


def test_digests_follow_a_table_in_a_place_that_joined_an_input(runtime, traced):
    recording = traced("table_beside_input", options=["--capture", "digests"], env=runtime.digest_env)
    assert recording.changed(recording.launches[1]) == ["arg0[0]"]


@pytest.mark.parametrize("level", ["values", "digests"])
def test_an_input_keeps_its_history_when_a_temporary_starts_below_it(runtime, traced, level):
    good, bad = (
        traced(scenario, options=["--capture", level], env=runtime.digest_env)
        for scenario in ("written_before_capture", "wrong_before_capture")
    )
    outcome = diff_files(good.path, bad.path)
    assert (outcome.blamed, outcome["suspects"]) == ([("kernel", "ramp", 1)], [])
