"""PyTorch on several streams. Usage: torch_races.py SCENARIO [bad]. Only the first three have a bad form."""

import os
import sys
import tempfile
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

BAD = "bad" in sys.argv[2:]
WIDTH = 64


def side_stream():
    a, side = torch.randn(256, 256, device="cuda"), torch.cuda.Stream()
    out = torch.zeros_like(a)
    for _ in range(3):
        torch.cuda.synchronize()
        with torch.cuda.stream(side):
            torch.mm(a, a, out=out)
        if not BAD:
            torch.cuda.current_stream().wait_stream(side)
        a = (out + 1).tanh()


def record_stream():
    lent, out, side = torch.ones(4096, device="cuda"), torch.zeros(4096, device="cuda"), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        torch.mul(lent, 2, out=out)
    if not BAD:
        lent.record_stream(side)
    address = lent.data_ptr()
    del lent
    successor = torch.empty_like(out).fill_(3)
    assert successor.data_ptr() == address or not BAD


def collective():
    """The pause lets the watchdog see the collective end, which is no wait of the program's."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(NCCL_SOCKET_IFNAME="lo")
        dist.init_process_group("nccl", init_method=f"file://{folder}/store", rank=0, world_size=1)
        part, whole = torch.ones(1000, device="cuda"), torch.zeros(1000, device="cuda")
        work = dist.all_gather_into_tensor(whole, part, async_op=True)
        time.sleep(0.5)
        if not BAD:
            work.wait()
        (whole + 1).sum().item()
        torch.cuda.synchronize()
        dist.destroy_process_group()


def mlp():
    return nn.Sequential(nn.Linear(WIDTH, 128), nn.GELU(), nn.Dropout(), nn.Linear(128, WIDTH)).cuda()


def batches(count=4):
    return (torch.randn(32, WIDTH, device="cuda") for _ in range(count))


def train(model, inputs):
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    for batch in inputs:
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()


def prefetched(loader):
    """Uploads each batch in a side stream while the one before it is in use."""
    main, side, ready = torch.cuda.current_stream(), torch.cuda.Stream(), None
    for (batch,) in loader:
        with torch.cuda.stream(side):
            coming = batch.to("cuda", non_blocking=True)
        if ready is not None:
            yield ready
        main.wait_stream(side)
        coming.record_stream(main)
        ready = coming
    yield ready


def data_loader():
    """There are enough batches for pinned blocks and device blocks to be handed out again."""
    rows = TensorDataset(torch.randn(8 * 32, WIDTH))
    train(mlp(), prefetched(DataLoader(rows, batch_size=32, num_workers=1, pin_memory=True)))


def ddp_rank(rank, ranks, backend, folder):
    os.environ.update(NCCL_SOCKET_IFNAME="lo", GLOO_SOCKET_IFNAME="lo")
    torch.manual_seed(rank)
    torch.cuda.set_device(0)
    dist.init_process_group(backend, init_method=f"file://{folder}/store", rank=rank, world_size=ranks)
    train(nn.parallel.DistributedDataParallel(mlp(), device_ids=[0]), batches())
    torch.cuda.synchronize()
    dist.destroy_process_group()


def ddp_nccl():
    with tempfile.TemporaryDirectory() as folder:
        ddp_rank(0, 1, "nccl", folder)


def ddp_gloo():
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(ddp_rank, (2, "gloo", folder), nprocs=2)


def graph():
    model, static = mlp(), next(batches())
    optimizer = torch.optim.SGD(model.parameters(), 0.1)

    def step():
        model(static).square().mean().backward()
        optimizer.step()

    side, captured = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(2):
            step()
            optimizer.zero_grad()
    torch.cuda.current_stream().wait_stream(side)
    with torch.cuda.graph(captured):
        step()
    for batch in batches(3):
        static.copy_(batch)
        captured.replay()


def compiled():
    train(torch.compile(mlp()), batches())


def compiled_graphs():
    """It warms up in the first step, captures in the second, and then launches graphs."""
    train(torch.compile(mlp(), mode="reduce-overhead"), batches())


class Recurrent(nn.Module):
    """cuDNN spreads layers and directions over streams of its own."""

    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(WIDTH, WIDTH, num_layers=2, bidirectional=True)

    def forward(self, batch):
        return self.lstm(batch.view(4, 8, WIDTH))[0]


def lstm():
    train(Recurrent().cuda(), batches(2))


def columns():
    """The rows of the two halves interleave."""
    main, grid = torch.cuda.current_stream(), torch.zeros(WIDTH, WIDTH, device="cuda")
    streams = torch.cuda.Stream(), torch.cuda.Stream()
    for stream, half in zip(streams, grid.chunk(2, dim=1), strict=True):
        stream.wait_stream(main)
        with torch.cuda.stream(stream):
            half.fill_(1).mul_(3)
    for stream in streams:
        main.wait_stream(stream)
    assert grid.sum().item() == 3 * WIDTH * WIDTH


if __name__ == "__main__":  # A spawned rank imports this file.
    torch.manual_seed(0)
    globals()[sys.argv[1]]()
    torch.cuda.synchronize()
