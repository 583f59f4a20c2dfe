"""The process in which a replayed kernel runs. It serves the calls of `bench`, and knows nothing of runs.

Usage: child.py DESCRIPTOR. HIP copies CUDA's driver interface closely enough for one class to drive both.
"""

import ctypes
import re
import resource
import signal
import struct
import sys
from contextlib import suppress
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from multiprocessing.connection import Connection
from typing import Any

Dimensions = tuple[int, int, int]
_EXT_LAUNCH = (
    "_Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j"
)
_CAPABILITY = (75, 76)  # Attributes of a device.
_MAX_DYNAMIC_SHARED, _LARGE_CLUSTERS = 8, 14  # Of a function.
_COOPERATIVE, _CLUSTER = 2, 4  # Of a launch.
_PORTABLE_CLUSTER = 8
_SET_PARENT_DEATH_SIGNAL = 1


class CallError(Exception):
    pass


class Gpu:
    def open(self, libraries: tuple[str, ...], ordinal: int) -> tuple[int, str]:
        """Takes the first library that loads. Returns its version, and the GPU's architecture."""
        self._library = _first_of(libraries)
        self._is_hip = hasattr(self._library, "hipInit")
        self._module, self._function, self._memory = c_void_p(), c_void_p(), c_void_p()
        self._call("Init", 0)
        ordinal *= ordinal < self._number("GetDeviceCount" if self._is_hip else "DeviceGetCount")
        if self._is_hip:
            self._call("SetDevice", ordinal)
            properties = ctypes.create_string_buffer(4096)  # Its layout changes between releases.
            self._call("GetDeviceProperties", properties, ordinal)
            names = re.findall(rb"gfx[\w:+-]+", properties.raw) or [b""]
            return self._number("RuntimeGetVersion"), names[-1].decode()
        context = c_void_p()
        self._call("DevicePrimaryCtxRetain", byref(context), ordinal)
        self._call("CtxSetCurrent", context)
        major, minor = (self._number("DeviceGetAttribute", each, ordinal) for each in _CAPABILITY)
        return self._number("DriverGetVersion"), f"sm_{major}{minor}"

    def load(self, image: bytes, symbol: str) -> list[tuple[int, int]] | None:
        """Returns the offset and size of each parameter, where the runtime tells them."""
        if self._module:
            self._call("ModuleUnload", self._module)
        self._module, self._image = c_void_p(), image  # HIP goes on reading it.
        self._call("ModuleLoadData", byref(self._module), image)
        self._call("ModuleGetFunction", byref(self._function), self._module, symbol.encode())
        if not hasattr(self._library, "cuFuncGetParamInfo"):
            return None
        layout: list[tuple[int, int]] = []
        offset, size = c_size_t(), c_size_t()
        with suppress(CallError):
            while True:
                self._call(
                    "FuncGetParamInfo", self._function, c_size_t(len(layout)), byref(offset), byref(size)
                )
                layout.append((offset.value, size.value))
        return layout

    def variable(self, symbol: str) -> tuple[int, int] | None:
        """Its address and size."""
        address, size = c_void_p(), c_size_t()
        with suppress(CallError):
            self._call("ModuleGetGlobal_v2", byref(address), byref(size), self._module, symbol.encode())
        return (address.value, size.value) if address.value else None

    def allocate(self, size: int) -> int:
        """In place of what it gave last."""
        if self._memory:
            self._call("Free" if self._is_hip else "MemFree_v2", self._memory)
        self._memory = c_void_p()
        self._call("Malloc" if self._is_hip else "MemAlloc_v2", byref(self._memory), c_size_t(size))
        return self._memory.value or 0

    def upload(self, address: int, content: bytes) -> None:
        self._call("MemcpyHtoD_v2", c_void_p(address), content, c_size_t(len(content)))

    def download(self, address: int, size: int) -> bytes:
        content = ctypes.create_string_buffer(size)
        self._call("MemcpyDtoH_v2", content, c_void_p(address), c_size_t(size))
        return content.raw

    def launch(
        self,
        arguments: list[bytes],
        shape: tuple[Dimensions, Dimensions, int],
        work_items: Dimensions | None,
        cluster: Dimensions | None,
        cooperative: bool,
    ) -> None:
        """`shape` is the grid, the block and the bytes of dynamic shared memory."""
        (grid, block, shared), function = shape, self._function
        params = (c_char_p * (len(arguments) + 1))(*arguments)
        if not self._is_hip and shared:
            self._call("FuncSetAttribute", function, _MAX_DYNAMIC_SHARED, shared)
        if cluster:
            self._launch_clusters(params, shape, cluster, cooperative)
        elif work_items:
            rest = (c_size_t(shared), None, params, None, None, None, 0)
            self._check(
                "hipExtModuleLaunchKernel", self._library[_EXT_LAUNCH](function, *work_items, *block, *rest)
            )
        elif cooperative and (not self._is_hip or hasattr(self._library, "hipModuleLaunchCooperativeKernel")):
            name = "Module" * self._is_hip + "LaunchCooperativeKernel"
            self._call(name, function, *grid, *block, shared, None, params)
        else:
            self._call(
                "Module" * self._is_hip + "LaunchKernel", function, *grid, *block, shared, None, params, None
            )

    def wait(self) -> None:
        self._call("DeviceSynchronize" if self._is_hip else "CtxSynchronize")

    def _launch_clusters(
        self,
        params: object,
        shape: tuple[Dimensions, Dimensions, int],
        cluster: Dimensions,
        cooperative: bool,
    ) -> None:
        if not self._is_hip and cluster[0] * cluster[1] * cluster[2] > _PORTABLE_CLUSTER:
            self._call("FuncSetAttribute", self._function, _LARGE_CLUSTERS, 1)
        listed = struct.pack("<Q3I52xQI60x", _CLUSTER, *cluster, _COOPERATIVE, 1)
        attributes = ctypes.create_string_buffer(listed)
        config = struct.pack(
            "<7I4xQQI4x", *shape[0], *shape[1], shape[2], 0, ctypes.addressof(attributes), 1 + cooperative
        )
        self._call("Drv" * self._is_hip + "LaunchKernelEx", config, self._function, params, None)

    def _number(self, name: str, *arguments: object) -> int:
        result = c_int()
        self._call(name, byref(result), *arguments)
        return result.value

    def _call(self, name: str, *arguments: object) -> None:
        name = f"hip{name.removesuffix('_v2')}" if self._is_hip else f"cu{name}"
        self._check(name, getattr(self._library, name)(*arguments))

    def _check(self, name: str, status: int) -> None:
        if not status:
            return
        text = c_char_p()
        if self._is_hip:
            self._library.hipGetErrorName.restype = c_char_p
            text.value = self._library.hipGetErrorName(status)
        else:
            self._library.cuGetErrorName(status, byref(text))
        raise CallError(f"{name} returned {text.value.decode() if text.value else status}")


def _first_of(libraries: tuple[str, ...]) -> ctypes.CDLL:
    for library in libraries:
        with suppress(OSError):
            return ctypes.CDLL(library)
    raise CallError(f"{libraries[-1].partition('.')[0]} cannot be loaded")


def _serve(connection: Connection) -> None:
    """Each request is a method's name and its arguments. Each reply is an error or None, and a value."""
    gpu = Gpu()
    while True:
        name, *arguments = connection.recv()
        reply: tuple[str | None, Any]
        try:
            reply = None, getattr(gpu, name)(*arguments)
        except (CallError, AttributeError, ctypes.ArgumentError, struct.error) as error:
            reply = str(error), None
        connection.send(reply)


if __name__ == "__main__":
    ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)  # A kernel may never end.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Poison can make one fault.
    with suppress(EOFError):
        _serve(Connection(int(sys.argv[1])))
