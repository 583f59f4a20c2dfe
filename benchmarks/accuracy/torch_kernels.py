"""The Triton kernels that the PyTorch models use in every layer, and into which a fault can be compiled.

A faulty kernel has other code in all its launches, as after an upgrade, and goes wrong in one of them. Its
arguments are those of the sound kernel, so only its output gives the launch away.
"""

from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

BLOCK = 256
_SOUND = {"faulty_call": 0, "kind": "", "size": 0.0, "where": 0.0}
_build: dict[str, dict[str, Any]] = {}  # Each kernel's compile-time arguments.
_launches: Counter[str] = Counter()
watchers: list[Callable[[str, int, Tensor], None]] = []  # Each gets a launch's kernel, occurrence and output.


def rebuild(warps: int, fault: list[str] | None) -> None:
    """`fault` is the kernel, then the compile-time arguments of `spoiled`."""
    _launches.clear()
    for kernel in (rms_norm, residual_add, swish_forward, swish_backward):
        _build[kernel.__name__] = _SOUND | {"num_warps": warps}
    if fault:
        name, call, kind, size, where = fault
        _build[name] |= {"faulty_call": int(call), "kind": kind, "size": float(size), "where": float(where)}


@triton.jit
def spoiled(
    values, index, count, call, faulty_call: tl.constexpr, kind: tl.constexpr, size: tl.constexpr,
    where: tl.constexpr,
):  # fmt: skip
    """`where` is a fraction of the array. A row is 64 elements that are neighbours in memory."""
    chosen = (count * where).to(tl.int32)
    wrong = values
    if kind == "scale":
        wrong = values * size
    if kind == "lanes":
        wrong = tl.where(index % 64 >= 60, 0.0, values)
    if kind == "row":
        wrong = tl.where(index // 64 == chosen // 64, 0.0, values)
    if kind == "element":
        wrong = tl.where(index == chosen, values + size * tl.max(tl.abs(values)), values)
    if kind == "nan":
        wrong = tl.where(index == chosen, float("nan"), values)
    return tl.where(call == faulty_call, wrong, values)


@triton.jit(do_not_specialize=["count", "call"])
def rms_norm(
    out, x, weight, count, call, block: tl.constexpr, faulty_call: tl.constexpr, kind: tl.constexpr,
    size: tl.constexpr, where: tl.constexpr,
):  # fmt: skip
    index = tl.program_id(0) * block + tl.arange(0, block)
    row = tl.load(x + index).to(tl.float32)
    row = row * tl.rsqrt(tl.sum(row * row) / block + 1e-6) * tl.load(weight + index % block).to(tl.float32)
    tl.store(out + index, spoiled(row, index, count, call, faulty_call, kind, size, where))


@triton.jit(do_not_specialize=["count", "call"])
def residual_add(
    out, x, branch, count, call, block: tl.constexpr, faulty_call: tl.constexpr, kind: tl.constexpr,
    size: tl.constexpr, where: tl.constexpr,
):  # fmt: skip
    index = tl.program_id(0) * block + tl.arange(0, block)
    inside = index < count
    total = tl.load(x + index, inside, 0).to(tl.float32) + tl.load(branch + index, inside, 0).to(tl.float32)
    tl.store(out + index, spoiled(total, index, count, call, faulty_call, kind, size, where), inside)


@triton.jit(do_not_specialize=["count", "call"])
def swish_forward(
    out, x, count, call, block: tl.constexpr, faulty_call: tl.constexpr, kind: tl.constexpr,
    size: tl.constexpr, where: tl.constexpr,
):  # fmt: skip
    index = tl.program_id(0) * block + tl.arange(0, block)
    values = tl.load(x + index, index < count, 0).to(tl.float32)
    values *= tl.sigmoid(values)
    tl.store(out + index, spoiled(values, index, count, call, faulty_call, kind, size, where), index < count)


@triton.jit(do_not_specialize=["count", "call"])
def swish_backward(
    out, x, gradient, count, call, block: tl.constexpr, faulty_call: tl.constexpr, kind: tl.constexpr,
    size: tl.constexpr, where: tl.constexpr,
):  # fmt: skip
    index = tl.program_id(0) * block + tl.arange(0, block)
    inside = index < count
    values = tl.load(x + index, inside, 0).to(tl.float32)
    gate = tl.sigmoid(values)
    values = tl.load(gradient + index, inside, 0).to(tl.float32) * gate * (1 + values * (1 - gate))
    tl.store(out + index, spoiled(values, index, count, call, faulty_call, kind, size, where), inside)


def _launch(kernel: Any, x: Tensor, *others: Tensor, block: int = BLOCK) -> Tensor:
    name, out = kernel.__name__, torch.empty_like(x)
    _launches[name] += 1
    kernel[(triton.cdiv(x.numel(), block),)](
        out, x, *others, x.numel(), _launches[name], block, **_build[name]
    )
    for watcher in watchers:
        watcher(name, _launches[name], out)
    return out


def _laid_out_as(x: Tensor, other: Tensor) -> Tensor:
    """The kernels walk memory, so their arrays must agree in layout."""
    agree = all(
        a == b for a, b, length in zip(x.stride(), other.stride(), x.shape, strict=True) if length > 1
    )
    return other if agree else torch.empty_like(x, dtype=other.dtype).copy_(other)


def _normalise(x: Tensor, weight: Tensor) -> Tensor:
    return _launch(rms_norm, x, weight, block=x.shape[-1])


_library = torch.library.Library("bench", "DEF")
for _schema, _function in {
    "norm(Tensor x, Tensor weight)": _normalise,
    "add(Tensor x, Tensor branch)": lambda x, branch: _launch(residual_add, x, _laid_out_as(x, branch)),
    "swish(Tensor x)": lambda x: _launch(swish_forward, x),
    "swish_backward(Tensor x, Tensor gradient)": lambda x, dy: _launch(
        swish_backward, x, _laid_out_as(x, dy)
    ),
}.items():
    _name = _library.define(f"{_schema} -> Tensor")
    _library.impl(_name, _function, "CompositeExplicitAutograd")
    _library.impl(_name, lambda x, *_: torch.empty_like(x), "Meta")

torch.library.register_autograd("bench::add", lambda _, gradient: (gradient, gradient), lib=_library)
torch.library.register_autograd(
    "bench::swish",
    lambda ctx, gradient: torch.ops.bench.swish_backward(*ctx.saved_tensors, gradient),
    setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs),
    lib=_library,
)


class RMSNorm(torch.nn.Module):
    """Launches its kernel with no operator around it, as most Triton code does, except when compiled."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.weight = torch.nn.Parameter(1 + torch.randn(width) / 10)

    def forward(self, x: Tensor) -> Tensor:
        return (torch.ops.bench.norm if torch.compiler.is_compiling() else _normalise)(x, self.weight)


class Add(torch.nn.Module):
    def forward(self, x: Tensor, branch: Tensor) -> Tensor:
        return torch.ops.bench.add(x, branch)


class Swish(torch.nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return torch.ops.bench.swish(x)
