"""Adds numbers into bins with atomics, whose order changes the rounding. For docs/guides/run-to-run.md."""

import torch

COUNT, BINS = 16384, 8

torch.manual_seed(0)
values, bins = torch.randn(COUNT).cuda(), torch.randint(BINS, (COUNT,), dtype=torch.int32).cuda()
totals = torch.zeros(BINS, device="cuda").index_add_(0, bins, values)
print(f"The first bin holds {totals.cpu()[0]:.6f}")
