"""Which frame of a stack is the call into a GPU library."""

import pytest

from hiptrace.compare.facts.library_calls import library_call
from hiptrace.model.ops import Frame


@pytest.mark.parametrize(
    ("frames", "call"),
    [
        ("libcublasLt.so:cublasLtMatmul libcublas.so: libcublas.so:cublasSgemm_v2 app:", "cublasSgemm_v2"),
        (
            "libcudnn_graph.so.9:cudnnBackendExecute libcudnn.so.9:cudnnBackendExecute app:",
            "cudnnBackendExecute",
        ),
        ("libMIOpen.so.1:miopenConvolutionForward libtorch_hip.so:", "miopenConvolutionForward"),
        (
            "librocblas.so:rocblas_sgemm libc.so.6:pthread_once librocsolver.so:rocsolver_sgetrf app:",
            "rocsolver_sgetrf",
        ),
        ("libnccl.so.2:pncclAllReduce app:", "ncclAllReduce"),
        ("libcufft-1a2b.so.11:cufftExecR2C.cold app:", "cufftExecR2C"),
        ("libcublas.so.12:cublasSgemm_v2 app:cublasMyWrapper app:main", "cublasSgemm_v2"),
        ("libtorch_cuda.so:magma_sgetrf_gpu libtorch_cuda.so:", "magma_sgetrf_gpu"),
        ("librocblas.so:rocblas_sgemm librocsolver.so: app:main", None),
        ("librocblas.so:rocblas_sgemm librocsolver.so:rocsolver_sgetrf", None),
        ("librocblas.so:rocblas_internal_gemm(int) app:main", None),
        ("app:cublasCheck(int) app:main", None),
        ("app:hipLaunchKernel app:curandom app:main", None),
        ("", None),
    ],
)
def test_the_outermost_call_or_none(frames, call):
    pairs = (frame.split(":") for frame in frames.split())
    stack = [Frame(f"/usr/lib/{binary}", 0, function or None, None, None) for binary, function in pairs]
    assert library_call([*stack, Frame(None, 0, "cublasInPython", "train.py", 3)]) == call
