"""The call into a GPU library, from real call stacks."""

import pytest
import rig

from hiptrace.compare.facts.library_calls import library_call
from hiptrace.report.wording.stacks import call_site

# The third left no frame, the fourth lies too far up, and the last is the program's own.
CALLS = ["rocblas_sscal", "hipblasSscal", None, None, None]


def stacks_of(recording):
    return [recording.process.stack(op.site.stack) for op in recording.launches]


@pytest.mark.parametrize("flag", ["-s", "-g"], ids=["stripped", "with debug information"])
def test_shared_libraries(any_runtime, tmp_path, flag):
    blas = any_runtime.build_library("calls/blas", "-g", name="librocblas.so", link=[flag])
    wrapper = any_runtime.build_c("calls/blas_wrapper", "-shared", "-fPIC", flag, blas, name="libhipblas.so")
    program = any_runtime.build("calls/blas_user", "-g", link=[wrapper, blas])
    stacks = stacks_of(rig.trace(any_runtime, tmp_path, program))
    assert [library_call(stack) for stack in stacks] == CALLS
    assert [call_site(stack).rpartition("/")[2] for stack in stacks[:3]] == [
        f"blas_user.hip:{line}" for line in (10, 11, 12)
    ]


@pytest.mark.parametrize(("flag", "calls"), [("-g", CALLS), ("-s", [None] * 5)], ids=["named", "stripped"])
def test_libraries_that_are_linked_statically(any_runtime, tmp_path, flag, calls):
    objects = any_runtime.build_object("calls/blas"), any_runtime.build_c("calls/blas_wrapper", "-c")
    recording = rig.trace(any_runtime, tmp_path, any_runtime.build("calls/blas_user", link=[*objects, flag]))
    assert [library_call(stack) for stack in stacks_of(recording)] == calls
