"""Tensor bounds, from a stand-in for the library of PyTorch's allocator."""

import pytest


@pytest.mark.parametrize(
    ("scenario", "sizes", "results"),
    [
        ("eager", [512, 1024], [1, 1]),
        ("graph", [512, 1024] * 2, [1, 2, 3, 4]),
        ("stray_in_graph", [512, 2048], [1, 1]),
    ],
)
def test_an_operand_ends_with_its_tensor(runtime, trace, scenario, sizes, results):
    c10 = runtime.build_c("c10", "-shared", "-fPIC", name="libc10.so")
    recording = trace(runtime.build("tensors", link=[c10]), scenario)
    assert [recording.operand(op, "arg0+0").size for op in recording.launches] == sizes
    assert [recording.after(op, "arg0+0")[0] for op in recording.launches] == results
    assert recording.gaps == []
    if scenario == "eager":
        assert [operand.path for operand in recording.launches[1].operands] == ["arg0+0"]
