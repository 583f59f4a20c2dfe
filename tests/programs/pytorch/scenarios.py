"""PyTorch programs whose launches are HIP's. Usage: scenarios.py KERNELS ALLOCATOR SCENARIO [WORD]"""

import copy
import ctypes
import os
import sys
import threading
from collections import OrderedDict

from on_hip import allocator, combine, download, kernels, torch
from torch import nn
from torch.utils.checkpoint import checkpoint

BAD = "bad" in sys.argv
reinterpret = torch._C._dynamo.guards._reinterpret_tensor


class Mlp(nn.Module):
    def __init__(self):
        super().__init__()
        self.gate, self.up, self.down = (nn.Linear(*size, bias=False) for size in ((4, 6), (4, 6), (6, 4)))

    def forward(self, x):
        return self.down(self.gate(x) * self.up(x))


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.mlp = Mlp()

    def forward(self, x):
        return self.mlp(x)


class Model(nn.Module):
    def __init__(self, call=lambda layer, x: layer(x)):
        super().__init__()
        self.layers, self.call = nn.ModuleList(Layer() for _ in range(2)), call

    def forward(self, x):
        for layer in self.layers:
            x = self.call(layer, x)
        return x


class Scale(nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.ones(1, 4) * 2

    def forward(self, x):
        return x * self.weight


own = torch.library.Library("own", "DEF")
own.define("twice(Tensor x) -> Tensor")
own.impl("twice", lambda x: combine(torch.empty_like(x), combine(torch.empty_like(x), x, scale=2)), "CPU")


def tally(x, total=[]):  # noqa: B006
    """It keeps its state in memory that is no tensor."""
    total[:] = total or [allocator.allocate_raw(ctypes.c_size_t(512))]
    combine(total[0], x, keep=1)


def receive(x):
    """Like a collective's, its schema admits to no write, and its kernel shows no pointer to the tensor."""
    combine(torch.empty(1), torch.ones(1))


for function in (tally, receive):
    own.define(f"{function.__name__}(Tensor x) -> ()")
    own.impl(function.__name__, function, "CPU")


def infer():
    model = Model()
    with torch.no_grad():
        for linear in (model.layers[1].mlp.gate, model.layers[1].mlp.up):
            linear.weight.copy_(torch.from_numpy(linear.weight.numpy() * (1e25 if BAD else 1)))
        print(download(model(torch.ones(2, 3, 4))))


def train(model=None):
    model = model or Model()
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    model(torch.ones(3, 4, requires_grad=True)).sum().backward()
    optimizer.step()
    print([parameter.sum().item().hex() for parameter in model.parameters()])


def checkpointed():
    train(Model(lambda layer, x: checkpoint(layer, x, use_reentrant=False)))


def threaded():
    """On a GPU the backward pass has a thread of its own, with no module among its frames."""
    thread = threading.Thread(target=Model()(torch.ones(3, 4)).sum().backward)
    thread.start()
    thread.join()


def crowd():
    """Less usual backward passes, and then threads that train. A DataLoader forks meanwhile.

    With the word `fork-last`, it forks once they have ended.
    """

    class Copy(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            return combine(torch.empty(x.shape), x)

        @staticmethod
        def backward(context, gradient):
            return combine(torch.empty(gradient.shape), gradient.contiguous())

    class Custom(nn.Module):
        def forward(self, x):
            return Copy.apply(x)

    def work():
        for _ in range(3):
            torch.ops.own.twice(Model()(x).detach())
            Model()(x).sum().backward()

    x = torch.ones(3, 4)
    nn.Sequential(Custom(), Custom())(x.clone().requires_grad_()).sum().backward()
    train(Model(lambda layer, x: checkpoint(layer, x, use_reentrant=True)))
    threads = [threading.Thread(target=work) for _ in range(3)]
    for thread in threads:
        thread.start()
    if "fork-last" in sys.argv:
        for thread in threads:
            thread.join()
    loader = torch.utils.data.DataLoader(
        range(4), 2, num_workers=2, collate_fn=lambda b: torch.tensor(b).tolist()
    )
    print(list(loader))
    for thread in threads:
        thread.join()


def uses():
    x, y = torch.ones(2, 5), torch.ones(4, 5)
    torch.neg(x, out=y[2:])
    x.add_(x)
    torch.ops.own.twice(x)
    torch.mm(x, y.t())
    torch.mm(x, y.t())
    torch.ops.own.tally(x)
    torch.ops.own.tally(x)
    received = torch.empty(2, 5)
    torch.ops.own.receive(received)
    received.add_(x)
    torch.neg(x, out=torch.empty(4096).resize_(0))


def bare():
    """Launches outside any operator, as Triton's are."""
    x, bits = torch.ones(2, 3, 4), torch.empty(96, dtype=torch.uint8)
    combine(torch.empty(24).view(6, 4), x)
    combine(bits.view(torch.float32), x)
    combine(torch.empty(2, 6, dtype=torch.bfloat16), x[1, 1])
    combine(reinterpret(x, (4, 6), (1, 4), 0), torch.ones(24))
    whole = torch.empty(5, 5)
    torch.from_dlpack(whole[:2]).view(-1)
    combine(whole, torch.ones(25))


def graph():
    model, x = Model(), torch.ones(3, 4)
    with torch.no_grad():
        model(x)
        kernels.begin_capture()
        out = torch.ops.own.twice(model(x))
        kernels.end_capture()
    for _ in range(2):
        kernels.replay()
        print(download(out))


def compiled():
    """Inductor leaves the products to operators, and the last layer shares its weight with the first."""
    model = nn.Sequential(*(nn.Sequential(nn.Linear(4, 4, bias=False)) for _ in range(4)))
    model[3][0].weight = model[0][0].weight
    with torch.no_grad():
        print(download(torch.compile(model)(torch.ones(3, 4))))


def odd_modules():
    class Odd(nn.Module):
        def __init__(self):
            super().__init__()
            self.parts = nn.ModuleDict({"größe": nn.Linear(4, 4, bias=False)})
            self.unlisted = [nn.Linear(4, 4, bias=False)]

        def forward(self, x):
            return self.unlisted[0](self.parts["größe"](x * x))

    with torch.no_grad():
        Odd().forward(torch.ones(1, 4))
        wrapped = torch.compile(nn.Sequential(nn.Linear(4, 4, bias=False)))
        with torch.compiler.set_stance("force_eager"):
            wrapped(torch.ones(1, 4))
        for name in "abcabc":  # Each takes the addresses of the one before.
            nn.Sequential(OrderedDict({name: Scale()}))(torch.ones(1, 4))
        for original in [
            nn.Sequential(OrderedDict({name: nn.Linear(4, 4, bias=False)})) for name in "xyz"
        ] * 3:
            copy.deepcopy(original)(torch.ones(1, 4))
    plain_functions()


def plain_functions():
    def step(optimizer, x):
        return x * x

    def evaluate(model, x):
        return model.layers[1](x) * x

    model, x, deep = Model(), torch.ones(3, 4), nn.Linear(4, 4, bias=False)
    step(torch.optim.SGD(model.parameters(), 0.1), x)
    evaluate(model, x)
    for _ in range(40):
        deep = nn.Sequential(deep)
    deep(x)


def odd_tensors():
    """Tensors that object to being looked at, and operators that throw."""
    torch.ones(1) * torch.ones(1)  # The first launch brings the observer.
    with torch._subclasses.FakeTensorMode():
        reinterpret(torch.ones(3).sin(), (2,), (1,), 0)
    lazy = torch._lazy_clone(torch.ones(3))
    print(torch._C._is_cow_tensor(reinterpret(lazy, (2,), (1,), 0).view(1, 2)))
    torch.ones(3, device="meta").sin()
    print(torch.eye(3).to_sparse().sum().item(), torch.vmap(torch.sin)(torch.ones(2, 2)).sum().item())
    print(torch.func.grad(torch.sin)(torch.tensor(1.0)).item(), torch.ones([1] * 12).sum().item())
    for failing in (lambda: torch.empty(1 << 30), lambda: torch.ones(2, 3).view(7)):
        try:
            failing()
        except RuntimeError as error:
            print(type(error).__name__)
    with torch.profiler.profile() as profile:
        torch.ones(2) * torch.ones(2)
    print("aten::mul" in {event.name for event in profile.events()})


def serve():
    model, x = Model(), torch.ones(3, 4)
    with torch.no_grad():
        model(x)
        print("ready", flush=True)
        for _ in sys.stdin:
            model(x)
            print("done", flush=True)


def cached():
    """Writes rows of a huge tensor and reads them back, as a server does with its cache."""
    cache, row = torch.zeros(65 << 18), torch.linspace(1, 2, 256)
    if "full" in sys.argv:
        cache.fill_(100)
    for step in range(8):
        wrong, place = step == 5, cache[step * 256 :][:256]
        noise = 1 + 2e-7 * ("noisy" in sys.argv) + 2e-3 * ("coarse" in sys.argv and step > 2)
        new = combine(
            torch.empty(256), row, scale=2 if wrong and "bad_input" in sys.argv else noise * (step + 3)
        )
        scale = 2 if wrong and "bad_write" in sys.argv else float("nan") if wrong and "nan" in sys.argv else 1
        scale += 0.05 * (wrong and "slightly_bad" in sys.argv)
        place.add_(new, alpha=scale * (1 + 2e-7 * (wrong and "rounded_write" in sys.argv)))
        if "unread" not in sys.argv:
            download(place * row)
    if "first_row" in sys.argv:
        download(cache[:256] * row)
    if "abort" in sys.argv:
        os.abort()


globals()[sys.argv[3]]()
