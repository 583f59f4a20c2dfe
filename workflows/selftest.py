"""A GPU program that needs no compiler, run as a script by `hiptrace doctor`.

Usage: selftest.py LIBRARY describe|exercise. It prints JSON, with `error` if a call failed.
"""

import ctypes
import json
import sys
from ctypes import byref, c_int, c_size_t, c_void_p
from typing import Any

UPLOADED = bytes(range(256)) * 400  # More than one chunk.
FILL_BYTE, FILL_SIZE = 0x5A, 1000
DOWNLOADED = bytes([FILL_BYTE]) * FILL_SIZE + UPLOADED[FILL_SIZE:]


class _Runtime:
    """HIP copies CUDA's driver interface closely enough for one program to drive both."""

    def __init__(self, path: str) -> None:
        self._library = ctypes.CDLL(path)
        self.is_hip = hasattr(self._library, "hipInit")

    def call(self, name: str, *arguments: object) -> None:
        name = f"hip{name.removesuffix('_v2')}" if self.is_hip else f"cu{name}"
        if status := getattr(self._library, name)(*arguments):
            raise OSError(f"{name} returned {status}")

    def number(self, name: str, *arguments: object) -> int:
        result = c_int()
        self.call(name, byref(result), *arguments)
        return result.value


def _describe(runtime: _Runtime, found: dict[str, Any]) -> None:
    if runtime.is_hip:
        version = runtime.number("RuntimeGetVersion")
        found["runtime"] = f"HIP {version // 10**7}.{version // 10**5 % 100}"
    else:
        version = runtime.number("DriverGetVersion")
        found["runtime"] = f"CUDA driver {version // 1000}.{version // 10 % 100}"
    runtime.call("Init", 0)
    found["devices"] = []
    for ordinal in range(runtime.number("GetDeviceCount" if runtime.is_hip else "DeviceGetCount")):
        name = ctypes.create_string_buffer(256)
        runtime.call("DeviceGetName", name, len(name), runtime.number("DeviceGet", ordinal))
        found["devices"].append(name.value.decode(errors="replace") or f"device {ordinal}")


def _exercise(runtime: _Runtime) -> None:
    memory, size = c_void_p(), c_size_t(len(UPLOADED))
    runtime.call("Init", 0)
    if not runtime.is_hip:
        context = c_void_p()
        runtime.call("DevicePrimaryCtxRetain", byref(context), runtime.number("DeviceGet", 0))
        runtime.call("CtxSetCurrent", context)
    runtime.call("Malloc" if runtime.is_hip else "MemAlloc_v2", byref(memory), size)
    runtime.call("MemcpyHtoD_v2", memory, UPLOADED, size)
    runtime.call("MemsetD8_v2", memory, FILL_BYTE, c_size_t(FILL_SIZE))
    result = ctypes.create_string_buffer(len(UPLOADED))
    runtime.call("MemcpyDtoH_v2", result, memory, size)
    runtime.call("Free" if runtime.is_hip else "MemFree_v2", memory)
    if result.raw != DOWNLOADED:
        raise OSError("the GPU returned other bytes than it was given")


def _main(path: str, task: str) -> None:
    found: dict[str, Any] = {}
    try:
        runtime = _Runtime(path)
        found["loaded"] = True
        if task == "describe":
            _describe(runtime, found)
        else:
            _exercise(runtime)
    except (OSError, AttributeError) as error:
        found["error"] = str(error)
    print(json.dumps(found))


if __name__ == "__main__":
    _main(*sys.argv[1:])
