"""Builds the digest kernel and checks it on the device, in a process of its own since either can abort.

Its arguments are the target as JSON, and a file that holds the kernel or is to receive it.
"""

import ctypes
import itertools
import json
import os
import random
import resource
import struct
import sys
from collections.abc import Sequence
from ctypes import byref, c_char_p, c_size_t, c_void_p
from pathlib import Path

from hiptrace.agent.device.digest_kernel import source_text
from hiptrace.model.digest import CHUNK_BYTES, DIGEST_BYTES, chunk_bounds, digest_of

THREADS, FEW_REGIONS, MANY_REGIONS = 256, 8, 168  # From device/job.h.
_NAMES = {
    "allocate": ("hipMalloc", "cuMemAlloc_v2"),
    "upload": ("hipMemcpyHtoD", "cuMemcpyHtoD_v2"),
    "download": ("hipMemcpyDtoH", "cuMemcpyDtoH_v2"),
    "load": ("hipModuleLoadData", "cuModuleLoadData"),
    "function": ("hipModuleGetFunction", "cuModuleGetFunction"),
    "launch": ("hipModuleLaunchKernel", "cuLaunchKernel"),
    "wait": ("hipDeviceSynchronize", "cuCtxSynchronize"),
}
# Offsets and sizes that reach each path: vectors, words, bytes, tails, and several chunks.
_REGIONS = [
    (0, 1),
    (0, 16),
    (16, 4099),
    (4, 1000),
    (1, 77),
    (0, CHUNK_BYTES),
    (32, 2 * CHUNK_BYTES + 21),
    (2, 70001),
]


def _call(library: ctypes.CDLL, name: str, *arguments: object) -> None:
    if status := getattr(library, name)(*arguments):
        sys.exit(f"{name} returned {status}")


class Gpu:
    def __init__(self, platform: str, runtime_path: str, ordinal: int, image: bytes) -> None:
        self._library, self._is_cuda, self._image = ctypes.CDLL(runtime_path), platform == "cuda", image
        if self._is_cuda:
            context = c_void_p()
            _call(self._library, "cuInit", 0)
            _call(self._library, "cuDevicePrimaryCtxRetain", byref(context), ordinal)
            _call(self._library, "cuCtxSetCurrent", context)
        else:
            _call(self._library, "hipSetDevice", ordinal)
        self._module = c_void_p()
        self.call("load", byref(self._module), image)

    def call(self, what: str, *arguments: object) -> None:
        _call(self._library, _NAMES[what][self._is_cuda], *arguments)

    def upload(self, content: bytes) -> int:
        address = c_void_p()
        self.call("allocate", byref(address), c_size_t(len(content)))
        self.call("upload", address, content, c_size_t(len(content)))
        return address.value or 0

    def launch(self, regions: Sequence[tuple[int, int]], results: int, sums: int) -> None:
        """`regions` are addresses and sizes. Each gets one digest, or with no `sums` one for each chunk."""
        firsts = [0, *itertools.accumulate(len(chunk_bounds(size)) - 1 for _, size in regions)]
        job = struct.pack("QQQ", results, sums, len(regions)) + b"".join(
            struct.pack("QQII", *region, firsts[i], i if sums else firsts[i])
            for i, region in enumerate(regions)
        )
        argument, function = ctypes.create_string_buffer(job, 24 * (1 + MANY_REGIONS)), c_void_p()
        name = b"hiptrace_digest_few" if len(regions) <= FEW_REGIONS else b"hiptrace_digest_many"
        self.call("function", byref(function), self._module, name)
        parameters = (c_void_p * 1)(ctypes.addressof(argument))
        self.call("launch", function, firsts[-1], 1, 1, THREADS, 1, 1, 0, None, parameters, None)
        self.call("wait")

    def download(self, address: int, size: int) -> bytes:
        content = ctypes.create_string_buffer(size)
        self.call("download", content, c_void_p(address), c_size_t(size))
        return content.raw


def compile_for_amd(runtime_path: str, architecture: str) -> bytes:
    runtime = ctypes.CDLL(runtime_path)
    beside = sorted(map(str, Path(runtime_path).parent.glob("libhiprtc.so*"))) or ["libhiprtc.so"]
    hiprtc = runtime if hasattr(runtime, "hiprtcCreateProgram") else ctypes.CDLL(beside[0])
    program, size = c_void_p(), c_size_t()
    options = (c_char_p * 2)(f"--offload-arch={architecture}".encode(), b"-O3")
    _call(hiprtc, "hiprtcCreateProgram", byref(program), source_text().encode(), b"digest.hip", 0, None, None)
    _call(hiprtc, "hiprtcCompileProgram", program, len(options), options)
    _call(hiprtc, "hiprtcGetCodeSize", program, byref(size))
    code = ctypes.create_string_buffer(size.value)
    _call(hiprtc, "hiprtcGetCode", program, code)
    return code.raw


def prove(gpu: Gpu) -> None:
    content = random.Random(0).randbytes(3 * CHUNK_BYTES)
    data, sums = gpu.upload(content), gpu.upload(bytes(4096))
    # The second round shows that the first left its sums at zero.
    for chosen, by_chunk in ((_REGIONS, False), (_REGIONS + _REGIONS[:2], False), (_REGIONS, True)):
        parts = [content[offset : offset + size] for offset, size in chosen]
        if by_chunk:
            parts = [part[a:b] for part in parts for a, b in itertools.pairwise(chunk_bounds(len(part)))]
        results = gpu.upload(bytes(len(parts) * DIGEST_BYTES))
        gpu.launch([(data + offset, size) for offset, size in chosen], results, 0 if by_chunk else sums)
        if gpu.download(results, len(parts) * DIGEST_BYTES) != b"".join(map(digest_of, parts)):
            sys.exit("its digests differ from the host's")


def main(target: str, file: str) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    platform, _, runtime_path, (ordinal, _, architecture, _) = json.loads(target)
    image = Path(file).read_bytes() or compile_for_amd(runtime_path, architecture)
    prove(Gpu(platform, runtime_path, ordinal, image))
    Path(file).write_bytes(image)
    os._exit(0)  # Some runtimes crash as Python unloads them.


if __name__ == "__main__":
    main(*sys.argv[1:])
