"""Small PyTorch programs. Usage: torch_ops.py SCENARIO [bad]. It prints a sum, bit for bit."""

import sys

import torch

BAD = "bad" in sys.argv[2:]


def eager():
    values = torch.arange(1000, device="cuda", dtype=torch.bfloat16)
    return values + values  # Line 12.


def index_add():
    values, places = torch.randn(1 << 20, device="cuda"), torch.randint(16, (1 << 20,), device="cuda")
    return torch.zeros(16, device="cuda").index_add_(0, places, values).exp()


def compiled():
    step = torch.compile(lambda x, scale: (x.sin() * scale).softmax(-1))
    values = torch.randn(64, 512, device="cuda")
    for _ in range(3):
        values = step(values, 3.0 if BAD else 2.0)
    return values**2


def graph():
    layers = torch.nn.Sequential(torch.nn.Linear(256, 512), torch.nn.GELU(), torch.nn.Linear(512, 256)).cuda()
    values, replayed = torch.randn(32, 256, device="cuda"), torch.cuda.CUDAGraph()
    with torch.no_grad():
        layers(values)
        with torch.cuda.graph(replayed):
            values.copy_(torch.nn.functional.leaky_relu(layers(values), 0.5 if BAD else 0.1))
    for _ in range(3):
        replayed.replay()
    return values


def graphed_training():
    """Such graphs reuse the places of their inputs. Only the first step of a bad run is wrong."""
    layers = torch.nn.Sequential(torch.nn.Linear(128, 256), torch.nn.GELU(), torch.nn.Linear(256, 128)).cuda()
    graphed, optimizer = torch.compile(layers, backend="cudagraphs"), torch.optim.SGD(layers.parameters(), 1)
    values = torch.randn(64, 128, device="cuda")
    for step in range(5):
        loss = (
            torch.nn.functional.leaky_relu(graphed(values), 0.5 if BAD and not step else 0.1).square().mean()
        )
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return loss


torch.manual_seed(0)
print(globals()[sys.argv[1]]().float().sum().item().hex())
