"""Makes CPU PyTorch run a few of its operators as HIP kernels.

The program's first two arguments name kernels.hip and allocator.cpp as libraries. The host must be allowed
into device memory, as the other operators still run there.
"""

import ctypes
import sys
import warnings
from ctypes import c_float, c_long, c_size_t, c_void_p

# HIP 6 brings a newer libstdc++ than PyTorch would load.
kernels = ctypes.CDLL(sys.argv[1])

import torch  # noqa: E402

ARENA_BYTES = (72 if "cached" in sys.argv else 8) << 20
WORKSPACE_BYTES = 1 << 20 if "large_workspace" in sys.argv else 4096

allocator = ctypes.CDLL(sys.argv[2])
kernels.start.restype = allocator.allocate_raw.restype = c_void_p
allocator.allocate_from(c_void_p(kernels.start(c_size_t(ARENA_BYTES))), c_size_t(ARENA_BYTES))
torch.set_num_threads(1)
torch.manual_seed(0)
workspace = []
unrelated = torch.empty(2048)  # Its address lies in a struct that never uses it.


def pointers(*items):
    return (c_void_p * 4)(*(item.data_ptr() if torch.is_tensor(item) else item for item in items))


def combine(out, a, b=None, scale=1.0, keep=0.0, spare=None):
    kernels.launch_combine(pointers(out, a, b, spare), c_long(a.numel()), c_float(scale), c_float(keep))
    return out


def download(tensor):
    host = (c_float * tensor.numel())()
    kernels.copy(host, c_void_p(tensor.data_ptr()), c_size_t(tensor.nbytes))
    return list(host)


def mm(a, b, *, out=None):
    out = torch.empty(a.shape[0], b.shape[1]) if out is None else out
    workspace[:] = workspace or [allocator.allocate_raw(c_size_t(WORKSPACE_BYTES))]
    matrices = (c_long * 7)(*out.shape, a.shape[1], *a.stride(), *b.stride())
    kernels.launch_product(pointers(out, a, b, *workspace), matrices)
    return out


def mul(a, b):
    a, b = (each.contiguous() for each in torch.broadcast_tensors(a, torch.as_tensor(b, dtype=a.dtype)))
    return combine(torch.empty(a.shape), a, b)


def add_(tensor, other, alpha=1):
    return combine(tensor, other.contiguous(), scale=alpha, keep=1)


def neg_out(tensor, *, out):
    return combine(out.resize_(tensor.shape), tensor, scale=-1, spare=unrelated)


with warnings.catch_warnings(action="ignore"):  # Of overriding.
    aten = torch.library.Library("aten", "IMPL")
    for name, function in {
        "mm": mm,
        "mm.out": mm,
        "mul.Tensor": mul,
        "add_.Tensor": add_,
        "neg.out": neg_out,
    }.items():
        aten.impl(name, function, "CPU")
