"""Knows the vendors' GPU libraries, and their public functions, by name."""

import os
import re
from functools import lru_cache

# A family's files and functions start alike: libcublasLt.so has cublasLtMatmul, and librccl.so has nccl's.
_CAMEL_CASE = "(?:cu|hip)(?:blas|fft|rand|solver|sparse|tensor)|cudnn|cudss|miopen|nccl|npp[is]|nvjpeg"
_SNAKE_CASE = "roc(?:blas|fft|rand|solver|sparse)|magma(?:blas)?|nvshmemx?"
_FILE = re.compile(f"lib(?:{_CAMEL_CASE}|{_SNAKE_CASE}|rccl)", re.IGNORECASE)
# Only C names: a demangled one has parentheses, and is nearly always internal. NCCL exports each function
# again with a leading p, and a compiler adds suffixes such as `.cold` to the parts of a function.
_FUNCTION = re.compile(rf"(?:p(?=nccl))?((?:{_CAMEL_CASE})[A-Z]\w+|(?:{_SNAKE_CASE})_\w+)(?:\.[\w.]+)?")
_EXTENSION = re.compile(r"(hipblaslt_ext(?:::\w+)+)\(.*")  # The exception: hipBLASLt's C++ interface.
_COLLECTIVE = re.compile(r"\b(nccl|rccl|msccl)\w*Kernel")


@lru_cache(maxsize=1024)
def is_gpu_library(binary: str | None) -> bool:
    return bool(binary and _FILE.match(os.path.basename(binary)))


@lru_cache(maxsize=16384)
def public_call(function: str | None) -> str | None:
    """The name under which a program calls this function, if it is a GPU library's."""
    match = _FUNCTION.fullmatch(function or "") or _EXTENSION.fullmatch(function or "")
    return match[1] if match else None


def is_timers_delay(kernel: str) -> bool:
    """Whether it is XLA's, which only holds its stream until the host has queued the work that is timed."""
    return kernel.startswith("stream_executor::gpu::(anonymous namespace)::DelayKernel(")


def is_collective(kernel: str) -> bool:
    """Whether a kernel of this name exchanges data with other ranks."""
    return bool(_COLLECTIVE.search(kernel))
