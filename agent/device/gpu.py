"""Runs the digest kernel from Python, through the runtime's C interface. The layouts are those of job.h."""

import ctypes
import struct
import sys
from collections.abc import Callable, Iterator, Sequence
from ctypes import byref, c_size_t, c_void_p
from typing import NamedTuple

from hiptrace.model.sketch import Floats, format_number

THREADS, FEW_REGIONS = 256, 8
PART_REGIONS, PART_BYTES = 16, 544
RUNNING_SUM_BYTES, RUNNING_SKETCH_BYTES = 32, 1088
_ARGUMENT_BYTES = 4096
_NON_BLOCKING = 1
_PINNED_FLAGS = (0x40000003, 3)  # As the agent's: portable, mapped, and on AMD coherent.
_NAMES = {
    "allocate": ("hipMalloc", "cuMemAlloc_v2"),
    "allocate pinned": ("hipHostMalloc", "cuMemHostAlloc"),
    "create stream": ("hipStreamCreateWithFlags", "cuStreamCreate"),
    "upload": ("hipMemcpyHtoD", "cuMemcpyHtoD_v2"),
    "load": ("hipModuleLoadData", "cuModuleLoadData"),
    "function": ("hipModuleGetFunction", "cuModuleGetFunction"),
    "launch": ("hipModuleLaunchKernel", "cuLaunchKernel"),
    "wait": ("hipDeviceSynchronize", "cuCtxSynchronize"),
}


class Region(NamedTuple):
    address: int
    size: int
    floats: Floats | None = None


class Places(NamedTuple):
    """The addresses in a JobHead. Each has an entry for each region, or with no `sums` for each chunk."""

    results: int
    sums: int
    sketches: int
    running_sketches: int


def check_call(library: ctypes.CDLL, name: str, *arguments: object) -> None:
    if status := getattr(library, name)(*arguments):
        sys.exit(f"{name} returned {status}")


def _packed(regions: Sequence[Region], span: int, *, by_chunk: bool) -> Iterator[tuple[bytes, int]]:
    """Each JobRegion, and how many blocks the job has up to its end."""
    blocks = 0
    for number, (address, size, floats) in enumerate(regions):
        sketch = floats.size | format_number(floats.format) << 56 if floats else 0
        packed = struct.pack("3Q2I", address, size, sketch, blocks, blocks if by_chunk else number)
        blocks += max(-(-size // span), 1)
        yield packed, blocks


class Gpu:
    def __init__(self, platform: str, runtime_path: str, ordinal: int, image: bytes) -> None:
        self._library, self._is_cuda, self._image = ctypes.CDLL(runtime_path), platform == "cuda", image
        if self._is_cuda:
            context = c_void_p()
            check_call(self._library, "cuInit", 0)
            check_call(self._library, "cuDevicePrimaryCtxRetain", byref(context), ordinal)
            check_call(self._library, "cuCtxSetCurrent", context)
        else:
            check_call(self._library, "hipSetDevice", ordinal)
        self._module, self._stream = c_void_p(), c_void_p()
        self.call("load", byref(self._module), image)

    def call(self, what: str, *arguments: object) -> None:
        check_call(self._library, _NAMES[what][self._is_cuda], *arguments)

    def upload(self, content: bytes) -> int:
        address = c_void_p()
        self.call("allocate", byref(address), c_size_t(len(content)))
        self.call("upload", address, content, c_size_t(len(content)))
        return address.value or 0

    def pinned(self, size: int) -> int:
        address = c_void_p()
        self.call("allocate pinned", byref(address), c_size_t(size), _PINNED_FLAGS[self._is_cuda])
        return address.value or 0

    def leave_default_stream(self) -> None:
        """Later jobs go to a stream of their own, which does not wait for uploads."""
        self.call("create stream", byref(self._stream), _NON_BLOCKING)

    def launcher(self, regions: Sequence[Region], places: Places, span: int) -> Callable[[], None]:
        """Each call of the result queues that job."""
        packed, stops = zip(*_packed(regions, span, by_chunk=not places.sums), strict=True)
        job = struct.pack("4Q2I", *places, len(regions), span) + b"".join(packed)
        name = b"hiptrace_digest_many" if len(regions) > FEW_REGIONS else b"hiptrace_digest_few"
        return self._launcher(name, job, stops[-1], THREADS)

    def stored_launcher(
        self, regions: Sequence[Region], places: Places, span: int, grid: int
    ) -> Callable[[], None]:
        """The same, as a graph's digest node does it. This queues the fetch of the job's parts."""
        packed, stops = zip(*_packed(regions, span, by_chunk=False), strict=True)
        starts = range(0, len(regions), PART_REGIONS)
        ring, table = self.pinned(len(starts) * PART_BYTES), self.upload(bytes(len(starts) * PART_BYTES))
        self.call("wait")
        for number, start in enumerate(starts):
            stop, place = min(start + PART_REGIONS, len(regions)), table + number * PART_BYTES
            following = place + PART_BYTES if stop < len(regions) else 0
            part = struct.pack("2Q4I", place, following, stop - start, span, stops[stop - 1], stops[-1])
            part += b"".join(packed[start:stop])
            ctypes.memmove(ring + number * PART_BYTES, part, len(part))
        self._launcher(b"hiptrace_fetch_parts", struct.pack("2Q", ring, 0), len(starts), PART_BYTES // 8)()
        job = struct.pack("4Q2I2Q", *places, 0, 0, table, grid)
        return self._launcher(b"hiptrace_digest_stored", job, grid, THREADS)

    def _launcher(self, name: bytes, packed: bytes, blocks: int, threads: int) -> Callable[[], None]:
        argument, function = ctypes.create_string_buffer(packed, _ARGUMENT_BYTES), c_void_p()
        self.call("function", byref(function), self._module, name)
        parameters = ctypes.pointer(ctypes.pointer(argument))
        shape = (blocks, 1, 1, threads, 1, 1, 0)
        return lambda: self.call("launch", function, *shape, self._stream, parameters, None)
