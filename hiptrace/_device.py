"""Copies live device memory back, through whichever GPU runtime this process has loaded."""

import ctypes
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from hiptrace.model.errors import HiptraceError

_COPY_DEFAULT = 4  # hipMemcpyDefault


class DevicePointer(NamedTuple):
    """Elements in device memory. With no `count`, they run to the end of the allocation."""

    address: int | ctypes.c_void_p
    dtype: DTypeLike
    count: int | None = None  # type: ignore[assignment]


class _Runtime:
    def __init__(self, path: str) -> None:
        self._library = ctypes.CDLL(path, os.RTLD_NOLOAD)
        self.is_hip = "amdhip" in os.path.basename(path)

    def end_of(self, address: int) -> int | None:
        """The end of the allocation that holds `address`, or None if this runtime knows of none."""
        base, size = ctypes.c_uint64(), ctypes.c_uint64()
        query = self._library["hipMemGetAddressRange" if self.is_hip else "cuMemGetAddressRange_v2"]
        if query(ctypes.byref(base), ctypes.byref(size), ctypes.c_uint64(address)) == 0:
            return base.value + size.value if base.value <= address and size.value < 1 << 56 else None
        if self.is_hip:
            self._library.hipGetLastError()  # Clears our failed query, or the test would see it as its own.
        return None

    def copy(self, into: NDArray[np.uint8], address: int) -> None:
        places = [ctypes.c_uint64(number) for number in (into.ctypes.data, address, into.size)]
        if self.is_hip:
            status = self._library.hipDeviceSynchronize() or self._library.hipMemcpy(*places, _COPY_DEFAULT)
        else:
            status = self._library.cuCtxSynchronize() or self._library.cuMemcpyDtoH_v2(*places)
        if status:
            raise AssertionError(f"copying {address:#x} back failed with {self.name_of(status)}")

    def name_of(self, status: int) -> str:
        name = ctypes.c_char_p()
        if self.is_hip:
            self._library.hipGetErrorName.restype = ctypes.c_char_p
            name.value = self._library.hipGetErrorName(status)
        else:
            self._library.cuGetErrorName(status, ctypes.byref(name))
        return f"{name.value.decode()} ({status})" if name.value else f"status {status}"


class _Owner(NamedTuple):
    runtime: _Runtime
    end: int  # The address just past the allocation.


def status_name(status: int) -> str:
    runtime = next(_runtimes(), None)
    return runtime.name_of(status) if runtime else f"status {status}"


def copy_back(pointer: DevicePointer) -> NDArray[Any]:
    """Waits for the device, and copies the elements to the host."""
    dtype, address = np.dtype(pointer.dtype), pointer.address
    address = address.value or 0 if isinstance(address, ctypes.c_void_p) else int(address)
    if pointer.count == 0:
        return np.empty(0, dtype)
    runtime, end = _owner(address)
    count = (end - address) // dtype.itemsize if pointer.count is None else pointer.count
    if (missing := address + count * dtype.itemsize - end) > 0 and not _continues(runtime, end, missing):
        held = (end - address) // dtype.itemsize
        raise AssertionError(f"lengths differ: {address:#x} has room for {held:,} {dtype}, not {count:,}")
    data = np.empty(count * dtype.itemsize, np.uint8)
    runtime.copy(data, address)
    return data.view(dtype)


def copy_interface(interface: dict[str, Any]) -> NDArray[Any]:
    """The array that a `__cuda_array_interface__` describes, as PyTorch and CuPy have on either vendor."""
    shape, dtype, address = interface["shape"], np.dtype(interface["typestr"]), interface["data"][0]
    if not interface.get("strides") or 0 in shape:
        return copy_back(DevicePointer(address, dtype, int(np.prod(shape)))).reshape(shape)
    reaches = [(length - 1) * stride for length, stride in zip(shape, interface["strides"], strict=True)]
    below = -sum(reach for reach in reaches if reach < 0)
    data = copy_back(DevicePointer(address - below, np.uint8, sum(map(abs, reaches)) + dtype.itemsize))
    return np.ndarray(shape, dtype, data, below, interface["strides"]).copy()


def _owner(address: int) -> _Owner:
    runtimes = list(_runtimes())
    if not runtimes:
        raise HiptraceError(
            "this process has loaded no GPU runtime", "pass an array, or load HIP or CUDA first"
        )
    for runtime in runtimes:
        if end := runtime.end_of(address):
            return _Owner(runtime, end)
    raise HiptraceError(
        f"{address:#x} is not in a live allocation", "pass a device pointer that has not been freed"
    )


def _continues(runtime: _Runtime, at: int, size: int) -> bool:
    """Whether `size` more bytes are mapped from `at`. The runtime reports virtual memory piece by piece."""
    stop = at + size
    while at < stop and (end := runtime.end_of(at)) and end > at:
        at = end
    return at >= stop


def _runtimes() -> Iterator[_Runtime]:
    paths = dict.fromkeys(
        line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()
    )
    for path in paths:
        if os.path.basename(path).startswith(("libamdhip64", "libcuda.so")) and os.path.exists(path):
            yield _Runtime(path)
