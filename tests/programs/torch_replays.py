"""Kernels of each origin, to be replayed: Triton's, ATen's, cuBLAS's and cuDNN's. The argument picks them."""

import sys

import torch
import triton
import triton.language as tl
from torch.nn import functional


@triton.jit
def softmax_rows(out, x, columns, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    row = tl.program_id(0) * columns
    values = tl.load(x + row + at, mask=at < columns, other=-float("inf"))
    exponentials = tl.exp(values - tl.max(values, 0))
    tl.store(out + row + at, exponentials / tl.sum(exponentials, 0), mask=at < columns)


def random(*shape, dtype=torch.float32):
    return torch.randn(*shape).to(dtype).cuda()


def with_triton():
    x = random(64, 300)
    softmax_rows[(64,)](torch.empty_like(x), x, 300, BLOCK=512)


def with_aten():
    x = random(64, 300)
    functional.layer_norm(functional.gelu(x[:, 5:] * 2), [295]).sum(1)
    x[torch.tensor([3, 1, 7]).cuda()]
    torch._foreach_add_([random(100), random(50)], 1.0)
    functional.scaled_dot_product_attention(*(random(2, 4, 128, 64, dtype=torch.bfloat16) for _ in range(3)))


def with_cublas():
    for dtype in (torch.float32, torch.bfloat16, torch.float64):
        random(512, 256, dtype=dtype) @ random(256, 384, dtype=dtype)
    functional.linear(*(random(*shape, dtype=torch.float16) for shape in ((64, 4096), (128, 4096), (128,))))
    random(8, 64, 32) @ random(8, 32, 48)
    random(300, 200) @ random(200)


def with_cudnn():
    for dtype in (torch.float32, torch.float16):
        functional.conv2d(random(4, 32, 28, 28, dtype=dtype), random(64, 32, 3, 3, dtype=dtype))


torch.manual_seed(0)
globals()[f"with_{sys.argv[1]}"]()
torch.cuda.synchronize()
