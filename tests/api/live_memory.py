"""Run by test_assertions.py, in a process that has a HIP runtime: the path of that is its argument."""

import ctypes
import sys
from types import SimpleNamespace

import numpy as np
import pytest

from hiptrace import HiptraceError, testing
from hiptrace.testing import ANY, DevicePointer

hip, pointer, stream = ctypes.CDLL(sys.argv[1]), ctypes.c_void_p(), ctypes.c_void_p()
values = np.arange(6, dtype=np.int32)
testing.assert_success(hip.hipMalloc(ctypes.byref(pointer), ctypes.c_size_t(24)))
testing.assert_success(hip.hipMemcpy(pointer, ctypes.c_void_p(values.ctypes.data), ctypes.c_size_t(24), 1))
address = pointer.value

testing.assert_equal(pointer, values)
testing.assert_vector(ctypes.cast(pointer, ctypes.POINTER(ctypes.c_int)), [0, ANY, 2])
testing.assert_each(
    [DevicePointer(address + 8, "i4"), DevicePointer(address + 4, "i4", 1)], [[2, 3, 4, 5], 1]
)
transposed = {"shape": (3, 2), "strides": (4, 12), "typestr": "<i4", "data": (address, False)}
testing.assert_bit_equal(SimpleNamespace(__cuda_array_interface__=transposed), values.reshape(2, 3).T)

# Work that is still queued, on a stream that a plain copy would not wait for.
testing.assert_success(hip.hipStreamCreateWithFlags(ctypes.byref(stream), 1))
for value in range(20):
    testing.assert_success(hip.hipMemsetD32Async(pointer, value, ctypes.c_size_t(1), stream))
testing.assert_scalar(DevicePointer(pointer, "i4", 1), 19)

with pytest.raises(AssertionError, match=r"1 of 6 int32 differ.*first at \[0\]: 19, expected 0"):
    testing.assert_equal(pointer, values)
with pytest.raises(AssertionError, match="has room for 6 int32, not 7"):
    testing.assert_equal(pointer, np.zeros(7, np.int32))
with pytest.raises(HiptraceError, match="not in a live allocation"):
    testing.assert_equal(DevicePointer(4096, "i4", 1), [0])
testing.assert_success(hip.hipGetLastError())
with pytest.raises(AssertionError, match=r"hipErrorInvalidDevice \(101\)"):
    testing.assert_success(hip.hipSetDevice(99))
