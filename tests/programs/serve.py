"""Decoding as a server does: 1.3B parameters, and a paged cache of 1 GiB a layer. Prints JSON.

It times each step, first launch by launch and then under a graph.
"""

import argparse
import json
import time

import torch
import triton
import triton.language as tl
from torch.nn import functional

WIDTH, BATCH, CONTEXT, HEADS, HEAD = 2048, 8, 256, 16, 128
SHAPES = ((3 * WIDTH, WIDTH), (WIDTH, WIDTH), (8 * WIDTH, WIDTH), (WIDTH, 4 * WIDTH))

parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, default=12)
parser.add_argument("--layers", type=int, default=20)
parser.add_argument("--overrun", action="store_true", help="write one wrong weight, past another tensor")
options = parser.parse_args()

torch.manual_seed(0)
torch.set_default_dtype(torch.bfloat16)
with torch.device("cuda"):
    layers = [[torch.randn(shape) / shape[1] ** 0.5 for shape in SHAPES] for _ in range(options.layers)]
    caches = [torch.zeros(131072, 2 * WIDTH) for _ in layers]
    x, slots = torch.randn(BATCH, WIDTH), torch.arange(BATCH) * 1000
    pages = slots[:, None] + torch.arange(CONTEXT)


def decode():
    h = x
    for (qkv, projection, up, down), cache in zip(layers, caches, strict=True):
        q, kv = functional.linear(functional.rms_norm(h, (WIDTH,)), qkv).split([WIDTH, 2 * WIDTH], -1)
        cache.index_copy_(0, slots, kv)
        k, v = cache[pages].view(BATCH, CONTEXT, 2, HEADS, HEAD).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(q.view(BATCH, HEADS, 1, HEAD), k, v)
        h = h + functional.linear(attended.reshape(BATCH, WIDTH), projection)
        gate, value = functional.linear(functional.rms_norm(h, (WIDTH,)), up).chunk(2, -1)
        h = h + functional.linear(functional.silu(gate) * value, down)
    return h


@triton.jit(do_not_specialize=["index"])
def poke(array, index: tl.int64):
    tl.store(array + index, 3.0)


def seconds_of(step):
    torch.cuda.synchronize()
    start = time.perf_counter()
    step()
    torch.cuda.synchronize()
    return time.perf_counter() - start


eager = [seconds_of(decode) for _ in range(options.steps)]
spare = torch.zeros(1, device="cuda")
poke[(1,)](spare, (layers[0][1].data_ptr() - spare.data_ptr()) // spare.itemsize * options.overrun)
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    result = decode()
replayed = [seconds_of(graph.replay) for _ in range(options.steps)]
print(json.dumps({"eager": eager, "graph": replayed, "result": result.cpu().float().sum().item().hex()}))
