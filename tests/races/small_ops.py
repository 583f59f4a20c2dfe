"""The ops from which the synthetic programs of this folder are made."""

import numpy as np

from hiptrace.model.kernels import Code
from hiptrace.model.ops import OpKind

N = 1024
PLAIN = Code(atomics=False, polls=False)
PROVEN, NONE = [None], []
ASYNCHRONOUSLY = {"call": "hipMemcpyAsync", "stream": 1}


def zeros(run, size=N):
    return run.upload(np.zeros(size, np.float32))


def shape(threads):
    return {"grid": (max(threads // 64, 1), 1, 1), "block": (64, 1, 1)}


def write(run, x, part=slice(None), *, stream=1, name="write", code=PLAIN, by=1):
    with run.launch(f"{name}(float*)", x, stream=stream, code=code, **shape(N)):
        x.values[part] += by


def read(run, x, *, threads=N, const="const", stream=2, code=PLAIN, error=0):
    out = run.allocate(N, kind="tensor")
    with run.launch(f"read(float*, float {const}*)", out, x, stream=stream, code=code, **shape(threads)):
        out.values[:] = x.values.sum() * (1 + error)
    return out


def sync(run, call, stream=0, **detail):
    run.op(OpKind.SYNC, call, stream=stream, detail=detail or None)
