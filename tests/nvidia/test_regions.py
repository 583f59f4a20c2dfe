"""Calls into NVIDIA's real libraries, and PyTorch's NVTX ranges."""

import sys
from collections import defaultdict

import pytest
import rig
from rig.nvidia import CUDA

from hiptrace.compare.facts.library_calls import library_call

pytestmark = pytest.mark.skipif(bool(CUDA.missing_for_pytorch), reason=str(CUDA.missing_for_pytorch))
COMMAND = [sys.executable, rig.PROGRAMS / "torch_libraries.py"]


def test_launches_have_their_library_calls_and_ranges(runtime, trace):
    recording = trace(*COMMAND, options=["--capture", "digests"])
    assert recording.stdout == rig.run(*COMMAND, env=runtime.env, status=0).stdout
    assert (recording.launches[0].marker, recording.launches[-1].marker) == (None, None)
    calls = defaultdict(set)
    for op in recording.launches[1:-1]:
        outer, library, *_ = op.marker.split("/")
        assert outer == "all"
        calls[library].add(library_call(recording.process.stack(op.site.stack)))
    assert list(calls) == ["cublas", "cufft", "cudnn"]
    for library, names in calls.items():
        named = names - {None}  # PyTorch launches kernels of its own too.
        assert named, calls
        assert all(name.startswith(library) for name in named), calls
