"""Calls cuBLAS, cuFFT and cuDNN, each inside an NVTX range, and prints what the pushes and pops return."""

import torch
from torch.cuda import nvtx

x = torch.randn(256, 256, device="cuda")
jobs = {
    "cublas": lambda: x @ x,
    "cufft": lambda: torch.fft.rfft(x),
    "cudnn": lambda: torch.conv2d(x.view(4, 16, 32, 32), x[:9].view(16, 16, 3, 3)),
}
started = nvtx.range_start("all")
for name, job in jobs.items():
    print(nvtx.range_push(name))
    job()
    print(nvtx.range_pop())
nvtx.range_end(started)
x.neg_()
torch.cuda.synchronize()
